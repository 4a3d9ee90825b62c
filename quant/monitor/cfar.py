"""The detector's golden model: the noise floor, and a CFAR detector that groups bins into signals."""

import numpy as np

from iqflow.quant.codes import Ints
from iqflow.quant.monitor import spec
from iqflow.quant.monitor.spec import SUBBAND_BINS, SUBBANDS, Detection, DetectorSettings

_CENTRE = spec.FFT_SIZE // 2
_ERODED = (np.arange(SUBBANDS)[:, None] + np.arange(spec.FLOOR_WINDOW)) % SUBBANDS
_DILATED = (np.arange(SUBBANDS)[:, None] - np.arange(-1, spec.FLOOR_WINDOW + 1)) % SUBBANDS


def noise_floor(average: Ints) -> Ints:
    """Returns each subband's floor, in 1/64 octave: the morphological opening of the subbands' mean levels.

    An opening removes every hump that is narrower than its window, and follows tilts and filter skirts.
    It is widened by one subband, so that a steep skirt within a subband is no detection.
    """
    means = average.reshape(SUBBANDS, SUBBAND_BINS).sum(axis=1) >> 2
    floor: Ints = means[_ERODED].min(axis=1)[_DILATED].max(axis=1, initial=spec.LEAST_FLOOR)
    return floor


def plateau(floor: Ints) -> tuple[int, int]:
    """Returns the first and last bin of the floor's top, where a signal wider than its window would lie."""
    top = np.flatnonzero(floor >= floor.max() - spec.PLATEAU_DROP)
    return int(top[0]) * SUBBAND_BINS, int(top[-1]) * SUBBAND_BINS + SUBBAND_BINS - 1


class GoldenCfar:
    """A constant-false-alarm-rate detector, whose threshold rises while spurs would overfill its list."""

    def __init__(self, settings: DetectorSettings | None = None) -> None:
        self._settings = settings or DetectorSettings()
        self._steps = 1  # The first spectrum is not averaged yet.
        self._strongest = 0

    def __call__(self, average: Ints, floor: Ints) -> list[Detection]:
        """Returns one block's detections, from the band's lower end."""
        padded = np.concatenate([average[-1:], average, average[:1]])
        levels = padded[:-2] + 2 * average + padded[2:]
        excess = levels - floor.repeat(SUBBAND_BINS)
        self._strongest = max(self._strongest - spec.STRONGEST_DECAY, 4 * int(average.max()))
        found, margin = [], self._settings.threshold + self._steps * spec.MARGIN_STEP
        edges = _groups(excess >= spec.EDGE_MARGIN)
        # Every other maximum is that of a gap. A bin is added, as the last group may stop beyond the band.
        mosts = np.maximum.reduceat(np.append(excess, 0), edges)[::2].tolist() if edges else []
        for start, stop, most in zip(edges[::2], edges[1::2], mosts, strict=True):
            if most < margin:
                continue
            own = levels[start:stop]
            if (peak := int(own.max())) >= self._strongest - spec.DYNAMIC_RANGE:
                (occupied,) = (own >= peak - spec.OCCUPIED_DROP).nonzero()
                first, last, strong = start + int(occupied[0]), start + int(occupied[-1]), most >= spec.STRONG
                is_dc = first >= _CENTRE - spec.DC_BINS and last <= _CENTRE + spec.DC_BINS
                is_ignored = any(low <= first and last <= high for low, high in self._settings.ignored)
                if (most >= spec.LINE_MARGIN or last - first > spec.LINE_BINS) and not (is_dc or is_ignored):
                    found.append(Detection(first, last, peak, strong))
        if len(found) > spec.MOST_DETECTIONS:
            self._steps = min(self._steps + 1, spec.MOST_MARGIN_STEPS)
        elif len(found) < spec.MOST_DETECTIONS // 2:
            self._steps = max(self._steps - 1, 0)
        return found[: spec.MOST_DETECTIONS]


def _groups(above: np.typing.NDArray[np.bool_]) -> list[int]:
    """Returns the start and the stop of each run of bins, in turn.

    Runs are joined over gaps of up to an eighth of the wider side, as those lie between a signal's lobes.
    """
    padded = np.zeros(len(above) + 2, np.bool_)
    padded[1:-1] = above
    runs, edges = (padded[1:] != padded[:-1]).nonzero()[0].tolist(), list[int]()
    for start, stop in zip(runs[::2], runs[1::2], strict=True):
        if edges and start - edges[-1] <= max(stop - start, edges[-1] - edges[-2]) >> 3:
            edges[-1] = stop
        else:
            edges += start, stop
    return edges
