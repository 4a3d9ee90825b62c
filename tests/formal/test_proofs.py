from dataclasses import replace

import numpy as np
import pytest

from iqflow.hw.family import PORTABLE
from iqflow.hw.plan.dse.solver import Solver
from iqflow.hw.plan.pipeline.links import Chunk, DownsizerSpec, MultiPositionUpsizerSpec, UpsizerSpec
from iqflow.hw.rtl import axi_lite, fifo, flow_control
from iqflow.hw.rtl.flow_control import MidJobWaits
from iqflow.hw.rtl.sequence import SequenceGenerator
from iqflow.quant.codes import Codes
from iqflow.quant.compiler import compile_model
from tests.formal.benches import (
    AxiLiteBench,
    DownsizerBench,
    FifoBench,
    FramerBench,
    MultiPositionUpsizerBench,
    SequencerBench,
    UpsizerBench,
)
from tests.formal.sby import ABC, holds
from tests.networks.builder import Net

pytestmark = pytest.mark.skipif(not ABC, reason="the proofs need ABC: yosys-abc, or Debian's berkeley-abc")


def upsizer(offered, start, stop, lanes, width):
    return UpsizerBench(UpsizerSpec(1, offered, start, stop, lanes, width))


def downsizer(width, lanes, starts, sizes):
    return DownsizerBench(DownsizerSpec(width, lanes, np.array(starts), np.array(sizes)))


def framer():
    net = Net(2, 6)
    program = compile_model(net.export(net.dense(net.quant(net.input, 8, 0.02, signed=True), 2))).program
    solver = Solver.of(program, PORTABLE, None)
    return FramerBench(program.input, replace(solver.smallest(solver.intervals[-1]).queues[0], depth=2))


BENCHES = {
    "fifo": lambda: FifoBench(3),
    "upsizer": lambda: upsizer(offered=10, start=2, stop=8, lanes=2, width=4),
    "multi-position upsizer": lambda: MultiPositionUpsizerBench(
        MultiPositionUpsizerSpec(Codes.uniform(5, 3, 0, 3), 1, 3, Chunk(2, 2), together=4)
    ),
    "downsizer": lambda: downsizer(4, 3, starts=[0, 3, 6, 9], sizes=[3, 3, 3, 1]),
    "sequencer": lambda: SequencerBench(
        [2, 0, 1], 2, start=0, most=4, rest=2, mid_job=MidJobWaits(np.array([1, 0, 1]), np.array([0, 1]))
    ),
    "framer": framer,
}
MORE_SHAPES = {
    "AXI4-Lite": AxiLiteBench,
    "fifo of 2": lambda: FifoBench(2),
    "fifo of 4": lambda: FifoBench(4),
    "fifo with no output register": lambda: FifoBench(3, registered=False),
    "upsizer of single codes": lambda: upsizer(offered=7, start=0, stop=7, lanes=1, width=4),
    "upsizer of whole words": lambda: upsizer(offered=8, start=0, stop=8, lanes=4, width=4),
    "downsizer of single codes": lambda: downsizer(4, 1, starts=range(6), sizes=[1] * 6),
    "sequencer of credits": lambda: SequencerBench([0, 2] * 6 + [1], 1, start=3, most=3),
}
ALL = {**BENCHES, **MORE_SHAPES}
NAMES = [*BENCHES, *(pytest.param(name, marks=pytest.mark.full) for name in MORE_SHAPES)]


@pytest.mark.parametrize("name", NAMES)
def test_promises_hold_for_ever(name, tmp_path):
    assert holds(ALL[name](), "prove", tmp_path)


@pytest.mark.parametrize("name", NAMES)
def test_the_hard_cases_are_reached(name, tmp_path):
    assert holds(ALL[name](), "cover", tmp_path)


def output_one_item_late(monkeypatch):
    output = SequenceGenerator.output
    monkeypatch.setattr(
        SequenceGenerator, "output", lambda self, items, name: output(self, np.roll(items, 1), name)
    )


def count_one_too_many(monkeypatch):
    counter = flow_control.credit_counter
    monkeypatch.setattr(
        flow_control, "credit_counter", lambda m, *, start, **rest: counter(m, start=start + 1, **rest)
    )


def wrap_addresses_early(monkeypatch):
    count_up = fifo.count_up
    monkeypatch.setattr(fifo, "count_up", lambda m, advance, _, name: count_up(m, advance, 1, name))


def answer_a_read_early(monkeypatch):
    monkeypatch.setattr(axi_lite, "ANSWER_LATENCY", 1)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("AXI4-Lite", answer_a_read_early),
        ("fifo", wrap_addresses_early),
        ("fifo", count_one_too_many),
        ("upsizer", output_one_item_late),
        ("multi-position upsizer", output_one_item_late),
        ("downsizer", output_one_item_late),
        ("sequencer", count_one_too_many),
        ("framer", output_one_item_late),
    ],
)
def test_a_broken_variant_fails(name, damage, monkeypatch, tmp_path):
    damage(monkeypatch)
    assert not holds(ALL[name](), "prove", tmp_path)
