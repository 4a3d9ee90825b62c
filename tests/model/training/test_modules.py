"""Training of a user's own module, and of the recipes' networks with gates."""

import copy

import onnx
import pytest
import torch
from brevitas import nn as qnn
from torch import nn

import iqflow
from iqflow.common.errors import InputError
from iqflow.model.training import load_module
from iqflow.quant.compiler import compile_model

RECIPE = """
signals.length = 64
network.channels = [8, 8]
network.dense = []
training = { epochs = 12, qat_epochs = 1, epoch_frames = 1024, batch = 32, test_frames = 440 }
"""
CHANCE = 1 / 11


def trained(folder, more="", **options):
    (folder / "recipe.toml").write_text(more + RECIPE)
    return iqflow.train(folder / "out", config=folder / "recipe.toml", **options)


def float_module(outputs=11):
    torch.manual_seed(0)
    layers = (
        nn.Conv1d(2, 16, 5),
        nn.BatchNorm1d(16),
        nn.GLU(1),
        nn.Conv1d(8, 8, 3),
        nn.BatchNorm1d(8),
        nn.SiLU(),
    )
    return nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(8, outputs))


def operations(folder):
    return {
        op.name for stage in compile_model(folder / "out" / "model.onnx").program.stages for op in stage.ops
    }


def test_a_float_module_is_trained_quantized_and_left_as_it_was(tmp_path):
    module = float_module()
    before = copy.deepcopy(module.state_dict())
    report = trained(tmp_path, "network.input_bits = 12\n", module=module)
    assert all(torch.equal(value, before[name]) for name, value in module.state_dict().items())
    assert report["module"] == "Sequential"
    assert report["accuracy"] > 2 * CHANCE
    assert report["accuracy"] == pytest.approx(report["float_accuracy"], abs=0.04)
    assert {"multiply", "table"} <= operations(tmp_path)
    assert compile_model(tmp_path / "out" / "model.onnx").program.input.code_bytes == 2

    scores = iqflow.evaluate(tmp_path / "out", frames=110, snr_db=(10, 30))
    assert (scores["float_origin"], scores["qat_agrees_with_integer"]) == ("float.onnx", 1)
    with pytest.raises(InputError, match="kept only as ONNX"):
        load_module(tmp_path / "out")

    model = (tmp_path / "out" / "model.onnx").read_bytes()
    assert trained(tmp_path, "network.input_bits = 12\n", module=module)["checkpoint"] == report["checkpoint"]
    assert (tmp_path / "out" / "model.onnx").read_bytes() == model


def test_a_brevitas_module_is_trained_with_its_own_quantizers(tmp_path):
    torch.manual_seed(0)
    layers = (
        qnn.QuantIdentity(),
        qnn.QuantConv1d(2, 8, 5, weight_bit_width=3),
        nn.BatchNorm1d(8),
        qnn.QuantReLU(),
    )
    layers += qnn.QuantConv1d(8, 8, 3), nn.BatchNorm1d(8), qnn.QuantReLU(bit_width=5)
    module = nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), qnn.QuantLinear(8, 11))
    report = trained(tmp_path, module=module)
    assert report["accuracy"] > 1.5 * CHANCE
    assert report["float_accuracy"] is None
    assert abs(compile_model(tmp_path / "out" / "model.onnx").program.stages[0].ops[0].weights).max() <= 3


@pytest.mark.parametrize(
    ("keys", "operation"),
    [
        ('network.family = "se"\n', "multiply"),
        ('network.reduce = "gru"\n', "recurrence"),
        pytest.param(
            'network.reduce = "lstm"\nnetwork.family = "resnet"\n', "recurrence", marks=pytest.mark.full
        ),
    ],
)
def test_a_recipe_with_gates(tmp_path, keys, operation):
    report = trained(tmp_path, keys)
    assert report["accuracy"] > 2 * CHANCE
    assert report["accuracy"] == pytest.approx(report["float_accuracy"], abs=0.04)
    assert operation in operations(tmp_path)
    assert "Quant" not in {node.op_type for node in onnx.load(tmp_path / "out" / "float.onnx").graph.node}


@pytest.mark.parametrize(
    ("module", "keys", "message"),
    [
        (float_module(4), "", "give 11 logits"),
        (nn.Linear(3, 11), "", r"fails on frames of shape \(batch, 2, 64\)"),
        (nn.Sequential(nn.InstanceNorm1d(2), float_module()), "", "InstanceNormalization"),
        (float_module(), "network.sparsity = 0.5\n", "network.sparsity"),
        ("module.pt", "", "give a torch module"),
    ],
)
def test_what_could_not_be_built_is_refused_before_any_epoch(tmp_path, module, keys, message):
    with pytest.raises(InputError, match=message):
        trained(tmp_path, keys, module=module)
    assert not list(tmp_path.glob("out/*.pt"))
