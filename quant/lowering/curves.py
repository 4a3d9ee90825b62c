"""Represents monotone functions of one channel, in exact arithmetic.

A curve is a chain of steps. Each step runs forwards on a number, and backwards on bounds: given "y ≥ b" it
says which x satisfy that. Running a quantizer's levels backwards gives its thresholds.

A `FormulaStep` is the exception: it need not be monotone, runs only forwards, and float64 decides it.
"""

import math
from bisect import bisect_right
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from iqflow.quant import graph as g
from iqflow.quant.activations import Activation
from iqflow.quant.evaluate import apply
from iqflow.quant.exact import ONE, ZERO, Rationals, common_unit, floats, rationals
from iqflow.quant.rounding import Float64s, Rounding

BigInts = NDArray[Any]  # Python integers, which never overflow.
Mask = NDArray[np.bool_]

_TIE = 2e-15  # A float64 that is within this share of a tie is one, moved by rounding.


@dataclass(frozen=True, eq=False)
class Bounds:
    """Holds the conditions `x ≥ tops ÷ bottom`, or `>` where `strict`.

    If `negated`, their opposites are meant. `always` and `never` mark those that do not depend on x.
    """

    tops: BigInts
    bottom: int
    strict: Mask
    always: Mask
    never: Mask
    negated: bool = False

    @classmethod
    def levels(cls, first: int, last: int) -> "Bounds":
        """Returns the conditions `x ≥ k` for k from `first` to `last`."""
        no = np.zeros(last - first + 1, np.bool_)
        return cls(np.arange(first, last + 1).astype(object), 1, no, no, no)

    def met_by(self, x: Fraction) -> Mask:
        """Returns which conditions `x` meets."""
        margin = x.numerator * self.bottom - self.tops * x.denominator
        return np.asarray(np.where(self.strict, margin > 0, margin >= 0))

    def decided(self, always: Mask | bool = False, never: Mask | bool = False) -> "Bounds":
        """Returns the bounds with further conditions marked as always or never met."""
        open_ = ~(self.always | self.never)
        return replace(self, always=self.always | (open_ & always), never=self.never | (open_ & never))

    def least_integers(self) -> BigInts:
        """Returns the least whole x that meets each condition."""
        return np.asarray((self.tops - (~self.strict).astype(object)) // self.bottom + 1)

    def moved_to(self, values: Rationals) -> "Bounds":
        """Returns the same conditions on new limits."""
        unit, multiples = common_unit(values)
        return replace(self, tops=np.array(multiples, object) * unit.numerator, bottom=unit.denominator)


@dataclass(frozen=True)
class Line:
    """Computes `x × gain + offset`."""

    gain: Fraction = ONE
    offset: Fraction = ZERO

    def __call__(self, x: Fraction) -> Fraction:
        return x * self.gain + self.offset

    def backwards(self, bounds: Bounds) -> Bounds:
        """Returns the conditions on the input that equal `bounds` on the output."""
        if self.gain == 0:
            met = bounds.met_by(self.offset)
            return bounds.decided(met, ~met)
        slope, intercept = 1 / (abs(self.gain) * bounds.bottom), -self.offset / abs(self.gain)
        bottom = math.lcm(slope.denominator, intercept.denominator)
        tops = bounds.tops * int(slope * bottom) + int(intercept * bottom)
        if self.gain > 0:
            return replace(bounds, tops=tops, bottom=bottom)
        return Bounds(-tops, bottom, ~bounds.strict, bounds.never, bounds.always, not bounds.negated)


@dataclass(frozen=True)
class Clamp:
    """Clamps a value. None leaves a side open."""

    low: Fraction | None
    high: Fraction | None

    def __call__(self, x: Fraction) -> Fraction:
        x = x if self.low is None else max(x, self.low)
        return x if self.high is None else min(x, self.high)

    def backwards(self, bounds: Bounds) -> Bounds:
        """Returns the conditions on the input that equal `bounds` on the output."""
        always = self.low is not None and bounds.met_by(self.low)
        return bounds.decided(always, self.high is not None and ~bounds.met_by(self.high))


@dataclass(frozen=True)
class LeakySlope:
    """Multiplies what is below zero by a slope."""

    slope: Fraction  # Positive.

    def __call__(self, x: Fraction) -> Fraction:
        return x * self.slope if x < 0 else x

    def backwards(self, bounds: Bounds) -> Bounds:
        """Returns the conditions on the input that equal `bounds` on the output."""
        top, bottom = self.slope.as_integer_ratio()
        tops = np.where(bounds.tops < 0, bounds.tops * bottom, bounds.tops * top)
        return replace(bounds, tops=tops, bottom=bounds.bottom * top)


@dataclass(frozen=True)
class SmoothFunction:
    """Applies a smooth activation. Its values are irrational, so they never tie, and float64 decides."""

    activation: Activation

    def __call__(self, x: Fraction) -> Fraction:
        if self.activation is Activation.ELU and x >= 0:
            return x
        return Fraction(self.activation.forward(np.array(float(x))).item())

    def backwards(self, bounds: Bounds) -> Bounds:
        """Returns the conditions on the input that equal `bounds` on the output."""
        x = self.activation.inverse((bounds.tops / bounds.bottom).astype(np.float64))
        values = rationals(np.where(np.isfinite(x), x, 0))
        if self.activation is Activation.ELU:  # Its straight half can tie.
            pairs = zip(bounds.tops, values, strict=True)
            values = tuple(Fraction(top, bounds.bottom) if top >= 0 else value for top, value in pairs)
        return bounds.decided(x == -np.inf, x == np.inf).moved_to(values)


@dataclass(frozen=True)
class RoundToInteger:
    """Rounds to a whole number."""

    rounding: Rounding

    def __call__(self, x: Fraction) -> Fraction:
        # Rounding looks only at the sign, the parity, and where the fraction lies against 0 and ½.
        pairs = math.trunc(x / 2) * 2
        rest = x - pairs
        quarter = math.floor(2 * rest) / 2 + (0.25 if (2 * rest).denominator > 1 else 0)
        if self.rounding is Rounding.BIPOLAR:
            return -ONE if x < 0 else ONE
        return pairs + Fraction(self.rounding.apply(np.array(quarter)).item())

    def backwards(self, bounds: Bounds) -> Bounds:
        """Returns the conditions on the input that equal `bounds` on the output."""
        level = bounds.least_integers()
        positive, no = level > 0, np.zeros(len(level), np.bool_)
        match self.rounding:
            case Rounding.HALF_EVEN:
                halves, strict = 2 * level - 1, level % 2 == 1
            case Rounding.HALF_UP:
                halves, strict = 2 * level - 1, ~positive
            case Rounding.HALF_DOWN:
                halves, strict = 2 * level - 1, positive
            case Rounding.FLOOR:
                halves, strict = 2 * level, no
            case Rounding.CEIL:
                halves, strict = 2 * level - 2, ~no
            case Rounding.UP:
                halves, strict = np.where(positive, 2 * level - 2, 2 * level), positive
            case Rounding.DOWN:
                halves, strict = np.where(positive, 2 * level, 2 * level - 2), ~positive
            case Rounding.DPU:
                halves, strict = 2 * level - 1, positive & (level % 2 == 1)
            case Rounding.BIPOLAR:
                halves, strict, bounds = 0 * level, no, bounds.decided(level < 0, level > 1)
            case _:
                assert_never(self.rounding)
        return replace(bounds, tops=halves, bottom=2, strict=strict)


@dataclass(frozen=True)
class ThresholdCount:
    """Counts the ascending thresholds that are at most x."""

    thresholds: Rationals

    def __call__(self, x: Fraction) -> Fraction:
        return Fraction(bisect_right(self.thresholds, x))

    def backwards(self, bounds: Bounds) -> Bounds:
        """Returns the conditions on the input that equal `bounds` on the output."""
        level, steps = bounds.least_integers(), len(self.thresholds)
        bounds = replace(bounds.decided(level < 1, level > steps), strict=np.zeros(len(level), np.bool_))
        return bounds.moved_to(tuple(self.thresholds[k - 1] for k in level.clip(1, steps)))


@dataclass(frozen=True)
class SumCorrection:
    """Gives `q × a + (p + error) × b` from `z = q × a + p × b`, where b spans fewer than q values.

    p and q share no factor, so z determines b. As |error| × q < 1, the result rises with z.
    """

    p: int
    q: int
    error: Fraction
    least_b: int

    def second_operand(self, z: Any) -> Any:
        """Returns b."""
        return self.least_b + (z * pow(self.p, -1, self.q) - self.least_b) % self.q

    def __call__(self, z: Fraction) -> Fraction:
        return z + self.error * int(self.second_operand(int(z)))

    def backwards(self, bounds: Bounds) -> Bounds:
        """Returns the conditions on the input that equal `bounds` on the output."""
        top, bottom = self.error.as_integer_ratio()
        tops = bounds.tops * bottom
        near = (tops - top * self.least_b * bounds.bottom) // (bottom * bounds.bottom)
        least = near
        for z in near, near + 1:
            margin = (z * bottom + top * self.second_operand(z)) * bounds.bottom - tops
            least = least + np.where(bounds.strict, margin <= 0, margin < 0).astype(object)
        return replace(bounds, tops=least, bottom=1, strict=np.zeros(len(least), np.bool_))


@dataclass(frozen=True)
class Field:
    """Gives a or b from `a × size + b`, where b spans at most `size` values from `least` on."""

    size: int
    least: int
    is_upper: bool

    def __call__(self, x: Any) -> Any:
        upper = (x - self.least) // self.size
        return upper if self.is_upper else x - upper * self.size


@dataclass(frozen=True)
class FormulaStep:
    """Applies a formula of one channel to one or two curves of its input."""

    formula: g.Formula
    operands: tuple["Curve", ...]

    def __call__(self, x: Fraction) -> Fraction:
        return Fraction(floats_at((self,), np.array([float(x)])).item())


MonotoneStep = Line | Clamp | LeakySlope | SmoothFunction | RoundToInteger | ThresholdCount | SumCorrection
CurveStep = MonotoneStep | Field | FormulaStep
Curve = tuple[CurveStep, ...]  # It opens with a Line or an SumCorrection.


def extend(curve: Curve, *steps: CurveStep) -> Curve:
    """Returns the curve followed by `steps`, with neighbouring lines merged."""
    for step in steps:
        if curve and isinstance(last := curve[-1], Line) and isinstance(step, Line):
            curve = (*curve[:-1], Line(last.gain * step.gain, step(last.offset)))
        else:
            curve = (*curve, step)
    return curve


def value_at(curve: Curve, x: Fraction | int) -> Fraction:
    """Returns the curve's exact value at `x`."""
    value = Fraction(x)
    for step in curve:
        value = step(value)
    return value


def is_monotone(curve: Curve) -> bool:
    """Returns whether the curve is known to be monotone, and so can run backwards."""
    return all(isinstance(step, MonotoneStep) for step in curve)


def floats_at(curve: Curve, x: Float64s) -> Float64s:
    """Returns the curve's values in float64."""
    for step in curve:
        match step:
            case Line():
                x = x * float(step.gain) + float(step.offset)
            case Clamp():
                ends = ((step.low, -np.inf), (step.high, np.inf))
                low, high = (far if end is None else float(end) for end, far in ends)
                x = x.clip(low, high)
            case LeakySlope():
                x = np.where(x < 0, x * float(step.slope), x)
            case SmoothFunction():
                x = step.activation.forward(x)
            case RoundToInteger():
                tie = np.rint(2 * x) / 2
                x = step.rounding.apply(np.where(np.abs(x - tie) <= _TIE * np.abs(x), tie, x))
            case ThresholdCount():
                x = np.searchsorted(floats(step.thresholds), x, "right").astype(np.float64)
            case SumCorrection():
                x = x + float(step.error) * step.second_operand(x.astype(np.int64))
            case Field():
                x = step(x)
            case FormulaStep():
                x = apply(
                    step.formula, *(floats_at(each, x)[None, :, None] for each in step.operands)
                ).ravel()
            case _:
                assert_never(step)
    return x


def range_of(curve: Curve, low: Fraction, high: Fraction) -> tuple[Fraction, Fraction]:
    """Returns the curve's values at two ends, or, unless it is monotone, its extremes on the integers."""
    if is_monotone(curve):
        return value_at(curve, low), value_at(curve, high)
    values = floats_at(curve, np.arange(int(low), int(high) + 1.0))
    return Fraction(values.min()), Fraction(values.max())


def slope_of(curve: Curve) -> Fraction:
    """Returns the curve's direction, and its slope wherever it is straight."""
    return math.prod((step.gain for step in curve if isinstance(step, Line)), start=ONE)


def as_clamped_line(curve: Curve, low: int, high: int) -> tuple[Fraction, Fraction, Line] | None:
    """Returns ends and a line such that the curve is `line(clamp(x))` from `low` to `high`, or None."""
    if not is_monotone(curve):
        return None
    line, ends = Line(), (Fraction(low), Fraction(high))
    for step in curve:
        if isinstance(step, Line):
            line = Line(line.gain * step.gain, step(line.offset))
        elif line.gain == 0 or (
            not isinstance(step, SumCorrection) and step(line(ends[0])) == step(line(ends[1]))
        ):
            line, ends = Line(ZERO, step(line(ends[0]))), (Fraction(low), Fraction(high))
        elif isinstance(step, Clamp):
            first, last = ((step(line(end)) - line.offset) / line.gain for end in ends)
            ends = first, last
        else:
            return None
    return *ends, line


def steps_of(op: g.Monotone, channel: int) -> Curve:
    """Returns the curve that an element-wise operator applies to one channel."""
    match op:
        case g.ScaleBias():
            return (Line(op.gain[channel], op.offset[channel]),)
        case g.Clip():
            return (Clamp(op.low[channel], op.high[channel]),)
        case g.Leaky():
            return (LeakySlope(op.slope[channel]) if op.slope[channel] else Clamp(ZERO, None),)
        case g.Smooth():
            return (SmoothFunction(op.activation),)
        case g.Round():
            return (RoundToInteger(op.rounding),)
        case g.MultiThreshold():
            return (ThresholdCount(op.thresholds[channel]),)
    assert_never(op)


def encoding(op: g.Quantize, channel: int) -> Curve:
    """Returns the curve from a real number to its code, before the clamp."""
    gain, zero = 1 / op.scale[channel], op.zero_point[channel]
    if op.rounds_first and zero:
        return Line(gain), RoundToInteger(op.rounding), Line(ONE, zero)
    return Line(gain, zero), RoundToInteger(op.rounding)


def decoding(op: g.Quantize, channel: int) -> Line:
    """Returns the line from a code to its real value."""
    return Line(op.scale[channel], -op.scale[channel] * op.zero_point[channel])
