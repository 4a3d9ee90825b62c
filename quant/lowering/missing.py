"""Chooses the quantizer to add where a value has no exact integer form."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from iqflow.quant import graph as g
from iqflow.quant.activations import Activation
from iqflow.quant.exact import ONE, ZERO, common_unit, power_of_two_above
from iqflow.quant.graph import Node
from iqflow.quant.lowering.builder import LoweredValue, ProgramBuilder
from iqflow.quant.lowering.curves import Clamp, Line, SmoothFunction, range_of, slope_of

MAC_BITS = 18  # Unrounded values this narrow cost a MAC no more than an added quantizer's codes would.
_CODES = 1 << 16
# A gate is bounded, so it needs few levels. Each costs a threshold in every channel.
_GATES = SmoothFunction(Activation.SIGMOID), SmoothFunction(Activation.TANH)
_GATE_LEVELS = 1 << 10


@dataclass(eq=False)
class MissingQuantizerError(Exception):
    """Describes the 16-bit quantizer that the model needs before lowering can go on."""

    reader: Node  # What needs it.
    tensor: str
    slot: int | None  # If given, it goes on this input of the node that writes `tensor`.
    scale: float
    signed: bool


def _real_range(builder: ProgramBuilder, value: LoweredValue) -> tuple[Fraction, Fraction]:
    """Returns bounds on all channels of `value`, whatever the input is."""
    codes = builder.codes_of(value.sources)
    ends: list[list[Fraction]] = [
        [Fraction(x) for x in pair] for pair in zip(codes.low.tolist(), codes.high.tolist(), strict=True)
    ]
    if value.addend is not None:
        other = builder.codes_of(value.addend.sources)
        rows = zip(ends, other.low.tolist(), other.high.tolist(), value.addend.weights, strict=True)
        ends = [[wa * a + wb * b for a in pair for b in others] for pair, *others, (wa, wb) in rows]
    spans = dict.fromkeys((curve, min(xs), max(xs)) for curve, xs in zip(value.curves, ends, strict=True))
    reals = [end for span in spans for end in range_of(*span)]
    return min(reals), max(reals)


def _quantizer_for(
    reader: Node, node: Node, span: tuple[Fraction, Fraction], grid: Fraction = ONE, slot: int | None = None
) -> MissingQuantizerError:
    """Returns the finest quantizer that never clips `span` and whose scale is `grid` times a power of two."""
    signed = span[0] < 0
    largest = max(-span[0], span[1]) or grid
    scale = grid * power_of_two_above(largest / grid / (_CODES // (1 + signed) - 1))
    while not node.tensor:  # It only moves data, so its source will do.
        node = node.source
    tensor = node.tensor if slot is None else reader.tensor
    return MissingQuantizerError(reader, tensor, slot, _to_float32(scale), signed)


def _to_float32(value: Fraction) -> float:
    limits = np.finfo(np.float32)
    return float(np.float32(min(max(value, Fraction(float(limits.tiny))), Fraction(float(limits.max)))))


def missing_after(
    builder: ProgramBuilder, node: Node, reader: Node, grid: Fraction = ONE
) -> MissingQuantizerError:
    """Asks for a quantizer after `node`, or first for one that makes the sum inside it simple."""
    value = builder.values[node]
    if (add := _deferred_sum(builder, node)) is not None:
        return missing_operand(builder, add)
    missing = _quantizer_for(reader, node, _real_range(builder, value), grid)
    if isinstance(reader.op, g.Product) and any(step in _GATES for step in value.curves[0]):
        missing.scale *= _CODES // _GATE_LEVELS
    return missing


def _deferred_sum(builder: ProgramBuilder, node: Node) -> Node | None:
    """Returns a sum with no simple ratio that reaches `node` with no quantizer or convolution between."""
    stack, seen = [node], set()
    while stack:
        if (each := stack.pop()) in seen or each not in builder.values:
            continue
        seen.add(each)
        if (addend := builder.values[each].addend) is not None:
            return addend.node
        if not isinstance(each.op, g.Convolution | g.Quantize | g.Branches | g.Formula | g.Recurrence):
            stack += each.inputs
    return None


def missing_operand(builder: ProgramBuilder, add: Node) -> MissingQuantizerError:
    """Rounds one operand of `add` to a finer copy of the other's grid, so that shifts align them."""
    values = [builder.values[source] for source in add.inputs]
    early = min(range(2), key=lambda slot: builder.depth_of(values[slot].sources))
    grids = [grid_of(builder, value) for value in values]
    kept = early if grids[early] else 1 - early
    slot = 1 - kept if grids[kept] else early
    spans = [_real_range(builder, value) for value in values]
    span = spans[slot]
    if grids[kept]:  # The sum should fit 16 bits too.
        sign = -1 if add.op == g.BranchSum(subtracts=True) else 1
        ends = [*span, *(a + sign * b for a in spans[0] for b in spans[1])]
        span = min(ends), max(ends)
    own = slot if values[slot].rounded and add.tensor else None
    return _quantizer_for(add, add.inputs[slot], span, grids[kept] or ONE, own)


def grid_of(builder: ProgramBuilder, value: LoweredValue) -> Fraction | None:
    """Returns the one float32 step of a narrow value, if it has one."""
    codes = builder.codes_of(value.sources)
    steps = {abs(slope_of(curve)) for curve in value.curves} - {ZERO}
    straight = all(isinstance(step, Line | Clamp) for curve in value.curves for step in curve)
    if value.addend is not None or not straight or codes.bits > MAC_BITS or not steps:
        return None
    unit, multiples = common_unit(list(steps))
    return unit if all(m.bit_count() == 1 for m in multiples) and _to_float32(unit) == unit else None
