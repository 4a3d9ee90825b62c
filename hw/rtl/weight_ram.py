"""This module builds a loadable core's RAMs, and the bus that writes them."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from iqflow.hw.family import Family, Storage, Wrapper
from iqflow.hw.plan.weight_map import LoadBus
from iqflow.hw.plan.weight_memory import WORD_BITS, WeightMemory, column_storage
from iqflow.hw.rtl.cells import Cells, weights_module
from iqflow.hw.rtl.pipeline import register
from iqflow.hw.rtl.vendor.ecp5_memory import weight_blocks


def load_bus(bus: LoadBus) -> data.StructLayout:
    """Returns the layout of one write. It passes from stage to stage, through a register in each."""
    return data.StructLayout({"data": WORD_BITS, "row": bus.row_bits, "ram": bus.ram_bits, "valid": 1})


def _decoded(memories: Sequence[WeightMemory]) -> data.StructLayout:
    rows, columns = max(memory.depth for memory in memories), sum(len(memory.columns) for memory in memories)
    return data.StructLayout({"data": WORD_BITS, "row": range(rows), "write": columns})


def load_port(memories: Sequence[WeightMemory]) -> dict[str, wiring.Member]:
    """Returns a component's port `load`, with a write enable for each column, if it has `memories`."""
    return {"load": In(_decoded(memories))} if memories else {}


def decode_load(m: Module, bus: Any, onward: Any, first_ram: int, memories: Sequence[WeightMemory]) -> Any:
    """Passes `bus` on a cycle later, and returns that write as a `load_port` of the RAMs from `first_ram`."""
    decoded = Signal(_decoded(memories), name="decoded")
    hits = (bus.valid & (bus.ram == first_ram + column) for column in range(len(decoded.write)))
    m.d.comb += onward.eq(register(m, Value.cast(bus), "loaded"))
    m.d.comb += [decoded.data.eq(onward.data), decoded.row.eq(onward.row)]
    m.d.comb += decoded.write.eq(register(m, Cat(hits), "writes"))
    return decoded


def share_load(m: Module, load: Any, components: Iterable[Any]) -> None:
    """Gives each component that has a port `load` its share of the write enables, in turn."""
    first = 0
    for port in (each.load for each in components if "load" in each.signature.members):
        m.d.comb += [port.data.eq(load.data), port.row.eq(load.row), port.write.eq(load.write[first:])]
        first += len(port.write)


class WeightRam(wiring.Component):
    """A weight RAM holds one of a unit's memories, and starts with the weights that it was built with.

    Ports:
        `load`: a write, with an enable for each column.
        `address`, `row`: a read.

    Throughput: one row per cycle. Latency: two cycles. A memory of one row is a register, and has none.
    """

    def __init__(self, memory: WeightMemory, family: Family) -> None:
        self._memory, self._family = memory, family
        super().__init__({**load_port([memory]), "address": In(range(memory.depth)), "row": Out(memory.bits)})

    def elaborate(self, platform: object) -> Module:
        m, memory, load, family = Module(), self._memory, self.load, self._family
        columns, held = [], register(m, self.address, "held_address")
        for index, (bits, words) in enumerate(zip(memory.columns, memory.words(), strict=True)):
            storage, enable = column_storage(memory.depth, bits, family), load.write[index]
            if memory.depth == 1:
                columns.append(Signal(bits, name=f"column{index}", init=words[0], reset_less=True))
                with m.If(enable):
                    m.d.sync += columns[-1].eq(load.data)
            elif storage is Storage.BLOCK and isinstance(platform, Cells) and Wrapper.RAM in family.wrappers:
                write = enable, load.row, load.data[:bits]
                columns.append(weight_blocks(m, platform, words, bits, write, self.address))
            else:
                attrs = {"ram_style": storage.value, "no_rw_check": 1}
                m.submodules[f"column{index}"] = ram = Memory(
                    shape=bits, depth=len(words), init=words, attrs=attrs
                )
                port, read = ram.write_port(), ram.read_port()
                m.d.comb += [port.en.eq(enable), port.addr.eq(load.row), port.data.eq(load.data)]
                # A block's slow output gets the spare cycle. In LUTs, the narrow address does.
                m.d.comb += read.addr.eq(self.address if storage is Storage.BLOCK else held)
                columns.append(register(m, read.data, "word") if storage is Storage.BLOCK else read.data)
        m.d.comb += self.row.eq(Cat(columns))
        return m


class WeightRams:
    """These are the RAMs behind a component's port `load`."""

    def __init__(
        self, m: Module, platform: object, load: Any, memories: Sequence[WeightMemory], family: Family
    ) -> None:
        self._m, self._platform, self._load, self._family, self._built = m, platform, load, family, 0
        firsts = accumulate((len(memory.columns) for memory in memories), initial=0)
        self._memories = {
            memory.name: (memory, first) for memory, first in zip(memories, firsts, strict=False)
        }

    def read(self, name: str, address: Value) -> Value:
        """Builds a copy of the memory `name`, and returns its row `address` two cycles later."""
        m, (memory, first), load = self._m, self._memories[name], self._load
        ram = weights_module(m, self._platform, WeightRam(memory, self._family), f"{name}_{self._built}")
        self._built += 1
        m.d.comb += [ram.load.data.eq(load.data), ram.load.row.eq(load.row)]
        m.d.comb += [ram.load.write.eq(load.write[first:]), ram.address.eq(address)]
        return ram.row
