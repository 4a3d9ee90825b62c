"""Rewrites other tools' compound operators as the standard ones that define them.

ONNX Runtime's QOperator nodes become dequantize, operate, quantize. FINN's streamlined nodes and QONNX's
channels-last ones become convolutions and pools between transposes. Recurrent layers become a Scan, and a
softmax that gives attention weights becomes its steps. Every tensor that others read keeps its
name and its values, and the new nodes keep the old one's name and type for messages. A node that cannot be
expanded stays as it is, for the reader to refuse.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from iqflow.quant.importer.call import MALFORMED
from iqflow.quant.importer.files import QONNX_DOMAINS, STANDARD_DOMAINS, attributes_of, node_name
from iqflow.quant.importer.recurrent_layers import RECURRENT
from iqflow.quant.importer.rewriting import Context, Expansion

_DOMAINS = *STANDARD_DOMAINS, *QONNX_DOMAINS, "com.microsoft"
_CHANNELS_LAST_DOMAIN = "qonnx.custom_op.channels_last"
_TO_NCHW, _TO_NHWC = [0, 3, 1, 2], [0, 2, 3, 1]
_ON_THE_WAY = "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Expand", "Dropout", "Identity", "Quant"
# What a QOperator node does between dequantizing its inputs and quantizing its result.
_FLOAT_OPERATORS = {
    "QLinearAdd": "Add",
    "QLinearMul": "Mul",
    "QLinearAveragePool": "AveragePool",
    "QLinearGlobalAveragePool": "GlobalAveragePool",
    "QLinearLeakyRelu": "LeakyRelu",
    "QLinearSigmoid": "Sigmoid",
    "QLinearSoftmax": "Softmax",
}


def _qlinear(new: Expansion) -> None:
    *operands, scale, zero_point = new.inputs
    attributes = {key: value for key, value in new.attributes.items() if (key, value) != ("channels_last", 0)}
    if new.op_type == "QLinearSoftmax":
        attributes = {"axis": -1 if attributes.pop("opset") >= 13 else 1} | attributes
    reals = [new.dequantize(operands[start : start + 3]) for start in range(0, len(operands), 3)]
    new.quantize(new.add(_FLOAT_OPERATORS[new.op_type], *reals, **attributes), scale, zero_point)


def _qlinear_concat(new: Expansion) -> None:
    scale, zero_point, *operands = new.inputs
    reals = [new.dequantize(operands[start : start + 3]) for start in range(0, len(operands), 3)]
    new.quantize(new.add("Concat", *reals, **new.attributes), scale, zero_point)


def _qlinear_layer(new: Expansion) -> None:
    inputs, is_conv = new.inputs, new.op_type == "QLinearConv"
    x, weights = new.dequantize(inputs[:3]), new.dequantize(inputs[3:6], axis=0 if is_conv else -1)
    bias = [new.bias(codes, inputs[1], inputs[4]) for codes in inputs[8:] if codes]
    result = new.add("Conv" if is_conv else "MatMul", x, weights, *bias, **new.attributes)
    new.quantize(result, inputs[6], inputs[7])


def _qgemm(new: Expansion) -> None:
    inputs, attributes = [*new.inputs, "", "", ""], new.attributes
    x = new.dequantize(inputs[:3])
    weights = new.dequantize(inputs[3:6], axis=0 if attributes.get("transB") else 1)
    bias = [new.bias(inputs[6], inputs[1], inputs[4])] if inputs[6] else []
    # The bias joins the accumulator, so alpha scales it too.
    result = new.add("Gemm", x, weights, *bias, **(attributes | {"beta": attributes.get("alpha", 1.0)}))
    if inputs[7]:
        new.quantize(result, inputs[7], inputs[8])


def _integer_layer(new: Expansion) -> None:
    x, weights, x_zero, weight_zero, *_ = *new.inputs, "", ""
    is_conv, one = new.op_type == "ConvInteger", new.constant(1)
    operands = (
        new.dequantize([x, one, x_zero]),
        new.dequantize([weights, one, weight_zero], axis=0 if is_conv else -1),
    )
    new.add("Conv" if is_conv else "MatMul", *operands, **new.attributes)


def _max_pool_nhwc(new: Expansion) -> None:
    x = new.add("Transpose", *new.inputs, perm=_TO_NCHW)
    new.add("Transpose", new.add("MaxPool", x, **new.attributes), perm=_TO_NHWC)


def _channels_last(new: Expansion) -> None:
    """Expands a node of QONNX's channels-last form, in which a Conv's weights are transposed too."""
    kernel = new.attributes.get("kernel_shape")
    rank = len(kernel) + 2 if kernel else new.context.ranks[new.inputs[0]]
    to_first, to_last = [0, rank - 1, *range(1, rank - 1)], [0, *range(2, rank), 1]
    moved = 2 if new.op_type == "Conv" else 1
    operands = [new.add("Transpose", each, perm=to_first) for each in new.inputs[:moved]]
    new.add("Transpose", new.add(new.op_type, *operands, *new.inputs[moved:], **new.attributes), perm=to_last)


def _debug_marker(new: Expansion) -> None:
    new.add("Identity", *new.inputs)


def _softmax(new: Expansion) -> None:
    """Expands Softmax. The two clamps change no value, and keep the worst-case ranges tight."""
    (x,), axis = new.inputs, new.attributes.get("axis", -1 if new.context.opset >= 13 else 1)
    if new.context.opset < 13 and axis not in (-1, new.context.ranks.get(x, 0) - 1):
        raise ValueError("it spans several axes")
    below = new.add("Min", new.add("Sub", x, new.along("ReduceMax", x, axis)), new.constant(0))
    weights = new.add("Exp", below)
    total = new.add("Max", new.along("ReduceSum", weights, axis), new.constant(1))
    new.add("Mul", weights, new.add("Reciprocal", total))


def _gives_weights(node: onnx.NodeProto, context: Context) -> bool:
    """Returns whether a node's result, at most reshaped or rounded, multiplies another branch."""
    names, seen = list(node.output), set()
    while names:
        seen.add(name := names.pop())
        for reader in context.readers.get(name, []):
            if reader.op_type in ("Mul", "MatMul") and context.on_signal.issuperset(reader.input):
                return True
            names += set(reader.output) - seen if reader.op_type in _ON_THE_WAY else ()
    return False


def _finn_product(new: Expansion) -> None:
    """Expands XnorPopcountMatMul, and a product with the windows that Im2Col gives."""
    x, weight_name = new.inputs
    if new.attributes:
        raise ValueError("a product has no attributes")
    weights, bias = new.context.values(weight_name), None
    if new.op_type == "XnorPopcountMatMul":  # For bits a and w, xnor(a, w) = a × (2w − 1) + (1 − w).
        weights, bias = 2.0 * weights - 1, (1.0 - weights).sum(axis=0)
    if x in new.context.windows:
        y = _convolution(new, new.context.windows[x], weights)
    else:
        y = new.add("MatMul", x, new.constant(weights))
    if bias is not None:
        new.add("Add", y, new.constant(bias))


def _convolution(new: Expansion, im2col: onnx.NodeProto, matrix: NDArray[Any]) -> str:
    given = attributes_of(im2col)
    kernel, strides, dilations = given.pop("kernel_size"), given.pop("stride"), given.pop("dilations", [1, 1])
    pads, pad_value = given.pop("pad_amount", [0] * 4), given.pop("pad_value", 0)
    if set(given) - {"input_shape", "depthwise"}:
        raise ValueError("an attribute is not understood")
    weights = matrix.T.reshape(matrix.shape[1], *kernel, -1).transpose(0, 3, 1, 2)
    # FINN stores a depthwise layer as a full matrix, which is zero off its diagonal.
    own, groups = np.arange(len(weights)), 1
    if given.get("depthwise") and weights.shape[1] == len(weights):
        diagonal = weights[own, own][:, None]
        if np.count_nonzero(diagonal) == np.count_nonzero(weights):
            weights, groups = diagonal, len(weights)
    x = new.add("Transpose", *im2col.input, perm=_TO_NCHW)
    if pad_value:  # Shifts the padding to zero, and gives the shift back as a bias.
        x = new.add("Sub", x, new.constant(pad_value))
    bias = (
        [new.constant(pad_value * weights.sum(axis=(1, 2, 3), dtype=np.float64), np.float64)]
        if pad_value
        else []
    )
    operands = x, new.constant(weights), *bias
    y = new.add("Conv", *operands, strides=strides, dilations=dilations, pads=pads, group=groups)
    return new.add("Transpose", y, perm=_TO_NHWC)


EXPANSIONS: dict[str, Callable[[Expansion], None]] = {
    **dict.fromkeys(_FLOAT_OPERATORS, _qlinear),
    **dict.fromkeys(("QLinearConv", "QLinearMatMul"), _qlinear_layer),
    **dict.fromkeys(("ConvInteger", "MatMulInteger"), _integer_layer),
    "QLinearConcat": _qlinear_concat,
    "QGemm": _qgemm,
    "MaxPoolNHWC": _max_pool_nhwc,
    "XnorPopcountMatMul": _finn_product,
    "DebugMarker": _debug_marker,
    **RECURRENT,
}


def _expansion_of(node: onnx.NodeProto, context: Context) -> Callable[[Expansion], None] | None:
    if node.domain == _CHANNELS_LAST_DOMAIN and node.op_type in ("Conv", "MaxPool", "BatchNormalization"):
        return _channels_last
    if node.domain not in _DOMAINS:
        return None
    if node.op_type == "Softmax" and _gives_weights(node, context):
        return _softmax
    reads_windows = node.op_type == "MatMul" and not context.windows.keys().isdisjoint(node.input[:1])
    return _finn_product if reads_windows else EXPANSIONS.get(node.op_type)


def expanded(model: onnx.ModelProto) -> onnx.ModelProto:
    """Returns the model with its compound operators expanded, or the model itself if it has none."""
    context, replacements = Context(model), {}
    for index, node in enumerate(model.graph.node):
        if (expand := _expansion_of(node, context)) is None:
            continue
        try:
            expand(new := Expansion(node, node_name(model.graph, index), context))
            if not new.results:
                (new.nodes[-1].output[0],) = new.outputs
        except MALFORMED:
            continue
        for result, output in zip(new.results, new.outputs, strict=False):
            if output:
                new.add("Identity", result)
                new.nodes[-1].output[0] = output
        replacements[index] = new
    if not replacements:
        return model

    result = onnx.ModelProto()
    result.CopyFrom(model)
    result.ir_version = max(result.ir_version, 4)  # Older versions want constants among the inputs.
    del result.graph.node[:]
    for index, node in enumerate(model.graph.node):
        result.graph.node.extend(replacements[index].nodes if index in replacements else [node])
    result.graph.initializer.extend(each for new in replacements.values() for each in new.constants)
    if context.quant_domain not in {each.domain for each in result.opset_import} and any(
        node.op_type == "QuantLSTMCell" for node in model.graph.node
    ):
        result.opset_import.append(helper.make_opsetid(context.quant_domain, 1))
    return result
