"""Accuracy, over all frames and by class and SNR, for training, `eval` and the report alike."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from iqflow.model.iq import Dataset, Float32s, Indices

_BATCH_FRAMES, _BATCH_VALUES = 64, 1 << 18
_MOST_SNRS = 64


@dataclass(frozen=True, eq=False)
class Score:
    """Whether each frame was classified correctly, with its label and SNR."""

    correct: NDArray[np.bool_]
    labels: Indices
    snr_db: Float32s

    @property
    def accuracy(self) -> float:
        """Returns the share of correct frames."""
        return float(self.correct.mean())

    def take(self, chosen: NDArray[np.bool_]) -> "Score":
        """Returns the score of the chosen frames."""
        return Score(self.correct[chosen], self.labels[chosen], self.snr_db[chosen])

    def by_class(self, classes: Sequence[str]) -> dict[str, float]:
        """Returns the accuracy of each class that occurs."""
        return {name: self.take(rows).accuracy for name, rows in class_groups(self.labels, classes).items()}

    def by_snr(self) -> dict[str, float]:
        """Returns the accuracy at each SNR."""
        return accuracy_by_snr(self.correct, self.snr_db)


def accuracy_by_snr(correct: NDArray[np.bool_], snr_db: Float32s) -> dict[str, float]:
    """Returns the share of `correct` frames in each of the `snr_groups`."""
    return {name: float(correct[rows].mean()) for name, rows in snr_groups(snr_db).items()}


def class_groups(labels: Indices, classes: Sequence[str]) -> dict[str, NDArray[np.bool_]]:
    """Returns a mask of the frames for each class that occurs."""
    return {classes[label]: labels == label for label in np.unique(labels)}


def snr_groups(snr_db: Float32s) -> dict[str, NDArray[np.bool_]]:
    """Returns a mask of the frames for each known SNR, or for steps of 2 dB if the SNRs are continuous."""
    steps = snr_db if len(np.unique(snr_db)) <= _MOST_SNRS else 2 * np.rint(snr_db / 2)
    return {f"{snr + 0:g}": steps == snr for snr in np.unique(steps[np.isfinite(steps)])}


@torch.no_grad()
def logits_of(network: nn.Module, frames: Float32s) -> Float32s:
    """Returns the network's outputs in eval mode, in batches of bounded size."""
    network.eval()
    count = min(max(_BATCH_VALUES // math.prod(frames.shape[1:]), 1), _BATCH_FRAMES)
    return (
        torch.cat([network(batch) for batch in torch.split(torch.from_numpy(frames), count)]).float().numpy()
    )


def predict(network: nn.Module, frames: Float32s) -> Indices:
    """Returns the winning class of each frame, the lowest on a tie."""
    return np.asarray(logits_of(network, frames).argmax(axis=1)) if len(frames) else np.empty(0, np.int64)


def score(network: nn.Module, chunks: Iterable[Dataset]) -> Score:
    """Returns the network's score on labelled frames."""
    parts = [(predict(network, chunk.frames) == chunk.labels, chunk.labels, chunk.snr_db) for chunk in chunks]
    return Score(*(np.concatenate(column) for column in zip(*parts, strict=True)))
