"""The reference task: eleven modulations through a mild multipath channel, as seeded frames."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import fft

from iqflow.common.errors import InputError
from iqflow.model import analogue, channel, keying
from iqflow.model.dataset import Dataset, Floats, Indices, Samples, as_channels
from iqflow.model.keying import Reals

FRAME_SAMPLES = 1024
HEADLINE_SNR_DB = (10.0, 30.0)
LEVEL_SPREAD_DB = 1.0

_MARGIN = 32  # Samples dropped at each end, where the echoes wrap around.
_BATCH = 64  # Frames made at once: few enough to stay in the cache.


def _samples_per_symbol(rng: np.random.Generator, count: int) -> Reals:
    """4 to 10: a whole number for a third of the frames, any for the rest."""
    return np.where(rng.random(count) < 1 / 3, rng.integers(4, 11, count), rng.uniform(4, 10, count))


def _linear(constellation: Samples, rng: np.random.Generator, count: int, length: int) -> Samples:
    period = _samples_per_symbol(rng, count)
    return keying.shaped(
        rng.choice(constellation, (count, keying.symbol_count(length, period))),
        length,
        samples_per_symbol=period,
        timing=rng.random(count),
        roll_off=rng.uniform(0.2, 0.5, count),
        span=rng.choice([8, 12, keying.PULSE_SPAN], count),
    )


def _fsk(bt: float | None, rng: np.random.Generator, count: int, length: int) -> Samples:
    period = _samples_per_symbol(rng, count)
    bits = rng.choice(np.array([-1, 1], np.float32), (count, keying.symbol_count(length, period)))
    return keying.frequency_keyed(
        bits, length, samples_per_symbol=period, timing=rng.random(count), index=0.5, bt=bt
    )


def _upper_sideband(rng: np.random.Generator, count: int, length: int) -> Samples:
    """An analytic message is its own upper sideband."""
    return analogue.message(rng, length, rng.uniform(0.01, 0.04, count))


def _audio(rng: np.random.Generator, count: int, length: int) -> Floats:
    return analogue.compressed(rng, _upper_sideband(rng, count, length).real)


def _am(rng: np.random.Generator, count: int, length: int) -> Samples:
    return analogue.double_sideband(_audio(rng, count, length), rng.uniform(0.5, 1, count))


def _fm(rng: np.random.Generator, count: int, length: int) -> Samples:
    return analogue.frequency_modulated(_audio(rng, count, length), rng.uniform(0.05, 0.15, count))


# Each makes `count` rows of `length` clean samples.
TRANSMITTERS: dict[str, Callable[[np.random.Generator, int, int], Samples]] = {
    "8PSK": partial(_linear, keying.psk(8)),
    "AM-DSB": _am,
    "AM-SSB": _upper_sideband,
    "BPSK": partial(_linear, keying.pam(2)),
    "CPFSK": partial(_fsk, None),
    "GFSK": partial(_fsk, 0.35),
    "PAM4": partial(_linear, keying.pam(4)),
    "QAM16": partial(_linear, keying.qam(16)),
    "QAM64": partial(_linear, keying.qam(64)),
    "QPSK": partial(_linear, keying.psk(4)),
    "WBFM": _fm,
}
CLASSES = tuple(TRANSMITTERS)


def reference_frames(
    count: int,
    *,
    seed: int | Sequence[int],
    snr_db: tuple[float, float] = HEADLINE_SNR_DB,
    length: int = FRAME_SAMPLES,
) -> Dataset:
    """Frames of all classes in equal shares and random order, with SNRs uniform over `snr_db`."""
    if count < 1 or length < 1:
        raise InputError(f"cannot generate {count} frames of {length} samples; ask for at least 1 of each")
    if not (np.isfinite(snr_db).all() and snr_db[0] <= snr_db[1]):
        raise InputError(f"the SNR range {snr_db} is not usable; give two finite values, the lower first")
    if np.min(seed) < 0:
        raise InputError(f"the seed {seed} is negative; give 0 or more")
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.resize(rng.permutation(len(CLASSES)), count))
    return generate(rng, labels, rng.uniform(*snr_db, count).astype(np.float32), length=length)


def generate(
    rng: np.random.Generator,
    labels: Indices,
    snr_db: Floats,
    *,
    length: int = FRAME_SAMPLES,
    level_spread_db: float = LEVEL_SPREAD_DB,
) -> Dataset:
    """One frame for each label and SNR."""
    frames = np.empty((len(labels), 2, length), np.float32)
    padded = fft.next_fast_len(length + 2 * _MARGIN, real=True)
    for label, transmit in enumerate(TRANSMITTERS.values()):
        members = np.flatnonzero(labels == label)
        for start in range(0, len(members), _BATCH):
            rows = members[start : start + _BATCH]
            samples = channel.with_echoes(rng, transmit(rng, len(rows), padded))
            samples = channel.off_tune(rng, samples[:, _MARGIN : _MARGIN + length])
            samples = channel.with_noise(rng, samples, snr_db[rows])
            frames[rows] = as_channels(channel.at_level(rng, samples, level_spread_db))
    return Dataset(frames, labels, snr_db, CLASSES)
