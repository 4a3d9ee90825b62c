"""From a float model and calibration data to a QONNX model."""

import json
import os
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import ArrayLike, NDArray

from iqflow.api.folder import BUILD, MODEL
from iqflow.api.models import Model, PathLike, find_model
from iqflow.api.result import Result, printable
from iqflow.common.errors import InputError
from iqflow.common.files import write_bytes
from iqflow.common.progress import log, waiting
from iqflow.model.captures import Capture, open_capture
from iqflow.model.framing import Shape, frame_powers, frames_of, is_ready_made
from iqflow.model.signals import reference_frames
from iqflow.model.silence import silent_frames
from iqflow.quant.codes import Ints
from iqflow.quant.compiler import compile_model
from iqflow.quant.ptq.convert import convert
from iqflow.quant.ptq.measure import largest_tensor, logits_of
from iqflow.quant.ptq.settings import Settings
from iqflow.quant.ptq.source import Network, read_float_model
from iqflow.quant.rounding import Floats

_SEED = 2**31 - 2  # No training draws its frames from it.
_FEWEST_FRAMES, _FEWEST_TO_HOLD_OUT = 8, 64
_CALIBRATION_FRAMES, _CHECK_FRAMES = 256, 512
_CALIBRATION_VALUES = 1 << 24  # Of one layer's output, which is in memory for all frames at once.
_LEVEL_TOLERANCE = 10 ** (2 / 20)  # As in `classify`.
_POOR_AGREEMENT = _ONE_SIDED = 0.9
_PICKLES = ".pt", ".pth", ".ckpt", ".pkl", ".pickle"


def quantize(
    model: Model,
    out: PathLike,
    *,
    data: PathLike | ArrayLike | None = None,
    labels: ArrayLike | None = None,
    weight_bits: int = 8,
    activation_bits: int = 8,
    per_tensor: bool = False,
    float_scales: bool = False,
    equalize: bool = True,
    correct_bias: bool = True,
    classes: Sequence[str] | None = None,
    format: str | None = None,
    level: str = "auto",
    input_shape: Sequence[int] = (1, 2, 1024),
) -> Result:
    """Writes a QONNX model to `out`, if that ends in .onnx, or else to model.onnx in that folder.

    `model` is a float ONNX file, or a torch module that takes `input_shape`. `data` is a capture, an
    .npy or .npz file of frames, or an array; without it, signals are generated. `labels` are class
    numbers or names, one for each frame. `level` is "raw" for data in the model's own units, "rms" to
    scale each frame, or "auto", which scales recordings and leaves ready-made frames alone.

    Weights get a scale for each filter, unless `per_tensor`. Scales are powers of two, unless `float_scales`.
    The result says how often the quantized model picks the float model's class.
    """
    settings = Settings(weight_bits, activation_bits, per_tensor, float_scales, equalize, correct_bias)
    if level not in ("auto", "rms", "raw"):
        raise InputError(f"a float model has no level {level!r}; give auto, rms or raw")
    source = _float_source(model, input_shape)
    target = _target(Path(out), source)
    original = read_float_model(source)
    names = original.class_names(classes)
    sample = _sample(original, data, labels, names, format, level)
    most = max(_CALIBRATION_VALUES // largest_tensor(original.graph), _FEWEST_FRAMES)
    held_out = len(sample.frames) >= _FEWEST_TO_HOLD_OUT
    count = min(_CALIBRATION_FRAMES, most, len(sample.frames) // (2 if held_out else 1))
    checked = slice(count if held_out else 0, count + _CHECK_FRAMES)

    metadata = {"classes": json.dumps(names)} if names else {}
    metadata |= {"input_rms": repr(sample.rms)} if sample.rms else {}
    with waiting(f"calibrating on {count} frames"):
        content = convert(original, sample.frames[:count], settings, metadata)
    with waiting("compiling the quantized model, and comparing it with the float one"):
        compiled = compile_model(content)  # What cannot be built is not written.
        quantized, frames = Network.read(compiled.onnx), sample.frames[checked]
        before = logits_of(original.graph, frames)
        after = logits_of(quantized.graph, quantized.reframed(frames, original))
    write_bytes(target, compiled.onnx)

    report = {
        "model": str(target),
        **asdict(settings),
        "data": sample.description,
        "input_rms": sample.rms,
        "calibration_frames": count,
        "checked_frames": len(frames),
        "held_out": held_out,
        **_compare(before, after, sample.labels[checked]),
    }
    if report["agreement"] < _POOR_AGREEMENT:
        log.warning("the answers have moved a lot; try more bits or --float-scales, or train with Brevitas")
    return Result(report, _describe(report))


def _float_source(model: Model, input_shape: Sequence[int]) -> Path | bytes:
    if isinstance(model, str | os.PathLike):
        if Path(model).suffix.lower() in _PICKLES:
            raise InputError(
                f"{model} is a pickle, which is unsafe to load; load it yourself in Python and call "
                "`iqflow.quantize(module, out)`, or export it with `torch.onnx.export`"
            )
        if not Path(model).exists() and Path(model).suffix:
            raise InputError(f"there is no model {str(model)!r}; give the path of a float ONNX file")
        return find_model(model)
    from torch import nn

    from iqflow.model.export import to_qonnx

    if not isinstance(model, nn.Module):
        raise InputError(
            f"cannot quantize a {type(model).__name__}; give an ONNX file's path or a torch module"
        )
    return to_qonnx(model, input_shape)


def _target(out: Path, source: Path | bytes) -> Path:
    target = out if out.suffix.lower() == ".onnx" else out / MODEL
    if isinstance(source, Path) and target.exists() and target.samefile(source):
        raise InputError(f"the result would replace the float model {source}; choose another place with -o")
    if target.name == MODEL and (target.parent / BUILD).exists():
        raise InputError(f"{target} belongs to a build; choose another place with -o, and then build that")
    return target


@dataclass(frozen=True, eq=False)
class _Sample:
    """Frames in a seeded random order, as the graph takes them."""

    frames: Floats
    labels: Ints  # −1 where the class is unknown, or is none of the model's.
    rms: float | None  # For a model of I and Q.
    description: str


@dataclass(frozen=True)
class _InMemory(Capture):
    """An array, so that it is framed and checked just as an .npy file is."""

    array: NDArray[Any] = field(kw_only=True)

    def stored(self) -> NDArray[Any]:
        return self.array


def _sample(
    model: Network,
    data: PathLike | ArrayLike | None,
    labels: ArrayLike | None,
    names: tuple[str, ...] | None,
    format: str | None,
    level: str,
) -> _Sample:
    source = model.graph.nodes[0]
    shape = source.channels, source.length
    if data is None:
        if labels is not None:
            raise InputError("there are labels but no data; give the frames that they belong to")
        return _generated(shape, model.input_rms or 1.0)
    capture, stored_labels = _open(data, format)
    powers, ready_made = frame_powers(capture, shape), is_ready_made(capture, shape)
    usable = np.flatnonzero(powers > 0 if ready_made else ~silent_frames(powers))
    if len(usable) < _FEWEST_FRAMES:
        raise InputError(
            f"{capture.path} gives {len(usable)} frames of {source.length} samples that are not silent, but "
            f"calibration takes at least {_FEWEST_FRAMES}; give more data, ideally some hundred frames"
        )
    known = _class_numbers(stored_labels if labels is None else labels, len(powers), names, model)
    rows = np.random.default_rng(_SEED).permutation(usable)[: _CALIBRATION_FRAMES + _CHECK_FRAMES]
    frames, levels = _read_rows(capture, shape, rows), np.sqrt(powers[rows])

    stated, rms = model.input_rms, float(f"{np.median(levels):.4g}")
    suits = stated is None or _are_near(rms, stated)
    if level == "rms" or (level == "auto" and not (ready_made and suits)):
        rms = stated or 1.0
        frames *= (rms / levels)[:, None, None]
        description = f"{capture.path.name}, each frame scaled to an RMS magnitude of {rms:g}"
    else:
        rms = stated if stated and suits else rms
        description = f"{capture.path.name}, in the model's own units"
        if source.channels == 2 and not _are_near(levels, rms):
            log.warning(
                "the frames differ in level; if the model was trained on normalized frames, quantize with "
                "--level rms, and if not, classify with --level raw"
            )
    log.info("data: %s", description)
    return _Sample(frames.swapaxes(1, 2), known[rows], rms if source.channels == 2 else None, description)


def _are_near(levels: Floats | float, wanted: float) -> bool:
    return bool(np.abs(np.log(levels / wanted)).max() <= np.log(_LEVEL_TOLERANCE))


def _generated(shape: Shape, rms: float) -> _Sample:
    channels, length = shape
    if channels != 2:
        raise InputError(
            f"the model takes {channels} × {length} values, not I and Q, so generated signals will not do; "
            f"give --data with frames shaped (N, {channels}, {length})"
        )
    description = f"generated reference signals at an RMS magnitude of {rms:g}"
    log.warning("calibrating on %s; give --data if the model's own signals differ", description)
    frames = reference_frames(_CALIBRATION_FRAMES + _CHECK_FRAMES, seed=_SEED, length=length).frames
    return _Sample(frames.swapaxes(1, 2).astype(np.float64) * rms, np.full(len(frames), -1), rms, description)


def _open(data: PathLike | ArrayLike, format: str | None) -> tuple[Capture, NDArray[Any] | None]:
    """The samples, and their labels if the file has any."""
    if not isinstance(data, str | os.PathLike):
        return _in_memory(Path("the data"), _as_array(data, "data")), None
    path = Path(data)
    if path.suffix.lower() != ".npz":
        return open_capture(path, format=format), None
    # Training's reader would scale each frame, and take nothing but I and Q.
    try:
        with path.open("rb") as file, NpzFile(file, allow_pickle=False) as archive:
            keys = {key.lower(): key for key in archive.files}
            frames, labels, names = (
                next((np.asarray(archive[keys[key]]) for key in choices if key in keys), None)
                for choices in (("x", "frames"), ("mod", "y", "labels"), ("classes",))
            )
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"cannot read {path}: {error}; save plain arrays with `numpy.savez(path, X=frames, y=labels)`"
        ) from error
    if frames is None:
        raise InputError(f"{path} has no frames; save them under the key 'X' or 'frames'")
    if labels is not None and names is not None and labels.dtype.kind in "biuf":
        labels = _named(_plain(labels), names.ravel(), path)
    return _in_memory(path, frames), labels


def _as_array(values: Any, what: str) -> NDArray[Any]:
    try:
        return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except (TypeError, ValueError) as error:
        raise InputError(f"the {what} cannot be made an array ({error}); give a NumPy array") from error


def _in_memory(path: Path, array: NDArray[Any]) -> Capture:
    if array.dtype.kind not in "biufc" or not array.ndim or not array.size:
        raise InputError(
            f"{path} has the shape {array.shape} and type {array.dtype}; give an array of frames of numbers"
        )
    return _InMemory(path, "npy", array.dtype, array.shape, None, array=array)


def _read_rows(capture: Capture, shape: Shape, rows: Ints) -> Floats:
    frames, start = np.empty((len(rows), *shape)), 0
    for batch in frames_of(capture, shape):
        here = (start <= rows) & (rows < start + len(batch))
        frames[here] = batch[rows[here] - start]
        start += len(batch)
    return frames


def _plain(labels: NDArray[Any]) -> NDArray[Any]:
    """One label to a row, from a column or from one-hot rows."""
    is_one_hot = labels.ndim == 2 and labels.shape[1] > 1 and labels.dtype.kind in "biuf"
    return np.asarray(labels.argmax(axis=1)) if is_one_hot else labels.ravel()


def _named(numbers: NDArray[Any], names: NDArray[Any], path: Path) -> NDArray[Any]:
    if not np.isin(numbers, range(len(names))).all():
        raise InputError(f"{path} has labels beyond its {len(names)} 'classes'; number them from 0")
    return names[numbers.astype(np.int64)]


def _class_numbers(
    given: ArrayLike | None, frames: int, names: tuple[str, ...] | None, model: Network
) -> Ints:
    if given is None:
        return np.full(frames, -1)
    labels, outputs = _plain(_as_array(given, "labels")), model.graph.output.channels
    if not len(labels) or frames % len(labels):
        raise InputError(f"there are {frames} frames but {len(labels)} labels; give one for each frame")
    labels = labels.repeat(frames // len(labels))  # A long row is cut into several frames.
    if labels.dtype.kind in "biuf":
        if not np.isin(labels, range(max(outputs, 2))).all():
            raise InputError(
                f"the labels run from {labels.min()} to {labels.max()}, but the model has {outputs} outputs; "
                "number the classes from 0, or give their names"
            )
        return labels.astype(np.int64)
    texts = np.strings.decode(labels, "utf-8", "replace") if labels.dtype.kind == "S" else labels.astype(str)
    distinct, which = np.unique(texts, return_inverse=True)
    numbers = {name.casefold(): number for number, name in enumerate(names or ())}
    found = np.array([numbers.get(text.strip().casefold(), -1) for text in distinct])
    if unknown := distinct[found < 0].tolist():
        log.warning(
            "accuracy leaves out the labels %s; name the model's outputs with --classes", unknown[:12]
        )
    return found[which]


def _compare(before: Floats, after: Floats, labels: Ints) -> dict[str, Any]:
    # A model with one output answers with its sign.
    old, new = (each.argmax(axis=1) if each.shape[1] > 1 else each[:, 0] > 0 for each in (before, after))
    if np.bincount(old).max() > _ONE_SIDED * len(old):
        log.warning(
            "the float model gives nearly all these frames one class, so agreement says little; "
            "give --data with all of its classes, at the level that it was trained at"
        )
    known = labels >= 0
    spread = np.linalg.norm(before - before.mean(axis=0))  # A large constant bias must not hide the error.
    return {
        "agreement": float(np.mean(old == new)),
        "logit_error": float(np.linalg.norm(after - before) / (spread or 1)),
        "labelled_frames": int(known.sum()),
        "float_accuracy": float(np.mean((old == labels)[known])) if known.any() else None,
        "accuracy": float(np.mean((new == labels)[known])) if known.any() else None,
    }


def _describe(report: dict[str, Any]) -> str:
    checked = f"{report['checked_frames']} {'held-out' if report['held_out'] else 'calibration'} frames"
    lines = [
        f"calibrated: on {report['calibration_frames']} frames of {printable(report['data'])}",
        f"agreement:  the float model's class on {report['agreement']:.1%} of {checked}",
        f"logits:     off by {report['logit_error']:.1%} of their spread",
    ]
    if report["labelled_frames"]:
        lines.append(
            f"accuracy:   {report['accuracy']:.1%}, and {report['float_accuracy']:.1%} in float, "
            f"on {report['labelled_frames']} labelled frames"
        )
    return "\n".join([*lines, f"model:      {report['model']}"])
