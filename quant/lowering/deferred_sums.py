"""Emits a deferred sum, with the integer gains that suit what reads it."""

from collections.abc import Sequence

import numpy as np

from iqflow.quant import graph as g
from iqflow.quant import ops
from iqflow.quant.capacity import Capacity, Method
from iqflow.quant.graph import Node
from iqflow.quant.lowering import sums
from iqflow.quant.lowering.builder import Addend, LoweredValue, ProgramBuilder
from iqflow.quant.lowering.curves import Curve
from iqflow.quant.lowering.missing import missing_operand
from iqflow.quant.lowering.requantize import memoized
from iqflow.quant.lowering.thresholds import TooWideError, find_thresholds, requantizer
from iqflow.quant.sources import Sources

MAX_SCALE_RATIO = 1 << 36  # Of two float32 scales.


def with_sum_emitted(builder: ProgramBuilder, node: Node) -> LoweredValue:
    """Returns the value of `node` as curves of a single stream of integers."""
    value = builder.values[node]
    if value.addend is None:
        return value
    try:
        return _emit_sum(builder, value, value.addend, *_ordering_gains(builder, value, value.addend))
    except TooWideError:
        raise missing_operand(builder, value.addend.node) from None


def emit_exact_sum(builder: ProgramBuilder, value: LoweredValue, addend: Addend) -> LoweredValue:
    """Emits the sum with gains in exactly the ratio of its operands' scales, so that it stays linear."""
    found = [sums.exact_gains(*pair) for pair in zip(addend.weights, value.curves, strict=True)]
    if max(abs(gain) for gains, _ in found for gain in gains) > MAX_SCALE_RATIO:
        raise TooWideError("the scales of its operands are in no simple ratio")
    return _emit_sum(
        builder, value, addend, [gains for gains, _ in found], [curve for _, curve in found], is_exact=True
    )


def quantize_sum(builder: ProgramBuilder, value: LoweredValue, addend: Addend, op: g.Quantize) -> Sources:
    """Emits the sum and its quantizer, with the cheapest gains that give every code exactly."""
    a, b = builder.codes_of(value.sources), builder.codes_of(addend.sources)
    gains, curves = _ordering_gains(builder, value, addend)
    codes = sums.summed(gains, a, b)
    exact = memoized(builder, find_thresholds, curves, codes, op.low, op.high)
    if builder.loadable:  # Cheaper gains hold for these values alone.
        total, capacity = (
            _emit_sum(builder, value, addend, gains, curves),
            Capacity.of_codes(
                op.low, op.high, (exact.base, exact.base + exact.thresholds.shape[1]), Method.SEARCH
            ),
        )
        return builder.emit(total.sources, exact, value.origins, capacity)
    gains, requantize = sums.cheaper_gains(exact, gains, addend.weights, value.curves, a, b) or (
        gains,
        memoized(builder, requantizer, curves, codes, op.low, op.high),
    )
    total = _emit_sum(builder, value, addend, gains, curves)
    return builder.emit(total.sources, requantize, value.origins)


def _ordering_gains(
    builder: ProgramBuilder, value: LoweredValue, addend: Addend
) -> tuple[list[sums.Gains], tuple[Curve, ...]]:
    a, b = builder.codes_of(value.sources), builder.codes_of(addend.sources)
    found = [
        sums.ordering_gains(weights, curve, (int(a.low[c]), int(a.high[c])), (int(b.low[c]), int(b.high[c])))
        for c, (weights, curve) in enumerate(zip(addend.weights, value.curves, strict=True))
    ]
    return [gains for gains, _ in found], tuple(curve for _, curve in found)


def _emit_sum(
    builder: ProgramBuilder,
    value: LoweredValue,
    addend: Addend,
    gains: Sequence[sums.Gains],
    curves: Sequence[Curve],
    *,
    is_exact: bool = False,
) -> LoweredValue:
    sums.check_gains(gains, builder.codes_of(value.sources), builder.codes_of(addend.sources))
    add = ops.Add(builder.single(addend.sources), *np.array(gains, np.int64).T)
    capacity = Capacity.of_gains(add.gain, add.other_gain, is_exact=is_exact)
    return LoweredValue(builder.emit(value.sources, add, value.origins, capacity), tuple(curves), False)
