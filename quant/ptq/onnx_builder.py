"""Collects ONNX nodes and constants under names that do not clash."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike

from iqflow.quant.importer.files import QONNX_DOMAIN

# The opset from which an operator takes as inputs what were its attributes.
_INPUTS_SINCE = {"Slice": 10, "Pad": 11}


class OnnxBuilder:
    """Collects the nodes and initializers of a new graph."""

    def __init__(self, opset: int, taken: Iterable[str]) -> None:
        self.opset, self._taken = opset, set(taken)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.stem = ""  # What new names begin with.

    def add(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        """Appends a node, and returns its output."""
        name, domain = self.fresh(op_type), QONNX_DOMAIN if op_type == "Quant" else None
        output = self.fresh(f"{op_type}_out")
        self.nodes.append(onnx.helper.make_node(op_type, inputs, [output], name, None, domain, **attributes))
        return output

    def add_listed(self, op_type: str, x: str, **lists: list[int]) -> str:
        """Appends a node whose lists are attributes or inputs, as the opset has it."""
        if self.opset < _INPUTS_SINCE[op_type]:
            return self.add(op_type, x, **lists)
        return self.add(op_type, x, *(self.integers(role, each) for role, each in lists.items()))

    @contextmanager
    def subgraph(self, name: str, inputs: list[str]) -> Iterator[tuple[onnx.GraphProto, list[str]]]:
        """Yields a graph that gets all that is added meanwhile, and a list to put its outputs in."""
        outer, self.nodes, self.constants = (self.nodes, self.constants), [], []
        graph, outputs = onnx.GraphProto(name=name), list[str]()
        yield graph, outputs
        graph.node.extend(self.nodes)
        graph.initializer.extend(self.constants)
        for ends, names in (graph.input, inputs), (graph.output, outputs):
            ends.extend(onnx.helper.make_tensor_value_info(it, onnx.TensorProto.FLOAT, None) for it in names)
        self.nodes, self.constants = outer

    def reshape(self, x: str, *shape: int) -> str:
        """Appends a Reshape, and returns its output."""
        return self.add("Reshape", x, self.integers("shape", shape))

    def quant(self, x: str, scale: ArrayLike, bits: int, *, signed: bool) -> str:
        """Appends a Quant with no zero point, and returns its output."""
        parameters = self.reals("scale", scale), self.reals("zero_point", 0), self.reals("bits", bits)
        return self.add("Quant", x, *parameters, signed=int(signed), narrow=0, rounding_mode="ROUND")

    def reals(self, role: str, values: ArrayLike) -> str:
        """Adds a float32 initializer, and returns its name."""
        self.constants.append(onnx.numpy_helper.from_array(np.asarray(values, np.float32), self.fresh(role)))
        return str(self.constants[-1].name)

    def integers(self, role: str, values: ArrayLike) -> str:
        """Adds an int64 initializer, and returns its name."""
        self.constants.append(onnx.numpy_helper.from_array(np.asarray(values, np.int64), self.fresh(role)))
        return str(self.constants[-1].name)

    def fresh(self, role: str) -> str:
        """Returns a name that nothing has."""
        name, repeat = f"{self.stem}.{role}", 1
        while name in self._taken:
            repeat += 1
            name = f"{self.stem}.{role}{repeat}"
        self._taken.add(name)
        return name
