"""The `winograd` engine makes two positions of three taps from four products, not six."""

from collections.abc import Sequence

import numpy as np

from iqflow.hw.plan.cost_features import CostFeatures
from iqflow.hw.plan.engines.base import CandidateRule, ConvProducts
from iqflow.hw.plan.folding import FoldingKind
from iqflow.hw.plan.widths import Span, tree_depth
from iqflow.quant.codes import Ints, bits_for

_TAPS_TO_WEIGHTS = np.array([[1, 1, 1, 0], [0, 1, -1, 0], [0, 1, 1, 1]])


class WinogradProducts(ConvProducts):
    """This engine is Winograd's F(2, 3) in exact integers.

    Two of the four transformed weights are doubled to keep them whole, and their sums are halved again.
    """

    rules = (CandidateRule(FoldingKind.DSP, positions=2, taps=3),)
    in_logic = False
    weights_late = 1

    @property
    def is_possible(self) -> bool:
        window, fold = self.nest.window, self.nest.fold
        shape = self.conv.groups, window.stride, window.dilation, fold.positions, fold.taps, fold.wide
        widest = max(bits_for(*self.value_span) + 2, self.weight_bits + 3)
        return (
            self.family.packs and shape == (1, 1, 1, 2, 3, False) and widest <= self.family.multiplier_bits[1]
        )

    @property
    def latency(self) -> int:
        return 1 + self.family.multiplier_latency + tree_depth(self.nest.fold.inputs) + 2

    @property
    def dsps(self) -> int:
        return 4 * self.nest.fold.outputs * self.nest.fold.inputs

    @property
    def field_spans(self) -> list[Span]:
        """Returns the range of each of the four transformed weights."""
        most = 3 * max(map(abs, self.weight_span))
        return [self.weight_span, (-most, most), (-most, most), self.weight_span]

    @property
    def banks(self) -> list[int]:
        return [self.dsps // 4 * sum(bits_for(*span) for span in self.field_spans)]

    def weight_fields(self, late: int) -> tuple[Ints, Sequence[int]]:
        fold = self.nest.fold
        by_tap = self.nest.weights_by_step().reshape(-1, fold.outputs, 3, fold.inputs).swapaxes(2, 3)
        return by_tap @ _TAPS_TO_WEIGHTS, [bits_for(*span) for span in self.field_spans]

    def count_logic(self, features: CostFeatures, sum_bits: int) -> None:
        inputs, bits, result_bits = self.nest.fold.inputs, self.nest.operands.bits, self.sums * sum_bits
        features.tree(2 * self.sums, inputs, bits + self.weight_bits + 2, sum_bits + 1)
        features.add(tree_bits=4 * inputs * (bits + 1) + 2 * result_bits, delay_bits=result_bits)
