"""The `packed` engine makes several narrow products in each DSP block. `dsp_packing` lays them out."""

from collections.abc import Sequence

import numpy as np

from iqflow.common.integers import ceil_div
from iqflow.common.lazy import lazy
from iqflow.hw.plan.cost_features import CostFeatures
from iqflow.hw.plan.engines.base import CandidateRule, ConvProducts
from iqflow.hw.plan.engines.dsp_packing import Lanes, lanes_for
from iqflow.hw.plan.folding import FoldingKind
from iqflow.hw.plan.widths import tree_depth
from iqflow.quant.codes import Ints, bits_for

CASCADE_LATENCY = 4  # Of one block: its input, pre-adder, product and sum registers.
_SHORTEST_SHIFT_REGISTER = 3  # A shorter delay is built from flip-flops.


class PackedProducts(ConvProducts):
    """This engine multiplies a pack of several outputs' weights by one or two positions' activations.

    A chain of such wide products is added up while still packed: along the DSP cascade where the family
    has one, and else in an adder tree. Then the lanes are split, and the chains' sums are added.
    """

    rules = (
        CandidateRule(FoldingKind.DSP),
        CandidateRule(FoldingKind.DSP, positions=2),
        CandidateRule(FoldingKind.WIDE),
    )
    in_logic = False

    @property
    def is_possible(self) -> bool:
        return self.conv.groups == 1 and self._lanes is not None

    @property
    def lanes(self) -> Lanes:
        """Returns the packing that takes the fewest blocks."""
        assert self._lanes
        return self._lanes

    @property
    def chains(self) -> int:
        """Returns the number of chains that make up one sum."""
        return ceil_div(self.nest.terms, self.lanes.chain)

    @property
    def latency(self) -> int:
        if self.family.cascades:
            return CASCADE_LATENCY + self.lanes.chain - 1 + tree_depth(self.chains)
        return self.family.multiplier_latency + tree_depth(self.lanes.chain + 1) + tree_depth(self.chains)

    @property
    def dsps(self) -> int:
        return self._blocks_per_term(self.lanes) * self.nest.terms

    @lazy
    def skews(self) -> list[int]:
        """Returns how many cycles late each term enters its block of a cascade. All chains end together."""
        terms, chain = self.nest.terms, self.lanes.chain
        return [(term - terms) % chain * self.family.cascades for term in range(terms)]

    @lazy
    def field_bits(self) -> list[int]:
        """Returns the stored width of each weight of a pack, the lowest first.

        A negative weight borrows 1 from the field above it. Where fields are simply concatenated, that
        borrow is subtracted in advance, which can take a further bit. A pre-adder joins the top field
        by a true addition, so that one is stored as it is.
        """
        low, high = self.weight_span
        bits = [self.weight_bits] + [bits_for(low - (low < 0), high)] * (self.lanes.weights - 1)
        return [*bits[:-1], self.weight_bits] if self.family.cascades else bits

    @property
    def term_bits(self) -> int:
        """Returns the stored width of all the packs of weights for one term."""
        return ceil_div(self.nest.fold.outputs, self.lanes.weights) * sum(self.field_bits)

    @property
    def banks(self) -> list[int]:
        """Returns the width of a ROM for each skew, so that addresses are delayed and not weights."""
        return [count * self.term_bits for count in np.bincount(self.skews).tolist()]

    @property
    def bank_delays(self) -> list[int]:
        return list(range(max(self.skews) + 1))

    def weight_fields(self, late: int) -> tuple[Ints, Sequence[int]]:
        return stored(self.nest.weights_by_step(), self)[:, :, np.equal(self.skews, late)], self.field_bits

    def count_logic(self, features: CostFeatures, sum_bits: int) -> None:
        lanes, nest = self.lanes, self.nest
        features.tree(self.sums, self.chains, lanes.spacing, sum_bits)
        features.add(lane_flips=self.sums * self.chains * (lanes.count - 1) / lanes.count)
        if self.family.cascades:
            per_term = nest.fold.positions * nest.operands.bits
            short = [skew for skew in self.skews if skew < _SHORTEST_SHIFT_REGISTER]
            features.add(skew_bits=per_term * sum(short), skew_lines=per_term * (nest.terms - len(short)))
        else:
            features.tree(self.dsps // nest.terms * self.chains, lanes.chain + 1, lanes.bits, lanes.bits)

    @lazy
    def _lanes(self) -> Lanes | None:
        nest, fold = self.nest, self.nest.fold
        # What lies past a frame's end is arbitrary, and could overflow its lane.
        together = 2 if fold.positions % 2 == 0 and nest.window.count % 2 == 0 else 1
        found = (
            lanes_for(self.value_span, self.weight_span, self.family, count, fold.outputs, nest.terms)
            for count in range(1, together + 1)
        )
        return min(filter(None, found), key=self._blocks_per_term, default=None)

    def _blocks_per_term(self, lanes: Lanes) -> int:
        fold = self.nest.fold
        return fold.positions // lanes.activations * ceil_div(fold.outputs, lanes.weights)

    def _constant_columns(self, columns: int) -> int:
        """Returns the width of the last pack's top field if no output reads it, as synthesis drops it."""
        is_short = self.family.cascades and self.nest.fold.outputs % self.lanes.weights > 0
        return columns // self.term_bits * self.field_bits[-1] * is_short


def stored(weights: Ints, products: PackedProducts) -> Ints:
    """Returns (steps, outputs, terms) of weights as the ROM holds them: (steps, packs, terms, fields).

    Fields that are joined by wiring, not by a pre-adder, have the sign borrow of the field below subtracted
    in advance.
    """
    steps, outputs, terms = weights.shape
    together = products.lanes.weights
    padded = np.pad(weights, ((0, 0), (0, -outputs % together), (0, 0)))
    fields = padded.reshape(steps, -1, together, terms).swapaxes(2, 3).copy()
    for lane in range(1, together - products.family.cascades):
        fields[..., lane] -= fields[..., lane - 1] < 0
    return fields
