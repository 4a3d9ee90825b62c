"""Quantizes a float module that is in training, in a form in which it can go on learning."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from iqflow.model.config import NetworkConfig
from iqflow.model.iq import Float32s
from iqflow.quant.compiler import compile_model
from iqflow.quant.ptq.convert import quantized_graph
from iqflow.quant.ptq.settings import Settings
from iqflow.quant.ptq.source import SourceModel, read_float_model
from iqflow.quant.ptq.trainable import TrainableGraph
from iqflow.quant.ptq.writer import write_qonnx


class QuantizedTwin(nn.Module):
    """The twin is a float model with its batch norm folded and its quantizers in place."""

    order: Tensor

    def __init__(self, content: bytes, frames: Float32s, network: NetworkConfig) -> None:
        super().__init__()
        self._source = source = read_float_model(content)
        self._bits = network.weight_bits[0]
        self.register_buffer(
            "order", torch.tensor(np.argsort(source.input_layout, axis=None)), persistent=False
        )
        settings = Settings(self._bits, network.activation_bits[0], input_bits=network.input_bits)
        given = self._as_stream(torch.from_numpy(frames)).double().numpy()
        self.graph = TrainableGraph(quantized_graph(source.graph, given, settings), self._bits)

    def forward(self, frames: Tensor) -> Tensor:
        """Returns the logits for frames (batch, 2, length)."""
        logits: Tensor = self.graph(self._as_stream(frames))
        return logits

    def export(self, metadata: Mapping[str, str]) -> bytes:
        """Returns it as QONNX, as it is now."""
        return write_qonnx(self.graph.trained(), self._source, self._bits, metadata)

    def _as_stream(self, frames: Tensor) -> Tensor:
        return frames.flatten(1)[:, self.order].reshape(len(frames), self._source.graph.nodes[0].length, -1)


class GraphQuantizer:
    """This is the compiler's side of training a module that is not one of the recipes' plain networks."""

    def check(self, content: bytes, *, is_quantized: bool) -> None:
        """Refuses a model that could not be built once it is trained."""
        if is_quantized:
            compile_model(content)
        else:
            SourceModel.read(content)

    def twin(self, content: bytes, frames: Float32s, network: NetworkConfig) -> QuantizedTwin:
        """Returns the quantized twin of a float model, calibrated on `frames`."""
        return QuantizedTwin(content, frames, network)
