"""One stage at a chosen parallelism: its datapath and the cycles that it is busy."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from iqflow.hw.family import Family
from iqflow.hw.plan.block import Block
from iqflow.hw.plan.sweep import Fold, Sweep, ceil_div
from iqflow.hw.plan.units import (
    AddUnit,
    ArrayUnit,
    Gain,
    GainKind,
    ReplayUnit,
    RunningUnit,
    ScaleUnit,
    SearchUnit,
    Unit,
)
from iqflow.quant.codes import Codes, Ints
from iqflow.quant.ops import Add, Affine, Conv, Op, Pool, Reduction, Requantize, Reweight, Window
from iqflow.quant.program import Stage

MOST_SEARCH_LEVELS = 4  # Up to this many bits, thresholds are cheaper than a multiplier.


def sweep_of(block: Block, at: int, fold: Fold) -> Sweep:
    op = block.stage.ops[at]
    assert isinstance(op, Conv | Pool)
    may_slice = isinstance(op, Conv) and len(block.swept) == 1
    return Sweep(op, block.trace[at], fold, may_slice, block.awaits_frame)


@dataclass(frozen=True, eq=False)
class StagePlan:
    block: Block
    folds: tuple[Fold, ...]
    family: Family

    @property
    def stage(self) -> Stage:
        return self.block.stage

    @property
    def trace(self) -> tuple[Codes, ...]:
        return self.block.trace

    @cached_property
    def sweeps(self) -> dict[int, Sweep]:
        """By the index of their operation."""
        return {
            at: sweep_of(self.block, at, fold) for at, fold in zip(self.block.swept, self.folds, strict=False)
        }

    @property
    def sweep(self) -> Sweep | None:
        """That of the line buffer. Without one, the stage reads its inputs straight from their FIFOs."""
        return self.sweeps.get(0)

    @property
    def lanes(self) -> int:
        return self.folds[-1].lanes

    @property
    def jobs(self) -> int:
        return self.sweep.window.count if self.sweep else self.trace[0].length

    @property
    def steps(self) -> int:
        return self.sweep.step_count if self.sweep else ceil_div(self.trace[0].channels, self.lanes)

    @cached_property
    def rest(self) -> int:
        """Idle cycles after each job, so that a pointwise convolution further down keeps up."""
        return max([self.steps, *(sweep.step_count for sweep in self.sweeps.values())]) - self.steps

    @cached_property
    def cycles(self) -> int:
        """The least interval that it allows."""
        filling = self.sweep.rows * self.trace[0].length if self.sweep else 0
        return max(self.jobs * (self.steps + self.rest), filling)

    @property
    def multipliers(self) -> int:
        return sum(s.fold.outputs * s.terms for s in self.sweeps.values() if isinstance(s.op, Conv))

    @property
    def macs(self) -> int:
        return sum(op.macs for op in self.stage.ops if isinstance(op, Conv) and not op.moves_only)

    @cached_property
    def units(self) -> tuple[Unit, ...]:
        units: list[Unit] = []
        lanes = self.folds[0].lanes
        for index, op in enumerate(self.stage.ops):
            codes, out = self.trace[index : index + 2]
            if sweep := self.sweeps.get(index):
                if index:
                    units.append(ReplayUnit(codes, codes, lanes, sweep))
                units.extend(self._array(sweep, out))
                lanes = sweep.fold.lanes
            else:
                units.append(self._inline(op, codes, out, lanes))
        return tuple(units)

    @cached_property
    def jobs_at(self) -> tuple[Ints, ...]:
        """The job behind each position that enters each unit, and at last behind each that leaves."""
        jobs = [np.arange(self.jobs)]
        for unit in self.units:
            jobs.append(jobs[-1][unit.closing] if isinstance(unit, RunningUnit) else jobs[-1])
        return tuple(jobs)

    def _array(self, sweep: Sweep, out: Codes) -> Iterator[Unit]:
        # A slice's sum may wrap around in the total's width, and the total still comes out right.
        sums = Codes(sweep.window.count, out.low, out.high)
        yield ArrayUnit(sweep.codes, sums, sweep.fold.lanes, sweep, self.family)
        if sweep.is_sliced:
            yield RunningUnit(sums, out, sweep.fold.lanes, Reduction.SUM, Window(1, sums.length))

    def _inline(self, op: Op, codes: Codes, out: Codes, lanes: int) -> Unit:
        match op:
            case Pool():
                return RunningUnit(codes, out, lanes, op.reduction, op.window)
            case Requantize():
                search = SearchUnit(codes, out, lanes, op)
                if op.scaling is None:
                    return search
                gain = Gain(codes, op.scaling.gain, self.family)
                if gain.kind is GainKind.MULTIPLIER and search.levels <= MOST_SEARCH_LEVELS:
                    return search
                return ScaleUnit(codes, out, lanes, gain, op.scaling.offset, op.scaling)
            case Affine():
                return ScaleUnit(codes, out, lanes, Gain(codes, op.gain, self.family), op.offset)
            case Reweight():
                gain = Gain(codes, op.gains, self.family, by_position=True)
                return ScaleUnit(codes, out, lanes, gain, np.zeros(codes.channels, np.int64))
            case Add():
                other = Gain(self.block.feed_of(op).codes, op.other_gain, self.family)
                return AddUnit(codes, out, lanes, op, Gain(codes, op.gain, self.family), other)
        raise ValueError(f"stage {self.stage.name!r} has no fold for one of its convolutions")
