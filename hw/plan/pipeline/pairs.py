"""Plans the units that multiply or compare two streams."""

from dataclasses import dataclass

from iqflow.hw.family import Family
from iqflow.hw.plan.cost_features import CostFeatures
from iqflow.hw.plan.pipeline.side_input import SideInput
from iqflow.hw.plan.pipeline.units import Unit
from iqflow.hw.plan.widths import tiles, tree_depth
from iqflow.quant.ops import Maximum, Multiply, Source


@dataclass(frozen=True, eq=False)
class MultiplyUnit(Unit):
    """This unit multiplies by a second stream, such as a gate, in DSP blocks. With none, it squares."""

    op: Multiply
    other: SideInput | None
    family: Family

    @property
    def tiles(self) -> int:
        """Returns the DSP blocks that one lane takes."""
        return tiles(self.codes.span, (self.other or self).codes.span, self.family)

    @property
    def latency(self) -> int:
        lead = self.other.latency if self.other else 0
        return lead + self.family.multiplier_latency + tree_depth(self.tiles)

    @property
    def side_inputs(self) -> tuple[Source, ...]:
        return self.op.side_inputs

    def count(self, features: CostFeatures) -> None:
        features.add(dsp=self.width * self.tiles, tree_bits=self.width * (self.tiles - 1) * self.out.bits)
        if self.other:
            self.other.count(features)
            features.add(register_bits=self.width * self.codes.bits)


@dataclass(frozen=True, eq=False)
class MaximumUnit(Unit):
    """This unit takes the larger of each value and a second stream's."""

    op: Maximum
    other: SideInput

    @property
    def latency(self) -> int:
        return self.other.latency + 1

    @property
    def side_inputs(self) -> tuple[Source, ...]:
        return self.op.side_inputs

    def count(self, features: CostFeatures) -> None:
        self.other.count(features)
        bits = self.width * self.out.bits
        features.add(lut_bits=2 * bits, register_bits=2 * bits)
