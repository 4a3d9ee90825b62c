"""Evaluates an ONNX or QONNX model in float64, tensor by tensor, as the operators' specifications say."""

import math
from functools import partial

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch.nn import functional

ROUND = {
    "ROUND": np.round,
    "HALF_EVEN": np.round,
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "DOWN": np.trunc,
    "ROUND_TO_ZERO": np.trunc,
    "DPU": lambda x: np.where((x < 0) & (x % 1 == 0.5), np.ceil(x), np.round(x)),
    "UP": lambda x: np.sign(x) * np.ceil(np.abs(x)),
    "HALF_UP": lambda x: np.sign(x) * np.floor(np.abs(x) + 0.5),
    "HALF_DOWN": lambda x: np.sign(x) * np.ceil(np.abs(x) - 0.5),
}
QUANTIZERS = {"Quant", "IntQuant", "BipolarQuant", "Trunc", "DequantizeLinear", "MultiThreshold"}
DECISIONS = {"Softmax", "LogSoftmax", "ArgMax", "TopK", "Sigmoid", "Sign", "BipolarQuant"}
_EPSILON = float(np.float32(1e-5))


def model_input(model: onnx.ModelProto) -> tuple[str, tuple[int, ...]]:
    """The input's name and shape, with 1 for a dynamic batch."""
    stored = {tensor.name for tensor in model.graph.initializer}
    source = next(each for each in model.graph.input if each.name not in stored)
    return source.name, tuple(dim.dim_value or 1 for dim in source.type.tensor_type.shape.dim)


def logits_name(model: onnx.ModelProto) -> str:
    """The output, or what goes into the decisions that end the model."""
    writers = {name: node for node in model.graph.node for name in node.output}
    name = model.graph.output[0].name
    while writers[name].op_type in DECISIONS:
        name = writers[name].input[0]
    return name


def run_model(model: onnx.ModelProto, x: np.ndarray) -> dict[str, np.ndarray]:
    """Every tensor, for one input of the model's own shape."""
    values = {tensor.name: widened(numpy_helper.to_array(tensor)) for tensor in model.graph.initializer}
    values[model_input(model)[0]] = x.astype(np.float64)
    with np.errstate(all="ignore"):
        return _run_nodes(model.graph, values)


def _run_nodes(graph, values):
    for node in graph.node:
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        attributes = {k: v.decode() if isinstance(v, bytes) else v for k, v in attributes.items()}
        run = partial(scan, values) if node.op_type == "Scan" else OPERATORS[node.op_type]
        results = run(*(values[name] if name else None for name in node.input), **attributes)
        if node.op_type in ("Split", "Scan"):
            values.update(zip(node.output, results, strict=True))
        else:
            values[node.output[-1 if node.op_type == "TopK" else 0]] = np.asarray(results)
    return values


def scan(outer, *inputs, body, num_scan_inputs, scan_input_axes, scan_output_axes):
    states, sequences, outputs = inputs[:-num_scan_inputs], inputs[-num_scan_inputs:], []
    constants = outer | {each.name: widened(numpy_helper.to_array(each)) for each in body.initializer}
    moved = (np.moveaxis(x, axis, 0) for x, axis in zip(sequences, scan_input_axes, strict=True))
    for position in zip(*moved, strict=True):
        given = dict(zip((each.name for each in body.input), (*states, *position), strict=True))
        values = _run_nodes(body, constants | given)
        results = [values[each.name] for each in body.output]
        states = results[: len(states)]
        outputs.append(results[len(states) :])
    return [*states, *map(np.stack, zip(*outputs, strict=True), scan_output_axes)]


def widened(array):
    return array.astype(np.float64) if array.dtype.kind == "f" else array


def _untied(level):
    """Puts back on a tie what float64's own rounding has moved off it, as a sum of thirds is."""
    nearest = np.round(2 * level) / 2
    return np.where(np.abs(level - nearest) <= 1e-13 * np.maximum(np.abs(level), 1), nearest, level)


def _limits(bits, signed, narrow):
    return (-(2 ** (bits - 1)) + narrow, 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1 - narrow)


def _quant(x, scale, zero, bits, *, signed, narrow, rounding_mode="ROUND"):
    level = _untied(x / scale + zero)
    if bits == 1 and signed:
        return (np.where(level >= 0, 1, -1) - zero) * scale
    return (ROUND[rounding_mode.upper()](np.clip(level, *_limits(bits, signed, narrow))) - zero) * scale


def _trunc(x, scale, zero, in_bits, *rest, rounding_mode, signed=1, narrow=0):
    level, rounded = np.round(_untied(x / scale + zero)), ROUND[rounding_mode.upper()]
    if len(rest) == 1:
        return (rounded(level / 2 ** (in_bits - rest[0])) - zero) * scale
    ratio = 2 ** np.round(np.log2(rest[0] / scale))
    return (rounded(np.clip(level / ratio, *_limits(rest[1], signed, narrow))) - zero / ratio) * rest[0]


def _along(values, x, axis):
    return (
        values.reshape([-1 if each == axis % x.ndim else 1 for each in range(x.ndim)])
        if values.size > 1
        else values.reshape(())
    )


def _quantize_linear(x, scale, zero, *, axis=1, **_):
    kind = np.iinfo(zero.dtype)
    return np.clip(np.round(_untied(x / _along(scale, x, axis))) + _along(zero, x, axis), kind.min, kind.max)


def _dequantize_linear(x, scale, zero=None, *, axis=1, **_):
    return (x.astype(np.float64) - (0 if zero is None else _along(zero, x, axis))) * _along(scale, x, axis)


def _multi_threshold(x, thresholds, *, out_scale=1.0, out_bias=0.0, data_layout="", **_):
    fits_last = x.ndim == 3 and len(thresholds) == x.shape[2]
    axis = data_layout.index("C") if data_layout else 2 if fits_last else 1
    return sum(x >= _along(column, x, axis) for column in thresholds.T) * out_scale + out_bias


def _im2col(x, *, kernel_size, stride, pad_amount=(0, 0, 0, 0), pad_value=0, dilations=(1, 1), **_):
    top, left, bottom, right = pad_amount
    padded = functional.pad(torch.tensor(x).permute(0, 3, 1, 2), (left, right, top, bottom), value=pad_value)
    height = (padded.shape[2] - (kernel_size[0] - 1) * dilations[0] - 1) // stride[0] + 1
    columns = functional.unfold(padded, kernel_size, dilations, 0, stride).numpy()
    columns = columns.reshape(len(x), x.shape[3], math.prod(kernel_size), height, -1)
    return columns.transpose(0, 3, 4, 2, 1).reshape(len(x), height, columns.shape[4], -1)


def _max_pool_nhwc(x, *, dilations=(1,), **options):
    dilations = np.broadcast_to(dilations, 2).tolist()  # FINN may give one for both axes.
    return _pool(x.transpose(0, 3, 1, 2), True, dilations=dilations, **options).transpose(0, 2, 3, 1)


def _qlinear(op_type):
    """One of ONNX Runtime's operators on codes, whose operands each come with a scale and a zero point."""

    def run(*operands, channels_last=0, opset=None, **attributes):
        *operands, scale, zero = (*operands[2:], *operands[:2]) if op_type == "Concat" else operands
        reals = [_dequantize_linear(*operands[n : n + 3]) for n in range(0, len(operands), 3)]
        return _quantize_linear(OPERATORS[op_type](*reals, **attributes), scale, zero)

    return run


def _centred(codes, zero, axis):
    return codes.astype(np.float64) - _along(zero, codes, axis)


def _qlinear_conv(x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, bias=None, **attributes):
    sums = _conv(_centred(x, x_zero, 1), _centred(w, w_zero, 0), bias, **attributes)
    return _quantize_linear(sums * x_scale * _along(w_scale, sums, 1), scale, zero)


def _qgemm(a, a_scale, a_zero, b, b_scale, b_zero, bias, scale, zero, *, alpha=1.0, transB=0):  # noqa: N803
    sums = _centred(a, a_zero, 1) @ _centred(b.T if transB else b, b_zero, -1) + (0 if bias is None else bias)
    return _quantize_linear(alpha * sums * a_scale * b_scale, scale, zero)


def _edges(x, kernel, strides, dilations, pads, auto_pad):
    if not auto_pad.startswith("SAME"):
        return list(zip(pads[: len(kernel)], pads[len(kernel) :], strict=True))
    edges = []
    for size, k, s, d in zip(x.shape[2:], kernel, strides, dilations, strict=True):
        total = max((math.ceil(size / s) - 1) * s + (k - 1) * d + 1 - size, 0)
        small, large = total // 2, total - total // 2
        edges.append((small, large) if auto_pad == "SAME_UPPER" else (large, small))
    return edges


def _conv(x, w, b=None, *, group=1, strides=None, dilations=None, pads=None, auto_pad="", kernel_shape=None):
    rank = x.ndim - 2
    strides, dilations = strides or [1] * rank, dilations or [1] * rank
    x = np.pad(
        x, [(0, 0), (0, 0), *_edges(x, w.shape[2:], strides, dilations, pads or [0] * 2 * rank, auto_pad)]
    )
    convolve = functional.conv1d if rank == 1 else functional.conv2d
    y = convolve(torch.tensor(x), torch.tensor(w), None, strides, 0, dilations, group).numpy()
    return y if b is None else y + _along(b, y, 1)


def _pool(x, is_max, *, kernel_shape, strides=None, dilations=None, pads=None, auto_pad="", **options):
    rank = x.ndim - 2
    strides, dilations = strides or [1] * rank, dilations or [1] * rank
    edges = _edges(x, kernel_shape, strides, dilations, pads or [0] * 2 * rank, auto_pad)
    divisor = np.ones((1, 1, *[1] * rank))
    for axis, k, s, d, (left, right) in zip(
        range(2, x.ndim), kernel_shape, strides, dilations, edges, strict=True
    ):
        size, parts, counts = x.shape[axis], [], []
        count = (math.ceil if options.get("ceil_mode") else math.floor)(
            (size + left + right - (k - 1) * d - 1) / s
        ) + 1
        for start in range(-left, count * s - left, s):
            if start >= size and options.get("ceil_mode"):
                break
            taps = [p for p in range(start, start + k * d, d) if p < size + right]
            inside = x.take([p for p in taps if 0 <= p < size], axis)
            parts.append(inside.max(axis) if is_max else inside.sum(axis))
            counts.append(len(taps) if options.get("count_include_pad") else inside.shape[axis])
        x = np.stack(parts, axis)
        divisor = divisor * _along(np.array(counts), x, axis)
    return x if is_max else x / divisor


def _batch_norm(x, gamma, beta, mean, variance, *, epsilon=_EPSILON, **_):
    gamma, beta, mean, variance = (_along(each, x, 1) for each in (gamma, beta, mean, variance))
    return (x - mean) / np.sqrt(variance + epsilon) * gamma + beta


def _gemm(a, b, c=0, *, alpha=1.0, beta=1.0, transA=0, transB=0):  # noqa: N803
    return alpha * ((a.T if transA else a) @ (b.T if transB else b)) + beta * c


def _slice(x, starts, ends, axes=None, steps=None):
    for n, (start, end) in enumerate(zip(starts, ends, strict=True)):
        axis = n if axes is None else axes[n]
        x = x.take(np.arange(x.shape[axis])[start : end : 1 if steps is None else steps[n]], axis)
    return x


def _reduce(function):
    return lambda x, axes=None, *, keepdims=1, **_: function(x, tuple(axes), keepdims=bool(keepdims))


def _softmax(x, *, axis=-1):
    return torch.tensor(x).softmax(axis).numpy()


def _through_torch(function):
    return lambda x, **options: function(torch.tensor(x), **options).numpy()


def _cast(x, *, to, **_):
    return (
        widened(x.astype(onnx.helper.tensor_dtype_to_np_dtype(to)))
        if to != onnx.TensorProto.FLOAT
        else x.astype(np.float64)
    )


OPERATORS = {
    "Quant": _quant,
    "IntQuant": _quant,
    "BipolarQuant": lambda x, scale: np.where(_untied(x / scale) >= 0, 1, -1) * scale,
    "Trunc": _trunc,
    "QuantizeLinear": _quantize_linear,
    "DequantizeLinear": _dequantize_linear,
    "MultiThreshold": _multi_threshold,
    "Conv": _conv,
    "Gemm": _gemm,
    "MatMul": np.matmul,
    "BatchNormalization": _batch_norm,
    "MaxPool": lambda x, **options: _pool(x, True, **options),
    "AveragePool": lambda x, **options: _pool(x, False, **options),
    "GlobalAveragePool": lambda x: x.mean(tuple(range(2, x.ndim)), keepdims=True),
    "GlobalMaxPool": lambda x: x.max(tuple(range(2, x.ndim)), keepdims=True),
    "ReduceMean": _reduce(np.mean),
    "ReduceMax": _reduce(np.max),
    "ReduceSum": _reduce(np.sum),
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": lambda a, b: a // b if a.dtype.kind == b.dtype.kind == "i" else a / b,
    "Neg": np.negative,
    "Pow": np.power,
    "Max": np.maximum,
    "Min": np.minimum,
    "Ceil": np.ceil,
    "Floor": np.floor,
    "Round": np.round,
    "Sign": np.sign,
    "Abs": np.abs,
    "Sin": np.sin,
    "Cos": np.cos,
    "Sinh": np.sinh,
    "Sqrt": np.sqrt,
    "Log": np.log,
    "Reciprocal": np.reciprocal,
    "Greater": np.greater,
    "Less": np.less,
    "Equal": np.equal,
    "IsNaN": np.isnan,
    "Where": np.where,
    "Expand": lambda x, shape: x * np.ones(shape, x.dtype),
    "Gelu": _through_torch(functional.gelu),
    "HardSwish": _through_torch(functional.hardswish),
    "Mish": _through_torch(functional.mish),
    "Relu": lambda x: np.maximum(x, 0),
    "Clip": lambda x, min=None, max=None: np.clip(x, min, max),
    "LeakyRelu": lambda x, *, alpha: np.where(x < 0, x * alpha, x),
    "PRelu": lambda x, slope: np.where(x < 0, x * slope, x),
    "HardSigmoid": lambda x, *, alpha, beta=0.5: np.clip(x * alpha + beta, 0, 1),
    "Sigmoid": _through_torch(torch.sigmoid),
    "Tanh": np.tanh,
    "Atan": np.arctan,
    "Erf": _through_torch(torch.erf),
    "Exp": np.exp,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Softsign": _through_torch(functional.softsign),
    "Elu": _through_torch(functional.elu),
    "Celu": _through_torch(functional.celu),
    "Selu": lambda x, *, alpha, gamma: gamma * functional.elu(torch.tensor(x), alpha).numpy(),
    "Softmax": _softmax,
    "LogSoftmax": lambda x, *, axis=-1: torch.tensor(x).log_softmax(axis).numpy(),
    "ArgMax": lambda x, *, axis=0, keepdims=1, **_: x.argmax(axis, keepdims=bool(keepdims)),
    "Identity": lambda x: x,
    "Dropout": lambda x, *_, **__: x,
    "Cast": _cast,
    "Constant": lambda *, value: widened(numpy_helper.to_array(value)),
    "ConstantOfShape": lambda shape, *, value: np.full(shape, numpy_helper.to_array(value).item()),
    "Shape": lambda x, *, start=0, end=None: np.array(x.shape[start:end]),
    "Gather": lambda x, indices, *, axis=0: x.take(indices, axis),
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Split": lambda x, split, *, axis: np.split(x, np.cumsum(split)[:-1], axis),
    "Slice": _slice,
    "Reshape": lambda x, shape, **_: x.reshape([n or x.shape[axis] for axis, n in enumerate(shape)]),
    "Flatten": lambda x, *, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Transpose": lambda x, *, perm=None: x.transpose(perm),
    "Squeeze": lambda x, axes=None: x.squeeze(None if axes is None else tuple(axes)),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
    "Pad": lambda x, pads, value=None, *_, **__: np.pad(
        x, np.reshape(pads, (2, -1)).T, constant_values=0 if value is None else value
    ),
    "TopK": lambda x, k, *, axis=-1, **_: np.argsort(-x, axis, kind="stable").take(range(k.item()), axis),
    "Im2Col": _im2col,
    "MaxPoolNHWC": _max_pool_nhwc,
    "XnorPopcountMatMul": lambda x, w: (x[..., None] == w).sum(-2).astype(np.float64),
    "QLinearConv": _qlinear_conv,
    "QLinearMatMul": lambda *operands: _qgemm(*operands[:6], None, *operands[6:]),
    "QGemm": _qgemm,
    **{
        f"QLinear{name}": _qlinear(name)
        for name in ("Add", "Mul", "Concat", "AveragePool", "GlobalAveragePool", "Sigmoid", "LeakyRelu")
    },
}
