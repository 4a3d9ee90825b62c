"""The `lut` engine multiplies narrow operands in LUTs, by distributed arithmetic on pairs of terms."""

from iqflow.common.integers import ceil_div
from iqflow.hw.plan.cost_features import CostFeatures
from iqflow.hw.plan.engines.base import CandidateRule, ConvProducts
from iqflow.hw.plan.folding import FoldingKind
from iqflow.hw.plan.widths import tree_depth
from iqflow.quant.codes import bits_for

_MOST_BIT_PRODUCTS = 36  # An activation's bits times a weight's. Wider products belong in DSP blocks.
_LEAST_LUTS = 2  # Per product.


class LutProducts(ConvProducts):
    """In this engine, for each bit of a pair of weights, a LUT selects 0, either operand or their sum."""

    rules = (CandidateRule(FoldingKind.LOGIC),)
    in_logic = True
    weights_late = 1

    @property
    def is_possible(self) -> bool:
        return bits_for(*self.value_span) * self.weight_bits <= _MOST_BIT_PRODUCTS

    @property
    def pairs(self) -> int:
        """Returns the pairs of terms in one sum."""
        return ceil_div(self.nest.terms, 2)

    @property
    def latency(self) -> int:
        return 2 + tree_depth(self.pairs) + tree_depth(max(self.weight_bits, 2))

    @property
    def dsps(self) -> int:
        return 0

    @property
    def least_luts(self) -> int:
        return self.nest.multipliers * _LEAST_LUTS

    def count_logic(self, features: CostFeatures, sum_bits: int) -> None:
        nest, bits, planes = self.nest, self.nest.operands.bits, self.sums * self.weight_bits
        features.add(select_bits=planes * self.pairs * (bits + 1), delay_bits=nest.terms * bits)
        features.add(tree_bits=nest.fold.positions * self.pairs * bits)
        plane_bits = features.tree(planes, self.pairs, bits + 1, sum_bits)
        features.tree(self.sums, self.weight_bits, plane_bits + 1, sum_bits)
