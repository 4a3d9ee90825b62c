"""This module holds the components that multiply or compare two streams."""

from amaranth import Module
from amaranth.lib.wiring import In

from iqflow.hw.family import PORTABLE, Family
from iqflow.hw.plan.pipeline.links import DownsizerSpec
from iqflow.hw.plan.pipeline.pairs import MaximumUnit, MultiplyUnit
from iqflow.hw.rtl.arithmetic import combine, partial_products, tree
from iqflow.hw.rtl.pipeline import delay, delay_pulse, pack, register, shape_of, words
from iqflow.hw.rtl.side_input import read_side_input
from iqflow.hw.rtl.unit import DatapathComponent
from iqflow.quant.ops import Reduction


class StreamMultiplier(DatapathComponent[MultiplyUnit]):
    """The stream multiplier multiplies each chunk by a second stream, or by itself.

    Ports:
        `i`: the stage's own chunks.
        `other`: words from the second stream's FIFO, which must be valid when they are needed.
        `o`: the products.

    Throughput: one chunk per cycle. Latency: `unit.latency` cycles.
    """

    def __init__(self, unit: MultiplyUnit, downsizer: DownsizerSpec | None = None) -> None:
        self._downsizer = downsizer
        side = (
            {"other": In(words(shape_of(unit.other.codes), downsizer.width))}
            if unit.other and downsizer
            else {}
        )
        super().__init__(unit, **side)

    def elaborate(self, platform: object) -> Module:
        m, unit, shape = Module(), self.unit, shape_of(self.unit.out)
        ours = theirs = list(self.i.payload)
        if unit.other and self._downsizer:
            theirs, _ = read_side_input(m, unit.other, self.other, self._downsizer, self.i.valid, unit.family)
            ours = [delay(m, value, unit.other.latency, "ours") for value in ours]
        spans = unit.codes.span, (unit.other or unit).codes.span
        products = [
            tree(m, partial_products(m, platform, (a, spans[0]), (b, spans[1]), unit.family), shape.width)
            for a, b in zip(ours, theirs, strict=True)
        ]
        m.d.comb += self.o.payload.eq(pack(products, shape))
        m.d.comb += self.o.valid.eq(delay_pulse(m, self.i.valid, unit.latency, "valid"))
        return m


class StreamMaximum(DatapathComponent[MaximumUnit]):
    """The stream maximum gives the larger of each value and a second stream's.

    Ports:
        `i`: the stage's own chunks.
        `other`: words from the second stream's FIFO, which must be valid when they are needed.
        `o`: the maxima.

    Throughput: one chunk per cycle. Latency: `unit.latency` cycles.
    """

    def __init__(self, unit: MaximumUnit, downsizer: DownsizerSpec, family: Family = PORTABLE) -> None:
        self._downsizer, self._family = downsizer, family
        super().__init__(unit, other=In(words(shape_of(unit.other.codes), downsizer.width)))

    def elaborate(self, platform: object) -> Module:
        m, unit, shape = Module(), self.unit, shape_of(self.unit.out)
        theirs, valid = read_side_input(
            m, unit.other, self.other, self._downsizer, self.i.valid, self._family
        )
        larger = [
            register(m, combine(Reduction.MAX, delay(m, a, unit.other.latency, "ours"), b), "larger", shape)
            for a, b in zip(self.i.payload, theirs, strict=True)
        ]
        m.d.comb += [
            self.o.payload.eq(pack(larger, shape)),
            self.o.valid.eq(delay_pulse(m, valid, 1, "valid")),
        ]
        return m
