"""This module holds the core with an AXI4-Lite port, and what keeps a load of weights out of its results."""

from typing import Any

from amaranth import Module, Mux, Signal, Value, unsigned
from amaranth.lib import data

from iqflow.hw.plan.pipeline.design import Design
from iqflow.hw.rtl.axi_lite import attach_axi_lite, axi_lite_ports
from iqflow.hw.rtl.core import Core, Ports
from iqflow.hw.rtl.fifo import CreditFifo
from iqflow.hw.rtl.flow_control import has_credit
from iqflow.hw.rtl.logits import LogitPort
from iqflow.hw.rtl.pipeline import delay_pulse
from iqflow.hw.rtl.register_file import RegisterFile


def is_void(m: Module, loading: Value, begins: Value, ends: Value, most: int) -> Value:
    """Returns whether the oldest frame on its way has met a load. At `most` so many are on their way."""
    in_flight, void = Signal(range(most + 1)), Signal(range(most + 1))
    is_any = Signal(name="is_any_void")
    m.d.sync += in_flight.eq(after := in_flight + begins - ends)
    with m.If(loading):
        m.d.sync += void.eq(after)
    with m.Elif(ends & is_any):
        m.d.sync += void.eq(void - 1)
    m.d.comb += is_any.eq(void.any())
    return loading | is_any


class RegisterCore(Core):
    """This is a core with registers, through which a loadable one also gets its weights.

    A loadable core holds each frame's logits until the last is there, and drops the frame if a load was
    open at any time since its first transfer. `m_axis_tlast` then pulses while `m_axis_tvalid` is low.

    Ports: those of a `Core`, and `s_axil_…`.

    Throughput: one frame every `design.interval` cycles. Latency: `design.latency` cycles.
    """

    def __init__(self, design: Design, model_sha256: str) -> None:
        self._model_sha256 = model_sha256
        super().__init__(design)

    def _control_ports(self) -> Ports:
        return axi_lite_ports(self._design.address_bits)

    def _control(self, m: Module, framer: Any, logits: LogitPort) -> Any:
        m.submodules.registers = registers = RegisterFile(self._design, self._model_sha256)
        attach_axi_lite(m, self, registers)
        m.d.comb += registers.frames_done.eq(self.m_axis_tvalid & self.m_axis_tready & self.m_axis_tlast)
        if not self._design.program.is_loadable:
            return super()._control(m, framer, logits)
        self._gate(m, logits, registers.loading, framer.begins)
        m.d.comb += registers.frames_dropped.eq(self.m_axis_tlast & ~self.m_axis_tvalid)
        return registers.load

    def _gate(self, m: Module, logits: LogitPort, loading: Value, begins: Value) -> None:
        design, classes = self._design, len(self._design.program.classes)
        depth = design.family.free_depth(2 * classes + 8)
        layout = data.StructLayout({"logit": 32, "last": 1, "winner": range(classes)})
        m.submodules.held_logits = words = CreditFifo(layout, depth, design.family)
        m.submodules.void_flags = flags = CreditFifo(unsigned(1), depth, design.family)
        takes = logits.tvalid & logits.tready
        ends = delay_pulse(m, takes & logits.tlast, 1, "frame_ends")
        # Each frame on its way has a word in a FIFO, a row in a line buffer, or a register of a datapath.
        most = sum(queue.depth for queue in design.queues) + 2 * depth + design.latency
        most += sum(
            stage.buffer_rows + sum(it.latency for it in stage.plan.units) + 8 for stage in design.stages
        )
        m.d.comb += [
            logits.tready.eq(has_credit(m, takes, words.freed, depth, "logit_credits")),
            words.i.valid.eq(takes),
            words.i.payload.logit.eq(logits.tdata),
            words.i.payload.last.eq(logits.tlast),
            words.i.payload.winner.eq(logits.tuser),
            flags.i.valid.eq(ends),
            flags.i.payload.eq(is_void(m, loading, begins, ends, abs(most))),
        ]
        # A frame's flag comes after its last logit, so while there is a flag there is a logit.
        is_judged, is_dropped, word = flags.o.valid, flags.o.payload, words.o.payload
        moves = is_judged & Mux(is_dropped, 1, self.m_axis_tready)
        m.d.comb += [
            words.o.ready.eq(moves),
            flags.o.ready.eq(moves & word.last),
            self.m_axis_tvalid.eq(is_judged & ~is_dropped),
            self.m_axis_tdata.eq(word.logit),
            self.m_axis_tlast.eq(is_judged & word.last),
            self.m_axis_tuser.eq(word.winner),
        ]
