"""Maps each operation to the units that compute it. A new operation is one function and a line of `UNITS`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from iqflow.common.integers import ceil_div
from iqflow.hw.family import Family
from iqflow.hw.plan.engines.base import Products
from iqflow.hw.plan.pipeline.context import Feed, StageContext, pooled_together
from iqflow.hw.plan.pipeline.loadable import (
    LoadedAddUnit,
    LoadedAffineUnit,
    LoadedScaleUnit,
    LoadedSearchUnit,
    LoadedTableUnit,
)
from iqflow.hw.plan.pipeline.lookup import LookupUnit, tables_in_blocks, tables_of
from iqflow.hw.plan.pipeline.memories import PickUnit, ReverseUnit, TableUnit
from iqflow.hw.plan.pipeline.pairs import MaximumUnit, MultiplyUnit
from iqflow.hw.plan.pipeline.recurrent import Cell, RecurrentUnit
from iqflow.hw.plan.pipeline.side_input import SideInput
from iqflow.hw.plan.pipeline.units import (
    AddUnit,
    ArrayUnit,
    Gain,
    GainKind,
    LanePoolUnit,
    ReplayUnit,
    RunningUnit,
    ScaleUnit,
    SearchUnit,
    ShiftUnit,
    Unit,
)
from iqflow.quant.capacity import Capacity, Method
from iqflow.quant.codes import Codes
from iqflow.quant.ops import (
    Add,
    Affine,
    Conv,
    Maximum,
    Multiply,
    Op,
    Pick,
    Pool,
    Recurrence,
    Reduction,
    Requantize,
    Reverse,
    Reweight,
    Table,
    Window,
    capacity_of,
)
from iqflow.quant.program import Stage

MOST_SEARCH_LEVELS = 4  # Up to this many bits, thresholds are cheaper than a multiplier.


@dataclass(frozen=True, eq=False)
class OpSite:
    """A site is an operation's place in its stage, and the shape of the chunks that reach it."""

    context: StageContext
    index: int
    family: Family
    lanes: int
    positions: int
    products: Products | None  # If it has a fold.
    block_tables: bool = False
    cell: Cell | None = None  # If it is a recurrence.

    @property
    def codes(self) -> Codes:
        """Returns what enters the operation."""
        return self.context.trace[self.index]

    @property
    def out(self) -> Codes:
        """Returns what leaves the operation."""
        return self.context.trace[self.index + 1]


def units_for(op: Op, site: OpSite) -> Iterator[Unit]:
    """Returns the units that compute `op`, in the order in which data passes through them."""
    if type(op) not in UNITS:
        raise NotImplementedError(f"the {op.name} operation has no line in UNITS of {__name__}")
    if capacity_of(op) and not isinstance(op, Conv):
        return iter([_loaded(op, site)])
    return UNITS[type(op)](op, site)


def _loaded(op: Op, site: OpSite) -> Unit:
    """Returns the unit for an element-wise operation whose parameters are loadable."""
    chunk, positions = (site.codes, site.out, site.lanes), site.positions
    match op:
        case Requantize(capacity=Capacity(method=Method.SEARCH)):
            return LoadedSearchUnit(*chunk, op, positions=positions)
        case Requantize():
            return LoadedScaleUnit(*chunk, op, site.family, positions=positions)
        case Affine():
            return LoadedAffineUnit(*chunk, op, site.family, positions=positions)
        case Add():
            return LoadedAddUnit(*chunk, op, _side_input(op, site), site.family, positions=positions)
    assert isinstance(op, Table)
    return LoadedTableUnit(*chunk, op, positions=positions)


def _array(op: Conv | Pool, site: OpSite) -> Iterator[Unit]:
    if site.products is None:
        raise ValueError(f"stage {site.context.stage.name!r} has no fold for its {op.name} operation")
    nest, out = site.products.nest, site.out
    if site.index:
        yield ReplayUnit(site.codes, site.codes, site.lanes, nest, positions=site.positions)
    # A slice's sum may wrap around in the total's width, and the total still comes out right.
    sums = Codes(nest.window.count, out.low, out.high)
    yield ArrayUnit(nest.codes, sums, nest.fold.lanes, site.products, positions=nest.fold.positions)
    if nest.is_sliced:
        yield RunningUnit(sums, out, nest.fold.lanes, Reduction.SUM, Window(1, sums.length))


def _pool(op: Pool, site: OpSite) -> Iterator[Unit]:
    """Windows that do not overlap are pooled within each bundle, and then from one bundle to the next."""
    codes, out, window, positions = site.codes, site.out, op.window, site.positions
    if op.is_windowed(codes.length):
        yield from _array(op, site)
        return
    if positions > 1:
        together = pooled_together(window, positions)
        limit = min(codes.length, window.count * window.kernel)
        # Sums of part of a window may wrap around in the total's width, as a slice's do.
        pooled = Codes(ceil_div(limit, together), out.low, out.high)
        yield LanePoolUnit(codes, pooled, site.lanes, op.reduction, together, limit, positions=positions)
        if pooled.length == window.count:
            return
        kernel = ceil_div(window.kernel, together)
        codes, window = pooled, Window(window.count, kernel, kernel)
    yield RunningUnit(codes, out, site.lanes, op.reduction, window)


def _requantize(op: Requantize, site: OpSite) -> Iterator[Unit]:
    search = SearchUnit(site.codes, site.out, site.lanes, op, positions=site.positions)
    gain = op.scaling and Gain(site.codes, op.scaling.gain, site.family)
    is_shift = gain and gain.kind is not GainKind.MULTIPLIER
    if (
        search.chunks == 1
        and site.codes.length > 1
        and not is_shift
        and (tables := tables_of(op, site.codes))
    ):
        if site.block_tables:
            tables = tables_in_blocks(tables, site.family)
        yield LookupUnit(site.codes, site.out, site.lanes, tables, positions=site.positions)
    elif not op.scaling or not gain or (not is_shift and search.levels <= MOST_SEARCH_LEVELS):
        yield search
    elif is_shift and search.chunks == 1 and site.positions > 1 and not op.scaling.tie_bits:
        yield ShiftUnit(site.codes, site.out, site.lanes, op.scaling, positions=site.positions)
    else:
        offset = op.scaling.offset
        yield ScaleUnit(site.codes, site.out, site.lanes, gain, offset, op.scaling, positions=site.positions)


def _affine(op: Affine, site: OpSite) -> Iterator[Unit]:
    gain = Gain(site.codes, op.gain, site.family)
    yield ScaleUnit(site.codes, site.out, site.lanes, gain, op.offset, positions=site.positions)


def _reweight(op: Reweight, site: OpSite) -> Iterator[Unit]:
    gain = Gain(site.codes, op.gains, site.family, by_position=True)
    yield ScaleUnit(site.codes, site.out, site.lanes, gain, np.zeros(site.codes.channels, np.int64))


def _add(op: Add, site: OpSite) -> Iterator[Unit]:
    ours = Gain(site.codes, op.gain, site.family)
    theirs = Gain(site.context.feed_of(op).codes, op.other_gain, site.family)
    yield AddUnit(site.codes, site.out, site.lanes, op, ours, theirs, positions=site.positions)


def _side_input(op: Op, site: OpSite) -> SideInput:
    return SideInput(site.context.feed_of(op).codes, site.codes, site.lanes, site.positions)


def _multiply(op: Multiply, site: OpSite) -> Iterator[Unit]:
    other = _side_input(op, site) if op.other else None
    yield MultiplyUnit(site.codes, site.out, site.lanes, op, other, site.family, positions=site.positions)


def _maximum(op: Maximum, site: OpSite) -> Iterator[Unit]:
    yield MaximumUnit(site.codes, site.out, site.lanes, op, _side_input(op, site), positions=site.positions)


def _table(op: Table, site: OpSite) -> Iterator[Unit]:
    yield TableUnit(site.codes, site.out, site.lanes, op, site.family, positions=site.positions)


def _pick(op: Pick, site: OpSite) -> Iterator[Unit]:
    yield PickUnit(site.codes, site.out, site.lanes, op.position, positions=site.positions)


def _reverse(_: Reverse, site: OpSite) -> Iterator[Unit]:
    yield ReverseUnit(site.codes, site.out, site.lanes)


def _recurrence(_: Recurrence, site: OpSite) -> Iterator[Unit]:
    assert site.cell
    yield RecurrentUnit(site.codes, site.out, site.lanes, site.cell, _CellUnits(site.family, site.lanes))


@dataclass(frozen=True)
class _CellUnits:
    """This maps a step of a recurrent cell as if it were a stage of its own."""

    family: Family
    lanes: int

    def __call__(self, op: Op, reads: list[Codes]) -> list[Unit]:
        return list(units_for(op, OpSite(_alone(op, *reads), 0, self.family, self.lanes, 1, None)))


@lru_cache(maxsize=1024)
def _alone(op: Op, codes: Codes, *side: Codes) -> StageContext:
    feeds = tuple(Feed(source, each) for source, each in zip(op.side_inputs, side, strict=True))
    return StageContext(Stage("", (), (op,)), (codes, op.stream(codes, *side)), feeds, 0)


UNITS: dict[type[Op], Callable[[Any, OpSite], Iterator[Unit]]] = {
    Conv: _array,
    Pool: _pool,
    Requantize: _requantize,
    Affine: _affine,
    Reweight: _reweight,
    Add: _add,
    Multiply: _multiply,
    Maximum: _maximum,
    Table: _table,
    Pick: _pick,
    Reverse: _reverse,
    Recurrence: _recurrence,
}
