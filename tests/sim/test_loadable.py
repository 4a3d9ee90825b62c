"""A loadable core equals a plain build of whichever model was loaded last, and never shows a mixture."""

import numpy as np
import pytest

from iqflow.common.errors import InputError
from iqflow.hw.datasheet import Datasheet
from iqflow.hw.family import ECP5, ICE40, PORTABLE, SERIES7, ULTRASCALE
from iqflow.hw.plan.cost.model import stage_costs
from iqflow.hw.plan.folding import Engine, Fold
from iqflow.hw.plan.pipeline.design import Design
from iqflow.hw.verilog import TOP, core_verilog
from iqflow.quant.capacity import Method
from iqflow.quant.compiler import compile_model
from iqflow.quant.golden import run_logits
from iqflow.quant.loadable.fitting import fit_into
from iqflow.sim.netlist.verify import synthesize_netlist, verify_netlist
from iqflow.sim.verilator import compile_simulator, run_cocotb
from tests.networks.builder import Net
from tests.networks.cases import CASES
from tests.networks.checks import input_codes
from tests.networks.gated_networks import gated_network
from tests.networks.random_networks import random_network
from tests.networks.retraining import EXTREMES, retrained
from tests.rtl import check_design, design_at, writes_for

FAMILIES = [ECP5, ULTRASCALE, ICE40, SERIES7, PORTABLE]
RATES = ["1/16", "1", "1/3", "1/64", "1/7", "2", "1/10"]


def loadable(model, method=Method.MULTIPLY):
    return compile_model(model, loadable=method).program


def check_load(design, model, method=Method.MULTIPLY, **options):
    fitted = fit_into(design.program, loadable(model, method))
    return check_design(design, loaded=fitted, **options), fitted


def small(seed=0, *, bits=8, pool_first=False):
    net = Net(2, 16, seed=seed)
    x = net.quant(net.input, 8, 1 / 32, signed=True)
    if pool_first:
        x = net.pool(net.batch_norm(net.conv(x, 5, bits=bits), net.rng.normal(size=5)), 2)
        x = net.quant(net.relu(x), bits, signed=False)
    x = net.pool(net.block(net.block(x, 6, act_bits=bits, bits=bits), 4, act_bits=bits, bits=bits), 2)
    return net.export(net.dense(x, 3, bits=bits, per_channel=True))


def in_tiers(seeds, quick):
    return [pytest.param(seed, marks=() if seed in quick else pytest.mark.full) for seed in seeds]


def check_retrained(model, seed):
    """Scales stay where they are, as drifting apart would change the shape of a sum or a concatenation."""
    other = retrained(model, drift=0)
    design = design_at(loadable(model), RATES[seed % len(RATES)], FAMILIES[seed % len(FAMILIES)])
    _, fitted = check_load(design, other, lint=True)
    codes = input_codes(fitted.input, 6)
    assert np.array_equal(run_logits(fitted, codes), run_logits(compile_model(other).program, codes))


@pytest.mark.parametrize("seed", in_tiers(range(18), [3]))
def test_a_random_network_with_other_weights(seed):
    check_retrained(random_network(seed), seed)


def test_an_activation_without_a_quantizer_may_outgrow_the_core():
    model = random_network(18)
    with pytest.raises(InputError, match=r"'Conv_14'.*codes run from -14336 to 18014, but the core's from 0"):
        fit_into(loadable(model), loadable(retrained(model, drift=0)))


@pytest.mark.parametrize("seed", in_tiers(range(10), [6]))
def test_a_network_with_gates_and_loops_and_other_weights(seed):
    check_retrained(gated_network(seed), seed)


def test_other_scales_biases_and_directions_load_too():
    design = design_at(loadable(small(pool_first=True)), "1/4", ECP5)
    before = check_design(design, lint=True)
    after, fitted = check_load(design, other := small(1, pool_first=True))
    assert not np.array_equal(before.logits, after.logits)
    assert fitted.output_scale == compile_model(other).program.output_scale


@pytest.mark.parametrize(
    "engine", in_tiers([Engine.PACKED, Engine.WINOGRAD, Engine.DSP, Engine.LUT, Engine.DUAL], [Engine.PACKED])
)
def test_weights_at_their_extremes_overflow_nothing(engine):
    model = small(bits=8 if engine in (Engine.WINOGRAD, Engine.DSP, Engine.DUAL) else 4)
    fold = Fold(2, 2, 3, 2, 1 + (engine is Engine.WINOGRAD), engine=engine)
    family = ICE40 if engine is Engine.DUAL else ECP5
    design = Design.of(loadable(model), [(fold,), (fold,), (Fold(1, 1, 1, 1),)], family, 4)
    for levels in EXTREMES.values():
        check_load(design, retrained(model, levels=levels))


@pytest.mark.full
def test_a_core_that_only_shifts_takes_other_powers_of_two():
    def model(octaves):
        net = Net(2, 16, seed=octaves)
        x = net.conv(
            net.quant(net.input, 8, 1 / 32, signed=True), 4, bits=8, scale=2.0 ** -np.arange(5, 9), bias=True
        )
        return net.export(net.dense(net.quant(net.relu(x), 8, 2.0**-octaves), 3, scale=1 / 8))

    design = design_at(loadable(model(5), Method.SHIFT), "1/4", ECP5)
    assert stage_costs(design)[0].dsp == design.plans[0].array_dsps
    for octaves in 2, 7, 11:
        check_load(design, model(octaves), Method.SHIFT)


@pytest.mark.full
@pytest.mark.parametrize(
    "name", [name for name in CASES if name.startswith(("exact_ties", "average_over", "per_class"))]
)
def test_ties_and_wide_logits(name):
    check_design(design_at(loadable(CASES[name]()), "1/4", ECP5))


@pytest.mark.full
@pytest.mark.parametrize("family", [ECP5, ICE40, SERIES7], ids=lambda family: family.name)
def test_the_netlists_rams_start_with_the_weights(family):
    design = design_at(loadable(small()), "1/72", family)
    netlist = synthesize_netlist(core_verilog(design), TOP, family)
    codes = input_codes(design.program.input, 4)
    assert verify_netlist(netlist, Datasheet.of(design, TOP), design.program, codes).mismatches == 0


def test_an_independent_axi_manager_loads_a_running_core(tmp_path):
    design = design_at(loadable(small()), "1/4", ECP5)
    old, new = design.program, fit_into(design.program, loadable(small(1)))
    codes = input_codes(old.input, 8)[:4]
    np.savez(
        tmp_path / "case.npz",
        codes=codes,
        logits=[run_logits(old, codes), run_logits(new, codes)],
        writes=[writes_for(design, old, "12" * 32), writes_for(design, new, "34" * 32)],
    )
    ports = f'`verilator_config\npublic_flat_rw -module "{TOP}" -var "*"\n'
    sources = {"ports.vlt": ports, "core.v": core_verilog(design, TOP, "12" * 32)}
    simulator = compile_simulator(TOP, sources, optimize=False)
    run_cocotb(
        simulator, TOP, "tests.sim.axi_lite_bench", tmp_path, {"IQFLOW_CASE": str(tmp_path / "case.npz")}
    )
    assert "PASS=5 FAIL=0" in (tmp_path / "cocotb.log").read_text()
