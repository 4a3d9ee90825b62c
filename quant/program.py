"""Defines a network as fused integer stages: all that the hardware and the golden model know of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from iqflow.quant.codes import Codes, Ints
from iqflow.quant.ops import Conv, FusionKind, Op, Recurrence, Source, capacity_of, macs_of
from iqflow.quant.rounding import Float64s, Rounding
from iqflow.quant.sources import select


@dataclass(frozen=True)
class InputFormat:
    """Describes the model's input quantizer, whose codes are the core's input bytes."""

    channels: int
    length: int
    scale: float
    zero_point: float
    low: int
    high: int
    bipolar: bool = False
    rounding: Rounding = Rounding.HALF_EVEN
    # Each channel's own (scale, zero point), where they differ. The fields above are then channel 0's.
    per_channel: tuple[tuple[float, float], ...] = ()
    # For a MultiThreshold: each channel's thresholds, on the input times the sign of its scale. They define
    # the codes, and the scale and zero point are a straight line fitted to them.
    thresholds: tuple[tuple[float, ...], ...] = field(default=(), metadata={"stored_if_set": True})

    @property
    def codes(self) -> Codes:
        """Returns the extent and range of the input stream."""
        return Codes.uniform(self.length, self.channels, self.low, self.high)

    @property
    def code_bytes(self) -> int:
        """Returns the bytes that each code takes on the input port."""
        return 1 if self.high - self.low <= 255 else 2

    @property
    def dtype(self) -> np.dtype[np.integer]:
        """Returns the type of a code as the port takes it, the lower byte first."""
        return np.dtype(f"<{'i' if self.signed else 'u'}{self.code_bytes}")

    @property
    def frame_bytes(self) -> int:
        """Returns the bytes in a frame, padding aside."""
        return self.channels * self.length * self.code_bytes

    def to_bytes(self, codes: NDArray[np.integer]) -> NDArray[np.uint8]:
        """Returns each frame of `codes` as a row of the bytes that the port takes."""
        return np.ascontiguousarray(codes.reshape(len(codes), -1).astype(self.dtype)).view(np.uint8)

    @property
    def signed(self) -> bool:
        """Returns whether the bytes are two's complement."""
        return self.low < 0

    @property
    def scales_and_zero_points(self) -> Float64s:
        """Returns a row of scales and a row of zero points, which broadcast over the channels."""
        return np.array(self.per_channel or [(self.scale, self.zero_point)]).T

    @property
    def silence(self) -> int:
        """Returns the code nearest to zero."""
        return int(self.quantize(np.zeros((1, self.channels, 1)))[0, 0, 0])

    def saturate(self, codes: NDArray[np.generic]) -> Ints:
        """Returns `codes` clamped to the quantizer's range, or as ±1 if it is bipolar."""
        whole = codes.astype(np.int64)
        return np.where(whole < 0, -1, 1) if self.bipolar else whole.clip(self.low, self.high)

    def quantize(self, frames: NDArray[np.floating]) -> Ints:
        """Turns (frames, channels, length) in the model's units into codes, channels last."""
        scale, zero_point = self.scales_and_zero_points
        if self.thresholds:
            rows = zip(self.thresholds, np.broadcast_to(np.sign(scale), self.channels), strict=True)
            counts = [
                np.searchsorted(row, sign * frames[:, c], "right") for c, (row, sign) in enumerate(rows)
            ]
            return self.saturate(self.low + np.stack(counts, axis=-1))
        level = frames.astype(np.float64).transpose(0, 2, 1) / scale + zero_point
        rounding = Rounding.BIPOLAR if self.bipolar else self.rounding
        return self.saturate(rounding.apply(level.clip(self.low, self.high)))


@dataclass(frozen=True)
class Stage:
    """Holds operations that run as one hardware module, with no FIFO between them.

    The inputs are concatenated along the channels. A stage with one input may open with any convolution or
    pool, for which it gets a line buffer, or with a recurrence. After that only running pools may follow,
    and, in a stage that opens with a convolution, one pointwise convolution ahead of any pool or side input.
    """

    name: str
    inputs: tuple[Source, ...]
    ops: tuple[Op, ...]
    nodes: tuple[str, ...] = ()  # The graph's nodes that were fused into it.

    @property
    def sources(self) -> tuple[Source, ...]:
        """Returns all that it reads: its inputs, then the side inputs of each operation in turn."""
        return self.inputs + tuple(source for op in self.ops for source in op.side_inputs)


@dataclass(frozen=True)
class Program:
    """Holds stages in the order of their dependencies. The last one gives one position of logits."""

    input: InputFormat
    stages: tuple[Stage, ...]
    output_scale: float  # A logit times this is the model's value.
    classes: tuple[str, ...]
    metadata: dict[str, str] = field(default_factory=dict)  # The ONNX file's own.

    @cached_property
    def traces(self) -> tuple[tuple[Codes, ...], ...]:
        """Returns, for each stage, what enters it and what leaves each of its operations."""
        streams = [self.input.codes]
        traces = []
        for stage in self.stages:
            traces.append(tuple(_trace(stage, streams)))
            streams.append(traces[-1][-1])
        return tuple(traces)

    @property
    def streams(self) -> list[Codes]:
        """Returns the extent and range of the input, and of each stage's output."""
        return [self.input.codes, *(trace[-1] for trace in self.traces)]

    def codes_of(self, source: Source) -> Codes:
        """Returns the extent and range of the channels that `source` reads."""
        return select(self.streams, (source,))

    @property
    def macs_per_frame(self) -> int:
        """Returns the model's dense count of multiply-accumulates."""
        stages = zip(self.stages, self.traces, strict=True)
        return sum(macs_of(op, trace[0].length) for stage, trace in stages for op in stage.ops)

    @cached_property
    def is_loadable(self) -> bool:
        """Returns whether its parameters are to lie in RAM, so that others can be loaded."""
        return any(capacity_of(op) for stage in self.stages for op in stage.ops)

    def check(self) -> None:
        """Raises ValueError unless the rules above hold. A failure is a fault of the compiler."""
        for index, stage in enumerate(self.stages):
            if any(source.stream > index for source in stage.sources):
                raise ValueError(f"stage {stage.name!r} reads a stream that comes after it")
            if any(it.stream == 0 and it.stop - it.start < self.input.channels for it in stage.sources):
                raise ValueError(f"stage {stage.name!r} reads only part of the input")
        read = {source.stream for stage in self.stages for source in stage.sources}
        if read != set(range(len(self.stages))):
            raise ValueError("a stream is never read")
        for stage, trace in zip(self.stages, self.traces, strict=True):
            _check_order(stage, trace)
        logits = self.streams[-1]
        if (logits.length, logits.channels) != (1, len(self.classes)) or logits.bits > 31 + logits.signed:
            raise ValueError(f"the last stage gives {logits}, not {len(self.classes)} 32-bit logits")


def stated_rms(metadata: Mapping[str, str]) -> float | None:
    """Returns the level that a model was trained at, if its metadata says."""
    try:
        rms = float(metadata.get("input_rms", 0))
    except ValueError:
        return None
    return rms if 0 < rms < np.inf else None


def _trace(stage: Stage, streams: list[Codes]) -> Iterator[Codes]:
    codes = select(streams, stage.inputs)
    yield codes
    for op in stage.ops:
        codes = op.stream(codes, *(select(streams, (source,)) for source in op.side_inputs))
        yield codes


def _check_order(stage: Stage, trace: tuple[Codes, ...]) -> None:
    buffered = len(stage.inputs) == 1
    may_convolve_again = buffered and bool(stage.ops) and isinstance(stage.ops[0], Conv)
    for index, (op, codes) in enumerate(zip(stage.ops, trace, strict=False)):
        if index == 0 and buffered:
            continue
        if isinstance(op, Recurrence):
            raise ValueError(f"the recurrence of stage {stage.name!r} does not open it")
        is_second_conv = isinstance(op, Conv) and may_convolve_again and op.is_pointwise(codes.length)
        if op.is_windowed(codes.length) and not is_second_conv:
            raise ValueError(f"operation {index} of stage {stage.name!r} needs a line buffer of its own")
        if is_second_conv or op.side_inputs or op.kind(codes.length) is FusionKind.REDUCTION:
            may_convolve_again = False
