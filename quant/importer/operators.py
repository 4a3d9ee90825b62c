"""The table of supported operators, with every attribute that is understood."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import onnx

from iqflow.quant.importer import elementwise, folding, layers, quantizers, shapes
from iqflow.quant.importer.call import Call, Tensor, UnsupportedError

Handler = Callable[[Call], Tensor | list[Tensor]]

QONNX_DOMAIN = "qonnx.custom_op.general"
_DOMAINS = "", "ai.onnx", "onnx.brevitas", "finn.custom_op.general", QONNX_DOMAIN


@dataclass(frozen=True)
class Operator:
    handler: Handler | None  # None where only constants can go through it.
    attributes: str = ""  # Those that may have any value, separated by spaces.
    choices: Mapping[str, Collection[object]] = field(default_factory=dict)


_FLAG = 0, 1
_WINDOW = "kernel_shape strides dilations pads"
_AUTO_PAD = {"auto_pad": ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")}
_MODES = [*quantizers.ROUNDING_MODES, *(mode.lower() for mode in quantizers.ROUNDING_MODES)]
_QUANT = {"signed": _FLAG, "narrow": _FLAG, "rounding_mode": _MODES}
_REDUCE = "axes keepdims", {"noop_with_empty_axes": (0,)}

OPERATORS: dict[str, Operator] = {
    **dict.fromkeys(folding.FUNCTIONS, Operator(None)),
    **dict.fromkeys(folding.REDUCTIONS, Operator(None, *_REDUCE)),
    "Mod": Operator(None, choices={"fmod": (0,)}),
    "Constant": Operator(folding.constant, "value value_float value_floats value_int value_ints"),
    "ConstantOfShape": Operator(folding.constant_of_shape, "value"),
    "Range": Operator(folding.range_),
    "Shape": Operator(folding.shape, "start end"),
    "Size": Operator(folding.size),
    **dict.fromkeys(("Cast", "CastLike"), Operator(folding.cast, "to saturate round_mode")),
    "Identity": Operator(shapes.identity),
    "Dropout": Operator(shapes.dropout, "ratio seed"),
    "Reshape": Operator(shapes.reshape, "allowzero"),
    "Flatten": Operator(shapes.flatten, "axis"),
    "Transpose": Operator(shapes.transpose, "perm"),
    "Squeeze": Operator(shapes.squeeze, "axes"),
    "Unsqueeze": Operator(shapes.unsqueeze, "axes"),
    "Expand": Operator(shapes.expand),
    "Gather": Operator(shapes.gather, "axis"),
    "Slice": Operator(shapes.slice_, "starts ends axes"),
    "Split": Operator(shapes.split, "axis split num_outputs"),
    "Concat": Operator(shapes.concat, "axis"),
    "Pad": Operator(shapes.pad, "pads value", {"mode": ("constant",)}),
    **dict.fromkeys(("Add", "Sub", "Sum"), Operator(elementwise.add)),
    **dict.fromkeys(("Mul", "Div"), Operator(elementwise.multiply)),
    **dict.fromkeys(("Max", "Min"), Operator(elementwise.extremum)),
    "Neg": Operator(elementwise.negate),
    "BatchNormalization": Operator(
        elementwise.batch_norm, "epsilon momentum", {"training_mode": (0,), "spatial": (1,)}
    ),
    "Relu": Operator(elementwise.relu),
    "Clip": Operator(elementwise.clip, "min max"),
    "HardSigmoid": Operator(elementwise.hard_sigmoid, "alpha beta"),
    "LeakyRelu": Operator(elementwise.leaky, "alpha"),
    "PRelu": Operator(elementwise.leaky),
    **dict.fromkeys(("Elu", "Celu"), Operator(elementwise.elu, "alpha")),
    "Selu": Operator(elementwise.elu, "alpha gamma"),
    **dict.fromkeys(elementwise.SMOOTH, Operator(elementwise.smooth)),
    **dict.fromkeys(elementwise.ROUNDINGS, Operator(elementwise.round_)),
    **dict.fromkeys(("Quant", "IntQuant"), Operator(quantizers.quant, choices=_QUANT)),
    "BipolarQuant": Operator(quantizers.bipolar_quant),
    "Trunc": Operator(quantizers.trunc, choices=_QUANT),
    "QuantizeLinear": Operator(
        quantizers.quantize_linear, "axis saturate output_dtype", {"block_size": (0,)}
    ),
    "DequantizeLinear": Operator(quantizers.dequantize_linear, "axis", {"block_size": (0,)}),
    "MultiThreshold": Operator(
        quantizers.multi_threshold,
        "out_dtype out_scale out_bias",
        {"data_layout": ("", "NC", "NCW", "NWC", "NCHW", "NHWC")},
    ),
    "Conv": Operator(layers.conv, f"{_WINDOW} group", _AUTO_PAD),
    "Gemm": Operator(layers.dense, "alpha beta", {"transA": (0,), "transB": _FLAG}),
    "MatMul": Operator(layers.dense),
    "MaxPool": Operator(layers.pool, f"{_WINDOW} ceil_mode storage_order", _AUTO_PAD),
    "AveragePool": Operator(layers.pool, f"{_WINDOW} ceil_mode count_include_pad", _AUTO_PAD),
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool"), Operator(layers.reduce)),
    **dict.fromkeys(("ReduceMean", "ReduceMax", "ReduceSum"), Operator(layers.reduce, *_REDUCE)),
}

_ADVICE = {
    "Softmax LogSoftmax ArgMax Sign": "it is supported only at the end of the network; remove it here",
    "Gelu HardSwish Mish Swish Abs Pow Sin Cos": "it is not monotone; use a monotone activation, as ReLU is",
    "LSTM GRU RNN QuantLSTMCell Loop Scan If": "recurrence and control flow do not stream; use convolutions",
    "LayerNormalization InstanceNormalization GroupNormalization LpNormalization RMSNormalization LRN": (
        "it normalizes by statistics of the signal; use batch norm"
    ),
    "ConvTranspose Resize Upsample": "upsampling has no hardware; remove it",
    "FloatQuant": "the datapath is integer; use integer quantizers",
    "QLinearConv QLinearMatMul ConvInteger MatMulInteger": "export as QONNX or QCDQ instead of QOperator",
}


def advice_for(op_type: str) -> str:
    known = (advice for names, advice in _ADVICE.items() if op_type in names.split())
    return next(known, "this operator has no hardware; replace it with one from the table in docs/models.md")


def read_attributes(node: onnx.NodeProto) -> dict[str, Any]:
    """The node's attributes. Refuses an operator, an attribute or a value that is not understood."""
    if node.op_type not in OPERATORS:
        raise UnsupportedError(advice_for(node.op_type))
    if node.domain not in _DOMAINS:
        raise UnsupportedError(f"its domain {node.domain!r} is unknown; export as plain QONNX or QCDQ")
    operator, values = OPERATORS[node.op_type], {}
    for attribute in node.attribute:
        name, value = attribute.name, onnx.helper.get_attribute_value(attribute)
        values[name] = value.decode() if isinstance(value, bytes) else value
        if name in operator.choices:
            if values[name] not in operator.choices[name]:
                allowed = ", ".join(dict.fromkeys(str(each).upper() for each in operator.choices[name]))
                raise UnsupportedError(f"{name}={values[name]} is not supported; use {allowed}")
        elif name not in operator.attributes.split():
            raise UnsupportedError(f"its attribute {name!r} is not understood; export without it")
    return values
