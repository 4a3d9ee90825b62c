"""The datasheet of a generated monitor. It is stored in build.json, whose keys are these fields' names."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated

from msgspec import Meta

from iqflow.common.bounds import Count
from iqflow.hw.plan.monitor.block import BlockPlan
from iqflow.hw.plan.monitor.design import MonitorPlan
from iqflow.hw.plan.resources import Resources
from iqflow.quant.monitor.spec import MOST_SIGNALS, MOST_SLOT_BLOCKS, MonitorSpec
from iqflow.quant.program import Program


@dataclass(frozen=True)
class MonitorSheet:
    """The parameters and the predicted figures of one monitor."""

    top: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_]+\Z")]
    rate: Annotated[str, Meta(pattern=r"\A[1-9][0-9]{0,15}(/[1-9][0-9]{0,15})?\Z")]  # In samples per clock.
    spec: MonitorSpec
    blocks: tuple[BlockPlan, ...]
    estimated: Resources  # Of the whole, classifier included.
    class_latency_cycles: Count  # At most, from a wide burst's first sample to its class being known.
    address_bits: Annotated[int, Meta(ge=0, le=32)] = 0  # Of the AXI4-Lite port, if there is one.

    @property
    def samples_per_clock(self) -> Fraction:
        """Returns the rate as a number."""
        return Fraction(self.rate)

    @classmethod
    def of(cls, plan: MonitorPlan, top: str) -> "MonitorSheet":
        """Returns the datasheet of `plan`, generated as module `top`."""
        receiver = plan.receiver
        return cls(
            top,
            str(receiver.rate),
            receiver.spec,
            plan.blocks,
            plan.cost,
            receiver.class_latency,
            plan.classifier.address_bits,
        )

    def check(self, program: Program) -> None:
        """Raises ValueError unless this could be the datasheet of a monitor around `program`."""
        spec = self.spec
        if (spec.frame, spec.classes) != (program.input.length, len(program.classes)):
            raise ValueError("its monitor is not that of its model")
        is_sized = 1 <= spec.signals <= MOST_SIGNALS and 1 <= spec.slot_blocks <= MOST_SLOT_BLOCKS
        if not (is_sized and 0 <= (spec.noise_class or 0) < spec.classes and self.samples_per_clock <= 1):
            raise ValueError("its monitor is impossible")
