"""Fuses chains of element-wise operations on narrow codes into one table each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from iqflow.quant.codes import Codes, Ints
from iqflow.quant.fusion.wiring import merged_nodes, readers_of, rebuilt
from iqflow.quant.ops import CellStep, Op, Recurrence, Requantize, Source, Table
from iqflow.quant.program import Program

_MOST_ENTRIES = 1 << 12
_CHEAP_STEPS = 15  # Up to here a search among thresholds costs no more than a table.


def merge_tables(program: Program) -> Program:
    """Returns the program with its chains fused. Both have one operation to a stage."""
    readers, streams, stages = readers_of(program), program.streams, dict(enumerate(program.stages, 1))
    for stream, stage in list(stages.items()):
        if len(stage.inputs) != 1 or not stage.ops:
            continue
        (source,), (op,) = stage.inputs, stage.ops
        before = stages.get(source.stream)
        is_whole = source == Source(source.stream, 0, streams[source.stream].channels)
        is_chain = (
            before and is_whole and len(before.inputs) == len(before.ops) == len(readers[source.stream]) == 1
        )
        if (
            before
            and is_chain
            and (table := _as_table((*before.ops, op), program.codes_of(before.inputs[0])))
        ):
            stages[stream] = replace(before, ops=(table,), nodes=merged_nodes([before, stage]))
        elif table := _as_table((op,), program.codes_of(source)):
            stages[stream] = replace(stage, ops=(table,))
    return rebuilt(program, stages, {})


def merge_cell_tables(op: Recurrence, streams: Sequence[Codes] | None) -> Recurrence:
    """Returns the recurrence with no step that nothing needs and, given its `streams`, its chains fused."""
    steps = dict(enumerate(op.steps, op.given))
    reads = Counter([*(n for step in op.steps for n in step.reads), *(state.update for state in op.states)])
    for stream, step in list(steps.items()):
        if streams is None:
            break
        before = steps.get(step.source) if reads[step.source] == 1 else None
        if before and (table := _as_table((before.op, step.op), streams[before.source])):
            steps[stream] = CellStep(before.source, table)
        else:
            steps[stream] = replace(step, op=_as_table((step.op,), streams[step.source]) or step.op)
    live = {*range(op.given), *(state.update for state in op.states)}
    for stream in reversed(steps):
        live |= set(steps[stream].reads if stream in live else ())
    numbers = {old: new for new, old in enumerate(sorted(live))}
    return replace(
        op,
        states=tuple(replace(state, update=numbers[state.update]) for state in op.states),
        steps=tuple(
            CellStep(numbers[step.source], step.op.rewired(lambda it: replace(it, stream=numbers[it.stream])))
            for stream, step in steps.items()
            if stream in live
        ),
    )


def _is_costly(op: Op) -> bool:
    """Returns whether it is a table already, or needs a memory of thresholds for each channel."""
    if isinstance(op, Requantize):
        return op.scaling is None and op.thresholds.shape[1] > _CHEAP_STEPS
    return isinstance(op, Table)


def _as_table(chain: Sequence[Op], codes: Codes) -> Table | None:
    """Returns one table for the chain, if that is smaller."""
    low, high = codes.span
    lookups = [op for op in chain if isinstance(op, Requantize | Table)]
    if len(lookups) < len(chain) or not any(map(_is_costly, chain)):
        return None
    most = _MOST_ENTRIES
    if isinstance(chain[0], Table):
        most = max(most, chain[0].values.shape[1])
    elif len(chain) > 1 and not _is_costly(chain[0]):  # A scaling that narrows the codes shrinks the table.
        most = min(most, 1 << chain[0].output(codes).bits)
    if high - low >= most:
        return None
    every = np.arange(low, high + 1)
    values = every.clip(codes.low[:, None], codes.high[:, None])
    reachable = values == every
    for op in lookups:
        values = _looked_up(op, values)
    shared = values[reachable.argmax(axis=0), np.arange(len(every))]
    if (values == shared)[reachable].all():
        return Table(shared[None], low)
    # A table for each channel pays only if it is about as short as that channel's thresholds.
    longest = max(
        op.values.shape[1] if isinstance(op, Table) else op.thresholds.shape[1] + 1 for op in lookups
    )
    return Table(values, low) if len(every) <= longest else None


def _looked_up(op: Requantize | Table, x: Ints) -> Ints:
    """Returns the operation's results for a row of inputs in each channel."""
    if isinstance(op, Table):
        return np.take_along_axis(op.rows(len(x)), x - op.first, axis=1)
    rows = zip(op.thresholds, x * op.sign[:, None], strict=True)
    return np.asarray(op.base + np.stack([np.searchsorted(row, each, "right") for row, each in rows]))
