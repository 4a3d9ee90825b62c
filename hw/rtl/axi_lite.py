"""This module holds the AXI4-Lite subordinate, which turns the five channels into plain reads and writes."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from iqflow.hw.rtl.pipeline import delay_pulse

PREFIX = "s_axil_"
OKAY, SLVERR = 0, 2
ANSWER_LATENCY = 2  # From `read_address` to `read_data`.


def axi_lite(address_bits: int) -> dict[str, wiring.Member]:
    """Returns a subordinate's ports, without their prefix."""
    return {
        **{"awaddr": In(address_bits), "awvalid": In(1), "awready": Out(1)},
        **{"wdata": In(32), "wstrb": In(4), "wvalid": In(1), "wready": Out(1)},
        **{"bresp": Out(2), "bvalid": Out(1), "bready": In(1)},
        **{"araddr": In(address_bits), "arvalid": In(1), "arready": Out(1)},
        **{"rdata": Out(32), "rresp": Out(2), "rvalid": Out(1), "rready": In(1)},
    }


def axi_lite_ports(address_bits: int) -> dict[str, wiring.Member]:
    """Returns the ports as a core has them, or none if there are no `address_bits`."""
    return {PREFIX + name: member for name, member in axi_lite(address_bits).items() if address_bits}


def attach_axi_lite(m: Module, outer: Any, inner: Any) -> None:
    """Connects a component's `axi_lite_ports` to those of a part of it."""
    for name, member in axi_lite_ports(1).items():
        ours, theirs = getattr(outer, name), getattr(inner, name)
        m.d.comb += theirs.eq(ours) if member.flow is In else ours.eq(theirs)


class AxiLiteSubordinate(wiring.Component):
    """The subordinate serves one write and one read at a time. Every output is a register.

    Ports:
        `s_axil_…`: the bus.
        `write`: pulses for each write. `address`, `data` and `is_whole`, which is all four strobes, hold
            until `written` answers it with a pulse, in a later cycle. With `refused` that is SLVERR.
        `read_address`: holds for each read. `read_data` and `unreadable` follow `ANSWER_LATENCY` later.

    Throughput: a write in three cycles more than its answer takes, and a read in five. Latency: the same.
    """

    def __init__(self, address_bits: int) -> None:
        writing = {"write": Out(1), "address": Out(address_bits), "data": Out(32), "is_whole": Out(1)}
        reading = {"read_address": Out(address_bits), "read_data": In(32), "unreadable": In(1)}
        super().__init__(
            axi_lite_ports(address_bits) | writing | {"written": In(1), "refused": In(1)} | reading
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        is_writing, is_reading = Signal(), Signal()
        writes, reads = (
            self.s_axil_awvalid & self.s_axil_wvalid & ~is_writing,
            self.s_axil_arvalid & ~is_reading,
        )
        held = {
            name: Signal(len(getattr(self, name)), name=f"held_{name}", reset_less=True) for name in _HELD
        }
        m.d.comb += [getattr(self, name).eq(signal) for name, signal in held.items()]

        m.d.comb += [self.s_axil_awready.eq(self.write), self.s_axil_wready.eq(self.write)]
        m.d.sync += self.write.eq(writes)
        with m.If(~is_writing):
            m.d.sync += [is_writing.eq(writes), held["is_whole"].eq(self.s_axil_wstrb.all())]
            m.d.sync += [held["address"].eq(self.s_axil_awaddr), held["data"].eq(self.s_axil_wdata)]
        with m.If(self.written):
            m.d.sync += [self.s_axil_bvalid.eq(1), self.s_axil_bresp.eq(Mux(self.refused, SLVERR, OKAY))]
        with m.If(self.s_axil_bvalid & self.s_axil_bready):
            m.d.sync += [self.s_axil_bvalid.eq(0), is_writing.eq(0)]

        m.d.sync += self.s_axil_arready.eq(reads)
        with m.If(~is_reading):
            m.d.sync += [is_reading.eq(reads), held["read_address"].eq(self.s_axil_araddr)]
        with m.If(delay_pulse(m, self.s_axil_arready, ANSWER_LATENCY, "answered")):
            m.d.sync += [self.s_axil_rvalid.eq(1), self.s_axil_rresp.eq(Mux(self.unreadable, SLVERR, OKAY))]
            m.d.sync += held["s_axil_rdata"].eq(self.read_data)
        with m.If(self.s_axil_rvalid & self.s_axil_rready):
            m.d.sync += [self.s_axil_rvalid.eq(0), is_reading.eq(0)]
        return m


_HELD = "address", "data", "is_whole", "read_address", "s_axil_rdata"
