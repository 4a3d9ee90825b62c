"""Finds the quantizer whose codes are the core's input bytes."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from iqflow.common.errors import InputError
from iqflow.quant import graph as g
from iqflow.quant.codes import code_range
from iqflow.quant.exact import floats
from iqflow.quant.lowering.curves import (
    Clamp,
    Curve,
    Line,
    as_clamped_line,
    decoding,
    encoding,
    extend,
    steps_of,
    value_at,
)
from iqflow.quant.program import InputFormat
from iqflow.quant.refusal import NoInputQuantizerError
from iqflow.quant.rounding import Rounding

_FORMAT = re.compile(r"(?:(u?)int([1-9]|1[0-6])|(bipolar|binary|ternary))(?::([^:]+))?(?::([^:]+))?")
_EXAMPLES = "such as int8, uint4:0.25 (with a scale), uint8:0.01:128 (and a zero point) or bipolar"
_FAR = 1 << 200
_EVEN = 1e-3  # Of a code: more than rounding to float32 can move evenly spaced thresholds.


@dataclass(frozen=True)
class InputQuantizer:
    """Says what the input bytes are, and from which node on the core computes."""

    format: InputFormat
    node: g.Node  # The last node that runs on the host.
    curves: tuple[Curve, ...]  # From each channel's codes to that node's values.
    notes: tuple[str, ...] = ()


def find_input_quantizer(graph: g.Graph, flag: str | None, declared: str | None) -> InputQuantizer:
    """Returns what the input bytes are.

    In order, that is: the codes of the model's own input quantizer; the format `flag`; the integer type
    `declared` for the input; the codes of a MultiThreshold on the input.
    """
    source = graph.nodes[0]
    stated = None if flag is None else parse_format(flag, source.channels, source.length)
    chain = [source]
    while len(readers := graph.readers[chain[-1]]) == 1 and isinstance(readers[0].op, g.ScaleBias | g.Clip):
        chain.append(readers[0])
    problem = "the model's input does not go through one quantizer"
    annotated = _parse(declared or "", source.channels, source.length)
    # A format of bytes that is stated or annotated comes before a quantizer that would need two for a code.
    is_narrowed = stated is not None or (annotated is not None and annotated.code_bytes == 1)
    most_steps = (1 << (8 if is_narrowed else 16)) - 1
    if len(readers) == 1 and isinstance(op := readers[0].op, g.Quantize):
        if op.high - op.low <= most_steps:
            ignored = () if flag is None else (f"the input format {flag} is ignored: the model has its own",)
            return _own_quantizer(chain[1:], readers[0], op, ignored)
        problem = f"the input quantizer, {readers[0].label}, has more than the 16 bits of an input code"
    notes: tuple[str, ...] = ()
    if stated is None and len(readers) == 1 and isinstance(op := readers[0].op, g.MultiThreshold):
        if not is_narrowed and len(op.thresholds[0]) <= most_steps:
            (codes,) = graph.readers[readers[0]]  # The importer puts a Quantize after the count.
            return _threshold_quantizer(chain[1:], codes, op)
        problem = f"the input quantizer, {readers[0].label}, has more than the 16 bits of an input code"
        if annotated is not None and _misses_every_threshold(annotated, chain[1:], readers[0], op):
            stated = parse_format("int8", source.channels, source.length)
            notes = (
                f"the input is annotated {declared}, but no such value crosses a threshold of "
                f"{readers[0].label}, so all such frames get the same logits; the core takes int8 instead. "
                "Check the annotation",
            )
    if (stated := stated or annotated) is None:
        raise NoInputQuantizerError(
            f"{problem}; begin the network with a QuantIdentity of up to 16 bits, or say what the input "
            f"codes are with --input-format, {_EXAMPLES}"
        )
    scale = Fraction(stated.scale)
    curves = ((Line(scale, -scale * Fraction(stated.zero_point)),),) * source.channels
    return InputQuantizer(stated, source, curves, notes)


def parse_format(flag: str, channels: int = 1, length: int = 1) -> InputFormat:
    """Returns the format that `--input-format` states. Raises InputError if it is not understood."""
    if (stated := _parse(flag, channels, length)) is None:
        raise InputError(
            f"the input format {flag!r} is not understood; give one of up to 16 bits, {_EXAMPLES}"
        )
    return stated


def _parse(text: str, channels: int, length: int) -> InputFormat | None:
    if (match := _FORMAT.fullmatch(text.strip().lower())) is None:
        return None
    unsigned, bits, name, scale_text, zero_text = match.groups()
    try:
        # A scale is rounded to float32 as the model's own are, so that 0.1 here is 0.1 there.
        with np.errstate(over="ignore"):
            scale, zero = float(np.float32(Fraction(scale_text or 1))), float(int(zero_text or 0))
    except (ValueError, ArithmeticError):
        return None
    if not 0 < scale < math.inf:
        return None
    if name:
        low, high = 0 if name == "binary" else -1, 1
    else:
        low, high = code_range(int(bits), signed=not unsigned)
    return InputFormat(channels, length, scale, zero, low, high, bipolar=name == "bipolar")


def _steps_ahead(chain: list[g.Node], node: g.Node, channel: int) -> tuple[Curve, Line]:
    """Returns what `chain` does to one channel of the input, and the same without its clamps."""
    steps = tuple(
        step for each in chain if isinstance(each.op, g.Monotone) for step in steps_of(each.op, channel)
    )
    found = as_clamped_line(tuple(step for step in steps if isinstance(step, Line)), 0, 1)
    if found is None or found[2].gain == 0:
        raise InputError(f"the input is multiplied by zero before {node.label}; remove that factor")
    return steps, found[2]


def _reachable(to_code: Curve, low: int, high: int) -> Clamp:
    """Returns the range of the codes. A clamp on the host stops no other bytes, so the core clamps too."""
    return Clamp(*sorted(Clamp(Fraction(low), Fraction(high))(value_at(to_code, x)) for x in (-_FAR, _FAR)))


def _misses_every_threshold(
    form: InputFormat, chain: list[g.Node], node: g.Node, op: g.MultiThreshold
) -> bool:
    """Returns whether the thresholds give each channel one count over the whole range of `form`."""
    curves = ((*_steps_ahead(chain, node, c)[0], *steps_of(op, c)) for c in range(node.channels))
    return all(value_at(curve, form.low) == value_at(curve, form.high) for curve in curves)


def _threshold_quantizer(chain: list[g.Node], node: g.Node, op: g.MultiThreshold) -> InputQuantizer:
    """Takes the codes of a MultiThreshold, as FINN writes an input quantizer, for the input bytes."""
    count = len(op.thresholds[0])
    low, high = (-1, 1) if op.bipolar else (op.lowest_code, op.lowest_code + count)
    code_step = Fraction(high - low, count)
    parameters, tables, curves, worst = [], [], [], 0.0
    for channel, row in enumerate(op.thresholds):
        steps, line = _steps_ahead(chain, node, channel)
        edges = floats((each - line.offset) / line.gain for each in row)
        # Each threshold lies halfway between two codes.
        halfway = low + float(code_step) * (np.arange(count) + 0.5)
        spacing = (edges[-1] - edges[0]) / (count - 1) if edges[-1] != edges[0] else float(1 / line.gain)
        scale = float(np.float32(spacing))
        if not 0 < abs(scale) < math.inf:
            raise InputError(f"the thresholds of {node.label} are out of float32's range; check the training")
        zero_point = float(np.mean(halfway - edges / scale))
        zero_point = float(round(zero_point)) if abs(zero_point - round(zero_point)) < _EVEN else zero_point
        worst = max(worst, np.abs(edges / scale + zero_point - halfway).max())
        parameters.append((scale, zero_point))
        tables.append(tuple((np.sign(scale) * edges).tolist()))
        to_count = extend((), *steps, *steps_of(op, channel))
        curves.append((Line(1 / code_step, -low / code_step), _reachable(to_count, 0, count)))
    per_channel = tuple(parameters) if len(set(parameters)) > 1 else ()
    found = InputFormat(
        node.channels,
        node.length,
        *parameters[0],
        low,
        high,
        op.bipolar,
        Rounding.HALF_EVEN,
        per_channel,
        tuple(tables),
    )
    uneven = (
        f"the input bytes are the codes of {node.label}, whose thresholds are unevenly spaced: "
        f"the input's scale and zero point give them only to within {worst:.2g} of a code"
    )
    return InputQuantizer(found, node, tuple(curves), (uneven,) if worst > _EVEN else ())


def _own_quantizer(
    chain: list[g.Node], node: g.Node, op: g.Quantize, notes: tuple[str, ...]
) -> InputQuantizer:
    parameters, curves = [], []
    for channel in range(node.channels):
        steps, line = _steps_ahead(chain, node, channel)
        scale = op.scale[channel]
        parameters.append((float(scale / line.gain), float(line.offset / scale + op.zero_point[channel])))
        to_code = extend((), *steps, *encoding(op, channel))
        curves.append((Line(), _reachable(to_code, op.low, op.high), decoding(op, channel)))
    bipolar = op.rounding is Rounding.BIPOLAR
    rounding = Rounding.HALF_EVEN if bipolar else op.rounding
    per_channel = tuple(parameters) if len(set(parameters)) > 1 else ()
    found_format = InputFormat(
        node.channels, node.length, *parameters[0], op.low, op.high, bipolar, rounding, per_channel
    )
    return InputQuantizer(found_format, node, tuple(curves), notes)
