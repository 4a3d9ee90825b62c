"""Folds constants in float64: shape arithmetic, and whatever an exporter left to be worked out."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np
import onnx

from iqflow.quant.graph import Function
from iqflow.quant.importer.call import AnyArray, Call, Constant, Operand, UnsupportedError, View, check_size


def _divide(a: AnyArray, b: AnyArray) -> AnyArray:
    whole = a.dtype.kind == b.dtype.kind == "i"
    return np.asarray(np.trunc(a / b).astype(np.int64) if whole else a / b)


FUNCTIONS: dict[str, Callable[..., AnyArray]] = {
    "Abs": np.abs,
    "Add": lambda a, b: a + b,
    "And": lambda a, b: a & b,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Div": _divide,
    "Equal": lambda a, b: a == b,
    "Exp": np.exp,
    "Floor": np.floor,
    "Greater": lambda a, b: a > b,
    "GreaterOrEqual": lambda a, b: a >= b,
    "IsNaN": np.isnan,
    "Less": lambda a, b: a < b,
    "LessOrEqual": lambda a, b: a <= b,
    "Log": np.log,
    "Max": lambda *arrays: reduce(np.maximum, arrays),
    "Min": lambda *arrays: reduce(np.minimum, arrays),
    "Mod": lambda a, b: a % b,
    "Mul": lambda a, b: a * b,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": lambda a, b: a | b,
    "Pow": lambda a, b: a**b,
    "Reciprocal": np.reciprocal,
    "Relu": lambda x: np.maximum(x, 0),
    "Round": np.rint,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sign": np.sign,
    "Sin": np.sin,
    "Sqrt": np.sqrt,
    "Sub": lambda a, b: a - b,
    "Sum": lambda *arrays: reduce(np.add, arrays),
    "Tanh": np.tanh,
    "Where": np.where,
}
REDUCTIONS: dict[str, Callable[..., AnyArray]] = {
    "ReduceMax": np.max,
    "ReduceMean": np.mean,
    "ReduceMin": np.min,
    "ReduceProd": np.prod,
    "ReduceSum": np.sum,
}


def fold(call: Call) -> Constant:
    """Evaluates an operator of `FUNCTIONS` or `REDUCTIONS` on constants."""
    if call.op_type in REDUCTIONS:
        axes = call.ints(1, "axes")
        reduction, keep = REDUCTIONS[call.op_type], bool(call.get("keepdims", 1))
        return Constant(np.asarray(reduction(call.array(0), tuple(axes) if axes else None, keepdims=keep)))
    operands = [call.constant(slot) for slot in range(len(call.operands))]
    check_size(np.broadcast_shapes(*(operand.shape for operand in operands)))
    function = FUNCTIONS[call.op_type]
    values = np.asarray(function(*(operand.values.copy() for operand in operands)))
    # A product of quantized weights and a scale is still whole multiples of a step.
    scalable = operands if call.op_type == "Mul" else operands[:1] if call.op_type in ("Div", "Neg") else []
    for quantized in scalable:
        if quantized.steps is not None:
            steps = function(*(quantized.steps if each is quantized else each.values for each in operands))
            return Constant(values, np.where(steps == 0, 1.0, np.abs(steps)), declared=quantized.declared)
    return Constant(values, annotated=any(each.annotated for each in scalable))


def constant(call: Call) -> Constant:
    """Reads Constant."""
    (value,) = call.attributes.values()
    return Constant.read(value) if isinstance(value, onnx.TensorProto) else Constant(np.array(value))


def constant_of_shape(call: Call) -> Constant:
    """Reads ConstantOfShape."""
    check_size(shape := call.array(0).tolist())
    value = call.get("value")
    return Constant(np.full(shape, 0.0 if value is None else Constant.read(value).values.item()))


def range_(call: Call) -> Constant:
    """Reads Range."""
    start, stop, step = (call.array(slot).item() for slot in range(3))
    check_size([(stop - start) / step])
    return Constant(np.arange(start, stop, step))


def shape(call: Call) -> Constant:
    """Reads Shape, which is a constant even for the signal."""
    return Constant(np.array(call.tensor(0).shape[call.get("start", 0) : call.get("end")], np.int64))


def size(call: Call) -> Constant:
    """Reads Size, which is a constant even for the signal."""
    return Constant(np.array(np.prod(call.tensor(0).shape), np.int64))


def cast(call: Call) -> Operand:
    """Reads Cast and CastLike. The signal may only be cast to a float type."""
    tensor = call.tensor(0)
    if call.op_type == "Cast":
        target = call.get("to")
    else:
        like = call.tensor(1)
        is_whole = isinstance(like, Constant) and like.values.dtype.kind == "i"
        target = onnx.TensorProto.INT64 if is_whole else onnx.TensorProto.FLOAT
    name = onnx.TensorProto.DataType.Name(target)
    if (
        isinstance(tensor, View)
        and name == "BOOL"
        and isinstance(op := tensor.node.op, Function)
        and op.kind.is_test
    ):
        return tensor
    if name not in ("FLOAT", "DOUBLE") and (
        isinstance(tensor, View) or not ("INT" in name or name == "BOOL")
    ):
        raise UnsupportedError(f"it casts to {name}; export the model in float32")
    if isinstance(tensor, View):
        return tensor
    kind = np.int64 if "INT" in name else np.bool_ if name == "BOOL" else np.float64
    steps = tensor.steps if kind is np.float64 else None
    return replace(tensor, values=tensor.values.astype(kind), steps=steps, element_type=target)
