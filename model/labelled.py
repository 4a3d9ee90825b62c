"""A user's labelled frames from an .npz file, and their split into seen and unseen."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from iqflow.common.errors import InputError
from iqflow.common.progress import log
from iqflow.model.dataset import Dataset, Floats, Indices

_FRAME_KEYS = ("X", "frames")
_LABEL_KEYS = ("mod", "y", "labels")
_SNR_KEYS = ("snr", "snr_db")
_NAME_KEYS = ("classes",)

_UNSEEN_SHARE = 0.2
_FEWEST_TO_SPLIT = 5
_SMALLEST_GROUP = 10


def read_labelled(path: Path) -> Dataset:
    """Each frame is scaled to an RMS magnitude of 1, lest its level give its class away."""
    arrays = _arrays(path)
    frames = _frames(path, _required(path, arrays, _FRAME_KEYS, "frames"))
    labels, classes = _labels(
        path, _required(path, arrays, _LABEL_KEYS, "labels"), _find(path, arrays, _NAME_KEYS), len(frames)
    )
    return Dataset(frames, labels, _snr_db(path, _find(path, arrays, _SNR_KEYS), len(frames)), classes)


def split(data: Dataset, *, seed: int) -> tuple[Dataset, Dataset]:
    """Holds out a fifth of each class and SNR, as one run of rows.

    Neighbouring frames often overlap in time, so the frame on either side of that run is used for neither.
    """
    rng = np.random.default_rng(seed)
    seen, unseen = np.ones(len(data), bool), np.zeros(len(data), bool)
    for label, name in enumerate(data.classes):
        members = np.flatnonzero(data.labels == label)
        if len(members) < _FEWEST_TO_SPLIT:
            raise InputError(
                f"class {name!r} has {len(members)} frames, but training and testing it takes at least "
                f"{_FEWEST_TO_SPLIT}; add frames or leave the class out"
            )
        snrs, group, sizes = np.unique(data.snr_db[members], return_inverse=True, return_counts=True)
        by_snr = np.median(sizes) >= _SMALLEST_GROUP
        for rows in [members[group == index] for index in range(len(snrs))] if by_snr else [members]:
            count = round(_UNSEEN_SHARE * len(rows))
            if count:
                start = int(rng.integers(len(rows) - count + 1))
                unseen[rows[start : start + count]] = True
                seen[rows[max(start - 1, 0) : start + count + 1]] = False
    # Rows next to each other in the file may overlap even where their labels or SNRs differ.
    seen[1:] &= ~unseen[:-1]
    seen[:-1] &= ~unseen[1:]
    return data.take(seen), data.take(unseen)


def _arrays(path: Path) -> dict[str, NDArray[Any]]:
    """The arrays under keys that we know, in any case. Others are never read, so they may hold anything."""
    known = {key.lower() for key in (*_FRAME_KEYS, *_LABEL_KEYS, *_SNR_KEYS, *_NAME_KEYS)}
    try:
        with path.open("rb") as file, NpzFile(file, allow_pickle=False) as archive:
            return {key: np.asarray(archive[key]) for key in archive.files if key.lower() in known}
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}; check the path") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        if "pickle" in str(error):
            raise InputError(
                f"{path} holds pickled Python objects, which are unsafe to load; "
                "save labels as strings or integers, as in `labels.astype(str)`"
            ) from error
        raise InputError(
            f"{path} is not a whole .npz file ({error}); "
            "save labelled frames with `numpy.savez(path, X=frames, y=labels)`"
        ) from error


def _find(path: Path, arrays: dict[str, NDArray[Any]], keys: tuple[str, ...]) -> NDArray[Any] | None:
    found = [key for key in arrays if key.lower() in map(str.lower, keys)]
    if len(found) > 1:
        raise InputError(f"{path} has both {found[0]!r} and {found[1]!r}, which is ambiguous; keep one")
    return arrays[found[0]] if found else None


def _required(path: Path, arrays: dict[str, NDArray[Any]], keys: tuple[str, ...], what: str) -> NDArray[Any]:
    array = _find(path, arrays, keys)
    if array is None:
        raise InputError(f"{path} has no {what}; save them under the key {' or '.join(map(repr, keys))}")
    return array


def _frames(path: Path, array: NDArray[Any]) -> Floats:
    if array.ndim == 2 and array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=1)
    if array.ndim != 3 or array.dtype.kind not in "fiu" or array.shape[1:].count(2) != 1 or not array.size:
        raise InputError(
            f"{path} has frames of shape {array.shape} and type {array.dtype}; "
            "give numbers shaped (N, 2, length) or (N, length, 2), or complex ones shaped (N, length)"
        )
    frames = np.ascontiguousarray(array if array.shape[1] == 2 else array.swapaxes(1, 2), np.float32)
    if array.dtype.kind == "u":
        frames -= (np.iinfo(array.dtype).max + 1) / 2
    power = np.einsum("ncl,ncl->n", frames, frames, dtype=np.float64) / frames.shape[2]
    if not np.isfinite(power).all():
        raise InputError(
            f"frame {np.isfinite(power).argmin()} of {path} holds NaN or infinity; drop or repair it"
        )
    if not power.all():
        log.warning("%s has %d frames of nothing but zeros", path, np.sum(power == 0))
    frames /= np.sqrt(np.where(power > 0, power, 1))[:, None, None]
    return frames


def _labels(
    path: Path, array: NDArray[Any], names: NDArray[Any] | None, count: int
) -> tuple[Indices, tuple[str, ...]]:
    if array.ndim == 2 and array.shape[1] > 1 and array.dtype.kind in "biuf":
        if not (np.isin(array, (0, 1)).all() and (array.sum(axis=1) == 1).all()):
            raise InputError(
                f"{path} has labels of shape {array.shape} that are not one-hot; give one per frame"
            )
        array = array.argmax(axis=1)
    array = _per_frame(path, array, count, "labels")
    numbered = array.dtype.kind in "biuf"
    if numbered and not (np.isfinite(array).all() and (array == np.rint(array)).all()):
        raise InputError(f"{path} has labels that are not whole numbers; give class numbers or names")
    values, labels = np.unique(array.astype(np.int64) if numbered else _text(array), return_inverse=True)
    if len(values) < 2:
        raise InputError(f"{path} has only the class {values[0]}; a classifier needs at least two")
    if numbered and names is not None:
        if values[0] < 0 or values[-1] >= names.size:
            raise InputError(
                f"{path} has labels from {values[0]} to {values[-1]}, but {names.size} names in 'classes'; "
                "number the labels from 0, with a name for each"
            )
        values = _text(names.ravel())[values.astype(np.int64)]
    return labels.astype(np.int64), tuple(map(str, values))


def _text(array: NDArray[Any]) -> NDArray[np.str_]:
    decoded = np.strings.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array.astype(str)
    return np.strings.strip(decoded)


def _snr_db(path: Path, array: NDArray[Any] | None, count: int) -> Floats:
    if array is None:
        return np.full(count, np.nan, np.float32)
    if array.dtype.kind not in "fiu":
        raise InputError(f"{path} has SNRs of type {array.dtype}; give numbers, in dB")
    return _per_frame(path, array if array.ndim else np.full(count, array), count, "SNRs").astype(np.float32)


def _per_frame(path: Path, array: NDArray[Any], count: int, what: str) -> NDArray[Any]:
    if array.shape not in ((count,), (count, 1)):
        raise InputError(f"{path} has {count} frames but {what} of shape {array.shape}; give one per frame")
    return array.ravel()
