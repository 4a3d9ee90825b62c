"""Turns a user's build options into a design, for all the commands that need one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from iqflow.boards.board import Board
from iqflow.boards.catalog import find_board
from iqflow.common.errors import InputError
from iqflow.common.progress import log
from iqflow.hw.plan.cost.model import design_cost
from iqflow.hw.plan.dse.baseline import overlapped, unfused
from iqflow.hw.plan.dse.candidates import CostModel
from iqflow.hw.plan.dse.constraints import Request, choose, find
from iqflow.hw.plan.dse.pins import parse_pins
from iqflow.hw.plan.dse.solver import Solver, estimated
from iqflow.hw.plan.dse.space import Solution
from iqflow.quant.program import Program


@dataclass(frozen=True)
class Goal:
    """These are the checked options from which `build`, `plan`, `tune` and `search` plan a design."""

    board: Board
    clock_mhz: float
    request: Request
    pins: tuple[str, ...] = ()
    devices: int = 1
    fuse: bool = True
    overlap: bool = False  # Without `fuse`: the overlapped baseline, not the serial one.
    registers: bool = False

    @classmethod
    def parse(
        cls,
        board: str,
        rate: str | float | None = None,
        latency: str | None = None,
        clock: float | None = None,
        pins: Sequence[str] = (),
        devices: int = 1,
        fuse: bool = True,
        overlap: bool = False,
        registers: bool = False,
    ) -> "Goal":
        """Returns the options that a command's arguments give, or raises InputError."""
        target = find_board(board)
        if devices < 1 or (devices > 1 and not (target.limit and fuse)):
            raise InputError(
                f"cannot plan for {devices} devices; give 1, or more for a fused design on a board"
            )
        if overlap and fuse:
            raise InputError("--overlap chooses between the unfused baselines; give --no-fuse with it")
        if registers and (devices > 1 or not fuse):
            raise InputError(
                "--loadable and --registers are for a fused core on one device; "
                "leave --devices and --no-fuse out"
            )
        clock_mhz = target.clock_mhz if clock is None else clock
        texts = (pins,) if isinstance(pins, str) else tuple(pins)
        return cls(
            target,
            clock_mhz,
            Request.parse(rate, latency, clock_mhz),
            texts,
            devices,
            fuse,
            overlap,
            registers,
        )


@dataclass(frozen=True, eq=False)
class Planner:
    """A planner finds the design for one program and one set of options, and keeps its solver for reuse."""

    program: Program
    options: Goal
    cost_model: CostModel = estimated

    @property
    def solver(self) -> Solver:
        """Returns the solver that found the design, for this program on this board."""
        return self._answer[0]

    @cached_property
    def _whole_part(self) -> Solver:
        board = self.options.board
        pins = parse_pins(self.options.pins, self.program, board.family)
        return Solver.of(
            self.program,
            board.family,
            board.limit,
            devices=self.options.devices,
            pins=pins,
            cost_model=self.cost_model,
        )

    @cached_property
    def _routable(self) -> Solver:
        board = self.options.board
        return (
            self._whole_part.within(board.room)
            if board.room and board.room != board.limit
            else self._whole_part
        )

    @property
    def fused(self) -> tuple[Request, Solution]:
        """Returns the request that was followed, and the fused design for it.

        Asked nothing, it follows the model's own recommendation, if the model has one that works here.
        """
        return self._answer[1:]

    @cached_property
    def _answer(self) -> tuple[Solver, Request, Solution]:
        options, metadata, request = self.options, self.program.metadata, self.options.request
        # A model's latency was chosen for its own weights, and a loadable core would pay dearly for it.
        advice = metadata.get("rate"), None if self.program.is_loadable else metadata.get("latency")
        if request == Request() and any(advice):
            with suppress(InputError):
                if answer := self._found(Request.parse(*advice, options.clock_mhz)):
                    return answer
            log.warning("the model's own rate and latency cannot be met here, so they are ignored")
        if answer := self._found(request):
            return answer
        # The advice in a refusal is for a design that routes, if there is any.
        solver = self._routable if find(self._routable, Request(fastest=True)) else self._whole_part
        return solver, request, choose(solver, request, options.board.name)

    def _found(self, request: Request) -> tuple[Solver, Request, Solution] | None:
        """Returns a design that leaves the router its room, or else with a warning one that only fits."""
        if solution := find(self._routable, request):
            return self._routable, request, solution
        if self._routable is self._whole_part or not (solution := find(self._whole_part, request)):
            return None
        log.warning(
            "this design crowds %s so much that it may not route; "
            "--rate max gives the fastest that leaves room",
            self.options.board.name,
        )
        return self._whole_part, request, solution

    @cached_property
    def solution(self) -> Solution:
        """Returns the design to build: the fused one, or the baseline that is made from it."""
        options, (_, solution) = self.options, self.fused
        if options.fuse:
            return (
                replace(solution, design=replace(solution.design, registers=True))
                if options.registers
                else solution
            )
        baseline = (overlapped if options.overlap else unfused)(solution.design)
        if options.board.limit and (excess := design_cost(baseline).excess(options.board.limit)):
            log.warning(
                "the unfused baseline does not fit %s: it takes about %s",
                options.board.name,
                " and ".join(excess),
            )
        return replace(solution, design=baseline)
