"""Finds the models whose logits are the same for every input."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from iqflow.quant.ops import Conv, FusionKind, Op, Pool, Source
from iqflow.quant.program import Program, Stage

_Varying = NDArray[np.bool_]  # For each channel, whether the input can change it.


def stages_that_lose_the_signal(program: Program) -> list[Stage]:
    """Returns no stage if the logits can depend on the input, and else those where the dependence ends.

    A channel is constant if its range is one value, or if it reads only constant channels. Ranges alone would
    miss the second case, as padding makes a constant frame differ at its edges. The test never takes a
    varying channel for a constant one.
    """
    streams, losses = [np.ones(program.input.channels, np.bool_)], []

    def read(sources: Sequence[Source]) -> _Varying:
        return np.concatenate([streams[each.stream][each.start : each.stop] for each in sources])

    for stage, trace in zip(program.stages, program.traces, strict=True):
        varying = read(stage.inputs)
        for op, before, after in zip(stage.ops, trace, trace[1:], strict=False):
            sides = [read([source]) for source in op.side_inputs]
            varying = _reached(op, before.length, varying, sides) & (after.low < after.high)
        if not varying.any() and any(streams[source.stream].any() for source in stage.sources):
            losses.append(stage)
        streams.append(varying)
    return [] if streams[-1].any() else losses


def _reached(op: Op, length: int, varying: _Varying, sides: list[_Varying]) -> _Varying:
    """Returns which outputs read a varying channel."""
    if isinstance(op, Conv):
        by_output = varying.reshape(op.groups, -1).repeat(len(op.weights) // op.groups, axis=0)
        return np.asarray((op.weights.any(axis=1) & by_output).any(axis=1))
    if isinstance(op, Pool) or op.kind(length) is not FusionKind.OPAQUE:
        return np.asarray(np.logical_or.reduce(np.broadcast_arrays(varying, *sides)))
    return np.asarray(np.concatenate([varying, *sides]).any())  # It may mix its channels in any way.
