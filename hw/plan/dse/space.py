"""Defines the design space of one program on one board, and turns its points into designs."""

from bisect import bisect_right
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property

from iqflow.common.integers import ceil_div
from iqflow.hw.family import Family
from iqflow.hw.plan.cost.model import design_cost
from iqflow.hw.plan.dse.candidates import AREA, Objective, StageCandidates
from iqflow.hw.plan.dse.partition import partition
from iqflow.hw.plan.dse.problem import Assignment, cost_of
from iqflow.hw.plan.pipeline.context import cut_program
from iqflow.hw.plan.pipeline.design import Design
from iqflow.hw.plan.pipeline.links import BYTES_PER_WORD
from iqflow.hw.plan.pipeline.schedule import transfers_per_frame
from iqflow.hw.plan.resources import Resources
from iqflow.quant.program import Program

_ROUTABLE = 0.8  # Of the LUTs: trading DSP blocks for logic stops there, as a fuller device is hard to route.
_LARGEST_GRAPH = 10_000  # LUTs. An adder graph's wires grow faster than its area, and then jam the router.
# A design with its buffers sized is taken to need at least this much of its nominal logic and block RAM.
LEAST_OF_NOMINAL = 0.9


class Method(Enum):
    """A method is the kind of search that found a design."""

    EXACT = "exact"  # Every stage's smallest candidate, which no limit forbids.
    HEURISTIC = "heuristic"  # The best mix of a few candidates for each stage, as a resource ran out.
    QIEO = "qieo"
    BEAM = "beam"

    @property
    def phrase(self) -> str:
        """Returns the words for it in a sentence."""
        words = {Method.EXACT: "an exact", Method.QIEO: "an evolutionary"}
        return f"{words.get(self, f'a {self.value}')} search"


@dataclass(frozen=True, eq=False)
class Solution:
    """A solution is a design that fits, with the candidates that it was assembled from."""

    design: Design
    assignment: Assignment
    method: Method
    stages: list[StageCandidates]
    trades_dsps: bool
    area: float  # Of the design, with its buffers sized.


@dataclass(eq=False)
class Incumbent:
    """The incumbent is the smallest solution so far that meets a latency. Its area prunes the searches."""

    latency: int | None = None
    takes_any: bool = False  # Whether the first will do.
    solution: Solution | None = None
    area: float = float("inf")

    def offer(self, solution: Solution | None) -> None:
        """Takes `solution` if it is in time and smaller."""
        if solution and solution.area < self.area and self.allows(solution.design.latency):
            self.solution, self.area = solution, 0 if self.takes_any else solution.area

    def allows(self, latency: float) -> bool:
        """Returns whether `latency` is within the limit."""
        return self.latency is None or latency <= self.latency


@dataclass(frozen=True, eq=False)
class DesignSpace:
    """The design space is every assignment of the stages' candidates."""

    program: Program
    family: Family
    stages: list[StageCandidates]
    limit: Resources | None  # Of one device.
    leaves_room: bool = False  # Whether `limit` already leaves the router its room.
    _designs: dict[object, Design] = field(default_factory=dict)
    _solutions: dict[object, Solution | None] = field(default_factory=dict)

    @property
    def scale(self) -> Resources:
        """Returns the device that areas are shares of."""
        return self.stages[0].device

    @property
    def can_trade_dsps(self) -> bool:
        """Returns whether there are DSP blocks that can run out."""
        return self.limit is not None and self.family.packs

    def limit_for(self, *, trades_dsps: bool) -> Resources | None:
        """Returns what a design may take of one device."""
        if self.limit and trades_dsps and not self.leaves_room:
            return replace(self.limit, lut=int(self.limit.lut * _ROUTABLE))
        return self.limit

    @cached_property
    def intervals(self) -> list[int]:
        """Returns the initiation intervals that some stage has, ascending from the least possible."""
        cycles = [stage.intervals for stage in self.stages]
        least = max(len(self.program.classes), *map(min, cycles))
        return sorted({least, *(count for each in cycles for count in each if count > least)})

    @property
    def slowest(self) -> int:
        """Returns the interval beyond which a longer one changes nothing."""
        return max(self.intervals[-1], self._thresholds[-1])

    def threshold_below(self, interval: int) -> int:
        """Returns the least interval with the same input port and the same plans allowed as `interval`."""
        return self._thresholds[bisect_right(self._thresholds, interval) - 1]

    def input_bytes(self, interval: int) -> int:
        """Returns the input port's width: one word, unless the rate asks for more."""
        words = ceil_div(transfers_per_frame(self.program.input, BYTES_PER_WORD), interval)
        return BYTES_PER_WORD << (words - 1).bit_length()

    def smallest(self, interval: int, objective: Objective = AREA) -> Assignment | None:
        """Returns each stage's smallest candidate, as limits aside the stages do not interact."""
        assignment = []
        for stage in self.stages:
            if (candidate := stage.smallest(interval, objective)) is None:
                return None
            assignment.append(candidate)
        return tuple(assignment)

    def least_area(self, assignment: Assignment) -> float:
        """Returns a lower bound on the area of the assignment's design."""
        return Objective(logic=LEAST_OF_NOMINAL, bram=LEAST_OF_NOMINAL).area(cost_of(assignment), self.scale)

    def assemble(self, assignment: Assignment, input_bytes: int) -> Design:
        """Returns the assignment's design, on one device."""
        plans = tuple(plan for candidate in assignment for plan in candidate.plans)
        if (key := (plans, input_bytes)) not in self._designs:
            if len(plans) == len(assignment):
                self._designs[key] = Design(self.program, plans, input_bytes)
            else:
                program = cut_program(self.program, [candidate.cuts for candidate in assignment])
                self._designs[key] = Design.of(program, [it.folds for it in plans], self.family, input_bytes)
        return self._designs[key]

    def realize(
        self, assignment: Assignment, interval: int, devices: int, method: Method, *, trades_dsps: bool
    ) -> Solution | None:
        """Returns the assignment with its buffers sized and on at most `devices`, or None if it overflows."""
        whole = self.assemble(assignment, self.input_bytes(interval))
        if (key := (whole, devices, method, trades_dsps)) not in self._solutions:
            limit = self.limit_for(trades_dsps=trades_dsps)
            design = partition(whole, limit, devices) if limit else whole
            self._solutions[key] = None
            if design and not (self.leaves_room and _is_congested(design)):
                area = design_cost(design).area(self.scale)
                self._solutions[key] = Solution(design, assignment, method, self.stages, trades_dsps, area)
        return self._solutions[key]

    @cached_property
    def _thresholds(self) -> list[int]:
        words = transfers_per_frame(self.program.input, BYTES_PER_WORD)
        ports = (ceil_div(words, 1 << doublings) for doublings in range(words.bit_length() + 1))
        stages = (threshold for stage in self.stages for threshold in stage.thresholds)
        return sorted({self.program.input.length + 1, *ports, *stages})


def _is_congested(design: Design) -> bool:
    return any(each.graph_luts > _LARGEST_GRAPH for plan in design.plans for each in plan.products.values())
