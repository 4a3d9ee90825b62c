"""Turns a user's rate and latency into a design, or into the reason why there is none."""

import math
from dataclasses import dataclass
from fractions import Fraction

from iqflow.common.errors import InputError
from iqflow.common.units import parse_latency, parse_rate
from iqflow.hw.plan.cost.model import design_cost
from iqflow.hw.plan.dse.solver import Solver
from iqflow.hw.plan.dse.space import Solution
from iqflow.hw.plan.pipeline.design import Design

_UNLIMITED_RATE = Fraction(1, 16)  # The default where no device sets a limit.
_NEARLY_FULL = 0.7
# A design that is clearly smaller routes at a clock that makes up for a few more cycles.
_NEARLY_AS_FAST, _CLEARLY_SMALLER = 1.04, 0.9


@dataclass(frozen=True)
class Request:
    """A request is the rate and the latency that a user asks for, in cycles."""

    rate: Fraction | None = None  # The least, in samples per clock.
    latency: int | None = None  # The most, in cycles.
    fastest: bool = False

    @classmethod
    def parse(cls, rate: str | float | None, latency: str | None, clock_mhz: float) -> "Request":
        """Returns the request in two flags' texts. Seconds become cycles at `clock_mhz`."""
        if not 0 < clock_mhz < math.inf:
            raise InputError(
                f"a clock of {clock_mhz} MHz is not possible; give a positive number such as 100"
            )
        hertz = Fraction(str(clock_mhz)) * 10**6
        least = None if rate is None else parse_rate(rate)
        most = None if latency is None else parse_latency(latency).cycles(hertz)
        return cls(least.per_clock(hertz) if least else None, most, fastest=rate is not None and not least)

    def is_met_by(self, design: Design) -> bool:
        """Returns whether `design` is fast enough in both."""
        is_fast = self.rate is None or design.interval * self.rate <= design.program.input.length
        return is_fast and (self.latency is None or design.latency <= self.latency)


def choose(solver: Solver, request: Request, device: str) -> Solution:
    """Returns the smallest design that meets the request, or raises InputError with one that works.

    `device` names the limit in messages.
    """
    if solution := find(solver, request):
        return solution
    raise InputError(_why_not(solver, request, _interval_for(solver, request), device))


def find(solver: Solver, request: Request) -> Solution | None:
    """Returns the smallest design that meets the request, if there is one."""
    if request == Request() and solver.limit:
        in_dsp_blocks = solver.least_interval(solver.program.input.length, may_trade=False)
        if in_dsp_blocks and (solution := solver.solve(in_dsp_blocks, may_trade=False)):
            return solution
    fastest = solver.solve(interval := _interval_for(solver, request), request.latency)
    if fastest and request.fastest:
        near = solver.solve(int(interval * _NEARLY_AS_FAST), request.latency)
        return near if near and near.area < _CLEARLY_SMALLER * fastest.area else fastest
    return fastest


def _interval_for(solver: Solver, request: Request) -> int:
    samples, slowest = solver.program.input.length, solver.space.slowest
    if request.rate is not None:
        return math.floor(samples / request.rate)
    if request.fastest:
        return solver.least_interval(1, request.latency) or slowest
    return slowest if solver.limit else max(int(samples / _UNLIMITED_RATE), solver.intervals[0])


def _why_not(solver: Solver, request: Request, interval: int, device: str) -> str:
    if (works := solver.least_interval(interval)) is None:
        shortage = _shortage(solver, solver.smallest(solver.space.slowest), device)
        return (
            f"the model fits at no rate: {shortage}; choose a larger board, more --devices, or --board none"
        )
    latency = None
    if not solver.solve(works, request.latency):
        latency = solver.least_latency(works)
    if works > interval:
        if interval >= solver.intervals[0]:
            cause = f"{_shortage(solver, solver.smallest(interval), device)}; choose more room or"
        elif solver.intervals[0] == len(solver.program.classes):
            cause = "the output port sends one logit per cycle; choose"
        else:
            slow = max(solver.space.stages, key=lambda stage: min(stage.intervals))
            cause = f"{slow.context.stage.name} takes {solver.intervals[0]:,} cycles a frame or more; choose"
            if slow.context.recurrence:
                length = slow.context.trace[0].length
                cause = (
                    f"the loop of {slow.context.stage.name} bounds it, as each of its {length:,} positions "
                    f"waits {solver.intervals[0] // length} cycles or more for the state of the one before; "
                    "pool ahead of that layer, or choose"
                )
        return (
            f"a rate of {request.rate} samples per clock is out of reach: {cause} "
            f"the fastest that works, --rate {Fraction(solver.program.input.length, works)}"
        ) + (f" --latency {latency}cycles" if latency else "")
    soonest = solver.solve(interval, latency)
    assert soonest
    cause = "the search finds no shallower pipeline"
    if solver.room:
        share, resource = design_cost(soonest.design).fullest(solver.room)
        cause = f"the {resource} of {device} run out" if share > _NEARLY_FULL else cause
    return (
        f"a latency of {request.latency} cycles is out of reach, as {cause}; the least that the planner "
        f"finds is --latency {latency}cycles, with {soonest.design.multipliers:,} multipliers"
    )


def _shortage(solver: Solver, design: Design, device: str) -> str:
    assert solver.room
    if excess := design_cost(design).excess(solver.room):
        in_logic = ", and logic cannot make up for them" * any("DSPs" in phrase for phrase in excess)
        return f"it takes about {' and '.join(excess)} on {device}{in_logic}"
    return f"its stages cannot be shared out so that each {device} has room"
