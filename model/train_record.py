"""The schema of train.json, for its writer and all its readers. It loads without torch."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from iqflow.common.errors import InputError
from iqflow.common.files import read_bytes

FORMAT = 1
TRAIN_JSON, TRAINED_MODEL = "train.json", "model.onnx"
FLOAT_MODEL = "float.onnx"

_Fraction = Annotated[float, Meta(ge=0, le=1)]
_SnrKey = Annotated[str, Meta(pattern=r"\A(-?[0-9]{1,6}(\.[0-9]+)?(e-[0-9]+)?)\Z")]


class TrainingScores(Struct, frozen=True, kw_only=True):
    """The part of train.json that a report shows: the quantized network's accuracy on unseen frames."""

    format: int = FORMAT
    accuracy: _Fraction
    test_frames: Annotated[int, Meta(ge=0, le=2**53)]
    accuracy_by_class: dict[str, _Fraction]
    accuracy_by_snr: dict[_SnrKey, _Fraction]


class TrainingRecord(TrainingScores, frozen=True, kw_only=True):
    """All of train.json. The times are summed over every sitting of the run."""

    float_accuracy: _Fraction | None  # None for a Brevitas module, which has no float twin.
    zero_weights: _Fraction
    data: str | None  # The dataset's file name, or None for generated frames.
    classes: tuple[str, ...]
    frame_samples: Annotated[int, Meta(ge=1)]
    device: str
    seconds: float
    cpu_seconds: float
    checkpoint: Annotated[str, Meta(pattern=r"\A[^/\x00]+\Z")]  # A file name in the same folder.
    config: dict[str, Any]  # The whole recipe, which `config_file` checks.
    module: str | None = None  # The class of the module that was trained, unless it is a plain network.


def read_record(folder: Path) -> TrainingRecord:
    """Returns the train.json of a finished training."""
    path = folder / TRAIN_JSON
    try:
        stored = msgspec.json.decode(read_bytes(path), type=dict[str, Any])
        if stored.get("format", FORMAT) != FORMAT:
            raise InputError(f"{path} has format {stored['format']!r:.20}, not {FORMAT}; train it again")
        return msgspec.convert(stored, TrainingRecord)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise unfinished(folder, error) from error


def unfinished(folder: Path, cause: Exception) -> InputError:
    """Returns the error for a folder whose train.json or checkpoint cannot be used."""
    reason = str(cause).partition("\n")[0]
    return InputError(
        f"{folder / TRAIN_JSON} does not describe a finished training ({reason:.80}); "
        "run `iqflow train` again"
    )
