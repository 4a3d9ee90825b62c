"""Collects the standard nodes that replace one compound node."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from iqflow.quant.importer.files import (
    EXPANSION_OF,
    QONNX_DOMAIN,
    QONNX_DOMAINS,
    attributes_of,
    inputs_of,
    opset_of,
)

# The opset from which an operator takes its axes as an input.
_AXES_INPUT_SINCE = {"ReduceSum": 13, "ReduceMax": 18, "Unsqueeze": 13}


class Expansion:
    """Collects the nodes and constants that replace one node."""

    def __init__(self, node: onnx.NodeProto, name: str, context: "Context") -> None:
        self.op_type, self.name, self.context = str(node.op_type), name, context
        self.inputs: list[str] = list(node.input)
        self.attributes = attributes_of(node)
        self.outputs: list[str] = list(node.output)
        self.results: list[str] = []  # The tensor for each output. By default there is one, the last node's.
        self._numbers = count()
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        node = helper.make_node(op_type, inputs, [self.fresh()], self.name, EXPANSION_OF + self.op_type)
        node.domain = self.context.quant_domain if op_type == "Quant" else ""
        node.attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())
        self.nodes.append(node)
        return str(node.output[0])

    def along(self, op_type: str, x: str, axis: int) -> str:
        """Appends an operator that takes a list of axes, in the form of the model's opset."""
        if self.context.opset < _AXES_INPUT_SINCE[op_type]:
            return self.add(op_type, x, axes=[axis])
        return self.add(op_type, x, self.constant([axis], np.int64))

    @contextmanager
    def body(self) -> Iterator[list[onnx.NodeProto]]:
        """Gathers the nodes that are added meanwhile in a list of their own, for a subgraph."""
        outer, self.nodes = self.nodes, []
        yield self.nodes
        self.nodes = outer

    def constant(self, values: Any, dtype: type[np.generic] = np.float32) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), self.fresh()))
        return str(self.constants[-1].name)

    def dequantize(self, operands: Sequence[str], **axis: int) -> str:
        return self.add("DequantizeLinear", *filter(None, operands), **axis)

    def quantize(self, x: str, scale: str, zero_point: str) -> None:
        if not zero_point:
            raise ValueError("without a zero point the output's type is not stated")
        self.add("QuantizeLinear", x, scale, zero_point)

    def bias(self, codes: str, input_scale: str, weight_scale: str) -> str:
        """Returns the real value of a bias that is counted in steps of the accumulator."""
        steps = self.add("Mul", input_scale, weight_scale)
        return self.add("Mul", self.add("Cast", codes, to=TensorProto.FLOAT), steps)

    def fresh(self) -> str:
        """Returns a tensor name that nothing has."""
        name = f"{next(filter(None, self.outputs), self.name)}:{next(self._numbers)}"
        while name in self.context.taken:
            name += "_"
        return name


class Context:
    """Looks up what an expansion must know of the rest of the graph."""

    def __init__(self, model: onnx.ModelProto) -> None:
        graph = model.graph
        self.initializers = {tensor.name: tensor for tensor in graph.initializer}
        self.taken = {name for node in graph.node for name in (*node.input, *node.output)}
        self.taken |= set(self.initializers)
        self.ranks = {
            each.name: len(each.type.tensor_type.shape.dim) for each in (*graph.input, *graph.value_info)
        }
        self.opset = opset_of(model) or onnx.defs.onnx_opset_version()
        self.quant_domain = next(
            (node.domain for node in graph.node if node.op_type == "Quant"), QONNX_DOMAIN
        )
        self.readers: dict[str, list[onnx.NodeProto]] = {}
        self.on_signal = {each.name for each in graph.input} - set(self.initializers)
        for node in graph.node:
            for name in inputs_of(node):
                self.readers.setdefault(name, []).append(node)
            if node.op_type not in ("Shape", "Size") and not self.on_signal.isdisjoint(node.input):
                self.on_signal.update(node.output)
        self.windows = {
            node.output[0]: node
            for node in graph.node
            if node.op_type == "Im2Col" and node.domain in QONNX_DOMAINS and node.output
        }

    def values(self, name: str) -> NDArray[Any]:
        return numpy_helper.to_array(self.initializers[name])
