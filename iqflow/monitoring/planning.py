"""Sizes a whole monitor for a number of signals, a rate and a board."""

from dataclasses import replace
from fractions import Fraction

from iqflow.common.errors import InputError
from iqflow.common.progress import log
from iqflow.flow.planning import Goal
from iqflow.hw.plan.dse.pins import parse_pins
from iqflow.hw.plan.dse.solver import Solver
from iqflow.hw.plan.monitor.design import MonitorPlan, ReceiverPlan
from iqflow.monitoring.classifier import DEFAULT_SIGNALS, SLOT_BLOCKS, check_signals, monitor_spec
from iqflow.quant.monitor.spec import MOST_SLOT_BLOCKS
from iqflow.quant.program import Program

_USUAL_RATE = Fraction(1, 2)
_SLOWEST_RATE = Fraction(1, 4096)  # A slower radio just leaves gaps.
_RATES = tuple(Fraction(1, 1 << octave) for octave in range(7))
_SLOTS = tuple(SLOT_BLOCKS << octave for octave in range((MOST_SLOT_BLOCKS // SLOT_BLOCKS).bit_length()))
_MULTIPLIER_BITS = 18


def signals_to_follow(
    monitor: bool, signals: int | None, split_host: bool, unknown: float | None = None
) -> int | None:
    """Returns how many signals a command's options ask a monitor for, or None if they ask for no monitor."""
    if not monitor:
        for flag, value in ("--signals", signals), ("--unknown", unknown):
            if value is not None:
                raise InputError(f"{flag} is for a spectrum monitor; give --monitor too, or leave it out")
        return None
    if split_host:
        raise InputError(
            "a monitor has no host beside it; leave --split-host out, and give a model that fits whole"
        )
    return check_signals(DEFAULT_SIGNALS if signals is None else signals)


def plan_monitor(program: Program, goal: Goal, signals: int, unknown: float | None = None) -> MonitorPlan:
    """Returns the smallest monitor for the goal's rate, or raises InputError with one that works.

    Without a rate it is the fastest that fits, up to 1/2. Where the board has no room for a classifier that
    takes a frame in every `SLOT_BLOCKS` blocks, it gets a slower one.
    """
    _check(goal)
    request = goal.request
    fastest = Fraction(1) if request.fastest else _USUAL_RATE
    rates = (
        [max(request.rate, _SLOWEST_RATE)] if request.rate else [rate for rate in _RATES if rate <= fastest]
    )
    causes = []
    for rate in rates:
        if not isinstance(found := _plan_at(program, goal, signals, rate, unknown), str):
            if (slot := found.receiver.spec.slot_blocks) > SLOT_BLOCKS:
                log.warning(
                    "the board has room only for a classifier at 1/%d of the usual rate", slot // SLOT_BLOCKS
                )
            return found
        causes.append(found)
    slower = (rate for rate in _RATES if rate < rates[-1])
    works = next(
        (rate for rate in slower if not isinstance(_plan_at(program, goal, signals, rate, unknown), str)),
        None,
    )
    advice = f"--rate {works}" if works else "a larger board"
    raise InputError(
        f"a monitor for {signals} signals at {rates[-1]} samples per clock is out of reach: {causes[-1]}; "
        f"choose {advice}, or fewer --signals"
    )


def _check(goal: Goal) -> None:
    if goal.request.latency is not None or goal.devices > 1 or not goal.fuse:
        raise InputError(
            "--latency, --devices and --no-fuse are for a bare core; leave them out with --monitor"
        )
    if goal.request.rate and goal.request.rate > 1:
        raise InputError(
            f"a monitor takes at most one sample per clock, not {goal.request.rate}; give --rate 1"
        )
    if min(goal.board.family.multiplier_bits) < _MULTIPLIER_BITS:
        raise InputError(
            f"a monitor needs {_MULTIPLIER_BITS}-bit multipliers, which {goal.board.name} lacks; "
            "choose an ECP5 or AMD board, such as --board ulx3s"
        )


def _plan_at(
    program: Program, goal: Goal, signals: int, rate: Fraction, unknown: float | None
) -> MonitorPlan | str:
    """Returns the plan for this very rate, or else a clause that says why there is none."""
    family, limit = goal.board.family, goal.board.limit
    pins = parse_pins(goal.pins, program, family)
    for slot_blocks in _SLOTS:
        receiver = ReceiverPlan.of(monitor_spec(program, signals, slot_blocks, unknown), rate, family)
        if slow := receiver.bottleneck:
            return f"its {slow.name} may take {slow.interval:,} cycles for a {slow.unit}"
        if limit and (excess := receiver.cost.excess(limit)):
            return f"its receiver alone takes about {' and '.join(excess)} on {goal.board.name}"
        solver = Solver.of(program, family, limit and limit + receiver.cost * -1, pins=pins)
        # The frames' port is one word wide, and a verdict is due a slot after its frame's last word.
        solution = solver.solve(receiver.slot_cycles, receiver.slot_cycles)
        if solution and solution.design.input_bytes == 4:
            return MonitorPlan(receiver, replace(solution.design, registers=goal.registers))
    return f"beside the receiver, {goal.board.name} has no room for this model at that rate"
