"""Reads a recording or a pipe as the 16-bit samples that a monitor's port takes."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from iqflow.common.errors import InputError
from iqflow.common.files import standard_input
from iqflow.common.progress import log
from iqflow.model.captures import Capture, open_capture
from iqflow.model.formats.pipe import PipeDecoder
from iqflow.model.formats.registry import raw_encoding
from iqflow.model.iq import Samples
from iqflow.quant.monitor.spec import SAMPLE_BITS
from iqflow.sources.receiver import Receiver

_PIECE = 1 << 17
_FULL_SCALE = 2**15
_CODE = 1 << 16 - SAMPLE_BITS
_LEAST_PEAK = 1 / 8
_MOST_GAIN_DB = 600


@dataclass(frozen=True, eq=False)
class SampleSource:
    """A recording, a live `receiver`, or else the pipe on standard input, and the gain that it gets."""

    capture: Capture | None
    format: str
    gain: float
    receiver: Receiver | None = None
    frequency: float | None = None  # In Hz, of a source that is no recording.

    @classmethod
    def open(
        cls,
        source: str,
        format: str | None = None,
        gain_db: float | None = None,
        receiver: Receiver | None = None,
    ) -> "SampleSource":
        """Opens a file, or the pipe "-". Without `gain_db`, a file is scaled only if it needs that."""
        if gain_db is not None and not abs(gain_db) <= _MOST_GAIN_DB:
            raise InputError(f"--gain is {gain_db}; give decibels, such as 12")
        gain = None if gain_db is None else 10 ** (gain_db / 20)
        if receiver:
            return cls(None, receiver.format, gain or 1, receiver, receiver.frequency)
        if source == "-":
            raw_encoding(format or "cu8"), standard_input()
            return cls(None, format or "cu8", gain or 1)
        capture = open_capture(Path(source), format=format)
        if not capture.is_one_signal or not capture.samples:
            raise InputError(
                f"{source} is no recording of a band, which a monitor needs; try `iqflow classify`"
            )
        gain = gain or _fitting_gain(capture)
        log.info("%s: a gain of %+.0f dB ahead of the 12-bit converter", source, 20 * math.log10(gain))
        return cls(capture, capture.format, gain)

    def pieces(self, length: int = _PIECE) -> Iterator[NDArray[np.int16]]:
        """Yields (samples, 2) codes, at most `length` at a time. A pipe also ends with Ctrl-C."""
        for samples in _read(self.capture, length) if self.capture else self._piped(length):
            yield self.codes(samples)

    def codes(self, samples: Samples) -> NDArray[np.int16]:
        """Returns what a 12-bit converter makes of `samples` after the gain, at the top of 16 bits."""
        scaled = np.ascontiguousarray(samples).view(np.float32).reshape(-1, 2) * np.float64(self.gain)
        most = _FULL_SCALE // _CODE
        return np.asarray(np.rint(scaled * most).clip(-most, most - 1).astype(np.int16) * _CODE)

    def _piped(self, length: int) -> Iterator[Samples]:
        decode, pending, is_empty = PipeDecoder(self.format), b"", True
        read = self.receiver.read if self.receiver else partial(os.read, standard_input())
        size = decode.encoding.sample_bytes
        with suppress(KeyboardInterrupt):
            while chunk := read(length * size - len(pending)):
                whole = len(pending := pending + chunk) // size * size
                samples, pending = decode(pending[:whole]), pending[whole:]
                is_empty = is_empty and not whole
                yield samples
        if is_empty and not self.receiver:
            raise InputError("the pipe ended before its first sample; check what writes it")


def _read(capture: Capture, length: int) -> Iterator[Samples]:
    return (capture.read(start, start + length) for start in range(0, capture.samples, length))


def _fitting_gain(capture: Capture) -> float:
    """Returns 1, or the power of two that keeps a recording from clipping or from losing its lowest bits."""
    peak, is_exact = 0.0, True
    for samples in _read(capture, _PIECE):
        values = np.ascontiguousarray(samples).view(np.float32)
        peak = max(peak, float(np.abs(values).max()))
        is_exact = is_exact and peak <= 1 and not np.any(values * (_FULL_SCALE // _CODE) % 1)
    return 1 if is_exact or _LEAST_PEAK <= peak <= 1 else 2.0 ** -math.ceil(math.log2(peak))
