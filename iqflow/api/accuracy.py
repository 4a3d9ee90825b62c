"""Scores a build's golden model on the reference task."""

from dataclasses import asdict

import numpy as np

from iqflow.api.folder import ACCURACY, BuildFolder
from iqflow.api.stimulus import model_input
from iqflow.common.progress import log
from iqflow.model.dataset import Dataset, Indices
from iqflow.model.evaluation import Score
from iqflow.model.signals import CLASSES, HEADLINE_SNR_DB, reference_frames
from iqflow.page.records import Accuracy
from iqflow.quant.golden import run_logits
from iqflow.quant.program import Program

_SEED = 2**31 - 1  # No training draws its frames from it.
_HEADLINE_FRAMES = 2_200
_NOISY_SNR_DB = (-11, 9)  # So that the steps of 2 dB from −10 to 8 are whole.
_NOISY_FRAMES = 2_200


def knows_reference_task(built: BuildFolder) -> bool:
    return built.program.classes == CLASSES and built.program.input.channels == 2


def score_reference_task(built: BuildFolder) -> Accuracy:
    """Writes accuracy.json. Noisier frames than the headline's count only towards the accuracy by SNR."""
    log.info("scoring the golden model")
    program, length = built.program, built.program.input.length
    clear = reference_frames(_HEADLINE_FRAMES, seed=_SEED, length=length)
    noisy = reference_frames(_NOISY_FRAMES, seed=_SEED - 1, snr_db=_NOISY_SNR_DB, length=length)
    answers = _answers(program, clear)
    confusion = np.zeros((len(CLASSES), len(CLASSES)), np.int64)
    np.add.at(confusion, (clear.labels, answers), 1)
    headline = Score(answers == clear.labels, clear.labels, clear.snr_db)
    below = Score(_answers(program, noisy) == noisy.labels, noisy.labels, noisy.snr_db)
    by_snr = below.by_snr() | headline.by_snr()
    found = Accuracy(headline.accuracy, _HEADLINE_FRAMES, HEADLINE_SNR_DB, by_snr, confusion.tolist())
    built.write_result(ACCURACY, asdict(found))
    return found


def _answers(program: Program, signals: Dataset) -> Indices:
    codes = program.input.quantize(signals.frames * model_input(program).wanted_rms)
    answers: Indices = run_logits(program, codes).argmax(1)
    return answers
