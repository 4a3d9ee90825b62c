"""The part of the shell that shares the core's clock. It is shallow, so that the core sets that clock."""

from enum import IntEnum

from amaranth import Cat, ClockSignal, Instance, Module, Mux, ResetSignal, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from iqflow.boards.radio.agc import samples
from iqflow.boards.radio.front_end import STAMP, FrontEnd
from iqflow.boards.shell.fetcher import Fetcher, countdown, transfers
from iqflow.boards.shell.register_bridge import core_ports
from iqflow.boards.shell.spec import SIGNATURE_TAPS, ShellSpec
from iqflow.hw.rtl.axi_lite import axi_lite_ports
from iqflow.hw.rtl.fifo import CreditFifo
from iqflow.hw.rtl.pipeline import delay, delay_pulse, register

_RESET_CYCLES = 6


class RunnerMode(IntEnum):
    """Where the core's input comes from: the self-test's frames, the host's frame, or the radio."""

    SELF_TEST = 0
    FRAME = 1
    RADIO = 2


def control(spec: ShellSpec) -> wiring.Signature:
    """Returns the signature between the link and the runner, a CDC of levels and four-phase handshakes.

    While `run` is low the core is in reset, and once `running` has followed it the `job` may change.
    A `logit` stays put from `offered` until `taken`, the stamp until `wanted` falls, and the self-test's
    figures from `tested` on. The frame's bytes are written on the link's clock.
    """
    return wiring.Signature(
        {
            "store": Out(1),
            "address": Out(range(spec.words_per_frame * spec.input_bytes)),
            "byte": Out(8),
            "run": Out(1),
            "job": Out(RunnerMode),
            "running": In(1),
            "offered": In(1),
            "taken": Out(1),
            "logit": In(32),
            "is_last": In(1),
            "wanted": Out(1),  # The radio's next result.
            "stamp": In(STAMP),
            "tested": In(1),
            "passed": In(1),
            "cycles": In(32),
            "interval": In(32),
        }
    )


class Runner(wiring.Component):
    """Feeds the core with the host's frame, the stored frames or the radio's, and holds what comes out.

    It drives the reset of `sync`.
    """

    def __init__(self, spec: ShellSpec) -> None:
        self._spec = spec
        ports = {"control": In(control(spec)), "winner": Out(4), "has_dropped": Out(1)}
        if spec.radio:
            ports |= {"radio_clk": In(1), "radio": In(samples(spec.radio.gain.bits))}
        super().__init__(ports | axi_lite_ports(spec.address_bits))

    def elaborate(self, platform: object) -> Module:
        m, spec, link = Module(), self._spec, self.control
        run = synchronized(m, link.run, "run")
        m.d.comb += ResetSignal().eq(register(m, ~run, "core_reset"))
        m.d.comb += link.running.eq(delay(m, run, _RESET_CYCLES, "running"))

        source, results = transfers(8 * spec.input_bytes).create(), transfers(32).create()
        winner = Signal(16)
        m.submodules.core = Instance(
            spec.core,
            i_clk=ClockSignal(),
            i_rst=ResetSignal(),
            i_s_axis_tdata=source.payload.data,
            i_s_axis_tvalid=source.valid,
            o_s_axis_tready=source.ready,
            i_s_axis_tlast=source.payload.last,
            o_m_axis_tdata=results.payload.data,
            o_m_axis_tvalid=results.valid,
            i_m_axis_tready=results.ready,
            o_m_axis_tlast=results.payload.last,
            o_m_axis_tuser=winner,
            **core_ports(self),
        )
        winner = winner[: (spec.identity.classes - 1).bit_length()]
        with m.If(results.valid & results.payload.last):
            m.d.sync += self.winner.eq(winner)
        self._check_signature(m, results, winner)
        stored = self._stored_frames(m)
        if spec.radio:
            m.submodules.front_end = front_end = FrontEnd(spec.radio)
            wiring.connect(m, wiring.flipped(self.radio), front_end.i)
            m.d.comb += front_end.radio_clk.eq(self.radio_clk)
            with m.If(link.job == RunnerMode.RADIO):
                wiring.connect(m, front_end.o, wiring.flipped(source))
                m.d.comb += self.has_dropped.eq(front_end.has_dropped)
            with m.Else():
                wiring.connect(m, stored, wiring.flipped(source))
            results = self._capture_result(m, results, front_end.stamps)
        else:
            wiring.connect(m, stored, wiring.flipped(source))

        taken = synchronized(m, link.taken, "taken")
        m.d.sync += [
            link.offered.eq(results.valid & ~taken),
            results.ready.eq(taken & link.offered | (link.job == RunnerMode.SELF_TEST)),
        ]
        m.d.comb += [link.logit.eq(results.payload.data), link.is_last.eq(results.payload.last)]
        return m

    def _stored_frames(self, m: Module) -> wiring.PureInterface:
        """Returns the stream of stored frames. One RAM holds the host's frame and the self-test's loop."""
        spec, link, test = self._spec, self.control, self._spec.self_test
        bits, first = 8 * spec.input_bytes, spec.words_per_frame
        init = [0] * first + test.words
        m.submodules.frames = ram = Memory(
            shape=bits, depth=len(init), init=init, attrs={"ram_style": "block"}
        )
        write, read = ram.write_port(domain="link", granularity=8), ram.read_port()
        if spec.input_bytes & spec.input_bytes - 1:
            word, lane = link.address // spec.input_bytes, (link.address % spec.input_bytes)
        else:
            lane_bits = spec.input_bytes.bit_length() - 1
            word, lane = link.address[lane_bits:], link.address[:lane_bits]
        m.d.comb += [write.addr.eq(word), write.en.eq(link.store << lane)]
        m.d.comb += write.data.eq(link.byte.replicate(spec.input_bytes))

        m.submodules.fetcher = fetcher = Fetcher(bits, first, spec.family)
        m.d.comb += [read.en.eq(fetcher.enable), fetcher.word.eq(read.data)]
        is_test, has_begun, ends_frame = (
            link.job == RunnerMode.SELF_TEST,
            Signal(),
            fetcher.fetch & fetcher.last,
        )
        is_last_frame = countdown(m, ends_frame, test.frames, "frames_left") | ~is_test
        with m.If(~has_begun):
            m.d.sync += [has_begun.eq(1), fetcher.pending.eq(1), read.addr.eq(Mux(is_test, first, 0))]
        with m.Elif(fetcher.fetch):
            m.d.sync += read.addr.eq(Mux(read.addr == len(init) - 1, first, read.addr + 1))
            m.d.sync += fetcher.pending.eq(~(fetcher.last & is_last_frame))
        return fetcher.o

    def _check_signature(self, m: Module, results: wiring.PureInterface, winner: Value) -> None:
        """Adds the self-test's signature register (a MISR), which is far smaller than the right results."""
        link, test = self.control, self._spec.self_test
        signature, is_last = Signal(32), results.payload.last
        with m.If(results.valid):
            feedback = Cat(0, signature[:-1]) ^ Mux(signature[-1], SIGNATURE_TAPS, 0)
            m.d.sync += signature.eq(feedback ^ results.payload.data ^ Mux(is_last, winner, 0))

        # The top bit is the watchdog.
        cycles = Signal(test.most_cycles.bit_length() + 1)
        interval = Signal(len(cycles) - 1)
        has_ended = delay_pulse(m, results.valid & is_last, 1, "has_ended")
        is_last_result = countdown(m, has_ended, test.frames, "results_left")
        with m.If(~link.tested):
            m.d.sync += [cycles.eq(cycles + 1), link.tested.eq(has_ended & is_last_result | cycles[-1])]
            with m.If(is_last_result):
                m.d.sync += interval.eq(interval + 1)
        m.d.comb += [link.cycles.eq(cycles), link.interval.eq(interval)]
        m.d.comb += link.passed.eq((signature == test.signature) & ~cycles[-1])

    def _capture_result(
        self, m: Module, results: wiring.PureInterface, stamps: wiring.PureInterface
    ) -> wiring.PureInterface:
        """Returns the one result that the link asks for, from a FIFO, as a radio's core must never stall."""
        spec, link = self._spec, self.control
        depth = spec.family.free_depth(max(spec.identity.classes, 2))
        m.submodules.kept = kept = CreditFifo(results.payload.shape(), depth, spec.family)
        wanted = synchronized(m, link.wanted, "wanted")
        is_first, is_keeping, has_kept = Signal(init=1), Signal(), Signal()
        m.d.comb += results.ready.eq(1)
        m.d.sync += kept.i.payload.eq(results.payload)
        valid, is_last = delay_pulse(m, results.valid, 1, "result_valid"), kept.i.payload.last
        with m.If(results.valid):
            m.d.sync += is_first.eq(results.payload.last)
            with m.If(is_first):
                m.d.sync += [is_keeping.eq(wanted & ~has_kept), has_kept.eq(1)]
        with m.If(~wanted):
            m.d.sync += has_kept.eq(0)
        m.d.comb += kept.i.valid.eq(valid & (is_keeping | (link.job == RunnerMode.FRAME)))
        # A loadable core shows a frame that it drops by a pulse of `tlast` alone.
        m.d.sync += stamps.ready.eq(is_last if spec.is_loadable else valid & is_last)
        with m.If(delay_pulse(m, valid & is_last & is_keeping, 1, "stamping")):
            m.d.sync += link.stamp.eq(stamps.payload)
        return kept.o


def synchronized(m: Module, level: Value, name: str) -> Signal:
    """Returns `level` from another clock domain, after a two-flop synchronizer."""
    seen = Signal(name=f"{name}_seen")
    m.submodules[f"{name}_crossing"] = FFSynchronizer(level, seen)
    return seen
