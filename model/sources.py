"""Where training frames come from. An epoch depends only on the seed and its number, so a run can resume."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from iqflow.model import signals
from iqflow.model.config import Config
from iqflow.model.dataset import Dataset, Floats

# Training seeds have three words, so they meet neither the test's nor a plain `seed=N` of a user's.
_TRAIN, _TEST, _SWEEP = 1, 2, 3
_SWEEP_SNR_DB = range(-10, 31, 2)
_TEST_CHUNK = 2200
_LEVEL_MARGIN = 1.5  # So that the task's extreme levels are not the edge of what was seen.
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Source(Protocol):
    @property
    def classes(self) -> tuple[str, ...]: ...

    @property
    def length(self) -> int: ...

    @property
    def fingerprint(self) -> str:
        """Tells this source from any other that the same config could be used with."""

    @property
    def log_emphasis(self) -> Floats:
        """How much more often than in the test each class is drawn."""

    def epoch(self, number: int) -> Dataset: ...

    def test(self) -> Iterator[Dataset]:
        """Unseen frames for the headline accuracy."""

    def sweep(self) -> Iterator[Dataset]:
        """Unseen frames for the accuracy by SNR."""


@dataclass(frozen=True)
class Generated:
    """Fresh frames of the reference task in every epoch, easy ones first."""

    config: Config
    classes = signals.CLASSES
    fingerprint = "reference"

    @property
    def length(self) -> int:
        return self.config.signals.length

    @property
    def log_emphasis(self) -> Floats:
        return np.log(np.array(self.config.signals.emphasis, np.float32))

    def epoch(self, number: int) -> Dataset:
        recipe, count = self.config.signals, self.config.training.epoch_frames
        rng = np.random.default_rng([self.config.seed, _TRAIN, number + 1])
        # Golden-ratio steps give every batch nearly the same mix of classes, which steadies batch norm.
        draws = (rng.random() + _GOLDEN_RATIO * np.arange(count)) % 1
        labels = np.searchsorted(np.cumsum(recipe.emphasis)[:-1] / sum(recipe.emphasis), draws)
        # A network finds the QAMs' amplitude rings far sooner at a steady level and without noisy frames.
        progress = (number + 1) / self.config.training.epochs
        spread_db = float(np.interp(progress, (0.1, 0.4), (0, _LEVEL_MARGIN * signals.LEVEL_SPREAD_DB)))
        noisy = rng.random(count) < recipe.noisy_share * np.interp(progress, (0.25, 0.5), (0, 1))
        snr_db = np.where(noisy, rng.uniform(*recipe.noisy_snr_db, count), rng.uniform(*recipe.snr_db, count))
        return signals.generate(
            rng, labels, snr_db.astype(np.float32), length=self.length, level_spread_db=spread_db
        )

    def test(self) -> Iterator[Dataset]:
        count = self.config.training.test_frames
        for start in range(0, count, _TEST_CHUNK):
            seed = [self.config.seed, _TEST, start + 1]
            yield signals.reference_frames(min(_TEST_CHUNK, count - start), seed=seed, length=self.length)

    def sweep(self) -> Iterator[Dataset]:
        count = max(self.config.training.test_frames // 20, len(self.classes))
        for step, snr in enumerate(_SWEEP_SNR_DB):
            seed = [self.config.seed, _SWEEP, step + 1]
            yield signals.reference_frames(count, seed=seed, snr_db=(snr, snr), length=self.length)


@dataclass(frozen=True)
class Recorded:
    """A user's labelled frames. An epoch is one pass, of at most `epoch_frames`."""

    config: Config
    seen: Dataset
    unseen: Dataset

    @property
    def classes(self) -> tuple[str, ...]:
        return self.seen.classes

    @property
    def length(self) -> int:
        return int(self.seen.frames.shape[2])

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr((self.classes, self.seen.frames.shape)).encode())
        digest.update(np.ascontiguousarray(self.seen.frames).data)
        digest.update(self.seen.labels.tobytes())
        return digest.hexdigest()

    @property
    def log_emphasis(self) -> Floats:
        return np.zeros(len(self.classes), np.float32)

    def epoch(self, number: int) -> Dataset:
        rng = np.random.default_rng([self.config.seed, _TRAIN, number + 1])
        return self.seen.take(rng.permutation(len(self.seen))[: self.config.training.epoch_frames])

    def test(self) -> Iterator[Dataset]:
        """The frames within the headline's SNR range, or all if there are none."""
        low, high = signals.HEADLINE_SNR_DB
        within = (self.unseen.snr_db >= low) & (self.unseen.snr_db <= high)
        yield self.unseen.take(within) if within.any() else self.unseen

    def sweep(self) -> Iterator[Dataset]:
        yield self.unseen.take(np.isfinite(self.unseen.snr_db))
