"""Chooses the quantizer to add where a value has no exact integer form."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from iqflow.quant.exact import ONE, power_of_two_above
from iqflow.quant.graph import Node
from iqflow.quant.lowering.curves import value_at
from iqflow.quant.lowering.draft import Draft, Value

_CODES = 1 << 16


@dataclass(eq=False)
class MissingQuantizerError(Exception):
    """Lowering can go on once this 16-bit quantizer is in the model."""

    reader: Node  # What needs it.
    tensor: str
    slot: int | None  # If given, it goes on this input of the node that writes `tensor`.
    scale: float
    signed: bool


def real_range(draft: Draft, value: Value) -> tuple[Fraction, Fraction]:
    """Bounds on all channels of `value`, whatever the input is."""
    codes = draft.codes_of(value.sources)
    ends: list[list[Fraction]] = [
        [Fraction(x) for x in pair] for pair in zip(codes.low.tolist(), codes.high.tolist(), strict=True)
    ]
    if value.addend is not None:
        other = draft.codes_of(value.addend.sources)
        rows = zip(ends, other.low.tolist(), other.high.tolist(), value.addend.weights, strict=True)
        ends = [[wa * a + wb * b for a in pair for b in others] for pair, *others, (wa, wb) in rows]
    reals = [value_at(curve, x) for curve, xs in zip(value.curves, ends, strict=True) for x in xs]
    return min(reals), max(reals)


def quantizer_for(
    reader: Node, node: Node, span: tuple[Fraction, Fraction], grid: Fraction = ONE, slot: int | None = None
) -> MissingQuantizerError:
    """The finest quantizer that never clips `span` and whose scale is `grid` times a power of two."""
    signed = span[0] < 0
    largest = max(-span[0], span[1]) or grid
    scale = grid * power_of_two_above(largest / grid / (_CODES // (1 + signed) - 1))
    while not node.tensor:  # It only moves data, so its source will do.
        node = node.source
    tensor = node.tensor if slot is None else reader.tensor
    return MissingQuantizerError(reader, tensor, slot, to_float32(scale), signed)


def to_float32(value: Fraction) -> float:
    limits = np.finfo(np.float32)
    return float(np.float32(min(max(value, Fraction(float(limits.tiny))), Fraction(float(limits.max)))))
