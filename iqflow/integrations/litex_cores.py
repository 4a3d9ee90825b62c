"""LiteX modules around a built core or monitor, with its streams as endpoints and its registers as CSRs."""

import os
from pathlib import Path
from typing import Any

from amaranth.lib.wiring import In
from litex.gen import LiteXModule
from litex.soc.interconnect import axi, stream
from litex.soc.interconnect.csr import CSRField, CSRStatus, CSRStorage
from migen import FSM, ClockSignal, If, Instance, NextState, NextValue, ResetSignal, Signal
from migen.genlib.cdc import BusSynchronizer

from iqflow.artifacts.build_dir import MONITOR_VERILOG, VERILOG, BuildFolder
from iqflow.common.errors import InputError
from iqflow.common.files import PathLike
from iqflow.hw.registers import Access, Register, registers_of
from iqflow.hw.rtl.axi_lite import PREFIX, axi_lite

_CROSSING_DEPTH = 16


class RegisterCsrs(LiteXModule):
    """A CSR for each register of the map, kept in step over the AXI4-Lite `bus`.

    Those that can be read are polled in turn, and a setting is written after it changes and after a reset.
    For a load, write each line's address to `write_address` and its value to `write_value`, while
    `write_status` is not busy.
    """

    def __init__(self, bus: Any, registers: list[Register]) -> None:
        polled, settings = [], []
        for register in (each for each in registers if each.access.is_readable):
            if register.access is Access.SETTING:
                csr = CSRStorage(32, register.initial, name=register.name, description=register.meaning)
                settings.append((register.address, csr.storage, csr.re, Signal(reset=1)))
            else:
                csr = CSRStatus(32, name=register.name, description=register.meaning)
                polled.append((register.address, csr.status))
            setattr(self, register.name, csr)
        self.write_address = CSRStorage(32, name="write_address", description="a byte address in the core")
        self.write_value = CSRStorage(32, name="write_value", description="writing this writes it there")
        fields = [CSRField("busy"), CSRField("refused", description="the last write was refused")]
        self.write_status = CSRStatus(name="write_status", fields=fields)
        own = self.write_address.storage, self.write_value.storage, self.write_value.re, Signal()
        self._poll(bus, polled)
        self._write(bus, [own, *settings])

    def _poll(self, bus: Any, polled: list[tuple[int, Any]]) -> None:
        self.reader = reader = FSM()
        for index, (address, status) in enumerate(polled):
            reader.act(
                f"ASK{index}",
                bus.ar.valid.eq(1),
                bus.ar.addr.eq(address),
                If(bus.ar.ready, NextState(f"TAKE{index}")),
            )
            reader.act(f"TAKE{index}", If(bus.r.valid, NextState(f"ASK{(index + 1) % len(polled)}")))
            self.sync += If(reader.ongoing(f"TAKE{index}") & bus.r.valid, status.eq(bus.r.data))
        self.comb += bus.r.ready.eq(1)

    def _write(self, bus: Any, sources: list[tuple[Any, Any, Any, Any]]) -> None:
        """Serves each (address, value, changed, pending), the first ones first."""
        self.writer = writer = FSM()
        choice, status = None, self.write_status.fields
        for address, value, changed, pending in sources:
            is_taken = Signal()
            self.sync += If(changed, pending.eq(1)).Elif(is_taken, pending.eq(0))
            take = [
                is_taken.eq(1),
                NextValue(bus.aw.addr, address),
                NextValue(bus.w.data, value),
                NextState("OFFER"),
            ]
            choice = If(pending, *take) if choice is None else choice.Elif(pending, *take)
        writer.act("IDLE", choice)
        # The core takes a write's address and its data in the same cycle.
        writer.act("OFFER", bus.aw.valid.eq(1), bus.w.valid.eq(1), If(bus.aw.ready, NextState("ANSWER")))
        writer.act("ANSWER", If(bus.b.valid, NextValue(status.refused, bus.b.resp != 0), NextState("IDLE")))
        self.comb += [
            bus.w.strb.eq(0xF),
            bus.b.ready.eq(1),
            status.busy.eq(sources[0][3] | ~writer.ongoing("IDLE")),
        ]


class _Built(LiteXModule):
    """A module of a build folder in the domain `sys`, between `sink` and `source`."""

    def _instantiate(
        self, platform: Any, built: BuildFolder, top: str, file: str, with_csrs: bool, **more: Any
    ) -> None:
        platform.add_source(os.fspath((built.path / file).resolve()))
        sink, source, ports = self.sink, self._results, dict(more)
        if bits := built.build.address_bits:
            self.bus = bus = axi.AXILiteInterface(data_width=32, address_width=bits)
            for name, member in axi_lite(bits).items():
                channel = name[:2] if name[0] == "a" else name[0]
                wire = getattr(getattr(bus, channel), name.removeprefix(channel))
                ports[f"{'i' if member.flow is In else 'o'}_{PREFIX}{name}"] = wire
            if with_csrs:
                self.registers = RegisterCsrs(bus, registers_of(built.build.features))
        self.specials += Instance(
            top,
            i_clk=ClockSignal(),
            i_rst=ResetSignal(),
            i_s_axis_tdata=sink.data,
            i_s_axis_tvalid=sink.valid,
            o_s_axis_tready=sink.ready,
            i_s_axis_tlast=sink.last,
            o_m_axis_tdata=source.data,
            o_m_axis_tvalid=source.valid,
            i_m_axis_tready=source.ready,
            o_m_axis_tlast=source.last,
            **ports,
        )


class Classifier(_Built):
    """The core in `folder`. `sink` takes its codes, and `source` gives a logit as `data`, and the `winner`.

    The CSR `winner` has the latest frame's class. A build with registers has them under `registers`, or,
    without `with_csrs`, on the AXI4-Lite `bus`, which the SoC may map into memory.
    """

    def __init__(self, platform: Any, folder: PathLike, *, with_csrs: bool = True) -> None:
        built = BuildFolder.open(Path(folder))
        self.sink = stream.Endpoint([("data", 8 * built.build.input_bytes)])
        self.source = self._results = source = stream.Endpoint([("data", 32), ("winner", 16)])
        self._instantiate(platform, built, built.build.top, VERILOG, with_csrs, o_m_axis_tuser=source.winner)
        self.winner = CSRStatus(16, name="winner", description="the class of the latest frame")
        self.sync += If(source.valid & source.ready & source.last, self.winner.status.eq(source.winner))


class Monitor(_Built):
    """The monitor in `folder`. `sink` takes a sample, with I in the low half.

    Its records' words leave by `source` or, `with_event_csrs`, by reading `event_word` while `event_status`
    says that there is one. Its registers are as a `Classifier`'s.
    """

    def __init__(
        self, platform: Any, folder: PathLike, *, with_csrs: bool = True, with_event_csrs: bool = True
    ) -> None:
        built = BuildFolder.open(Path(folder))
        if not built.build.monitor:
            raise InputError(f"{built.path} has no monitor; build it with --monitor")
        self.sink, self._results = stream.Endpoint([("data", 32)]), stream.Endpoint([("data", 32)])
        self._instantiate(platform, built, built.build.monitor.top, MONITOR_VERILOG, with_csrs)
        words = self._results
        if not with_event_csrs:
            self.source = words
            return
        fields = [
            CSRField("valid", description="a word is waiting"),
            CSRField("last", description="it ends a record"),
        ]
        self.event_status = CSRStatus(name="event_status", fields=fields)
        self.event_word = CSRStatus(32, name="event_word", description="the waiting word, which a read takes")
        self.comb += [
            self.event_status.fields.valid.eq(words.valid),
            self.event_status.fields.last.eq(words.last),
            self.event_word.status.eq(words.data),
            words.ready.eq(self.event_word.we),
        ]


class LimeMonitor(LiteXModule):
    """A monitor that listens to the receive path of a LimeSDR, whose stream passes through it on bare wires.

    `sink` and `source` are 64 bits on `clock_domain`: AI, AQ, BI and BQ, each 12 bits at the top of 16.
    The transceiver ignores `ready`, so each cycle with `valid` is a new sample. The monitor takes
    `channel` 0 or 1 and runs on `sys`. The CSR `samples_dropped` counts what it was too slow for.
    """

    def __init__(
        self, platform: Any, folder: PathLike, clock_domain: str = "lms_rx", channel: int = 0
    ) -> None:
        if channel not in (0, 1):
            raise InputError(f"a LimeSDR's stream has no channel {channel}; give 0 for A, or 1 for B")
        self.sink = sink = axi.AXIStreamInterface(64, clock_domain=clock_domain)
        self.source = axi.AXIStreamInterface(64, clock_domain=clock_domain)
        self.monitor = Monitor(platform, folder)
        self.crossing = crossing = stream.ClockDomainCrossing(
            [("data", 32)], clock_domain, "sys", _CROSSING_DEPTH
        )
        self.counting = counting = BusSynchronizer(32, clock_domain, "sys")
        self.samples_dropped = CSRStatus(32, name="samples_dropped", description="samples that found no room")
        self.comb += [
            sink.connect(self.source),
            crossing.source.connect(self.monitor.sink),
            self.samples_dropped.status.eq(counting.o),
        ]
        radio = getattr(self.sync, clock_domain)
        radio += [
            crossing.sink.valid.eq(sink.valid),
            crossing.sink.data.eq(sink.data[32 * channel : 32 * channel + 32]),
            If(crossing.sink.valid & ~crossing.sink.ready, counting.i.eq(counting.i + 1)),
        ]
