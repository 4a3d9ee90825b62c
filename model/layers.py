"""The shapes of a network's layers, shared by its float and quantized forms."""

from dataclasses import dataclass

from iqflow.common.errors import InputError
from iqflow.model.config import Network


@dataclass(frozen=True)
class Conv:
    inputs: int
    outputs: int
    kernel: int
    pads: tuple[int, int]
    pool: int


@dataclass(frozen=True)
class Dense:
    inputs: int
    outputs: int


@dataclass(frozen=True)
class Layers:
    convs: tuple[Conv, ...]
    average: bool  # Whether a global average pool comes before the flatten.
    hidden: tuple[Dense, ...]
    output: Dense


def lay_out(network: Network, *, length: int, classes: int) -> Layers:
    convs = []
    width, positions = 2, length
    for channels, kernel, pool in zip(network.channels, network.kernels, network.pools, strict=True):
        pads = {"causal": (kernel - 1, 0), "same": ((kernel - 1) // 2, kernel // 2), "valid": (0, 0)}
        convs.append(Conv(width, channels, kernel, pads[network.padding], pool))
        width, positions = channels, (positions + sum(convs[-1].pads) - kernel + 1) // pool
        if positions < 1:
            raise InputError(
                f"frames of {length} samples have nothing left after block {len(convs)} of the network; "
                "give fewer network.channels, or smaller network.pools or network.kernels"
            )
    average = network.reduce == "average"
    widths = (width if average else width * positions, *network.dense, classes)
    *hidden, output = (Dense(widths[i], widths[i + 1]) for i in range(len(widths) - 1))
    return Layers(tuple(convs), average, tuple(hidden), output)
