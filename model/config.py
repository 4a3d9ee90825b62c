"""A training recipe as a frozen value. `config_file` reads one, and docs/training.md explains each key."""

from dataclasses import dataclass
from typing import Literal

from iqflow.model.generator.impairments import NONE, Impairments


@dataclass(frozen=True)
class NetworkConfig:
    """The architecture: a block of convolution, ReLU and max-pool for each of `channels`, then a head."""

    channels: tuple[int, ...]
    kernels: tuple[int, ...]
    pools: tuple[int, ...]
    padding: Literal["causal", "same", "valid"]
    reduce: Literal["average", "flatten", "gru", "lstm"]
    dense: tuple[int, ...]  # Hidden layers; the output layer follows them.
    input_bits: int
    weight_bits: tuple[int, ...]  # Per block, hidden layer and the output layer.
    activation_bits: tuple[int, ...]  # Per block and hidden layer.
    family: Literal["vgg", "resnet", "separable", "se"] = "vgg"
    strides: tuple[int, ...] = ()  # Empty for 1 throughout.
    sparsity: tuple[float, ...] = ()  # The share of weights pruned, as `weight_bits`. Empty for none.
    macs_per_sample: float = 0  # The most that are not zero, in the whole network. 0 for any number.
    power_of_two_weights: bool = False  # In all but the output layer.
    luts: int = 0  # The most that its core may take at the recipe's rate. 0 for all of `board`, if any.
    board: str = ""

    @property
    def has_gates(self) -> bool:
        """Returns whether it has squeeze-and-excitation blocks or a recurrent head."""
        return self.family == "se" or self.reduce in ("gru", "lstm")

    @property
    def has_lut_budget(self) -> bool:
        """Returns whether training asks the planner for its cost."""
        return bool(self.luts or self.board)


@dataclass(frozen=True)
class SignalsConfig:
    """The task, length, SNRs and receiver impairments of generated frames."""

    length: int
    snr_db: tuple[float, float]
    noisy_snr_db: tuple[float, float]
    noisy_share: float
    emphasis: tuple[float, ...]  # How often each class of the task is drawn, relative to the others.
    task: str = "reference"
    passes: int = 1  # How often an epoch shows each generated frame.
    impairments: Impairments = NONE
    monitor: bool = False  # Whether the frames come through the spectrum monitor's down-converter.
    outliers: float = 0  # The share of the frames that fit no class, from which the network learns "unknown".
    unknown_odds: float = 1  # How many times likelier than one class the model takes "unknown" to be.


@dataclass(frozen=True)
class TrainingConfig:
    """The schedule and hyperparameters of the three phases: float, fake-quantized ("rounding") and QAT."""

    epochs: int
    qat_epochs: int
    epoch_frames: int
    batch: int
    learning_rate: float
    qat_learning_rate: float
    test_frames: int
    threads: int
    augment: tuple[str, ...] = ()
    start_from: str | None = None  # A shipped model's name, the folder of a training, or "a module".
    teacher: str | None = None  # A name or a folder. Without one, the float network teaches in QAT.
    distillation: float = 0.0  # The teacher's share of the loss.
    rounding_epochs: int = 0  # Between float and QAT.
    rounding_learning_rate: float = 0.005
    keep_classes: bool = False  # Whether the data's classes join those of `start_from`, or replace them.
    qat_follows_float: bool = False  # Whether QAT learns the float twin's outputs, and not the labels.

    @property
    def total_epochs(self) -> int:
        """Returns the epochs of all three phases."""
        return self.epochs + self.rounding_epochs + self.qat_epochs


@dataclass(frozen=True)
class HardwareConfig:
    """The rate and latency that `iqflow build` aims for when asked nothing."""

    rate: str | None = None
    latency: str | None = None


@dataclass(frozen=True)
class Config:
    """A whole recipe, with a field for each section of its file."""

    seed: int
    network: NetworkConfig
    signals: SignalsConfig
    training: TrainingConfig
    hardware: HardwareConfig
