"""The constants, tables and records that define the spectrum monitor, for its golden model and its RTL.

The monitor decides once per block of `BLOCK` samples, so its events do not depend on when samples arrive.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from iqflow.common.integers import ceil_div
from iqflow.quant.codes import Ints

SAMPLE_BITS = 12
FFT_SIZE = 1024
FFTS_PER_BLOCK = 4
BLOCK = FFT_SIZE * FFTS_PER_BLOCK
LONGEST_FRAME = BLOCK // 4
MOST_SIGNALS, MOST_SLOT_BLOCKS = 16, 8

DC_SHIFT = 14  # The DC blocker's time constant is 2^14 samples.

WINDOW_BITS, WINDOW_SHIFT = 12, 10
TWIDDLE_BITS = 16
RADIX4_SHIFTS = (0, 0, 2, 2, 2)  # With the window, these keep any input within 18 bits at every multiplier.

# The detector's levels are in 1/64 of an octave of power.
DB = 21
SUBBAND_BINS = 16
SUBBANDS = FFT_SIZE // SUBBAND_BINS
FLOOR_WINDOW = 24  # In subbands. Anything wider than 3/8 of the band counts as noise floor.
EDGE_MARGIN = 7 * DB // 2  # Over the floor, for a bin to be part of a detection.
PEAK_MARGIN = 6 * DB  # Over the floor, for one bin of it.
THRESHOLD_BITS, IGNORED_BANDS = 10, 4  # Of the registers that replace that margin, and that blank bands.
MARGIN_STEP, MOST_MARGIN_STEPS = 2 * DB, 15
MOST_DETECTIONS = 32
LEAST_FLOOR = 256  # Noise of about one code. Below that, a converter's error is spurs rather than noise.
LINE_BINS, LINE_MARGIN = 5, 17 * DB  # A detection so narrow needs this margin, as most lines are spurs.
DC_BINS = 4  # A detection within so many bins of 0 Hz is what the DC blocker has left.
DYNAMIC_RANGE = 48 * DB  # Further below the strongest peak lie a receiver's own images and harmonics.
STRONGEST_DECAY = DB
OCCUPIED_DROP = 20 * DB  # Below a detection's peak, at the edges of its occupied band.
PLATEAU_DROP = 6 * DB  # Below the floor's highest subband, at the edges of the wideband track.
WIDE_BINS = 32  # A signal that fills a receiver's passband reaches further than this on both sides of 0 Hz.

NCO_STEPS, NCO_AMPLITUDE = BLOCK, 511  # A block is a whole number of turns at any frequency.
MIXER_SHIFT = 5
CIC_STAGES = 4
MOST_OCTAVES = 6  # The largest decimation is 2^6: up to 32 in the CIC filter, and 2 in the channel filter.
TAPS, TAP_BITS = 47, 14
CUTOFFS = (0.21, 0.26, 0.33, 0.47)  # Of the channel filters, in cycles per output sample.
AGC_SHIFT = 5
MOST_CODE_RMS = 127

VOTE_STEPS = 32  # A class's vote falls by a quarter of an octave with each step behind the best logit.
VOTE_SHIFT = 16
NOISE_VOTE = 48  # A frame whose vote for noise reaches this does not name a signal.
NARROW_NOISE_VOTE = 12  # The same for a track up to `NARROW_WIDTH`, as most of those are spurs.
CHANNEL_NOISE_VOTE = 128  # And for a strong channel, as OFDM looks much like noise.

# Track edges are in 1/16 of a bin, from the band's lower end.
EDGE_BITS = 4
HANG_BLOCKS = 4  # A track outlives gaps of this length between its pulses.
SETTLING_BLOCKS = 2  # So long, a track takes its detections' edges without smoothing.
EVENT_BLOCKS = 32  # A long signal gives an event this often.
LONGEST_EVENT = 256  # In blocks. It bounds the counters of a track that is named only late.
TAIL_BLOCKS = 4  # These are left to the next event, lest that hold only the average's decay.
DORMANT_BLOCKS = 48  # A track that held only noise waits so long for its next frame.
FADE, ONSET, PEAK_DECAY = 15 * DB, 12 * DB, DB
SKIRT_DROP = 12 * DB  # So much weaker than a track, and within half its width of it, is its sidelobe.
SPLATTER_DROP = 15 * DB  # So much weaker than a signal that begins with it, a track waits as if dormant.
STRONG = 12 * DB  # A track this far over the floor makes the whole band no single signal.
EVICTION = 6 * DB
LINE_WIDTH = 6 << EDGE_BITS  # A track up to this width may be only the carrier of a wider signal.
NARROW_WIDTH = 12 << EDGE_BITS  # A track up to this width may be only a few spurs.
# A receiver's own noise has humps too, but those are wider than a channel, or reach the centre.
CHANNEL_WIDTH, CENTRE_WIDTH = 160 << EDGE_BITS, 8 << EDGE_BITS
LEAKAGE = 3 << EDGE_BITS >> 1  # The window and the smoothing widen every signal by this.
ZOOM_OCTAVES, MOST_ZOOM = 2, 2
ZOOM_EXCESS = 10  # In 1/8 octave. A wider look that gains more power than this has met a neighbour.
LEVEL_JUMP = 24  # In 1/8 octave. Of two frames whose levels differ by more, the weaker missed the signal.
MOST_COUNT = 15  # Of a track's frames, and of its blocks.

UNKNOWN = 0xFFFF
RECORD_WORDS = 5


@dataclass(frozen=True)
class MonitorSpec:
    """A monitor's parameters: all that its events depend on, apart from the samples and the logits."""

    signals: int  # How many down-converters there are.
    slot_blocks: int  # The classifier takes one frame in so many blocks.
    frame: int  # Samples.
    classes: int
    noise_class: int | None
    code_rms: float  # The RMS magnitude that the classifier expects, in input codes.
    zero_code: int
    lowest_code: int
    highest_code: int
    vote_gain: int  # A difference of logits × this, shifted by `VOTE_SHIFT`, is in quarter octaves.
    unknown_logit: int | None = None  # If there is one, it gets a vote after the last class's.

    @property
    def candidates(self) -> int:
        """Returns how many votes a verdict has: one for each class, and one for "unknown" if that can win."""
        return self.classes + (self.unknown_logit is not None)

    @property
    def tracks(self) -> int:
        """Returns the size of the track table. Spurs take tracks too, and the last is the wideband one."""
        return 2 * self.signals + 4

    @property
    def verdict_lag(self) -> int:
        """Returns the blocks from a frame's readout to its vote: a slot to filter, and two to classify."""
        return 3 * self.slot_blocks + 1

    def capture_blocks(self, octaves: int) -> int:
        """Returns how many blocks a down-converter needs for a frame, at a decimation of 2^`octaves`."""
        return ceil_div(self.frame << octaves, BLOCK)

    @property
    def agc_gains(self) -> Ints:
        """Returns the AGC's gain for each of the 16 levels within two octaves of a frame's energy."""
        step = np.arange(16)
        energy = 2.0 ** (step >> 3) * (1 + ((step & 7) + 0.5) / 8)
        return _whole(self.code_rms * np.sqrt(self.frame / energy) * 2**AGC_SHIFT)

    @property
    def vote_thresholds(self) -> Ints:
        """Returns, for each number of steps, the least gap to the best logit that is so many behind."""
        return np.array([ceil_div(step << VOTE_SHIFT, self.vote_gain) for step in range(VOTE_STEPS)])

    @property
    def void_votes(self) -> list[int]:
        """Returns the votes for a frame that met a load of weights: noise, or unknown, or all alike."""
        named = self.noise_class if self.noise_class is not None else self.classes
        return [255 * (n == named) if named < self.candidates else 1 for n in range(self.candidates)]

    @property
    def full_scale_level(self) -> int:
        """Returns the level, in 1/8 octave, of a frame that holds a full-scale carrier."""
        amplitude = 2 ** (SAMPLE_BITS - 1 - MIXER_SHIFT) * NCO_AMPLITUDE
        return round(8 * float(np.log2(self.frame * amplitude**2)))


class Detection(NamedTuple):
    """A signal in one block's spectrum. It occupies the bins `first` to `last`, from the band's lower end."""

    first: int
    last: int
    peak: int  # Its highest level.
    strong: bool  # Whether any of its bins is `STRONG` over the floor.


class DetectorSettings(NamedTuple):
    """What a monitor's registers set. An ignored band is its first bin and its last."""

    threshold: int = PEAK_MARGIN
    ignored: tuple[tuple[int, int], ...] = ()


class Tuning(NamedTuple):
    """A down-converter's setting for one frame."""

    frequency: int  # In 1/`NCO_STEPS` of the sample rate, modulo that.
    octaves: int  # The decimation is 2 to this power.
    cutoff: int  # An index of `CUTOFFS`.


class Verdict(NamedTuple):
    """What the classifier made of one frame."""

    votes: tuple[int, ...]  # For each candidate, 255 for the best.
    level: int  # The frame's energy ahead of the AGC, in 1/8 octave.


class Event(NamedTuple):
    """A signal, or a part of a long one. Its record carries the fields in this order."""

    start: int
    length: int
    centre: int  # Signed, in 2^-16 of the sample rate.
    bandwidth: int
    label: int
    confidence: int  # In 255ths.
    attenuation: int  # In half decibels below full scale.
    lost: int = 0  # Signals and events that were lost since the reset, modulo 2^16.
    track: int = 0

    def words(self) -> tuple[int, ...]:
        """Returns the record's 32-bit words."""
        return (
            self.start % 2**32,
            self.length,
            self.centre % 2**16 | self.bandwidth << 16,
            self.label | self.confidence << 16 | self.attenuation << 24,
            self.lost % 2**16 | self.track << 16,
        )

    @classmethod
    def of(cls, words: tuple[int, ...]) -> "Event":
        """Returns the event of a record."""
        start, length, band, kind, more = words
        centre = (band + 2**15) % 2**16 - 2**15
        fields = band >> 16, kind & 0xFFFF, kind >> 16 & 0xFF, kind >> 24, more & 0xFFFF, more >> 16
        return cls(start, length, centre, *fields)


@cache
def hann_window() -> Ints:
    """Returns the FFT's window, below 2^`WINDOW_BITS`."""
    return _whole(np.sin(np.pi * (np.arange(FFT_SIZE) + 0.5) / FFT_SIZE) ** 2 * (2**WINDOW_BITS - 1))


@cache
def twiddles() -> Ints:
    """Returns the real and the imaginary part of exp(−2πj k ÷ `FFT_SIZE`) as two rows."""
    angle = 2 * np.pi * np.arange(FFT_SIZE) / FFT_SIZE
    return _whole(np.stack([np.cos(angle), -np.sin(angle)]) * 2**TWIDDLE_BITS)


@cache
def nco_table() -> Ints:
    """Returns the real and the imaginary part of exp(−2πj k ÷ `NCO_STEPS`) as two rows."""
    angle = 2 * np.pi * np.arange(NCO_STEPS) / NCO_STEPS
    return _whole(np.stack([np.cos(angle), -np.sin(angle)]) * NCO_AMPLITUDE)


@cache
def channel_taps(stride: int, cutoff: int) -> Ints:
    """Returns a Kaiser-windowed low-pass filter, for a decimation by `stride`, which is 1 or 2."""
    taps = np.sinc(2 * CUTOFFS[cutoff] / stride * (np.arange(TAPS) - TAPS // 2)) * np.kaiser(TAPS, 5.5)
    return _whole(taps / taps.sum() * 2**TAP_BITS)


@cache
def vote_table() -> Ints:
    """Returns a class's vote by its steps behind the best logit. It is a softmax without the division."""
    return _whole(255 * 2 ** (-np.arange(VOTE_STEPS) / 4) * (np.arange(VOTE_STEPS) < VOTE_STEPS - 1))


def _whole(values: np.typing.ArrayLike) -> Ints:
    table: Ints = np.rint(values).astype(np.int64)
    table.flags.writeable = False
    return table
