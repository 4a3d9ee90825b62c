"""Scores a build's golden model, for the report."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from iqflow.api.exam import Exam, generated_exam, recorded_exam
from iqflow.api.folder import ACCURACY, BuildFolder
from iqflow.common.progress import log
from iqflow.model.dataset import Floats, Indices
from iqflow.model.evaluation import Score
from iqflow.model.sources import in_headline_range
from iqflow.page.records import Accuracy
from iqflow.quant.golden import run_logits

_MOST_RECORDED_FRAMES = 4_000


def score_build(built: BuildFolder, data: Path | None) -> Accuracy:
    """On generated frames, or on those of `data` that training held out. Writes accuracy.json."""
    log.info("scoring the golden model")
    program = built.program
    if data is None:
        exam = generated_exam(program, None, None, seed=0)
    else:
        exam = recorded_exam(program, data, _MOST_RECORDED_FRAMES, None, "auto")
    parts = [
        (run_logits(program, program.input.quantize(batch.frames)).argmax(1), batch.labels, batch.snr_db)
        for batch in exam.batches
    ]
    found = accuracy_of(exam, len(program.classes), *map(np.concatenate, zip(*parts, strict=True)))
    built.write_result(ACCURACY, asdict(found))
    return found


def accuracy_of(exam: Exam, classes: int, answers: Indices, labels: Indices, snr_db: Floats) -> Accuracy:
    score, headline = Score(answers == labels, labels, snr_db), in_headline_range(snr_db)
    confusion = np.zeros((classes, classes), np.int64)
    np.add.at(confusion, (labels[headline], answers[headline]), 1)
    known = snr_db[headline & np.isfinite(snr_db)]
    return Accuracy(
        source=exam.description,
        accuracy=score.take(headline).accuracy,
        frames=int(headline.sum()),
        snr_db=(float(known.min()), float(known.max())) if len(known) else None,
        accuracy_by_snr=score.by_snr(),
        confusion=confusion.tolist(),
        unseen=exam.is_unseen,
    )
