"""Writes each node of a calibrated graph as ONNX operators.

A node's tensor is (batch, channels, length), or (batch, channels) if it has one position.
"""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from onnx import TensorProto

from iqflow.quant import graph as g
from iqflow.quant.activations import Activation
from iqflow.quant.exact import floats
from iqflow.quant.formulas import is_singular
from iqflow.quant.functions import Pointwise
from iqflow.quant.graph import Node
from iqflow.quant.importer.elementwise import ROUNDINGS, SMOOTH
from iqflow.quant.ops import Window
from iqflow.quant.ptq.calibration import BIAS_BITS, bias_steps
from iqflow.quant.ptq.onnx_builder import OnnxBuilder
from iqflow.quant.ptq.placement import is_global_average, step_of
from iqflow.quant.rounding import Float64s

_OP_TYPES = {meaning: op_type for op_type, meaning in (SMOOTH | ROUNDINGS | {"Elu": Activation.ELU}).items()}


def emit_node(builder: OnnxBuilder, node: Node, inputs: Sequence[str], weight_bits: int) -> str:
    """Adds `node` to `builder`, and returns its tensor."""
    x = inputs[0]
    match op := node.op:
        case g.Quantize():
            return builder.quant(x, float(op.scale[0]), (op.high - op.low).bit_length(), signed=op.low < 0)
        case g.Convolution():
            return _layer(builder, node, op, x, weight_bits)
        case g.MaxPool():
            return _slide(builder, node, "MaxPool", op.window, x)
        case g.AveragePool():
            return _average(builder, node, op, x)
        case g.ScaleBias():
            if any(gain != 1 for gain in op.gain):
                x = builder.add("Mul", x, _per_channel(builder, node, "gain", floats(op.gain)))
            if any(op.offset):
                x = builder.add("Add", x, _per_channel(builder, node, "offset", floats(op.offset)))
            return x
        case g.Clip():
            if all(end == 0 for end in op.low):
                x = builder.add("Relu", x)
            else:
                x = _bound(builder, node, "Max", x, op.low, -np.inf)
            return _bound(builder, node, "Min", x, op.high, np.inf)
        case g.Leaky():
            if len(set(op.slope)) == 1:
                return builder.add("LeakyRelu", x, alpha=float(op.slope[0]))
            return builder.add("PRelu", x, _per_channel(builder, node, "slope", floats(op.slope)))
        case g.Smooth():
            return builder.add(_OP_TYPES[op.activation], x)
        case g.Round():
            return builder.add(_OP_TYPES[op.rounding], x)
        case g.Pad():
            return builder.add_listed(
                "Pad", _with_time_axis(builder, node.source, x), pads=[0, 0, op.left, 0, 0, op.right]
            )
        case g.Gather():
            starts = np.array(op.channels) * node.source.length + np.array(op.taps) * op.window.dilation
            places = (
                starts if node.length == 1 else starts[:, None] + op.window.stride * np.arange(node.length)
            )
            return builder.add(
                "Gather", builder.add("Flatten", x), builder.integers("places", places), axis=1
            )
        case g.Slice():
            return builder.add_listed("Slice", x, starts=[op.start], ends=[op.stop], axes=[1])
        case g.Concat():
            return builder.add("Concat", *inputs, axis=1)
        case g.BranchSum() | g.BranchMax() | g.Product():
            other = inputs[1] if node.length == 1 else _with_time_axis(builder, node.inputs[1], inputs[1])
            return builder.add("Sub" if op == g.BranchSum(subtracts=True) else g.name_of(op), x, other)
        case g.Function():
            return _function(builder, node, op, inputs)
        case g.Formula():
            return _formula(builder, node, op, inputs, weight_bits)
        case g.Reverse():
            return builder.add("Gather", x, builder.integers("places", np.arange(node.length)[::-1]), axis=2)
        case g.Pick() if node.source.length == 1:
            return x
        case g.Pick():
            return builder.add("Gather", x, builder.integers("place", op.position), axis=2)
        case g.Recurrence():
            return _scan(builder, node, op, inputs, weight_bits)
    raise ValueError(f"{node.label} is not part of a float model")


def _function(builder: OnnxBuilder, node: Node, op: g.Function, inputs: Sequence[str]) -> str:
    """Appends a function. Truth values are floats between nodes, as they are in the graph."""
    signals = iter(inputs)
    operands = [
        next(signals) if each is None else _per_channel(builder, node, "operand", floats(each))
        for each in op.constants
    ]
    if op.kind is Pointwise.WHERE:
        operands[0] = builder.add("Greater", operands[0], builder.reals("half", 0.5))
    result = builder.add(op.kind.value, *operands)
    return builder.add("Cast", result, to=TensorProto.FLOAT) if op.kind.is_test else result


def _formula(builder: OnnxBuilder, node: Node, op: g.Formula, inputs: Sequence[str], weight_bits: int) -> str:
    values = list(inputs)
    for term in op.terms:
        inner = replace(node, op=term.op, inputs=(node,) * len(term.operands))
        values.append(emit_node(builder, inner, [values[n] for n in term.operands], weight_bits))
    if not is_singular(op):
        return values[-1]
    return builder.add("Where", builder.add("IsNaN", values[-1]), builder.reals("zero", 0), values[-1])


def _scan(builder: OnnxBuilder, node: Node, op: g.Recurrence, inputs: Sequence[str], weight_bits: int) -> str:
    """Appends a Scan along time, whose body is the cell with all its quantizers."""
    given, *steps, output = op.cell.nodes
    operands = [_with_time_axis(builder, source, x) for source, x in zip(node.inputs, inputs, strict=True)]
    shape = builder.add("Gather", builder.add("Shape", operands[0]), builder.integers("axes", [0, 1]), axis=0)
    zeros = builder.add("Expand", builder.reals("zero", 0), shape)
    states, positions = [builder.fresh("state") for _ in output.inputs], [builder.fresh("x") for _ in inputs]
    with builder.subgraph("cell", [*states, *positions]) as (body, results):
        tensors: dict[Node, str] = {}
        for step in steps:
            if step.source is given and isinstance(step.op, g.Slice):
                tensors[step] = [*positions, *states][step.op.start // node.channels]
            else:
                tensors[step] = emit_node(builder, step, [tensors[it] for it in step.inputs], weight_bits)
        results += [tensors[update] for update in output.inputs]
        results.append(builder.add("Identity", results[op.output]))
    axes = {"scan_input_axes": [2] * len(inputs), "scan_output_axes": [2]}
    builder.add("Scan", *[zeros] * len(states), *operands, body=body, num_scan_inputs=len(inputs), **axes)
    builder.nodes[-1].output.extend(builder.fresh("Scan_out") for _ in states)
    sequence = str(builder.nodes[-1].output[-1])
    return builder.add("Flatten", sequence) if node.length == 1 else sequence


def _collapsed(values: Float64s, rank: int) -> Float64s:
    """Returns one number if all are alike, else a column of that rank."""
    return values[:1].reshape(()) if (values == values[0]).all() else values.reshape(-1, *[1] * (rank - 1))


def _per_channel(builder: OnnxBuilder, node: Node, role: str, values: Float64s) -> str:
    return builder.reals(role, _collapsed(values, 1 if node.length == 1 else 2))


def _bound(
    builder: OnnxBuilder, node: Node, op_type: str, x: str, ends: Sequence[Fraction | None], far: float
) -> str:
    """Appends a Max or Min. Clip takes one bound for all channels, but equalization gives each its own."""
    if all(end is None for end in ends):
        return x
    values = np.array([far if end is None else float(end) for end in ends])
    return builder.add(op_type, x, _per_channel(builder, node, "bound", values))


def _with_time_axis(builder: OnnxBuilder, node: Node, x: str) -> str:
    return builder.reshape(x, 0, node.channels, 1) if node.length == 1 else x


def _layer(builder: OnnxBuilder, node: Node, op: g.Convolution, x: str, bits: int) -> str:
    if op.steps is None:
        raise ValueError(f"{node.label} is not quantized")
    weights, scales = op.weights.swapaxes(1, 2), op.steps[:, 0, 0]
    is_dense = op.groups == 1 and op.window == Window(1, node.source.length)
    if is_dense:
        weights = weights.reshape(len(weights), -1)
    steps = _collapsed(bias_steps(scales, step_of(node.source)), 1)
    parameters = (
        builder.quant(builder.reals("weight", weights), _collapsed(scales, weights.ndim), bits, signed=True),
        builder.quant(builder.reals("bias", floats(op.bias)), steps, BIAS_BITS, signed=True),
    )
    if is_dense:
        return builder.add(
            "Gemm", x if node.source.length == 1 else builder.add("Flatten", x), *parameters, transB=1
        )
    return _slide(builder, node, "Conv", op.window, x, *parameters, group=op.groups)


def _average(builder: OnnxBuilder, node: Node, op: g.AveragePool, x: str) -> str:
    window, length, last = op.window, node.source.length, op.divisors[-1]
    if is_global_average(node):
        x = builder.add("Flatten", builder.add("GlobalAveragePool", _with_time_axis(builder, node.source, x)))
        return x if last == length else builder.add("Mul", x, builder.reals("gain", length / last))
    reads = window.reads()
    if tuple(((reads >= 0) & (reads < length)).sum(axis=1)) == op.divisors:
        return _slide(builder, node, "AveragePool", window, x)
    if last == window.kernel:
        return _slide(builder, node, "AveragePool", window, x, count_include_pad=1)
    # The last window hangs over even the padding, which only ceil mode can say.
    pads = [window.pad_left, max(int(reads[-1, last - 1]) + 1 - length, 0)]
    return _slide(builder, node, "AveragePool", window, x, count_include_pad=1, ceil_mode=1, pads=pads)


def _slide(
    builder: OnnxBuilder, node: Node, op_type: str, window: Window, x: str, *others: str, **more: Any
) -> str:
    length = node.source.length
    right = window.pad_right(length)
    stride = window.stride if window.count > 1 else length + window.pad_left  # Leaves room for no second.
    attributes = {
        "kernel_shape": [window.kernel],
        "strides": [stride],
        "pads": [window.pad_left, max(right, 0)],
    }
    if window.dilation > 1:
        attributes["dilations"] = [window.dilation]
    x = builder.add(op_type, _with_time_axis(builder, node.source, x), *others, **(attributes | more))
    if -right >= stride:
        x = builder.add_listed("Slice", x, starts=[0], ends=[window.count], axes=[2])
    return builder.add("Flatten", x) if window.count == 1 else x
