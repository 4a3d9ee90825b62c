"""This module holds the requantizer that looks each channel's code up in a table of its own."""

from itertools import count

import numpy as np
from amaranth import Cat, Const, Module, Shape, Signal, Value, signed, unsigned
from amaranth.lib.memory import Memory

from iqflow.hw.family import PORTABLE, Family
from iqflow.hw.plan.pipeline.lookup import ChannelTable, LookupUnit
from iqflow.hw.plan.widths import signed_bits
from iqflow.hw.rtl.memory import read_tables
from iqflow.hw.rtl.pipeline import delay, delay_pulse, fit, pack, register, shape_of
from iqflow.hw.rtl.unit import DatapathComponent
from iqflow.quant.codes import Ints


class Lookup(DatapathComponent[LookupUnit]):
    """The lookup finds a code from a table of the input's upper bits, and one addition of its lower ones.

    Ports:
        `i`: one position.
        `o`: its codes.

    Throughput: one position per cycle. Latency: `unit.latency` cycles.
    """

    def __init__(self, unit: LookupUnit, family: Family = PORTABLE) -> None:
        self._family, self._numbers = family, count()
        self._in_blocks: list[tuple[Ints, Signal, Value]] = []  # Each table, its word and its address.
        super().__init__(unit)

    def elaborate(self, platform: object) -> Module:
        m, unit = Module(), self.unit
        codes = [
            self._code(m, table, value) for table, value in zip(unit.tables, self.i.payload, strict=True)
        ]
        while sharers := self._in_blocks[: self._family.tables_per_block]:
            del self._in_blocks[: len(sharers)]
            tables = [(words, len(word), address) for words, word, address in sharers]
            found = read_tables(m, platform, tables, self._family, f"table{next(self._numbers)}")
            m.d.comb += [word.eq(value) for (_, word, _), value in zip(sharers, found, strict=True)]
        m.d.comb += self.o.valid.eq(delay_pulse(m, self.i.valid, unit.latency, "valid"))
        m.d.comb += self.o.payload.eq(pack(codes, shape_of(unit.out)))
        return m

    def _code(self, m: Module, table: ChannelTable, value: Value) -> Value:
        if not table.buckets:
            return Const(table.least)
        lead, words = 2 * self.unit.clamps, table.words()
        value = fit(value, signed(max(signed_bits(*table.span), table.shift + 1))).as_signed()
        value = ~value if table.falls else value
        bucket = value.shift_right(table.shift)
        if table.clamps:
            address = _clamped(m, table, bucket)
        else:
            # The bucket's low bits tell it from all others in range, so nothing need be subtracted.
            address = delay(m, fit(bucket, unsigned(table.address_bits)), lead, "bucket")
            words = np.roll(words, table.first)
        shape = Shape(table.code_bits + table.shift, table.least < 0)
        total = self._read(m, table, words, address, shape)
        if not self.unit.adds:
            return total
        if table.shift:
            total += delay(m, value[: table.shift], lead + self.unit.reads, "within")
        return register(m, total.shift_right(table.shift), "code", Shape(table.code_bits, shape.signed))

    def _read(self, m: Module, table: ChannelTable, words: Ints, address: Value, shape: Shape) -> Value:
        if table.in_block:
            self._in_blocks.append((words, word := Signal(shape, name="word"), address))
            return word
        rom = Memory(shape=shape, depth=len(words), init=words.tolist(), attrs={"rom_style": "logic"})
        m.submodules[f"table{next(self._numbers)}"], port = rom, rom.read_port()
        m.d.comb += port.addr.eq(address)
        return delay(m, Value.cast(port.data), self.unit.reads - 1, "word")


def _clamped(m: Module, table: ChannelTable, bucket: Value) -> Value:
    """Returns the table's nearest address to `bucket`, two cycles later."""
    bits, ends = table.address_bits, [(end >> table.shift) - table.first for end in table.span]
    offset = register(m, bucket - table.first, "offset", signed(max(signed_bits(*ends), bits + 1)))
    # As gates, and not as multiplexers, which would give each address's registers a reset of their own.
    above, below = offset[bits:-1].any(), offset[-1]
    return register(m, Cat((bit | above) & ~below for bit in offset[:bits]), "address")
