"""Lists the supported ONNX operators, with every attribute that is understood."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import onnx

from iqflow.quant.functions import Pointwise
from iqflow.quant.importer import elementwise, folding, functions, layers, pools, quantizers, shapes
from iqflow.quant.importer.call import Call, Operand, UnsupportedError
from iqflow.quant.importer.expansion import EXPANSIONS
from iqflow.quant.importer.files import QONNX_DOMAINS, STANDARD_DOMAINS, attributes_of

Handler = Callable[[Call], Operand | list[Operand]]

_DOMAINS = *STANDARD_DOMAINS, *QONNX_DOMAINS
_ALSO_MICROSOFTS = "QuantizeLinear", "DequantizeLinear"  # ONNX Runtime has its own for 4 and 16 bits.


@dataclass(frozen=True)
class OnnxOperator:
    """Says which function reads an operator, and which attributes that understands."""

    handler: Handler | None  # None where only constants can go through it.
    attributes: str = ""  # Those that may have any value, separated by spaces.
    choices: Mapping[str, Collection[object]] = field(default_factory=dict)


_FLAG = 0, 1
_WINDOW = "kernel_shape strides dilations pads"
_AUTO_PAD = {"auto_pad": ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")}
_MODES = [*quantizers.ROUNDING_MODES, *(mode.lower() for mode in quantizers.ROUNDING_MODES)]
_QUANT = {"signed": _FLAG, "narrow": _FLAG, "rounding_mode": _MODES}
_REDUCE = "axes keepdims", {"noop_with_empty_axes": (0,)}

OPERATORS: dict[str, OnnxOperator] = {
    **dict.fromkeys(folding.FUNCTIONS, OnnxOperator(None)),
    **dict.fromkeys(folding.REDUCTIONS, OnnxOperator(None, *_REDUCE)),
    "Mod": OnnxOperator(None, choices={"fmod": (0,)}),
    "Constant": OnnxOperator(folding.constant, "value value_float value_floats value_int value_ints"),
    "ConstantOfShape": OnnxOperator(folding.constant_of_shape, "value"),
    "Range": OnnxOperator(folding.range_),
    "Shape": OnnxOperator(folding.shape, "start end"),
    "Size": OnnxOperator(folding.size),
    **dict.fromkeys(("Cast", "CastLike"), OnnxOperator(folding.cast, "to saturate round_mode")),
    "Identity": OnnxOperator(shapes.identity),
    "Dropout": OnnxOperator(shapes.dropout, "ratio seed"),
    "Reshape": OnnxOperator(shapes.reshape, "allowzero"),
    "Flatten": OnnxOperator(shapes.flatten, "axis"),
    "Transpose": OnnxOperator(shapes.transpose, "perm"),
    "Squeeze": OnnxOperator(shapes.squeeze, "axes"),
    "Unsqueeze": OnnxOperator(shapes.unsqueeze, "axes"),
    "Expand": OnnxOperator(shapes.expand),
    "Gather": OnnxOperator(shapes.gather, "axis"),
    "Slice": OnnxOperator(shapes.slice_, "starts ends axes"),
    "Split": OnnxOperator(shapes.split, "axis split num_outputs"),
    "Concat": OnnxOperator(shapes.concat, "axis"),
    "Pad": OnnxOperator(shapes.pad, "pads value", {"mode": ("constant",)}),
    **dict.fromkeys(("Add", "Sub", "Sum"), OnnxOperator(elementwise.add)),
    **dict.fromkeys(("Mul", "Div", "And"), OnnxOperator(elementwise.multiply)),
    **dict.fromkeys(("Max", "Min", "Or"), OnnxOperator(elementwise.extremum)),
    "Neg": OnnxOperator(elementwise.negate),
    "BatchNormalization": OnnxOperator(
        elementwise.batch_norm, "epsilon momentum", {"training_mode": (0,), "spatial": (1,)}
    ),
    "Relu": OnnxOperator(elementwise.relu),
    "Clip": OnnxOperator(elementwise.clip, "min max"),
    "HardSigmoid": OnnxOperator(elementwise.hard_sigmoid, "alpha beta"),
    "LeakyRelu": OnnxOperator(elementwise.leaky, "alpha"),
    "PRelu": OnnxOperator(elementwise.leaky),
    **dict.fromkeys(("Elu", "Celu"), OnnxOperator(elementwise.elu, "alpha")),
    "Selu": OnnxOperator(elementwise.elu, "alpha gamma"),
    **dict.fromkeys(elementwise.SMOOTH, OnnxOperator(elementwise.smooth)),
    **dict.fromkeys(elementwise.ROUNDINGS, OnnxOperator(elementwise.round_)),
    **dict.fromkeys(("Quant", "IntQuant"), OnnxOperator(quantizers.quant, choices=_QUANT)),
    "BipolarQuant": OnnxOperator(quantizers.bipolar_quant),
    "Trunc": OnnxOperator(quantizers.trunc, choices=_QUANT),
    "QuantizeLinear": OnnxOperator(
        quantizers.quantize_linear, "axis saturate output_dtype", {"block_size": (0,)}
    ),
    "DequantizeLinear": OnnxOperator(quantizers.dequantize_linear, "axis", {"block_size": (0,)}),
    "MultiThreshold": OnnxOperator(
        quantizers.multi_threshold,
        "out_dtype out_scale out_bias",
        {"data_layout": ("", "NC", "NCW", "NWC", "NCHW", "NHWC")},
    ),
    "Conv": OnnxOperator(layers.conv, f"{_WINDOW} group", _AUTO_PAD),
    "Gemm": OnnxOperator(layers.dense, "alpha beta", {"transA": (0,), "transB": _FLAG}),
    "MatMul": OnnxOperator(layers.dense),
    "MaxPool": OnnxOperator(pools.pool, f"{_WINDOW} ceil_mode storage_order", _AUTO_PAD),
    "AveragePool": OnnxOperator(pools.pool, f"{_WINDOW} ceil_mode count_include_pad", _AUTO_PAD),
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool"), OnnxOperator(pools.reduce)),
    **dict.fromkeys(pools.REDUCTIONS, OnnxOperator(pools.reduce, *_REDUCE)),
    **dict.fromkeys(
        (kind.value for kind in Pointwise if kind is not Pointwise.DIV), OnnxOperator(functions.function)
    ),
    **dict.fromkeys(("GreaterOrEqual", "LessOrEqual", "Not"), OnnxOperator(functions.negation)),
    "Gelu": OnnxOperator(functions.self_gated, choices={"approximate": ("none", "tanh")}),
    "Swish": OnnxOperator(functions.self_gated, "alpha"),
    **dict.fromkeys(("HardSwish", "Mish"), OnnxOperator(functions.self_gated)),
    # The reader itself walks its body.
    "Scan": OnnxOperator(
        None,
        "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
    ),
}
QUANTIZERS = frozenset(
    name
    for name, each in OPERATORS.items()
    if each.handler and each.handler.__module__ == quantizers.__name__
)

_ADVICE = {
    "Softmax": (
        "it is supported as the network's final decision, or as weights that multiply another branch; "
        "remove it here, or remove what follows it"
    ),
    "LogSoftmax Hardmax ArgMax": (
        "it is supported only as the network's final decision; remove it here, or remove what follows it"
    ),
    "TopK": "it is supported only as the final decision, with its indices as an output; end the model so",
    "ArgMin": "it picks the smallest value, but the core the largest; negate the logits and use ArgMax",
    "LSTM GRU RNN": "it has sequence_lens, or an activation with parameters; export it with neither",
    "Loop If": "control flow does not stream; write a recurrence as an LSTM, a GRU or a Scan",
    "Attention MultiHeadAttention": functions.SELF_ATTENTION,
    "LayerNormalization InstanceNormalization GroupNormalization LpNormalization RMSNormalization LRN": (
        "it normalizes by statistics of the signal; use batch norm"
    ),
    "ConvTranspose Resize Upsample": "upsampling has no hardware; remove it",
    "FloatQuant": "the datapath is integer; use integer quantizers",
    "DynamicQuantizeLinear DynamicQuantizeMatMul DynamicQuantizeLSTM MatMulIntegerToFloat": (
        "its scale depends on the signal; use ONNX Runtime's quantize_static, or `iqflow quantize`"
    ),
    "Im2Col": "it is supported only ahead of a MatMul with stored weights; give an earlier step's model",
    "QuantAvgPool2d": "it slides along two axes; pool along time only, with a window of 1×k",
    " ".join(EXPANSIONS): "one of its inputs or attributes is missing or malformed; export the model again",
}


def advice_for(op_type: str) -> str:
    """Returns why an operator cannot run on the signal, and what to do instead."""
    known = (advice for names, advice in _ADVICE.items() if op_type in names.split())
    return next(known, "this operator has no hardware; replace it with one from the table in docs/models.md")


def read_attributes(node: onnx.NodeProto) -> dict[str, Any]:
    """Returns the node's attributes. Refuses an operator, an attribute or a value that is not understood."""
    if node.domain.startswith("finn.custom_op.fpgadataflow"):
        raise UnsupportedError(
            "it is one of FINN's hardware layers; give the model from step_streamline or before"
        )
    if node.op_type not in OPERATORS:
        raise UnsupportedError(advice_for(node.op_type))
    if node.domain not in _DOMAINS and (
        node.domain != "com.microsoft" or node.op_type not in _ALSO_MICROSOFTS
    ):
        raise UnsupportedError(f"its domain {node.domain!r} is unknown; export as plain QONNX or QCDQ")
    operator, values = OPERATORS[node.op_type], attributes_of(node)
    for name in values:
        if name in operator.choices:
            if values[name] not in operator.choices[name]:
                allowed = ", ".join(dict.fromkeys(str(each).upper() for each in operator.choices[name]))
                raise UnsupportedError(f"{name}={values[name]} is not supported; use {allowed}")
        elif name not in operator.attributes.split():
            raise UnsupportedError(f"its attribute {name!r} is not understood; export without it")
    return values
