"""This module holds the components that look values up in RAM: the threshold search and the table."""

from amaranth import Cat, Module, Value, signed, unsigned

from iqflow.hw.family import Family
from iqflow.hw.plan.pipeline.loadable import SEARCH_LEVEL_LATENCY, LoadedSearchUnit, LoadedTableUnit
from iqflow.hw.plan.weight_memory import READ_LATENCY
from iqflow.hw.rtl.arithmetic import is_less
from iqflow.hw.rtl.pipeline import delay, delay_pulse, fit, pack, register, shape_of
from iqflow.hw.rtl.sequence import count_up
from iqflow.hw.rtl.unit import DatapathComponent
from iqflow.hw.rtl.weight_ram import WeightRams


class LoadedSearch(DatapathComponent[LoadedSearchUnit]):
    """The loadable search finds a code's bits from the top down, each by a comparison with one threshold.

    Ports:
        `i`: chunks.
        `o`: their codes.

    Throughput: one chunk per cycle. Latency: `unit.latency` cycles, three for each level.
    """

    def __init__(self, unit: LoadedSearchUnit, family: Family) -> None:
        self._family = family
        super().__init__(unit)

    def elaborate(self, platform: object) -> Module:
        m, unit, bits = Module(), self.unit, self.unit.threshold_bits
        rams = WeightRams(m, platform, self.load, unit.memories, self._family)
        chunks: list[Value] = [count_up(m, self.i.valid, unit.chunks, "chunk")]
        middles = rams.read("middles", chunks[0])
        for level in range(1, unit.levels):
            chunks.append(delay(m, chunks[-1], SEARCH_LEVEL_LATENCY + (level == 1), "chunk"))
        codes = []
        for index, value in enumerate(self.i.payload):
            lane = index % unit.lanes
            field = middles.word_select(lane, 1 + bits)
            x = fit(delay(m, value, READ_LATENCY, "value"), signed(bits)) ^ field[0].replicate(bits)
            x, middle = (register(m, it, "compared", signed(bits)) for it in (x, field[1:]))
            found = register(m, ~is_less(x, middle), "found")
            for level in range(1, unit.levels):
                x = delay(m, x, SEARCH_LEVEL_LATENCY, "value")
                threshold = rams.read(f"level{level}_lane{lane}", Cat(found, chunks[level])).as_signed()
                found = register(
                    m, Cat(~is_less(x, threshold), delay(m, found, READ_LATENCY, "found")), "found"
                )
            codes.append(register(m, found + low, "code") if (low := unit.out.span[0]) else found)
        m.d.comb += self.o.payload.eq(pack(codes, shape_of(unit.out)))
        m.d.comb += self.o.valid.eq(delay_pulse(m, self.i.valid, unit.latency, "valid"))
        return m


class LoadedTable(DatapathComponent[LoadedTableUnit]):
    """The loadable table looks each code up in a RAM.

    Ports:
        `i`: chunks.
        `o`: their entries.

    Throughput: one chunk per cycle. Latency: two cycles.
    """

    def __init__(self, unit: LoadedTableUnit, family: Family) -> None:
        self._family = family
        super().__init__(unit)

    def elaborate(self, platform: object) -> Module:
        m, unit = Module(), self.unit
        rams = WeightRams(m, platform, self.load, unit.memories, self._family)
        chunk = count_up(m, self.i.valid, 1 if unit.is_shared else unit.chunks, "chunk")
        entries = [
            rams.read(
                unit.memories[index % len(unit.memories)].name,
                Cat(fit(value, unsigned(unit.address_bits)), chunk),
            )
            for index, value in enumerate(self.i.payload)
        ]
        m.d.comb += self.o.payload.eq(Cat(entries))
        m.d.comb += self.o.valid.eq(delay_pulse(m, self.i.valid, unit.latency, "valid"))
        return m
