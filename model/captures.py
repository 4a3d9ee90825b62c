"""Opens raw IQ captures and .npy arrays without reading them."""

import math
import stat
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from iqflow.common.errors import InputError
from iqflow.common.progress import log
from iqflow.model.file_names import format_by_alias, format_in_name, sample_rate_in_name

# Interleaved I and Q: the type of each, the value that means zero, and the step from there to full scale.
_RAW = {"cu8": ("u1", 128, 128), "cs8": ("i1", 0, 128), "cs16": ("<i2", 0, 32768), "cf32": ("<f4", 0, 1)}
FORMATS = (*_RAW, "npy")

_CONVERT = "convert it to raw cu8, cs8, cs16 or cf32 samples, or to .npy"
_SIGMF = "SigMF is not supported yet; open the .sigmf-data file as raw samples, by giving its format"
_PICKLE = "pickles are unsafe to load; save the frames with `numpy.save`"
_REFUSED_EXTENSIONS = {
    ".wav": f"WAV is not supported yet; {_CONVERT}",
    ".sigmf": _SIGMF,
    ".sigmf-data": _SIGMF,
    ".sigmf-meta": _SIGMF,
    ".pkl": _PICKLE,
    ".pickle": _PICKLE,
    ".npz": "an .npz is for training; save its frames alone with `numpy.save`",
}


@dataclass(frozen=True)
class Capture:
    """Where the values lie in a file. A raw capture is an array of shape (samples, 2)."""

    path: Path
    format: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    sample_rate: float | None
    header_bytes: int = 0
    fortran_order: bool = False
    zero: int = 0
    full_scale: int = 1  # Values are read as (stored − zero) ÷ full_scale.

    @property
    def samples(self) -> int:
        """Complex samples, or plain values if the array has no axis of I and Q."""
        paired = self.dtype.kind != "c" and len(self.shape) > 1 and 2 in self.shape[-2:]
        return math.prod(self.shape) // (2 if paired else 1)

    def stored(self) -> NDArray[Any]:
        """A fresh read-only map. Dropping it gives its pages back, so take one for each batch."""
        try:
            return np.memmap(
                self.path, self.dtype, "r", self.header_bytes, self.shape, "F" if self.fortran_order else "C"
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot read {self.path}: {error}; check that it is whole and in place"
            ) from error


def open_capture(path: Path, *, format: str | None = None) -> Capture:
    """`format` is one of `FORMATS`; without it, the file's name decides."""
    path = Path(path)
    size, head = _size_and_head(path)
    chosen = _format(path, head, format)
    return _open_npy(path, size) if chosen == "npy" else _open_raw(path, size, chosen)


def _size_and_head(path: Path) -> tuple[int, bytes]:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path} is a folder, pipe or device; give the path of a capture file")
        with path.open("rb") as file:
            head = file.read(12)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}; check the path") from error
    if not head:
        raise InputError(f"{path} is empty; record or copy it again")
    return status.st_size, head


def _format(path: Path, head: bytes, asked: str | None) -> str:
    if head[:4] in (b"RIFF", b"RF64") and head[8:] == b"WAVE":
        raise InputError(f"cannot read {path}: {_REFUSED_EXTENSIONS['.wav']}")
    if asked is None and path.suffix.lower() in _REFUSED_EXTENSIONS:
        raise InputError(f"cannot read {path}: {_REFUSED_EXTENSIONS[path.suffix.lower()]}")
    chosen = format_in_name(path) if asked is None else format_by_alias(asked)
    if asked is not None and chosen is None:
        raise InputError(f"{asked!r} is not a capture format; give one of {', '.join(FORMATS)}")
    if head.startswith(npy.MAGIC_PREFIX):
        if chosen not in (None, "npy"):
            raise InputError(
                f"{path} is a NumPy file, not raw {chosen}; name it .npy, or give npy as its format"
            )
        return "npy"
    if chosen is None:
        raise InputError(
            f"the name of {path} does not say what its samples are; "
            f"give its format ({', '.join(FORMATS)}), or rename it with that extension"
        )
    return chosen


def _open_raw(path: Path, size: int, format: str) -> Capture:
    code, zero, full_scale = _RAW[format]
    dtype = np.dtype(code)
    samples, spare = divmod(size, 2 * dtype.itemsize)
    if not samples:
        raise InputError(f"{path} has {size} bytes, less than one {format} sample; record or copy it again")
    if spare:
        log.warning("%s ends in a partial sample; its last %d bytes are left out", path, spare)
    return Capture(
        path, format, dtype, (samples, 2), sample_rate_in_name(path), zero=zero, full_scale=full_scale
    )


def _open_npy(path: Path, size: int) -> Capture:
    try:
        with path.open("rb") as file:
            old = npy.read_magic(file) == (1, 0)
            shape, fortran_order, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(
                file
            )
            header_bytes = file.tell()
    except (ValueError, SyntaxError, TokenError) as error:
        raise InputError(
            f"{path} has no whole .npy header; save it with `numpy.save`, or give its format if it is raw"
        ) from error
    if dtype.hasobject:
        raise InputError(
            f"{path} holds pickled Python objects, which are unsafe to load; save an array of numbers"
        )
    if dtype.kind not in "biufc":
        raise InputError(f"{path} holds values of type {dtype}; save an array of numbers")
    if not shape or min(shape) < 1:
        raise InputError(f"{path} has the shape {shape}, so it holds no frames; save at least one")
    needed = header_bytes + math.prod(shape) * dtype.itemsize
    if size < needed:
        raise InputError(
            f"{path} is truncated: its shape {shape} takes {needed} bytes, not {size}; copy it again"
        )
    return Capture(path, "npy", dtype, shape, sample_rate_in_name(path), header_bytes, fortran_order)
