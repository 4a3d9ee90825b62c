"""Lowers the nodes that combine several values: sums, convolutions and pools."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from iqflow.quant import graph as g
from iqflow.quant import ops
from iqflow.quant.capacity import SIGNS, Capacity
from iqflow.quant.exact import ONE, ZERO, common_unit
from iqflow.quant.graph import Node
from iqflow.quant.lowering.builder import Addend, LoweredValue, ProgramBuilder
from iqflow.quant.lowering.curves import Line, extend, is_monotone, slope_of
from iqflow.quant.lowering.deferred_sums import MAX_SCALE_RATIO, emit_exact_sum, with_sum_emitted
from iqflow.quant.lowering.linear import SMALL, linear, with_zero_code
from iqflow.quant.lowering.missing import MAC_BITS, grid_of, missing_after
from iqflow.quant.lowering.thresholds import TooWideError
from iqflow.quant.lowering.weights import integer_weights, one_hot


def add(builder: ProgramBuilder, node: Node, op: g.BranchSum) -> LoweredValue:
    """Lowers a sum of two branches.

    It is emitted at once if their scales are in a simple ratio, else deferred.
    """
    grids = [grid_of(builder, builder.values[source]) or ONE for source in node.inputs]
    (a, a_lines), (b, b_lines) = (
        linear(builder, node.inputs[slot], node, grids[1 - slot]) for slot in range(2)
    )
    sign = -1 if op.subtracts else 1
    weights = [(x.gain, sign * y.gain) for x, y in zip(a_lines, b_lines, strict=True)]
    offsets = [x.offset + sign * y.offset for x, y in zip(a_lines, b_lines, strict=True)]
    origins = a.origins + b.origins + node.origins
    if a.sources == b.sources:  # A diamond of scales and biases is one line.
        curves = tuple(
            (Line(sum(pair, ZERO), offset),) for pair, offset in zip(weights, offsets, strict=True)
        )
        return LoweredValue(a.sources, curves, a.rounded, origins)
    # The operand that comes later, or else the wider, flows on; the other waits in a FIFO.
    rank = [
        (
            builder.depth_of(it.sources),
            not it.rounded if builder.loadable else builder.codes_of(it.sources).bits,
        )
        for it in (a, b)
    ]
    if rank[1] > rank[0] and node.inputs[1].length == node.length:
        a, b, weights = b, a, [(y, x) for x, y in weights]
    addend = Addend(b.sources, tuple(weights), node)
    value = LoweredValue(a.sources, tuple((Line(ONE, offset),) for offset in offsets), False, origins, addend)
    gains = [abs(gain) for pair in weights for gain in common_unit(pair)[1]]
    if all(gain <= SMALL or (gain.bit_count() == 1 and gain <= MAX_SCALE_RATIO) for gain in gains):
        return emit_exact_sum(builder, value, addend)
    return value


def convolve(builder: ProgramBuilder, node: Node, op: g.Convolution) -> LoweredValue:
    """Lowers a convolution to integer weights, and leaves its scales and bias in the result's curves."""
    value, lines = linear(builder, node.source, node)
    try:
        sources, pad_code = value.sources, 0
        if op.window.is_padded(node.source.length):
            sources, lines, pad_code = with_zero_code(builder, value, lines)
        if not value.rounded and builder.codes_of(sources).bits > _mac_bits(builder, node.source):
            raise TooWideError("its input is too wide")
        weights, outputs = integer_weights(op, lines, MAX_SCALE_RATIO if value.rounded else SMALL)
        conv = ops.Conv(weights, op.window, op.groups, pad_code)
        capacity = Capacity.of_weights(weights, op.declared)
        sources = builder.emit(sources, conv, value.origins + node.origins, capacity)
    except TooWideError:
        if isinstance(node.source.op, g.Quantize) and len(set(lines)) == 1 and lines[0].offset == 0:
            raise
        raise missing_after(builder, node.source, node) from None
    return LoweredValue(sources, tuple((line,) for line in outputs), False)


def _mac_bits(builder: ProgramBuilder, node: Node) -> int:
    """Returns how wide an unrounded value may be. A pool's growth is no reason to round a second time."""
    while isinstance(node.op, g.ScaleBias | g.Slice):
        node = node.source
    return MAC_BITS + (node.op.window.kernel.bit_length() if isinstance(node.op, g.AveragePool) else 0)


def sum_pool(
    builder: ProgramBuilder, node: Node, window: ops.Window, divisors: Sequence[int]
) -> LoweredValue:
    """Lowers an average to a sum, and leaves the division in the result's curves.

    Windows with different divisors are first brought to their least common multiple by a `Reweight`.
    """
    value, lines = linear(builder, node.source, node)
    sources, pad_code, length = value.sources, 0, node.source.length
    reads = window.reads()
    inside = ((reads >= 0) & (reads < length)).sum(axis=1)
    multiple = math.lcm(*set(divisors))
    # Each position that is summed brings the offset along, which must come to the same in every window.
    shares = {
        Fraction(n, d)
        for n, d in set(zip(inside.tolist(), np.resize(divisors, len(inside)).tolist(), strict=True))
    }
    share, origins = min(shares), value.origins + node.origins
    if len(shares) > 1:
        try:
            sources, lines, pad_code = with_zero_code(builder, value, lines)
        except TooWideError:
            raise missing_after(builder, node.source, node) from None
        share = Fraction(window.kernel, multiple)
    sources = builder.emit(sources, ops.Pool(ops.Reduction.SUM, window, pad_code), origins)
    if len(set(divisors)) > 1:
        if pad_code:
            centre = np.ones(node.channels, np.int64), np.full(node.channels, -pad_code * window.kernel)
            sources, share = builder.emit(sources, ops.Affine(*centre)), ZERO
        sources = builder.emit(sources, ops.Reweight(np.array([multiple // d for d in divisors], np.int64)))
    return LoweredValue(
        sources,
        tuple((Line(line.gain / multiple, line.offset * share),) for line in lines),
        value.rounded,
    )


def max_pool(builder: ProgramBuilder, node: Node, op: g.MaxPool) -> LoweredValue:
    """Lowers a max pool, which works on the integers beneath monotone curves."""
    value = with_sum_emitted(builder, node.source)
    sources, curves = value.sources, value.curves
    if op.window.kernel > 1 and not all(map(is_monotone, curves)):
        raise missing_after(builder, node.source, node)
    signs = [-1 if slope_of(curve) < 0 and op.window.kernel > 1 else 1 for curve in curves]
    # A falling curve peaks where its integer is least. With other weights, any ahead of a quantizer may fall.
    if min(signs) < 0 or (builder.loadable and not value.rounded and op.window.kernel > 1):
        flip = ops.Affine(np.array(signs), np.zeros(node.channels, np.int64))
        sources = builder.emit(sources, flip, capacity=SIGNS)
        curves = tuple(
            extend((Line(Fraction(sign)),), *curve) for sign, curve in zip(signs, curves, strict=True)
        )
    sources = builder.emit(sources, ops.Pool(ops.Reduction.MAX, op.window), node.origins)
    return replace(value, sources=sources, curves=curves)


def move(builder: ProgramBuilder, node: Node, op: ops.Pick | ops.Reverse) -> LoweredValue:
    """Lowers a choice or an order of positions, which leaves the curves as they are."""
    value = with_sum_emitted(builder, node.source)
    return replace(value, sources=builder.emit(value.sources, op, node.origins))


def gather(builder: ProgramBuilder, node: Node, op: g.Gather) -> LoweredValue:
    """Lowers a rearrangement to a convolution with one-hot weights."""
    value = with_sum_emitted(builder, node.source)
    weights, groups = one_hot(op, node.source.channels)
    conv = ops.Conv(weights, op.window, groups, used_taps=np.asarray(weights.any(axis=2)), moves_only=True)
    sources = builder.emit(value.sources, conv, node.origins)
    return replace(value, sources=sources, curves=tuple(value.curves[c] for c in op.channels))
