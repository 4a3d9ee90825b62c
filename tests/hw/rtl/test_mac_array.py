from dataclasses import replace

import numpy as np
import pytest

from iqflow.hw.family import ECP5, ICE40, ULTRASCALE
from iqflow.hw.plan.engines.products import products_of
from iqflow.hw.plan.folding import Engine, Fold
from iqflow.hw.plan.loop_nest import LoopNest
from iqflow.hw.plan.pipeline.units import OPERAND_LEAD, ArrayUnit
from iqflow.hw.rtl.mac_array import Accumulator, MacArray
from iqflow.quant.codes import Codes
from iqflow.quant.ops import Window
from tests.hw.drive import Sink, Source, drive, free_running
from tests.hw.rtl.layers import conv, golden, operands_by_step, random_frames

CODES, OP = Codes.uniform(6, 2, 0, 15), conv(4, 2, Window(6, 3, pad_left=1))
_A, _B = np.split(OP.weights[:2], 2, axis=-1)
COMPLEX_OP = replace(OP, weights=np.block([[[_A, -_B]], [[_B, _A]]]))
FOLDS = [
    (Fold(2, 1, 1, 1), ECP5),
    (Fold(4, 2, 1, 2, engine=Engine.PACKED), ECP5),
    (Fold(2, 2, 3, 2, engine=Engine.PACKED), ULTRASCALE),
    (Fold(2, 2, 1, 1, engine=Engine.DUAL), ICE40),
    (Fold(1, 1, 3, 1, 2, engine=Engine.WINOGRAD), ECP5),
    (Fold(2, 2, 1, 2, engine=Engine.LUT), ECP5),
    (Fold(4, 2, 3, 4, engine=Engine.ADDERS), ECP5),
    (Fold(4, 2, 3, 2, engine=Engine.ADDERS, digits=2), ECP5),
    (Fold(4, 2, 3, 1, engine=Engine.ROM, digits=4), ECP5),
    (Fold(4, 2, 1, 2, engine=Engine.GAUSS), ECP5),
]


def op_for(fold):
    return COMPLEX_OP if fold.engine is Engine.GAUSS else OP


def array_unit(fold, family):
    products = products_of(LoopNest(op_for(fold), CODES, fold), family)
    assert products.is_possible
    return ArrayUnit(CODES, op_for(fold).output(CODES), fold.lanes, products, positions=fold.positions)


def test_every_engine_is_tried():
    assert {fold.engine for fold, _ in FOLDS} == set(Engine)


@pytest.mark.parametrize("idle", [0, 0.5])
@pytest.mark.parametrize(("fold", "family"), FOLDS, ids=[str(fold) for fold, _ in FOLDS])
def test_array_convolves_at_its_planned_cycles(fold, family, idle):
    unit, frames = array_unit(fold, family), random_frames(CODES, 2)
    array, nest = MacArray(unit), unit.nest
    source = Source(operands_by_step(nest, frames), array.i.step, array.i.values, late=OPERAND_LEAD)
    sink = Sink.of(array.o)
    drive(array, source, sink, idle=idle)
    bundles = golden(op_for(fold), frames).reshape(-1, fold.positions, unit.chunks, fold.lanes)
    assert sink.items == bundles.swapaxes(1, 2).reshape(-1, unit.width).tolist()
    closing = np.reshape(source.cycles, (-1, nest.step_count))[:, nest.steps.closes]
    assert sink.cycles == unit.retime(closing).ravel().tolist()


def test_accumulator_skips_idle_cycles_and_shifts_between_loads():
    cell = Accumulator(array_unit(*FOLDS[0]))
    inputs = [
        (cell.clear, [1, 0, 0, 1, 0, 1]),
        (cell.add, [0, 1, 0, 1, 1, 1]),
        (cell.sum, [9, 5, 9, -7, 1, 2]),
        (cell.load, [0, 0, 0, 1, 0, 1]),
        (cell.shift_in, [10, 11, 12, 13, 14, 15]),
    ]
    assert free_running(cell, inputs, cell.result, latency=1) == [10, 11, 12, 5 - 7, 14, 1 + 2]
