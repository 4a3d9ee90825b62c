"""Tells wide noise from a wide signal, where neither its level nor its spectrum can."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from iqflow.model.dataset import Samples
from iqflow.model.spectra import kurtosis, power_of_each

BLOCK = 4096  # Samples. The kurtosis of so many is good to about 0.04.

_GAUSSIAN = (1.82, 2.25)
_LAGS = slice(40, 8300)  # The useful part of an OFDM symbol, from Wi-Fi's to DVB-T's.
_CORRELATED = 2**17
_ECHO_OVER_NEIGHBOURS = 7
_LINE_OVER_NEIGHBOURS = 40


def noise_blocks(samples: Samples, *, ignore_lines: bool) -> NDArray[np.bool_]:
    """For each `BLOCK`, whether it is Gaussian. OFDM is too, but its cyclic prefixes give it away."""
    blocks = np.array_split(samples, max(len(samples) // BLOCK, 1))
    if ignore_lines:
        blocks = [_without_lines(block) for block in blocks]
    gaussian = np.array([_GAUSSIAN[0] < kurtosis(block) < _GAUSSIAN[1] for block in blocks])
    if ignore_lines:  # What is left of a carrier with no noise on it is only rounding.
        gaussian |= [
            power_of_each(block).mean() < 1e-5 * power_of_each(samples[:BLOCK]).mean() for block in blocks
        ]
    return gaussian & (gaussian.any() and not _repeats_itself(np.concatenate(blocks[: _CORRELATED // BLOCK])))


def _without_lines(block: Samples) -> Samples:
    """Spurs make noise look steadier than it is. The taper keeps a line to a few bins."""
    taper = np.hamming(len(block)).astype(np.float32)
    spectrum = fft.fft(block * taper)
    power = power_of_each(spectrum)
    is_line = power > _LINE_OVER_NEIGHBOURS * ndimage.median_filter(power, 65, mode="wrap")
    if not is_line.any():
        return block
    spectrum[ndimage.maximum_filter1d(is_line, 5, mode="wrap")] = 0
    rest: Samples = (fft.ifft(spectrum) / taper)[len(block) // 8 : -len(block) // 8]
    return rest


def _repeats_itself(samples: Samples) -> bool:
    correlation = np.abs(fft.ifft(power_of_each(fft.fft(samples))))[: len(samples) // 2]
    around = ndimage.median_filter(correlation[: _LAGS.stop], 65, mode="mirror")[_LAGS]
    return bool(np.any(correlation[_LAGS] > _ECHO_OVER_NEIGHBOURS * around))
