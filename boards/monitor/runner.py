"""The part of a monitor's shell that shares its clock. It is shallow, so that the monitor sets that clock."""

from amaranth import Cat, ClockSignal, Const, Instance, Module, Mux, ResetSignal, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from iqflow.boards.monitor.radio_input import RadioInput
from iqflow.boards.monitor.spec import MonitorShellSpec
from iqflow.boards.radio.agc import samples
from iqflow.boards.shell.fetcher import Fetcher, transfers
from iqflow.boards.shell.register_bridge import core_ports
from iqflow.boards.shell.runner import synchronized
from iqflow.hw.family import Family
from iqflow.hw.rtl.axi_lite import axi_lite_ports
from iqflow.hw.rtl.pipeline import delay, register
from iqflow.quant.monitor.spec import SAMPLE_BITS

_RESET_CYCLES = 6


def _handshake(bits: int) -> wiring.Signature:
    """Returns a four-phase handshake, whose `data` and `last` stay put from `offered` until `taken` falls."""
    return wiring.Signature({"offered": Out(1), "taken": In(1), "data": Out(bits), "last": Out(1)})


# Between the link and the runner. While `run` is low the monitor is in reset, and once `running` has
# followed it `uses_radio` may change. The last two come from the radio's clock.
CONTROL = wiring.Signature(
    {
        "run": Out(1),
        "uses_radio": Out(1),
        "running": In(1),
        "sample": Out(_handshake(2 * SAMPLE_BITS)),
        "word": In(_handshake(32)),
        "has_samples": In(1),
        "dropped_pairs": In(31),  # A Gray code.
    }
)


class MonitorRunner(wiring.Component):
    """Feeds the monitor with the host's samples or the radio's, and hands its records' words to the link.

    It drives the reset of `sync`, and every input of the monitor from a register.
    """

    def __init__(self, spec: MonitorShellSpec) -> None:
        self._spec = spec
        ports = {"control": In(CONTROL), "is_listening": Out(1), "has_dropped": Out(1)}
        if bits := spec.identity.radio_bits:
            ports |= {"radio_clk": In(1), "radio": In(samples(bits))}
        super().__init__(ports | axi_lite_ports(spec.address_bits))

    @staticmethod
    def radio_latency(family: Family) -> int:
        """Returns the most cycles from the write into the radio's FIFO to the monitor's input."""
        return 3 + Fetcher.latency(family)

    def elaborate(self, platform: object) -> Module:
        m, link = Module(), self.control
        run = synchronized(m, link.run, "run")
        m.d.comb += ResetSignal().eq(register(m, ~run, "core_reset"))
        m.d.comb += link.running.eq(delay(m, run, _RESET_CYCLES, "running"))

        source, words = self._samples(m, run), transfers(32).create()
        i, q = (source.payload.data.word_select(index, SAMPLE_BITS) for index in range(2))
        below = Const(0, 16 - SAMPLE_BITS)
        m.submodules.core = Instance(
            self._spec.core,
            i_clk=ClockSignal(),
            i_rst=ResetSignal(),
            i_s_axis_tdata=Cat(below, i, below, q),
            i_s_axis_tvalid=source.valid,
            o_s_axis_tready=source.ready,
            i_s_axis_tlast=source.payload.data[-1],
            o_m_axis_tdata=words.payload.data,
            o_m_axis_tvalid=words.valid,
            i_m_axis_tready=words.ready,
            o_m_axis_tlast=words.payload.last,
            **core_ports(self),
        )

        taken, held = synchronized(m, link.word.taken, "taken"), Signal(33, reset_less=True)
        m.d.comb += Cat(link.word.data, link.word.last).eq(held)
        with m.If(words.ready):
            m.d.sync += [held.eq(words.payload), link.word.offered.eq(words.valid)]
            m.d.sync += words.ready.eq(~words.valid)
        with m.Elif(taken):
            m.d.sync += link.word.offered.eq(0)
        with m.Else():
            m.d.sync += words.ready.eq(~link.word.offered)
        return m

    def _samples(self, m: Module, run: Signal) -> wiring.PureInterface:
        """Returns the stream of the chosen source's samples, each with `tlast` as its top bit."""
        spec, host = self._spec, self.control.sample
        m.submodules.fetcher = fetcher = Fetcher(2 * SAMPLE_BITS + 1, 1, spec.family)
        offered, is_waiting = synchronized(m, host.offered, "offered"), Signal()
        m.d.sync += [
            host.taken.eq(offered & (host.taken | fetcher.fetch)),
            is_waiting.eq(offered & ~host.taken & ~fetcher.fetch),
        ]
        pending, word = is_waiting, Cat(host.data, host.last)
        if bits := spec.identity.radio_bits:
            m.submodules.radio_input = radio = RadioInput(bits, spec.family)
            wiring.connect(m, wiring.flipped(self.radio), radio.i)
            uses_radio = synchronized(m, self.control.uses_radio, "uses_radio")
            m.d.comb += [
                radio.radio_clk.eq(self.radio_clk),
                radio.halt.eq(register(m, ~(run & uses_radio), "radio_halt")),
                radio.fetch.eq(fetcher.fetch),
                self.is_listening.eq(radio.is_open),
                self.has_dropped.eq(radio.has_dropped),
                self.control.has_samples.eq(radio.has_samples),
                self.control.dropped_pairs.eq(radio.dropped_pairs),
            ]
            pending, word = pending | radio.pending, Mux(uses_radio, radio.word, word)
        m.d.comb += [fetcher.pending.eq(pending), fetcher.word.eq(word)]
        return fetcher.o
