"""The components that look values up, move positions or keep a state."""

import numpy as np
import pytest

from iqflow.hw.family import ECP5
from iqflow.hw.plan.folding import Fold
from iqflow.hw.plan.pipeline.design import Design
from iqflow.hw.plan.pipeline.memories import PickUnit, ReverseUnit, TableUnit
from iqflow.hw.rtl.components import builder_for
from iqflow.hw.rtl.recurrent import RecurrentCell
from iqflow.hw.rtl.reorder import Picker, Reverser
from iqflow.hw.rtl.table import FunctionTable
from iqflow.quant.codes import Codes
from iqflow.quant.ops import CellStep, Maximum, Pick, Recurrence, Reverse, State, Table
from iqflow.quant.ops import Source as Channels
from iqflow.quant.program import InputFormat, Program, Stage
from tests.hw.drive import Sink, Source, drive
from tests.hw.rtl.layers import check_datapath, golden, random_frames

CODES = Codes.uniform(6, 4, -20, 19)


@pytest.mark.parametrize("rows", [1, 4])
def test_a_table(rows):
    op = Table(np.random.default_rng(0).integers(-100, 100, (rows, 40)), -20)
    check_datapath(
        FunctionTable(TableUnit(CODES, op.output(CODES), 2, op, ECP5)), op, random_frames(CODES), 0.3
    )


def test_one_position_is_picked():
    check_datapath(Picker(PickUnit(CODES, Pick(4).output(CODES), 2, 4)), Pick(4), random_frames(CODES), 0.3)


@pytest.mark.parametrize("idle", [0, 0.5])
def test_frames_that_follow_each_other_are_reversed(idle):
    check_datapath(Reverser(ReverseUnit(CODES, CODES, 2), ECP5), Reverse(), random_frames(CODES, 5), idle)


def test_a_cell_carries_its_state_through_a_frame_and_no_further():
    op = Recurrence((), (State(-20, 19, -3, 2),), (CellStep(0, Maximum(Channels(1, 0, 4))),))
    stages = (Stage("peak", (Channels(0, 0, 4),), (op, Pick(5))),)
    program = Program(InputFormat(4, 6, 1.0, 0.0, -20, 19), stages, 1.0, tuple("abcd"))
    unit = Design.of(program, [(Fold(4, 4, 1, 4),)], ECP5, 4).plans[0].units[0]
    cell = RecurrentCell(unit, [], lambda part, sides: (builder_for(part).build(part, ECP5, sides), "part"))
    frames, sink = random_frames(CODES), Sink.of(cell.o)
    source = Source.of(cell.i, frames.reshape(-1, 4), when=lambda _, cycle: cycle % unit.period == 0)
    drive(cell, source, sink, idle=0)
    assert sink.items == golden(op, frames).reshape(-1, 4).tolist()
    assert sink.items[5] == np.maximum(frames[0].max(0), -3).tolist()
