"""Every integer operation states all that the compiler asks of it, and is run, stored and built."""

from dataclasses import dataclass, fields, replace
from typing import get_args

import numpy as np
import pytest

from iqflow.quant import graph as g
from iqflow.quant import ops
from iqflow.quant.codes import Codes
from iqflow.quant.golden import run_logits, run_streams
from iqflow.quant.lowering.builder import ProgramBuilder
from iqflow.quant.lowering.thresholds import TooWideError
from iqflow.quant.program import InputFormat, Program, Stage
from iqflow.quant.storage import dump_program, load_program
from tests.rtl import check_design, design_at

INPUT = ops.Source(0, 0, 2)
ONES = np.ones(2, np.int64)
FRAME = np.array([[[1, -2], [3, 4], [-5, 6]]])
# For each operation: an example, and what it makes of FRAME, worked out by hand.
EXAMPLES = {
    ops.Conv: (
        ops.Conv(np.array([[[1, 2], [3, 4]], [[0, 0], [0, -1]]]), ops.Window(2, 2)),
        [[22, -4], [20, -6]],
    ),
    ops.Pool: (ops.Pool(ops.Reduction.SUM, ops.Window(2, 2)), [[4, 2], [-2, 10]]),
    ops.Requantize: (
        ops.Requantize(np.array([[0, 3], [-4, 0]]), np.array([1, -1]), 5),
        [[6, 7], [7, 6], [5, 5]],
    ),
    ops.Affine: (ops.Affine(np.array([2, -3]), np.array([1, 0])), [[3, 6], [7, -12], [-9, -18]]),
    ops.Reweight: (ops.Reweight(np.array([1, 2, 3])), [[1, -2], [6, 8], [-15, 18]]),
    ops.Add: (ops.Add(INPUT, np.array([1, 2]), np.array([3, -1])), [[4, -2], [12, 4], [-20, 6]]),
    ops.Multiply: (ops.Multiply(INPUT), [[1, 4], [9, 16], [25, 36]]),
    ops.Maximum: (ops.Maximum(INPUT), [[1, -2], [3, 4], [-5, 6]]),
    ops.Table: (
        ops.Table(np.array([np.arange(-8, 8) % 3, -np.abs(np.arange(-8, 8))]), -8),
        [[1, -2], [0, -4], [1, -6]],
    ),
    ops.Pick: (ops.Pick(1), [[3, 4]]),
    ops.Reverse: (ops.Reverse(), [[-5, 6], [3, 4], [1, -2]]),
    # The state begins at 1. It swaps its channels, adds the input, and is clamped to 0..3.
    ops.Recurrence: (
        ops.Recurrence(
            (),
            (ops.State(0, 3, 1, 4),),
            (
                ops.CellStep(1, ops.Conv(np.array([[[0, 1]], [[1, 0]]]), ops.Window(1, 1))),
                ops.CellStep(2, ops.Add(INPUT, ONES, ONES)),
                ops.CellStep(3, ops.Requantize(np.array([[1, 2, 3]] * 2), ONES, 0)),
            ),
        ),
        [[2, 0], [3, 3], [0, 3]],
    ),
}
# As files hold them. Any change here but a new field with a default breaks every stored build.
STORED = {
    "conv": ("Conv", "weights window groups pad_code used_taps moves_only capacity"),
    "pool": ("Pool", "reduction window pad_code"),
    "requantize": ("Requantize", "thresholds sign base scaling capacity reach"),
    "affine": ("Affine", "gain offset shift capacity"),
    "reweight": ("Reweight", "gains"),
    "add": ("Add", "other gain other_gain capacity"),
    "multiply": ("Multiply", "other"),
    "maximum": ("Maximum", "other"),
    "table": ("Table", "values first capacity"),
    "pick": ("Pick", "position"),
    "reverse": ("Reverse", ""),
    "recurrence": ("Recurrence", "operands states steps result"),
}
every_op = pytest.mark.parametrize("kind", get_args(ops.Op))


def program_of(op, length):
    """`op`, then a sum over its `length` positions, which gives the logits."""
    total = ops.Pool(ops.Reduction.SUM, ops.Window(1, length))
    stages = Stage("first", (INPUT,), (op,)), Stage("last", (ops.Source(1, 0, 2),), (total,))
    return Program(InputFormat(2, 3, 1.0, 0.0, -8, 7), stages, 1.0, ("a", "b"))


def test_every_operation_is_a_member_of_op():
    defined = {kind for kind in ops.Operation.__subclasses__() if kind.__module__ == ops.__name__}
    assert defined == set(get_args(ops.Op)) == set(EXAMPLES)


@every_op
def test_it_runs_in_the_golden_model_before_and_after_storage(kind):
    op, wanted = EXAMPLES[kind]
    program = program_of(op, len(wanted))
    loaded = load_program(dump_program(program))
    assert type(loaded.stages[0].ops[0]) is kind
    for each in program, loaded:
        assert run_streams(each, FRAME)[1].tolist() == [wanted]
        assert run_logits(each, FRAME).tolist() == [np.sum(wanted, axis=0).tolist()]


def test_every_operation_runs_in_rtl():
    """They stand side by side in one core, as each core takes seconds to compile."""
    stages = []
    for kind in get_args(ops.Op):
        op, wanted = EXAMPLES[kind]
        total = ops.Pool(ops.Reduction.SUM, ops.Window(1, len(wanted)))
        stages.append(Stage(kind.name, (INPUT,), (op, total)))
    logits = Stage("logits", tuple(ops.Source(n + 1, 0, 2) for n in range(len(stages))), ())
    classes = tuple(map(str, range(2 * len(stages))))
    program = Program(InputFormat(2, 3, 1.0, 0.0, -8, 7), (*stages, logits), 1.0, classes)
    check_design(design_at(load_program(dump_program(program)), "1/8"))


@every_op
def test_its_range_and_magnitude_hold_what_it_gives(kind):
    op, wanted = EXAMPLES[kind]
    program = program_of(op, len(wanted))
    found = run_streams(program, np.random.default_rng(0).choice([-8, 0, 7], (500, 3, 2)))[1]
    before, after = program.traces[0]
    assert (after.length, after.channels) == found.shape[1:]
    assert ((after.low <= found) & (found <= after.high)).all()
    assert np.abs(found).max() <= op.magnitude(before, *map(program.codes_of, op.side_inputs))


@every_op
def test_it_cannot_overflow_unnoticed(kind):
    builder = ProgramBuilder([Codes.uniform(3, 2, 0, 1 << 62)], {})
    with pytest.raises(TooWideError):
        builder.emit((INPUT,), EXAMPLES[kind][0])


@every_op
def test_its_names_are_pinned(kind):
    assert STORED[kind.name] == (kind.stored_name, " ".join(field.name for field in fields(kind)))


@every_op
def test_every_source_that_it_holds_is_a_side_input_and_can_be_rewired(kind):
    op, _ = EXAMPLES[kind]
    assert op.side_inputs == tuple(each for each in vars(op).values() if isinstance(each, ops.Source))
    moved = op.rewired(lambda source: replace(source, stream=source.stream + 5))
    assert [source.stream for source in moved.side_inputs] == [5] * len(op.side_inputs)


def test_an_operation_that_leaves_out_a_method_cannot_be_made():
    class Incomplete(ops.Operation):
        def output(self, codes, *side):
            return codes

    with pytest.raises(TypeError, match=r"kind.*magnitude"):
        Incomplete()


def test_an_operation_outside_op_is_neither_run_nor_stored():
    @dataclass(frozen=True)
    class Stranger(ops.Operation):
        kind = magnitude = None

        def output(self, codes, *side):
            return codes

    program = program_of(Stranger(), 3)
    with pytest.raises(AssertionError, match="unreachable"):
        run_streams(program, FRAME)
    with pytest.raises(TypeError, match="Stranger has no stored name"):
        dump_program(program)


def test_every_graph_operator_has_a_name_of_its_own():
    kinds = get_args(g.Operator)
    assert len({g.name_of(object.__new__(kind)) for kind in kinds}) == len(kinds) > 10
