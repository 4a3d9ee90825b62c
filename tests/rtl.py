"""Holds a design's Verilog to the golden model and to its predicted cycles."""

import re
from fractions import Fraction
from functools import cache

import numpy as np

from iqflow.hw.datasheet import Datasheet
from iqflow.hw.family import PORTABLE
from iqflow.hw.plan.cost.model import design_cost
from iqflow.hw.plan.dse.solver import Solver
from iqflow.hw.plan.pipeline.design import Design
from iqflow.hw.registers import load_sequence
from iqflow.hw.verilog import TOP, core_verilog
from iqflow.sim.verify import verify
from tests.hw.lint import complaints
from tests.hw.programs import random_bytes
from tests.networks.checks import input_codes


def design_at(program, rate, family=PORTABLE):
    """Returns the smallest design at `rate` samples per clock, or as near as the network can get."""
    solver = Solver.of(program, family, None)
    return solver.smallest(max(int(program.input.length / Fraction(rate)), solver.intervals[0]))


def writes_for(design, program, model_sha256="ab" * 32):
    """Returns the load of a program that has been fitted into the design's."""
    refilled = Design.of(program, [plan.folds for plan in design.plans], design.family, design.input_bytes)
    return load_sequence(refilled.weight_map.layout, model_sha256, refilled.weight_map.writes())


def dsps_in(verilog):
    """Counts the DSP wrappers that the top module holds, through its hierarchy, and any bare products."""
    bodies = dict(re.findall(r"(?ms)^module (\w+)(.*?)^endmodule", verilog))

    @cache
    def count(module):
        if module.endswith(("_multiplier", "_cascaded")):
            return 1
        instances = re.findall(rf"(?m)^  ({TOP}_\w+) ", bodies[module])
        return len(re.findall(r"(?m)^  assign .* \* ", bodies[module])) + sum(map(count, instances))

    return count(TOP)


def check_design(design, codes=None, *, lint=False, loaded=None):
    """Asserts bit-exactness at every stage, also under stalls, and that every prediction holds.

    `loaded` is a program that is loaded into the design first.
    """
    program, sheet, verilog = design.program, Datasheet.of(design, TOP), core_verilog(design)
    assert dsps_in(verilog) == design_cost(design).dsp
    if lint:
        assert complaints(verilog) == []
    if codes is None:
        codes = np.concatenate([input_codes(program.input, 8), random_bytes(program.input, 4, seed=0)])
    found = verify(
        verilog, sheet, loaded or program, codes, writes=writes_for(design, loaded) if loaded else ()
    )
    assert (found.first_mismatch, found.faults, found.mismatches) == (None, (), 0)
    figures = found.figures
    assert (figures.interval_cycles, figures.latency_cycles) == (design.interval, design.latency)
    for index, (measured, plan) in enumerate(zip(figures.stages, design.plans, strict=True)):
        # The first frames find the pipeline empty, and may fill a FIFO further than the steady state does.
        steady = max(fifo.predicted_peak for fifo in sheet.fifos if fifo.stream == index + 1)
        assert steady <= measured.fifo_peak <= measured.fifo_depth
        assert measured.busy_cycles == plan.jobs * plan.steps
    return found
