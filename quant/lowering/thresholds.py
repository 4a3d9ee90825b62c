"""Turns curves that end in a rounding into the exact thresholds of a `Requantize`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from iqflow.quant.codes import Codes, Ints
from iqflow.quant.lowering.curves import (
    Bounds,
    Clamp,
    Curve,
    Line,
    MonotoneStep,
    RoundToInteger,
    SumCorrection,
    slope_of,
    value_at,
)
from iqflow.quant.lowering.scaling import fit_scaling
from iqflow.quant.ops import Requantize
from iqflow.quant.rounding import Rounding

MAX_STEPS = 1 << 18
_MAX_TABLE = 1 << 25
_UNCLAMPED = 1 << 32  # A range wider than this is only nominal.
_FAR = 1 << 200


class TooWideError(Exception):
    """Says that a value or a table would outgrow the integer operations."""


def requantizer(curves: Sequence[Curve], codes: Codes, low: int, high: int) -> Requantize:
    """Returns the operation that gives each channel's curve, clamped to `low` and `high`, on `codes`."""
    op = find_thresholds(curves, codes, low, high)
    if any(RoundToInteger(Rounding.BIPOLAR) in curve for curve in curves):
        return op
    if high - low > _UNCLAMPED:
        low, high = op.base, op.base + op.thresholds.shape[1]
    limits = np.array([_limits(curve, low, high) for curve in curves], np.int64)
    return replace(op, scaling=fit_scaling(op, codes, [slope_of(curve) for curve in curves], *limits.T))


def find_thresholds(curves: Sequence[Curve], codes: Codes, low: int, high: int) -> Requantize:
    """Returns the requantization as thresholds alone, by running each level backwards through the curves."""
    channels = list(zip(curves, codes.low.tolist(), codes.high.tolist(), strict=True))
    first, last = low, high
    if high - low > 255:  # A wide quantizer's table covers only the codes that can occur.
        reached = [min(max(int(value_at(curve, x)), low), high) for curve, *ends in channels for x in ends]
        first = min(*reached, high - 1)
        last = max(*reached, first + 1)
    if last - first > MAX_STEPS or (last - first) * len(curves) > _MAX_TABLE:
        raise TooWideError(f"it rounds to {last - first + 1:,} levels in each of {len(curves)} channels")

    tails: dict[Curve, Bounds] = {}  # Channels mostly differ in their first step alone.
    rows: dict[tuple[Curve, int, int], tuple[int, Ints]] = {}
    for channel in channels:
        head, tail = channel[0][0], channel[0][1:]
        if tail not in tails:
            tails[tail] = Bounds.levels(first + 1, last)
            for step in reversed(tail):
                assert isinstance(step, MonotoneStep)
                tails[tail] = step.backwards(tails[tail])
        if channel not in rows:
            assert isinstance(head, MonotoneStep)
            rows[channel] = _row(head.backwards(tails[tail]), *channel[1:])
    signs, table = zip(*(rows[channel] for channel in channels), strict=True)
    return Requantize(np.stack(table), np.array(signs, np.int64), first)


def is_identity(op: Requantize, codes: Codes) -> bool:
    """Returns whether `op` leaves every one of `codes` as it is."""
    out = op.output(codes)
    if (out.low != codes.low).any() or (out.high != codes.high).any() or (op.sign < 0).any():
        return False
    levels = op.base + 1 + np.arange(op.thresholds.shape[1])
    reachable = (levels > codes.low[:, None]) & (levels <= codes.high[:, None])
    return bool((op.thresholds == levels)[reachable].all())


def _row(bounds: Bounds, low: int, high: int) -> tuple[int, Ints]:
    """Returns the sign and the thresholds, kept within one step of the input's range."""
    least = np.minimum(np.maximum(bounds.least_integers(), low), high + 1).astype(np.int64)
    least[bounds.always], least[bounds.never] = low, high + 1
    return (-1, 1 - least) if bounds.negated else (1, least)


def _limits(curve: Curve, low: int, high: int) -> tuple[int, int]:
    """Returns the quantizer's range, less what an activation's clamp cuts off."""
    if slope_of(curve) == 0 or not all(
        isinstance(step, Line | Clamp | RoundToInteger | SumCorrection) for step in curve
    ):
        return low, high
    first, last = sorted(min(max(int(value_at(curve, x)), low), high) for x in (-_FAR, _FAR))
    return first, last
