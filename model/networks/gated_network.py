"""The recipes' networks that have gates: squeeze-and-excitation blocks, or a recurrent head."""

import torch
from torch import Tensor, nn

from iqflow.model.config import NetworkConfig
from iqflow.model.networks.architecture import ConvLayer, Layers
from iqflow.model.networks.float_network import ConvBlock, DenseBlock, ResidualUnit

_SQUEEZE = 4
_FEWEST_SQUEEZED = 4


class SqueezeExcitation(nn.Module):
    """The block of Hu et al. (2018), which scales each channel by a gate made from all channels' means."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        inner = max(channels // _SQUEEZE, _FEWEST_SQUEEZED)
        self.squeeze, self.excite = nn.Linear(channels, inner), nn.Linear(inner, channels)

    def forward(self, features: Tensor) -> Tensor:
        """Returns the gated features, (batch, channels, 1, length)."""
        gate: Tensor = self.excite(self.squeeze(features.mean((2, 3))).relu()).sigmoid()
        return features * gate[:, :, None, None]


class GatedNetwork(nn.Module):
    """The classifier in floating point, from frames (batch, 2, length) to logits."""

    def __init__(self, layers: Layers, network: NetworkConfig) -> None:
        super().__init__()
        self.convs, self.average, width = nn.Sequential(), layers.average, network.channels[-1]
        for unit in layers.features:
            self.convs.append(ConvBlock(unit) if isinstance(unit, ConvLayer) else ResidualUnit(unit))
            # The first block runs at the full rate, where waiting for a gate would take the most memory.
            if network.family == "se" and isinstance(unit, ConvLayer) and unit.block:
                self.convs.append(SqueezeExcitation(unit.outputs))
        kind = {"gru": nn.GRU, "lstm": nn.LSTM}.get(network.reduce)
        self.recurrent = kind(width, width, batch_first=True) if kind else None
        self.hidden = nn.Sequential(*map(DenseBlock, layers.hidden))
        self.output = nn.Linear(layers.output.inputs, layers.output.outputs)

    def forward(self, frames: Tensor) -> Tensor:
        """Returns the logits."""
        features = self.convs(frames[:, :, None].contiguous(memory_format=torch.channels_last))
        if self.recurrent:
            summary = self.recurrent(features[:, :, 0].transpose(1, 2))[0][:, -1]
        else:
            summary = features.mean((2, 3)) if self.average else features.flatten(1)
        logits: Tensor = self.output(self.hidden(summary))
        return logits
