"""Defines one ONNX node with its operands, as the importer's handlers see it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from iqflow.quant.codes import Ints
from iqflow.quant.graph import Node, Operator
from iqflow.quant.importer.files import MAX_ELEMENTS
from iqflow.quant.rounding import Float64s

AnyArray = NDArray[Any]

MAX_CHANNELS = 1 << 16
# What NumPy, ONNX and Fraction raise when shapes, attributes or numbers make no sense.
MALFORMED = ValueError, TypeError, LookupError, ArithmeticError, AttributeError


class UnsupportedError(Exception):
    """Says why one node cannot be compiled, and what to do about it."""


class LayoutError(UnsupportedError):
    """Says that a node cannot take its input in the order that it streams in. Another order might do."""


class StreamOrderError(LayoutError):
    """Says that a node's input is not a stream along the axis that it slides on."""


class ChannelsFirstError(Exception):
    """Says that a MultiThreshold fits only axis 1, so the model must be read again with that default."""


@dataclass(frozen=True)
class ReadOptions:
    """Holds what applies to every node in one attempt at reading a model."""

    opset: int = 0  # 0 if the file states none.
    thresholds_channels_first: bool = False  # For a MultiThreshold of rank 3 that states no layout.
    dense_along_time: bool = False  # Whether a dense layer may take each channel's whole frame as a row.
    joins_along_time: bool = False  # Whether a concat along time gives one longer stream.


@dataclass(frozen=True, eq=False)
class Constant:
    """Holds a tensor that does not depend on the signal."""

    values: AnyArray  # float64, int64 or bool
    steps: Float64s | None = None  # Once quantized: each value is a whole multiple of its step.
    annotated: bool = False  # A FINN annotation calls it integer.
    element_type: int = onnx.TensorProto.FLOAT
    declared: tuple[int, int] | None = None  # The least and greatest level that its quantizer could give.

    @property
    def shape(self) -> tuple[int, ...]:
        """Returns the tensor's ONNX shape."""
        return self.values.shape

    @classmethod
    def read(cls, tensor: onnx.TensorProto, annotated: bool = False) -> "Constant":
        """Returns an ONNX tensor's values, widened to 64 bits."""
        values = onnx.numpy_helper.to_array(tensor)
        is_integer = "INT" in onnx.TensorProto.DataType.Name(tensor.data_type)
        if values.dtype != np.bool_:
            with np.errstate(invalid="ignore"):
                values = values.astype(np.int64 if is_integer else np.float64)
        return cls(values, None, annotated, tensor.data_type)


@dataclass(frozen=True, eq=False)
class View:
    """Gives an ONNX tensor as a rearrangement of a node's frames, so that reshaping costs no hardware.

    Each element of `index` is (frame × length + position) × channels + channel.
    """

    node: Node
    index: Ints
    batch: int
    is_code: bool = False  # The integers that QuantizeLinear gives.

    @property
    def shape(self) -> tuple[int, ...]:
        """Returns the tensor's ONNX shape."""
        return self.index.shape


Operand = Constant | View


@dataclass(frozen=True)
class Call:
    """Holds one ONNX node's operands and attributes.

    Its accessors raise UnsupportedError for a wrong kind.
    """

    name: str
    op_type: str
    operands: tuple[Operand | None, ...]
    attributes: dict[str, Any]
    outputs: tuple[str, ...]
    options: ReadOptions = field(default_factory=ReadOptions)
    shown_type: str = ""  # The operator type that messages give.

    def get(self, attribute: str, default: Any = None) -> Any:
        """Returns an attribute's value, or `default`."""
        return self.attributes.get(attribute, default)

    def has(self, slot: int) -> bool:
        """Returns whether the optional input `slot` is given."""
        return slot < len(self.operands) and self.operands[slot] is not None

    def tensor(self, slot: int) -> Operand:
        """Returns input `slot`, be it signal or constant."""
        if not self.has(slot) or (operand := self.operands[slot]) is None:
            raise UnsupportedError(f"its input {slot} is missing; export the model again")
        return operand

    def view(self, slot: int = 0) -> View:
        """Returns input `slot`, which must be the signal."""
        if not isinstance(operand := self.tensor(slot), View):
            raise UnsupportedError(f"its input {slot} is a constant; the signal must come in there")
        return operand

    def constant(self, slot: int) -> Constant:
        """Returns input `slot`, which must be a constant."""
        if not isinstance(operand := self.tensor(slot), Constant):
            raise UnsupportedError(
                f"its input {slot} depends on the signal, but must be a constant; "
                "use fixed weights, scales and shapes, and export in eval mode"
            )
        return operand

    def array(self, slot: int, default: Any = None) -> AnyArray:
        """Returns the values of the constant input `slot`, or `default` if that is left out."""
        return self.constant(slot).values if self.has(slot) or default is None else np.asarray(default)

    def ints(self, slot: int, attribute: str) -> list[int] | None:
        """Returns a list that older opsets give as an attribute and newer ones as an input."""
        values = self.array(slot) if self.has(slot) else self.get(attribute)
        return None if values is None else [int(value) for value in np.ravel(values)]

    def node(
        self, op: Operator, *inputs: Node, length: int | None = None, channels: int | None = None
    ) -> Node:
        """Returns a graph node that stands for this call. Its extent defaults to its first input's."""
        length = inputs[0].length if length is None else length
        channels = inputs[0].channels if channels is None else channels
        if min(length, channels) < 1:
            raise UnsupportedError("its output is empty; use a longer frame or a smaller window")
        if channels > MAX_CHANNELS:
            raise LayoutError(
                f"it gives {channels:,} values at one position, but at most {MAX_CHANNELS:,} are supported; "
                "pool before it, or use fewer channels"
            )
        check_size((length, channels))
        return Node(op, inputs, length, channels, (self.name,), op_type=self.shown_type)


def check_size(shape: Sequence[int]) -> None:
    """Refuses a tensor that would take too much memory."""
    if math.prod(int(size) for size in shape) > MAX_ELEMENTS:
        raise UnsupportedError(
            f"it makes a tensor of shape {[int(size) for size in shape]}, but at most {MAX_ELEMENTS:,} "
            "values are supported; use a smaller layer, frame or batch"
        )
