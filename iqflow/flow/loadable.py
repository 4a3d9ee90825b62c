"""What a build with `--loadable` adds: its options, and its entry in build.json."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction

from iqflow.artifacts.schemas import FixedDesign, Loadable, PredictedCycles, Usage
from iqflow.common.errors import InputError
from iqflow.common.progress import log
from iqflow.flow.build import ModelOptions
from iqflow.flow.planning import Goal, Planner
from iqflow.hw.plan.cost.model import design_cost
from iqflow.hw.plan.dse.constraints import Request
from iqflow.hw.plan.pipeline.design import Design
from iqflow.quant.capacity import Method
from iqflow.quant.compiler import compile_model
from iqflow.quant.host.split import Split


def loading_method(loadable: bool, shifts_only: bool, split_host: bool) -> Method | None:
    """Returns how the requantizers of a loadable core work, or None if the options ask for none."""
    if shifts_only and not loadable:
        raise InputError("--shifts-only is for a loadable core; give --loadable too, or leave it out")
    if loadable and split_host:
        raise InputError(
            "the host's part of a split model cannot be loaded; leave --loadable or --split-host out"
        )
    return (Method.SHIFT if shifts_only else Method.MULTIPLY) if loadable else None


def loadable_sheet(
    design: Design, split: Split, goal: Goal, options: ModelOptions, unknown: float | None
) -> Loadable:
    """Returns the entry for a loadable design."""
    return Loadable(
        layout=design.weight_map.layout,
        words=design.weight_map.words,
        folds=[plan.folds for plan in design.plans],
        shifts_only=options.loadable is Method.SHIFT,
        input_format=options.input_format,
        length=options.length,
        unknown=unknown,
        fixed=_fixed_design(design, split, goal, options),
    )


def _fixed_design(design: Design, split: Split, goal: Goal, options: ModelOptions) -> FixedDesign | None:
    """Returns the smallest design with the weights built in that is as fast."""
    request = Request(
        rate=Fraction(design.program.input.length, design.interval), latency=goal.request.latency
    )
    try:
        with _quietly():
            program = compile_model(
                split.core.onnx, input_format=options.input_format, length=options.length
            ).program
            fixed = Planner(program, replace(goal, request=request, pins=(), registers=False)).solution.design
    except InputError:
        return None
    return FixedDesign(Usage.of(design_cost(fixed)), PredictedCycles(fixed.interval, fixed.latency))


@contextmanager
def _quietly() -> Iterator[None]:
    """Holds back the warnings about a design that nobody asked for."""
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
