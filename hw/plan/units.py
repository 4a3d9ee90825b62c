"""The parts of a stage's datapath, each with its fixed latency.

The datapath never stalls. A position passes through it as chunks of `lanes` channels, and `times` are
the cycles in which the chunks are valid, as an array of (positions, chunks).
"""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from iqflow.hw.family import Family
from iqflow.hw.plan.sweep import Sweep, ceil_div
from iqflow.quant.codes import Codes, Ints, bits_for
from iqflow.quant.ops import Add, Conv, Reduction, Requantize, Scaling, Window

OPERAND_LEAD = 2  # Cycles from a step's announcement to its operands, in which memories are read.


def tree_depth(terms: int) -> int:
    return (terms - 1).bit_length()


def signed_bits(low: int, high: int) -> int:
    return bits_for(min(low, -1), high)


def span_of(values: Ints) -> tuple[int, int]:
    return int(values.min()), int(values.max())


def limbs(bits: int, limit: int) -> int:
    """The pieces that a signed operand is cut into. All but the top one give a bit to a zero sign."""
    return max(ceil_div(bits - 1, limit - 1), 1)


def tile_limits(a_bits: int, b_bits: int, family: Family) -> tuple[int, int]:
    """The multiplier's port widths, in the order that takes these signed operands in the fewest tiles."""
    wide, narrow = family.multiplier_bits
    return min((wide, narrow), (narrow, wide), key=lambda to: limbs(a_bits, to[0]) * limbs(b_bits, to[1]))


def tiles(a: tuple[int, int], b: tuple[int, int], family: Family) -> int:
    """The DSP blocks that one product of values within `a` and `b` takes."""
    a_bits, b_bits = signed_bits(*a), signed_bits(*b)
    a_limit, b_limit = tile_limits(a_bits, b_bits, family)
    return limbs(a_bits, a_limit) * limbs(b_bits, b_limit)


class GainKind(Enum):
    WIRES = auto()  # One power of two for all.
    SHIFTER = auto()  # Zero or a power of two for each.
    MULTIPLIER = auto()


@dataclass(frozen=True, eq=False)
class Gain:
    """Multiplies by constants, one per channel or one per position."""

    codes: Codes
    factors: Ints
    family: Family
    by_position: bool = False

    @cached_property
    def kind(self) -> GainKind:
        low, high = span_of(self.factors)
        if low < 0 or (self.factors & (self.factors - 1)).any():
            return GainKind.MULTIPLIER
        return GainKind.WIRES if low == high else GainKind.SHIFTER

    @cached_property
    def tiles(self) -> int:
        is_product = self.kind is GainKind.MULTIPLIER
        return tiles(self.codes.span, span_of(self.factors), self.family) if is_product else 0

    @property
    def latency(self) -> int:
        if self.kind is GainKind.MULTIPLIER:
            return self.family.multiplier_latency + tree_depth(self.tiles)
        return int(self.kind is GainKind.SHIFTER)


@dataclass(frozen=True, eq=False)
class Unit:
    codes: Codes
    out: Codes
    lanes: int

    @property
    def latency(self) -> int:
        raise NotImplementedError

    @property
    def chunks(self) -> int:
        return ceil_div(self.out.channels, self.lanes)

    def retime(self, times: Ints) -> Ints:
        return times + self.latency


@dataclass(frozen=True, eq=False)
class ArrayUnit(Unit):
    """Multiplies and accumulates a sweep's operands, or just reduces them for a pool.

    It takes the cycles in which each group's closing step is announced.
    """

    sweep: Sweep
    family: Family

    @cached_property
    def weight_span(self) -> tuple[int, int]:
        assert isinstance(self.sweep.op, Conv)
        low, high = span_of(self.sweep.op.weights)
        return min(low, 0), max(high, 0)

    @property
    def multipliers(self) -> int:
        return self.sweep.fold.outputs * self.sweep.terms if isinstance(self.sweep.op, Conv) else 0

    @cached_property
    def tiles(self) -> int:
        """Per product."""
        return tiles(self.sweep.operands.span, self.weight_span, self.family) if self.multipliers else 1

    @property
    def latency(self) -> int:
        multiplying = self.family.multiplier_latency if self.multipliers else 0
        return OPERAND_LEAD + multiplying + tree_depth(self.sweep.terms * self.tiles) + 1

    def retime(self, times: Ints) -> Ints:
        leaving = times[:, :, None] + (self.latency + np.arange(self.sweep.fold.outputs // self.lanes))
        return leaving.reshape(len(times), -1)[:, : self.chunks]


@dataclass(frozen=True, eq=False)
class ReplayUnit(Unit):
    """Holds a position in registers and plays it, step by step, to a pointwise convolution."""

    sweep: Sweep

    @property
    def latency(self) -> int:
        return 1

    def retime(self, times: Ints) -> Ints:
        return times[:, -1:] + (self.latency + np.flatnonzero(self.sweep.steps.closes))


@dataclass(frozen=True, eq=False)
class RunningUnit(Unit):
    """Pools windows that do not overlap, with one running value per channel."""

    reduction: Reduction
    window: Window

    @property
    def latency(self) -> int:
        return 1

    @cached_property
    def closing(self) -> Ints:
        """The positions that end a window."""
        return np.minimum(np.arange(1, self.window.count + 1) * self.window.kernel, self.codes.length) - 1

    def retime(self, times: Ints) -> Ints:
        return times[self.closing] + self.latency


@dataclass(frozen=True, eq=False)
class ScaleUnit(Unit):
    """A gain and an offset, and with `scaling` also the rounding and the clamp of a requantization."""

    gain: Gain
    offset: Ints
    scaling: Scaling | None = None

    @property
    def latency(self) -> int:
        return self.gain.latency + 1 + (2 if self.scaling else 0)


@dataclass(frozen=True, eq=False)
class SearchUnit(Unit):
    """Requantizes by a binary search among each channel's thresholds."""

    op: Requantize

    @property
    def levels(self) -> int:
        low, high = self.out.span
        return bits_for(0, high - low)

    @property
    def latency(self) -> int:
        return 2 * self.levels + (self.out.span[0] != 0)


@dataclass(frozen=True, eq=False)
class AddUnit(Unit):
    """Adds a second stream, which it takes straight from that stream's FIFO."""

    op: Add
    gain: Gain
    other_gain: Gain

    @property
    def latency(self) -> int:
        return 1 + max(self.gain.latency, self.other_gain.latency) + 1
