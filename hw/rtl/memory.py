"""This module builds RAMs, ROMs and delay lines, each marked for the storage that suits its depth."""

from collections.abc import Sequence

import numpy as np
from amaranth import Cat, Module, Shape, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out
from numpy.typing import NDArray

from iqflow.hw.family import Family, Storage, Wrapper
from iqflow.hw.plan.cost_features import LONGEST_SHIFT_REGISTER
from iqflow.hw.rtl.cells import Cells, weights_module
from iqflow.hw.rtl.pipeline import register
from iqflow.hw.rtl.sequence import count_up
from iqflow.hw.rtl.vendor.ecp5_memory import read_blocks, read_halves
from iqflow.quant.codes import Ints

_BANK_BITS = 1152  # Whole block RAMs, and short of the widths that tools balk at.


def ram(shape: Shape, depth: int, family: Family) -> Memory:
    """Returns a RAM whose user must not rely on a word that is read in the cycle in which it is written."""
    style = family.storage(depth, writable=True).value
    return Memory(shape=shape, depth=depth, init=[], attrs={"ram_style": style, "no_rw_check": 1})


def read_rom(
    m: Module,
    rows: Ints,
    bits: int | Ints,
    address: Value,
    family: Family,
    name: str,
    platform: object = None,
) -> Value:
    """Returns the `bits`-wide fields of row `address` of a ROM, side by side, one cycle later."""
    bit_rows = _bits(rows, bits)
    storage = family.storage(len(rows), writable=False)
    if storage is Storage.BLOCK and isinstance(platform, Cells) and Wrapper.DP16KD_ROM in family.wrappers:
        shape = family.block_shape(*bit_rows.shape)
        return read_blocks(m, platform, bit_rows, shape, address, registered=False)
    parts: list[Value] = []
    for start in range(0, bit_rows.shape[1], _BANK_BITS):
        bank = bit_rows[:, start : start + _BANK_BITS]
        init = [int.from_bytes(row.tobytes(), "little") for row in np.packbits(bank, 1, "little")]
        rom = Memory(shape=bank.shape[1], depth=len(init), init=init, attrs={"rom_style": storage.value})
        m.submodules[f"{name}_{len(parts)}"] = rom
        port = rom.read_port()
        m.d.comb += port.addr.eq(address)
        parts.append(port.data)
    return Cat(parts)


def read_weights(
    m: Module, platform: object, rows: Ints, bits: Ints, address: Value, family: Family, name: str
) -> Value:
    """Returns what `read_rom` does, but two cycles later, so that a block's slow output has its own cycle."""
    rom = weights_module(m, platform, WeightRom(rows, bits, family), f"{name}_rom")
    m.d.comb += rom.address.eq(address)
    return rom.row


class WeightRom(wiring.Component):
    """A weight ROM holds `rows` of fields, each of its `bits`.

    Ports:
        `address`, `row`: a read.

    Throughput: one row per cycle. Latency: two cycles.
    """

    def __init__(self, rows: Ints, bits: Ints, family: Family) -> None:
        self._rows, self._bits, self._family = rows, bits, family
        width = int(np.broadcast_to(bits, rows.shape[1]).sum())
        super().__init__({"address": In(range(len(rows))), "row": Out(width)})

    def elaborate(self, platform: object) -> Module:
        m, rows, bits, family = Module(), self._rows, self._bits, self._family
        if isinstance(platform, Cells) and (shape := family.registered_rom(len(rows))):
            row = read_blocks(m, platform, _bits(rows, bits), shape, self.address)
        else:
            row = register(m, read_rom(m, rows, bits, self.address, family, "words", platform), "held")
        m.d.comb += self.row.eq(row)
        return m


def read_tables(
    m: Module, platform: object, tables: Sequence[tuple[Ints, int, Value]], family: Family, name: str
) -> list[Value]:
    """Returns a word of each table two cycles later, from one block RAM.

    A table is its words, their width and an address.
    """
    if isinstance(platform, Cells) and family.tables_per_block > 1:
        bits = [_bits(words[:, None], width) for words, width, _ in tables]
        return read_halves(m, platform, bits, [address for *_, address in tables])
    found = []
    for index, (words, width, address) in enumerate(tables):
        rows = np.resize(
            words, (max(len(words), 2 * family.deepest_rom), 1)
        )  # Fewer would be built in logic.
        found.append(read_weights(m, platform, rows, np.array([width]), address, family, f"{name}_{index}"))
    return found


def _bits(rows: Ints, bits: int | Ints) -> NDArray[np.uint8]:
    """Returns each row as single bits, the first field's lowest first."""
    widths = np.broadcast_to(bits, rows.shape[1])
    planes = [(rows >> bit & 1).astype(np.uint8) for bit in range(widths.max())]
    return np.stack(planes, axis=2)[:, np.arange(len(planes)) < widths[:, None]]


def delay_line(m: Module, value: Value, advance: Value, length: int, family: Family, name: str) -> Value:
    """Returns what `value` was `length` advances ago, from registers or, if it is long, from a RAM."""
    if length <= LONGEST_SHIFT_REGISTER:
        for place in range(length):
            older = Signal(len(value), name=f"{name}_{place}", reset_less=True)
            with m.If(advance):
                m.d.sync += older.eq(value)
            value = older
        return value
    m.submodules[name] = memory = ram(len(value), length, family)
    write, read = memory.write_port(), memory.read_port()
    ahead = count_up(m, advance, length, f"{name}_ahead")
    behind = Signal.like(ahead, name=f"{name}_behind", init=length - 1)
    with m.If(advance):
        m.d.sync += behind.eq(ahead)
    m.d.comb += [write.addr.eq(behind), write.data.eq(value), write.en.eq(advance)]
    m.d.comb += [read.addr.eq(ahead), read.en.eq(advance)]
    return read.data
