"""Plans one stage at a chosen folding: its datapath and its initiation interval."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from iqflow.common.integers import ceil_div
from iqflow.common.lazy import lazy
from iqflow.hw.family import Family
from iqflow.hw.plan.engines.products import Products, products_of
from iqflow.hw.plan.folding import Engine, Fold
from iqflow.hw.plan.loop_nest import LoopNest
from iqflow.hw.plan.pipeline.context import StageContext
from iqflow.hw.plan.pipeline.mapping import OpSite, units_for
from iqflow.hw.plan.pipeline.recurrent import Cell, RecurrentUnit
from iqflow.hw.plan.pipeline.units import Unit
from iqflow.hw.plan.released import released_names
from iqflow.hw.plan.weight_memory import WeightMemory
from iqflow.quant.codes import Codes, Ints
from iqflow.quant.ops import Conv, Pool, macs_of
from iqflow.quant.program import Stage

# The pieces of a stage that begin alike have the same loop nests.
_shared_nest = lru_cache(maxsize=1 << 15)(LoopNest)


def loop_nest_of(context: StageContext, at: int, fold: Fold) -> LoopNest:
    """Returns the loop nest of the stage's operation `at`."""
    op = context.stage.ops[at]
    assert isinstance(op, Conv | Pool)
    may_slice = isinstance(op, Conv) and len(context.windowed) == 1
    return _shared_nest(op, context.trace[at], fold, may_slice, context.awaits_frame)


@released_names(block="context", sweep="nest", sweeps="nests")
@dataclass(frozen=True, eq=False)
class StagePlan:
    """A stage plan is a stage with one fold for each of its windowed operations."""

    context: StageContext
    folds: tuple[Fold, ...]
    family: Family

    @property
    def stage(self) -> Stage:
        """Returns the stage of the program."""
        return self.context.stage

    @property
    def trace(self) -> tuple[Codes, ...]:
        """Returns what enters the stage, and what leaves each operation."""
        return self.context.trace

    @lazy
    def nests(self) -> dict[int, LoopNest]:
        """Returns the loop nests, by the index of their operation."""
        return {
            at: loop_nest_of(self.context, at, fold)
            for at, fold in zip(self.context.windowed, self.folds, strict=False)
        }

    @lazy
    def nest(self) -> LoopNest | None:
        """Returns the loop nest that reads the line buffer. With none, the stage reads its FIFOs directly."""
        return self.nests.get(0)

    @lazy
    def has_line_buffer(self) -> bool:
        """Returns whether a line buffer reads its first FIFO, and not its own steps."""
        return self.nest is not None and not self.nest.fold.tapped

    @property
    def lanes(self) -> int:
        """Returns the channels that leave per cycle."""
        return self.folds[-1].lanes

    @lazy
    def products(self) -> dict[int, Products]:
        """Returns the engines, by the index of their operation."""
        return {at: products_of(nest, self.family) for at, nest in self.nests.items()}

    @lazy
    def cell(self) -> Cell | None:
        """Returns the cell of the recurrence that opens it, if one does."""
        found = self.context.recurrence
        return found and Cell(*found, self.folds[0], self.family)

    @property
    def arrays(self) -> list[Products]:
        """Returns the engines of all its MAC arrays, a cell's included."""
        return list((self.cell or self).products.values())

    @lazy
    def positions(self) -> list[int]:
        """Returns the positions in a bundle as it reaches each operation, and as it leaves the stage."""
        along = self.context.positions_along(self.folds[0].positions, self.lanes)
        assert along, f"stage {self.stage.name!r} cannot carry the bundles of {self.folds[0]}"
        return along

    @property
    def jobs(self) -> int:
        """Returns the jobs in a frame."""
        return self.nest.jobs if self.nest else ceil_div(self.trace[0].length, self.folds[0].positions)

    @lazy
    def steps(self) -> int:
        """Returns the steps in a job."""
        return self.nest.step_count if self.nest else ceil_div(self.trace[0].channels, self.lanes)

    @lazy
    def rest(self) -> int:
        """Returns the idle cycles after each job that let a pointwise convolution, or a cell, keep up."""
        if self.cell and isinstance(loop := self.units[0], RecurrentUnit):
            return loop.period - self.steps
        spacing = self.nest.spacing if self.nest else 1
        further = (ceil_div(nest.step_count, spacing) for at, nest in self.nests.items() if at)
        return max([self.steps, *further]) - self.steps

    @lazy
    def cycles(self) -> int:
        """Returns its initiation interval, the fewest cycles from one frame to the next."""
        return max(self.jobs * (self.steps + self.rest), self.nest.cycles if self.nest else 0)

    @lazy
    def can_follow(self) -> bool:
        """Returns whether it can take each word as it comes, and so never has to wait.

        A window has to be causal for that: each word is then exactly one job.
        """
        context, nest = self.context, self.nest
        if (
            not (self.folds[0].wide or self.folds[0].tapped)
            or len(context.feeds) > 1
            or context.awaits_frame
            or self.steps + self.rest > 1
        ):
            return False
        if not nest:
            return self.trace[0].length % self.folds[0].positions == 0
        if nest.fold.tapped:
            return nest.jobs == nest.slots
        walk = nest.walk
        return (walk.count * nest.gathered, walk.stride, walk.pad_left) == (
            nest.codes.length,
            1,
            walk.span - 1,
        )

    @lazy
    def engines(self) -> set[Engine]:
        """Returns the engines that it uses."""
        return {fold.engine for fold in self.folds}

    @lazy
    def array_dsps(self) -> int:
        """Returns the DSP blocks of its MAC arrays, which leaves out those of gains."""
        return sum(products.dsps for products in self.arrays)

    @lazy
    def least_luts(self) -> int:
        """Returns a quick lower bound on its LUTs."""
        return sum(products.least_luts for products in self.arrays)

    @lazy
    def multipliers(self) -> int:
        """Returns the dense MACs that it can do per cycle."""
        return sum(products.nest.multipliers for products in self.arrays)

    @property
    def macs(self) -> int:
        """Returns the model's MACs that it does per frame."""
        return sum(macs_of(op, self.trace[0].length) for op in self.stage.ops)

    @lazy
    def units(self) -> tuple[Unit, ...]:
        """Returns its datapath, in order."""
        units: list[Unit] = []
        for index, op in enumerate(self.stage.ops):
            lanes = units[-1].lanes if units else self.folds[0].lanes
            shape = lanes, self.positions[index], self.products.get(index), self.folds[0].block_tables
            site = OpSite(self.context, index, self.family, *shape, self.cell)
            units.extend(units_for(op, site))
        return tuple(units)

    @lazy
    def memories(self) -> tuple[WeightMemory, ...]:
        """Returns the RAMs that hold its parameters, if those are loadable."""
        return tuple(memory for unit in self.units for memory in unit.memories)

    @lazy
    def jobs_at(self) -> tuple[Ints, ...]:
        """Returns the job behind each bundle that enters each unit, and at last behind each that leaves."""
        jobs = [np.arange(self.jobs)]
        for unit in self.units:
            jobs.append(unit.decimate(jobs[-1]))
        return tuple(jobs)
