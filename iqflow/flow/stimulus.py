"""Makes a program's input codes, from a user's file or from the signal generator."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from iqflow.common.progress import log
from iqflow.common.units import parse_rms
from iqflow.flow.level_search import best_level
from iqflow.model.captures import Capture, open_capture
from iqflow.model.framing import (
    FrameShape,
    count_frames,
    frame_powers,
    frames_of,
    frames_per_batch,
    is_ready_made,
)
from iqflow.model.generator.signals import reference_frames
from iqflow.model.level import Level, ModelInput, choose_level, to_model_units
from iqflow.model.silence import silent_frames
from iqflow.quant.codes import Ints
from iqflow.quant.host.running import HeadInput, WholeModel
from iqflow.quant.program import Program, stated_rms

_SEED = 2**31 - 1  # No training draws its frames from it.
_EXTREMES = 4

# A command asks for one program's input many times, and should search for its level and warn only once.
_latest: deque[tuple[Program, ModelInput]] = deque(maxlen=1)


@dataclass(frozen=True, eq=False)
class CaptureCodes:
    """Reads a capture as a program's input codes: cut into its frames, and brought to its level."""

    program: Program
    capture: Capture
    level: Level
    remove_dc: bool

    @classmethod
    def open(
        cls,
        path: Path,
        program: Program,
        *,
        format: str | None,
        level: str,
        input_rms: float | None = None,
        remove_dc: bool = True,
    ) -> "CaptureCodes":
        """Opens the file and chooses its level. Values that are used as they are keep their DC offset."""
        capture = open_capture(path, format=format, length=program.input.length)
        chosen = choose_level(capture, frame_shape(program), model_input(program, input_rms), level)
        log.info("%s: %s", path.name, chosen.description)
        return cls(program, capture, chosen, remove_dc and chosen.mode == "rms")

    def __len__(self) -> int:
        return count_frames(self.capture, frame_shape(self.program))

    def batches(self, size: int | None = None, limit: int | None = None) -> Iterator[Ints]:
        """Yields the codes of up to `limit` frames, `size` at a time, or by default a few megabytes."""
        shape = frame_shape(self.program)
        for frames in frames_of(self.capture, shape, size, limit=limit, remove_dc=self.remove_dc):
            yield self.program.input.quantize(to_model_units(frames, self.level))

    def silent_frames(self) -> NDArray[np.bool_]:
        """Returns which frames are gaps between a recording's bursts. Ready-made frames have none."""
        shape = frame_shape(self.program)
        if is_ready_made(self.capture, shape):
            return np.zeros(len(self), np.bool_)
        return silent_frames(frame_powers(self.capture, shape, remove_dc=self.remove_dc))


def generated_codes(program: Program, count: int, batch: int = 0, *, input_rms: float | None = None) -> Ints:
    """Returns test input: the reference task's signals, or noise for a model that takes no I and Q.

    Given room, the last few frames are extremes. Each `batch` number gives other frames.
    """
    source, seed = program.input, [_SEED, batch] if batch else _SEED
    rng, shape = np.random.default_rng(seed), (count, source.length, source.channels)
    if source.channels == 2:
        frames = reference_frames(count, seed=seed, length=source.length).frames
        rms, size = model_input(program, input_rms).wanted_rms, frames_per_batch(frame_shape(program))
        codes = np.empty(shape, np.int64)
        for start in range(0, count, size):
            codes[start : start + size] = source.quantize(frames[start : start + size] * rms)
    else:
        codes = source.saturate(rng.integers(source.low, source.high, shape, endpoint=True))
    if count >= 2 * _EXTREMES:
        port = np.iinfo(source.dtype)
        codes[-_EXTREMES:-1] = np.reshape([port.min, port.max, 0], (-1, 1, 1))
        codes[-1] = port.min + (port.max - port.min) * rng.integers(0, 2, shape[1:])
    return codes


def generated_for(model: WholeModel, count: int, batch: int = 0) -> Ints:
    """Returns the same for a core, through the host's head if it has one that takes I and Q."""
    codes, source = generated_codes(model.core, count, batch), model.program.input
    if isinstance(source, HeadInput) and source.channels == 2:
        signals = count - _EXTREMES * (count >= 2 * _EXTREMES)
        frames = reference_frames(signals, seed=[_SEED, batch], length=source.length).frames
        codes[:signals] = source.quantize(frames * model_input(model.program).wanted_rms)
    return codes


def frame_shape(program: Program) -> FrameShape:
    """Returns the (channels, length) of a program's input."""
    return program.input.channels, program.input.length


def model_input(program: Program, input_rms: float | None = None) -> ModelInput:
    """Returns a program's input quantizer and level. `input_rms` overrides the level that it states."""
    source = program.input
    rms = stated_rms(program.metadata) if input_rms is None else parse_rms(input_rms)
    described = ModelInput(source.scale, source.zero_point, source.low, source.high, rms)
    if rms is not None or not program.stages:  # A split model's level cannot be searched for.
        return described
    if not _latest or _latest[0][0] is not program:
        refine = partial(best_level, program, described.full_scale)
        _latest.append((program, replace(described, refine=refine)))
    return _latest[0][1]
