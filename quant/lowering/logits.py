"""Puts the logits on one scale, within 32 bits. Only here is anything rounded beyond the model."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from iqflow.quant.capacity import Capacity
from iqflow.quant.codes import Codes, Ints
from iqflow.quant.exact import ONE, ZERO, common_unit, power_of_two_above
from iqflow.quant.lowering.builder import ProgramBuilder
from iqflow.quant.lowering.curves import Line, RoundToInteger
from iqflow.quant.lowering.thresholds import requantizer
from iqflow.quant.ops import Add, Affine
from iqflow.quant.rounding import Rounding
from iqflow.quant.sources import Sources

_MAX_LOGIT = (1 << 31) - 1
_GRID_SLACK = Fraction(1, 1 << 21)  # A bias's scale is the accumulator's, rounded to float32.
_GAIN_SLACK = Fraction(1, 100_000)  # A tenth of what the logits may be off by.
_DIGIT_BITS = 14


def emit_logits(
    builder: ProgramBuilder, sources: Sources, lines: Sequence[Line], origins: tuple[str, ...]
) -> tuple[Sources, Fraction]:
    """Emits the logits for the real values `lines` of `sources`, and returns them with their scale.

    The scale is the gains' common unit where that fits 32 bits, so that only the biases round. Otherwise it
    is the finest that fits, provided that the rounded gains stay well within the logits' tolerance.
    """
    codes = builder.codes_of(sources)
    sizes = np.maximum(-codes.low, codes.high).tolist()
    lines = [line if size else Line(ZERO, line.offset) for line, size in zip(lines, sizes, strict=True)]
    peak = max(abs(line.gain) * size + abs(line.offset) for line, size in zip(lines, sizes, strict=True))
    finest = (peak or ONE) / (_MAX_LOGIT - 1)
    unit, _ = common_unit([line.gain for line in lines])
    if unit >= finest:
        offsets = [line.offset / unit for line in lines]
        on_grid = all(abs(each - round(each)) <= _GRID_SLACK * abs(each) for each in offsets)
        scale = unit if on_grid else unit * power_of_two_above(finest / unit)
    else:
        scale = (peak or ONE) / max(_MAX_LOGIT - 1 - max(sizes), 1)
        largest = max(abs(line.gain) * size for line, size in zip(lines, sizes, strict=True)) / scale
        errors = [
            abs(line.gain / scale - round(line.gain / scale)) * size
            for line, size in zip(lines, sizes, strict=True)
        ]
        if max(sizes) > _MAX_LOGIT // 2 or max(errors) > _GAIN_SLACK * largest:
            return _in_two_digits(builder, sources, lines, origins, peak, max(sizes))
    return _scaled(builder, sources, lines, scale, origins), scale


def _scaled(
    builder: ProgramBuilder,
    sources: Sources,
    lines: Sequence[Line],
    scale: Fraction,
    origins: tuple[str, ...],
    shift: int = 0,
) -> Sources:
    gain = np.array([round(line.gain / scale) for line in lines], np.int64)
    offset = np.array([round(line.offset / scale) for line in lines], np.int64)
    if (gain == 1).all() and not offset.any() and not builder.loadable:
        return builder.emit(sources, None, origins)
    capacity = builder.loadable and Capacity.of_logits(builder.loadable)
    return builder.emit(sources, Affine(gain, offset, shift=shift), origins, capacity)


def _in_two_digits(
    builder: ProgramBuilder,
    sources: Sources,
    lines: Sequence[Line],
    origins: tuple[str, ...],
    peak: Fraction,
    size: int,
) -> tuple[Sources, Fraction]:
    """Emits logits whose precise gains overflow 32 bits: works wide, then keeps the top 28, 14 at a time."""
    unit, _ = common_unit([line.gain for line in lines])
    wide_scale = max(unit, peak / (1 << min(size.bit_length() + 22, 58)))
    shift = max(math.ceil(peak / wide_scale + size).bit_length() + 1 - 2 * _DIGIT_BITS, 0)
    if builder.loadable:  # The same logits, in the one form that every model has.
        return _scaled(builder, sources, lines, wide_scale, origins, shift), wide_scale * (1 << shift)
    wide = _scaled(builder, sources, lines, wide_scale, origins)

    def digit(source: Sources, right: int, low: int) -> Sources:
        codes = builder.codes_of(source)
        curves = [(Line(Fraction(1, 1 << right)), RoundToInteger(Rounding.FLOOR))] * codes.channels
        return builder.emit(source, requantizer(curves, codes, low, low + (1 << _DIGIT_BITS) - 1))

    def each(value: int) -> Ints:
        return Codes.uniform(1, len(lines), value, value).low

    (high,) = digit(wide, shift + _DIGIT_BITS, -(1 << _DIGIT_BITS - 1))
    rest = builder.emit(wide, Add(high, each(1), each(-(1 << shift + _DIGIT_BITS))))
    logits = builder.emit(digit(rest, shift, 0), Add(high, each(1), each(1 << _DIGIT_BITS)))
    return logits, wide_scale * (1 << shift)
