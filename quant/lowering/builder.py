"""Holds the program under construction, and the real values that its streams stand for."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from fractions import Fraction

from iqflow.quant.capacity import TABLE_BITS, Capacity, Method
from iqflow.quant.codes import Codes, bits_for
from iqflow.quant.graph import Node
from iqflow.quant.lowering.curves import Curve, Line
from iqflow.quant.lowering.scaling import LIMIT
from iqflow.quant.lowering.thresholds import TooWideError
from iqflow.quant.ops import (
    Op,
    Parametric,
    Pick,
    Pool,
    Recurrence,
    Reduction,
    Requantize,
    Reverse,
    Source,
    Table,
)
from iqflow.quant.program import Stage
from iqflow.quant.sources import Sources, joined, select

# Thresholds worked out so far, which a model that gains a quantizer mostly keeps.
Memo = dict[Hashable, Requantize]


class UnloweredError(Exception):
    """Says why a node has no integer form at any width, and what to do about it."""


@dataclass(frozen=True)
class Addend:
    """Holds the second operand of a deferred sum, whose integer gains depend on what reads it."""

    sources: Sources
    weights: tuple[tuple[Fraction, Fraction], ...]
    node: Node


@dataclass(frozen=True)
class LoweredValue:
    """Gives each channel as a curve of the integers in `sources`, or of their weighted sum with an addend.

    Element-wise nodes only lengthen the curves, so a whole chain of them becomes one operation.
    """

    sources: Sources
    curves: tuple[Curve, ...]
    rounded: bool  # Its integers are a quantizer's codes, at most pooled or rearranged.
    origins: tuple[str, ...] = ()  # The nodes in its curves, which no stage has claimed yet.
    addend: Addend | None = None


@dataclass
class ProgramBuilder:
    """Collects stages of one operation, and tracks each stream's range."""

    streams: list[Codes]
    memo: Memo
    values: dict[Node, LoweredValue] = field(default_factory=dict)
    linears: dict[Node, tuple[LoweredValue, list[Line]]] = field(
        default_factory=dict
    )  # Those in linear form.
    depths: list[int] = field(default_factory=lambda: [0])  # How many windows lie before each stream.
    stages: list[Stage] = field(default_factory=list)
    concats: dict[Sources, Source] = field(default_factory=dict)
    # For a loadable core, how its straight requantizers work. No operation is then chosen by its values.
    loadable: Method | None = None
    is_cell: bool = False

    def codes_of(self, sources: Sources) -> Codes:
        """Returns the extent and range of the concatenation of `sources`."""
        return select(self.streams, sources)

    def depth_of(self, sources: Sources) -> int:
        """Returns the most windowed operations on any path from the input to `sources`."""
        return max(self.depths[source.stream] for source in sources)

    def code_bits(self, source: Source) -> int | None:
        """Returns the declared width of a stream that a loadable quantizer gives, or the model's input."""
        while source.stream and (stage := self.stages[source.stream - 1]).ops:
            (op,) = stage.ops
            if isinstance(op, Requantize | Table) and op.capacity:
                return bits_for(0, op.capacity.high - op.capacity.low)
            if isinstance(op, Recurrence):
                return self.codes_of((source,)).bits
            if not (
                isinstance(op, Pick | Reverse) or (isinstance(op, Pool) and op.reduction is Reduction.MAX)
            ):
                return None
            source = stage.inputs[0]
        return None if source.stream or self.is_cell else self.streams[0].bits

    def fits_a_table(self, source: Source) -> bool:
        """Returns whether a stream's declared width is narrow enough for a table of every code."""
        return (self.code_bits(source) or TABLE_BITS + 1) <= TABLE_BITS

    def single(self, sources: Sources) -> Source:
        """Returns one stream for `sources`, through a stage that only concatenates if there are several."""
        sources = joined(sources)
        if len(sources) > 1 and sources not in self.concats:
            (self.concats[sources],) = self.emit(sources, None)
        return self.concats.get(sources, sources[0])

    def stand_in(self, node: Node) -> LoweredValue:
        """Returns one-bit codes in the extent of a refused node, so that those after it can be checked."""
        self.stages.append(Stage("", (), ()))
        self.streams.append(Codes.uniform(node.length, node.channels, 0, 1))
        self.depths.append(0)
        return LoweredValue((Source(len(self.stages), 0, node.channels),), ((Line(),),) * node.channels, True)

    def emit(
        self, sources: Sources, op: Op | None, origins: tuple[str, ...] = (), capacity: Capacity | None = None
    ) -> Sources:
        """Appends a stage of one operation, and returns its output.

        A loadable core gets the `capacity`. Without one, the operation is built in as it is.
        """
        codes, depth = self.codes_of(sources), self.depth_of(sources)
        if self.loadable and capacity and isinstance(op, Parametric):
            op = replace(op, capacity=capacity)
            if isinstance(op, Requantize):
                op = replace(op, reach=tuple(zip(codes.low.tolist(), codes.high.tolist(), strict=True)))
        if op is not None:
            side = [self.codes_of((source,)) for source in op.side_inputs]
            if op.magnitude(codes, *side) >= LIMIT:
                raise TooWideError("its integers take more than 62 bits")
            if op.is_windowed(codes.length):
                sources, depth = (self.single(sources),), depth + 1
            codes = op.output(codes, *side)
        ops = () if op is None else (op,)
        self.stages.append(Stage("", joined(sources), ops, tuple(dict.fromkeys(origins))))
        self.streams.append(codes)
        self.depths.append(depth)
        return (Source(len(self.stages), 0, codes.channels),)
