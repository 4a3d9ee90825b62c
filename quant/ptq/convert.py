"""Runs the whole of post-training quantization: fold, equalize, calibrate, write."""

from collections.abc import Mapping

from iqflow.quant.graph import Graph
from iqflow.quant.ptq.calibration import calibrate
from iqflow.quant.ptq.equalization import equalize
from iqflow.quant.ptq.folding import fold
from iqflow.quant.ptq.measure import profile
from iqflow.quant.ptq.placement import place_quantizers
from iqflow.quant.ptq.settings import Settings
from iqflow.quant.ptq.source import SourceModel
from iqflow.quant.ptq.writer import write_qonnx
from iqflow.quant.rounding import Float64s


def convert(
    model: SourceModel, frames: Float64s, settings: Settings, metadata: Mapping[str, str] | None = None
) -> bytes:
    """Returns a QONNX file's bytes.

    `frames` are (frames, length, channels). `metadata` adds to the model's own.
    """
    calibrated = quantized_graph(model.graph, frames, settings)
    return write_qonnx(calibrated, model, settings.weight_bits, {**model.metadata, **(metadata or {})})


def quantized_graph(original: Graph, frames: Float64s, settings: Settings) -> Graph:
    """Returns a float graph with rounded weights, and with quantizers that are scaled to `frames`."""
    graph = fold(original)
    if settings.equalize:
        peaks = profile(graph, frames).peaks
        places = place_quantizers(graph, settings.activation_bits)
        graph = equalize(graph, {node: peaks[node] for node in places}, per_tensor=settings.per_tensor)
    return calibrate(graph, frames, settings)
