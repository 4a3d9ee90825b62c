"""The automatic gain control (AGC) in hardware. It takes no DSP blocks, as the core may need them all."""

from amaranth import Array, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from iqflow.boards.radio.agc_model import (
    COARSE_BITS,
    FRACTION_BITS,
    GUARD_BITS,
    MANTISSA_BITS,
    TARGET_POWER,
    AgcParameters,
)
from iqflow.hw.rtl.pipeline import register


def samples(bits: int) -> stream.Signature:
    """Returns the signature of a stream of I and Q. It has no `ready`, as an ADC cannot be stalled."""
    return stream.Signature(data.ArrayLayout(signed(bits), 2), always_ready=True)


class Agc(wiring.Component):
    """A log-domain feedback AGC that equals `control_gain`, whatever gaps the input has.

    Throughput: one sample per cycle. Latency: three cycles.
    """

    latency = 3

    def __init__(self, gain: AgcParameters) -> None:
        self._gain = gain
        super().__init__({"i": In(samples(gain.bits)), "o": Out(samples(8 * gain.code_bytes))})

    def elaborate(self, platform: object) -> Module:
        m, gain = Module(), self._gain
        level = Signal(range(gain.highest_level + 1), init=gain.highest_level)
        mantissa = register(m, level[FRACTION_BITS - MANTISSA_BITS : FRACTION_BITS], "mantissa")
        coarse = [
            register(m, self._shift(x, level[FRACTION_BITS:]), "coarse", signed(COARSE_BITS))
            for x in self.i.payload
        ]
        fine = [register(m, _scale(x, mantissa), "fine", signed(10)) for x in coarse]
        codes = [register(m, _clip(x, -gain.limit, gain.limit), "code", signed(8)) for x in fine]
        m.d.comb += [
            out.eq(code.shift_left(gain.spare_bits) + gain.zero)
            for out, code in zip(self.o.payload, codes, strict=True)
        ]
        valid = Signal(self.latency)
        m.d.sync += valid.eq(valid << 1 | self.i.valid)
        m.d.comb += self.o.valid.eq(valid[-1])

        # The loop's delay is counted in samples, not cycles, so corrections queue until their sample's turn.
        table = Array(Const(power, range(max(gain.powers) + 1)) for power in gain.powers)
        i_power, q_power = (table[abs(code)[gain.table_shift : 7]] for code in codes)
        error = Signal(range(TARGET_POWER - 2 * max(gain.powers), TARGET_POWER + 1))
        m.d.comb += error.eq(TARGET_POWER - i_power - q_power)
        queue = Array(Signal(error.shape(), name=f"error{place}") for place in range(self.latency + 1))
        write_at, read_at = Signal(range(len(queue))), Signal(range(len(queue)))
        with m.If(self.o.valid):
            m.d.sync += [queue[write_at].eq(error), write_at.eq(write_at + 1)]
        with m.If(self.i.valid):
            m.d.sync += [
                level.eq(_clip(level + queue[read_at], 0, gain.highest_level)),
                read_at.eq(read_at + 1),
            ]
        return m

    def _shift(self, value: Value, octaves: Value) -> Value:
        """Returns `value` shifted by the gain's whole octaves, and saturated."""
        shifted = (value << octaves).shift_left(self._gain.lowest_shift)
        sign, above = shifted[-1], shifted[COARSE_BITS - 1 :]
        return Mux(
            above.all() | ~above.any(), shifted, Mux(sign, -1 << COARSE_BITS - 1, ~(-1 << COARSE_BITS - 1))
        )


def _scale(coarse: Value, mantissa: Value) -> Value:
    """Returns `coarse` × 1.`mantissa`, rounded. It is a sum, as Yosys would give a product a DSP block."""
    dropped_bits = MANTISSA_BITS + GUARD_BITS
    total = coarse.shift_left(MANTISSA_BITS) + (1 << dropped_bits - 1)
    for place, bit in enumerate(mantissa):
        total += Mux(bit, coarse, 0).shift_left(place)
    return total.shift_right(dropped_bits)


def _clip(value: Value, low: int, high: int) -> Value:
    return Mux(value < low, low, Mux(value > high, high, value))
