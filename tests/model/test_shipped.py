import json

import numpy as np
import onnx
import pytest

from iqflow.model.catalog import shipped_model, shipped_names
from iqflow.model.config_file import load_config
from iqflow.model.signals import CLASSES, reference_frames
from iqflow.model.training import train
from tests.model import integer_graph


def integer_accuracy(path, count):
    model, data = onnx.load(path), reference_frames(count, seed=2024)
    logits = [integer_graph.run(model, frames)["output"][0] for frames in np.split(data.frames, count // 55)]
    return np.mean(np.concatenate(logits).argmax(axis=1) == data.labels)


def test_lookup():
    assert "default" in shipped_names()
    assert shipped_model("missing") is None
    assert shipped_model("../shipped/default") is None


def test_default_is_small_causal_and_true_to_its_recipe():
    content = shipped_model("default").read_bytes()
    assert len(content) < 300_000
    assert b".py" not in content
    model, recipe = onnx.load_from_string(content), load_config()
    assert {item.key: item.value for item in model.metadata_props} == {
        "classes": json.dumps(CLASSES),
        "input_rms": "1.0",
        "rate": recipe.hardware.rate,
        "latency": recipe.hardware.latency,
    }
    assert [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim] == [1, 2, 1024]
    convs = [node for node in model.graph.node if node.op_type == "Conv"]
    pads = [onnx.helper.get_node_attr_value(node, "pads") for node in convs]
    assert pads == [[kernel - 1, 0] for kernel in recipe.network.kernels]
    outputs = integer_graph.run(model, np.zeros((1, 2, 1024)))
    assert tuple(outputs[node.name][0].shape[1] for node in convs) == recipe.network.channels
    assert outputs["output"][1].size == 1


def test_default_is_accurate_in_integers():
    assert integer_accuracy(shipped_model("default"), 550) >= 0.97


@pytest.mark.full
def test_the_default_recipe_trains_an_accurate_model(tmp_path):
    report = train(tmp_path)
    assert abs(report["accuracy"] - report["float_accuracy"]) < 0.005
    assert integer_accuracy(tmp_path / "model.onnx", 5500) >= 0.97
