"""Defines what every engine states: its candidate rules, latency, DSP blocks and cost features."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import ClassVar

import numpy as np

from iqflow.common.integers import ceil_div
from iqflow.common.lazy import lazy
from iqflow.hw.family import Family
from iqflow.hw.plan.cost_features import CostFeatures
from iqflow.hw.plan.folding import FoldingKind
from iqflow.hw.plan.loop_nest import LoopNest
from iqflow.hw.plan.released import released_names
from iqflow.hw.plan.weight_memory import WeightMemory
from iqflow.hw.plan.widths import Span, span_of, tree_depth
from iqflow.quant.codes import Ints, bits_for
from iqflow.quant.ops import Conv, Pool, capacity_of


@dataclass(frozen=True)
class CandidateRule:
    """A candidate rule offers an engine to the planner for the foldings of one kind.

    Engines in DSP blocks compete for each such fold, and the one with the fewest blocks gets it. Those in
    logic each give a candidate of their own.
    """

    kind: FoldingKind
    positions: int = 1  # 2 for an engine that gains from working on a pair of positions.
    taps: int | None = None  # If it works on just this many at a time.
    unrolled: bool = False  # Whether it needs all of a window's products in one step.
    digits: int = 1


@released_names(sweep="nest")
@dataclass(frozen=True, eq=False)
class Products:
    """This is the base class of the engines, which turn a step's operands into one sum per output.

    It is used directly for pooling, which has a reduction tree and no multipliers.
    """

    nest: LoopNest
    family: Family

    weights_late: ClassVar[int] = 0  # The cycles by which its weights follow a step's values.

    @property
    def is_possible(self) -> bool:
        """Returns whether the engine can build this fold of this layer on this family."""
        return True

    @property
    def latency(self) -> int:
        """Returns the cycles from a step's operands to its sums."""
        return tree_depth(self.nest.terms)

    @property
    def dsps(self) -> int:
        """Returns the DSP blocks that it takes."""
        return 0

    @property
    def graph_luts(self) -> float:
        """Returns about how many LUTs its largest connected adder graph has."""
        return 0

    @property
    def least_luts(self) -> int:
        """Returns a quick lower bound on its LUTs, which spares the search from estimating large folds."""
        return 0

    @property
    def sums(self) -> int:
        """Returns the number of sums that a step makes."""
        return self.nest.fold.positions * self.nest.fold.outputs

    @property
    def conv(self) -> Conv:
        """Returns the convolution, which a pool does not have."""
        assert isinstance(self.nest.op, Conv)
        return self.nest.op

    @property
    def value_span(self) -> Span:
        """Returns the range of the activations, padding included."""
        return self.nest.operand_span

    @lazy
    def weight_span(self) -> Span:
        """Returns the range of the weights, zero included."""
        return _weight_span(self.conv)

    @lazy
    def weight_bits(self) -> int:
        """Returns the width of a weight."""
        return bits_for(*self.weight_span)

    @property
    def banks(self) -> list[int]:
        """Returns the width of each weight ROM."""
        return []

    @property
    def weight_depth(self) -> int:
        """Returns the rows in each weight ROM."""
        return self.nest.step_count * (self.nest.window.count if self.nest.is_sliced else 1)

    @property
    def bank_delays(self) -> list[int]:
        """Returns how many cycles after a step's values each of `banks` is needed."""
        return [self.weights_late]

    def weight_fields(self, late: int) -> tuple[Ints, Sequence[int]]:
        """Returns a row of fields for each step, and their widths, of the bank that is so `late`."""
        return self.nest.weights_by_step(), [self.weight_bits]

    @lazy
    def memories(self) -> tuple[WeightMemory, ...]:
        """Returns the RAMs that take the place of the ROMs, if the weights are loadable."""
        if not capacity_of(self.nest.op):
            return ()
        return tuple(
            WeightMemory(f"weights{late}", self.weight_depth, bits, partial(self.weight_fields, late))
            for late, bits in zip(self.bank_delays, self.banks, strict=True)
            if bits
        )

    def count_logic(self, features: CostFeatures, sum_bits: int) -> None:
        """Adds the cost features of all between the operands and the sums, which are `sum_bits` wide."""
        nest = self.nest
        assert isinstance(nest.op, Pool)
        features.tree(self.sums, nest.terms, nest.operands.bits, sum_bits, nest.op.reduction)

    def count_weights(self, features: CostFeatures) -> None:
        """Adds the cost features of the weight ROMs and their addresses."""
        depth = self.weight_depth
        for memory in self.memories:
            memory.count(features)
        for index, columns in enumerate(self.banks):
            features.add(**{"delay_bits" if index else "weight_address_bits": (depth - 1).bit_length()})
            if self.memories:
                continue
            if shape := self.family.registered_rom(depth):
                features.add(bram=ceil_div(columns, shape[1]))
            else:
                columns -= self._constant_columns(columns)
                features.rom(depth, columns, _weight_entropy(self.conv))
                features.add(weight_bits=min(columns, 2 ** min(depth, 40)) * (depth > 1))

    def _constant_columns(self, columns: int) -> int:
        """Returns how many columns of a weight ROM synthesis drops because nothing reads them."""
        return 0


class ConvProducts(Products, ABC):
    """An engine for convolutions derives from this class, which lets it leave nothing to a default."""

    rules: ClassVar[tuple[CandidateRule, ...]]
    in_logic: ClassVar[bool]  # Whether it multiplies in the fabric, not in DSP blocks.

    @property
    @abstractmethod
    def latency(self) -> int: ...

    @property
    @abstractmethod
    def dsps(self) -> int: ...

    @abstractmethod
    def count_logic(self, features: CostFeatures, sum_bits: int) -> None: ...

    @property
    def banks(self) -> list[int]:
        return [self.nest.fold.outputs * self.nest.terms * self.weight_bits]


@lru_cache(maxsize=1024)
def _weight_span(conv: Conv) -> Span:
    low, high = (conv.capacity.low, conv.capacity.high) if conv.capacity else span_of(conv.weights)
    return min(low, 0), max(high, 0)


@lru_cache(maxsize=256)
def _weight_entropy(conv: Conv) -> float:
    """Returns the entropy of one bit of the weights. Pruned weights make smaller tables."""
    ones = max(np.count_nonzero(conv.weights) / conv.weights.size / 2, 1e-3)
    return -(ones * math.log2(ones) + (1 - ones) * math.log2(1 - ones))
