"""Defines the units of a stage's datapath, each with its fixed latency and its cost features.

The datapath never stalls. A bundle of `positions` passes through it as chunks of `lanes` channels of each,
and `times` are the cycles in which the chunks are valid, as an array of (bundles, chunks).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from iqflow.common.integers import ceil_div
from iqflow.common.lazy import lazy
from iqflow.hw.family import Family, Storage
from iqflow.hw.plan.cost_features import CostFeatures
from iqflow.hw.plan.engines.adders import AdderProducts
from iqflow.hw.plan.engines.base import Products
from iqflow.hw.plan.loop_nest import LoopNest
from iqflow.hw.plan.pipeline.side_input import SideInput
from iqflow.hw.plan.released import released_names
from iqflow.hw.plan.weight_memory import WeightMemory
from iqflow.hw.plan.widths import span_of, tiles, tree_depth
from iqflow.quant.codes import Codes, Ints, bits_for
from iqflow.quant.ops import Add, Reduction, Requantize, Scaling, Source, Window

OPERAND_LEAD = 2  # Cycles from a step's announcement to its operands, in which memories are read.
_MOST_CHUNKS_IN_REGISTERS = 4  # A running pool with more keeps its values in a RAM.


class GainKind(Enum):
    """A gain's kind is the cheapest circuit that multiplies by all its factors."""

    WIRES = auto()  # One power of two for all.
    SHIFTER = auto()  # Zero or a power of two for each.
    MULTIPLIER = auto()


@dataclass(frozen=True, eq=False)
class Gain:
    """A gain multiplies by constants, one per channel or one per position."""

    codes: Codes
    factors: Ints
    family: Family
    by_position: bool = False

    @lazy
    def kind(self) -> GainKind:
        """Returns the circuit that it needs."""
        low, high = span_of(self.factors)
        if low < 0 or (self.factors & (self.factors - 1)).any():
            return GainKind.MULTIPLIER
        return GainKind.WIRES if low == high else GainKind.SHIFTER

    @lazy
    def tiles(self) -> int:
        """Returns the DSP blocks that one lane takes."""
        is_product = self.kind is GainKind.MULTIPLIER
        return tiles(self.codes.span, span_of(self.factors), self.family) if is_product else 0

    @property
    def latency(self) -> int:
        """Returns the cycles from a value to its product."""
        if self.kind is GainKind.MULTIPLIER:
            return self.family.multiplier_latency + tree_depth(self.tiles)
        return int(self.kind is GainKind.SHIFTER)

    def count(self, features: CostFeatures, unit: "Unit") -> None:
        """Adds the cost features of this gain in every lane of `unit`."""
        width, bits = unit.width, self.codes.bits
        if self.kind is GainKind.SHIFTER:
            choices = min(len(np.unique(self.factors)), ceil_div(len(self.factors), unit.lanes))
            features.add(shifter_bits=width * bits * (choices - 1), delay_bits=width * bits)
        elif self.kind is GainKind.MULTIPLIER:
            # The tiles' products lie a limb apart, so the lowest limb bypasses each adder.
            added = max(bits + bits_for(*span_of(self.factors)) - self.family.multiplier_bits[1] + 1, 1)
            features.add(dsp=width * self.tiles, tree_bits=width * (self.tiles - 1) * added)
            if not self.by_position:
                features.constants(self.factors, unit.lanes)


@dataclass(frozen=True, eq=False)
class Unit(ABC):
    """A unit is one fully pipelined part of a stage's datapath, which turns `codes` into `out`."""

    codes: Codes
    out: Codes
    lanes: int
    positions: int = field(default=1, kw_only=True)

    @property
    @abstractmethod
    def latency(self) -> int:
        """Returns the cycles from a chunk to its result."""

    @abstractmethod
    def count(self, features: CostFeatures) -> None:
        """Adds its cost features."""

    @property
    def side_inputs(self) -> tuple[Source, ...]:
        """Returns the streams that it reads straight from their FIFOs, in step with its chunks."""
        return ()

    @lazy
    def memories(self) -> tuple[WeightMemory, ...]:
        """Returns the RAMs that hold its parameters, if those are loadable."""
        return ()

    @property
    def width(self) -> int:
        """Returns the codes in one chunk."""
        return self.lanes * self.positions

    @property
    def positions_out(self) -> int:
        """Returns the positions in a bundle of results."""
        return self.positions

    @property
    def chunks(self) -> int:
        """Returns the chunks in a bundle of results."""
        return ceil_div(self.out.channels, self.lanes)

    def decimate(self, by_bundle: Ints) -> Ints:
        """Returns the rows of `by_bundle` for the bundles that give a result."""
        return by_bundle

    def retime(self, times: Ints) -> Ints:
        """Returns the cycles in which its results are valid, given those of its input."""
        return self.decimate(times) + self.latency


@released_names(sweep="nest")
@dataclass(frozen=True, eq=False)
class ArrayUnit(Unit):
    """The MAC array multiplies and accumulates a loop nest's operands, or just reduces them for a pool.

    Its input times are the cycles in which each group's closing step is announced.
    """

    products: Products

    @property
    def nest(self) -> LoopNest:
        """Returns the loop nest that it works through."""
        return self.products.nest

    @lazy
    def memories(self) -> tuple[WeightMemory, ...]:
        return self.products.memories

    @property
    def holds(self) -> bool:
        """Returns whether its results need a register. A wide or tapped adder graph's come from one."""
        fold = self.nest.fold
        is_one_step = fold.wide or (fold.tapped and fold.digits == 1)
        return not (is_one_step and isinstance(self.products, AdderProducts))

    def decimate(self, by_bundle: Ints) -> Ints:
        return by_bundle[self.nest.closing] if self.nest.fold.tapped else by_bundle

    @property
    def latency(self) -> int:
        return OPERAND_LEAD + self.products.latency + self.holds

    def retime(self, times: Ints) -> Ints:
        times = self.decimate(times)
        leaving = times[:, :, None] + (self.latency + np.arange(self.nest.fold.outputs // self.lanes))
        return leaving.reshape(len(times), -1)[:, : self.chunks]

    def count(self, features: CostFeatures) -> None:
        products, sums, bits = self.products, self.products.sums, self.out.bits
        products.count_logic(features, bits)
        features.add(
            accumulator_bits=sums * bits * self.nest.accumulates, result_bits=sums * bits * self.holds
        )
        features.add(shift_bits=(sums - self.width) * bits, dsp=products.dsps)
        products.count_weights(features)


@released_names(sweep="nest")
@dataclass(frozen=True, eq=False)
class ReplayUnit(Unit):
    """This unit holds a position in registers and feeds it, step by step, to a pointwise convolution.

    With an `initial` code it holds a recurrent state, and begins when it is told to.
    """

    nest: LoopNest
    initial: int | None = None

    @property
    def latency(self) -> int:
        return 1

    def retime(self, times: Ints) -> Ints:
        return times[:, -1:] + (self.latency + np.flatnonzero(self.nest.steps.closes))

    def count(self, features: CostFeatures) -> None:
        features.add(replay_bits=self.positions * self.codes.bits * self.codes.channels)


@dataclass(frozen=True, eq=False)
class LanePoolUnit(Unit):
    """This unit pools each `together` neighbouring positions of a bundle, up to a frame's first `limit`."""

    reduction: Reduction
    together: int
    limit: int

    @property
    def latency(self) -> int:
        return tree_depth(self.together) + self.masks

    @property
    def positions_out(self) -> int:
        return self.positions // self.together

    @property
    def masks(self) -> bool:
        """Returns whether the last window is short, so that positions past `limit` must be masked."""
        return self.limit % self.together > 0

    @property
    def closing(self) -> Ints:
        """Returns the bundles that give a result."""
        return np.arange(ceil_div(self.limit, self.positions))

    def decimate(self, by_bundle: Ints) -> Ints:
        return by_bundle[self.closing]

    def count(self, features: CostFeatures) -> None:
        trees = self.lanes * self.positions_out
        features.tree(trees, self.together, self.codes.bits, self.out.bits, self.reduction)


@dataclass(frozen=True, eq=False)
class RunningUnit(Unit):
    """This unit pools windows that do not overlap, with one running value per channel."""

    reduction: Reduction
    window: Window

    @property
    def latency(self) -> int:
        return 1

    @lazy
    def closing(self) -> Ints:
        """Returns the positions that end a window."""
        return np.minimum(np.arange(1, self.window.count + 1) * self.window.kernel, self.codes.length) - 1

    def decimate(self, by_bundle: Ints) -> Ints:
        return by_bundle[self.closing]

    def count(self, features: CostFeatures) -> None:
        bits, position_bits = self.width * self.out.bits, self.codes.length.bit_length()
        features.add(**{f"running_{self.reduction.value}_bits": bits}, position_bits=position_bits)
        if self.chunks > _MOST_CHUNKS_IN_REGISTERS:
            features.ram(self.chunks - 1, bits)
        else:
            features.add(delay_bits=(self.chunks - 1) * bits)


@dataclass(frozen=True, eq=False)
class ScaleUnit(Unit):
    """This unit applies a gain and an offset, and with `scaling` a requantization's rounding and clamp."""

    gain: Gain
    offset: Ints
    scaling: Scaling | None = None

    @property
    def latency(self) -> int:
        return self.gain.latency + 1 + (2 if self.scaling else 0)

    def count(self, features: CostFeatures) -> None:
        self.gain.count(features, self)
        features.constants(self.offset, self.lanes)
        if self.scaling:
            product_bits = self.codes.bits + int(np.abs(self.gain.factors).max()).bit_length()
            features.add(offset_bits=self.width * product_bits, clamp_bits=self.width * self.out.bits)
        else:
            features.add(offset_bits=self.width * self.out.bits)


@dataclass(frozen=True, eq=False)
class ShiftUnit(Unit):
    """This unit requantizes by powers of two, with a lane for each channel: an adder and a clamp."""

    scaling: Scaling

    @property
    def latency(self) -> int:
        return 2

    def count(self, features: CostFeatures) -> None:
        added = self.width * self.codes.bits
        features.add(
            lut_bits=added + self.width * self.out.bits, register_bits=self.width * (2 * self.out.bits + 2)
        )


@dataclass(frozen=True, eq=False)
class SearchUnit(Unit):
    """This unit requantizes by a pipelined binary search among each channel's thresholds."""

    op: Requantize

    @property
    def levels(self) -> int:
        """Returns the number of comparisons, each of which gives one bit."""
        low, high = self.out.span
        return bits_for(0, high - low)

    @property
    def latency(self) -> int:
        return 2 * self.levels + (self.out.span[0] != 0)

    def count(self, features: CostFeatures) -> None:
        family, width, bits = features.family, self.width, self.codes.bits
        for level in range(self.levels):
            depth = self.chunks << level
            features.add(**{"search_bits" if depth > 1 else "fixed_search_bits": width * bits})
            if family.storage(depth, writable=False) is Storage.BLOCK:
                features.add(bram=width * family.blocks(depth, bits))
            else:
                # Thresholds are far smaller than the worst case, so their top bits are all alike.
                features.add(thresholds=width * (depth > 1) * max(depth, 8) * bits / 16)
                features.table(depth, max(bits - 3, 1) * width)


@dataclass(frozen=True, eq=False)
class AddUnit(Unit):
    """This unit adds a second stream, such as a residual connection, each side with its gain."""

    op: Add
    gain: Gain
    other_gain: Gain

    @property
    def other(self) -> SideInput:
        """Returns how the second stream is read."""
        return SideInput(self.other_gain.codes, self.codes, self.lanes, self.positions)

    @property
    def latency(self) -> int:
        return self.other.latency + max(self.gain.latency, self.other_gain.latency) + 1

    @property
    def side_inputs(self) -> tuple[Source, ...]:
        return self.op.side_inputs

    def count(self, features: CostFeatures) -> None:
        self.gain.count(features, self)
        self.other_gain.count(features, self)
        self.other.count(features)
        features.add(offset_bits=self.width * self.out.bits, delay_bits=self.width * self.codes.bits)
