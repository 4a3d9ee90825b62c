"""Trains any module by a recipe: a user's own, or a recipe's network with gates.

A float module trains as it is. It is then exported and quantized, and that quantized twin trains on. A
Brevitas module has its quantizers from the start.
"""

import copy
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from iqflow.common.errors import InputError
from iqflow.model.config import Config, NetworkConfig
from iqflow.model.export import is_quantized, to_qonnx
from iqflow.model.iq import Float32s
from iqflow.model.training.loop import Phase, TrainingLoop, optimizers_for
from iqflow.model.training.sources import FrameSource

_CALIBRATION_SAMPLES = 2**17
_BREVITAS_SHARE = 0.25  # Of the float learning rate, as rounded weights learn poorly in large steps.


class Quantizer(Protocol):
    """What training needs of the compiler, which is beyond this package's imports."""

    def check(self, content: bytes, *, is_quantized: bool) -> None:
        """Refuses a model that could not be built once it is trained."""

    def twin(self, content: bytes, frames: Float32s, network: NetworkConfig) -> Any:
        """Returns a float model as a quantized module, with `export(metadata)` to give its QONNX."""


@dataclass(frozen=True, eq=False)
class TrainedModule:
    """A module after training, on the CPU."""

    quantized: nn.Module
    export: Callable[[Mapping[str, str]], bytes]
    float_twin: nn.Module | None = None
    float_onnx: bytes | None = None


def fingerprint_of(module: nn.Module) -> str:
    """Returns a digest of a module's layers and of the weights that it starts from."""
    digest = hashlib.sha256(repr(module).encode())
    for name, value in module.state_dict().items():
        digest.update(name.encode() + value.cpu().double().numpy().tobytes())
    return digest.hexdigest()


def check_recipe(recipe: Config, what: str) -> None:
    """Refuses the keys that only the plain networks' own training can follow."""
    network, settings = recipe.network, recipe.training
    keys = {
        "network.sparsity": network.sparsity,
        "network.macs_per_sample": network.macs_per_sample,
        "network.power_of_two_weights": network.power_of_two_weights,
        "network.luts and network.board": network.has_lut_budget,
        "training.start_from": settings.start_from,
    }
    if given := [key for key, value in keys.items() if value]:
        raise InputError(f"{what} cannot be trained with {' or '.join(given)}; leave that out")
    if len(set(network.weight_bits)) > 1 or len(set(network.activation_bits)) > 1:
        raise InputError(
            f"{what} has one width for all layers; give weight_bits and activation_bits as numbers"
        )


def checked_copy(module: nn.Module, source: FrameSource, quantizer: Quantizer) -> nn.Module:
    """Returns a copy to train, or refuses a module that does not fit the frames or could not be built."""
    network, frames = copy.deepcopy(module).float().cpu(), torch.from_numpy(source.epoch(0).frames[:64])
    wanted = len(frames), len(source.classes)
    try:
        with torch.no_grad():
            found = getattr(
                network.train()(frames), "shape", None
            )  # It also gives Brevitas its first scales.
    except (RuntimeError, ValueError, IndexError, TypeError) as error:
        raise InputError(
            f"the module fails on frames of shape (batch, 2, {source.length}): {error}; make it take those"
        ) from error
    if found != wanted or not any(each.requires_grad for each in network.parameters()):
        raise InputError(
            f"the module must have weights to learn, and give {wanted[1]} logits for each frame as a plain "
            f"tensor, but gives {found and tuple(found)} for {wanted[0]} frames; "
            f"the classes are {', '.join(source.classes)}"
        )
    quantizer.check(to_qonnx(network, (1, 2, source.length)), is_quantized=is_quantized(network))
    return network


def train_module(
    network: nn.Module,
    recipe: Config,
    source: FrameSource,
    loop: TrainingLoop,
    place: torch.device,
    quantizer: Quantizer,
    teacher: nn.Module | None,
) -> TrainedModule:
    """Runs the phases that remain in `loop`, on `network` itself."""
    settings, shape = recipe.training, (1, 2, source.length)

    def first_phase(name: str, epochs: int, rate: float) -> None:
        matrices = _matrices(network.to(place))
        optimizers = optimizers_for(network, matrices[:-1], rate)
        loop.complete(Phase(name, network, optimizers, range(epochs), matrices, [0] * len(matrices), teacher))
        network.cpu()

    if is_quantized(network):
        first_phase("QAT", settings.total_epochs, _BREVITAS_SHARE * settings.learning_rate)
        return TrainedModule(network, lambda metadata: to_qonnx(network, shape, metadata))

    first_phase("float", settings.epochs, settings.learning_rate)
    content = to_qonnx(network, shape, input_rms=1)
    frames = source.epoch(settings.epochs).frames[: _CALIBRATION_SAMPLES // source.length + 1]
    twin = quantizer.twin(content, frames, recipe.network).to(place)
    adam = torch.optim.Adam(twin.parameters(), lr=settings.qat_learning_rate)
    epochs, matrices, follows = (
        range(settings.epochs, settings.total_epochs),
        _matrices(twin),
        settings.qat_follows_float,
    )
    followed = teacher if teacher and not follows else network.to(place)
    loop.complete(
        Phase("QAT", twin, (adam,), epochs, matrices, [0] * len(matrices), followed, follows_teacher=follows)
    )
    # In float64 its sums are exact, so its scores are those of the core.
    return TrainedModule(twin.cpu().double(), twin.export, network.cpu(), content)


def _matrices(network: nn.Module) -> list[Tensor]:
    found: list[Tensor] = [each for each in network.parameters() if each.requires_grad]
    return [each for each in found if each.dim() > 1] or found
