"""Quantizes a folded graph layer by layer, each on the values that the quantized layers before it give."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from iqflow.quant import graph as g
from iqflow.quant.activations import Activation
from iqflow.quant.codes import code_range
from iqflow.quant.complex_layers import is_complex
from iqflow.quant.evaluate import release, states_of
from iqflow.quant.exact import ZERO, floats
from iqflow.quant.graph import Graph, Node
from iqflow.quant.ptq.folding import with_weights
from iqflow.quant.ptq.measure import apply_in_batches, profile
from iqflow.quant.ptq.placement import place_in_cell, place_quantizers, state_nodes, step_of
from iqflow.quant.ptq.scales import best_scales, rounded
from iqflow.quant.ptq.settings import Settings
from iqflow.quant.rounding import Float64s

BIAS_BITS = 24  # Every such code is exact in float32.
_SAMPLE = 1 << 17
_CELL_POSITIONS = 1 << 13
_ALL = -np.inf, np.inf
_LEVELS_OFF = {Activation.SIGMOID: (-7.9, 7.9), Activation.TANH: (-3.9, 3.9), Activation.EXP: (-7.9, np.inf)}
_MAX_SCALE_RATIO = 1 << 12  # Between one layer's filters: each doubling widens the requantizer by a bit.


def calibrate(graph: Graph, frames: Float64s, settings: Settings) -> Graph:
    """Returns the graph with rounded weights and biases, and with quantizers scaled to `frames`."""
    places = place_quantizers(graph, settings.activation_bits, settings.input_bits)
    return _calibrate(graph, frames, settings, places, {})


def _calibrate(
    graph: Graph, frames: Float64s, settings: Settings, places: dict[Node, int], fixed: dict[Node, g.Quantize]
) -> Graph:
    """Puts a quantizer after each of `places`, and the one that is given after each of `fixed`."""
    means = profile(graph, frames).means
    new: dict[Node, Node] = {}
    values: dict[Node, Float64s] = {}
    for old in graph.nodes:
        node = replace(old, inputs=tuple(new[source] for source in old.inputs))
        inputs = [values[source] for source in old.inputs]
        if isinstance(node.op, g.Recurrence):
            node = replace(node, op=_calibrate_cell(node.op, inputs, settings))
        if isinstance(node.op, g.Convolution):
            conv, x = _quantize_layer(node.op, step_of(node.source), inputs[0], means[old], settings)
            node = replace(node, op=conv)
        else:
            x = apply_in_batches(node.op, *inputs) if inputs else frames
        release(graph, old, values)
        if old in places or old in fixed:
            quantizer = fixed.get(old) or _quantizer_for(x.clip(*_useful(graph, old)), places[old], settings)
            node, x = replace(node, op=quantizer, inputs=(node,)), apply_in_batches(quantizer, x)
        new[old], values[old] = node, x
    return Graph(new[graph.output])


def _calibrate_cell(op: g.Recurrence, operands: list[Float64s], settings: Settings) -> g.Recurrence:
    """Calibrates the cell as a network of its own, on the positions and states that the float layer meets.

    Its scales are always powers of two, as each other one would lengthen the loop by a multiplier.
    """
    cell, settings = op.cell, replace(settings, float_scales=False)
    after = states_of(op, *operands)
    before = np.concatenate([np.zeros_like(after[:, :1]), after[:, :-1]], axis=1)
    given = np.concatenate([*operands, before], axis=2).reshape(-1, 1, cell.nodes[0].channels)
    given = np.random.default_rng(0).permutation(given)[:_CELL_POSITIONS]
    places, updates, fixed = place_in_cell(cell, settings.activation_bits), cell.output.inputs, {}
    for state, update, x in zip(state_nodes(cell), updates, np.split(after, len(updates), 2), strict=True):
        fixed[update] = _quantizer_for(x, places[update], settings)
        fixed |= {state: fixed[update]} if state else {}
    return replace(op, cell=_calibrate(cell, given, settings, places, fixed))


def _useful(graph: Graph, node: Node) -> tuple[float, float]:
    """Returns the range beyond which all that reads `node` has levelled off."""
    ends = [
        _LEVELS_OFF.get(reader.op.activation, _ALL) if isinstance(reader.op, g.Smooth) else _ALL
        for reader in graph.readers[node]
    ]
    return min((low for low, _ in ends), default=-np.inf), max((high for _, high in ends), default=np.inf)


def bias_steps(weight_scales: Float64s, input_step: float) -> Float64s:
    """Returns the accumulators' scales as a file can hold them, so that a bias is a whole number to add."""
    return (weight_scales * input_step).astype(np.float32).astype(np.float64)


def _quantizer_for(x: Float64s, bits: int, settings: Settings) -> g.Quantize:
    low, high = code_range(bits, signed=bool(x.min() < 0))
    sample = x.ravel() if x.size <= _SAMPLE else np.random.default_rng(0).choice(x.ravel(), _SAMPLE)
    scale = Fraction(best_scales(sample[None], low, high, float_scales=settings.float_scales).item())
    return g.Quantize((scale,) * x.shape[2], (ZERO,) * x.shape[2], low, high)


def _quantize_layer(
    conv: g.Convolution, input_step: float, x: Float64s, float_means: Float64s, settings: Settings
) -> tuple[g.Convolution, Float64s]:
    """Returns the layer with whole weights and biases, and its output for `x`."""
    bias, (low, high) = floats(conv.bias), code_range(settings.weight_bits, signed=True)
    if is_complex(conv.weights):  # A weight and its negative must round alike.
        low = -high
    count = 1 if settings.per_tensor else len(bias)
    # A filter of tiny weights, as a γ near zero leaves, needs a scale on which its bias still fits.
    least = np.abs(bias).reshape(count, -1).max(axis=1) / input_step / (1 << BIAS_BITS - 2)
    least = np.maximum(least, np.abs(conv.weights).max() / high / _MAX_SCALE_RATIO)
    rows = conv.weights.reshape(count, -1)
    scales = best_scales(rows, low, high, float_scales=settings.float_scales, least=least)
    steps = np.broadcast_to(scales[:, None, None], conv.weights.shape)
    weights = rounded(conv.weights, steps, low, high)
    sums = apply_in_batches(with_weights(conv, weights, np.zeros_like(bias)), x)
    if settings.correct_bias:  # Rounding errors here and upstream shift a channel's mean: shift it back.
        bias = float_means - sums.mean(axis=(0, 1))
    bias = rounded(bias, bias_steps(scales, input_step), *code_range(BIAS_BITS, signed=True))
    sums += bias
    return with_weights(conv, weights, bias, steps), sums
