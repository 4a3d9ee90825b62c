"""The golden model equals the graph, on named, exported and random networks."""

import pytest

from iqflow.quant.compiler import compile_model
from tests.networks.cases import CASES
from tests.networks.checks import check_network
from tests.networks.exports import EXPORTS
from tests.networks.gated_networks import gated_network
from tests.networks.random_networks import random_network

_QUICK_SEEDS, _QUICK_GATED_SEEDS = 40, 20
_SLOW_EXPORTS = "residual_dynamo_batch_8", "residual_qcdq_dynamo", "classic_dynamo"
_NEED_QUANTIZERS = "unequal_residual_bare", "unequal_residual_bare_relu", "inverted_residual", "finn_cleaned"


@pytest.mark.parametrize("name", CASES)
def test_named_network(name):
    model = CASES[name]()
    compiled = check_network(model)
    assert (compiled.onnx != model) == (compiled.agreement is not None) == (name in _NEED_QUANTIZERS)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.full] * (name in _SLOW_EXPORTS)) for name in EXPORTS]
)
def test_exported_network(name):
    model = EXPORTS[name]()
    assert check_network(model).onnx == model


@pytest.mark.parametrize(
    "name", ["residual_dynamo", "residual_batch_8", "residual_dynamic_batch", "residual_qcdq"]
)
def test_every_export_path_gives_the_same_stages(name):
    def stages(export):
        described = compile_model(EXPORTS[export]()).explanation()["stages"]
        return [(stage["inputs"], stage["ops"], stage["output"]) for stage in described]

    assert stages(name) == stages("residual_traced")


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[pytest.mark.full] * (seed >= _QUICK_SEEDS)) for seed in range(500)]
)
def test_random_network(seed):
    check_network(random_network(seed))


@pytest.mark.parametrize(
    "seed",
    [pytest.param(seed, marks=[pytest.mark.full] * (seed >= _QUICK_GATED_SEEDS)) for seed in range(200)],
)
def test_random_network_with_gates_and_loops(seed):
    check_network(gated_network(seed))


@pytest.mark.parametrize("seed", range(10))
def test_random_chain(seed):
    compiled = check_network(random_network(seed, chain_only=True))
    assert all(len(node.inputs) <= 1 for node in compiled.imported.nodes)
