"""The two unfused baselines, against which the gain from operator fusion is measured.

Both have the fused design's multipliers and lanes, and a stage for every operation. `overlapped` is what
a careful engineer would build by hand. `unfused` is the textbook form, which runs a layer step by step.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from iqflow.hw.plan.folding import Fold
from iqflow.hw.plan.pipeline.context import contexts_of, cut_program
from iqflow.hw.plan.pipeline.design import Design
from iqflow.hw.plan.pipeline.stage import StagePlan
from iqflow.quant.codes import Codes
from iqflow.quant.ops import Affine, Op, Recurrence, Requantize, Scaling
from iqflow.quant.program import Program

_LARGEST = 1 << 61

_Expansion = Callable[[Op, Codes], Sequence[Op]]


def overlapped(design: Design) -> Design:
    """Returns the streaming baseline: convolution, requantization and pool are stages that overlap.

    Batch norm stays folded into the requantization, and the stages are joined by FIFOs like any others.
    """
    program, folds = _one_stage_per_op(design, lambda op, _: [op])
    return Design.of(program, [(fold,) for fold in folds], design.family, design.input_bytes)


def unfused(design: Design) -> Design:
    """Returns the serial baseline: convolution, batch norm, activation and pool are stages that take turns.

    Each waits for a whole frame in a buffer. Different layers still overlap.
    """
    program, folds = _one_stage_per_op(design, _with_batch_norm)
    contexts = contexts_of(program, awaits_frame=True)
    plans = tuple(StagePlan(it, (fold,), design.family) for it, fold in zip(contexts, folds, strict=True))
    layers = [
        index
        for index, (plan, stage) in enumerate(zip(plans, program.stages, strict=True))
        if plan.nest or len(stage.sources) > 1 or stage.inputs[0].stream != index or not index
    ]
    turns = tuple(range(start, stop) for start, stop in pairwise([*layers, len(plans)]) if stop - start > 1)
    return Design(program, plans, design.input_bytes, turns=turns)


def cut_at_every_op(program: Program) -> Program:
    """Returns the same function with one operation in each stage, as the overlapped baseline has it."""
    return cut_program(program, [range(1, len(stage.ops)) for stage in program.stages])


def _one_stage_per_op(design: Design, expand: _Expansion) -> tuple[Program, list[Fold]]:
    """Returns the program with each operation expanded and in a stage of its own, and each stage's fold."""
    stages, folds = [], []
    for plan in design.plans:
        ops: list[Op] = []
        lanes = plan.folds[0].lanes
        for index, op in enumerate(plan.stage.ops):
            nest, parts = plan.nests.get(index), expand(op, plan.trace[index])
            lanes = nest.fold.lanes if nest else lanes
            fold = nest.fold if nest else _as_wide(plan.trace[index], lanes, plan.positions[index])
            folds += [plan.folds[0] if isinstance(op, Recurrence) else fold] * len(parts)
            ops += parts
        folds += [] if ops else plan.folds
        stages.append(replace(plan.stage, ops=tuple(ops)))
    return cut_at_every_op(replace(design.program, stages=tuple(stages))), folds


def _as_wide(codes: Codes, lanes: int, positions: int) -> Fold:
    """Returns the fold of an operation alone in its stage, which takes a bundle only as whole positions."""
    if lanes >= codes.channels:
        return Fold(lanes, lanes, 1, lanes, positions)
    lanes = min(lanes * positions, codes.channels)
    return Fold(lanes, lanes, 1, lanes)


def _with_batch_norm(op: Op, codes: Codes) -> list[Op]:
    """Splits a requantization into its batch norm, and the activation that rounds and clamps the result."""
    if not isinstance(op, Requantize) or (scaling := op.scaling) is None:
        return [op]
    reach = max(map(abs, codes.span)) * int(np.abs(scaling.gain).max()) + int(np.abs(scaling.offset).max())
    levels = op.base + 1 + np.arange(op.thresholds.shape[1])
    if max(reach, int(np.abs(levels).max(initial=1)) << scaling.shift) >= _LARGEST:
        return [op]
    # A tie stays below an odd level.
    tie = 1 << max(scaling.shift - scaling.tie_bits, 0) if scaling.tie_bits else 0
    thresholds = np.where(
        levels <= scaling.low[:, None], -_LARGEST, (levels << scaling.shift) + levels % 2 * tie
    )
    thresholds = np.where(levels > scaling.high[:, None], _LARGEST, thresholds)
    ones = np.ones_like(scaling.gain)
    rounding = Scaling(ones, 0 * ones, scaling.shift, scaling.low, scaling.high, scaling.tie_bits)
    return [Affine(scaling.gain, scaling.offset), Requantize(thresholds, ones, op.base, rounding)]
