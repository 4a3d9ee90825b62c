"""The parallelisms that are worth considering for a stage."""

from collections.abc import Iterator
from itertools import groupby, product
from math import gcd

from iqflow.hw.family import Family
from iqflow.hw.plan.stage import StagePlan, swept_ops
from iqflow.hw.plan.sweep import Fold, Sweep, ceil_div
from iqflow.quant.codes import Codes
from iqflow.quant.ops import Conv, Pool
from iqflow.quant.program import Program

_MOST_TAPS = 64  # Each tap read at once needs its own copy of the line buffer.
_SLACK = 1.1  # A fold with this many more multipliers than one as fast may still be smaller overall.


def stage_options(program: Program, index: int, family: Family) -> list[StagePlan]:
    """From the slowest to the fastest."""
    stage, trace = program.stages[index], program.traces[index]
    indices = swept_ops(stage, trace)
    choices: list[tuple[Fold, ...]]
    if not indices:
        choices = [(Fold(n, n, 1, n),) for n in _merge_lanes(program, index) if may_write(program, index, n)]
    else:
        sweeps = [_worthwhile(list(_sweeps(program, index, at, indices))) for at in indices]
        choices = [(sweep.fold,) for sweep in sweeps[0]] if len(sweeps) == 1 else _matched(sweeps)
    return sorted((StagePlan(program, index, folds, family) for folds in choices), key=lambda p: -p.cycles)


def may_write(program: Program, index: int, lanes: int) -> bool:
    """Whether every reader's range of channels falls on whole chunks of `lanes`."""
    channels = program.streams[index + 1].channels
    sources = [source for stage in program.stages for source in stage.sources if source.stream == index + 1]
    edges = {edge for source in sources for edge in (source.start, source.stop)} - {channels}
    return lanes >= channels or not any(edge % lanes for edge in edges)


def shapes(op: Conv | Pool, codes: Codes) -> Iterator[tuple[int, int, int]]:
    """Every (outputs, inputs, taps) that can sweep `op` with no needless padding."""
    kernel = op.window.kernel
    if isinstance(op, Pool):
        groups, outputs, inputs, taps = codes.channels, 1, 1, _divisors(kernel)
    else:
        groups, taps = op.groups, _sizes(kernel)
        outputs, inputs = len(op.weights) // groups, op.weights.shape[2]
    if groups == 1:
        pairs = list(product(_sizes(outputs), _sizes(inputs)))
    else:
        pairs = list(product(_divisors(outputs), _divisors(inputs)))
        pairs += [(together * outputs, together * inputs) for together in _sizes(groups)[1:]]
    return ((*pair, tap) for pair in pairs for tap in taps if tap <= _MOST_TAPS)


def _sweeps(program: Program, index: int, at: int, indices: list[int]) -> Iterator[Sweep]:
    op, codes = program.stages[index].ops[at], program.traces[index][at]
    assert isinstance(op, Conv | Pool)
    widths = range(1, program.traces[index][at + 1].channels + 1)
    allowed = [n for n in widths if at != indices[-1] or may_write(program, index, n)]
    may_slice = isinstance(op, Conv) and len(indices) == 1
    for outputs, inputs, taps in shapes(op, codes):
        # The narrowest outlet is the smallest. A wider one passes results on sooner, or slices finer.
        widest = 0
        for lanes in (n for n in allowed if outputs % n == 0):
            if lanes >= 4 * widest or (lanes == outputs and op.window.count == 1):
                sweep = Sweep(op, codes, Fold(outputs, inputs, taps, lanes), may_slice)
                if sweep.drains_in_time:
                    widest = lanes
                    yield sweep


def _cycles(sweep: Sweep) -> int:
    return max(sweep.window.count * sweep.step_count, sweep.codes.length * sweep.rows)


def _width(sweep: Sweep) -> int:
    return sweep.fold.outputs * sweep.terms


def _worthwhile(sweeps: list[Sweep]) -> list[Sweep]:
    """Leaves out those that are much wider than another that is as fast. The fastest come first."""
    kept, narrowest = [], float("inf")
    for _, equals in groupby(sorted(sweeps, key=lambda s: (_cycles(s), _width(s), s.fold)), key=_cycles):
        for sweep in equals:
            narrowest = min(narrowest, _width(sweep))
            if _width(sweep) <= narrowest * _SLACK:
                kept.append(sweep)
    return kept


def _matched(sweeps: list[list[Sweep]]) -> list[tuple[Fold, ...]]:
    """For two convolutions in one stage: at each pace, the narrowest of each that keep it."""
    pairs: set[tuple[Fold, ...]] = set()
    for pace in {_cycles(sweep) for choices in sweeps for sweep in choices}:
        able = [[sweep for sweep in choices if _cycles(sweep) <= pace] for choices in sweeps]
        narrowest = [
            sorted(choices, key=lambda s: (_width(s), s.fold.lanes, s.fold.taps))[:3] for choices in able
        ]
        pairs.update(tuple(sweep.fold for sweep in pair) for pair in product(*narrowest))
    return sorted(pairs)


def _merge_lanes(program: Program, index: int) -> list[int]:
    widths = [source.stop - source.start for source in program.stages[index].inputs]
    return _sizes(widths[0]) if len(widths) == 1 else [*_divisors(gcd(*widths)), sum(widths)]


def _sizes(count: int) -> list[int]:
    """The least size of a piece, for each number of pieces."""
    return sorted({ceil_div(count, pieces) for pieces in range(1, count + 1)})


def _divisors(count: int) -> list[int]:
    return [size for size in range(1, count + 1) if count % size == 0]
