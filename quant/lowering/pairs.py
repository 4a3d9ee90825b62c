"""Lowers the product, the maximum and any formula of two branches, and the formulas of one."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from iqflow.quant import graph as g
from iqflow.quant import ops
from iqflow.quant.capacity import Capacity
from iqflow.quant.exact import ONE, common_unit
from iqflow.quant.formulas import of_channel
from iqflow.quant.graph import Node
from iqflow.quant.lowering.builder import LoweredValue, ProgramBuilder
from iqflow.quant.lowering.curves import Curve, Field, FormulaStep, Line, extend, is_monotone, slope_of
from iqflow.quant.lowering.deferred_sums import with_sum_emitted
from iqflow.quant.lowering.linear import SMALL, linear
from iqflow.quant.lowering.missing import grid_of, missing_after
from iqflow.quant.lowering.thresholds import TooWideError
from iqflow.quant.sources import Sources

_FACTOR_BITS = 28  # Two such factors and a pool after them still fit the integer operations.
_MOST_OFFSET = 1 << 24
_MOST_INPUTS = 1 << 27  # Of all channels together. Working them out takes some seconds.
_MOST_INPUTS_EACH = 1 << 23
_MOST_PAIRS = 1 << 16


def multiply(builder: ProgramBuilder, node: Node) -> LoweredValue:
    """Lowers a product. Its factors must be whole multiples of a step, with no offset."""
    (a, a_steps, origins), *rest = (_factor(builder, source, node) for source in dict.fromkeys(node.inputs))
    b, b_steps, more = rest[0] if rest else (a, a_steps, ())
    if len(b_steps) < len(a_steps):
        b_steps = b_steps * node.channels
    elif _may_swap(builder, node, a, b):
        a, b = b, a
    op = ops.Multiply(None if a == b else builder.single(b))
    curves = tuple((Line(x * y),) for x, y in zip(a_steps, b_steps, strict=True))
    return LoweredValue(builder.emit(a, op, origins + more + node.origins), curves, False)


def maximum(builder: ProgramBuilder, node: Node) -> LoweredValue:
    """Lowers a maximum. Beneath equal monotone curves it compares the integers as they are."""
    a, b = (with_sum_emitted(builder, source) for source in node.inputs)
    if a.curves == b.curves and all(map(is_monotone, a.curves)):
        signs = [Fraction(-1 if slope_of(curve) < 0 else 1) for curve in a.curves]
        curves = tuple(extend((Line(sign),), *curve) for sign, curve in zip(signs, a.curves, strict=True))
        first, second = (
            _scaled(builder, each.sources, [(int(sign), 0) for sign in signs]) for each in (a, b)
        )
    else:
        grid = grid_of(builder, a) or ONE
        (a, a_lines), (b, b_lines) = (linear(builder, source, node, grid) for source in node.inputs)
        pairs = list(zip(a_lines, b_lines, strict=True))
        found = [common_unit([x.gain, y.gain, y.offset - x.offset]) for x, y in pairs]
        if any(max(abs(x), abs(y)) > SMALL**2 or abs(offset) > _MOST_OFFSET for _, (x, y, offset) in found):
            is_on_grid = grid_of(builder, a) is not None and not any(line.offset % grid for line in a_lines)
            raise missing_after(builder, node.inputs[is_on_grid], node, grid)
        first = _scaled(builder, a.sources, [(x, 0) for _, (x, _, _) in found])
        second = _scaled(builder, b.sources, [(y, offset) for _, (_, y, offset) in found])
        curves = tuple((Line(unit, line.offset),) for (unit, _), line in zip(found, a_lines, strict=True))
    if _may_swap(builder, node, first, second):
        first, second = second, first
    sources = builder.emit(first, ops.Maximum(builder.single(second)), node.origins)
    return replace(
        a, sources=sources, curves=curves, rounded=a.rounded and b.rounded, origins=a.origins + b.origins
    )


def with_formula(builder: ProgramBuilder, node: Node, op: g.Formula) -> LoweredValue:
    """Lowers a formula to one more step of each channel's curve. Two operands first become one integer."""
    values = [with_sum_emitted(builder, source) for source in node.inputs]
    codes = [builder.codes_of(value.sources) for value in values]
    origins = tuple(name for value in values for name in value.origins) + node.origins
    heads: list[Curve] = [(), ()]
    if len(values) == 1 or values[0].sources == values[1].sources:
        sizes = codes[0].high - codes[0].low + 1.0
        if sizes.sum() > _MOST_INPUTS or sizes.max() > _MOST_INPUTS_EACH:
            raise missing_after(builder, node.source, node)
        sources = values[0].sources
    else:
        size, (low, high) = 1 << codes[1].bits, codes[0].span
        if builder.loadable:
            widths = [builder.code_bits(builder.single(value.sources)) or _FACTOR_BITS for value in values]
            size, low, high = 1 << widths[1], 1, 1 << widths[0]
        if (high - low + 1) * size > _MOST_PAIRS:
            raise TooWideError("it is a table of two values, which together take more than 16 bits")
        gains = (np.full(node.channels, gain) for gain in (size, 1))
        sources = builder.emit(values[0].sources, ops.Add(builder.single(values[1].sources), *gains), origins)
        heads = [(Field(size, codes[1].span[0], is_upper),) for is_upper in (True, False)]
    curves = tuple(
        (
            Line(),
            FormulaStep(
                of_channel(op, c), tuple((*h, *v.curves[c]) for h, v in zip(heads, values, strict=False))
            ),
        )
        for c in range(node.channels)
    )
    return LoweredValue(sources, curves, False, origins)


def _may_swap(builder: ProgramBuilder, node: Node, a: Sources, b: Sources) -> bool:
    """Returns whether `b` comes later, and so should flow on while `a` waits in a FIFO."""
    is_whole = node.inputs[0].length == node.inputs[-1].length
    return is_whole and builder.depth_of(b) > builder.depth_of(a)


def _factor(
    builder: ProgramBuilder, node: Node, reader: Node
) -> tuple[Sources, list[Fraction], tuple[str, ...]]:
    """Returns a factor's integers, each channel's step, and the nodes that no stage has claimed."""
    value, lines = linear(builder, node, reader)
    found = [common_unit([line.gain, line.offset]) if line.offset else (line.gain, [1, 0]) for line in lines]
    reach = builder.codes_of(value.sources).magnitude
    if any(
        abs(gain) > SMALL or abs(gain) * reach + abs(offset) > 1 << _FACTOR_BITS
        for _, (gain, offset) in found
    ):
        raise missing_after(builder, node, reader)
    sources = _scaled(builder, value.sources, [(gain, offset) for _, (gain, offset) in found])
    return sources, [unit for unit, _ in found], value.origins


def _scaled(builder: ProgramBuilder, sources: Sources, lines: list[tuple[int, int]]) -> Sources:
    if set(lines) == {(1, 0)}:
        return sources
    gain, offset = np.array(lines, np.int64).T
    return builder.emit(sources, ops.Affine(gain, offset), capacity=Capacity.of_gains(gain, offset))
