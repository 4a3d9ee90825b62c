"""Turns a user's rate and latency into a design, or into the reason why there is none."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction

from iqflow.common.errors import InputError
from iqflow.hw.plan.cost import design_cost
from iqflow.hw.plan.design import Design
from iqflow.hw.plan.resources import Resources
from iqflow.hw.plan.solver import Solver

_NUMBER = r"((?:\d{1,18}\.?\d{0,18}|\.\d{1,18})(?:e[-+]?\d\d?)?)"
_PER_SECOND = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}
_SECONDS = {"ns": -9, "us": -6, "µs": -6, "μs": -6, "ms": -3, "s": 0}
_UNLIMITED_RATE = Fraction(1, 16)  # The default where no device sets a limit.


@dataclass(frozen=True)
class Request:
    rate: Fraction | None = None  # The least, in samples per clock.
    latency: int | None = None  # The most, in cycles.
    fastest: bool = False

    @classmethod
    def parse(cls, rate: str | float | None, latency: str | None, clock_mhz: float) -> "Request":
        if not 0 < clock_mhz < math.inf:
            raise InputError(
                f"a clock of {clock_mhz} MHz is not possible; give a positive number such as 100"
            )
        hertz = Fraction(str(clock_mhz)) * 10**6
        fastest = str(rate).strip().lower() == "max"
        return cls(
            None if rate is None or fastest else _parse_rate(str(rate), hertz),
            None if latency is None else _parse_latency(str(latency), hertz),
            fastest,
        )


def _parse_rate(text: str, hertz: Fraction) -> Fraction:
    rate, compact = Fraction(0), text.replace(" ", "").lower()
    if found := re.fullmatch(rf"{_NUMBER}([kmg]?)(?:s/s|sps)", compact):
        rate = Fraction(found[1]) * _PER_SECOND[found[2]] / hertz
    elif (found := re.fullmatch(rf"{_NUMBER}(?:/{_NUMBER})?", compact)) and Fraction(found[2] or 1):
        rate = Fraction(found[1]) / Fraction(found[2] or 1)
    if not rate:
        raise InputError(f"{text!r} is not a rate; give samples per clock (1/16, 0.25), or 2.4MS/s, or max")
    return rate


def _parse_latency(text: str, hertz: Fraction) -> int:
    found = re.fullmatch(rf"{_NUMBER}(cycles?|{'|'.join(_SECONDS)})", text.replace(" ", "").lower())
    if not found:
        raise InputError(f"{text!r} is not a latency; give it with a unit, such as 400cycles or 5us")
    cycles_per_unit = hertz * Fraction(10) ** _SECONDS[found[2]] if found[2] in _SECONDS else 1
    return math.floor(Fraction(found[1]) * cycles_per_unit)


def choose(solver: Solver, request: Request, device: str) -> Design:
    """The smallest design that meets the request. `device` names the limit in messages."""
    samples, limit = solver.program.input.length, solver.limit
    slowest = solver.smallest(solver.intervals[-1])
    if limit and not solver.fits(slowest):
        raise InputError(
            f"the model does not fit {device} at any rate: it takes about {_excess(slowest, limit)}; "
            "choose a larger board, or --board none"
        )

    if request.rate is not None:
        design = _at_rate(solver, request.rate, device)
        interval = math.floor(samples / request.rate)
    elif request.fastest or (limit and request.latency is None):
        design = solver.fastest(1 if request.fastest else samples) or slowest
        interval = design.interval
    else:
        interval = slowest.interval if limit else max(int(samples / _UNLIMITED_RATE), solver.intervals[0])
        design = solver.smallest(interval)

    if request.latency is not None and design.latency > request.latency:
        design = solver.soonest(interval, request.latency)
        if design.latency > request.latency:
            binding = f"{device} has room for no more" if limit else "the pipeline's own depth allows no less"
            raise InputError(
                f"a latency of {request.latency} cycles is out of reach, as {binding}; "
                f"the nearest is --latency {design.latency}cycles, with {design.multipliers} multipliers"
            )
    return design


def _at_rate(solver: Solver, rate: Fraction, device: str) -> Design:
    samples = solver.program.input.length
    interval = math.floor(samples / rate)
    if interval >= solver.intervals[0] and solver.fits(design := solver.smallest(interval)):
        return design
    if interval >= solver.intervals[0] and solver.limit:
        cause = f"it takes about {_excess(design, solver.limit)} on {device}; choose a larger board or"
    elif solver.intervals[0] == len(solver.program.classes):
        cause = "the output port sends one logit per cycle; choose"
    else:
        cause = "a stage takes at most one position per cycle; choose"
    nearest = solver.fastest(interval)
    assert nearest
    raise InputError(
        f"a rate of {rate} samples per clock is out of reach: {cause} "
        f"the fastest that works, --rate {Fraction(samples, nearest.interval)}"
    )


def _excess(design: Design, limit: Resources) -> str:
    return " and ".join(design_cost(design).excess(limit))
