"""Lowers each node of the graph to exact integer operations, one to a stage."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from iqflow.common.errors import InputError
from iqflow.quant import graph as g
from iqflow.quant import ops
from iqflow.quant.codes import Codes
from iqflow.quant.exact import ONE, ZERO, common_unit
from iqflow.quant.graph import Node
from iqflow.quant.lowering import sums
from iqflow.quant.lowering.curves import (
    Clamp,
    Curve,
    Line,
    Snap,
    as_clamped_line,
    decoding,
    encoding,
    extend,
    slope_of,
    steps_of,
)
from iqflow.quant.lowering.draft import Addend, Draft, Value
from iqflow.quant.lowering.entry import Entry
from iqflow.quant.lowering.logits import emit_logits
from iqflow.quant.lowering.missing import MissingQuantizerError, quantizer_for, real_range, to_float32
from iqflow.quant.lowering.thresholds import TooWideError, find_thresholds, is_identity, requantizer
from iqflow.quant.lowering.weights import integer_weights, one_hot
from iqflow.quant.program import Program
from iqflow.quant.rounding import Rounding
from iqflow.quant.sources import Sources, joined, sliced

# Thresholds worked out so far, which a model that gains a quantizer mostly keeps.
Memo = dict[Hashable, ops.Requantize]

_MAC_BITS = 18  # Unrounded values this narrow cost a MAC no more than an added quantizer's codes would.
_SMALL = 1 << 8
_MAX_SCALE_RATIO = 1 << 36  # Of two float32 scales.


@dataclass(frozen=True, eq=False)
class Lowered:
    program: Program  # Unfused and unnamed.
    quantized: dict[str, Value]  # What stands for each ONNX tensor that a quantizer has rounded.


def lower(graph: g.Graph, entry: Entry, memo: Memo | None = None) -> Lowered:
    """Raises MissingQuantizerError at the first value that has no exact integer form."""
    lowering = _Lowering(entry, {} if memo is None else memo)
    node = entry.node
    try:
        for node in graph.nodes[graph.nodes.index(entry.node) + 1 :]:
            lowering.values[node] = lowering.visit(node)
        value, lines = lowering.linear(node, node)
        _, scale = emit_logits(lowering.draft, value.sources, lines, value.origins)
        output_scale = float(scale)
    except (TooWideError, OverflowError) as error:
        raise InputError(
            f"{node.label} cannot be computed exactly: {error}; quantize its input and weights to fewer bits"
        ) from error
    classes = tuple(str(index) for index in range(node.channels))
    program = Program(entry.format, tuple(lowering.draft.stages), output_scale, classes)
    return Lowered(program, {n.tensor: v for n, v in lowering.values.items() if n.tensor and v.rounded})


class _Lowering:
    def __init__(self, entry: Entry, memo: Memo) -> None:
        self.draft, self.memo = Draft([entry.format.codes]), memo
        self.values = {entry.node: Value((ops.Source(0, 0, entry.format.channels),), entry.curves, True)}
        self.linears: dict[Node, tuple[Value, list[Line]]] = {}

    def visit(self, node: Node) -> Value:
        value = self.values[node.source]
        match op := node.op:
            case g.Quantize():
                return self._quantize(node, op, value)
            case g.Conv():
                return self._convolve(node, op)
            case g.AveragePool():
                return self._sum_pool(node, op.window, op.divisors)
            case g.Pad():
                return self._sum_pool(node, ops.Window(node.length, 1, pad_left=op.left), (1,))
            case g.MaxPool():
                return self._max_pool(node, op)
            case g.Gather():
                return self._gather(node, op)
            case g.Add():
                return self._add(node, op)
            case g.Slice():
                value = self._settled(node.source)
                return replace(
                    value,
                    sources=sliced(value.sources, op.start, op.stop),
                    curves=value.curves[op.start : op.stop],
                )
            case g.Concat():
                parts = [self._settled(source) for source in node.inputs]
                return Value(
                    joined([source for part in parts for source in part.sources]),
                    tuple(curve for part in parts for curve in part.curves),
                    all(part.rounded for part in parts),
                    tuple(origin for part in parts for origin in part.origins) + node.origins,
                )
            case g.Input():
                raise ValueError("the graph has a second input")
        curves = tuple(extend(curve, *steps_of(op, c)) for c, curve in enumerate(value.curves))
        return replace(value, curves=curves, origins=value.origins + node.origins)

    def linear(self, node: Node, reader: Node, grid: Fraction = ONE) -> tuple[Value, list[Line]]:
        """The value of `node` as a scale and an offset of integers, which sums and products need."""
        if node in self.linears:
            return self.linears[node]
        value = self.values[node]
        try:
            value = value if value.addend is None else self._emit_exact_sum(value, value.addend)
            self.linears[node] = self._straightened(value)
        except TooWideError:
            raise self._missing(node, reader, grid) from None
        return self.linears[node]

    def _straightened(self, value: Value) -> tuple[Value, list[Line]]:
        """Carries out the clamps in `value`, which must fall on whole codes."""
        codes = self.draft.codes_of(value.sources)
        spans = list(zip(codes.low.tolist(), codes.high.tolist(), strict=True))
        found = [as_clamped_line(curve, *span) for curve, span in zip(value.curves, spans, strict=True)]
        parts = [each for each in found if each is not None and each[0] % 1 == each[1] % 1 == 0]
        if len(parts) < len(found):
            raise TooWideError("its values are not on a grid")
        if [part[:2] for part in parts] != spans:
            if codes.bits > _MAC_BITS:
                raise TooWideError("its values are too wide to clamp")
            clamps = [(Line(), Clamp(low, high), Snap(Rounding.FLOOR)) for low, high, _ in parts]
            low, high = int(min(part[0] for part in parts)), int(max(part[1] for part in parts))
            sources = self._requantize(value.sources, clamps, low, max(high, low + 1), value.origins)
            value = replace(value, sources=sources, origins=())
        return value, [line for _, _, line in parts]

    def _missing(self, node: Node, reader: Node, grid: Fraction = ONE) -> MissingQuantizerError:
        """Asks for a quantizer after `node`, or first for one that makes the sum inside it simple."""
        value = self.values[node]
        if value.addend is not None:
            return self._missing_operand(value.addend.node)
        for source in self._open_sums(node):
            return self._missing_operand(source)
        return quantizer_for(reader, node, real_range(self.draft, value), grid)

    def _open_sums(self, node: Node) -> list[Node]:
        """The sums with no simple ratio that reach `node` through pools and concats alone."""
        found, stack, seen = [], [node], set()
        while stack:
            if (each := stack.pop()) in seen or each not in self.values:
                continue
            seen.add(each)
            if (addend := self.values[each].addend) is not None:
                found.append(addend.node)
            elif not isinstance(each.op, g.Conv | g.Quantize | g.Add):
                stack += each.inputs
        return found

    def _missing_operand(self, add: Node) -> MissingQuantizerError:
        """Rounds one operand of `add` to a finer copy of the other's grid, so that the sum needs only shifts."""
        values = [self.values[source] for source in add.inputs]
        early = min(range(2), key=lambda slot: self.draft.depth_of(values[slot].sources))
        grids = [self._grid(value) for value in values]
        kept = early if grids[early] else 1 - early
        slot = 1 - kept if grids[kept] else early
        spans = [real_range(self.draft, value) for value in values]
        span = spans[slot]
        if grids[kept]:  # The sum should fit 16 bits too.
            sign = -1 if add.op == g.Add(subtracts=True) else 1
            ends = [*span, *(a + sign * b for a in spans[0] for b in spans[1])]
            span = min(ends), max(ends)
        own = slot if values[slot].rounded and add.tensor else None
        return quantizer_for(add, add.inputs[slot], span, grids[kept] or ONE, own)

    def _grid(self, value: Value) -> Fraction | None:
        """The one float32 step of a narrow value, if it has one."""
        codes = self.draft.codes_of(value.sources)
        steps = {abs(slope_of(curve)) for curve in value.curves} - {ZERO}
        straight = all(isinstance(step, Line | Clamp) for curve in value.curves for step in curve)
        if value.addend is not None or not straight or codes.bits > _MAC_BITS or not steps:
            return None
        unit, multiples = common_unit(list(steps))
        return unit if all(m.bit_count() == 1 for m in multiples) and to_float32(unit) == unit else None

    def _requantize(
        self, sources: Sources, curves: Sequence[Curve], low: int, high: int, origins: tuple[str, ...]
    ) -> Sources:
        """Requantizes each part of a concatenation on its own, so that it can join its producer."""
        results: Sources = ()
        for source in sources:
            codes = self.draft.codes_of((source,))
            own, curves = tuple(curves[: codes.channels]), curves[codes.channels :]
            op = self._memoized(requantizer, own, codes, low, high)
            results += (source,) if is_identity(op, codes) else self.draft.emit((source,), op, origins)
        return results

    def _memoized(
        self,
        make: Callable[..., ops.Requantize],
        curves: tuple[Curve, ...],
        codes: Codes,
        low: int,
        high: int,
    ) -> ops.Requantize:
        key = make, curves, codes.low.tobytes(), codes.high.tobytes(), low, high
        if key not in self.memo:
            self.memo[key] = make(curves, codes, low, high)
        return self.memo[key]

    def _quantize(self, node: Node, op: g.Quantize, value: Value) -> Value:
        curves = tuple(extend(curve, *encoding(op, c)) for c, curve in enumerate(value.curves))
        value = replace(value, curves=curves, origins=value.origins + node.origins)
        decoders = [decoding(op, c) for c in range(node.channels)]
        if value.addend is not None:
            try:
                sources = self._quantize_sum(value, value.addend, op)
            except TooWideError:
                raise self._missing_operand(value.addend.node) from None
        elif (lines := self._already_whole(value, op)) is not None:
            return replace(
                value,
                curves=tuple(extend((a,), b) for a, b in zip(lines, decoders, strict=True)),
                rounded=True,
            )
        else:
            sources = self._requantize(value.sources, curves, op.low, op.high, value.origins)
        return Value(sources, tuple((line,) for line in decoders), True)

    def _already_whole(self, value: Value, op: g.Quantize) -> list[Line] | None:
        """The lines from the integers to the codes, if the quantizer neither rounds nor clips them."""
        codes, lines = self.draft.codes_of(value.sources), []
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

    def _quantize_sum(self, value: Value, addend: Addend, op: g.Quantize) -> Sources:
        a, b = self.draft.codes_of(value.sources), self.draft.codes_of(addend.sources)
        gains, curves = self._ordering_gains(value, addend)
        codes = sums.summed(gains, a, b)
        exact = self._memoized(find_thresholds, curves, codes, op.low, op.high)
        gains, requantize = sums.cheapen(exact, gains, addend.weights, value.curves, a, b) or (
            gains,
            self._memoized(requantizer, curves, codes, op.low, op.high),
        )
        total = self._emit_sum(value, addend, gains, curves)
        return self.draft.emit(total.sources, requantize, value.origins)

    def _ordering_gains(self, value: Value, addend: Addend) -> tuple[list[sums.Gains], tuple[Curve, ...]]:
        a, b = self.draft.codes_of(value.sources), self.draft.codes_of(addend.sources)
        found = [
            sums.ordering_gains(
                weights, curve, (int(a.low[c]), int(a.high[c])), (int(b.low[c]), int(b.high[c]))
            )
            for c, (weights, curve) in enumerate(zip(addend.weights, value.curves, strict=True))
        ]
        return [gains for gains, _ in found], tuple(curve for _, curve in found)

    def _emit_sum(
        self, value: Value, addend: Addend, gains: Sequence[sums.Gains], curves: Sequence[Curve]
    ) -> Value:
        sums.check_gains(gains, self.draft.codes_of(value.sources), self.draft.codes_of(addend.sources))
        add = ops.Add(self.draft.single(addend.sources), *np.array(gains, np.int64).T)
        return Value(self.draft.emit(value.sources, add, value.origins), tuple(curves), False)

    def _emit_exact_sum(self, value: Value, addend: Addend) -> Value:
        found = [sums.exact_gains(*pair) for pair in zip(addend.weights, value.curves, strict=True)]
        if max(abs(gain) for gains, _ in found for gain in gains) > _MAX_SCALE_RATIO:
            raise TooWideError("the scales of its operands are in no simple ratio")
        return self._emit_sum(value, addend, [gains for gains, _ in found], [curve for _, curve in found])

    def _settled(self, node: Node) -> Value:
        """The value of `node` as curves of a single stream of integers."""
        value = self.values[node]
        if value.addend is None:
            return value
        try:
            return self._emit_sum(value, value.addend, *self._ordering_gains(value, value.addend))
        except TooWideError:
            raise self._missing_operand(value.addend.node) from None

    def _add(self, node: Node, op: g.Add) -> Value:
        grids = [self._grid(self.values[source]) or ONE for source in node.inputs]
        (a, a_lines), (b, b_lines) = (
            self.linear(node.inputs[slot], node, grids[1 - slot]) for slot in range(2)
        )
        sign = -1 if op.subtracts else 1
        weights = [(x.gain, sign * y.gain) for x, y in zip(a_lines, b_lines, strict=True)]
        offsets = [x.offset + sign * y.offset for x, y in zip(a_lines, b_lines, strict=True)]
        origins = a.origins + b.origins + node.origins
        if a.sources == b.sources:  # A diamond of scales and biases is one line.
            curves = tuple(
                (Line(sum(pair, ZERO), offset),) for pair, offset in zip(weights, offsets, strict=True)
            )
            return Value(a.sources, curves, a.rounded, origins)
        # The operand that comes later, or else the wider, flows on; the other waits in a FIFO.
        rank = [
            (self.draft.depth_of(each.sources), self.draft.codes_of(each.sources).bits) for each in (a, b)
        ]
        if rank[1] > rank[0]:
            a, b, weights = b, a, [(y, x) for x, y in weights]
        addend = Addend(b.sources, tuple(weights), node)
        value = Value(a.sources, tuple((Line(ONE, offset),) for offset in offsets), False, origins, addend)
        gains = [abs(gain) for pair in weights for gain in common_unit(pair)[1]]
        if all(gain <= _SMALL or (gain.bit_count() == 1 and gain <= _MAX_SCALE_RATIO) for gain in gains):
            return self._emit_exact_sum(value, addend)
        return value

    def _with_zero_code(self, value: Value, lines: list[Line]) -> tuple[Sources, list[Line], int]:
        """Codes among which one integer stands for zero in every channel, to pad with."""
        zeros = {
            -line.offset / line.gain if line.gain else None for line in lines if line.gain or line.offset
        }
        if len(zeros) <= 1 and (zero := next(iter(zeros), ZERO)) is not None and zero % 1 == 0:
            return value.sources, lines, int(zero)
        found = [common_unit([line.gain, line.offset]) for line in lines]
        if any(abs(gain) > _SMALL or abs(offset) > 1 << 24 for _, (gain, offset) in found):
            raise TooWideError("zero is not on its input's grid")
        recentre = ops.Affine(*np.array([pair for _, pair in found], np.int64).T)
        return self.draft.emit(value.sources, recentre), [Line(unit) for unit, _ in found], 0

    def _convolve(self, node: Node, op: g.Conv) -> Value:
        value, lines = self.linear(node.source, node)
        try:
            sources, pad_code = value.sources, 0
            if op.window.is_padded(node.source.length):
                sources, lines, pad_code = self._with_zero_code(value, lines)
            if not value.rounded and self.draft.codes_of(sources).bits > self._mac_bits(node.source):
                raise TooWideError("its input is too wide")
            weights, outputs = integer_weights(op, lines, _MAX_SCALE_RATIO if value.rounded else _SMALL)
            conv = ops.Conv(weights, op.window, op.groups, pad_code)
            sources = self.draft.emit(sources, conv, value.origins + node.origins)
        except TooWideError:
            if isinstance(node.source.op, g.Quantize) and len(set(lines)) == 1 and lines[0].offset == 0:
                raise
            raise self._missing(node.source, node) from None
        return Value(sources, tuple((line,) for line in outputs), False)

    def _mac_bits(self, node: Node) -> int:
        """How wide an unrounded value may be. A pool's growth is no reason to round a second time."""
        while isinstance(node.op, g.Affine | g.Slice):
            node = node.source
        return _MAC_BITS + (node.op.window.kernel.bit_length() if isinstance(node.op, g.AveragePool) else 0)

    def _sum_pool(self, node: Node, window: ops.Window, divisors: Sequence[int]) -> Value:
        value, lines = self.linear(node.source, node)
        sources, pad_code, length = value.sources, 0, node.source.length
        reads = np.arange(window.count)[:, None] * window.stride + np.arange(window.kernel) * window.dilation
        inside = ((reads >= window.pad_left) & (reads < window.pad_left + length)).sum(axis=1)
        multiple = math.lcm(*set(divisors))
        # Each position that is summed brings the offset along, which must come to the same in every window.
        shares = {
            Fraction(n, d)
            for n, d in set(zip(inside.tolist(), np.resize(divisors, len(inside)).tolist(), strict=True))
        }
        share, origins = min(shares), value.origins + node.origins
        if len(shares) > 1:
            try:
                sources, lines, pad_code = self._with_zero_code(value, lines)
            except TooWideError:
                raise self._missing(node.source, node) from None
            share = Fraction(window.kernel, multiple)
        sources = self.draft.emit(sources, ops.Pool(ops.Reduction.SUM, window, pad_code), origins)
        if len(set(divisors)) > 1:
            if pad_code:
                centre = np.ones(node.channels, np.int64), np.full(node.channels, -pad_code * window.kernel)
                sources, share = self.draft.emit(sources, ops.Affine(*centre)), ZERO
            sources = self.draft.emit(
                sources, ops.Reweight(np.array([multiple // d for d in divisors], np.int64))
            )
        return Value(
            sources,
            tuple((Line(line.gain / multiple, line.offset * share),) for line in lines),
            value.rounded,
        )

    def _max_pool(self, node: Node, op: g.MaxPool) -> Value:
        value = self._settled(node.source)
        sources, curves = value.sources, value.curves
        signs = [-1 if slope_of(curve) < 0 and op.window.kernel > 1 else 1 for curve in curves]
        if min(signs) < 0:  # A falling curve peaks where its integer is least.
            sources = self.draft.emit(sources, ops.Affine(np.array(signs), np.zeros(node.channels, np.int64)))
            curves = tuple(
                extend((Line(Fraction(sign)),), *curve) for sign, curve in zip(signs, curves, strict=True)
            )
        sources = self.draft.emit(sources, ops.Pool(ops.Reduction.MAX, op.window), node.origins)
        return replace(value, sources=sources, curves=curves)

    def _gather(self, node: Node, op: g.Gather) -> Value:
        value = self._settled(node.source)
        weights, groups = one_hot(op, node.source.channels)
        conv = ops.Conv(weights, op.window, groups, used_taps=weights.any(axis=2), moves_only=True)
        sources = self.draft.emit(value.sources, conv, node.origins)
        return replace(value, sources=sources, curves=tuple(value.curves[c] for c in op.channels))
