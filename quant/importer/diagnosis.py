"""Lets the reader go on past a refused node, and finds the node that a layout error is due to.

Together these let one error name every node at fault, and no other.
"""

import math
from collections.abc import Mapping

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from iqflow.quant import graph as g
from iqflow.quant.importer import layout
from iqflow.quant.importer.call import MALFORMED, Constant, Operand, UnsupportedError, View, check_size
from iqflow.quant.importer.files import STANDARD_DOMAINS
from iqflow.quant.importer.operators import QUANTIZERS

SLIDING = "Conv", "MaxPool", "AveragePool"  # Whatever they read, they give a stream along a spatial axis.
_INFERENCE_ERRORS = (
    *MALFORMED,
    onnx.defs.SchemaError,
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
    RuntimeError,
)
_SHAPE_TYPES = TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL
_MOST_SHAPE_VALUES = 64  # A constant larger than this holds weights, which no shape depends on.


def stand_ins(
    node: onnx.NodeProto, operands: Mapping[str, Operand], declared: Mapping[str, onnx.TypeProto], opset: int
) -> dict[str, Operand]:
    """Returns operands in the shapes of a refused node's outputs, for those whose shapes can be found.

    A stand-in for the signal has a `SLIDING` node's own layout, or that of an input of its shape, or a guess.
    """
    signals = [each for each in operands.values() if isinstance(each, View)]
    types = {**declared, **_inferred(node, operands, opset)}
    found: dict[str, Operand] = {}
    for name in filter(None, node.output):
        shape = _shape(types[name]) if name in types else None
        if node.op_type in (*QUANTIZERS, "FloatQuant") and node.input:
            shape = operands[node.input[0]].shape
        try:
            if shape is None:
                continue
            check_size(shape)
            if signals and shape:
                found[name] = _signal(shape, signals, slides=node.op_type in SLIDING)
            elif name not in types or (kind := types[name].tensor_type.elem_type) not in _SHAPE_TYPES:
                found[name] = Constant(
                    np.ones(shape), element_type=kind if name in types else TensorProto.FLOAT
                )
        except UnsupportedError:
            continue
    return found


def find_culprit(
    graph: onnx.GraphProto, producers: Mapping[str, int], tensors: Mapping[str, Operand], index: int
) -> tuple[int, str] | None:
    """Returns the earlier node that left node `index` no stream to slide along, with the reason, or None."""

    def signals(node: onnx.NodeProto) -> list[tuple[str, View]]:
        return [(name, each) for name in node.input if isinstance(each := tensors.get(name), View)]

    broken = [(name, view) for name, view in signals(graph.node[index]) if not layout.is_stream(view)]
    while broken and broken[0][0] in producers:
        name, view = broken[0]
        node = graph.node[producers[name]]
        inputs = signals(node)
        broken = [(each, source) for each, source in inputs if not layout.is_stream(source)]
        flattens = view.node.length == 1 and any(source.node.length > 1 for _, source in inputs)
        if flattens or not broken:
            return producers[name], _reason(node.op_type, flattens, len(view.shape))
    return None


def _reason(op_type: str, flattens: bool, rank: int) -> str:
    if op_type == "Concat":
        return (
            "it joins branches of unequal length, after which only dense layers can follow; make them equal"
        )
    if op_type in ("Gemm", "MatMul"):
        return (
            "it reads along time, so its outputs come all at once and only dense layers can follow; "
            "put the convolutions and pools before it"
        )
    if flattens and rank < 3:
        return (
            "it works on the signal with no channel axis, after which only dense layers can follow; "
            "keep that axis, as x[:, 0:1] does and x[:, 0] does not"
        )
    if flattens:
        return (
            "its constants differ along time, after which only dense layers can follow; "
            "make them the same at every position, or apply them to the frames ahead of the model"
        )
    return (
        "it puts the signal in an order that a stream cannot give to the layer after it; "
        "keep time on one axis"
    )


def _signal(shape: tuple[int, ...], sources: list[View], *, slides: bool) -> View:
    if not slides and (like := next((each for each in sources if each.shape == shape), None)):
        return View(g.Node(g.Input(), (), like.node.length, like.node.channels), like.index, like.batch)
    size, length = math.prod(shape), sources[0].node.length
    batch = sources[0].batch if shape[0] == sources[0].batch else 1
    frame = (1, *shape[1:]) if batch > 1 else shape
    axes = range(2 if slides and len(frame) > 2 else 0, len(frame))
    axis = max(axes, key=lambda each: (frame[each] == length > 2, frame[each], each))
    node = g.Node(g.Input(), (), frame[axis], size // batch // frame[axis])
    return layout.along(node, np.arange(node.channels).reshape(frame[:axis] + frame[axis + 1 :]), axis, batch)


def _shape(kind: onnx.TypeProto) -> tuple[int, ...] | None:
    sizes = tuple(dim.dim_value for dim in kind.tensor_type.shape.dim)
    return sizes if kind.tensor_type.HasField("shape") and min(sizes, default=1) > 0 else None


def _inferred(node: onnx.NodeProto, operands: Mapping[str, Operand], opset: int) -> dict[str, onnx.TypeProto]:
    """Returns the types that ONNX's own rules give the outputs, or none for an unknown operator."""
    if node.domain not in STANDARD_DOMAINS:
        return {}
    types, data = {}, {}
    for name, each in operands.items():
        kind = each.values.dtype.kind if isinstance(each, Constant) else "f"
        dtype = np.dtype({"i": np.int64, "b": np.bool_}.get(kind, np.float32))
        types[name] = helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), each.shape)
        if isinstance(each, Constant) and each.values.size <= _MOST_SHAPE_VALUES:
            data[name] = numpy_helper.from_array(each.values.astype(dtype), name)
    opset = opset or onnx.defs.onnx_opset_version()
    try:
        schema = onnx.defs.get_schema(node.op_type, opset if onnx.defs.has(node.op_type, opset) else 1 << 20)
        known = helper.make_node(node.op_type, node.input, node.output)
        known.attribute.extend(each for each in node.attribute if each.name in schema.attributes)
        opsets = [helper.make_opsetid("", max(opset, schema.since_version))]
        inferred = onnx.shape_inference.infer_node_outputs(schema, known, types, data, opset_imports=opsets)
    except _INFERENCE_ERRORS:
        return {}
    return {name: kind for name, kind in inferred.items() if _shape(kind) is not None}
