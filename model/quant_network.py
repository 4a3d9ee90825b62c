"""The network in Brevitas layers, with power-of-two scales and integer biases.

Every value in it is an integer times a power of two, so float32 computes exactly what the hardware does.
"""

from collections import OrderedDict
from typing import Any

import torch
from brevitas.nn import QuantConv1d, QuantIdentity, QuantLinear, QuantReLU
from brevitas.quant.fixed_point import (
    Int8ActPerTensorFixedPoint,
    Int8BiasPerTensorFixedPointInternalScaling,
    Int8WeightPerChannelFixedPoint,
    Int8WeightPerTensorFixedPoint,
    Uint8ActPerTensorFixedPoint,
)
from torch import Tensor, nn
from torch.nn import functional

from iqflow.model.config import Network
from iqflow.model.layers import Conv, Layers

BIAS_BITS = 24


def quant_network(layers: Layers, network: Network) -> nn.Sequential:
    """The modules alone: `folding.fold_into` or a checkpoint gives them their weights and scales."""
    weight_bits, activation_bits = iter(network.weight_bits), iter(network.activation_bits)
    chain: OrderedDict[str, nn.Module] = OrderedDict()
    chain["input"] = QuantIdentity(**_activation(network.input_bits, signed=True))
    for number, conv in enumerate(layers.convs, start=1):
        chain[f"conv{number}"] = PaddedConv1d(conv, **_weights(next(weight_bits), (conv.outputs, 1, 1)))
        chain[f"conv{number}_relu"] = QuantReLU(**_activation(next(activation_bits)))
        if conv.pool > 1:
            chain[f"pool{number}"] = nn.MaxPool1d(conv.pool)
    if layers.average:
        chain["average"] = nn.AdaptiveAvgPool1d(1)
        # Means differ by far less than one step of what they average, so they always get all eight bits.
        chain["average_quant"] = QuantIdentity(**_activation(8))
    chain["flatten"] = nn.Flatten()
    for number, dense in enumerate(layers.hidden, start=1):
        quantizers = _weights(next(weight_bits), (dense.outputs, 1))
        chain[f"dense{number}"] = QuantLinear(dense.inputs, dense.outputs, **quantizers)
        chain[f"dense{number}_relu"] = QuantReLU(**_activation(next(activation_bits)))
    # One scale for all classes, so that the logits compare as integers.
    chain["output"] = QuantLinear(
        layers.output.inputs, layers.output.outputs, **_weights(next(weight_bits), ())
    )
    return nn.Sequential(chain)


class FixedScale(nn.Module):
    """A Brevitas `scaling_impl` that is calibrated once, and then neither learned nor recomputed."""

    value: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("value", torch.ones(shape))

    def forward(self, _values: Tensor, _largest_code: Tensor | None = None) -> Tensor:
        return self.value


def scale_of(quantizer: nn.Module) -> Tensor:
    """The scale inside one Brevitas quantizer, to be read or set in place."""
    return next(module.value for module in quantizer.modules() if isinstance(module, FixedScale))


class PaddedConv1d(QuantConv1d):
    """A convolution whose two ends may be padded unequally, which exports as one Conv node."""

    def __init__(self, conv: Conv, **quantizers: Any) -> None:
        super().__init__(conv.inputs, conv.outputs, conv.kernel, **quantizers)
        self.pads = conv.pads

    def inner_forward_impl(self, x: Tensor, quant_weight: Any, quant_bias: Any) -> Any:
        exporting = torch.jit.is_tracing()  # type: ignore[attr-defined,no-untyped-call]
        convolve = _OneConvNode.apply if exporting else _convolve
        return convolve(x, quant_weight.value, quant_bias.value, self.pads, self.kernel_size)


def _convolve(x: Tensor, weight: Tensor, bias: Tensor, pads: tuple[int, int], _kernel: tuple[int]) -> Tensor:
    return functional.conv1d(functional.pad(x, pads), weight, bias)


class _OneConvNode(torch.autograd.Function):
    @staticmethod
    def forward(_context: Any, x: Tensor, weight: Tensor, bias: Tensor, pads: Any, kernel: Any) -> Tensor:
        return _convolve(x, weight, bias, pads, kernel)

    @staticmethod
    def symbolic(
        graph: Any, x: Any, weight: Any, bias: Any, pads: tuple[int, int], kernel: tuple[int]
    ) -> Any:
        attributes = {"dilations_i": [1], "group_i": 1, "kernel_shape_i": kernel, "strides_i": [1]}
        return graph.op("Conv", x, weight, bias, pads_i=pads, **attributes)


def _activation(bits: int, *, signed: bool = False) -> dict[str, Any]:
    quantizer = Int8ActPerTensorFixedPoint if signed else Uint8ActPerTensorFixedPoint
    return {"act_quant": quantizer.let(bit_width=bits, scaling_impl=FixedScale(()))}


def _weights(bits: int, scale_shape: tuple[int, ...]) -> dict[str, Any]:
    quantizer = Int8WeightPerChannelFixedPoint if scale_shape else Int8WeightPerTensorFixedPoint
    return {
        "weight_quant": quantizer.let(bit_width=bits, scaling_impl=FixedScale(scale_shape)),
        "bias_quant": Int8BiasPerTensorFixedPointInternalScaling.let(
            bit_width=BIAS_BITS, scaling_impl=FixedScale(scale_shape[:1])
        ),
    }
