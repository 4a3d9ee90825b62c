"""The integer operations that stages are made of. Every value fits a signed 64-bit integer."""

from dataclasses import dataclass
from enum import Enum

import numpy as np
from numpy.typing import NDArray

from iqflow.quant.codes import Codes, Ints


@dataclass(frozen=True)
class Window:
    """Tap k of output p, for p below `count`, reads position p × stride − pad_left + k × dilation.

    Whatever falls outside the frame, on either side, is padding.
    """

    count: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    pad_left: int = 0

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def pad_right(self, length: int) -> int:
        """How far the last window hangs over a frame's end; negative if it stops short of it."""
        return (self.count - 1) * self.stride - self.pad_left + self.span - length

    def is_padded(self, length: int) -> bool:
        return self.pad_left > 0 or self.pad_right(length) > 0

    def reads(self) -> Ints:
        """(outputs, taps): the position under each tap, which may lie outside the frame."""
        starts = np.arange(self.count)[:, None] * self.stride - self.pad_left
        return np.asarray(starts + np.arange(self.kernel) * self.dilation)

    def padded_taps(self, length: int) -> NDArray[np.bool_]:
        """Whether each tap falls on padding in some window."""
        first = np.arange(self.kernel) * self.dilation - self.pad_left
        return (first < 0) | (first + (self.count - 1) * self.stride >= length)


@dataclass(frozen=True, eq=False)
class Conv:
    """Sums of products, with no bias. A dense layer is a convolution whose window is the whole frame."""

    weights: Ints  # (output channels, taps, input channels of one group)
    window: Window
    groups: int = 1
    pad_code: int = 0
    # (output channels, taps). Branches merged into one window leave out the taps that are not theirs.
    used_taps: NDArray[np.bool_] | None = None
    moves_only: bool = False  # One-hot weights that rearrange a frame, and are none of the model's MACs.

    @property
    def macs(self) -> int:
        outputs, taps, inputs = self.weights.shape
        used = outputs * taps if self.used_taps is None else int(self.used_taps.sum())
        return self.window.count * used * int(inputs)

    def is_pointwise(self, length: int) -> bool:
        return self.groups == 1 and self.window == Window(count=length, kernel=1)

    def output(self, codes: Codes) -> Codes:
        # Tap by tap, so that merging a convolution into a wider window leaves its range as it was.
        padded, with_pad = self.window.padded_taps(codes.length)[:, None], codes.including(self.pad_code)
        low, high = (
            np.where(padded, wide.reshape(self.groups, 1, -1), end.reshape(self.groups, 1, -1)).repeat(
                len(self.weights) // self.groups, axis=0
            )
            for end, wide in ((codes.low, with_pad.low), (codes.high, with_pad.high))
        )
        ends = self.weights * low, self.weights * high
        return Codes(self.window.count, np.minimum(*ends).sum((1, 2)), np.maximum(*ends).sum((1, 2)))


class Reduction(Enum):
    MAX = "max"
    SUM = "sum"


@dataclass(frozen=True)
class Pool:
    """Reduces each channel over a window. Padding never wins a maximum, and adds `pad_code` to a sum."""

    reduction: Reduction
    window: Window
    pad_code: int = 0

    def is_running(self, length: int) -> bool:
        """Whether one running value per channel will do, so that no line buffer is needed."""
        window = self.window
        tiles = window.count == 1 or window.stride == window.kernel
        adds_padding = self.reduction is Reduction.SUM and self.pad_code != 0 and window.is_padded(length)
        starts_inside = (window.count - 1) * window.stride < length
        return tiles and starts_inside and window.dilation == 1 and window.pad_left == 0 and not adds_padding

    def output(self, codes: Codes) -> Codes:
        if self.reduction is Reduction.MAX:
            return Codes(self.window.count, codes.low, codes.high)
        if self.window.is_padded(codes.length):
            codes = codes.including(self.pad_code)
        return Codes(self.window.count, codes.low * self.window.kernel, codes.high * self.window.kernel)


@dataclass(frozen=True, eq=False)
class Scaling:
    """A requantization as arithmetic: `(x × gain + offset) >> shift`, clamped. The arrays are per channel.

    With `tie_bits`, a result whose first `tie_bits` fraction bits are all zero has its lowest bit
    cleared before the clamp, which turns rounding half up into rounding half to even.
    """

    gain: Ints
    offset: Ints
    shift: int
    low: Ints
    high: Ints
    tie_bits: int = 0


@dataclass(frozen=True, eq=False)
class Requantize:
    """A monotone step function per channel: `base` plus how many thresholds are at most `sign × x`.

    The thresholds are the definition. `scaling`, where there is one, equals them on every reachable input.
    """

    thresholds: Ints  # (channels, steps), each row ascending
    sign: Ints  # 1 for a rising channel, −1 for a falling one
    base: int
    scaling: Scaling | None = None

    def output(self, codes: Codes) -> Codes:
        signed = codes.scaled(self.sign)
        low, high = (self.base + (self.thresholds <= x[:, None]).sum(1) for x in (signed.low, signed.high))
        return Codes(codes.length, low, high)


@dataclass(frozen=True, eq=False)
class Affine:
    """`x × gain + offset` per channel, which puts the logits on their one scale."""

    gain: Ints
    offset: Ints

    def output(self, codes: Codes) -> Codes:
        scaled = codes.scaled(self.gain)
        return Codes(codes.length, scaled.low + self.offset, scaled.high + self.offset)


@dataclass(frozen=True, eq=False)
class Reweight:
    """Multiplies each position by its own positive gain, for averages over windows of unequal size."""

    gains: Ints

    def output(self, codes: Codes) -> Codes:
        least, most = (codes.scaled(gain) for gain in (self.gains.min(), self.gains.max()))
        return Codes(codes.length, np.minimum(least.low, most.low), np.maximum(least.high, most.high))


@dataclass(frozen=True)
class Source:
    """Channels `start` to `stop` of a stream. Stream 0 is the input, and stream n + 1 leaves stage n."""

    stream: int
    start: int
    stop: int


@dataclass(frozen=True, eq=False)
class Add:
    """`x × gain + other × other_gain` per channel, where `other` is a second stream of the same extent."""

    other: Source
    gain: Ints
    other_gain: Ints

    def output(self, codes: Codes, other: Codes) -> Codes:
        ours, theirs = codes.scaled(self.gain), other.scaled(self.other_gain)
        return Codes(codes.length, ours.low + theirs.low, ours.high + theirs.high)


Op = Conv | Pool | Requantize | Affine | Reweight | Add
