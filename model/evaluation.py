"""How often a network is right."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from iqflow.model.dataset import Dataset, Floats, Indices

_BATCH = 64
_MOST_SNRS = 64


@dataclass(frozen=True, eq=False)
class Score:
    """One entry per frame."""

    correct: NDArray[np.bool_]
    labels: Indices
    snr_db: Floats

    @property
    def accuracy(self) -> float:
        return float(self.correct.mean())

    def by_class(self, classes: Sequence[str]) -> dict[str, float]:
        return {classes[label]: self._where(self.labels == label) for label in np.unique(self.labels)}

    def by_snr(self) -> dict[str, float]:
        """By each SNR that occurs, or in steps of 2 dB if they are continuous."""
        snr_db = self.snr_db if len(np.unique(self.snr_db)) <= _MOST_SNRS else 2 * np.rint(self.snr_db / 2)
        return {f"{snr + 0:g}": self._where(snr_db == snr) for snr in np.unique(snr_db)}

    def _where(self, chosen: NDArray[np.bool_]) -> float:
        return float(self.correct[chosen].mean())


@torch.no_grad()
def predict(network: nn.Module, frames: Floats) -> Indices:
    """The winning class of each frame, the lowest on a tie."""
    network.eval()
    winners = np.empty(len(frames), np.int64)
    for start in range(0, len(frames), _BATCH):
        batch = slice(start, start + _BATCH)
        winners[batch] = network(torch.from_numpy(frames[batch])).numpy().argmax(axis=1)
    return winners


def score(network: nn.Module, chunks: Iterable[Dataset]) -> Score:
    parts = [(predict(network, chunk.frames) == chunk.labels, chunk.labels, chunk.snr_db) for chunk in chunks]
    return Score(*(np.concatenate(column) for column in zip(*parts, strict=True)))
