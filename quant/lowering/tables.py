"""Turns curves that are not monotone into tables, by working them out for every integer that can occur."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from iqflow.quant import ops
from iqflow.quant.capacity import Capacity
from iqflow.quant.codes import Codes, Ints, bits_for
from iqflow.quant.lowering.builder import ProgramBuilder
from iqflow.quant.lowering.curves import Curve, floats_at
from iqflow.quant.lowering.thresholds import TooWideError
from iqflow.quant.sources import Sources

_MOST_ENTRIES = 1 << 24


def emit_table(
    builder: ProgramBuilder,
    source: ops.Source,
    curves: Sequence[Curve],
    clamp: tuple[int, int],
    origins: tuple[str, ...],
) -> Sources:
    """Emits the smaller of two forms: a table of every input, or thresholds and a table of their count.

    Where the codes turn out to rise throughout, the thresholds alone will do.
    """
    codes = builder.codes_of((source,))
    channels = list(zip(curves, codes.low.tolist(), codes.high.tolist(), strict=True))
    found = {channel: _steps(*channel, clamp) for channel in dict.fromkeys(channels)}
    steps = [found[channel] for channel in channels]
    count, bits = max(len(levels) for _, levels in steps), bits_for(*clamp)
    entries = codes.span[1] - codes.span[0] + 1
    rows = 1 if len(set(curves)) == 1 else codes.channels
    if min(rows * entries, codes.channels * count) > _MOST_ENTRIES:
        raise TooWideError(f"its table would have {count:,} entries in each of {codes.channels} channels")
    is_direct = rows * entries * bits <= codes.channels * count * (codes.bits + bits)
    if builder.loadable:
        is_direct = builder.fits_a_table(source) or count > 8 << bits
    capacity = Capacity(*clamp)
    if is_direct:
        every = np.arange(codes.span[0], codes.span[1] + 1)
        values = np.stack([_codes_at(curve, every, clamp) for curve in curves[:rows]])
        return builder.emit(
            (source,), ops.Table(values, codes.span[0]), origins, replace(capacity, shared=rows == 1)
        )
    if not builder.loadable and all((np.diff(levels) > 0).all() for _, levels in steps):
        base = min(int(levels[0]) for _, levels in steps)
        rises = zip(steps, codes.low, strict=True)
        rows_of_thresholds = [
            np.append(low, at).repeat(np.diff(levels, prepend=base)) for (at, levels), low in rises
        ]
        return builder.emit((source,), _counter(rows_of_thresholds, codes, base), origins)
    counted = builder.emit(
        (source,),
        _counter([starts for starts, _ in steps], codes),
        origins,
        Capacity(0, (1 << max(bits + 1, count.bit_length())) - 1),
    )
    values = np.stack([np.pad(levels, (0, count - len(levels)), "edge") for _, levels in steps])
    return builder.emit(counted, ops.Table(values, 0), origins, capacity)


def _codes_at(curve: Curve, inputs: Ints, clamp: tuple[int, int]) -> Ints:
    return floats_at(curve, inputs.astype(np.float64)).clip(*clamp).astype(np.int64)


def _steps(curve: Curve, low: int, high: int, clamp: tuple[int, int]) -> tuple[Ints, Ints]:
    """Returns the inputs at which the code changes, and the code ahead of the first and from each on."""
    values = _codes_at(curve, np.arange(low, high + 1), clamp)
    changes = np.flatnonzero(np.diff(values)) + 1
    return low + changes, values[np.append(0, changes)]


def _counter(starts: list[Ints], codes: Codes, base: int = 0) -> ops.Requantize:
    thresholds = (codes.high[:, None] + 1).repeat(max(*map(len, starts), 1), axis=1)
    for row, own in zip(thresholds, starts, strict=True):
        row[: len(own)] = own
    return ops.Requantize(thresholds, np.ones(codes.channels, np.int64), base)
