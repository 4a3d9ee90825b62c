"""The automatic gain control (AGC) ahead of the classifier."""

from dataclasses import replace

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed, unsigned
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from iqflow.hw.family import Family
from iqflow.hw.plan.monitor.ddc import FILTERED_BITS, LEAST_QUEUE_WORDS, agc_latency, energy_bits
from iqflow.hw.registers import AGC_GAINS
from iqflow.hw.rtl.cells import dsp_multiply
from iqflow.hw.rtl.fifo import CreditFifo
from iqflow.hw.rtl.flow_control import credit_counter
from iqflow.hw.rtl.memory import ram, read_rom
from iqflow.hw.rtl.monitor import streams
from iqflow.hw.rtl.monitor.interleaving import add_with_carry
from iqflow.hw.rtl.monitor.tables import TABLE_WRITE, read_table
from iqflow.hw.rtl.pipeline import delay, delay_pulse, fit, register
from iqflow.hw.rtl.sequence import count_up
from iqflow.quant.monitor.spec import AGC_SHIFT, MOST_CODE_RMS, MonitorSpec

_LIMB_BITS = 16  # Of the energy's accumulator, whose carries take a cycle from limb to limb.


class FrameAgc(wiring.Component):
    """A feed-forward AGC, which stores a frame while it sums its energy, and then scales all of it alike.

    - `i` takes samples at least two cycles apart. There is room for one frame, and `freed` pulses for each
      sample that has left, so the next frame can follow right behind.
    - `levels` gives each frame's energy in 1/8 octave. A frame waits until the level before it is taken.
    - `o` gives the classifier's codes, two samples in a word, through a queue of `queue_words`.
    - `table` writes the gains, if they are `loadable`.

    Throughput: one sample in two cycles. Latency: at most `latency` cycles from a frame's last sample to its
    first word.
    """

    def __init__(
        self,
        monitor: MonitorSpec,
        family: Family,
        queue_words: int = LEAST_QUEUE_WORDS,
        *,
        loadable: bool = False,
    ) -> None:
        self._loadable = loadable
        self._monitor, self._family, self._queue_words = monitor, family, queue_words
        self.latency = agc_latency(monitor, family)
        super().__init__(
            {
                "i": In(streams.samples(FILTERED_BITS)),
                "freed": Out(1),
                "o": Out(stream.Signature(streams.WORD)),
                "levels": Out(stream.Signature(streams.FRAME_LEVEL_BITS)),
                **({"table": In(TABLE_WRITE)} if loadable else {}),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, frame, multiply = Module(), self._monitor.frame, self._family.multiplier_latency
        m.submodules.buffer = buffer = ram(unsigned(2 * FILTERED_BITS), frame, self._family)
        m.submodules.queue = queue = CreditFifo(unsigned(streams.WORD.size), self._queue_words, self._family)
        write, read = buffer.write_port(), buffer.read_port()
        write_at = count_up(m, self.i.valid, frame, "write_at")
        m.d.comb += [write.en.eq(self.i.valid), write.addr.eq(write_at), write.data.eq(self.i.payload)]
        energy, is_summed = self._energy(m, platform, self.i.valid & (write_at == frame - 1))
        level, is_found = self._level(m, energy, is_summed)

        waiting, scaling, reads = Signal(), Signal(), Signal()
        read_at = count_up(m, reads, frame, "read_at")
        at_last = register(m, read_at == frame - 1, "at_last")
        samples = 2 * self._queue_words
        change = Cat(0, queue.freed) - reads
        has_room = credit_counter(
            m, start=samples - 1, limit=samples, change=change, increment=Const(0), name="room"
        )
        m.d.sync += reads.eq(scaling & has_room & ~reads)
        m.d.comb += [read.en.eq(reads), read.addr.eq(read_at)]
        with m.If(self.levels.ready):
            m.d.sync += self.levels.valid.eq(0)
        with m.If(is_found):
            m.d.sync += waiting.eq(1)
        with m.If(waiting & ~self.levels.valid):
            m.d.sync += [waiting.eq(0), scaling.eq(1), self.levels.valid.eq(1), self.levels.payload.eq(level)]
        with m.If(reads & at_last):
            m.d.sync += scaling.eq(0)

        fetched = delay_pulse(m, reads, 2, "fetched")
        code = self._code(m, platform, self._parts(m, register(m, read.data, "sample"), fetched), level)
        # A place is freed only when its sample is past the gain, which the next frame will change.
        has_i = delay_pulse(m, fetched, multiply + 6, "has_i")
        m.d.sync += self.freed.eq(has_i)
        word = Signal(32, reset_less=True)
        with m.If(has_i | self.freed):
            m.d.sync += word.eq(Cat(word[8:], code))
        m.d.sync += queue.i.valid.eq(self.freed & delay(m, read_at[0], multiply + 9, "is_odd"))
        m.d.comb += [
            queue.i.payload.eq(Cat(word, delay(m, at_last, multiply + 10, "is_last"))),
            self.o.valid.eq(queue.o.valid),
            self.o.payload.eq(queue.o.payload),
            queue.o.ready.eq(self.o.ready),
        ]
        return m

    @staticmethod
    def _parts(m: Module, sample: Value, valid: Value) -> Value:
        """Returns a sample's I one cycle after `valid`, and its Q in the next."""
        i, q = sample[:FILTERED_BITS], register(m, sample[FILTERED_BITS:], "q")
        return register(m, Mux(valid, i, q), "part", signed(FILTERED_BITS))

    def _energy(self, m: Module, platform: object, is_last: Value) -> tuple[Value, Value]:
        """Returns the sum of a frame's squares, and the pulse with which it is complete."""
        multiply, bits = self._family.multiplier_latency, energy_bits(self._monitor)
        part = self._parts(m, self.i.payload.as_value(), self.i.valid)
        square = dsp_multiply(m, platform, part, part, 2 * FILTERED_BITS, self._family)
        rest = fit(register(m, square[:-1], "square"), unsigned(bits))
        adds = delay_pulse(m, self.i.valid | delay_pulse(m, self.i.valid, 1, "has_q"), multiply + 2, "adds")
        starts = range(0, bits, _LIMB_BITS)
        is_summed = delay_pulse(m, is_last, multiply + 3 + len(starts), "is_summed")
        limbs = [Signal(min(_LIMB_BITS, bits - start), name="energy") for start in starts]
        carry: Value = Const(0)
        for limb in limbs:
            total = add_with_carry(limb, rest[: len(limb)], carry)
            with m.If(is_summed):
                m.d.sync += limb.eq(0)
            with m.Elif(adds):
                m.d.sync += limb.eq(total)
            if limb is not limbs[-1]:
                carry, rest = register(m, total[-1], "carry"), register(m, rest[len(limb) :], "square")
                adds = delay_pulse(m, adds, 1, "adds")
        return Cat(limbs), is_summed

    @staticmethod
    def _level(m: Module, energy: Value, is_summed: Value) -> tuple[Value, Value]:
        """Returns the logarithm of `energy`, by shifting up to its leading one, and a pulse just before."""
        shifted, place = Signal(len(energy), reset_less=True), Signal(range(len(energy)), reset_less=True)
        searching, level = Signal(), Signal(streams.FRAME_LEVEL_BITS, reset_less=True)
        is_found = searching & (shifted[-1] | (place == 0))
        m.d.sync += [
            shifted.eq(Mux(is_summed, energy, shifted.shift_left(1))),
            place.eq(Mux(is_summed, len(energy) - 1, place - 1)),
            searching.eq(is_summed | searching & ~is_found),
        ]
        with m.If(searching):
            m.d.sync += level.eq(Cat(shifted[-4:-1], place))
        return level, is_found

    def _code(self, m: Module, platform: object, part: Value, level: Value) -> Value:
        """Returns the byte for `part`, five cycles after the multiplier's latency."""
        monitor, most_gain = self._monitor, int(self._monitor.agc_gains.max())
        if self._loadable:
            most_gain = int(replace(monitor, code_rms=MOST_CODE_RMS).agc_gains.max())
            rows = range(AGC_GAINS, AGC_GAINS + len(monitor.agc_gains))
            gain = read_table(
                m, self.table, rows, monitor.agc_gains, most_gain.bit_length(), level[:4], "gains"
            )
        else:
            gain = read_rom(
                m, monitor.agc_gains[:, None], most_gain.bit_length(), level[:4], self._family, "gains"
            )
        product = dsp_multiply(m, platform, part, gain, FILTERED_BITS + len(gain), self._family)
        product = register(m, product[AGC_SHIFT - 1 :].as_signed(), "product")
        # No part exceeds the root of the frame's energy, which is below 2 once it is shifted.
        bits = (2 * most_gain >> AGC_SHIFT - 1).bit_length() + 1
        coarse = register(m, product >> Cat(Const(0, 2), level[6:]), "coarse", signed(bits + 3))
        halves = register(m, coarse >> level[4:6], "halves", signed(bits))
        code = register(m, (halves + (2 * monitor.zero_code + 1)).shift_right(1), "code")
        below = register(m, code < monitor.lowest_code, "below")
        above = register(m, code > monitor.highest_code, "above")
        byte = register(m, fit(code, signed(8)), "byte")
        return Mux(below, monitor.lowest_code % 256, Mux(above, monitor.highest_code % 256, byte))
