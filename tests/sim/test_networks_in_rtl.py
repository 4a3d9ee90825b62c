"""Graph = golden model = RTL, predicted = measured cycles, and the Verilog passes lint."""

from collections import Counter
from dataclasses import replace

import pytest

import iqflow
from iqflow.hw.family import ECP5, FAMILIES, ICE40, PORTABLE, SERIES7, ULTRASCALE, Family, Storage
from iqflow.hw.plan.dse.baseline import unfused
from iqflow.hw.plan.folding import Engine, Fold
from iqflow.hw.plan.pipeline.design import Design
from iqflow.hw.verilog import core_verilog
from iqflow.quant.compiler import compile_model
from tests.hw.lint import complaints
from tests.hw.programs import random_bytes, random_design, random_program
from tests.networks.builder import Net
from tests.networks.cases import CASES
from tests.networks.checks import check_network
from tests.networks.exports import EXPORTS
from tests.networks.gated_networks import gated_network
from tests.networks.random_networks import random_network
from tests.rtl import check_design, design_at

TARGETS = [ECP5, ULTRASCALE, ICE40, SERIES7, PORTABLE]
NETWORK_SEEDS, QUICK_NETWORK_SEEDS = range(100), (0, 3, 4, 7, 11)
PROGRAM_SEEDS, QUICK_PROGRAM_SEEDS = range(60), (3,)
QUICK_GATED_SEEDS = 1, 6
RATES = ["1/16", "1", "1/3", "1/64", "1/7", "1/25", "2", "1/10", "1/40", "1/5", "4"]
# Some of the pitfalls that lie in the hardware. The rest reach RTL in the full tier.
QUICK_CASES = "padding_causal", "pool_peak", "skip_around", "three_"


def tiers(items, is_quick):
    return [pytest.param(item, marks=() if is_quick(item) else pytest.mark.full) for item in items]


def family_for(number):
    return TARGETS[number % len(TARGETS)]


@pytest.mark.parametrize("seeds", [NETWORK_SEEDS, QUICK_NETWORK_SEEDS, PROGRAM_SEEDS])
def test_both_tiers_visit_every_family_equally_often(seeds):
    visits = Counter(map(family_for, seeds))
    assert set(visits) == {*FAMILIES.values(), PORTABLE}
    assert len(set(visits.values())) == 1


@pytest.mark.parametrize("seed", tiers(NETWORK_SEEDS, lambda seed: seed in QUICK_NETWORK_SEEDS))
def test_random_network(seed):
    program = check_network(random_network(seed)).program
    check_design(design_at(program, RATES[seed % len(RATES)], family_for(seed)), lint=True)


@pytest.mark.parametrize("seed", tiers(range(60), lambda seed: seed in QUICK_GATED_SEEDS))
def test_random_network_with_gates_and_loops(seed):
    program = check_network(gated_network(seed)).program
    check_design(design_at(program, RATES[seed % len(RATES)], family_for(seed)), lint=True)


@pytest.mark.parametrize("seed", tiers(PROGRAM_SEEDS, lambda seed: seed in QUICK_PROGRAM_SEEDS))
def test_random_integer_program_at_random_folds(seed):
    program = random_program(seed)
    design = random_design(program, seed, family_for(seed))
    check_design(design, random_bytes(program.input, 8, seed), lint=True)


class AllBlockRam(Family):
    """Puts every RAM, however small, in a block, whose model spoils a read that meets a write."""

    def storage(self, depth, *, writable):
        return Storage.BLOCK if writable else super().storage(depth, writable=False)


def test_no_result_depends_on_a_word_that_is_read_as_it_is_written():
    """Each line buffer here reads past its window: 5 taps by threes, and 15 positions by twos."""
    net = Net(2, 15)
    x = net.block(net.block(net.quant(net.input, 8, 0.03, signed=True), 4, 5), 4, 5)
    program = compile_model(net.export(net.dense(net.pool(x, 2), 2))).program
    folds = (
        Fold(1, 1, 3, 1, 2, engine=Engine.WINOGRAD),
        Fold(2, 1, 3, 1, engine=Engine.PACKED),
        Fold(1, 1, 2, 1),
    )
    design = Design.of(program, [(fold,) for fold in folds], AllBlockRam(**vars(ECP5)), input_bytes=4)
    assert "ram_style" not in core_verilog(design)
    check_design(design)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(100, 116))
def test_nor_does_any_in_a_random_program(seed):
    program = random_program(seed)
    design = random_design(program, seed, AllBlockRam(**vars(ECP5)))
    check_design(design, random_bytes(program.input, 8, seed))


def test_a_core_on_two_devices_with_one_class_passes_lint():
    """Its class number, and any counter of one state, would be a wire of no width."""
    net = Net(2, 4)
    x = net.block(net.quant(net.input, 8, 0.03, signed=True), 2, act_bits=2)
    design = design_at(compile_model(net.export(net.dense(x, 1))).program, "1", ICE40)
    assert complaints(core_verilog(replace(design, splits=(1,)))) == []


@pytest.mark.full
def test_space_to_depth_on_the_icebreaker_passes_lint(shared, tmp_path):
    iqflow.build(shared("cases/models/space2depth.onnx"), out=tmp_path, board="icebreaker", rate="1")
    assert complaints((tmp_path / "iqflow_top.v").read_text()) == []


def test_lint_finds_a_fault():
    (printed,) = complaints("module core(input [3:0] a, output [1:0] y); assign y = a; endmodule\n")
    assert "WIDTHTRUNC" in printed


@pytest.mark.parametrize("name", tiers(CASES, lambda name: name.startswith(QUICK_CASES)))
def test_named_case(name):
    program = compile_model(CASES[name]()).program
    check_design(design_at(program, RATES[len(name) % len(RATES)], family_for(list(CASES).index(name))))


@pytest.mark.parametrize("rate", tiers(["1", "1/5", "1/40"], lambda rate: rate == "1/5"))
def test_awkward_chain_at_several_rates(rate):
    program = compile_model(random_network(3, chain_only=True)).program
    check_design(design_at(program, rate))


@pytest.mark.full
@pytest.mark.parametrize("name", ["residual_traced", "residual_dynamo_batch_8", "classic_qcdq"])
def test_brevitas_export(name):
    check_design(design_at(compile_model(EXPORTS[name]()).program, "1/16"))


@pytest.mark.full
@pytest.mark.parametrize("seed", range(8))
def test_unfused_baseline(seed):
    fused = design_at(compile_model(random_network(seed)).program, "1/8")
    baseline = unfused(fused)
    assert baseline.multipliers == fused.multipliers
    assert all(len(plan.stage.ops) <= 1 for plan in baseline.plans)
    check_design(baseline, lint=True)


def test_a_stage_that_is_always_busy_and_begins_on_padding_keeps_its_latency():
    net = Net(2, 16)
    x = net.quant(net.relu(net.conv(net.quant(net.input, 8, 1 / 32, signed=True), 2, 7, pads=(6, 0))), 4)
    program = compile_model(net.export(net.dense(x, 2))).program
    design = Design.of(program, [(Fold(1, 2, 1, 1),)] * 2, ECP5, input_bytes=4)
    assert (design.plans[0].cycles, design.stages[0].timing.first_step) == (design.interval, 5)
    check_design(design)
