"""The parallelisms that are worth considering for a stage."""

from collections.abc import Iterator
from functools import cache
from itertools import groupby, product
from math import gcd

from iqflow.hw.family import Family
from iqflow.hw.plan.block import Block
from iqflow.hw.plan.stage import StagePlan, sweep_of
from iqflow.hw.plan.sweep import Fold, Sweep, ceil_div
from iqflow.quant.codes import Codes
from iqflow.quant.ops import Conv, Pool

_MOST_TAPS = 64  # Each tap read at once needs its own copy of the line buffer.
_SLACK = 1.1  # A fold with this many more multipliers than one as fast may still be smaller overall.


def stage_options(block: Block, family: Family) -> list[StagePlan]:
    choices: list[tuple[Fold, ...]]
    if not block.swept:
        choices = [(fold,) for fold in _merge_folds(block)]
    else:
        sweeps = [_worthwhile(list(_sweeps(block, at))) for at in block.swept]
        choices = [(sweep.fold,) for sweep in sweeps[0]] if len(sweeps) == 1 else _matched(sweeps)
    return [StagePlan(block, folds, family) for folds in choices]


def legal_folds(block: Block) -> list[list[Fold]]:
    """For each of the stage's folds, all that can be built, worthwhile or not."""
    if not block.swept:
        return [_merge_folds(block)]
    return [[sweep.fold for sweep in _sweeps(block, at, every=True)] for at in block.swept]


def _shapes(op: Conv | Pool, codes: Codes) -> Iterator[tuple[int, int, int]]:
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


def _sweeps(block: Block, at: int, *, every: bool = False) -> Iterator[Sweep]:
    op = block.stage.ops[at]
    assert isinstance(op, Conv | Pool)
    for outputs, inputs, taps in _shapes(op, block.trace[at]):
        # The narrowest outlet is the smallest. A wider one passes results on sooner, or slices finer.
        widest = 0
        for lanes in _divisors(outputs):
            is_wanted = every or lanes >= 4 * widest or (lanes == outputs and op.window.count == 1)
            if is_wanted and (at != block.swept[-1] or block.may_write(lanes)):
                sweep = sweep_of(block, at, Fold(outputs, inputs, taps, lanes))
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


def _merge_folds(block: Block) -> list[Fold]:
    widths = [source.stop - source.start for source in block.stage.inputs]
    lanes = _sizes(widths[0]) if len(widths) == 1 else [*_divisors(gcd(*widths)), sum(widths)]
    return [Fold(count, count, 1, count) for count in lanes if block.may_write(count)]


@cache
def _sizes(count: int) -> tuple[int, ...]:
    """The least size of a piece, for each number of pieces."""
    return tuple(sorted({ceil_div(count, pieces) for pieces in range(1, count + 1)}))


@cache
def _divisors(count: int) -> tuple[int, ...]:
    return tuple(size for size in range(1, count + 1) if count % size == 0)
