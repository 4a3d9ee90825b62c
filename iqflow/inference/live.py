"""Classifies a pipe of raw samples, which may never end, in constant memory."""

import os
import threading
from collections import Counter, deque
from contextlib import closing, nullcontext, suppress
from functools import partial

import numpy as np
from numpy.typing import NDArray

from iqflow.common.errors import InputError, IqflowError
from iqflow.common.files import standard_input
from iqflow.common.integers import ceil_div
from iqflow.common.progress import Ticker, log
from iqflow.common.text import printable
from iqflow.flow.stimulus import model_input
from iqflow.inference.backends import Backend
from iqflow.inference.summary import summarize
from iqflow.model.dc_offset import WINDOW, DcTracker, code_size
from iqflow.model.formats.pipe import PipeDecoder
from iqflow.model.framing import power_of
from iqflow.model.iq import as_channels
from iqflow.model.level import Level, parse_level, to_model_units
from iqflow.model.modulations import NOISE, UNKNOWN
from iqflow.model.silence import silent_frames
from iqflow.quant.codes import Ints
from iqflow.quant.confidence import Confidence
from iqflow.quant.program import Program
from iqflow.sources.receiver import Receiver
from iqflow.text.result import Result

_READ_BYTES = 1 << 16
_BACKLOG = 32  # Frames that wait for a slow backend. Older ones are skipped.
_POLL_SECONDS = 0.5  # An endless wait would not let Ctrl-C through on every system.
_FIRST_ESTIMATE_SECONDS = 2  # The longest wait for enough samples to estimate the DC offset.
_STEPS_PER_DB = 8
_MOST_QUANTILES = 20_000
_NO_POWER = -(10**6)


class LiveInput:
    """Reads raw samples from a `receiver`, or else standard input, as frames. A pipe is cu8 by default.

    A thread drains the pipe into a bounded queue, so that a radio never waits for a slow backend.
    """

    def __init__(
        self,
        program: Program,
        *,
        format: str | None,
        level: str,
        input_rms: float | None,
        remove_dc: bool,
        receiver: Receiver | None = None,
    ) -> None:
        self.program, self.receiver, self.frames_read = program, receiver, 0
        self.format = receiver.format if receiver else format or "cu8"
        self._decoded = PipeDecoder(self.format)
        self._encoding = self._decoded.encoding
        if program.input.channels != 2:
            raise InputError("a pipe holds I and Q, which this model does not take; give a .npy file")
        self._read_bytes = receiver.read if receiver else partial(os.read, standard_input())
        mode = parse_level(level) or "rms"
        self.level = Level(mode, model_input(program, input_rms), self._encoding.full_scale)
        log.info("the pipe: %s", self.level.description)
        self._remove_dc = remove_dc and mode == "rms"
        self._dc: DcTracker | None = None
        self._frame_bytes = program.input.length * self._encoding.sample_bytes
        self._frames: deque[bytes] = deque()
        self._change, self._has_ended, self._failure = threading.Condition(), False, list[IqflowError]()

    def start(self, *, may_skip: bool, batch: int) -> None:
        """Starts reading. Unless it `may_skip` frames, the pipe waits for the backend."""
        window = ceil_div(WINDOW, self.program.input.length)
        room = _BACKLOG if may_skip else max(2 * batch, window)
        threading.Thread(target=self._read, args=(may_skip, room), daemon=True).start()
        if self._remove_dc:
            with self._change:
                while not self._frames and not self._has_ended:
                    self._change.wait(_POLL_SECONDS)
                self._change.wait_for(
                    lambda: self._has_ended or len(self._frames) >= min(room, window), _FIRST_ESTIMATE_SECONDS
                )
                first = b"".join(self._frames)
            self._dc = DcTracker(self._decoded(first), code_size(self._encoding.full_scale))

    def take(self, most: int) -> tuple[Ints, NDArray[np.float64]] | None:
        """Returns the codes and powers of up to `most` further frames, or None at the end."""
        with self._change:
            while not self._frames and not self._has_ended:
                self._change.wait(_POLL_SECONDS)
            stored = b"".join(self._frames.popleft() for _ in range(min(most, len(self._frames))))
            self._change.notify_all()
        for failure in self._failure:
            raise failure
        if not stored:
            return None
        samples = self._dc.applied(self._decoded(stored)) if self._dc else self._decoded(stored)
        frames = as_channels(samples.reshape(-1, self.program.input.length))
        return self.program.input.quantize(to_model_units(frames, self.level)), power_of(frames)

    def _read(self, may_skip: bool, room: int) -> None:
        pending = bytearray()
        try:
            while chunk := self._read_bytes(_READ_BYTES):
                pending += chunk
                with self._change:
                    while len(pending) >= self._frame_bytes:
                        self._change.notify_all()
                        self._change.wait_for(lambda: may_skip or len(self._frames) < room)
                        if len(self._frames) == room:
                            self._frames.popleft()
                        self._frames.append(bytes(pending[: self._frame_bytes]))
                        del pending[: self._frame_bytes]
                        self.frames_read += 1
        except OSError as error:
            cause = error.strerror or error
            self._failure.append(
                InputError(f"cannot read the pipe: {cause}; check the program that writes it")
            )
        except IqflowError as error:
            self._failure.append(error)
        finally:
            with self._change:
                self._has_ended = True
                self._change.notify_all()


def classify_live(source: LiveInput, backend: Backend, confidence: Confidence) -> Result:
    """Classifies frames until the pipe ends or Ctrl-C, and returns the counts."""
    program, names, ticker = source.program, (*source.program.classes, UNKNOWN), Ticker()
    # A histogram of power and class, as the squelch threshold is known only at the end.
    seen: Counter[tuple[int, str]] = Counter()
    with suppress(KeyboardInterrupt), closing(source.receiver) if source.receiver else nullcontext():
        source.start(may_skip=backend.is_board, batch=backend.batch)
        while taken := source.take(backend.batch):
            codes, powers = taken
            labels = [names[winner] for winner in confidence.with_unknown(backend.logits(codes)).argmax(1)]
            steps = (round(10 * _STEPS_PER_DB * np.log10(power)) if power else _NO_POWER for power in powers)
            seen.update(zip(steps, labels, strict=True))
            ticker.say(f"frame {source.frames_read:,}: {printable(labels[-1])}")
    frames, classified = source.frames_read, seen.total()
    if not frames:
        raise InputError(
            f"the pipe ended before one frame of {program.input.length} samples; check what writes it"
        )
    threshold, counts = _squelch_threshold(seen), Counter[str]()
    for (step, label), count in seen.items():
        if step > threshold and label != NOISE:
            counts[label] += count
    silent = classified - counts.total()
    details = {
        "frames": frames,
        "classified_frames": classified,
        "classified_share": classified / frames,
        "silent_frames": silent,
        "frame_samples": program.input.length,
        "on": backend.name,
        **source.level.result_keys,
        **(source.receiver.counts if source.receiver else {}),
    }
    extent = f"{classified:,} of {frames:,} frames classified ({classified / frames:.1%})"
    missed = f"\n{source.receiver.summary}" if source.receiver else ""
    return summarize(counts, details, f"{extent}, of which {silent:,} silent{missed}")


def _squelch_threshold(seen: Counter[tuple[int, str]]) -> int:
    """Returns the highest power step that is silence, by a file's rule on quantiles of the histogram."""
    if not seen:
        return _NO_POWER
    steps, counts = np.array(sorted((step, count) for (step, _), count in seen.items())).T
    ranks = np.linspace(0, seen.total() - 1, min(seen.total(), _MOST_QUANTILES)).round()
    quantiles = steps[np.searchsorted(np.cumsum(counts), ranks, side="right")]
    silent = silent_frames(np.where(quantiles > _NO_POWER, 10 ** (quantiles / (10 * _STEPS_PER_DB)), 0))
    return int(quantiles[silent].max(initial=_NO_POWER))
