"""Does rational arithmetic on a model's parameters, each taken as exactly the float that the file holds."""

import math
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from iqflow.quant.rounding import Float64s

Rationals = tuple[Fraction, ...]
ZERO, ONE = Fraction(0), Fraction(1)

_ROOT_BITS = 112


def rationals(values: ArrayLike) -> Rationals:
    """Returns the exact value of each float, flattened."""
    return tuple(Fraction(value) for value in np.ravel(values).tolist())


def floats(values: Iterable[Fraction]) -> Float64s:
    """Returns the float64 nearest to each value."""
    return np.array([value.numerator / value.denominator for value in values])


def inverse_root(value: Fraction) -> Fraction:
    """Returns 1 ÷ √value: exact where that is rational, else to far more bits than any accumulator has."""
    top, bottom = value.as_integer_ratio()
    if math.isqrt(top) ** 2 == top and math.isqrt(bottom) ** 2 == bottom:
        return Fraction(math.isqrt(bottom), math.isqrt(top))
    bits = _ROOT_BITS + max(top.bit_length() - bottom.bit_length(), 0) // 2
    return Fraction(math.isqrt((bottom << 2 * bits) // top), 1 << bits)


def common_unit(values: Sequence[Fraction]) -> tuple[Fraction, list[int]]:
    """Returns the largest number of which all `values` are whole multiples, and those multiples."""
    bottom = math.lcm(*(value.denominator for value in values))
    tops = [value.numerator * (bottom // value.denominator) for value in values]
    top = math.gcd(*tops) or bottom
    return Fraction(top, bottom), [each // top for each in tops]


def convergents(value: Fraction) -> Iterator[Fraction]:
    """Yields the continued-fraction convergents of `value`, by rising denominator, ending with itself."""
    top, bottom = value.as_integer_ratio()
    p, q, p_before, q_before = 1, 0, 0, 1
    while bottom:
        whole, top, bottom = top // bottom, bottom, top % bottom
        p, q, p_before, q_before = whole * p + p_before, whole * q + q_before, p, q
        yield Fraction(p, q)


def power_of_two_above(value: Fraction) -> Fraction:
    """Returns the least power of two that is at least the positive `value`."""
    power = Fraction(2) ** (value.numerator.bit_length() - value.denominator.bit_length())
    return power if power >= value else 2 * power
