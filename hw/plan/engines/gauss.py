"""The `gauss` engine makes a complex product from three real ones, not four."""

from functools import lru_cache

from iqflow.hw.plan.cost_features import CostFeatures
from iqflow.hw.plan.engines.base import CandidateRule, ConvProducts
from iqflow.hw.plan.folding import FoldingKind
from iqflow.hw.plan.widths import tree_depth
from iqflow.quant.codes import bits_for
from iqflow.quant.complex_layers import is_complex
from iqflow.quant.ops import Conv


class GaussProducts(ConvProducts):
    """This engine is Gauss's multiplication, for a complex layer whose channels are all in one step."""

    rules = CandidateRule(FoldingKind.DSP), CandidateRule(FoldingKind.WIDE)
    in_logic = False

    @property
    def is_possible(self) -> bool:
        nest = self.nest
        is_whole = (nest.fold.outputs, nest.fold.inputs) == (nest.channels, nest.codes.channels)
        widest = max(bits_for(*self.value_span), self.weight_bits) + 2
        return is_whole and widest <= self.family.multiplier_bits[1] and _is_complex(self.conv)

    @property
    def field_bits(self) -> int:
        """Returns the width of a sum or a difference of two weights, signed."""
        return self.weight_bits + 2

    @property
    def latency(self) -> int:
        return 1 + self.family.multiplier_latency + tree_depth(self.nest.terms // 2) + 1

    @property
    def dsps(self) -> int:
        return self.nest.multipliers // 4 * 3

    @property
    def banks(self) -> list[int]:
        return [self.dsps // self.nest.fold.positions * self.field_bits]

    def count_logic(self, features: CostFeatures, sum_bits: int) -> None:
        nest, bits = self.nest, self.nest.operands.bits
        features.tree(self.sums // 2 * 3, nest.terms // 2, bits + self.field_bits, sum_bits)
        operands = nest.fold.positions * nest.terms * bits
        features.add(tree_bits=operands // 2 + self.sums * sum_bits, register_bits=operands)


@lru_cache(maxsize=1024)
def _is_complex(conv: Conv) -> bool:
    return conv.groups == 1 and not conv.capacity and is_complex(conv.weights)
