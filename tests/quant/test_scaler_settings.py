"""A loadable scaler's few shifts and fixed gain hold any line, which is checked at each of its thresholds."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from iqflow.quant.capacity import Capacity, Method
from iqflow.quant.codes import Codes
from iqflow.quant.loadable.scaler import ScalerFormat, settings_of
from iqflow.quant.lowering.curves import Line, RoundToInteger
from iqflow.quant.lowering.thresholds import find_thresholds
from iqflow.quant.rounding import Rounding


@pytest.mark.parametrize(("input_bits", "code_bits"), [(9, 8), (17, 5), (22, 8), (24, 8), (30, 8), (26, 12)])
def test_every_line_has_a_setting_that_equals_its_thresholds(input_bits, code_bits):
    rng, top, high = np.random.default_rng(input_bits), 1 << input_bits - 1, (1 << code_bits) - 1
    octaves = rng.uniform(-input_bits, 9, 40 if code_bits <= 8 else 6)
    slopes = [Fraction(2.0**it) for it in octaves] + [Fraction(2) ** round(it) for it in octaves]
    slopes += [
        Fraction(numerator, 2 * denominator)
        for numerator, denominator in rng.integers(1, 60, (len(octaves), 2)).tolist()
    ]
    lines = [
        Line(slope * int(rng.choice([-1, 1])), Fraction(int(rng.integers(-99, 4 * high)), 4))
        for slope in slopes
    ]
    codes = Codes.uniform(1, len(lines), -top, top - 1)
    op = find_thresholds([(line, RoundToInteger(Rounding.HALF_EVEN)) for line in lines], codes, 0, high)
    op = replace(
        op, capacity=Capacity(0, high, method=Method.MULTIPLY), reach=((-top, top - 1),) * len(lines)
    )
    form = ScalerFormat.of(codes, op)
    assert len(form.shifts) <= 6
    for line, row, sign, setting in zip(lines, op.thresholds, op.sign, settings_of(op, form), strict=True):
        shift, tie_bits = form.shifts[setting.choice], form.tie_bits[setting.choice]
        for x in np.unique((sign * np.concatenate([row - 1, row, [-top, top]])).clip(-top, top - 1)).tolist():
            whole, fraction = divmod(x * setting.gain + setting.offset, 1 << shift)
            whole -= whole % 2 * (setting.ties_to_even and fraction >> shift - tie_bits == 0)
            assert min(max(whole, setting.low), setting.high) == min(max(round(line(Fraction(x))), 0), high)
