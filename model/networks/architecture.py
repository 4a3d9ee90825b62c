"""The shapes of a network's layers, shared by its float and quantized forms."""

from dataclasses import dataclass, replace

from iqflow.common.errors import InputError
from iqflow.model.config import NetworkConfig


@dataclass(frozen=True)
class ConvLayer:
    """A convolution with its ReLU and its max-pool."""

    name: str
    block: int  # Which entry of the per-layer settings applies.
    inputs: int
    outputs: int
    kernel: int
    pads: tuple[int, int]
    pool: int = 1
    stride: int = 1
    groups: int = 1


@dataclass(frozen=True)
class ResidualLayer:
    """A residual unit: two convolutions that keep the shape, with the skip added before the last ReLU."""

    name: str
    first: ConvLayer
    second: ConvLayer


@dataclass(frozen=True)
class DenseLayer:
    """A fully connected layer."""

    name: str
    block: int
    inputs: int
    outputs: int


@dataclass(frozen=True)
class Layers:
    """All layers of a network, from the input on."""

    features: tuple[ConvLayer | ResidualLayer, ...]
    average: bool  # Whether a global average pool comes before the flatten.
    hidden: tuple[DenseLayer, ...]
    output: DenseLayer
    positions: tuple[int, ...] = ()  # How often each of `weighted` is computed in a frame.

    @property
    def weighted(self) -> list[ConvLayer | DenseLayer]:
        """Returns every layer that has weights, from the input on."""
        units = [
            (unit,) if isinstance(unit, ConvLayer) else (unit.first, unit.second) for unit in self.features
        ]
        return [*(conv for unit in units for conv in unit), *self.hidden, self.output]


def lay_out(network: NetworkConfig, *, length: int, classes: int) -> Layers:
    """Returns the layers of a recipe's network, for frames of `length` samples."""
    features: list[ConvLayer | ResidualLayer] = []
    width, positions, counts = 2, length, list[int]()
    strides = network.strides or (1,) * len(network.channels)
    blocks = zip(network.channels, network.kernels, network.pools, strides, strict=True)
    for block, (channels, kernel, pool, stride) in enumerate(blocks):
        pads = _pads(network.padding, kernel, stride)
        plain = ConvLayer(f"conv{block + 1}", block, width, channels, kernel, pads, pool, stride)
        features += (units := _block(network, plain))
        windows = (positions + sum(pads) - kernel) // stride + 1
        width, positions = channels, windows // pool
        for unit in units:  # A residual unit comes after the pool.
            counts += [windows] if isinstance(unit, ConvLayer) else [positions] * 2
        if positions < 1:
            raise InputError(
                f"frames of {length} samples have nothing left after block {block + 1} of the network; "
                "give fewer network.channels, or smaller network.pools, network.strides or network.kernels"
            )
    average, first = network.reduce == "average", len(network.channels)
    widths = (width * positions if network.reduce == "flatten" else width, *network.dense, classes)
    *hidden, output = (
        DenseLayer(f"dense{i + 1}", first + i, *widths[i : i + 2]) for i in range(len(widths) - 1)
    )
    counts += [1] * (len(hidden) + 1)
    return Layers(tuple(features), average, tuple(hidden), replace(output, name="output"), tuple(counts))


def _pads(padding: str, kernel: int, stride: int) -> tuple[int, int]:
    total = 0 if padding == "valid" else max(kernel - stride, 0)
    return (total // 2, total - total // 2) if padding == "same" else (total, 0)


def _block(network: NetworkConfig, plain: ConvLayer) -> list[ConvLayer | ResidualLayer]:
    """Returns the family's layers for a plain block. The first, with only I and Q, stays plain."""
    number = plain.block + 1
    if network.family in ("vgg", "se") or number == 1:
        return [plain]
    if network.family == "separable":
        depthwise = replace(
            plain, name=f"depthwise{number}", outputs=plain.inputs, groups=plain.inputs, pool=1
        )
        return [depthwise, replace(plain, kernel=1, pads=(0, 0), stride=1)]
    pads = _pads("same" if network.padding == "same" else "causal", plain.kernel, 1)
    inner = ConvLayer("first", plain.block, plain.outputs, plain.outputs, plain.kernel, pads)
    return [plain, ResidualLayer(f"residual{number}", inner, replace(inner, name="second"))]
