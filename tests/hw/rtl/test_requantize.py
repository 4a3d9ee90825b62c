import numpy as np
import pytest

from iqflow.hw.family import ECP5, ICE40
from iqflow.hw.plan.pipeline.lookup import LookupUnit, tables_in_blocks, tables_of
from iqflow.hw.plan.pipeline.units import Gain, ScaleUnit, SearchUnit, ShiftUnit
from iqflow.hw.rtl.lookup import Lookup
from iqflow.hw.rtl.requantize import Scaler, Shifter, ThresholdSearch
from iqflow.quant.codes import Codes
from iqflow.quant.ops import Affine, Requantize, Scaling
from tests.hw.programs import random_requantize
from tests.hw.rtl.layers import check_datapath


@pytest.mark.parametrize("seed", range(12))
def test_both_requantizers_on_every_accumulator_value(seed):
    codes = Codes.uniform(160, 4, -80, 79)
    op = random_requantize(np.random.default_rng(seed), codes)
    values = np.tile(np.arange(-80, 80)[None, :, None], (1, 1, 4))
    check_datapath(ThresholdSearch(SearchUnit(codes, op.output(codes), 2, op)), op, values, idle=0.2)
    if scaling := op.scaling:
        unit = ScaleUnit(codes, op.output(codes), 2, Gain(codes, scaling.gain, ECP5), scaling.offset, scaling)
        check_datapath(Scaler(unit), op, values, idle=0.2)


@pytest.mark.parametrize("seed", range(12))
def test_the_lookup_on_every_accumulator_value(seed):
    """The channels rise and fall, and are steep, shallow, uneven, constant and partly out of range."""
    rng, low = np.random.default_rng(seed), [-128, 0, -70][seed % 3]
    codes, steps = Codes.uniform(200, 8, low, low + 199), [1, 3, 15][seed // 3 % 3]
    slopes = rng.choice([0.3, 1, 2.5, 4, 7.3, 40], (8, 1))
    places = rng.uniform(-130, 100, (8, 1)) + slopes * np.sort(np.arange(steps) + rng.random((8, steps)))
    op = Requantize(np.ceil(places).astype(np.int64), rng.choice([-1, 1], 8), int(rng.choice([0, -8, 3])))
    values = np.tile(np.arange(low, low + 200)[None, :, None], (1, 1, 8))
    check_datapath(Lookup(LookupUnit(codes, op.output(codes), 8, tables_of(op, codes))), op, values, idle=0.2)


def test_tables_in_block_ram_on_every_accumulator_value():
    codes = Codes.uniform(5000, 3, -2500, 2499)
    thresholds = np.ceil(np.arange(63) * np.array([[9.3], [70.1], [0.2]]) - 2300).astype(np.int64)
    op = Requantize(thresholds, np.array([1, -1, 1]), -32)
    tables = tables_in_blocks(tables_of(op, codes), ECP5)
    assert [(table.in_block, table.shift) for table in tables] == [(True, 1), (True, 4), (False, 0)]
    values = np.tile(np.arange(-2500, 2500)[None, :, None], (1, 1, 3))
    check_datapath(Lookup(LookupUnit(codes, op.output(codes), 3, tables), ECP5), op, values, idle=0)


def test_a_table_has_about_one_bucket_for_each_threshold_however_wide_the_accumulator():
    codes = Codes.uniform(9, 1, -(1 << 23), 1 << 23)
    (table,) = tables_of(Requantize(np.arange(63)[None] * 1100 + 5, np.array([1]), 0), codes)
    assert (table.shift, table.buckets, table.clamps) == (10, 69, True)


@pytest.mark.parametrize(("low", "high"), [(0, 15), (0, 1), (0, 11), (-8, 7), (2, 9)])
def test_the_shifter_on_every_accumulator_value(low, high):
    gains = np.array([1, 1, 1, 2, 4, 8, 16, 1, 1, 1, 0])
    offsets = np.array([0, 5, 12, -37, 16, 3, -9, 999, -999, 80, 27])
    codes, values = Codes.uniform(160, 11, -80, 79), np.tile(np.arange(-80, 80)[None, :, None], (1, 1, 11))
    wanted = (values[0] * gains + offsets) >> 3
    thresholds = np.stack([(wanted < code).sum(axis=0) - 80 for code in range(low + 1, high + 1)], axis=1)
    op = Requantize(thresholds, np.ones(11, np.int64), low)
    scaling = Scaling(gains, offsets, 3, np.full(11, low), np.full(11, high))
    check_datapath(Shifter(ShiftUnit(codes, op.output(codes), 11, scaling)), op, values, idle=0.2)


@pytest.mark.parametrize("family", [ECP5, ICE40], ids=lambda family: family.name)
@pytest.mark.parametrize("low", [0, -(1 << 24)])
def test_products_wider_than_a_dsp(family, low):
    codes, high = Codes.uniform(40, 2, low, (1 << 24) - 1), (1 << 24) - 1
    op = Affine(np.array([-(1 << 35), (1 << 35) - 1]), np.array([7, -7]))
    values = np.random.default_rng(0).integers(low, high, (1, 40, 2))
    values[0, :2] = [[low, low], [high, high]]
    unit = ScaleUnit(codes, op.output(codes), 1, Gain(codes, op.gain, family), op.offset)
    assert unit.gain.tiles > 2
    check_datapath(Scaler(unit), op, values, idle=0)
