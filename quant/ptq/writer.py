"""Writes a calibrated graph as a QONNX model with the float model's input, outputs and final softmax."""

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import TensorProto, helper

from iqflow.quant.graph import Graph
from iqflow.quant.importer.files import QONNX_DOMAIN, live_nodes, opset_of, producers_of
from iqflow.quant.ptq.emit_onnx import emit_node
from iqflow.quant.ptq.onnx_builder import OnnxBuilder
from iqflow.quant.ptq.source import SourceModel

_OLDEST_OPSET = 9
_OLDEST_IR = 4  # Older versions want constants among the inputs.


def write_qonnx(graph: Graph, original: SourceModel, weight_bits: int, metadata: Mapping[str, str]) -> bytes:
    """Returns the bytes of a QONNX file for the calibrated `graph`."""
    old, logits = original.proto.graph, original.logits
    tail = _tail(old, logits)
    kept = {name for node in tail for name in (node.name, *node.input, *node.output)}
    # The tail is copied as it is, so the rest is written in its opset.
    builder = OnnxBuilder(max(_OLDEST_OPSET, opset_of(original.proto)), {*kept, original.input.name, logits})

    _, entry, *rest = graph.nodes
    builder.stem = "input"
    tensors = {
        entry: _channels_first(
            builder, original, emit_node(builder, entry, [original.input.name], weight_bits)
        )
    }
    for node in rest:
        builder.stem = _stem(node.origins)
        tensors[node] = emit_node(builder, node, [tensors[source] for source in node.inputs], weight_bits)
    shape = original.imported.layouts[logits].shape
    if shape != (1, graph.output.channels):
        builder.reshape(tensors[graph.output], *((-1, *shape[1:]) if shape else ()))
    builder.nodes[-1].output[0] = logits

    constants = [*builder.constants, *(each for each in old.initializer if each.name in kept)]
    model = helper.make_model(
        helper.make_graph(
            [*builder.nodes, *tail], old.name or "model", [original.input], old.output, constants
        ),
        opset_imports=[helper.make_opsetid("", builder.opset), helper.make_opsetid(QONNX_DOMAIN, 1)],
        ir_version=max(original.proto.ir_version, _OLDEST_IR),
        producer_name="iqflow",
        doc_string=original.proto.doc_string,
    )
    helper.set_model_props(model, dict(metadata))
    _declare_types(model)
    return bytes(model.SerializeToString())


def _tail(graph: onnx.GraphProto, logits: str) -> list[onnx.NodeProto]:
    """Returns what the outputs need, given the logits."""
    producers = {name: index for name, index in producers_of(graph).items() if name != logits}
    needed = (index for output in graph.output for index in live_nodes(graph, producers, output.name))
    return [graph.node[index] for index in dict.fromkeys(needed)]


def _stem(origins: tuple[str, ...]) -> str:
    """Returns the module name in a node's name: "net.0" for "/net/net.0/Conv"."""
    scopes = [scope for scope in "".join(origins[:1]).split("/") if scope] or ["node"]
    return scopes[max(len(scopes) - 2, 0)]


def _channels_first(builder: OnnxBuilder, original: SourceModel, x: str) -> str:
    source, layout = original.graph.nodes[0], original.input_layout
    wanted = np.arange(layout.size).reshape(source.length, -1).T.ravel()
    axes = list(range(layout.ndim))
    time = next(axis for axis in axes[::-1] if (np.moveaxis(layout, axis, -1).ravel() == wanted).all())
    order = [*axes[:time], *axes[time + 1 :], time]
    if order != axes:
        x = builder.add("Transpose", x, perm=order)
    shape = (source.channels,) if source.length == 1 else (source.channels, source.length)
    return x if layout.transpose(order).shape[1:] == shape else builder.reshape(x, 0, *shape)


def _declare_types(model: onnx.ModelProto) -> None:
    """Declares float32 and a shape for every tensor, as QONNX's tools need."""
    graph = model.graph
    graph.input[0].type.tensor_type.elem_type = TensorProto.FLOAT
    # ONNX does not know Quant, which keeps its input's shape.
    plain = onnx.ModelProto()
    plain.CopyFrom(model)
    bodies = [each.g for node in plain.graph.node for each in node.attribute if each.HasField("g")]
    for node in (node for each in (*bodies, plain.graph) for node in each.node):
        if node.op_type == "Quant":
            node.CopyFrom(helper.make_node("Identity", node.input[:1], node.output))
    for output in plain.graph.output:
        output.ClearField("type")
    inferred = onnx.shape_inference.infer_shapes(plain).graph
    for output, found in zip(graph.output, inferred.output, strict=True):
        declared, actual = output.type.tensor_type, found.type.tensor_type
        declared.elem_type = actual.elem_type or declared.elem_type
        if actual.HasField("shape") and not declared.HasField("shape"):
            declared.shape.CopyFrom(actual.shape)
    outputs = {each.name for each in graph.output}
    graph.value_info.extend(each for each in inferred.value_info if each.name not in outputs)
