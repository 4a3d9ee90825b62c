"""Gradient descent: the optimizers of each phase, and one epoch of it."""

from dataclasses import dataclass

import torch
from torch import nn
from torch.nn import functional

from iqflow.common.errors import InputError
from iqflow.common.progress import track
from iqflow.model.config import Training
from iqflow.model.dataset import Dataset, Floats
from iqflow.model.float_network import FloatNetwork
from iqflow.model.muon import Muon

_WARM_UP = 0.02
_WEIGHT_DECAY = 0.02
_ADAM_SHARE = 0.25  # Of the learning rate: Adam moves every element that far, Muon a whole row.


@dataclass(frozen=True)
class Phase:
    """A network and its optimizers, over `epochs` in which the learning rate falls to zero."""

    name: str
    network: nn.Module
    optimizers: tuple[torch.optim.Optimizer, ...]
    epochs: range


def float_phase(network: FloatNetwork, recipe: Training) -> Phase:
    weights = network.normalized_weights()
    others = [item for item in network.parameters() if all(item is not weight for weight in weights)]
    optimizers = (
        Muon(weights, lr=recipe.learning_rate, weight_decay=_WEIGHT_DECAY),
        torch.optim.Adam(others, lr=_ADAM_SHARE * recipe.learning_rate, fused=True),
    )
    return Phase("float", network, optimizers, range(recipe.epochs))


def qat_phase(network: nn.Module, recipe: Training) -> Phase:
    optimizer = torch.optim.Adam(network.parameters(), lr=recipe.qat_learning_rate, fused=True)
    return Phase("QAT", network, (optimizer,), range(recipe.epochs, recipe.epochs + recipe.qat_epochs))


def fit_epoch(phase: Phase, number: int, data: Dataset, *, batch: int, log_emphasis: Floats) -> float:
    """Trains on `data` in the order given, and returns the mean loss."""
    phase.network.train()
    steps = max(len(data) // batch, 1)
    frames = torch.from_numpy(data.frames).tensor_split(steps)
    labels = torch.from_numpy(data.labels).tensor_split(steps)
    total = 0.0
    for step in track(range(steps), f"epoch {number + 1}"):
        progress = (number - phase.epochs.start + (step + 0.5) / steps) / len(phase.epochs)
        # The offset accounts for the classes' unequal shares, so the network learns no bias from them.
        logits = phase.network(frames[step]) + torch.from_numpy(log_emphasis)
        loss = functional.cross_entropy(logits, labels[step])
        if not loss.isfinite():
            raise InputError(f"{phase.name} training diverged in epoch {number + 1}; lower its learning rate")
        phase.network.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        for optimizer in phase.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = optimizer.defaults["lr"] * min(progress / _WARM_UP, 1 - progress)
            optimizer.step()
        total += loss.item()
    return total / steps
