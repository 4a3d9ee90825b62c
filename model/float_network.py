"""The network in floating point with batch norm, which is where most of the training happens."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from iqflow.model.layers import Conv, Dense, Layers


class FloatNetwork(nn.Module):
    def __init__(self, layers: Layers) -> None:
        super().__init__()
        self.average = layers.average
        self.convs = nn.Sequential(*(ConvBlock(conv) for conv in layers.convs))
        self.hidden = nn.Sequential(*(DenseBlock(dense) for dense in layers.hidden))
        self.output = nn.Linear(layers.output.inputs, layers.output.outputs)

    def forward(self, frames: Tensor) -> Tensor:
        # PyTorch's fast CPU kernels are those for channels-last images, so a frame is an image of one row.
        features = self.convs(frames[:, :, None].contiguous(memory_format=torch.channels_last))
        logits: Tensor = self.output(
            self.hidden(features.mean((2, 3)) if self.average else features.flatten(1))
        )
        return logits

    def normalized_weights(self) -> list[Tensor]:
        """The weights that a batch norm follows."""
        return [block.weight for block in self.modules() if isinstance(block, _Block)]

    @torch.no_grad()
    def folded(self) -> list[tuple[Tensor, Tensor]]:
        """Each layer's weight and bias, with its batch norm folded in."""
        blocks = [block.folded() for block in self.modules() if isinstance(block, _Block)]
        return [*blocks, (self.output.weight.clone(), self.output.bias.clone())]


class _Block(nn.Module):
    """A weight and the batch norm after it, whose gain is |γ| so that it commutes with max-pooling."""

    mean: Tensor
    variance: Tensor

    _EPSILON = 1e-5

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.kaiming_uniform_(torch.empty(shape), nonlinearity="linear"))
        self.gamma = nn.Parameter(torch.ones(shape[0]))
        self.beta = nn.Parameter(torch.zeros(shape[0]))
        self.register_buffer("mean", torch.zeros(shape[0]))
        self.register_buffer("variance", torch.ones(shape[0]))

    def activate(self, sums: Tensor) -> Tensor:
        return functional.batch_norm(
            sums, self.mean, self.variance, self.gamma.abs(), self.beta, self.training, eps=self._EPSILON
        ).relu_()

    def folded(self) -> tuple[Tensor, Tensor]:
        gain = self.gamma.abs() / (self.variance + self._EPSILON).sqrt()
        return torch.einsum("o,o...->o...", gain, self.weight), self.beta - gain * self.mean


class ConvBlock(_Block):
    """Conv, batch norm, ReLU and max-pool. The pool runs first, which leaves the others less to do."""

    def __init__(self, conv: Conv) -> None:
        super().__init__(conv.outputs, conv.inputs, conv.kernel)
        self.conv = conv

    def forward(self, features: Tensor) -> Tensor:
        sums = functional.conv2d(functional.pad(features, self.conv.pads), self.weight[:, :, None])
        return self.activate(functional.max_pool2d(sums, (1, self.conv.pool)) if self.conv.pool > 1 else sums)


class DenseBlock(_Block):
    def __init__(self, dense: Dense) -> None:
        super().__init__(dense.outputs, dense.inputs)

    def forward(self, features: Tensor) -> Tensor:
        return self.activate(functional.linear(features, self.weight))
