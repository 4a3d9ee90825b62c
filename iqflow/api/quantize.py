"""Turns a float model and calibration data into a QONNX model."""

from collections.abc import Sequence
from pathlib import Path

from numpy.typing import ArrayLike

from iqflow.common.errors import InputError
from iqflow.common.files import PathLike, write_bytes
from iqflow.flow.calibration import load_sample
from iqflow.flow.load import Model
from iqflow.flow.quantization import float_source, output_path, quantize_and_compare
from iqflow.quant.ptq.settings import Settings
from iqflow.quant.ptq.source import read_float_model
from iqflow.text.quantize import describe_quantization
from iqflow.text.result import Result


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
    length: int | None = None,
    input_rms: float | None = None,
    input_bits: int = 8,
) -> Result:
    """Writes a QONNX model to `out`, if that ends in .onnx, or else to model.onnx in that folder.

    `model` is a float ONNX file, or a torch module that takes `input_shape`. `data` is a capture, an
    .npy or .npz file of frames, or an array; without it, signals are generated. `labels` are class
    numbers or names, one for each frame. `level` is "raw" for data in the model's own units, "rms" to
    scale each frame, or "auto", which scales recordings and leaves ready-made frames alone. `input_rms` is
    the RMS magnitude that the model was trained at, to which frames are scaled; the result states it.
    `length` is the number of samples in a frame, for a model that takes any. `input_bits` is the width of the
    input's codes, up to 16.

    Weights get a scale for each filter, unless `per_tensor`. Scales are powers of two, unless `float_scales`.
    The result says how often the quantized model picks the float model's class.
    """
    settings = Settings(
        weight_bits, activation_bits, per_tensor, float_scales, equalize, correct_bias, input_bits
    )
    if level not in ("auto", "rms", "raw"):
        raise InputError(f"a float model has no level {level!r}; give auto, rms or raw")
    source = float_source(model, input_shape)
    target = output_path(Path(out), source)
    original = read_float_model(source, length)
    names = original.class_names(classes)
    sample = load_sample(original, data, labels, names, format, level, input_rms)
    content, comparison = quantize_and_compare(original, sample, names, settings)
    write_bytes(target, content)
    report = {"model": str(target), **comparison}
    return Result(report, describe_quantization(report))
