"""Brings a value into the form that sums and products need: a scale and an offset of integers."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from iqflow.quant import ops
from iqflow.quant.capacity import Capacity
from iqflow.quant.exact import ONE, ZERO, common_unit
from iqflow.quant.graph import Node
from iqflow.quant.lowering.builder import LoweredValue, ProgramBuilder
from iqflow.quant.lowering.curves import Clamp, Line, RoundToInteger, as_clamped_line
from iqflow.quant.lowering.deferred_sums import emit_exact_sum
from iqflow.quant.lowering.missing import MAC_BITS, missing_after
from iqflow.quant.lowering.requantize import requantize
from iqflow.quant.lowering.thresholds import TooWideError
from iqflow.quant.rounding import Rounding
from iqflow.quant.sources import Sources

SMALL = 1 << 8  # The largest ratio of scales that counts as simple.


def linear(
    builder: ProgramBuilder, node: Node, reader: Node, grid: Fraction = ONE
) -> tuple[LoweredValue, list[Line]]:
    """Returns the value of `node` as a scale and an offset of integers, which sums and products need."""
    if node in builder.linears:
        return builder.linears[node]
    value = builder.values[node]
    try:
        value = value if value.addend is None else emit_exact_sum(builder, value, value.addend)
        builder.linears[node] = _with_clamps_applied(builder, value)
    except TooWideError:
        raise missing_after(builder, node, reader, grid) from None
    return builder.linears[node]


def _with_clamps_applied(builder: ProgramBuilder, value: LoweredValue) -> tuple[LoweredValue, list[Line]]:
    """Carries out the clamps in `value`, which must fall on whole codes."""
    codes = builder.codes_of(value.sources)
    spans = list(zip(codes.low.tolist(), codes.high.tolist(), strict=True))
    found = [as_clamped_line(curve, *span) for curve, span in zip(value.curves, spans, strict=True)]
    parts = [each for each in found if each is not None and each[0] % 1 == each[1] % 1 == 0]
    if len(parts) < len(found):
        raise TooWideError("its values are not on a grid")
    if [part[:2] for part in parts] != spans:
        if codes.bits > MAC_BITS:
            raise TooWideError("its values are too wide to clamp")
        clamps = [(Line(), Clamp(low, high), RoundToInteger(Rounding.FLOOR)) for low, high, _ in parts]
        low, high = int(min(part[0] for part in parts)), int(max(part[1] for part in parts))
        sources = requantize(builder, value.sources, clamps, low, max(high, low + 1), value.origins)
        value = replace(value, sources=sources, origins=())
    return value, [line for _, _, line in parts]


def with_zero_code(
    builder: ProgramBuilder, value: LoweredValue, lines: list[Line]
) -> tuple[Sources, list[Line], int]:
    """Returns codes in which one integer stands for zero in every channel, their lines, and that integer."""
    zeros = {-line.offset / line.gain if line.gain else None for line in lines if line.gain or line.offset}
    if len(zeros) <= 1 and (zero := next(iter(zeros), ZERO)) is not None and zero % 1 == 0:
        return value.sources, lines, int(zero)
    found = [common_unit([line.gain, line.offset]) for line in lines]
    if any(abs(gain) > SMALL or abs(offset) > 1 << 24 for _, (gain, offset) in found):
        raise TooWideError("zero is not on its input's grid")
    recentre = ops.Affine(*np.array([pair for _, pair in found], np.int64).T)
    capacity = Capacity.of_gains(recentre.gain, recentre.offset)
    return builder.emit(value.sources, recentre, capacity=capacity), [Line(unit) for unit, _ in found], 0
