"""Finds the designs that are made for a rate alone: one for each interval and number of devices.

That design is the first of these that fits:

1. Each stage's smallest candidate.
2. The smallest mix of the candidates that are smallest when one resource or another is weighted heavily.
   This is a Lagrangian relaxation of the limits, whose points the dynamic program then combines.
3. The same, with DSP blocks traded for logic. Below one sample per clock it takes the least logic that
   lets the DSP blocks suffice. From there on, where most weights are constants, it takes the least area.
   If that nearly fills the router's room, it moves all that it can into DSP blocks and block RAM.

Steps 2 and 3 are heuristics, and sizing the buffers changes every cost a little. So the design for a
shorter interval may be smaller, or fit where this one does not, and `scan` looks at those too.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from iqflow.hw.plan.cost.model import part_costs
from iqflow.hw.plan.dse.candidates import Candidate, Objective
from iqflow.hw.plan.dse.dp import TooLargeError, solve_exactly
from iqflow.hw.plan.dse.problem import Assignment, Occupancy, Problem, cost_of
from iqflow.hw.plan.dse.qieo import evolve
from iqflow.hw.plan.dse.space import LEAST_OF_NOMINAL, DesignSpace, Incumbent, Method, Solution
from iqflow.hw.plan.resources import Resources

# Effort is counted in steps, not in seconds, so that the same request gives the same design.
_EXACT_BUDGET = 500
_QIEO_GENERATIONS = 100
_MOST_ROUNDS = 4
_NEARLY_FULL = 0.85

LEAST_LOGIC = Objective(dsp=1 / 64, trades_dsps=True)
_LEAST_AREA = Objective(trades_dsps=True)
_IN_HARD_BLOCKS = Objective(dsp=1 / 64, bram=1 / 64, trades_dsps=True)
_IN_DSP_BLOCKS = Objective(dsp=64), Objective(), Objective(bram=4), Objective(bram=64), Objective(logic=64)
_WITH_LOGIC = (
    *(Objective(dsp=weight, trades_dsps=True) for weight in (1, 1 / 4, 4, 1 / 16, 1 / 64, 64)),
    *(Objective(dsp=weight, bram=16, trades_dsps=True) for weight in (1 / 64, 4)),
    _IN_HARD_BLOCKS,
)
_LOGIC_ALONE = Objective(dsp=0, bram=0)


class _Findings(NamedTuple):
    """This is what one interval gave, and how far down the shorter ones would give the same."""

    solution: Solution | None
    least_interval: int


class RateSearch:
    """This searches one design space for rates, and remembers what it found."""

    def __init__(self, space: DesignSpace) -> None:
        self._space = space
        self._mixes: dict[object, tuple[Assignment, Method] | None] = {}

    def at(self, interval: int, devices: int, *, may_trade: bool) -> Solution | None:
        """Returns the design that is made for `interval` on `devices`, or None if none fits."""
        return self._outcome(interval, devices, may_trade, float("inf")).solution

    def scan(self, interval: int, devices: int, best: Incumbent, *, may_trade: bool) -> None:
        """Offers `best` each design for `interval` or a shorter one, on up to `devices`, that may beat it."""
        for count in range(1, devices + 1):
            if (floor := least_area_on(count)) < best.area:
                self._scan(interval, count, floor, best, may_trade)

    def _scan(self, interval: int, devices: int, floor: float, best: Incumbent, may_trade: bool) -> None:
        space = self._space
        while best.area and (smallest := self._smallest(interval)):
            # Going faster takes more logic, and so does trading DSP blocks for it.
            if LEAST_OF_NOMINAL * _LOGIC_ALONE.area(cost_of(smallest), space.scale) >= best.area:
                return
            if space.least_area(smallest) >= best.area:
                # Down to a threshold the area only grows, until something runs out.
                faster = max(interval // 2, space.threshold_below(interval), space.intervals[0])
                if self._has_room_to_spare(self._smallest(faster)):
                    interval = faster - 1
                    continue
                # Nothing faster is smaller than the smallest with every engine allowed.
                unlimited = space.smallest(interval, _LEAST_AREA)
                if unlimited and space.least_area(unlimited) >= best.area:
                    return
            solution, least = self._outcome(interval, devices, may_trade, best.area)
            best.offer(solution if solution and solution.area >= floor else None)
            interval = least - 1

    def _smallest(self, interval: int) -> Assignment | None:
        return self._space.smallest(interval) if interval >= self._space.intervals[0] else None

    def _has_room_to_spare(self, assignment: Assignment | None) -> bool:
        limit = self._space.limit
        return limit is None or bool(assignment and (cost_of(assignment) * 5).fits(limit * 4))

    def _outcome(self, interval: int, devices: int, may_trade: bool, bound: float) -> _Findings:
        """Returns the design for `interval`. One that cannot be under `bound` in area may be left out."""
        space, smallest = self._space, self._smallest(interval)
        if smallest is None:
            return _Findings(None, 0)
        # Where nothing can fit, nothing faster can either, short of a threshold.
        least = space.threshold_below(interval)
        if space.limit is None or cost_of(smallest).dsp <= space.limit.dsp * devices:
            least = max(least, _cycles(smallest))
            if solution := space.realize(smallest, interval, devices, Method.EXACT, trades_dsps=False):
                return _Findings(solution, least)
        for trades_dsps in (False, True) if may_trade and space.can_trade_dsps else (False,):
            if relaxed := self._relaxations(interval, devices, trades_dsps):
                least = max(least, *map(_cycles, relaxed))
                is_folded = interval > space.program.input.length
                objective = LEAST_LOGIC if trades_dsps and is_folded else _LEAST_AREA
                fit = partial(self._fit, relaxed, interval, devices, trades_dsps=trades_dsps)
                if solution := fit(bound, objective):
                    if trades_dsps and self._is_nearly_full(solution):
                        solution = fit(float("inf"), _IN_HARD_BLOCKS) or solution
                    return _Findings(solution, least)
        return _Findings(None, least)

    def _is_nearly_full(self, solution: Solution) -> bool:
        room = self._space.limit if self._space.leaves_room else None
        costs = part_costs(solution.design)
        return bool(room and any(max(it.lut / room.lut, it.ff / room.ff) > _NEARLY_FULL for it in costs))

    def _relaxations(self, interval: int, devices: int, trades_dsps: bool) -> list[Assignment]:
        """Returns the smallest assignment under each weighting, or none if one shows that nothing fits."""
        space, found = self._space, []
        limit = space.limit_for(trades_dsps=trades_dsps)
        assert limit
        for objective in _WITH_LOGIC if trades_dsps else _IN_DSP_BLOCKS:
            assignment = space.smallest(interval, objective._replace(limit=limit))
            room = objective.area(limit * devices, space.scale)
            if assignment is None or objective.area(cost_of(assignment), space.scale) > room:
                return []
            found.append(assignment)
        return found

    def _fit(
        self,
        relaxed: list[Assignment],
        interval: int,
        devices: int,
        bound: float,
        objective: Objective,
        *,
        trades_dsps: bool,
    ) -> Solution | None:
        """Returns the best mix of `relaxed` that still fits once its buffers are sized."""
        space = self._space
        candidates = [_distinct(column, objective, space.scale) for column in zip(*relaxed, strict=True)]
        limit = space.limit_for(trades_dsps=trades_dsps)
        assert limit
        problem = Problem(space.program, candidates, space.input_bytes(interval), limit, None, devices)
        for _ in range(_MOST_ROUNDS):
            if (found := self._best_mix(problem, objective)) is None:
                return None
            assignment, method = found
            if trades_dsps and space.least_area(assignment) >= bound:
                return None
            if solution := space.realize(assignment, interval, devices, method, trades_dsps=trades_dsps):
                return solution
            problem = replace(problem, limit=self._tightened(problem, assignment, limit))
        return None

    def _best_mix(self, problem: Problem, objective: Objective) -> tuple[Assignment, Method] | None:
        plans = tuple(tuple(it.plans for it in stage) for stage in problem.candidates)
        if (key := (plans, objective, problem.limit, problem.devices)) not in self._mixes:
            try:
                found, method = solve_exactly(problem, _EXACT_BUDGET), Method.HEURISTIC
            except TooLargeError:
                found, method = evolve(problem, generations=_QIEO_GENERATIONS), Method.QIEO
            self._mixes[key] = (found, method) if found else None
        return self._mixes[key]

    def _tightened(self, problem: Problem, assignment: Assignment, limit: Resources) -> Resources:
        """Returns the problem's limit, less what the sized design takes beyond it on the fullest device."""
        assert problem.limit
        occupancy, nominal, splits = Occupancy(), {}, []
        for index, cost in enumerate(cost for candidate in assignment for cost in candidate.costs):
            occupancy = problem.place(occupancy, Candidate((), (), (cost,), 0))
            splits += [index] if index and occupancy.closed not in nominal else []
            nominal[occupancy.closed] = occupancy.used
        design = replace(self._space.assemble(assignment, problem.input_bytes), splits=tuple(splits))
        amounts = list(problem.limit.amounts)
        for planned, sized in zip(nominal.values(), part_costs(design), strict=True):
            for at, there in enumerate(limit.amounts):
                if (excess := sized.amounts[at] - there) > 0:
                    amounts[at] = min(amounts[at], planned.amounts[at] - excess)
        return Resources(*amounts)


def least_area_on(devices: int) -> float:
    """Returns a lower bound on the area of a design that needs so many: two neighbours would overfill one."""
    return 0.75 * (devices // 2)


def _cycles(assignment: Assignment) -> int:
    return max(candidate.cycles for candidate in assignment)


def _distinct(candidates: tuple[Candidate, ...], objective: Objective, scale: Resources) -> list[Candidate]:
    """Returns each candidate once, with the objective for its area, the smallest first."""
    weighted = {it.plans: replace(it, area=objective.area(it.cost, scale)) for it in candidates}
    return sorted(weighted.values(), key=lambda it: it.area)
