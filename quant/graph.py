"""Defines the graph IR: a network over real numbers, whose nodes each give positions × channels.

Parameters are exact rationals, one for each channel, so that no pass rounds anything.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property

from iqflow.quant.activations import Activation
from iqflow.quant.exact import Rationals
from iqflow.quant.functions import Pointwise
from iqflow.quant.ops import Window
from iqflow.quant.rounding import Float64s, Rounding


@dataclass(frozen=True)
class Input:
    """Stands for the model's input."""

    pass


@dataclass(frozen=True)
class ScaleBias:
    """Computes `x × gain + offset`: a bias, a scale or a batch norm."""

    gain: Rationals
    offset: Rationals


@dataclass(frozen=True)
class Clip:
    """Clamps each channel. None leaves a side open."""

    low: tuple[Fraction | None, ...]
    high: tuple[Fraction | None, ...]


@dataclass(frozen=True)
class Leaky:
    """Multiplies what is below zero by a slope that is not negative."""

    slope: Rationals


@dataclass(frozen=True)
class Smooth:
    """Applies a smooth, strictly rising activation."""

    activation: Activation


@dataclass(frozen=True)
class Round:
    """Rounds to a whole number of any size."""

    rounding: Rounding


@dataclass(frozen=True)
class MultiThreshold:
    """Counts how many of a channel's ascending thresholds are at most x."""

    thresholds: tuple[Rationals, ...]
    # The type of its codes, which only the model's input quantizer needs: the core's input bytes are those.
    lowest_code: int = 0
    bipolar: bool = False


@dataclass(frozen=True)
class Quantize:
    """Gives `(code − zero_point) × scale`, where the code is `x ÷ scale + zero_point` rounded and clamped."""

    scale: Rationals
    zero_point: Rationals
    low: int
    high: int
    rounding: Rounding = Rounding.HALF_EVEN
    rounds_first: bool = False  # As QuantizeLinear does, before adding the zero point; ties can tell.


@dataclass(frozen=True, eq=False)
class Convolution:
    """Sums products over a window padded with zeros, then does `× gain + bias`. A dense layer is one too."""

    weights: Float64s  # (output channels, taps, input channels of one group)
    steps: Float64s | None  # Each weight is a whole multiple of its step. None for float weights.
    window: Window
    groups: int
    gain: Rationals
    bias: Rationals
    declared: tuple[int, int] | None = None  # The range of the weights' quantizer, in steps, if it is known.


@dataclass(frozen=True)
class MaxPool:
    """Takes each window's maximum, which padding never is."""

    window: Window


@dataclass(frozen=True)
class AveragePool:
    """Divides each window's sum, padded with zeros, by that window's divisor."""

    window: Window
    divisors: tuple[int, ...]


@dataclass(frozen=True)
class Pad:
    """Puts zeros on either side of a frame."""

    left: int
    right: int


@dataclass(frozen=True)
class Gather:
    """Moves data: output channel n is tap `taps[n]` of input channel `channels[n]`."""

    window: Window
    taps: tuple[int, ...]
    channels: tuple[int, ...]


@dataclass(frozen=True)
class Slice:
    """Selects a range of channels."""

    start: int
    stop: int


@dataclass(frozen=True)
class Concat:
    """Joins its inputs along the channels."""


@dataclass(frozen=True)
class BranchSum:
    """Adds or subtracts two inputs. The second may have one position, which then serves the whole frame."""

    subtracts: bool = False


@dataclass(frozen=True)
class BranchMax:
    """Takes the larger of two inputs. The second may have one position."""


@dataclass(frozen=True)
class Product:
    """Multiplies two inputs. The second may have one position, one channel, or both."""


@dataclass(frozen=True)
class Function:
    """Applies an element-wise function. Its inputs are the operands for which `constants` has None."""

    kind: Pointwise
    constants: tuple[Rationals | None, ...] = (None,)


@dataclass(frozen=True)
class Term:
    """Applies an operator to a formula's earlier values, which are its inputs and then its terms."""

    op: "Operator"
    operands: tuple[int, ...]


@dataclass(frozen=True)
class Formula:
    """Gives the last of several element-wise terms of one or two inputs, or 0 where that is NaN."""

    terms: tuple[Term, ...]


@dataclass(frozen=True)
class Reverse:
    """Gives a frame's positions from the last to the first."""


@dataclass(frozen=True)
class Pick:
    """Gives one position of a frame."""

    position: int


@dataclass(frozen=True)
class Recurrence:
    """Runs a cell at each position in turn, from states of zero, and gives the state numbered `output`.

    The cell's input is one position of all the node's inputs and then of all states, side by side. Its output
    is a `Concat` of the next states. Each of these has as many channels as the node.
    """

    cell: "Graph"
    output: int = 0


Monotone = ScaleBias | Clip | Leaky | Smooth | Round | MultiThreshold
Elementwise = Monotone | Quantize
Rearrangement = Pad | Gather | Slice | Concat | Reverse | Pick
Branches = BranchSum | BranchMax | Product
Layer = Convolution | MaxPool | AveragePool | Recurrence
Operator = Input | Elementwise | Function | Formula | Layer | Rearrangement | Branches

# As `explain` and its JSON show them, whatever the classes are called.
_NAMES: dict[type, str] = {
    Input: "Input",
    ScaleBias: "Affine",
    Clip: "Clip",
    Leaky: "Leaky",
    Smooth: "Smooth",
    Round: "Round",
    MultiThreshold: "MultiThreshold",
    Quantize: "Quantize",
    Convolution: "Conv",
    MaxPool: "MaxPool",
    AveragePool: "AveragePool",
    Pad: "Pad",
    Gather: "Gather",
    Slice: "Slice",
    Concat: "Concat",
    BranchSum: "Add",
    BranchMax: "Max",
    Product: "Mul",
    Function: "Function",
    Formula: "Formula",
    Reverse: "Reverse",
    Pick: "Pick",
    Recurrence: "Recurrence",
}


def name_of(op: Operator) -> str:
    """Returns the name under which an operator is shown."""
    return _NAMES[type(op)]


@dataclass(frozen=True, eq=False)
class Node:
    """Applies an operator to other nodes. Nodes are immutable, and compare by identity."""

    op: Operator
    inputs: tuple["Node", ...] = field(repr=False)
    length: int
    channels: int
    origins: tuple[str, ...] = ()  # The ONNX nodes that it stands for.
    tensor: str = ""  # The ONNX tensor that holds its values, if one does.
    op_type: str = ""  # That of the first of `origins`.

    @property
    def source(self) -> "Node":
        """Returns the first input."""
        return self.inputs[0]

    @property
    def name(self) -> str:
        """Returns the name of the first ONNX node that it stands for, or else of its tensor."""
        return self.origins[0] if self.origins else self.tensor

    @property
    def label(self) -> str:
        """Returns the words with which an error names it."""
        return f"node {self.name!r} ({self.op_type or name_of(self.op)})"


@dataclass(frozen=True)
class Graph:
    """Holds all that `output` depends on, and so no dead code."""

    output: Node

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """Returns the nodes in topological order, so the one `Input` comes first."""
        done: dict[Node, None] = {}
        stack = [self.output]
        while stack:
            waiting = [node for node in stack[-1].inputs if node not in done]
            if waiting:
                stack.append(waiting[0])
            else:
                done[stack.pop()] = None
        return tuple(done)

    @property
    def largest_tensor(self) -> int:
        """Returns the most values that any node gives for one frame."""
        return max(node.length * node.channels for node in self.nodes)

    @cached_property
    def readers(self) -> dict[Node, list[Node]]:
        """Returns each node's readers in topological order, once for each time that they read it."""
        readers: dict[Node, list[Node]] = {node: [] for node in self.nodes}
        for node in self.nodes:
            for source in node.inputs:
                readers[source].append(node)
        return readers


def in_cells(graph: Graph, change: Callable[[Graph], Graph]) -> Graph:
    """Returns a graph in which `change` has been applied to the cell of each recurrence."""

    def rule(node: Node, _: "HasOneReader") -> Node | None:
        if not isinstance(node.op, Recurrence):
            return None
        return replace(node, op=replace(node.op, cell=change(node.op.cell)))

    return rewrite(graph, rule)


HasOneReader = Callable[[Node], bool]
Rule = Callable[[Node, HasOneReader], Node | None]


def rewrite(graph: Graph, rule: Rule) -> Graph:
    """Returns a graph in which `rule` has replaced each node that it matches, inputs first.

    The rule also gets a test of whether a node has just one reader, and returns None to keep the node.
    """
    new: dict[Node, Node] = {}
    other_readers: Counter[Node] = Counter()
    for old in graph.nodes:
        node = replace(old, inputs=tuple(new[source] for source in old.inputs))
        new[old] = rule(node, lambda source: not other_readers[source]) or node
        other_readers[new[old]] += max(len(graph.readers[old]) - 1, 0)
    return Graph(new[graph.output])
