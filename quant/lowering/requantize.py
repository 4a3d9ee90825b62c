"""Emits the requantizations that curves stand for."""

from collections.abc import Callable, Sequence
from itertools import takewhile

from iqflow.quant import ops
from iqflow.quant.capacity import Capacity, Method
from iqflow.quant.codes import Codes
from iqflow.quant.lowering.builder import ProgramBuilder
from iqflow.quant.lowering.curves import Clamp, Curve, Line, RoundToInteger, ThresholdCount, is_monotone
from iqflow.quant.lowering.near_linear import emit_near_linear, near_linear
from iqflow.quant.lowering.tables import emit_table
from iqflow.quant.lowering.thresholds import find_thresholds, is_identity, requantizer
from iqflow.quant.rounding import Rounding
from iqflow.quant.sources import Sources

_SAME_FOR_EITHER_SIGN = Rounding.HALF_EVEN, Rounding.FLOOR, Rounding.CEIL


def requantize(
    builder: ProgramBuilder,
    sources: Sources,
    curves: Sequence[Curve],
    low: int,
    high: int,
    origins: tuple[str, ...],
) -> Sources:
    """Requantizes each part of a concatenation on its own, so that it can join its producer."""
    results: Sources = ()
    for source in sources:
        codes = builder.codes_of((source,))
        own, curves = tuple(curves[: codes.channels]), curves[codes.channels :]
        if builder.loadable:
            results += _loadable(builder, source, own, low, high, origins)
            continue
        if not all(map(is_monotone, own)):
            results += emit_table(builder, source, own, (low, high), origins)
            continue
        op = memoized(builder, requantizer, own, codes, low, high)
        if is_identity(op, codes):
            results += (source,)
        elif any(isinstance(step, ThresholdCount) for step in own[0]) and (parts := near_linear(op, codes)):
            results += emit_near_linear(builder, source, parts, origins)
        else:
            results += builder.emit((source,), op, origins)
    return results


def _loadable(
    builder: ProgramBuilder,
    source: ops.Source,
    curves: tuple[Curve, ...],
    low: int,
    high: int,
    origins: tuple[str, ...],
) -> Sources:
    """Emits the form that holds every curve of this kind, whatever its scales and biases."""
    is_narrow = builder.fits_a_table(source)
    if not all(map(is_monotone, curves)) or (is_narrow and not all(is_straight(it, low) for it in curves)):
        return emit_table(builder, source, curves, (low, high), origins)
    codes = builder.codes_of((source,))
    op = memoized(builder, find_thresholds, curves, codes, low, high)
    return builder.emit((source,), op, origins, capacity_for(builder, op, curves, low, high))


def capacity_for(
    builder: ProgramBuilder, op: ops.Requantize, curves: Sequence[Curve], low: int, high: int
) -> Capacity:
    """Returns the capacity of a requantizer that follows `curves`, and is clamped to `low` and `high`."""
    method = (
        builder.loadable if builder.loadable and all(is_straight(it, low) for it in curves) else Method.SEARCH
    )
    return Capacity.of_codes(low, high, (op.base, op.base + op.thresholds.shape[1]), method)


def is_straight(curve: Curve, low: int) -> bool:
    """Returns whether a curve is one line, clamped and rounded alike at every code from `low` up.

    A scaler can follow such a curve. It rounds a tie to even, and so cannot add an odd zero point afterwards.
    """
    head = list(takewhile(lambda step: isinstance(step, Line | Clamp), curve))
    match curve[len(head) :]:
        case (RoundToInteger(rounding),):
            return rounding in _SAME_FOR_EITHER_SIGN or low >= 0
        case (RoundToInteger(rounding), Line(gain, offset)):
            return rounding in _SAME_FOR_EITHER_SIGN and gain == 1 and offset % 2 == 0
    return False


def memoized(
    builder: ProgramBuilder,
    make: Callable[..., ops.Requantize],
    curves: tuple[Curve, ...],
    codes: Codes,
    low: int,
    high: int,
) -> ops.Requantize:
    """Returns `make(curves, codes, low, high)`, worked out only once over all attempts at lowering."""
    key = make, curves, codes.low.tobytes(), codes.high.tobytes(), low, high
    if key not in builder.memo:
        builder.memo[key] = make(curves, codes, low, high)
    return builder.memo[key]
