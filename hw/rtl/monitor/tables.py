"""The small tables of a loadable monitor, whose contents follow from the model."""

from amaranth import Module, Signal, Value
from amaranth.lib import data
from amaranth.lib.memory import Memory

from iqflow.quant.codes import Ints

TABLE_ROW_BITS = 6
TABLE_WRITE = data.StructLayout({"data": 32, "row": TABLE_ROW_BITS, "valid": 1})


def read_table(
    m: Module, write: data.View, rows: range, words: Ints, bits: int, address: Value, name: str
) -> Value:
    """Returns word `address` of a table one cycle later. It starts as `words`, and is written at `rows`.

    `rows` has a power of two of items, and such a step.
    """
    low, size = rows.step.bit_length() - 1, len(rows).bit_length() - 1
    mask = (1 << TABLE_ROW_BITS) - 1 & ~(len(rows) - 1 << low)
    is_written = write.valid & (write.row & mask == rows.start & mask)
    if len(rows) == 1:
        word = Signal(bits, name=name, init=int(words[0]), reset_less=True)
        with m.If(is_written):
            m.d.sync += word.eq(write.data)
        return word
    attrs = {"ram_style": "distributed", "no_rw_check": 1}
    m.submodules[name] = memory = Memory(shape=bits, depth=len(rows), init=words.tolist(), attrs=attrs)
    port, read = memory.write_port(), memory.read_port()
    m.d.comb += [port.en.eq(is_written), port.addr.eq(write.row[low : low + size]), port.data.eq(write.data)]
    m.d.comb += read.addr.eq(address)
    return read.data
