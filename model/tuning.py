"""Brings a burst to the centre, and to the few samples per symbol that classifiers are trained at."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from iqflow.model.bands import Band
from iqflow.model.channel import LARGEST_OFFSET
from iqflow.model.dataset import Samples, phasor
from iqflow.model.spectra import kurtosis, power_of_each, wrapped

LARGEST_DECIMATION = 1024

# Decimation widens a band to at most this, which is 4 to 10 samples per symbol, or the reference task's AM.
_KEYED_WIDTH, _SIDEBAND_WIDTH = 0.135, 0.06
_FEWEST_SAMPLES = 100
_CENTRE_ERROR = 0.12  # Of the width: echoes tilt a spectrum, and so move its middle.
_AUDIO_TOP = 0.05
_FILLS_THE_BAND = 0.45  # So wide a signal has no middle to speak of, and no room to move.
_LINE_SAMPLES = 2**15
_LINE_OVER_MEDIAN = 30


@dataclass(frozen=True)
class Tuning:
    shift: float = 0  # The frequency that is moved to zero, in cycles per sample.
    decimation: int = 1

    def applied(self, samples: Samples) -> Samples:
        """Output sample k is at input sample k × `decimation`."""
        if self.shift:
            samples = samples * phasor(-2 * np.pi * (self.shift * np.arange(len(samples)) % 1))
        if self.decimation == 1:
            return samples
        count = -(-len(samples) // self.decimation)
        kept = fft.next_fast_len(count + 16)  # The zeros keep the end from leaking into the start.
        spectrum = fft.fft(samples, kept * self.decimation)
        frequency = fft.fftfreq(kept)
        roll_off = np.sin(np.pi / 2 * np.clip((0.5 - np.abs(frequency)) / 0.05, 0, 1)) / self.decimation
        narrow = spectrum[np.rint(frequency * kept).astype(np.int64)] * roll_off.astype(np.float32)
        decimated: Samples = fft.ifft(narrow)[:count]
        return decimated


def choose_tuning(samples: Samples, band: Band, *, shift: float | None, decimation: int | None) -> Tuning:
    """Whichever of `shift` and `decimation` is given stands. A signal that is already right is left alone."""
    if shift is None and decimation is None and _is_upper_sideband(samples, band):
        return Tuning()
    if decimation is None:
        room = _SIDEBAND_WIDTH / band.extent if band.sidebands else _KEYED_WIDTH / band.width
        decimation = max(min(int(room), len(samples) // _FEWEST_SAMPLES, LARGEST_DECIMATION), 1)
    if shift is None:
        shift = _carrier(samples, band, decimation) if band.width < _FILLS_THE_BAND else 0
    return Tuning(shift, decimation)


def _is_upper_sideband(samples: Samples, band: Band) -> bool:
    """Audio just above the centre. With no carrier to go by, only its place tells what it is."""
    low, high = band.centre - band.width / 2, band.centre + band.width / 2
    is_placed = -2 * LARGEST_OFFSET < low < 0.6 * high and 0.005 < high < _AUDIO_TOP
    return is_placed and not band.sidebands and kurtosis(samples) > 1.4


def _carrier(samples: Samples, band: Band, decimation: int) -> float:
    """The middle of the band is rough. A carrier is exact, and so is the line in a power of PSK or QAM."""
    reach = _CENTRE_ERROR * band.width
    centred = Tuning(band.centre, decimation).applied(samples[: _LINE_SAMPLES * decimation])
    offset = 0 if band.sidebands else _line(centred, 2 * reach * decimation)
    if offset is None:
        return 0 if abs(band.centre) < reach else band.centre
    carrier = wrapped(band.centre + offset / decimation)
    return 0 if abs(carrier) * decimation <= 1.2 * LARGEST_OFFSET else carrier


def _line(samples: Samples, reach: float) -> float | None:
    """The frequency within `reach` of zero at which the signal, its square or its fourth power is a tone."""
    size = fft.next_fast_len(2 * len(samples))
    frequency, best = fft.fftfreq(size), (float(_LINE_OVER_MEDIAN), np.nan)
    samples = samples / max(float(np.abs(samples).mean()), 1e-30)
    for order in 1, 2, 4:
        near = np.flatnonzero(np.abs(frequency) <= order * reach)
        power = power_of_each(fft.fft(samples**order, size)[near])
        best = max(
            best, (power.max() / max(np.median(power), 1e-20), frequency[near[power.argmax()]] / order)
        )
    return None if np.isnan(best[1]) else float(best[1])
