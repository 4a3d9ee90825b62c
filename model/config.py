"""A training recipe as a frozen value. `config_file` reads one from TOML."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Network:
    channels: tuple[int, ...]
    kernels: tuple[int, ...]
    pools: tuple[int, ...]
    padding: Literal["causal", "same", "valid"]
    reduce: Literal["average", "flatten"]
    dense: tuple[int, ...]  # Hidden layers; the output layer follows them.
    input_bits: int
    weight_bits: tuple[int, ...]  # Per convolution, hidden layer and the output layer.
    activation_bits: tuple[int, ...]  # Per convolution and hidden layer.


@dataclass(frozen=True)
class Signals:
    length: int
    snr_db: tuple[float, float]
    noisy_snr_db: tuple[float, float]
    noisy_share: float
    emphasis: tuple[float, ...]  # How often each reference class is drawn, relative to the others.


@dataclass(frozen=True)
class Training:
    epochs: int
    qat_epochs: int
    epoch_frames: int
    batch: int
    learning_rate: float
    qat_learning_rate: float
    test_frames: int
    threads: int


@dataclass(frozen=True)
class Hardware:
    """What `iqflow build` should aim for when asked nothing."""

    rate: str | None = None
    latency: str | None = None


@dataclass(frozen=True)
class Config:
    seed: int
    network: Network
    signals: Signals
    training: Training
    hardware: Hardware
