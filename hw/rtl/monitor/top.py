"""The whole spectrum monitor, behind its two AXI4-Stream ports."""

from typing import Any

from amaranth import Cat, ClockDomain, ClockSignal, DomainRenamer, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from iqflow.hw.plan.monitor.design import MonitorPlan
from iqflow.hw.plan.monitor.detector import dc_blocker_plan
from iqflow.hw.registers import TABLES
from iqflow.hw.rtl.axi_lite import attach_axi_lite, axi_lite_ports
from iqflow.hw.rtl.core import Core
from iqflow.hw.rtl.monitor import streams
from iqflow.hw.rtl.monitor.dc_blocker import DcBlocker
from iqflow.hw.rtl.monitor.ddc_bank import DdcBank
from iqflow.hw.rtl.monitor.detector import Detector
from iqflow.hw.rtl.monitor.event_queue import EventQueue
from iqflow.hw.rtl.monitor.sample_fifo import SampleFifo
from iqflow.hw.rtl.monitor.sample_input import SampleInput
from iqflow.hw.rtl.monitor.tables import TABLE_ROW_BITS, TABLE_WRITE
from iqflow.hw.rtl.monitor.tracker import Tracker
from iqflow.hw.rtl.monitor.voter import Voter
from iqflow.hw.rtl.pipeline import delay, delay_pulse, register
from iqflow.hw.rtl.register_file import RegisterFile
from iqflow.quant.monitor.spec import IGNORED_BANDS, SAMPLE_BITS


class Monitor(wiring.Component):
    """The spectrum monitor: a receiver's samples in, and records of the signals among them out.

    Ports:
        `s_axis_tdata`, `s_axis_tvalid`, `s_axis_tready`, `s_axis_tlast`: one sample, I in the low half.
        `m_axis_tdata`, `m_axis_tvalid`, `m_axis_tready`, `m_axis_tlast`: the events' records.
        `s_axil_…`: the registers, if the classifier's design has any.

    Throughput: `plan.receiver.rate` samples per clock. Latency: `plan.receiver.class_latency` cycles.

    For testbenches, `probe_NAME_moves` and `probe_NAME_word` show each stream between the blocks.
    """

    def __init__(self, plan: MonitorPlan, model_sha256: str = "0" * 64) -> None:
        self._plan, self._model_sha256 = plan, model_sha256
        ports = {
            "s_axis_tdata": In(32),
            "s_axis_tvalid": In(1),
            "s_axis_tready": Out(1),
            "s_axis_tlast": In(1),
        }
        ports |= {f"m{name[1:]}": member.flip() for name, member in ports.items()}
        super().__init__(ports | axi_lite_ports(plan.classifier.address_bits))

    def elaborate(self, platform: object) -> Module:
        m, plan = Module(), self._plan.receiver
        spec, family = plan.spec, plan.family
        m.submodules.sample_input = source = SampleInput(
            spacing=plan.spacing, credits=plan.delay_depth, family=family
        )
        m.submodules.event_queue = queue = EventQueue(family=family)
        tracker, dc_blocker = Tracker(spec, family), DcBlocker()
        design = self._plan.classifier
        loadable = design.program.is_loadable
        detector = Detector(spacing=plan.spacing, family=family, adjustable=bool(design.address_bits))
        bank = DdcBank(spec, plan.rate, family, loadable=loadable)
        delay_line = SampleFifo(streams.iq(SAMPLE_BITS), plan.delay_depth, family)
        core, voter = Core(design), Voter(spec, family, loadable=loadable)

        # The end of a recording resets these. A chain of registers spreads the reset's fan-out.
        groups: dict[str, dict[str, wiring.Component]] = {
            "tracking": {"tracker": tracker, "dc_blocker": dc_blocker, "delay_line": delay_line},
            "detecting": {"detector": detector},
            "tuning": {"ddc_bank": bank, "voter": voter},
            "classifying": {"classifier": core},
        }
        clear: Value = source.clear
        for name, members in groups.items():
            m.domains += (domain := ClockDomain(name, local=True))
            m.d.comb += [domain.clk.eq(ClockSignal()), domain.rst.eq(clear)]
            clear = register(m, clear, f"clear_after_{name}")
            for instance, component in members.items():
                m.submodules[instance] = DomainRenamer(name)(component)

        _receive(m, source.i, self, "s_axis")
        wiring.connect(m, source.o, dc_blocker.i)
        is_padding = delay(m, source.padding, dc_blocker_plan().latency, "is_padding")
        sample = register(m, Mux(is_padding, 0, dc_blocker.o.payload.as_value()), "sample")
        arrives = Signal()
        m.d.tracking += arrives.eq(dc_blocker.o.valid)
        for sink in detector.i, delay_line.i:
            m.d.comb += [sink.valid.eq(arrives), sink.payload.eq(sample)]

        wiring.connect(m, detector.o, tracker.detections)
        wiring.connect(m, tracker.orders, bank.orders)
        wiring.connect(m, delay_line.o, bank.samples)
        _send(m, bank.frames, core, "s_axis")
        _receive(m, voter.logits, core, "m_axis")
        wiring.connect(m, bank.levels, voter.levels)
        wiring.connect(m, voter.o, tracker.votes)
        if design.address_bits:
            self._add_registers(m, queue, detector, bank, core, voter)
        wiring.connect(m, tracker.events, queue.i)
        _send(m, queue.o, self, "m_axis")
        m.d.comb += [
            queue.lose.eq(tracker.lose),
            source.freed.eq(delay_line.freed),
            source.done.eq(tracker.done),
            tracker.origin.eq(source.origin),
            tracker.end.eq(source.end),
            tracker.ended.eq(delay_pulse(m, source.ended & ~source.clear, 1, "ended")),  # As `end` is late.
        ]

        probed = {
            "samples": detector.i,
            "averages": detector.averages,
            "detections": detector.o,
            "orders": tracker.orders,
            "frames": bank.frames,
            "logits": voter.logits,
            "votes": voter.o,
        }
        for name, watched in probed.items():
            word = Value.cast(watched.payload)
            m.d.comb += Signal(name=f"probe_{name}_moves").eq(watched.valid & watched.ready)
            m.d.comb += Signal(len(word), name=f"probe_{name}_word").eq(word)
        m.d.comb += Signal(name="probe_clear").eq(source.clear)
        return m

    def _add_registers(
        self, m: Module, queue: EventQueue, detector: Detector, bank: DdcBank, core: Core, voter: Voter
    ) -> None:
        design = self._plan.classifier
        m.submodules.registers = registers = RegisterFile(design, self._model_sha256, is_monitor=True)
        attach_axi_lite(m, self, registers)
        bands = (getattr(registers, f"ignore{band}") for band in range(IGNORED_BANDS))
        m.d.comb += [
            registers.events_lost.eq(queue.lost),
            detector.cfar.threshold.eq(registers.threshold),
            detector.cfar.ignored.eq(Cat(bands)),
        ]
        ends = voter.o.valid & voter.o.ready & voter.o.payload.last
        if not design.program.is_loadable:
            m.d.comb += registers.frames_done.eq(ends)
            return
        load, table = registers.load, Signal(TABLE_WRITE, reset_less=True)
        is_table = load.valid & (load.ram == 0) & (load.row[TABLE_ROW_BITS:] == TABLES >> TABLE_ROW_BITS)
        m.d.sync += [table.data.eq(load.data), table.row.eq(load.row), table.valid.eq(is_table)]
        is_offered = bank.levels.valid  # It rises as the gain control begins to scale a frame.
        m.d.comb += [
            core.load.eq(load),
            bank.agc.table.eq(table),
            voter.table.eq(table),
            voter.loading.eq(registers.loading),
            voter.begins.eq(is_offered & ~delay_pulse(m, is_offered, 1, "was_offered")),
            registers.frames_done.eq(ends & ~voter.is_void),
            registers.frames_dropped.eq(ends & voter.is_void),
        ]


def _wires(owner: wiring.Component, prefix: str) -> list[Signal]:
    return [getattr(owner, f"{prefix}_t{name}") for name in ("data", "last", "valid", "ready")]


def _send(m: Module, words: Any, owner: wiring.Component, prefix: str) -> None:
    """Drives the AXI4-Stream wires of `owner` that begin with `prefix` from a stream of words."""
    data, last, valid, ready = _wires(owner, prefix)
    m.d.comb += [data.eq(words.payload.data), last.eq(words.payload.last)]
    m.d.comb += [valid.eq(words.valid), words.ready.eq(ready)]


def _receive(m: Module, words: Any, owner: wiring.Component, prefix: str) -> None:
    """Drives a stream of words from the AXI4-Stream wires of `owner` that begin with `prefix`."""
    data, last, valid, ready = _wires(owner, prefix)
    m.d.comb += [words.payload.data.eq(data), words.payload.last.eq(last)]
    m.d.comb += [words.valid.eq(valid), ready.eq(words.ready)]
