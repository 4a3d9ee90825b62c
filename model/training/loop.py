"""The phases of a training with their optimizers, and the loop that checkpoints after each epoch."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from iqflow.common.errors import InputError
from iqflow.common.progress import log, track
from iqflow.model.config import Config, TrainingConfig
from iqflow.model.datasets.augment import augmented
from iqflow.model.iq import Dataset, Float32s
from iqflow.model.networks.float_network import FloatNetwork
from iqflow.model.networks.quant_network import weighted_layers
from iqflow.model.training import checkpoint, pruning
from iqflow.model.training.checkpoint import Checkpoint
from iqflow.model.training.lut_budget import LutBudget
from iqflow.model.training.mac_budget import MacBudget
from iqflow.model.training.muon import Muon
from iqflow.model.training.sources import FrameSource

_FEWEST_FRAMES = 2048  # In an epoch of fine-tuning.
_AUGMENT = 4  # A word of the seed that the sources do not use.

_WARM_UP = 0.02
_WEIGHT_DECAY = 0.02
_ADAM_SHARE = 0.25  # Of the learning rate: Adam moves every element that far, Muon a whole row.
_TEMPERATURE = 2.0
_FREEZE_AFTER = 0.6  # Of the fake-quantized epochs.


@dataclass(frozen=True)
class Phase:
    """One phase: a network and its optimizers, over `epochs` in which the learning rate decays."""

    name: str
    network: nn.Module
    optimizers: tuple[torch.optim.Optimizer, ...]
    epochs: range
    weights: Sequence[Tensor]
    sparsity: Sequence[float]  # For each of `weights`, in the end.
    teacher: nn.Module | None = None
    # Epochs in which batch norm stands still, lest its jitter flip rounded weights, and then each layer.
    frozen_epochs: range = range(0)
    follows_teacher: bool = False  # Whether the labels count for nothing.
    budget: MacBudget | LutBudget | None = None


def float_phase(
    network: FloatNetwork, recipe: TrainingConfig, sparsity: Sequence[float], teacher: nn.Module | None
) -> Phase:
    """Returns the first phase, which trains in floating point with batch norm."""
    optimizers = optimizers_for(network, network.weights()[:-1], recipe.learning_rate)
    return Phase("float", network, optimizers, range(recipe.epochs), network.weights(), sparsity, teacher)


def fake_quant_phase(
    network: FloatNetwork, recipe: TrainingConfig, sparsity: Sequence[float], teacher: nn.Module
) -> Phase:
    """Returns the phase in which the float network trains with fake quantization.

    It is several times faster than Brevitas, and batch norm is still there to help.
    """
    optimizers = optimizers_for(network, network.weights()[:-1], recipe.rounding_learning_rate)
    epochs = range(recipe.epochs, recipe.epochs + recipe.rounding_epochs)
    frozen_epochs = epochs[round(_FREEZE_AFTER * len(epochs)) :]
    return Phase("rounding", network, optimizers, epochs, network.weights(), sparsity, teacher, frozen_epochs)


def optimizers_for(
    network: nn.Module, matrices: Sequence[Tensor], rate: float
) -> tuple[torch.optim.Optimizer, ...]:
    """Returns Muon for `matrices`, and Adam for the network's other parameters."""
    others = [item for item in network.parameters() if all(item is not weight for weight in matrices)]
    adam = torch.optim.Adam(others, lr=_ADAM_SHARE * rate, fused=True)
    return (Muon(matrices, lr=rate, weight_decay=_WEIGHT_DECAY), adam) if matrices else (adam,)


def qat_phase(
    network: nn.Module, recipe: TrainingConfig, sparsity: Sequence[float], teacher: nn.Module
) -> Phase:
    """Returns the last phase: quantization-aware training of the Brevitas network, with fixed scales."""
    optimizer = torch.optim.Adam(network.parameters(), lr=recipe.qat_learning_rate, fused=True)
    epochs = range(recipe.total_epochs - recipe.qat_epochs, recipe.total_epochs)
    weights = [layer.weight for layer in weighted_layers(network).values()]
    follows = recipe.qat_follows_float
    return Phase("QAT", network, (optimizer,), epochs, weights, sparsity, teacher, follows_teacher=follows)


def fit_epoch(
    phase: Phase, number: int, data: Dataset, recipe: TrainingConfig, log_emphasis: Float32s
) -> float:
    """Trains on `data` in the order given, on the network's device, and returns the mean loss."""
    phase.network.train()
    if number in phase.frozen_epochs and isinstance(phase.network, FloatNetwork):
        phase.network.freeze_statistics()
        phase.network.freeze_weights((number + 1 - phase.frozen_epochs.start) / len(phase.frozen_epochs))
    device, steps = phase.weights[0].device, max(len(data) // recipe.batch, 1)
    frames = torch.from_numpy(data.frames).to(device).tensor_split(steps)
    labels = torch.from_numpy(data.labels).to(device).tensor_split(steps)
    # The offset accounts for the classes' unequal shares, so the network learns no bias from them.
    offset = torch.from_numpy(log_emphasis).to(device)

    def loss_of(step: int) -> Tensor:
        batch = frames[step % steps]
        logits = phase.network(batch)
        # The logit of "unknown" is the constant 0, so outliers push all the others below that.
        padded = functional.pad(logits, (0, len(offset) - logits.shape[1]))
        if phase.teacher is not None and phase.follows_teacher:
            return distillation_loss(padded, phase.teacher, batch)
        loss = functional.cross_entropy(padded + offset, labels[step % steps])
        if phase.teacher is not None and recipe.distillation:
            return loss.lerp(distillation_loss(logits, phase.teacher, batch), recipe.distillation)
        return loss

    done = (number + 1) / recipe.epochs
    if isinstance(phase.budget, MacBudget) and number < recipe.epochs:
        phase.budget.prune(phase.weights, done, loss_of)
    elif isinstance(phase.budget, LutBudget) and isinstance(phase.network, FloatNetwork):
        phase.budget.prune(phase.network, number)
    shares = [pruning.ramp(done) * share for share in phase.sparsity]
    masks, total = pruning.Masks(phase.weights, shares, everywhere=bool(phase.budget)), 0.0
    for step in track(range(steps), f"epoch {number + 1}"):
        progress = (number - phase.epochs.start + (step + 0.5) / steps) / len(phase.epochs)
        loss = loss_of(step)
        if not loss.isfinite():
            raise InputError(f"{phase.name} training diverged in epoch {number + 1}; lower its learning rate")
        phase.network.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        for optimizer in phase.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = optimizer.defaults["lr"] * min(progress / _WARM_UP, 1 - progress)
            optimizer.step()
        masks.apply()
        total += loss.item()
    return total / steps


def distillation_loss(logits: Tensor, teacher: nn.Module, frames: Tensor) -> Tensor:
    """Returns the loss of Hinton et al. (2015): the KL divergence between softened class probabilities."""
    with torch.no_grad():
        taught = teacher.eval()(frames)
        taught = functional.pad(taught, (0, logits.shape[1] - taught.shape[1]))  # The logit of "unknown".
        targets = (taught / _TEMPERATURE).log_softmax(1)
    predicted = (logits / _TEMPERATURE).log_softmax(1)
    return _TEMPERATURE**2 * functional.kl_div(predicted, targets, reduction="batchmean", log_target=True)


class TrainingLoop:
    """The state of a training, which resumes from the checkpoint at `path` if there is one."""

    def __init__(self, path: Path, recipe: Config, source: FrameSource) -> None:
        self.path, self._recipe, self._source = path, recipe.training, source
        self._seed = recipe.seed
        self.state = checkpoint.load(path) if path.is_file() else Checkpoint()
        self._wall_origin = time.monotonic() - self.state.seconds
        self._cpu_origin = time.process_time() - self.state.cpu_seconds
        if self.state.epochs_done:
            log.info("resuming from %s, after epoch %d", path, self.state.epochs_done)
        elif any(other != path for other in path.parent.glob("checkpoint-*.pt")):
            log.warning(
                "%s holds checkpoints of another config or data: keeping them, starting anew", path.parent
            )
        checkpoint.save(path, self.state)  # An unwritable folder should fail now, not after an epoch.

    def times(self) -> dict[str, float]:
        """Returns the wall and CPU time, summed over every sitting of this run."""
        return {
            "seconds": round(time.monotonic() - self._wall_origin, 1),
            "cpu_seconds": round(time.process_time() - self._cpu_origin, 1),
        }

    def complete(self, phase: Phase) -> None:
        """Restores `phase` from the checkpoint, and trains whichever of its epochs remain."""
        if phase.name in self.state.networks:
            phase.network.load_state_dict(self.state.networks[phase.name])
        if phase.epochs.start < self.state.epochs_done < phase.epochs.stop:
            for optimizer, saved in zip(phase.optimizers, self.state.optimizers, strict=True):
                optimizer.load_state_dict(saved)
        if not phase.epochs:
            self._save(phase)
        total = self._recipe.total_epochs
        for number, data in _prefetched(self._source, range(self.state.epochs_done, phase.epochs.stop)):
            loss = fit_epoch(
                phase, number, self._augmented(data, number), self._recipe, self._source.log_emphasis
            )
            self.state = replace(self.state, epochs_done=number + 1)
            self._save(phase)
            log.info(
                "epoch %d of %d (%s): loss %.3f, %d s",
                number + 1,
                total,
                phase.name,
                loss,
                self.state.seconds,
            )

    def _augmented(self, data: Dataset, number: int) -> Dataset:
        """Returns an epoch's frames. Fine-tuning repeats a few, or an epoch would be a single step."""
        if self._recipe.start_from and len(data) < (fewest := min(_FEWEST_FRAMES, self._recipe.epoch_frames)):
            data = data.take(np.arange(fewest) % len(data))
        return augmented(
            np.random.default_rng([self._seed, _AUGMENT, number + 1]), data, self._recipe.augment
        )

    def _save(self, phase: Phase) -> None:
        self.state = Checkpoint(
            epochs_done=self.state.epochs_done,
            networks={**self.state.networks, phase.name: phase.network.state_dict()},
            optimizers=[optimizer.state_dict() for optimizer in phase.optimizers],
            **self.times(),
        )
        checkpoint.save(self.path, self.state)


def _prefetched(source: FrameSource, numbers: range) -> Iterator[tuple[int, Dataset]]:
    """Makes the next epoch's frames on another core while this one trains."""
    if not numbers:
        return
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(source.epoch, numbers[0])
        for number in numbers:
            data = coming.result()
            if number + 1 in numbers:
                coming = pool.submit(source.epoch, number + 1)
            yield number, data
