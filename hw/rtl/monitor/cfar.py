"""The CFAR detector, which turns a spectrum and its noise floor into a list of signals."""

from collections.abc import Iterable

from amaranth import Array, Const, Module, Mux, Signal, Value, signed, unsigned
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from iqflow.hw.family import PORTABLE, Family
from iqflow.hw.plan.monitor.detector import AVERAGE_BITS, DETECTION_WORDS, MOST_GROUPS
from iqflow.hw.registers import BAND_FIELDS
from iqflow.hw.rtl.arithmetic import is_less
from iqflow.hw.rtl.fifo import CreditFifo
from iqflow.hw.rtl.memory import ram
from iqflow.hw.rtl.monitor.noise_floor import FLOORS, PLATEAU
from iqflow.hw.rtl.monitor.spectrometer import AVERAGES, READ_LATENCY, READ_PORT
from iqflow.hw.rtl.monitor.streams import BIN_BITS, DETECTION, LEVEL_BITS
from iqflow.hw.rtl.pipeline import delay, delay_pulse, register
from iqflow.hw.rtl.sequence import count_up
from iqflow.quant.monitor import spec
from iqflow.quant.monitor.spec import FFT_SIZE, MOST_DETECTIONS, SUBBAND_BINS, SUBBANDS

# Margins over the floor: `STRONG`, that which one bin of any detection needs, and that of a narrow one.
_FLAGS = {"strong": 1, "significant": 1, "prominent": 1}
_BIN = data.StructLayout({"index": BIN_BITS + 1, "level": LEVEL_BITS, **_FLAGS})
_GROUP = data.StructLayout({"first": BIN_BITS, "last": BIN_BITS, "peak": LEVEL_BITS, **_FLAGS})
_BAND = data.FlexibleLayout(32, {name: data.Field(unsigned(bits), low) for name, low, bits in BAND_FIELDS})


class Cfar(wiring.Component):
    """A constant-false-alarm-rate detector, which sweeps a block's averages twice.

    The first sweep groups the bins above the floor, and lists the groups that are strong enough. The second
    trims each to its occupied band, which depends on the group's peak, and drops weak lines and DC.

    A block starts with its floors on `floors`, in consecutive cycles. `highest`, its largest average, must be
    steady by then, `plateau` by the second sweep, and `read` must answer as the spectrometer's does.
    `averages` shows the first sweep, from the lowest bin up. `o` gives the detections and the `end` word.
    Its FIFO has room as long as a block's words are taken before the next block's `end` word is due.
    If it is `adjustable`, `threshold` and `ignored` are the registers of those names.

    Throughput: one block at a time. Latency: two sweeps of a cycle per bin; `cfar_plan` gives it.
    """

    def __init__(self, *, family: Family = PORTABLE, adjustable: bool = False) -> None:
        self._family, self._adjustable = family, adjustable
        settings = {
            "threshold": In(spec.THRESHOLD_BITS),
            "ignored": In(data.ArrayLayout(_BAND, spec.IGNORED_BANDS)),
        }
        super().__init__(
            {
                "floors": In(FLOORS),
                "plateau": In(PLATEAU),
                "highest": In(AVERAGE_BITS),
                "read": Out(READ_PORT),
                "averages": Out(AVERAGES),
                "o": Out(stream.Signature(DETECTION)),
                **(settings if adjustable else {}),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.grouper = grouper = _Grouper()
        m.submodules.listed = listed = CreditFifo(unsigned(_GROUP.size), MOST_GROUPS, self._family)
        m.submodules.words = words = CreditFifo(unsigned(DETECTION.size), DETECTION_WORDS, self._family)
        m.d.comb += [
            self.o.valid.eq(words.o.valid),
            self.o.payload.eq(words.o.payload),
            words.o.ready.eq(self.o.ready),
        ]

        start, trimming = Signal(), Signal()
        m.d.sync += start.eq(self.floors.valid & ~delay_pulse(m, self.floors.valid, 1, "had_floor"))
        listing_done = delay_pulse(m, grouper.done, 2, "listing_done")
        with m.If(start | listing_done):
            m.d.sync += trimming.eq(listing_done)
        valid, index, level, floor = self._sweep(m, start | listing_done, trimming)

        steps = Signal(range(spec.MOST_MARGIN_STEPS + 1), init=1)
        margins = (spec.PEAK_MARGIN + step * spec.MARGIN_STEP for step in range(spec.MOST_MARGIN_STEPS + 1))
        if self._adjustable:
            raised = Array(step * spec.MARGIN_STEP for step in range(spec.MOST_MARGIN_STEPS + 1))[steps]
            margin = register(m, register(m, Value.cast(raised), "raised") + self.threshold, "margin")
        else:
            margin = register(m, Value.cast(Array(margins)[steps]), "margin")
        excess = register(m, level - floor, "excess")
        seeking = delay_pulse(m, valid & ~trimming, 1, "seeking")
        m.d.sync += [
            grouper.i.valid.eq(seeking),
            grouper.above.eq(seeking & (excess >= spec.EDGE_MARGIN)),
        ]
        m.d.comb += [
            grouper.i.payload.index.eq(delay(m, index, 2, "index")),
            grouper.i.payload.level.eq(delay(m, level, 2, "level")),
            grouper.i.payload.strong.eq(register(m, excess >= spec.STRONG, "strong")),
            grouper.i.payload.significant.eq(register(m, excess >= margin, "significant")),
            grouper.i.payload.prominent.eq(register(m, excess >= spec.LINE_MARGIN, "prominent")),
        ]

        group, least_peak = grouper.o.payload, self._least_peak(m, start)
        m.d.sync += listed.i.valid.eq(grouper.o.valid & group.significant & (group.peak >= least_peak))
        m.d.comb += listed.i.payload.eq(register(m, Value.cast(group), "group"))

        trimmed_valid, trimmed = _trim(m, valid & trimming, index, level, listed.o)
        found = _is_signal(m, trimmed_valid, trimmed, self.ignored if self._adjustable else ())
        ending = delay_pulse(m, ~valid & delay_pulse(m, valid & trimming, 1, "was_trimming"), 4, "ending")
        self._send(m, found, _GROUP(register(m, Value.cast(trimmed), "trimmed")), ending, steps, words.i)
        return m

    def _send(
        self, m: Module, found: Value, group: data.View, ending: Value, steps: Signal, words: stream.Interface
    ) -> None:
        """Sends the first detections and the `end` word, and moves the margin by how many were `found`.

        `group` comes a cycle before `found`, and `ending` no sooner than the last `found`.
        """
        count, word = Signal(range(MOST_DETECTIONS + 2)), Signal(DETECTION, reset_less=True)
        with m.If(ending):
            m.d.sync += [word.eq(0), word.first.eq(self.plateau.first), word.last.eq(self.plateau.last)]
        with m.Else():
            m.d.sync += [word[name].eq(group[name]) for name in ("first", "last", "peak", "strong")]
        m.d.sync += word.end.eq(ending)
        ended = delay_pulse(m, ending, 1, "ended")
        m.d.comb += [words.valid.eq(found & (count < MOST_DETECTIONS) | ended), words.payload.eq(word)]

        overfull = count == MOST_DETECTIONS + 1
        with m.If(found & ~overfull):
            m.d.sync += count.eq(count + 1)
        with m.If(ended):
            m.d.sync += count.eq(0)
            with m.If(overfull & (steps != spec.MOST_MARGIN_STEPS)):
                m.d.sync += steps.eq(steps + 1)
            with m.If((count < MOST_DETECTIONS // 2) & (steps != 0)):
                m.d.sync += steps.eq(steps - 1)

    def _sweep(self, m: Module, start: Value, trimming: Value) -> tuple[Value, Value, Value, Value]:
        """Returns a valid bit, and each bin's index, smoothed level and floor. The band wraps around."""
        # `count` is the bin whose level the read completes: it starts two early, and reads one ahead.
        count = Signal(range(-2, FFT_SIZE + 1), init=FFT_SIZE)
        with m.If(start):
            m.d.sync += [count.eq(-2), self.read.bin.eq(-1), self.read.enable.eq(1)]
        with m.Elif(self.read.enable):
            m.d.sync += [count.eq(count + 1), self.read.bin.eq(self.read.bin + 1)]
            with m.If(count == FFT_SIZE - 1):
                m.d.sync += self.read.enable.eq(0)
        fetched = delay_pulse(m, count[BIN_BITS:] == 0, READ_LATENCY, "fetched")
        index = delay(m, count[: BIN_BITS + 1], READ_LATENCY, "count")

        middle = register(m, self.read.average, "middle")
        pair = register(m, self.read.average + middle, "pair")
        level = register(m, pair + register(m, pair, "lower_pair"), "level")
        m.d.comb += [self.averages.valid.eq(fetched & ~trimming), self.averages.payload.eq(middle)]

        m.submodules.floors = floors = ram(unsigned(LEVEL_BITS), SUBBANDS, self._family)
        write, read = floors.write_port(), floors.read_port()
        m.d.comb += [
            write.en.eq(self.floors.valid),
            write.addr.eq(count_up(m, self.floors.valid, SUBBANDS, "subband")),
            write.data.eq(self.floors.payload),
            read.addr.eq(index[SUBBAND_BINS.bit_length() - 1 :]),
        ]
        floor = register(m, read.data, "floor")
        return delay_pulse(m, fetched, 2, "swept"), delay(m, index, 2, "swept_index"), level, floor

    def _least_peak(self, m: Module, start: Value) -> Value:
        """Returns the level `DYNAMIC_RANGE` below the strongest peak, whose memory decays with each block."""
        strongest = Signal(LEVEL_BITS)
        decayed = register(m, strongest - spec.STRONGEST_DECAY, "decayed", signed(LEVEL_BITS + 1))
        newest = self.highest.shift_left(LEVEL_BITS - AVERAGE_BITS)
        is_stronger = register(m, newest > decayed, "is_stronger")
        with m.If(delay_pulse(m, start, 1, "started")):
            m.d.sync += strongest.eq(Mux(is_stronger, newest, decayed))
        return register(m, strongest - spec.DYNAMIC_RANGE, "least_peak", signed(LEVEL_BITS + 1))


def _trim(
    m: Module, valid: Value, index: Value, level: Value, groups: stream.Interface
) -> tuple[Value, data.View]:
    """Returns a valid bit and each group, cut to the bins within `OCCUPIED_DROP` of its peak.

    Latency: three cycles from the group's last bin.
    """
    raised = register(m, level + spec.OCCUPIED_DROP, "raised")
    valid, index = delay_pulse(m, valid, 1, "trim_valid"), register(m, index[:BIN_BITS], "trim_index")

    # Groups are at least one bin apart, which is the cycle that it takes to fetch the next.
    group, has_group, closes = Signal(_GROUP, reset_less=True), Signal(), Signal()
    m.d.comb += groups.ready.eq(closes | ~has_group)
    with m.If(groups.ready):
        m.d.sync += [group.eq(groups.payload), has_group.eq(groups.valid)]
    m.d.sync += closes.eq(valid & has_group & (index == group.last))
    opens = register(m, index == group.first, "opens")
    occupied = register(m, raised >= group.peak, "occupied")
    here = register(m, index, "here")

    trimmed, has_first = Signal(_GROUP, reset_less=True), Signal(reset_less=True)
    m.d.sync += has_first.eq(occupied | has_first & ~opens)
    m.d.sync += [trimmed[name].eq(group[name]) for name in ("peak", *_FLAGS)]
    with m.If(occupied):
        m.d.sync += trimmed.last.eq(here)
        with m.If(opens | ~has_first):
            m.d.sync += trimmed.first.eq(here)
    return delay_pulse(m, closes, 1, "closed"), trimmed


def _is_signal(m: Module, valid: Value, group: data.View, ignored: Iterable[data.View]) -> Value:
    """Returns, two cycles later, whether a `valid` group is no weak line, no remainder of DC, and wanted."""
    centre = FFT_SIZE // 2
    is_dc = register(m, (group.first >= centre - spec.DC_BINS) & (group.last <= centre + spec.DC_BINS), "dc")
    is_wide = register(m, (group.last - group.first)[:BIN_BITS], "width") > spec.LINE_BINS
    is_kept = (is_wide | register(m, group.prominent, "was_prominent")) & ~is_dc
    for band in ignored:
        is_outside = is_less(group.first, band.first) | is_less(band.last, group.last)
        is_kept &= register(m, is_outside | ~band.enable, "is_wanted")
    return delay_pulse(m, delay_pulse(m, valid, 1, "candidate") & is_kept, 1, "found")


class _Grouper(wiring.Component):
    """Joins runs of bins that are `above` the floor, over gaps of up to an eighth of the wider side.

    `i` takes a sweep in consecutive cycles, and must show the index after the last for one more.
    `o` gives a group once the next run has not joined it. `done` comes with the sweep's last group, if any.

    Throughput: one bin per cycle. Latency: four cycles from the last bin to `done`.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "i": In(stream.Signature(_BIN, always_ready=True)),
                "above": In(1),
                "o": Out(stream.Signature(_GROUP, always_ready=True)),
                "done": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        new, was_above = self.i.payload, delay_pulse(m, self.above, 1, "was_above")
        run_ends = was_above & ~self.above

        # In the cycle after a run, these describe it and the gap before it. A gap's bins count for the peak.
        run = Signal(_GROUP, reset_less=True)
        run_length = Signal(range(FFT_SIZE + 1), reset_less=True)
        gap = Signal(BIN_BITS, reset_less=True)
        peak_with_gap = Signal(LEVEL_BITS, reset_less=True)
        m.d.sync += [
            run.last.eq(new.index),
            *(run[flag].eq(new[flag] | was_above & run[flag]) for flag in _FLAGS),
            run_length.eq(Mux(was_above, run_length + 1, 1)),
        ]
        with m.If(~was_above):
            m.d.sync += run.first.eq(new.index)
        with m.If(~was_above | (new.level > run.peak)):
            m.d.sync += run.peak.eq(new.level)
        with m.If(run_ends | (new.level > peak_with_gap)):
            m.d.sync += peak_with_gap.eq(new.level)
        with m.If(~self.above):
            m.d.sync += gap.eq(Mux(was_above, Const(1), gap + 1))

        # Runs end at most every other cycle: one is for comparing, and one for updating the group.
        group, is_open = Signal(_GROUP, reset_less=True), Signal()
        length = Signal.like(run_length, name="length")
        joins = register(m, is_open & ((gap <= run_length[3:]) | (gap <= length[3:])), "joins")
        is_higher = register(m, peak_with_gap > group.peak, "is_higher")
        joined_length = register(m, new.index - group.first, "joined_length", length.shape())
        joined_peak = register(m, peak_with_gap, "joined_peak")
        ended = _GROUP(register(m, Value.cast(run), "ended"))
        ended_length = register(m, run_length, "ended_length")
        updating = delay_pulse(m, run_ends, 1, "updating")
        with m.If(updating & joins):
            m.d.sync += [
                group.last.eq(ended.last),
                *(group[flag].eq(group[flag] | ended[flag]) for flag in _FLAGS),
                length.eq(joined_length),
            ]
            with m.If(is_higher):
                m.d.sync += group.peak.eq(joined_peak)
        with m.Elif(updating):
            m.d.sync += [group.eq(ended), length.eq(ended_length), is_open.eq(1)]

        closing = delay_pulse(m, ~self.i.valid & delay_pulse(m, self.i.valid, 1, "swept"), 2, "closing")
        with m.If(closing):
            m.d.sync += is_open.eq(0)
        m.d.sync += [self.o.valid.eq(is_open & (updating & ~joins | closing)), self.done.eq(closing)]
        m.d.comb += self.o.payload.eq(register(m, Value.cast(group), "closed"))
        return m
