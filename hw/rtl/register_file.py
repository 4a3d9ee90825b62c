"""This module builds the registers from their map, with the logic that admits a load of weights."""

from functools import reduce
from operator import or_

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from iqflow.hw.plan.pipeline.design import Design
from iqflow.hw.registers import (
    ADDRESSES,
    CHECK_TAPS,
    TABLES,
    VERSION,
    Access,
    Feature,
    Register,
    hash_writes,
    registers_of,
)
from iqflow.hw.rtl.axi_lite import AxiLiteSubordinate, attach_axi_lite, axi_lite_ports
from iqflow.hw.rtl.pipeline import delay_pulse, register
from iqflow.hw.rtl.weight_ram import load_bus


class RegisterFile(wiring.Component):
    """The register file serves a design's registers on AXI4-Lite, and passes a load's writes on to its RAMs.

    A RAM is written only between `load_begin` and `load_end`, and the latter is answered only once the last
    word has reached its stage. That state, the settings and the hash outlast a reset, as the RAMs do.

    Ports:
        `s_axil_…`: the bus. SLVERR answers a write of part of a word, and whatever the map does not allow.
        A port for each register of the map that the design drives or obeys: a status's value, a counter's
            pulse, or a setting.
        `load`, `loading`: if the design is loadable, the writes to its RAMs, and whether a load is open.

    Throughput: a write in five cycles. Latency: `load` follows a write's address by three cycles.
    """

    def __init__(self, design: Design, model_sha256: str, *, is_monitor: bool = False) -> None:
        self._design, is_loadable = design, design.program.is_loadable
        features = Feature.of(loadable=is_loadable, monitor=is_monitor)
        self._registers = registers_of(features)
        self._values = dict(hash_writes(model_sha256)) | {
            ADDRESSES["features"]: VERSION << 8 | features.value,
            ADDRESSES["layout"]: design.weight_map.layout,
        }
        flows = {Access.STATUS: In(32), Access.COUNTER: In(1), Access.SETTING: Out(32)}
        ports = {
            it.name: flows[it.access] for it in self._registers if it.access in flows and it.name != "status"
        }
        if is_loadable:
            ports |= {"load": Out(load_bus(design.weight_map.bus)), "loading": Out(1)}
        super().__init__(axi_lite_ports(design.address_bits) | ports)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.bus = bus = AxiLiteSubordinate(self._design.address_bits)
        attach_axi_lite(m, self, bus)
        decoded = delay_pulse(m, bus.write, 1, "decoded")
        hits = {
            it.name: register(m, bus.is_whole & (bus.address[2:] == it.address >> 2), f"is_{it.name}")
            for it in self._registers
            if it.access.is_writable
        }
        is_setting = Cat(hits[it.name] for it in self._registers if it.access is Access.SETTING).any()
        done, is_allowed, loading = decoded, is_setting, Const(0)
        if self._design.program.is_loadable:
            done, is_loaded = self._admit_load(m, bus, decoded, hits)
            is_allowed, loading = is_allowed | is_loaded, self.loading
        m.d.sync += [bus.written.eq(done), bus.refused.eq(~is_allowed)]

        readable = [it for it in self._registers if it.access.is_readable]
        chosen = [register(m, bus.read_address[2:] == it.address >> 2, f"reads_{it.name}") for it in readable]
        values = (self._value(m, it, decoded & hits.get(it.name, 0), bus.data, loading) for it in readable)
        word = reduce(or_, (Mux(bit, value, 0) for bit, value in zip(chosen, values, strict=True)))
        m.d.comb += bus.read_data.eq(register(m, word, "read_word"))
        m.d.comb += bus.unreadable.eq(register(m, ~Cat(chosen).any(), "unreadable"))
        return m

    def _value(self, m: Module, described: Register, is_written: Value, data: Value, loading: Value) -> Value:
        """Builds one register, and returns what a read of it gives."""
        name, access, initial = (
            described.name,
            described.access,
            self._values.get(described.address, described.initial),
        )
        if access is Access.STATUS:
            return loading if name == "status" else getattr(self, name) & described.mask
        if access is Access.CONSTANT or (access is Access.LOADED and isinstance(loading, Const)):
            return Const(initial, 32)
        value = Signal(32, name=f"{name}_value", init=initial, reset_less=access is not Access.COUNTER)
        if access is Access.COUNTER:
            with m.If(delay_pulse(m, getattr(self, name), 1, f"{name}_counts")):
                m.d.sync += value.eq(value + 1)
            return value
        with m.If(is_written & (loading if access is Access.LOADED else 1)):
            m.d.sync += value.eq(data & described.mask)
        if access is Access.SETTING:
            m.d.comb += getattr(self, name).eq(value)
        return value

    def _admit_load(
        self, m: Module, bus: AxiLiteSubordinate, decoded: Value, hits: dict[str, Value]
    ) -> tuple[Value, Value]:
        """Returns the pulse that answers a write, and whether the write is a rightful part of a load."""
        design, word_address = self._design, bus.address[2:]
        loading, check = Signal(reset_less=True), Signal(32, reset_less=True)
        is_ram = register(m, bus.is_whole & word_address[TABLES.bit_length() - 1 :].any(), "is_ram")
        is_word = loading & (is_ram | hits["model_hash_high"] | hits["model_hash_low"])
        opens = hits["load_begin"] & register(m, bus.data == design.weight_map.layout, "is_layout")
        closes = hits["load_end"] & loading & register(m, bus.data == check, "is_checksum")
        is_taken = register(m, decoded & is_word, "is_taken")
        m.d.comb += [self.loading.eq(loading), self.load.eq(Cat(bus.data, word_address, is_taken & is_ram))]
        with m.If(register(m, decoded & opens, "has_opened")):
            m.d.sync += [loading.eq(1), check.eq(0)]
        with m.Elif(is_taken):
            m.d.sync += check.eq(Cat(0, check[:-1]) ^ Mux(check[-1], CHECK_TAPS, 0) ^ bus.data ^ bus.address)

        # A write takes a cycle for each stage on its way, and then a few to be read.
        settling = Signal(range(-len(design.plans) - 4, 1))
        m.d.sync += settling.eq(
            Mux(decoded & hits["load_end"], -len(design.plans) - 4, settling + settling[-1])
        )
        has_settled = delay_pulse(m, settling == -1, 1, "has_settled")
        with m.If(has_settled & closes):
            m.d.sync += loading.eq(0)
        return decoded & ~hits["load_end"] | has_settled, is_word | opens | closes
