"""This module holds the addition of a second stream inside a stage."""

from amaranth import Module
from amaranth.lib.wiring import In

from iqflow.common.aliases import with_released_names
from iqflow.hw.plan.pipeline.links import DownsizerSpec
from iqflow.hw.plan.pipeline.units import AddUnit
from iqflow.hw.rtl.arithmetic import apply_gain
from iqflow.hw.rtl.pipeline import delay, delay_pulse, pack, register, shape_of, words
from iqflow.hw.rtl.side_input import read_side_input
from iqflow.hw.rtl.unit import DatapathComponent


@with_released_names
class ResidualAdder(DatapathComponent[AddUnit]):
    """The residual adder adds a second stream to each chunk, each side times its gain.

    Ports:
        `i`: the stage's own chunks.
        `other`: words from the second stream's FIFO. They must be valid when `i` needs them, so the stage
            admits a job only once they are in that FIFO.
        `o`: the sums.

    Throughput: one chunk per cycle. Latency: `unit.latency` cycles.
    """

    def __init__(self, unit: AddUnit, downsizer: DownsizerSpec) -> None:
        self._downsizer = downsizer
        super().__init__(unit, other=In(words(shape_of(unit.other_gain.codes), downsizer.width)))

    def elaborate(self, platform: object) -> Module:
        m, unit, shape = Module(), self.unit, shape_of(self.unit.out)
        lead = unit.other.latency
        theirs, valid = read_side_input(
            m, unit.other, self.other, self._downsizer, self.i.valid, unit.gain.family
        )
        ours = [delay(m, value, lead, "ours") for value in self.i.payload]
        terms = []
        for gain, values, name in (
            (unit.gain, ours, "ours"),
            (unit.other_gain, theirs, "other"),
        ):
            products = [
                product
                for start in range(0, unit.positions * unit.lanes, unit.lanes)
                for product in apply_gain(
                    m, platform, gain, values[start:][: unit.lanes], valid, f"{name}{start}"
                )
            ]
            terms.append(
                [delay(m, product, unit.latency - lead - 1 - gain.latency, name) for product in products]
            )
        sums = [register(m, a + b, "sum", shape) for a, b in zip(*terms, strict=False)]
        m.d.comb += self.o.payload.eq(pack(sums, shape))
        m.d.comb += self.o.valid.eq(delay_pulse(m, valid, unit.latency - lead, "valid"))
        return m
