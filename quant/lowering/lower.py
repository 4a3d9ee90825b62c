"""Lowers each node of the graph to exact integer operations, one to a stage."""

from dataclasses import dataclass, replace
from fractions import Fraction

from iqflow.quant import graph as g
from iqflow.quant import ops
from iqflow.quant.capacity import Method
from iqflow.quant.graph import Node
from iqflow.quant.lowering.builder import LoweredValue, Memo, ProgramBuilder, UnloweredError
from iqflow.quant.lowering.curves import Line, decoding, encoding, extend, steps_of
from iqflow.quant.lowering.deferred_sums import quantize_sum, with_sum_emitted
from iqflow.quant.lowering.input_quantizer import InputQuantizer
from iqflow.quant.lowering.layers import add, convolve, gather, max_pool, move, sum_pool
from iqflow.quant.lowering.linear import linear
from iqflow.quant.lowering.logits import emit_logits
from iqflow.quant.lowering.missing import missing_operand
from iqflow.quant.lowering.pairs import maximum, multiply, with_formula
from iqflow.quant.lowering.recurrence import recur
from iqflow.quant.lowering.requantize import requantize
from iqflow.quant.lowering.thresholds import TooWideError
from iqflow.quant.program import Program
from iqflow.quant.refusal import Fault, RefusalError
from iqflow.quant.rounding import Rounding
from iqflow.quant.sources import joined, sliced


@dataclass(frozen=True, eq=False)
class Lowered:
    """Holds the result of lowering."""

    program: Program  # Unfused and unnamed.
    quantized: dict[str, LoweredValue]  # What stands for each ONNX tensor that a quantizer has rounded.


def lower(
    graph: g.Graph, entry: InputQuantizer, memo: Memo | None = None, loadable: Method | None = None
) -> Lowered:
    """Returns the graph as integer operations.

    Raises MissingQuantizerError at the first value that has no exact integer form.
    """
    builder, node = (
        ProgramBuilder([entry.format.codes], {} if memo is None else memo, loadable=loadable),
        entry.node,
    )
    builder.values[node] = LoweredValue((ops.Source(0, 0, node.channels),), entry.curves, rounded=True)
    faults, output_scale = [], 1.0

    def refuse(node: Node, error: Exception) -> None:
        advice = "" if isinstance(error, UnloweredError) else "; quantize its input and weights to fewer bits"
        faults.append(Fault(node.name, f"{node.label} cannot be computed exactly: {error}{advice}"))

    for node in graph.nodes[graph.nodes.index(entry.node) + 1 :]:
        try:
            builder.values[node] = _visit(builder, node)
        except (TooWideError, UnloweredError, OverflowError) as error:
            refuse(node, error)
            builder.values[node] = builder.stand_in(node)
    try:
        value, lines = linear(builder, node, node)
        output_scale = float(emit_logits(builder, value.sources, lines, value.origins)[1])
    except (TooWideError, OverflowError) as error:
        refuse(node, error)
    if faults:
        raise RefusalError(faults)
    classes = tuple(str(index) for index in range(node.channels))
    program = Program(entry.format, tuple(builder.stages), output_scale, classes)
    return Lowered(program, {n.tensor: v for n, v in builder.values.items() if n.tensor and v.rounded})


def _visit(builder: ProgramBuilder, node: Node) -> LoweredValue:
    value = builder.values[node.source]
    match op := node.op:
        case g.Quantize():
            return quantize(builder, node, op, value)
        case g.Convolution():
            return convolve(builder, node, op)
        case g.AveragePool():
            return sum_pool(builder, node, op.window, op.divisors)
        case g.Pad():
            return sum_pool(builder, node, ops.Window(node.length, 1, pad_left=op.left), (1,))
        case g.MaxPool():
            return max_pool(builder, node, op)
        case g.Gather():
            return gather(builder, node, op)
        case g.BranchSum():
            return add(builder, node, op)
        case g.BranchMax():
            return maximum(builder, node)
        case g.Product():
            return multiply(builder, node)
        case g.Formula():
            return with_formula(builder, node, op)
        case g.Function():
            raise UnloweredError("it is a function of more than two branches; use at most two")
        case g.Reverse():
            return move(builder, node, ops.Reverse())
        case g.Pick():
            return move(builder, node, ops.Pick(op.position))
        case g.Recurrence():
            return recur(builder, node, op, _visit)
        case g.Slice():
            value = with_sum_emitted(builder, node.source)
            return replace(
                value,
                sources=sliced(value.sources, op.start, op.stop),
                curves=value.curves[op.start : op.stop],
            )
        case g.Concat():
            parts = [with_sum_emitted(builder, source) for source in node.inputs]
            return LoweredValue(
                joined([source for part in parts for source in part.sources]),
                tuple(curve for part in parts for curve in part.curves),
                all(part.rounded for part in parts),
                tuple(origin for part in parts for origin in part.origins) + node.origins,
            )
        case g.Input():
            raise ValueError("the graph has a second input")
    curves = tuple(extend(curve, *steps_of(op, c)) for c, curve in enumerate(value.curves))
    return replace(value, curves=curves, origins=value.origins + node.origins)


def quantize(builder: ProgramBuilder, node: Node, op: g.Quantize, value: LoweredValue) -> LoweredValue:
    """Lowers a quantizer, and all the element-wise nodes ahead of it, to one requantization."""
    curves = tuple(extend(curve, *encoding(op, c)) for c, curve in enumerate(value.curves))
    value = replace(value, curves=curves, origins=value.origins + node.origins)
    decoders = [decoding(op, c) for c in range(node.channels)]
    if value.addend is not None:
        try:
            sources = quantize_sum(builder, value, value.addend, op)
        except TooWideError:
            raise missing_operand(builder, value.addend.node) from None
    elif not builder.loadable and (lines := _already_whole(builder, value, op)) is not None:
        return replace(
            value,
            curves=tuple(extend((a,), b) for a, b in zip(lines, decoders, strict=True)),
            rounded=True,
        )
    else:
        sources = requantize(builder, value.sources, curves, op.low, op.high, value.origins)
    return LoweredValue(sources, tuple((line,) for line in decoders), True)


def _already_whole(builder: ProgramBuilder, value: LoweredValue, op: g.Quantize) -> list[Line] | None:
    """Returns the lines from the integers to the codes, if the quantizer neither rounds nor clips them."""
    codes, lines = builder.codes_of(value.sources), []
    for curve, low, high in zip(value.curves, codes.low.tolist(), codes.high.tolist(), strict=True):
        line = curve[0]
        if len(curve) != 2 or not isinstance(line, Line) or op.rounding is Rounding.BIPOLAR:
            return None
        if (
            line.gain % 1
            or line.offset % 1
            or not all(op.low <= line(Fraction(x)) <= op.high for x in (low, high))
        ):
            return None
        lines.append(line)
    return lines
