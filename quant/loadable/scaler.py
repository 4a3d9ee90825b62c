"""Finds the settings with which a programmable scaler equals a channel's thresholds.

The scaler gives `(x × gain + offset) >> shift`, clamped. Its gain has a fixed width, and its shift is one of
a few. That is enough for any line: the slopes that round n levels alike span at least 1 ÷ n² of an input step
(they lie between Farey neighbours), so a line with 2^L inputs to a level needs 2 log n + 2 L + 1 bits of
shift, and L fewer of gain.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iqflow.common.integers import ceil_div
from iqflow.quant.capacity import Method
from iqflow.quant.codes import Codes, bits_for
from iqflow.quant.ops import Requantize

_LIMB_BITS = 17  # What an 18-bit multiplier takes of an unsigned operand.
_LEFT_SHIFTS = 3  # Without a multiplier, the steepest slope is 2 to this power.


class Setting(NamedTuple):
    """These are one channel's parameters. `choice` is an index of the format's shifts."""

    gain: int
    offset: int
    choice: int
    ties_to_even: bool
    low: int
    high: int


@dataclass(frozen=True)
class ScalerFormat:
    """A format gives the widths and the shifts that a scaler is built with."""

    gain_bits: int  # Signed. With none, the gain is `2 ** left_shift`.
    left_shift: int
    shifts: tuple[int, ...]
    tie_bits: tuple[int, ...]  # For each shift, how many zeros after the point mark a tie.
    sum_bits: int

    @classmethod
    def of(cls, codes: Codes, op: Requantize) -> "ScalerFormat":
        """Returns the format that holds every line of the operation's capacity, on inputs within `codes`."""
        assert op.capacity
        low, high = op.capacity.low, op.capacity.high
        x, n, code_bits = codes.bits, bits_for(0, high - low), bits_for(min(low, -1), high)
        if op.capacity.method is Method.SHIFT:
            every = tuple(range(x + _LEFT_SHIFTS + 1))
            return cls(0, _LEFT_SHIFTS, every, every, every[-1] + code_bits + 1)
        gain = ceil_div(max(x, n) + n + 2, _LIMB_BITS) * _LIMB_BITS
        shifts = [max(2 * x + 1, gain - n - 1)]
        ties = [min(x + 1, shifts[0])]
        while (octaves := shifts[-1] - gain) >= -n:  # Steeper lines than this need a smaller shift.
            shifts.append(max(2 * (n + max(octaves, 0)) + 1, 0) if octaves > 0 else gain - n - 1)
            ties.append(min(n + max(octaves, 0), shifts[-1]))
        return cls(gain + 1, 0, tuple(shifts), tuple(ties), max(x + gain, shifts[0] + code_bits) + 2)


@lru_cache(maxsize=256)
def settings_of(op: Requantize, form: ScalerFormat) -> tuple[Setting | None, ...]:
    """Returns each channel's setting, or None for one that the format cannot hold."""
    return tuple(_setting(op, channel, form) for channel in range(len(op.sign)))


def _setting(op: Requantize, channel: int, form: ScalerFormat) -> Setting | None:
    assert op.reach
    row, sign = op.thresholds[channel], int(op.sign[channel])
    first, last = sorted(sign * end for end in op.reach[channel])
    inside = np.unique(row[(row > first) & (row <= last)])
    levels = op.base + np.searchsorted(row, np.append(first, inside), "right")
    clamp = int(levels[0]), int(levels[-1])
    if not len(inside):
        return Setting(0, 0, 0, False, *clamp)
    # The clamp gives the two outer levels, so only the steps between levels bind.
    steps = _Steps(inside.astype(object), levels[1:].astype(object), levels[:-1].astype(object) + 1)
    for ties_to_even in False, True:
        for choice, (shift, tie_bits) in enumerate(zip(form.shifts, form.tie_bits, strict=True)):
            most = (1 << form.gain_bits - 1) - 1 if form.gain_bits else 1 << form.left_shift
            least = 1 if form.gain_bits else most
            if (not form.gain_bits and sign < 0) or (ties_to_even and not tie_bits):
                continue
            found = steps.line(shift, ties_to_even << shift - tie_bits, least, most)
            if found and abs(found[1]) < 1 << form.sum_bits - 2:
                return Setting(sign * found[0], found[1], choice, ties_to_even, *clamp)
    return None


@dataclass(frozen=True, eq=False)
class _Steps:
    """At each input of `at`, the code has reached `reached`. One below, it is short of `short_of`."""

    at: NDArray[Any]  # Python's integers, as products pass 64 bits.
    reached: NDArray[Any]
    short_of: NDArray[Any]

    def line(self, shift: int, tie: int, least: int, most: int) -> tuple[int, int] | None:
        """Returns a gain from `least` to `most` and an offset that make every step, if there are any.

        The room that is left for the offset is concave in the gain, so a bisection finds it.
        """
        run, rise = int(self.at[-1] - self.at[0]), int(self.reached[-1] - self.short_of[0]) << shift
        least = max(least, (rise - tie) // (run + 1))
        if run > 1:
            most = min(most, ((int(self.short_of[-1] - self.reached[0]) << shift) + tie) // (run - 1) + 1)
        if least > most:
            return None
        floors = (self.reached << shift) + (self.reached & 1) * tie
        ceilings = (self.short_of << shift) + (self.short_of & 1) * tie - 1
        while least <= most:
            gain = _roundest(least, most)
            lower, upper = floors - gain * self.at, ceilings - gain * (self.at - 1)
            binds_below, binds_above = int(lower.argmax()), int(upper.argmin())
            if (lack := lower[binds_below] - upper[binds_above]) <= 0:
                return gain, int(min(max(0, lower[binds_below]), upper[binds_above]))
            if not (gained := self.at[binds_below] - self.at[binds_above] + 1):
                return None
            if gained > 0:
                least = gain + ceil_div(lack, gained)
            else:
                most = gain - ceil_div(lack, -gained)
        return None


def _roundest(least: int, most: int) -> int:
    """Returns the number from `least` to `most` with the most trailing zeros, as a power of two has."""
    zeros = ((least - 1) ^ most).bit_length() - 1
    return most >> zeros << zeros
