"""This module holds the components that multiply by factors from RAM: the scalers and the residual adder."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from amaranth import Array, Cat, Const, Module, Mux, Shape, Value, signed
from amaranth.lib.wiring import In

from iqflow.hw.plan.pipeline.links import DownsizerSpec
from iqflow.hw.plan.pipeline.loadable import LoadedAddUnit, LoadedAffineUnit, LoadedGain, LoadedScaleUnit
from iqflow.hw.plan.weight_memory import READ_LATENCY
from iqflow.hw.plan.widths import signed_bits
from iqflow.hw.rtl.arithmetic import is_less, partial_products, tree
from iqflow.hw.rtl.pipeline import delay, delay_pulse, fit, pack, register, shape_of, words
from iqflow.hw.rtl.sequence import count_up
from iqflow.hw.rtl.side_input import read_side_input
from iqflow.hw.rtl.unit import DatapathComponent
from iqflow.hw.rtl.weight_ram import WeightRams


class LoadedScaler(DatapathComponent[LoadedScaleUnit]):
    """The loadable scaler multiplies, adds an offset, shifts, rounds and clamps, by each channel's setting.

    Ports:
        `i`: chunks.
        `o`: their codes.

    Throughput: one chunk per cycle. Latency: `unit.latency` cycles.
    """

    def elaborate(self, platform: object) -> Module:
        m, unit, form, shape = Module(), self.unit, self.unit.form, shape_of(self.unit.out)
        rams = WeightRams(m, platform, self.load, unit.memories, unit.family)
        chunk = count_up(m, self.i.valid, unit.chunks, "chunk")
        values = [delay(m, value, READ_LATENCY, "value") for value in self.i.payload]
        if form.gain_bits:
            gains = [gain for (gain,) in _by_lane(rams.read("gains", chunk), [form.gain_bits])]
            values = _products(m, platform, unit.gain, values, gains, form.sum_bits)
        settings = _by_lane(rams.read("offsets", delay(m, chunk, unit.gain.latency, "chunk")), unit.rest_bits)
        waiting = [
            (
                offset.as_signed(),
                delay(m, choice, 2, "choice"),
                delay(m, ties_to_even, 2, "ties_to_even"),
                *(delay(m, end.as_signed() if shape.signed else end, 3, "end") for end in ends),
            )
            for offset, choice, ties_to_even, *ends in settings
        ]
        codes = []
        for index, value in enumerate(values):
            offset, *rest = waiting[index % unit.lanes]
            total = register(m, value.shift_left(form.left_shift) + offset, "sum", signed(form.sum_bits))
            codes.append(self._code(m, total, *rest))
        m.d.comb += self.o.payload.eq(pack(codes, shape))
        m.d.comb += self.o.valid.eq(delay_pulse(m, self.i.valid, unit.latency, "valid"))
        return m

    def _code(self, m: Module, total: Value, choice: Value, to_even: Value, low: Value, high: Value) -> Value:
        """Returns the code four cycles later. The choices come one cycle after `total`, and the ends two."""
        form, shape = self.unit.form, shape_of(self.unit.out)
        bits = signed_bits(*self.unit.out.span)
        held, options = register(m, total, "held_sum"), []
        for shift, tie_bits in zip(form.shifts, form.tie_bits, strict=True):
            upper = total[shift + bits - 1 :]
            is_beyond = register(m, upper.any() & ~upper.all(), "is_beyond")
            is_tie = register(m, ~total[shift - tie_bits : shift].any(), "is_tie")
            options.append(Cat(held[shift] & ~(is_tie & to_even), held[shift + 1 : shift + bits], is_beyond))
        options += options[-1:] * ((1 << len(choice)) - len(options))
        chosen, is_negative = (
            register(m, Array(options)[choice], "chosen"),
            register(m, held[-1], "is_negative"),
        )
        whole, is_beyond = chosen[:-1].as_signed(), chosen[-1]
        below = register(m, Mux(is_beyond, is_negative, is_less(whole, low)), "below")
        above = register(m, Mux(is_beyond, ~is_negative, is_less(high, whole)), "above")
        low, high, whole = (register(m, it, "end", shape) for it in (low, high, whole))
        return register(m, Mux(below, low, Mux(above, high, whole)), "code", shape)


class LoadedAffine(DatapathComponent[LoadedAffineUnit]):
    """This component applies each channel's gain and offset.

    Ports:
        `i`: chunks.
        `o`: their results.

    Throughput: one chunk per cycle. Latency: `unit.latency` cycles.
    """

    def elaborate(self, platform: object) -> Module:
        m, unit, shape = Module(), self.unit, shape_of(self.unit.out)
        rams = WeightRams(m, platform, self.load, unit.memories, unit.family)
        chunk = count_up(m, self.i.valid, unit.chunks, "chunk")
        gains = [gain for (gain,) in _by_lane(rams.read("gains", chunk), [unit.gain.bits])]
        values = [delay(m, value, READ_LATENCY, "value") for value in self.i.payload]
        total = signed(shape.width + unit.fraction_bits)
        values = _products(m, platform, unit.gain, values, gains, total.width)
        for memory in unit.memories[1:]:
            row = rams.read(memory.name, delay(m, chunk, unit.gain.latency, "chunk"))
            offsets = _by_lane(row, [memory.bits // unit.lanes]) * unit.positions
            values = [
                register(m, value + offset.as_signed(), "sum", total)[unit.fraction_bits :]
                for value, (offset,) in zip(values, offsets, strict=True)
            ]
        m.d.comb += self.o.payload.eq(pack(values, shape))
        m.d.comb += self.o.valid.eq(delay_pulse(m, self.i.valid, unit.latency, "valid"))
        return m


class LoadedAdder(DatapathComponent[LoadedAddUnit]):
    """The loadable adder adds a second stream to each chunk, each side times its channel's gain.

    Ports:
        `i`: the stage's own chunks.
        `other`: words from the second stream's FIFO, which must be valid when `i` needs them.
        `o`: the sums.

    Throughput: one chunk per cycle. Latency: `unit.latency` cycles.
    """

    def __init__(self, unit: LoadedAddUnit, downsizer: DownsizerSpec) -> None:
        self._downsizer = downsizer
        super().__init__(unit, other=In(words(shape_of(unit.other.codes), downsizer.width)))

    def elaborate(self, platform: object) -> Module:
        m, unit, shape = Module(), self.unit, shape_of(self.unit.out)
        lead = max(unit.other.latency, READ_LATENCY)
        theirs, _ = read_side_input(m, unit.other, self.other, self._downsizer, self.i.valid, unit.family)
        sides = (
            [delay(m, value, lead, "ours") for value in self.i.payload],
            [delay(m, value, lead - unit.other.latency, "theirs") for value in theirs[: unit.width]],
        )
        chunk = delay(m, count_up(m, self.i.valid, unit.chunks, "chunk"), lead - READ_LATENCY, "chunk")
        row = WeightRams(m, platform, self.load, unit.memories, unit.family).read("gains", chunk)
        factors = zip(*_by_lane(row, [gain.bits for gain in unit.gains]), strict=True)
        terms = [
            [
                delay(m, product, unit.latency - lead - 1 - gain.latency, "product")
                for product in _products(m, platform, gain, values, gains, shape.width)
            ]
            for gain, values, gains in zip(unit.gains, sides, factors, strict=True)
        ]
        sums = [register(m, a + b, "sum", shape) for a, b in zip(*terms, strict=True)]
        m.d.comb += self.o.payload.eq(pack(sums, shape))
        m.d.comb += self.o.valid.eq(delay_pulse(m, self.i.valid, unit.latency, "valid"))
        return m


def _by_lane(row: Value, bits: Sequence[int]) -> list[list[Value]]:
    """Returns each lane's fields of a row."""
    places = list(pairwise(accumulate(bits, initial=0)))
    return [
        [row[lane + start : lane + stop] for start, stop in places] for lane in range(0, len(row), sum(bits))
    ]


def _products(
    m: Module,
    platform: object,
    gain: LoadedGain,
    values: Sequence[Value],
    factors: Sequence[Value],
    bits: int,
) -> list[Value]:
    """Returns each value times its lane's factor, wrapped around in `bits`, `gain.latency` cycles later."""
    products = []
    for index, value in enumerate(values):
        factor = factors[index % len(factors)].as_signed()
        if gain.tiles:
            terms = partial_products(m, platform, (value, gain.codes.span), (factor, gain.span), gain.family)
            products.append(tree(m, terms, bits))
        else:
            flipped = fit(value, Shape(bits)) ^ factor[-1].replicate(bits)
            products.append(register(m, flipped + Cat(factor[-1], Const(0, 1)), "signed", signed(bits)))
    return products
