"""Measures accuracy by SNR and by class, for a model's float, QAT and integer variants side by side."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iqflow.common.errors import InputError
from iqflow.common.files import PathLike
from iqflow.common.progress import log
from iqflow.inference.finder_score import score_finder
from iqflow.model.training.metrics import accuracy_by_snr, class_groups, snr_groups
from iqflow.model.training.sources import in_headline_range
from iqflow.scoring.accuracy import accuracy_of
from iqflow.scoring.test_sets import generated_set, recorded_set
from iqflow.scoring.variants import FLOAT, INTEGER, QAT, ModelVariants
from iqflow.text.evaluation import describe_evaluation
from iqflow.text.result import Result

FORMAT = 1

_VARIANTS = FLOAT, QAT, INTEGER


def evaluate(
    model: PathLike,
    *,
    data: PathLike | None = None,
    frames: int | None = None,
    snr_db: tuple[float, float] | None = None,
    seed: int = 0,
    classes: Sequence[str] | None = None,
    float_model: PathLike | None = None,
    level: str = "auto",
    input_rms: float | None = None,
    length: int | None = None,
) -> Result:
    """Scores `model`, which is a training or build folder, a QONNX file, or a shipped model's name.

    The `frames` are newly generated from `seed`, or taken from the labelled `data`, within `snr_db` if given.
    "accuracy", "by_class" and "confusion" are over those at 10 to 30 dB, or over all if there are none.
    `float_model` is an ONNX file to stand as the float variant. See `classify` for `level` and `input_rms`.
    A build folder keeps the integer variant's scores as accuracy.json, for its report.
    If `data` is a SigMF recording whose annotations have bands, "finder" scores `classify`'s search on it.
    """
    if frames is not None and frames < 1:
        raise InputError(f"cannot score {frames} frames; give 1 or more")
    if data is None and level != "auto":
        raise InputError("generated frames come at the model's own level; give --data, or leave --level out")
    variants = ModelVariants.open(model, classes, float_model, length)
    program = variants.program
    if data is None:
        test_set = generated_set(program, frames, snr_db, seed, input_rms)
    else:
        test_set = recorded_set(program, Path(data), frames, snr_db, level, input_rms)
    parts = [
        (batch.labels, batch.snr_db, *(predict(batch.frames) for predict in variants.predictors.values()))
        for batch in test_set.batches
    ]
    labels, snrs, *answers = (np.concatenate(column) for column in zip(*parts, strict=True))
    winners, headline = dict(zip(variants.predictors, answers, strict=True)), in_headline_range(snrs)

    correct = {variant: each == labels for variant, each in winners.items()}

    def scored(rows: NDArray[np.bool_]) -> dict[str, Any]:
        shares = {variant: float(each[rows].mean()) for variant, each in correct.items()}
        return {"frames": int(rows.sum()), **{variant: shares.get(variant) for variant in _VARIANTS}}

    curves = {variant: accuracy_by_snr(each, snrs) for variant, each in correct.items()}
    by_snr = {
        snr: {
            "frames": int(rows.sum()),
            **{variant: curves.get(variant, {}).get(snr) for variant in _VARIANTS},
        }
        for snr, rows in snr_groups(snrs).items()
    }
    by_class = {name: rows & headline for name, rows in class_groups(labels, program.classes).items()}
    found = accuracy_of(test_set, len(program.classes), winners[INTEGER], labels, snrs)
    if variants.built:
        try:
            variants.built.save(found)
        except InputError as error:  # The scores are still worth printing.
            log.warning("%s", error)
    content = {
        "format": FORMAT,
        "frames": len(labels),
        "source": test_set.description,
        "unseen": test_set.is_unseen,
        "float_origin": variants.float_origin,
        "input_rms": test_set.input_rms,
        "input_rms_guessed": test_set.input_rms_guessed,
        "classes": list(program.classes),
        "left_out": list(test_set.left_out),
        "headline_snr_db": found.snr_db and list(found.snr_db),
        "accuracy": scored(headline),
        "overall": scored(np.ones(len(labels), np.bool_)),
        "by_snr": by_snr,
        "by_class": {name: scored(rows) for name, rows in by_class.items() if rows.any()},
        "confusion": found.confusion,
        "qat_agrees_with_integer": float(np.mean(winners[QAT] == winners[INTEGER])),
        "finder": score_finder(program, Path(data), input_rms)
        if data and test_set.has_bands and program.stages
        else None,
    }
    return Result(content, describe_evaluation(content))
