"""Chooses the smallest design that keeps to an interval, a latency and a device."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from iqflow.hw.family import Family
from iqflow.hw.plan.cost import design_cost, stage_cost
from iqflow.hw.plan.design import Design, latency_of, least_interval
from iqflow.hw.plan.link import BYTES_PER_WORD, links_into
from iqflow.hw.plan.options import stage_options
from iqflow.hw.plan.resources import Resources
from iqflow.hw.plan.stage import StagePlan
from iqflow.hw.plan.sweep import ceil_div
from iqflow.hw.plan.timing import Emission, time_input, time_stage
from iqflow.quant.program import Program

Item = TypeVar("Item")

# Prices DSPs and block RAM against logic where there is no device to take shares of.
_TYPICAL_DEVICE = Resources(lut=200_000, ff=400_000, dsp=1_000, bram=600)
_MOST_OPTIONS = 12
_MOST_LABELS = 48


@dataclass(frozen=True, eq=False)
class Option:
    plan: StagePlan
    cost: Resources
    area: float


@dataclass(frozen=True, eq=False)
class _Label:
    """The first stages of a design, with the streams that later ones have yet to read."""

    plans: tuple[StagePlan, ...]
    cost: Resources
    area: float
    streams: dict[int, Emission]

    @property
    def finish(self) -> int:
        return sum(int(stream.times[-1, -1]) for stream in self.streams.values())


class Solver:
    def __init__(self, program: Program, family: Family, limit: Resources | None) -> None:
        self.program, self.limit = program, limit
        self._device = limit or _TYPICAL_DEVICE
        self.options = [
            sorted(map(self._priced, stage_options(program, index, family)), key=lambda option: option.area)
            for index in range(len(program.stages))
        ]

    @property
    def intervals(self) -> list[int]:
        """Those at which the smallest design may change, ascending. The first is the least possible."""
        least = max(len(self.program.classes), *(min(o.plan.cycles for o in each) for each in self.options))
        cycles = {option.plan.cycles for each in self.options for option in each}
        return sorted({least, *(count for count in cycles if count > least)})

    def fits(self, design: Design) -> bool:
        return design_cost(design).fits(self.limit)

    def smallest(self, interval: int) -> Design:
        """For rate alone the stages do not interact: each takes its smallest option that keeps up."""
        plans = (next(o.plan for o in options if o.plan.cycles <= interval) for options in self.options)
        return Design(tuple(plans), self._input_bytes(interval))

    def fastest(self, least: int) -> Design | None:
        """The fastest design that fits, and that needs to be no faster than the interval `least`."""
        least = max(least, self.intervals[0])
        intervals = [least, *(interval for interval in self.intervals if interval > least)]
        first = bisect_left(intervals, True, key=lambda interval: self.fits(self.smallest(interval)))
        return self.smallest(intervals[first]) if first < len(intervals) else None

    def soonest(self, interval: int, latency: int) -> Design:
        """The smallest design that fits and meets both figures, or else the one nearest in latency."""
        best = self.smallest(interval)
        pace = best.interval
        while best.latency > latency:
            designs = [design for design in self.front(pace, best.input_bytes) if self.fits(design)]
            met = next((design for design in designs if design.latency <= latency), None)
            best = met or min([best, *designs], key=lambda design: design.latency)
            # A design that is faster than the pace it was found at has its input come faster too.
            faster = [design.interval for design in designs if design.interval < pace]
            if not faster:
                break
            pace = min(max(faster), pace * 3 // 4)
            if pace < max(self.intervals[0], least_interval(self.program, best.input_bytes)):
                break
        return best

    def front(self, pace: int, input_bytes: int) -> list[Design]:
        """Designs of growing area and falling latency, by dynamic programming over the stages.

        Each partial design carries the exact times of its streams, so what one stage's bursts cost the
        next is counted.
        """
        program = self.program
        labels = [_Label((), Resources(), 0, {0: time_input(program.input, input_bytes, pace)})]
        for options in self.options:
            able = [option for option in options if option.plan.cycles <= pace]
            promising = {
                label.plans[-1] for label in _best(self._extend(labels[:1], able, pace), _MOST_OPTIONS)
            }
            chosen = [option for option in able if option.plan in promising]
            labels = _best(self._extend(labels, chosen, pace), _MOST_LABELS)
        ranked = _pareto(labels, lambda label: latency_of(program, label.streams, input_bytes, pace))
        return [Design(label.plans, input_bytes) for label in ranked]

    def _extend(self, labels: list[_Label], options: list[Option], pace: int) -> Iterator[_Label]:
        for option in options:
            plan = option.plan
            live = {s.stream for stage in self.program.stages[plan.index + 1 :] for s in stage.sources}
            links = {}
            for label in labels:
                if not (cost := label.cost + option.cost).fits(self.limit):
                    continue
                lanes = {source.stream: label.streams[source.stream].lanes for source in plan.stage.sources}
                if (key := tuple(lanes.values())) not in links:
                    links[key] = links_into(plan, lanes, pace)
                streams = {index: stream for index, stream in label.streams.items() if index in live}
                streams[plan.index + 1] = time_stage(plan, links[key], label.streams, pace).out
                yield _Label((*label.plans, plan), cost, label.area + option.area, streams)

    def _priced(self, plan: StagePlan) -> Option:
        cost = stage_cost(plan)
        return Option(plan, cost, cost.area(self._device))

    def _input_bytes(self, interval: int) -> int:
        """One word, unless the rate asks for more."""
        source = self.program.input
        words = ceil_div(source.channels * source.length, BYTES_PER_WORD * interval)
        return BYTES_PER_WORD << (words - 1).bit_length()


def _pareto(labels: Iterable[_Label], time: Callable[[_Label], int]) -> list[_Label]:
    front: list[_Label] = []
    for label in sorted(labels, key=lambda label: (label.area, time(label))):
        if not front or time(label) < time(front[-1]):
            front.append(label)
    return front


def _best(labels: Iterable[_Label], most: int) -> list[_Label]:
    """The front of area against finishing time, thinned evenly if it is long."""
    front = _pareto(labels, lambda label: label.finish)
    return [
        front[index] for index in np.unique(np.linspace(0, len(front) - 1, most).round().astype(int)) if front
    ]
