"""Emits the requantizations that curves stand for."""

from collections.abc import Callable, Sequence

from iqflow.quant import ops
from iqflow.quant.codes import Codes
from iqflow.quant.lowering.builder import ProgramBuilder
from iqflow.quant.lowering.curves import Curve, ThresholdCount, is_monotone
from iqflow.quant.lowering.near_linear import emit_near_linear, near_linear
from iqflow.quant.lowering.tables import emit_table
from iqflow.quant.lowering.thresholds import is_identity, requantizer
from iqflow.quant.sources import Sources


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
