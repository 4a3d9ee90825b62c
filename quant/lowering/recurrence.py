"""Lowers a recurrent layer. Its cell is lowered as any other graph, into a small program of its own."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from iqflow.quant import graph as g
from iqflow.quant import ops
from iqflow.quant.codes import Codes
from iqflow.quant.fusion.tables import merge_cell_tables
from iqflow.quant.graph import Node
from iqflow.quant.lowering.builder import LoweredValue, ProgramBuilder, UnloweredError
from iqflow.quant.lowering.curves import Line, decoding
from iqflow.quant.lowering.deferred_sums import with_sum_emitted
from iqflow.quant.lowering.linear import linear
from iqflow.quant.lowering.missing import MissingQuantizerError
from iqflow.quant.program import Stage

Visit = Callable[[ProgramBuilder, Node], LoweredValue]

_QUANTIZE_IT = (
    "quantize its gates and states too, as Brevitas's QuantLSTM does, "
    "or export the model with no quantizers and use `iqflow quantize`"
)


def recur(builder: ProgramBuilder, node: Node, op: g.Recurrence, visit: Visit) -> LoweredValue:
    """Emits the recurrence. Its states are the codes of the quantizers that end its cell."""
    size, cell = node.channels, op.cell
    values = [with_sum_emitted(builder, source) for source in node.inputs]
    operands = [builder.single(value.sources) for value in values]
    quantizers = [_quantizer(update) for update in cell.output.inputs]
    streams = [replace(builder.codes_of((source,)), length=1) for source in operands]
    streams += [Codes.uniform(1, size, each.low, each.high) for each in quantizers]
    decoders = [tuple((decoding(each, c),) for c in range(size)) for each in quantizers]

    inner = ProgramBuilder(
        streams, builder.memo, depths=[0] * len(streams), loadable=builder.loadable, is_cell=True
    )
    inner.stages += [Stage("", (), ())] * (given := len(streams) - 1)
    inner.values[cell.nodes[0]] = LoweredValue(
        tuple(ops.Source(stream, 0, size) for stream in range(len(streams))),
        tuple(curve for curves in (*(value.curves for value in values), *decoders) for curve in curves),
        rounded=True,
    )
    try:
        for each in cell.nodes[1:-1]:
            inner.values[each] = visit(inner, each)
        states = tuple(_state(inner, *pair) for pair in zip(cell.output.inputs, quantizers, strict=True))
    except MissingQuantizerError as error:
        raise UnloweredError(f"its cell passes on values that no quantizer rounds; {_QUANTIZE_IT}") from error
    steps = tuple(_step(stage, inner, size) for stage in inner.stages[given:])
    recurrence = merge_cell_tables(
        ops.Recurrence(tuple(operands[1:]), states, steps, op.output),
        None if builder.loadable else inner.streams,
    )
    origins = tuple(name for value in values for name in value.origins) + node.origins
    return LoweredValue(builder.emit((operands[0],), recurrence, origins), decoders[op.output], True)


def _quantizer(update: Node) -> g.Quantize:
    op = update.op
    if not isinstance(op, g.Quantize):
        raise UnloweredError(f"its state is not quantized; {_QUANTIZE_IT}")
    zero = op.zero_point[0]
    if set(op.zero_point) != {zero} or zero % 1 or not op.low <= zero <= op.high:
        raise UnloweredError(
            "its state begins at zero, which is not one code of its quantizer; drop the zero point"
        )
    return op


def _state(inner: ProgramBuilder, update: Node, op: g.Quantize) -> ops.State:
    """Returns a state whose next value is a stream of just the quantizer's codes."""
    value, lines = linear(inner, update, update)
    to_codes = [
        Line(line.gain / scale, line.offset / scale + zero)
        for line, scale, zero in zip(lines, op.scale, op.zero_point, strict=True)
    ]
    (source,) = value.sources
    if set(to_codes) != {Line()} or not inner.stages[source.stream - 1].ops:
        (source,) = inner.emit(
            (source,), ops.Affine(*np.array([(int(it.gain), int(it.offset)) for it in to_codes]).T)
        )
    return ops.State(op.low, op.high, int(op.zero_point[0]), source.stream)


def _step(stage: Stage, inner: ProgramBuilder, size: int) -> ops.CellStep:
    widths = {inner.streams[source.stream].channels for source in stage.sources}
    widths |= {source.stop - source.start for source in stage.sources}
    is_dense = all(
        not each.moves_only and each.groups == 1 for each in stage.ops if isinstance(each, ops.Conv)
    )
    if len(stage.inputs) != 1 or len(stage.ops) != 1 or widths != {size} or not is_dense:
        raise UnloweredError(
            "its cell splits or joins tensors; give each gate its own MatMul, as wide as the state"
        )
    return ops.CellStep(stage.inputs[0].stream, stage.ops[0])
