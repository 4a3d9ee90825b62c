"""The `adders` engine builds an unrolled layer as a CSD adder graph. `adder_graph` finds the graph."""

from functools import lru_cache
from typing import ClassVar

import numpy as np

from iqflow.common.integers import ceil_div
from iqflow.common.lazy import lazy
from iqflow.hw.plan.cost_features import CostFeatures
from iqflow.hw.plan.engines.adder_graph import least_depth, signed_digits
from iqflow.hw.plan.engines.adder_widths import SizedGraph
from iqflow.hw.plan.engines.base import CandidateRule, ConvProducts
from iqflow.hw.plan.folding import FoldingKind
from iqflow.hw.plan.widths import Span
from iqflow.quant.codes import Ints, bits_for
from iqflow.quant.ops import Conv

_MOST_SIGNED_DIGITS = 40_000  # More would take minutes to search, and fill any device.
_MOST_DIGITS_COUNTED = 1_200  # A graph of so many is found in about half a second.


class AdderProducts(ConvProducts):
    """This engine multiplies by the constant weight matrix with shifts and additions alone.

    If the fold has several `digits`, the graph is digit-serial: narrower, and used once for each digit.
    """

    rules: ClassVar[tuple[CandidateRule, ...]] = (
        CandidateRule(FoldingKind.DSP, unrolled=True),
        CandidateRule(FoldingKind.WIDE),
        *(CandidateRule(FoldingKind.LOGIC, unrolled=True, digits=digits) for digits in (2, 3, 4, 6, 8)),
    )
    in_logic = True

    @property
    def is_possible(self) -> bool:
        nest, digits = self.nest, self.nest.fold.digits
        if self.conv.capacity:  # The weights are the wiring.
            return False
        if nest.step_count > digits or nest.is_sliced or (digits > 1 and self.value_span[0] < 0):
            return False
        return digits == ceil_div(bits_for(*self.value_span), self.digit_bits) and (
            self.signed_digits <= _MOST_SIGNED_DIGITS
        )

    @property
    def digit_bits(self) -> int:
        """Returns the bits of each activation that one step takes."""
        return ceil_div(bits_for(*self.value_span), self.nest.fold.digits)

    @property
    def digit_span(self) -> Span:
        """Returns the range of what the graph takes in one step."""
        return self.value_span if self.nest.fold.digits == 1 else (0, (1 << self.digit_bits) - 1)

    @lazy
    def ranges(self) -> tuple[Ints, Ints]:
        """Returns the least and the greatest value of each of the graph's inputs."""
        operands, channels = self.nest.operands, np.unique(self.nest.wiring[0]) % self.nest.fold.inputs
        if self.nest.fold.digits == 1:
            return operands.low[channels], operands.high[channels]
        return np.zeros_like(channels), operands.high[channels].clip(0, self.digit_span[1])

    @lazy
    def matrix(self) -> Ints:
        """Returns the weights as (outputs, the graph's inputs). An input that is always zero has none."""
        nest = self.nest
        wires, columns = np.unique(nest.wiring[0], return_inverse=True)
        matrix = np.zeros((nest.fold.outputs, len(wires)), np.int64)
        np.put_along_axis(matrix, columns.reshape(nest.fold.outputs, -1), nest.weights_by_step()[0], axis=1)
        matrix[:, ~np.logical_or(*self.ranges)] = 0
        return matrix

    @property
    def signed_digits(self) -> int:
        """Returns the number of non-zero CSD digits in all the weights."""
        return int(_digits_by_output(self.conv).sum())

    @property
    def depth(self) -> int:
        """Returns the graph's pipeline depth."""
        return _least_depth(self.conv)

    @property
    def latency(self) -> int:
        return (self.nest.fold.digits > 1) + self.depth

    @property
    def dsps(self) -> int:
        return 0

    @property
    def banks(self) -> list[int]:
        return []

    @lazy
    def _size(self) -> tuple[float, float]:
        """Returns one graph's bits of adder and of register."""
        if self.signed_digits > _MOST_DIGITS_COUNTED:
            return self._estimate()
        return SizedGraph.of(self.matrix, self.ranges, self.depth).cost()

    @property
    def graph_luts(self) -> float:
        return self._size[0] / self.conv.groups

    @property
    def least_luts(self) -> int:
        return self.nest.fold.positions * max(self.signed_digits - self.nest.fold.outputs, 0) // 2

    def count_logic(self, features: CostFeatures, sum_bits: int) -> None:
        fold = self.nest.fold
        if fold.digits > 1:
            features.add(reader_mux_bits=fold.inputs * fold.taps * self.digit_bits * (fold.digits - 1))
        logic, registers = self._size
        features.add(lut_bits=fold.positions * logic, register_bits=fold.positions * registers)

    def _estimate(self) -> tuple[float, float]:
        """Estimates a large graph from the weights' digits, as finding it would take seconds.

        `kept` is the share of adders that common subexpression elimination leaves. The constants were
        fitted to the graphs of random matrices, from 4 × 12 to 64 × 192, at 2 to 8 bits.
        """
        nest, fold, digits = self.nest, self.nest.fold, self.signed_digits
        density = digits / (fold.outputs * nest.terms)
        sharers = fold.outputs / self.conv.groups * density**2 / max(self.weight_bits, 3)
        kept = min(0.74 * max(sharers, 0.01) ** -0.143 * (nest.terms / 48) ** -0.05, 1)
        adders = max(digits - fold.outputs, 0) * kept
        bits = adders * (self.digit_bits + 2.5 + density / 2)
        return bits + 1.25 * adders, 1.2 * bits


@lru_cache(maxsize=1024)
def _least_depth(conv: Conv) -> int:
    return least_depth(signed_digits(conv.weights))


@lru_cache(maxsize=1024)
def _digits_by_output(conv: Conv) -> Ints:
    counts: Ints = np.count_nonzero(signed_digits(conv.weights), axis=(1, 2, 3))
    return counts
