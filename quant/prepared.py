"""Gives the golden model's logits quickly, for a stream of small batches such as a monitor's.

Sums go to BLAS where a float holds them exactly, and thresholds become look-up tables. Every other operation
is the golden model's own. `iqflow sim` never uses this shortcut.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from iqflow.quant import golden
from iqflow.quant.batches import batches
from iqflow.quant.codes import Codes, Ints
from iqflow.quant.loadable.fitting import without_capacities
from iqflow.quant.ops import Conv, Op, Pool, Reduction, Requantize
from iqflow.quant.program import Program

_Step = Callable[[Ints], Ints]
_MOST_TABLE_ENTRIES = 1 << 22


class PreparedProgram:
    """A program with its tables worked out once. A call turns input codes into what `run_logits` gives."""

    def __init__(self, program: Program) -> None:
        program = without_capacities(program)
        self._program, self._values = program, golden.values_per_frame(program)
        self._steps = [
            [_prepared(op, codes) for op, codes in zip(stage.ops, trace, strict=False)]
            for stage, trace in zip(program.stages, program.traces, strict=True)
        ]

    def __call__(self, codes: Ints) -> Ints:
        """Returns the logits, (frames, classes)."""
        return np.concatenate([self._run(codes[rows]) for rows in batches(len(codes), self._values)])

    def _run(self, codes: Ints) -> Ints:
        streams = [self._program.input.saturate(codes)]
        for stage, steps in zip(self._program.stages, self._steps, strict=True):
            x = np.concatenate([streams[it.stream][:, :, it.start : it.stop] for it in stage.inputs], axis=2)
            for op, step in zip(stage.ops, steps, strict=True):
                x = step(x) if step else _as_golden(op, x, streams)
            streams.append(x)
        return streams[-1][:, 0]


def _as_golden(op: Op, x: Ints, streams: list[Ints]) -> Ints:
    side = [torch.from_numpy(stream) for stream in streams] if op.side_inputs else []
    return golden.apply(op, torch.from_numpy(x), side).numpy()


def _prepared(op: Op, codes: Codes) -> _Step | None:
    """Returns a quicker form of `op` on inputs within `codes`, if it has one."""
    if isinstance(op, Conv) and op.groups == 1 and (magnitude := op.magnitude(codes)) < 2**53:
        weights = op.weights.reshape(len(op.weights), -1).T
        rows = (op.window.reads() + op.window.pad_left).ravel()
        return partial(_convolve, op, rows, weights.astype(np.float32 if magnitude < 2**24 else np.float64))
    if isinstance(op, Pool) and op.is_running(codes.length) and not op.window.is_padded(codes.length):
        return partial(_pool, op)
    return _look_up(op, codes) if isinstance(op, Requantize) and op.thresholds.size else None


def _convolve(conv: Conv, rows: Ints, weights: np.typing.NDArray[np.floating], x: Ints) -> Ints:
    (frames, length, channels), window = x.shape, conv.window
    reach = window.pad_left + length + max(window.pad_right(length), 0)
    padded = np.full((frames, reach, channels), conv.pad_code, weights.dtype)
    padded[:, window.pad_left : window.pad_left + length] = x
    sums = padded.take(rows, axis=1).reshape(frames * window.count, len(weights)) @ weights
    return np.asarray(sums, np.int64).reshape(frames, window.count, weights.shape[1])


def _pool(pool: Pool, x: Ints) -> Ints:
    count, kernel = pool.window.count, pool.window.kernel
    tiles = x[:, : count * kernel].reshape(len(x), count, kernel, x.shape[2])
    return np.asarray(tiles.max(axis=2) if pool.reduction is Reduction.MAX else tiles.sum(axis=2))


def _look_up(op: Requantize, codes: Codes) -> _Step | None:
    """Returns the thresholds as a table of all inputs from below each channel's first one to its last."""
    reachable = codes.scaled(op.sign)
    low, high = (
        edge.clip(reachable.low, reachable.high) for edge in (op.thresholds[:, 0] - 1, op.thresholds[:, -1])
    )
    if np.sum(high.astype(np.float64) - low + 1) > _MOST_TABLE_ENTRIES or op.thresholds.shape[1] > 255:
        return None
    counts = np.arange(op.thresholds.shape[1] + 1, dtype=np.uint8)
    rows = [
        counts.repeat(np.diff(row.clip(first, last + 1), prepend=first, append=last + 1))
        for row, first, last in zip(op.thresholds, low, high, strict=True)
    ]
    table, offsets = np.concatenate(rows), np.cumsum([0, *map(len, rows[:-1])]) - low
    # As wide as a frame, so that NumPy's inner loops are long.
    sign, low, high, offsets = (np.tile(each, (codes.length, 1)) for each in (op.sign, low, high, offsets))

    def step(x: Ints) -> Ints:
        places = x * sign
        np.minimum(np.maximum(places, low, out=places), high, out=places)
        places += offsets
        return np.asarray(np.add(table.take(places), op.base, out=places, dtype=np.int64))

    return step
