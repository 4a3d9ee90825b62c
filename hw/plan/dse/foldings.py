"""Lists the PE × SIMD foldings and engines that are worth considering for a stage."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import groupby, product
from math import gcd, inf

from iqflow.common.integers import ceil_div
from iqflow.hw.family import Family
from iqflow.hw.plan.engines.base import CandidateRule, Products
from iqflow.hw.plan.engines.products import engine_class, products_of
from iqflow.hw.plan.folding import Engine, Fold, FoldingKind
from iqflow.hw.plan.loop_nest import LoopNest
from iqflow.hw.plan.pipeline.context import StageContext
from iqflow.hw.plan.pipeline.recurrent import Cell, gate_matrices
from iqflow.hw.plan.pipeline.stage import StagePlan, loop_nest_of
from iqflow.quant.codes import Codes
from iqflow.quant.ops import Conv, Pool

_MOST_TAPS = 64  # Each tap read at once needs its own copy of the line buffer.
_SLACK = 1.1  # A fold with this many more multipliers than one as fast may still be smaller overall.
_BUNDLES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)

_FoldShape = tuple[int, int, int]  # Outputs, inputs and taps.


def stage_options(
    context: StageContext, family: Family, kind: FoldingKind = FoldingKind.DSP
) -> list[StagePlan]:
    """Returns a plan for each of the stage's candidate foldings of one kind."""
    return [StagePlan(context, folds, family) for folds in candidate_folds(context, family, kind)]


def legal_folds(context: StageContext, family: Family) -> list[list[Fold]]:
    """Returns for each of the stage's folds all that can be built, worthwhile or not."""
    every = [folds for kind in FoldingKind for folds in candidate_folds(context, family, kind, every=True)]
    return [list(dict.fromkeys(column)) for column in zip(*every, strict=True)]


def candidate_folds(
    context: StageContext, family: Family, kind: FoldingKind, *, every: bool = False
) -> list[tuple[Fold, ...]]:
    """Returns the stage's foldings of one kind: the worthwhile ones, or `every` one that can be built."""
    if context.recurrence:
        return [(fold,) for fold in _cell_folds(context, family, kind, every=every)]
    found = _buffered_folds(context, family, kind, every=every)
    tapped = [other for folds in found if (other := _tapped(context, family, folds))]
    by_channel = (folds for folds in tapped if folds[0].lanes == folds[0].outputs)
    return found + tapped + [(replace(first, block_tables=True), *rest) for first, *rest in by_channel]


def _tapped(context: StageContext, family: Family, folds: tuple[Fold, ...]) -> tuple[Fold, ...] | None:
    """Returns an unrolled folding with a tap line for its window, if it can have one and has none."""
    first = folds[0]
    if not first.engine.is_unrolled or not loop_nest_of(context, 0, first).can_tap:
        return None
    return None if StagePlan(context, folds, family).can_follow else (replace(first, tapped=True), *folds[1:])


def _buffered_folds(
    context: StageContext, family: Family, kind: FoldingKind, *, every: bool
) -> list[tuple[Fold, ...]]:
    if not context.windowed:
        return [(fold,) for fold in _merge_folds(context, kind)]
    if context.windowed[0]:  # A cut has left a convolution with no line buffer ahead of it.
        return []
    if kind is FoldingKind.WIDE:
        return list(_wide(context, family))
    options = [list(_options(context, at, family, kind, every=every)) for at in context.windowed]
    if len(options) == 1:
        return [(option.nest.fold,) for option in options[0]]
    if kind is FoldingKind.LOGIC:  # Either convolution may stay in DSP blocks.
        for each, at in zip(options, context.windowed, strict=True):
            each += _options(context, at, family, FoldingKind.DSP, every=every)
    if every:
        longest = max(map(len, options))
        return [tuple(each[n % len(each)].nest.fold for each in options) for n in range(longest)]
    pairs = _matched(options)
    return [folds for folds in pairs if kind is FoldingKind.DSP or any(map(_is_of_logic_kind, folds))]


@cache
def _rules(kind: FoldingKind, *, in_logic: bool) -> list[tuple[Engine, CandidateRule]]:
    """Returns the candidate rules for `kind`, of the engines in logic or of those in DSP blocks."""
    engines = (engine for engine in Engine if engine_class(engine).in_logic == in_logic)
    return [(engine, rule) for engine in engines for rule in engine_class(engine).rules if rule.kind is kind]


def _is_of_logic_kind(fold: Fold) -> bool:
    rules = _rules(FoldingKind.LOGIC, in_logic=True)
    return any((engine, rule.digits) == (fold.engine, fold.digits) for engine, rule in rules)


def _options(
    context: StageContext, at: int, family: Family, kind: FoldingKind, *, every: bool
) -> Iterator[Products]:
    """Yields the folds of one windowed operation, by the engines' candidate rules."""
    op = context.stage.ops[at]
    assert isinstance(op, Conv | Pool)
    shapes = list(_shapes(op, context.trace[at]))

    def built(engine: Engine, rule: CandidateRule) -> Iterator[Products]:
        allowed = [it for it in (shapes[-1:] if rule.unrolled else shapes) if rule.taps in (None, it[2])]
        like = Fold(0, 0, 0, 0, rule.positions, False, engine, rule.digits)
        nests = list(_nests(context, at, allowed, like, every=every))
        options = (products_of(nest, family) for nest in (nests if every else _worthwhile(nests)))
        return (option for option in options if option.is_possible)

    plain = built(Engine.DSP, CandidateRule(kind)) if kind is FoldingKind.DSP else iter(())
    if isinstance(op, Pool):
        yield from plain
        return
    for engine, rule in _rules(kind, in_logic=True):
        yield from built(engine, rule)
    for option in plain:
        rivals = _in_dsp_blocks(option.nest, family, kind)
        yield from rivals if every else [min(rivals, key=_dsps_then_latency)]
    if len(context.windowed) == 1 and op.window.count > 1 and (best := _for_pairs(context, family, kind)):
        yield from built(*best)


def _in_dsp_blocks(nest: LoopNest, family: Family, kind: FoldingKind) -> list[Products]:
    """Returns the same fold in each engine that can build it in DSP blocks."""
    nests = (
        nest if engine is nest.fold.engine else replace(nest, fold=replace(nest.fold, engine=engine))
        for engine, rule in _rules(kind, in_logic=False)
        if rule.positions == 1
    )
    return [option for each in nests if (option := products_of(each, family)).is_possible]


def _dsps_then_latency(option: Products) -> tuple[int, int]:
    return option.dsps, option.latency


def _for_pairs(
    context: StageContext, family: Family, kind: FoldingKind
) -> tuple[Engine, CandidateRule] | None:
    """Returns the engine that saves most by working on two positions at once, if any beats one at a time."""
    conv = context.stage.ops[0]
    assert isinstance(conv, Conv)
    outputs = min(len(conv.weights), 12)

    def dsps_per_product(offer: tuple[Engine, CandidateRule]) -> tuple[float, int]:
        engine, rule = offer
        fold = Fold(outputs, 1, min(conv.window.kernel, 3), outputs, rule.positions, engine=engine)
        option = products_of(loop_nest_of(context, 0, fold), family)
        return option.dsps / option.nest.multipliers if option.is_possible else inf, rule.positions

    best = min(_rules(kind, in_logic=False), key=dsps_per_product, default=None)
    return best if best and best[1].positions > 1 else None


def _shapes(op: Conv | Pool, codes: Codes) -> Iterator[_FoldShape]:
    """Yields every shape that covers `op` with no needless padding. The widest comes last."""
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


def _nests(
    context: StageContext, at: int, shapes: list[_FoldShape], like: Fold, *, every: bool
) -> Iterator[LoopNest]:
    """Yields the loop nests of `shapes`, each with a few numbers of lanes, and otherwise as `like`."""
    op = context.stage.ops[at]
    assert isinstance(op, Conv | Pool)
    for outputs, inputs, taps in shapes:
        # The narrowest outlet is the smallest. A wider one passes results on sooner, or slices finer.
        widest = 0
        for lanes in _divisors(outputs):
            is_wanted = every or lanes >= 4 * widest or (lanes == outputs and op.window.count == 1)
            if is_wanted and (at != context.windowed[-1] or context.may_write(lanes)):
                fold = Fold(outputs, inputs, taps, lanes, like.positions, False, like.engine, like.digits)
                nest = loop_nest_of(context, at, fold)
                if nest.drains_in_time and (
                    fold.positions == 1 or context.positions_along(fold.positions, lanes)
                ):
                    widest = lanes
                    yield nest


def _wide(context: StageContext, family: Family) -> Iterator[tuple[Fold, ...]]:
    """Yields the foldings that take several positions per cycle.

    A window that slides is unrolled for a bundle of positions, and a dense layer takes a slice at a time.
    """
    for bundle in _BUNDLES:
        options = [list(_unrolled(context, at, family, bundle)) for at in context.windowed]
        lanes = context.trace[-1].channels
        for chosen in product(*options):
            if context.positions_along(chosen[0].positions, lanes):
                yield chosen


def _unrolled(context: StageContext, at: int, family: Family, bundle: int) -> Iterator[Fold]:
    op, codes = context.stage.ops[at], context.trace[at]
    assert isinstance(op, Conv | Pool)
    outputs, window = context.trace[at + 1].channels, op.window
    fold = Fold(outputs, codes.channels, window.kernel, outputs, bundle, wide=not at)
    if window.count == 1 and not at:
        fold = replace(fold, taps=min(bundle, window.kernel), positions=1)
    nest = loop_nest_of(context, at, fold)
    if nest.step_count > 1 or fold.positions > window.count or (not at and nest.gathered == 1):
        return
    if isinstance(op, Pool):
        yield fold
        return
    yield min(_in_dsp_blocks(nest, family, FoldingKind.WIDE), key=_dsps_then_latency).nest.fold
    for engine, rule in _rules(FoldingKind.WIDE, in_logic=True):
        in_logic = replace(fold, engine=engine, digits=rule.digits)
        if products_of(replace(nest, fold=in_logic), family).is_possible:
            yield in_logic


def _worthwhile(nests: list[LoopNest]) -> list[LoopNest]:
    """Leaves out those that are much wider than another that is as fast. The fastest come first."""

    def width(nest: LoopNest) -> int:
        return nest.fold.outputs * nest.terms

    kept, narrowest = [], float("inf")
    in_order = sorted(nests, key=lambda nest: (nest.cycles, width(nest)))
    for _, equals in groupby(in_order, key=lambda nest: nest.cycles):
        for nest in equals:
            narrowest = min(narrowest, width(nest))
            if width(nest) <= narrowest * _SLACK:
                kept.append(nest)
    return kept


def _matched(options: list[list[Products]]) -> list[tuple[Fold, ...]]:
    """Returns pairs for two convolutions in one stage: at each interval, the narrowest that keep it."""

    in_logic = [engine for engine in Engine if engine.is_logic]

    def narrowest(each: list[Products], interval: int) -> Iterator[Fold]:
        able = sorted(
            (option for option in each if option.nest.cycles <= interval),
            key=lambda it: (it.dsps, it.sums * it.nest.terms, it.nest.fold.lanes, it.nest.fold.taps),
        )
        folds = [option.nest.fold for option in able]
        yield from [fold for fold in folds if fold.engine not in in_logic][:3]
        for engine in in_logic:
            logic = (fold for fold in folds if fold.engine is engine)
            yield from sorted(logic, key=lambda fold: -fold.digits)[:1]

    pairs: set[tuple[Fold, ...]] = set()
    for interval in {option.nest.cycles for each in options for option in each}:
        pairs.update(product(*(narrowest(each, interval) for each in options)))
    return sorted(pairs)


def _cell_folds(context: StageContext, family: Family, kind: FoldingKind, *, every: bool) -> Iterator[Fold]:
    """Yields the folds of a recurrent stage. Its widest MAC array has a PE for each gate of each lane."""
    assert context.recurrence
    (op, streams), size = context.recurrence, context.trace[0].channels
    rules = (
        [*_rules(kind, in_logic=False), *_rules(kind, in_logic=True)] if kind is not FoldingKind.WIDE else []
    )
    engines = [engine for engine, rule in rules if rule.positions == 1 and not engine.is_unrolled]
    for lanes, inputs in product(filter(context.may_write, _divisors(size)), _sizes(size)):
        gates = max((len(results) for _, results in gate_matrices(op, lanes).values()), default=1)
        cells = (
            Cell(op, streams, Fold(gates * lanes, inputs, 1, lanes, engine=it), family) for it in engines
        )
        possible = [cell for cell in cells if all(each.is_possible for each in cell.products.values())]
        possible.sort(key=lambda cell: [_dsps_then_latency(each) for each in cell.products.values()])
        yield from (cell.fold for cell in possible[: None if every else 1])


def _merge_folds(context: StageContext, kind: FoldingKind) -> list[Fold]:
    """Returns the folds of a stage with no windowed operation, which only have lanes."""
    widths = [source.stop - source.start for source in context.stage.inputs]
    if kind is FoldingKind.WIDE:
        whole, bundles = sum(widths), (count for count in _BUNDLES[1:] if count <= context.trace[0].length)
        return [
            Fold(whole, whole, 1, whole, n, wide=True) for n in bundles if context.positions_along(n, whole)
        ]
    lanes = _sizes(widths[0]) if len(widths) == 1 else [*_divisors(gcd(*widths)), sum(widths)]
    return [
        Fold(count, count, 1, count)
        for count in lanes
        if context.may_write(count) and kind is FoldingKind.DSP
    ]


@cache
def _sizes(count: int) -> tuple[int, ...]:
    """Returns the least size of a piece, for each number of pieces."""
    return tuple(sorted({ceil_div(count, pieces) for pieces in range(1, count + 1)}))


@cache
def _divisors(count: int) -> tuple[int, ...]:
    return tuple(size for size in range(1, count + 1) if count % size == 0)
