"""Defines the integer operations that stages are made of. Every value fits a signed 64-bit integer.

A new operation subclasses `Operation`, joins `Op` and gets an arm in `golden.apply`. Fusion, the overflow
check, storage and `explain` read all that they need from the class.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from iqflow.quant.capacity import Capacity
from iqflow.quant.codes import Codes, Ints, bits_for


class FusionKind(Enum):
    """An operation's kind decides what it can share a stage with."""

    ELEMENTWISE = "element-wise"  # A function of each value.
    BROADCAST = "broadcast"  # Combines each value with another stream's, or with its position's gain.
    INJECTIVE = "injective"  # Moves values: a concat or a slice.
    REDUCTION = "reduction"  # Keeps one running value for each channel.
    COMPLEX = "complex"  # Sums of products over a window.
    OPAQUE = "opaque"  # Opens a stage, as it needs a line buffer or a loop of its own.


@dataclass(frozen=True)
class Source:
    """A source is channels `start` to `stop` of a stream.

    Stream 0 is the input, and stream n + 1 leaves stage n.
    """

    stream: int
    start: int
    stop: int


_IF_SET = {"stored_if_set": True}


class Operation(ABC):
    """An operation maps the frame that flows through its stage, and its side inputs, to a new frame."""

    name: ClassVar[str]  # As JSON files and reports show it. It never changes.
    stored_name: ClassVar[str]  # As stages.bin holds it, beside the names of the fields. Nor do these.

    @property
    def side_inputs(self) -> tuple[Source, ...]:
        """Returns the streams that it reads besides the one that flows through its stage."""
        return ()

    def rewired(self, move: Callable[[Source], Source]) -> Self:
        """Returns the same operation with `move` applied to each side input."""
        if self.side_inputs:
            raise NotImplementedError(f"the {self.name} operation has side inputs, so it must define rewired")
        return self

    def is_windowed(self, length: int) -> bool:
        """Returns whether it steps through windows of its `length` input positions in a loop nest."""
        return self.kind(length) in (FusionKind.COMPLEX, FusionKind.OPAQUE)

    @abstractmethod
    def kind(self, length: int) -> FusionKind:
        """Returns its fusion kind on an input of `length` positions."""

    @abstractmethod
    def output(self, codes: Codes, *side: Codes) -> Codes:
        """Returns the extent and range of its result, given those of its input and of each side input."""

    def stream(self, codes: Codes, *side: Codes) -> Codes:
        """Returns what the hardware carries: `output`, or if it is loadable, that for any parameters."""
        return self.output(codes, *side)

    @abstractmethod
    def magnitude(self, codes: Codes, *side: Codes) -> float:
        """Returns a bound on its results' size. Unlike `output` it works in floats, which cannot wrap."""

    @property
    def stage_prefix(self) -> str:
        """Returns the word from which a stage that opens with it is named."""
        return self.name

    def describe(self) -> str:
        """Returns its name and main parameters, as `explain` shows them."""
        return self.name


@dataclass(frozen=True)
class Window:
    """Describes a sliding window with `count` outputs.

    Tap k of output p reads position p × stride − pad_left + k × dilation. Whatever falls outside the frame,
    on either side, is padding.
    """

    count: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    pad_left: int = 0

    @property
    def span(self) -> int:
        """Returns how many positions lie from the first tap to the last."""
        return (self.kernel - 1) * self.dilation + 1

    def pad_right(self, length: int) -> int:
        """Returns how far the last window hangs over a frame's end; negative if it stops short of it."""
        return (self.count - 1) * self.stride - self.pad_left + self.span - length

    def is_padded(self, length: int) -> bool:
        """Returns whether any tap falls outside a frame of `length` positions."""
        return self.pad_left > 0 or self.pad_right(length) > 0

    def reads(self) -> Ints:
        """Returns the position under each tap, (outputs, taps), which may lie outside the frame."""
        starts = np.arange(self.count)[:, None] * self.stride - self.pad_left
        return np.asarray(starts + np.arange(self.kernel) * self.dilation)

    def padded_taps(self, length: int) -> NDArray[np.bool_]:
        """Returns whether each tap falls on padding in some window."""
        first = np.arange(self.kernel) * self.dilation - self.pad_left
        return (first < 0) | (first + (self.count - 1) * self.stride >= length)

    def describe(self) -> str:
        """Returns the kernel size and any stride, dilation or padding, such as "k3 s2 p1"."""
        extras = ("s", self.stride, 1), ("d", self.dilation, 1), ("p", self.pad_left, 0)
        return " ".join([f"k{self.kernel}", *(f"{letter}{n}" for letter, n, usual in extras if n != usual)])


@dataclass(frozen=True, eq=False)
class Conv(Operation):
    """Sums products, with no bias. A dense layer is a convolution whose window is the whole frame."""

    name = "conv"
    stored_name = "Conv"

    weights: Ints  # (output channels, taps, input channels of one group)
    window: Window
    groups: int = 1
    pad_code: int = 0
    # (output channels, taps). Branches merged into one window leave out the taps that are not theirs.
    used_taps: NDArray[np.bool_] | None = None
    moves_only: bool = False  # One-hot weights that rearrange a frame, and are none of the model's MACs.
    capacity: Capacity | None = field(default=None, kw_only=True, metadata=_IF_SET)

    @property
    def macs(self) -> int:
        """Returns the multiply-accumulates in one frame, zero weights included."""
        outputs, taps, inputs = self.weights.shape
        used = outputs * taps if self.used_taps is None else int(self.used_taps.sum())
        return self.window.count * used * int(inputs)

    def is_pointwise(self, length: int) -> bool:
        """Returns whether it is an ungrouped 1×1 convolution of every position."""
        return self.groups == 1 and self.window == Window(count=length, kernel=1)

    def output(self, codes: Codes, *side: Codes) -> Codes:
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

    def stream(self, codes: Codes, *side: Codes) -> Codes:
        if not self.capacity:
            return self.output(codes)
        operands = codes.including(self.pad_code) if self.window.is_padded(codes.length) else codes
        return self.capacity.sums(self.window.count, len(self.weights), self.weights[0].size, operands)

    def kind(self, length: int) -> FusionKind:
        return FusionKind.OPAQUE if self.moves_only else FusionKind.COMPLEX

    def magnitude(self, codes: Codes, *side: Codes) -> float:
        weight = np.abs(self.weights.astype(np.float64)).sum(axis=(1, 2)).max()
        return float(weight * max(codes.magnitude, abs(self.pad_code)))

    @property
    def stage_prefix(self) -> str:
        if self.moves_only:
            return "reorder"
        return "dense" if self.window.count == self.groups == 1 else "conv"

    def describe(self) -> str:
        if self.moves_only:
            return f"reorder {self.window.describe()}"
        groups = f" g{self.groups}" if self.groups > 1 else ""
        bits = bits_for(int(self.weights.min()), int(self.weights.max()))
        return f"conv {self.window.describe()}{groups} w{bits}"


class Reduction(Enum):
    """Says how a pool combines its window."""

    MAX = "max"
    SUM = "sum"


@dataclass(frozen=True)
class Pool(Operation):
    """Reduces each channel over a window. Padding never wins a maximum, and adds `pad_code` to a sum."""

    name = "pool"
    stored_name = "Pool"

    reduction: Reduction
    window: Window
    pad_code: int = 0

    def is_running(self, length: int) -> bool:
        """Returns whether one running value per channel will do, so that no line buffer is needed."""
        window = self.window
        tiles = window.count == 1 or window.stride == window.kernel
        adds_padding = self.reduction is Reduction.SUM and self.pad_code != 0 and window.is_padded(length)
        starts_inside = (window.count - 1) * window.stride < length
        return tiles and starts_inside and window.dilation == 1 and window.pad_left == 0 and not adds_padding

    def output(self, codes: Codes, *side: Codes) -> Codes:
        if self.reduction is Reduction.MAX:
            return Codes(self.window.count, codes.low, codes.high)
        if self.window.is_padded(codes.length):
            codes = codes.including(self.pad_code)
        return Codes(self.window.count, codes.low * self.window.kernel, codes.high * self.window.kernel)

    def kind(self, length: int) -> FusionKind:
        return FusionKind.REDUCTION if self.is_running(length) else FusionKind.OPAQUE

    def magnitude(self, codes: Codes, *side: Codes) -> float:
        if self.reduction is Reduction.MAX:
            return codes.magnitude
        return self.window.kernel * max(codes.magnitude, abs(self.pad_code))

    def describe(self) -> str:
        return f"{self.reduction.value} pool {self.window.describe()}"


@dataclass(frozen=True, eq=False)
class Scaling:
    """Does a requantization by arithmetic: `(x × gain + offset) >> shift`, clamped, all per channel.

    With `tie_bits`, a result whose first `tie_bits` fraction bits are all zero has its lowest bit cleared
    before the clamp, which turns rounding half up into rounding half to even.
    """

    gain: Ints
    offset: Ints
    shift: int
    low: Ints
    high: Ints
    tie_bits: int = 0


@dataclass(frozen=True, eq=False)
class Requantize(Operation):
    """Gives `base` plus the number of a channel's thresholds that are at most `sign × x`.

    The thresholds are the definition. `scaling`, where there is one, equals them on every reachable input.
    """

    name = "requantize"
    stored_name = "Requantize"
    stage_prefix = "quant"

    thresholds: Ints  # (channels, steps), each row ascending
    sign: Ints  # 1 for a rising channel, −1 for a falling one
    base: int
    scaling: Scaling | None = None
    capacity: Capacity | None = field(default=None, kw_only=True, metadata=_IF_SET)
    # With a capacity: each channel's least and greatest input, between which alone the thresholds hold.
    reach: tuple[tuple[int, int], ...] | None = field(default=None, kw_only=True, metadata=_IF_SET)

    def stream(self, codes: Codes, *side: Codes) -> Codes:
        return self.capacity.results(codes) if self.capacity else self.output(codes)

    def output(self, codes: Codes, *side: Codes) -> Codes:
        signed = codes.scaled(self.sign)
        low, high = (self.base + (self.thresholds <= x[:, None]).sum(1) for x in (signed.low, signed.high))
        return Codes(codes.length, low, high)

    def kind(self, length: int) -> FusionKind:
        return FusionKind.ELEMENTWISE

    def magnitude(self, codes: Codes, *side: Codes) -> float:
        return max(codes.magnitude, abs(self.base) + int(self.thresholds.shape[1]))

    def describe(self) -> str:
        if self.scaling is None:
            return "requantize (thresholds)"
        gains = self.scaling.gain
        if all(gain >= 0 and gain.bit_count() <= 1 for gain in gains.tolist()):
            return "requantize (shift)"
        return f"requantize ({int(abs(gains).max()).bit_length()}-bit gain)"


@dataclass(frozen=True, eq=False)
class Affine(Operation):
    """Computes `(x × gain + offset) >> shift` per channel, as putting the logits on one scale needs."""

    name = "affine"
    stored_name = "Affine"
    stage_prefix = "scale"

    gain: Ints
    offset: Ints
    shift: int = field(default=0, kw_only=True, metadata=_IF_SET)  # Only with a capacity.
    capacity: Capacity | None = field(default=None, kw_only=True, metadata=_IF_SET)

    def stream(self, codes: Codes, *side: Codes) -> Codes:
        return self.capacity.weighted(codes, 1) if self.capacity else self.output(codes)

    def output(self, codes: Codes, *side: Codes) -> Codes:
        scaled = codes.scaled(self.gain)
        return Codes(codes.length, *(end + self.offset >> self.shift for end in (scaled.low, scaled.high)))

    def kind(self, length: int) -> FusionKind:
        return FusionKind.ELEMENTWISE

    def magnitude(self, codes: Codes, *side: Codes) -> float:
        return float((codes.magnitudes * np.abs(self.gain) + np.abs(self.offset)).max())


@dataclass(frozen=True, eq=False)
class Reweight(Operation):
    """Multiplies each position by its own positive gain, for averages over windows of unequal size."""

    name = "reweight"
    stored_name = "Reweight"
    stage_prefix = "scale"

    gains: Ints

    def output(self, codes: Codes, *side: Codes) -> Codes:
        least, most = (codes.scaled(gain) for gain in (self.gains.min(), self.gains.max()))
        return Codes(codes.length, np.minimum(least.low, most.low), np.maximum(least.high, most.high))

    def kind(self, length: int) -> FusionKind:
        return FusionKind.BROADCAST

    def magnitude(self, codes: Codes, *side: Codes) -> float:
        return codes.magnitude * int(self.gains.max())


@dataclass(frozen=True, eq=False)
class Add(Operation):
    """Computes `x × gain + other × other_gain` per channel. The second stream may have one position."""

    name = "add"
    stored_name = "Add"

    other: Source
    gain: Ints
    other_gain: Ints
    capacity: Capacity | None = field(default=None, kw_only=True, metadata=_IF_SET)

    def stream(self, codes: Codes, *side: Codes) -> Codes:
        if not self.capacity:
            return self.output(codes, *side)
        return self.capacity.weighted(codes, int(side[0].magnitude))

    @property
    def side_inputs(self) -> tuple[Source, ...]:
        return (self.other,)

    def rewired(self, move: Callable[[Source], Source]) -> Self:
        return replace(self, other=move(self.other))

    def output(self, codes: Codes, *side: Codes) -> Codes:
        (other,) = side
        ours, theirs = codes.scaled(self.gain), other.scaled(self.other_gain)
        return Codes(codes.length, ours.low + theirs.low, ours.high + theirs.high)

    def kind(self, length: int) -> FusionKind:
        return FusionKind.BROADCAST

    def magnitude(self, codes: Codes, *side: Codes) -> float:
        (other,) = side
        return float(
            (codes.magnitudes * np.abs(self.gain) + other.magnitudes * np.abs(self.other_gain)).max()
        )


@dataclass(frozen=True, eq=False)
class Multiply(Operation):
    """Multiplies by a second stream, which may have one position or one channel. With none, it squares."""

    name = "multiply"
    stored_name = "Multiply"

    other: Source | None

    @property
    def side_inputs(self) -> tuple[Source, ...]:
        return (self.other,) if self.other else ()

    def rewired(self, move: Callable[[Source], Source]) -> Self:
        return replace(self, other=self.other and move(self.other))

    def output(self, codes: Codes, *side: Codes) -> Codes:
        if not side:
            nearest, farthest = np.clip(0, codes.low, codes.high), np.maximum(-codes.low, codes.high)
            return Codes(codes.length, nearest**2, farthest**2)
        one, other = codes.scaled(side[0].low), codes.scaled(side[0].high)
        return Codes(codes.length, np.minimum(one.low, other.low), np.maximum(one.high, other.high))

    def kind(self, length: int) -> FusionKind:
        return FusionKind.BROADCAST if self.other else FusionKind.ELEMENTWISE

    def magnitude(self, codes: Codes, *side: Codes) -> float:
        return codes.magnitude * (side[0] if side else codes).magnitude

    def describe(self) -> str:
        return self.name if self.other else "square"


@dataclass(frozen=True, eq=False)
class Maximum(Operation):
    """Takes the larger of each value and a second stream's, which may have one position."""

    name = "maximum"
    stored_name = "Maximum"

    other: Source

    @property
    def side_inputs(self) -> tuple[Source, ...]:
        return (self.other,)

    def rewired(self, move: Callable[[Source], Source]) -> Self:
        return replace(self, other=move(self.other))

    def output(self, codes: Codes, *side: Codes) -> Codes:
        return Codes(codes.length, np.maximum(codes.low, side[0].low), np.maximum(codes.high, side[0].high))

    def kind(self, length: int) -> FusionKind:
        return FusionKind.BROADCAST

    def magnitude(self, codes: Codes, *side: Codes) -> float:
        return max(codes.magnitude, side[0].magnitude)


@dataclass(frozen=True, eq=False)
class Table(Operation):
    """Gives entry `x − first` of a channel's row of `values`. A single row serves all channels."""

    name = "table"
    stored_name = "Table"

    values: Ints
    first: int
    capacity: Capacity | None = field(default=None, kw_only=True, metadata=_IF_SET)

    def stream(self, codes: Codes, *side: Codes) -> Codes:
        return self.capacity.results(codes) if self.capacity else self.output(codes)

    def columns_by_low_bits(self, low: int, bits: int) -> Ints:
        """Returns the column of `values` for each pattern of an input's low `bits`, from input `low` up."""
        inputs = low + (np.arange(1 << bits) - low) % (1 << bits)
        return np.asarray((inputs - self.first).clip(0, self.values.shape[1] - 1))

    def rows(self, channels: int) -> Ints:
        """Returns a row for each channel."""
        return np.broadcast_to(self.values, (channels, self.values.shape[1]))

    def output(self, codes: Codes, *side: Codes) -> Codes:
        ends = zip(self.rows(codes.channels), codes.low - self.first, codes.high - self.first, strict=True)
        reached = [row[low : high + 1] for row, low, high in ends]
        return Codes(
            codes.length, np.array([it.min() for it in reached]), np.array([it.max() for it in reached])
        )

    def kind(self, length: int) -> FusionKind:
        return FusionKind.ELEMENTWISE

    def magnitude(self, codes: Codes, *side: Codes) -> float:
        return max(codes.magnitude, float(np.abs(self.values).max()))

    def describe(self) -> str:
        return "table {}×{}".format(*self.values.shape)


@dataclass(frozen=True)
class Pick(Operation):
    """Keeps one position of each frame."""

    name = "pick"
    stored_name = "Pick"

    position: int

    def output(self, codes: Codes, *side: Codes) -> Codes:
        return replace(codes, length=1)

    def kind(self, length: int) -> FusionKind:
        return FusionKind.REDUCTION

    def magnitude(self, codes: Codes, *side: Codes) -> float:
        return codes.magnitude

    def describe(self) -> str:
        return f"pick {self.position}"


@dataclass(frozen=True)
class Reverse(Operation):
    """Gives each frame's positions from the last to the first."""

    name = "reverse"
    stored_name = "Reverse"

    def output(self, codes: Codes, *side: Codes) -> Codes:
        return codes

    def kind(self, length: int) -> FusionKind:
        return FusionKind.REDUCTION  # Like a global pool, it gives nothing until a frame has ended.

    def magnitude(self, codes: Codes, *side: Codes) -> float:
        return codes.magnitude


@dataclass(frozen=True)
class State:
    """A state is a vector that a recurrence carries from one position to the next."""

    low: int
    high: int
    initial: int
    update: int  # The cell's stream that holds its next value.


@dataclass(frozen=True, eq=False)
class CellStep:
    """A step of a cell applies an operation to one of the cell's streams. So do its side inputs name them."""

    source: int
    op: "Op"

    @property
    def reads(self) -> tuple[int, ...]:
        """Returns all the streams that it reads."""
        return self.source, *(each.stream for each in self.op.side_inputs)


@dataclass(frozen=True, eq=False)
class Recurrence(Operation):
    """Runs a cell at each position in turn, and gives the state numbered `result` after each.

    The cell's streams are one position of the operation's input and of each of `operands`, then the states,
    then the result of each step. All have the same number of channels.
    """

    name = "recurrence"
    stored_name = "Recurrence"
    stage_prefix = "recurrent"

    operands: tuple[Source, ...]
    states: tuple[State, ...]
    steps: tuple[CellStep, ...]
    result: int = 0

    @property
    def given(self) -> int:
        """Returns how many of the cell's streams come ahead of the first step's."""
        return 1 + len(self.operands) + len(self.states)

    @property
    def side_inputs(self) -> tuple[Source, ...]:
        return self.operands

    def rewired(self, move: Callable[[Source], Source]) -> Self:
        return replace(self, operands=tuple(map(move, self.operands)))

    def streams(self, codes: Codes, *side: Codes) -> list[Codes]:
        """Returns the range of each of the cell's streams."""
        found = [replace(each, length=1) for each in (codes, *side)]
        found += [Codes.uniform(1, codes.channels, state.low, state.high) for state in self.states]
        for step in self.steps:
            found.append(step.op.stream(*(found[stream] for stream in step.reads)))
        return found

    def output(self, codes: Codes, *side: Codes) -> Codes:
        state = self.states[self.result]
        return Codes.uniform(codes.length, codes.channels, state.low, state.high)

    def is_windowed(self, length: int) -> bool:
        return False

    def kind(self, length: int) -> FusionKind:
        return FusionKind.OPAQUE

    def magnitude(self, codes: Codes, *side: Codes) -> float:
        return max(each.magnitude for each in (codes, *side, self.output(codes)))

    def describe(self) -> str:
        layers = sum(isinstance(step.op, Conv) for step in self.steps)
        return f"recurrence ({layers} matrices, {len(self.steps) - layers} element-wise steps)"


Op = (
    Conv
    | Pool
    | Requantize
    | Affine
    | Reweight
    | Add
    | Multiply
    | Maximum
    | Table
    | Pick
    | Reverse
    | Recurrence
)


Parametric = Conv | Requantize | Affine | Add | Table  # Those that can have a capacity.


def capacity_of(op: Op) -> Capacity | None:
    """Returns what can be loaded into an operation, or None if nothing can."""
    return op.capacity if isinstance(op, Parametric) else None


def macs_of(op: Op, length: int) -> int:
    """Returns the model's multiply-accumulates that `op` does in a frame of `length` input positions."""
    if isinstance(op, Recurrence):
        return length * sum(macs_of(step.op, 1) for step in op.steps)
    return op.macs if isinstance(op, Conv) and not op.moves_only else 0
