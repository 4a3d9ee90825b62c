"""The parameters and the bit-exact model of the automatic gain control (AGC).

It is a log-domain feedback AGC. The gain is kept as a logarithm, `level`: its whole octaves shift a sample,
and the top bits of its fraction scale that by 1 to 2. A square-law detector looks up each output's power,
and the loop integrates the error from the target. That error is bounded for a weak signal but large for a
strong one, which gives a fast attack and a slow decay.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from iqflow.boards.board import RADIO_BITS
from iqflow.common.errors import InputError
from iqflow.quant.codes import Ints
from iqflow.quant.program import InputFormat

FRACTION_BITS = 17  # Of the logarithm. With TARGET_POWER it sets the time constant, 740 samples.
TARGET_POWER = 128
MANTISSA_BITS = 5
GUARD_BITS = 3  # Kept below a code's unit until the one rounding.
COARSE_BITS = 8 + GUARD_BITS
LOOP_DELAY = 5  # Samples until an output has its effect on the gain.
_TABLE_BITS = 5
_CLIPPING_WEIGHT = 4  # A clipped sample is louder than it looks.


@dataclass(frozen=True)
class AgcParameters:
    """The settings of the AGC between an ADC and a model's input quantizer."""

    bits: int  # Of the converter's I and Q, in two's complement.
    rms: float  # The magnitude to hold, in codes.
    limit: int = 127  # Codes are clipped this far from `zero`.
    zero: int = 0
    code_bytes: int = 1
    spare_bits: int = 0  # The AGC works in 8 bits. A wider code has so many zeros below them.

    @classmethod
    def for_input(cls, source: InputFormat, rms: float, bits: int) -> "AgcParameters":
        """Returns the settings for a model's input. `rms` is the magnitude it wants, in its own units."""
        if bits not in RADIO_BITS:
            raise InputError(
                f"a radio of {bits} bits is not supported; give {RADIO_BITS[0]} to {RADIO_BITS[-1]}"
            )
        zero = source.silence
        reach = min(source.high - zero, zero - source.low)
        spare = max(reach.bit_length() - 7, 0) if source.code_bytes > 1 else 0
        limit = min(reach >> spare, 127)
        if source.channels != 2 or source.length < 8 or source.bipolar or source.per_channel or limit < 3:
            raise InputError(
                "the radio front end needs a model that takes 8 or more samples of I and Q, on one scale "
                "that has at least three codes each side of zero; leave out --radio, and send frames instead"
            )
        return cls(
            bits, min(max(rms / source.scale / 2**spare, 1), limit), limit, zero, source.code_bytes, spare
        )

    @property
    def highest_level(self) -> int:
        """Returns the gain at reset and in silence, which takes the ADC's lowest bit near the target."""
        return (self.bits << FRACTION_BITS) - 1

    @property
    def lowest_shift(self) -> int:
        """Returns the left shift at level 0, at which the ADC's full scale gives at most half the target."""
        return math.floor(math.log2(self.rms / 2)) + GUARD_BITS - (self.bits - 1)

    @property
    def table_shift(self) -> int:
        """Returns how many low bits of a magnitude the detector's table ignores."""
        return max(self.limit.bit_length() - _TABLE_BITS, 0)

    @cached_property
    def powers(self) -> tuple[int, ...]:
        """Returns the detector's table: the power of I or of Q, by the top bits of its magnitude."""
        step = 1 << self.table_shift
        middles = np.arange((self.limit >> self.table_shift) + 1) * step + (step - 1) / 2
        powers = TARGET_POWER * (middles / self.rms) ** 2
        if self.limit >= 3 * self.rms:  # Otherwise signals at the right level clip too.
            powers[-1] *= _CLIPPING_WEIGHT
        return tuple(round(power) for power in powers.clip(max=64 * TARGET_POWER))


def control_gain(gain: AgcParameters, samples: Ints) -> Ints:
    """Returns the AGC's output codes for an ADC's `samples`, (count, 2), from reset."""
    level, codes = gain.highest_level, []
    errors = [0] * (LOOP_DELAY - 1)
    coarse_limit, dropped_bits = 1 << COARSE_BITS - 1, MANTISSA_BITS + GUARD_BITS
    for index, sample in enumerate(samples.tolist()):
        octaves, mantissa = divmod(level >> FRACTION_BITS - MANTISSA_BITS, 1 << MANTISSA_BITS)
        shift, error = octaves + gain.lowest_shift, TARGET_POWER
        for value in sample:
            coarse = value << shift if shift >= 0 else value >> -shift
            coarse = min(max(coarse, -coarse_limit), coarse_limit - 1)
            fine = coarse * ((1 << MANTISSA_BITS) + mantissa) + (1 << dropped_bits - 1) >> dropped_bits
            code = min(max(fine, -gain.limit), gain.limit)
            error -= gain.powers[abs(code) >> gain.table_shift]
            codes.append((code << gain.spare_bits) + gain.zero)
        errors.append(error)
        level = min(max(level + errors[index], 0), gain.highest_level)
    return np.array(codes, np.int64).reshape(-1, 2)
