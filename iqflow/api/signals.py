"""The built-in signal source."""

from iqflow.model.dataset import Dataset
from iqflow.model.signals import FRAME_SAMPLES, HEADLINE_SNR_DB, reference_frames


def signals(
    count: int, *, seed: int, snr_db: tuple[float, float] = HEADLINE_SNR_DB, length: int = FRAME_SAMPLES
) -> Dataset:
    """Frames of the reference task: `frames` (count, 2, length), `labels`, `snr_db` and `classes`."""
    return reference_frames(count, seed=seed, snr_db=snr_db, length=length)
