"""The radio front end: from an ADC's pins to the core's input."""

from dataclasses import dataclass

from amaranth import Cat, ClockDomain, DomainRenamer, Module, Mux, ResetInserter, ResetSignal, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.cdc import FFSynchronizer, ResetSynchronizer
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from iqflow.boards.radio.agc import Agc, samples
from iqflow.boards.radio.agc_model import AgcParameters
from iqflow.boards.radio.async_fifo import PacketAsyncFifo
from iqflow.boards.shell.fetcher import Fetcher, countdown, transfers
from iqflow.common.integers import ceil_div
from iqflow.hw.family import Family

STAMP = data.StructLayout({"number": 32, "dropped": 32})


@dataclass(frozen=True)
class Radio:
    """The parameters of a `FrontEnd`."""

    gain: AgcParameters
    frame_samples: int
    input_bytes: int
    family: Family
    frames_in_flight: int = 16  # Between the pins and their results. More are dropped.

    @property
    def words_per_frame(self) -> int:
        """Returns the number of transfers that a frame takes at the core's input."""
        return ceil_div(2 * self.gain.code_bytes * self.frame_samples, self.input_bytes)

    @property
    def radio_cycles(self) -> int:
        """Returns the latency from the edge that takes a frame's last sample to the FIFO's write."""
        return Agc.latency + 2

    @property
    def core_cycles(self) -> int:
        """Returns the greatest latency from the FIFO's write to the core's input."""
        return 3 + Fetcher.latency(self.family)


class FrontEnd(wiring.Component):
    """An AGC, a framer and an asynchronous FIFO for the samples at `i`, which come on `radio_clk`.

    A frame is admitted only if all of it has room, and then flows on at once, word by word. Otherwise all
    of it is dropped. `stamps` has an entry for each frame that was admitted: take one with each result.
    The reset of `sync` restarts it, whether or not the radio's clock is running.
    """

    def __init__(self, radio: Radio) -> None:
        self._radio = radio
        super().__init__(
            {
                "radio_clk": In(1),
                "i": In(samples(radio.gain.bits)),
                "o": Out(transfers(8 * radio.input_bytes)),
                "stamps": Out(stream.Signature(STAMP)),
                "has_dropped": Out(1),  # On the radio's clock.
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, radio = Module(), self._radio
        m.domains.radio = domain = ClockDomain(local=True)
        m.d.comb += domain.clk.eq(self.radio_clk)
        m.submodules.radio_reset = ResetSynchronizer(ResetSignal(), domain="radio")
        # Until its clock has ticked, the writer's pointer is stale, so the reader waits in reset.
        waking = Signal(init=1)
        m.submodules.waking = FFSynchronizer(domain.rst, waking, init=1, reset_less=False)

        bits, frame_words = 8 * radio.input_bytes, radio.words_per_frame
        words = PacketAsyncFifo(bits, 1 << ceil_log2(max(2 * frame_words, 32)), frame_words, radio.family)
        stamps = PacketAsyncFifo(STAMP.size, 1 << ceil_log2(radio.frames_in_flight), 1, radio.family)
        m.submodules.words, m.submodules.stamps = map(ResetInserter(waking), (words, stamps))
        self._write(m, words, stamps)

        m.submodules.fetcher = fetcher = Fetcher(bits, frame_words, radio.family)
        wiring.connect(m, fetcher.o, wiring.flipped(self.o))
        m.d.comb += [fetcher.pending.eq(words.pending), words.fetch.eq(fetcher.fetch)]
        m.d.comb += words.enable.eq(fetcher.enable)
        m.d.comb += [fetcher.word.eq(words.word), self.stamps.payload.eq(stamps.word)]
        may_move = self.stamps.ready | ~self.stamps.valid
        m.d.comb += [stamps.fetch.eq(stamps.pending & may_move), stamps.enable.eq(may_move)]
        m.d.sync += self.stamps.valid.eq(stamps.pending | ~may_move)
        return m

    def _write(self, m: Module, words: PacketAsyncFifo, stamps: PacketAsyncFifo) -> None:
        """Adds the side on the radio's clock: the AGC, and the framer that admits or drops each frame."""
        radio, per_word = self._radio, self._radio.input_bytes // 2 // self._radio.gain.code_bytes
        m.submodules.agc = agc = DomainRenamer("radio")(Agc(radio.gain))
        m.d.radio += [agc.i.valid.eq(self.i.valid), agc.i.payload.eq(self.i.payload)]

        m.submodules.framer = DomainRenamer("radio")(framer := Module())
        is_first, was_admitted, slot = Signal(init=1), Signal(), Signal(range(per_word))
        is_last = countdown(framer, agc.o.valid, radio.frame_samples, "samples_left")
        is_admitted = Mux(is_first, words.room & stamps.room, was_admitted)
        fills_word = is_last | (slot == per_word - 1)
        stamp, opens = Signal(STAMP), agc.o.valid & is_first
        framer.d.comb += [Cat(words.claim, stamps.claim, stamps.write).eq((opens & is_admitted).replicate(3))]
        framer.d.comb += stamps.written.eq(stamp)
        framer.d.sync += words.write.eq(agc.o.valid & fills_word & is_admitted)
        with framer.If(agc.o.valid):
            framer.d.sync += [is_first.eq(is_last), was_admitted.eq(is_admitted)]
            framer.d.sync += [slot.eq(Mux(fills_word, 0, slot + 1))]
            framer.d.sync += words.written.word_select(slot, 16 * radio.gain.code_bytes).eq(agc.o.payload)
        with framer.If(opens):
            framer.d.sync += stamp.number.eq(stamp.number + 1)
            with framer.If(~is_admitted):
                framer.d.sync += [stamp.dropped.eq(stamp.dropped + 1), self.has_dropped.eq(1)]
