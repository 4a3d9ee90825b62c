"""The `quantize` command, from files and from torch modules."""

import json

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import iqflow
from iqflow.cli import main
from iqflow.quant.ptq.source import read_float_model
from tests.networks.builder import Net
from tests.quant.ptq.float_networks import conv, head, reference_logits, uneven_separable_network

FRAMES = np.random.default_rng(0).normal(0, 0.01, (128, 2, 32)).astype(np.float32)


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "float.onnx"
    path.write_bytes(uneven_separable_network(author="someone"))
    return path


def metadata(path):
    return {entry.key: entry.value for entry in onnx.load(path).metadata_props}


def test_the_command_calibrates_on_generated_signals_and_says_so(model, tmp_path, capsys):
    flags = "--weight-bits 5 --activation-bits 6 --per-tensor --classes a,b,c,d --json"
    assert main(["quantize", str(model), "-o", str(tmp_path / "out"), *flags.split()]) == 0
    printed, written = capsys.readouterr(), tmp_path / "out" / "model.onnx"
    assert "generated reference signals" in printed.err
    assert json.loads(printed.out)["held_out"]
    assert metadata(written) == {"author": "someone", "classes": '["a", "b", "c", "d"]', "input_rms": "1.0"}
    constants = {each.name: onnx.numpy_helper.to_array(each) for each in onnx.load(written).graph.initializer}
    quantizers = [node.input for node in onnx.load(written).graph.node if node.op_type == "Quant"]
    assert {constants[each[3]].item() for each in quantizers if "weight" in each[0]} == {5}
    assert [constants[each[3]].item() for each in quantizers if each[0] not in constants] == [8, 6, 6, 6, 8]
    assert all(constants[each[1]].size == 1 for each in quantizers)


def test_the_level_that_the_warning_asks_for_can_be_given(model, tmp_path, capsys):
    assert main(["quantize", str(model), "--input-rms", "0.25", "-o", str(tmp_path / "q.onnx")]) == 0
    assert "guessed" not in capsys.readouterr().err
    assert metadata(tmp_path / "q.onnx")["input_rms"] == "0.25"


def test_a_torch_module_is_classified_as_in_torch_at_the_level_of_its_data(tmp_path):
    torch.manual_seed(0)
    layers = nn.Conv1d(2, 8, 3, bias=False), nn.ReLU6(), nn.MaxPool1d(2), nn.Flatten()
    module = nn.Sequential(*layers, nn.Linear(120, 3, bias=False))
    frames = torch.from_numpy(FRAMES / np.sqrt((FRAMES**2).sum(1).mean(1))[:, None, None] / 100)
    wanted = module(frames).detach().numpy()
    result = iqflow.quantize(
        module, tmp_path / "q.onnx", data=frames, labels=wanted.argmax(1), input_shape=(1, 2, 32)
    )
    assert result["input_rms"] == pytest.approx(0.01)
    assert result["float_accuracy"] == 1
    assert result["accuracy"] == result["agreement"] > 0.9
    assert module.training

    (50 * frames).numpy().swapaxes(1, 2).tofile(tmp_path / "loud.cf32")
    found = iqflow.classify(tmp_path / "q.onnx", tmp_path / "loud.cf32", logits=True)["logits"]
    assert np.abs(found - wanted).max() < 0.06 * np.abs(wanted).max()


def test_a_capture_is_scaled_to_unit_level_and_its_silence_left_out(model, tmp_path):
    bursts = FRAMES * np.where(np.arange(128) < 20, 1000, 1)[:, None, None]
    bursts.astype(np.float32).swapaxes(1, 2).tofile(tmp_path / "air.cf32")
    result = iqflow.quantize(model, tmp_path / "q.onnx", data=tmp_path / "air.cf32")
    assert (result["calibration_frames"], result["held_out"], result["input_rms"]) == (20, False, 1)
    assert 2 <= 128 * iqflow.build(result["model"], tmp_path / "build", board="none")["input_scale"] <= 4


@pytest.mark.parametrize("kind", ["names", "numbers", "one-hot", "renumbered"])
def test_labels_in_an_npz_give_the_accuracy(model, tmp_path, kind):
    frames, names = 300 * FRAMES, np.array(["a", "b", "c", "d"])
    right = reference_logits(model.read_bytes(), read_float_model(model), frames.swapaxes(1, 2)).argmax(1)
    for numbers, accuracy in (right, 1), ((right + 1) % 4, 0):
        arrays = {
            "names": {"mod": names[numbers]},
            "numbers": {"y": numbers},
            "one-hot": {"Y": np.eye(4)[numbers]},
            "renumbered": {"labels": 3 - numbers, "classes": names[::-1]},
        }[kind]
        np.savez(tmp_path / "data.npz", X=frames, **arrays)
        result = iqflow.quantize(model, tmp_path, data=tmp_path / "data.npz", classes="a,b,c,d")
        assert (result["labelled_frames"], result["float_accuracy"]) == (64, accuracy)


def test_it_warns_when_agreement_says_little(model, tmp_path, caplog):
    iqflow.quantize(model, tmp_path, data=FRAMES / 100)
    assert "nearly all these frames one class" in caplog.text


def test_a_model_of_other_inputs_needs_data_and_gets_no_level(tmp_path):
    net, path = Net(3, 8), tmp_path / "float.onnx"
    path.write_bytes(net.export(head(net, net.relu(conv(net, net.input, 4, 3)))))
    with pytest.raises(iqflow.InputError, match=r"--data with frames shaped \(N, 3, 8\)"):
        iqflow.quantize(path, tmp_path)
    np.save(tmp_path / "frames.npy", net.rng.normal(size=(100, 3, 8)))
    assert iqflow.quantize(path, tmp_path, data=tmp_path / "frames.npy")["logit_error"] < 0.05
    assert metadata(tmp_path / "model.onnx") == {}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": FRAMES[:3]}, "3 frames .* at least 8"),
        ({"data": 0 * FRAMES}, "0 frames .* not silent"),
        ({"data": FRAMES[:, :, :20]}, "20 samples, but the model takes 32"),
        ({"data": np.ones((20, 3, 32))}, r"shaped \(N, 2, 32\)"),
        ({"data": np.where(np.arange(128)[:, None, None] == 77, np.nan, FRAMES)}, "frame 77 .* NaN"),
        ({"data": FRAMES * 1e30}, "overflows"),
        ({"data": [[1, 2], [3]]}, "cannot be made an array"),
        ({"data": "missing.npz"}, "cannot read"),
        ({"data": FRAMES, "labels": [0, 1, 2]}, "128 frames but 3 labels"),
        ({"data": FRAMES, "labels": np.arange(128)}, "4 outputs"),
        ({"labels": [0]}, "no data"),
        ({"classes": "a,b"}, "2 classes"),
        ({"weight_bits": 1}, "from 2 to 8"),
        ({"activation_bits": 16}, "from 2 to 12"),
        ({"level": "codes"}, "auto, rms or raw"),
    ],
)
def test_bad_data_and_flags_are_refused(model, tmp_path, options, message):
    with pytest.raises(iqflow.InputError, match=message):
        iqflow.quantize(model, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_models_that_are_not_float_onnx_are_refused(tmp_path):
    net = Net(2, 16)
    (tmp_path / "partly.onnx").write_bytes(net.export(head(net, net.quant(net.input))))
    torch.save(nn.Linear(2, 2), tmp_path / "weights.pth")
    for source, message in [
        ("default", "already quantized.*iqflow build"),
        (tmp_path / "partly.onnx", "partly quantized"),
        (tmp_path / "weights.pth", "torch.onnx.export"),
        (tmp_path / "missing.onnx", "float ONNX file"),
        (nn.Linear(2, 2).state_dict(), "torch module"),
    ]:
        with pytest.raises(iqflow.InputError, match=message):
            iqflow.quantize(source, tmp_path / "out")


def test_neither_the_input_nor_a_build_is_overwritten(model, tmp_path):
    (tmp_path / "model.onnx").symlink_to(model)
    for out in model, tmp_path:
        with pytest.raises(iqflow.InputError, match="would replace"):
            iqflow.quantize(model, out)
    assert model.read_bytes() == uneven_separable_network(author="someone")
    (tmp_path / "build").mkdir()
    (tmp_path / "build" / "build.json").write_text("{}")
    with pytest.raises(iqflow.InputError, match="belongs to a build"):
        iqflow.quantize(model, tmp_path / "build")


@pytest.mark.full
def test_a_third_party_float_model_is_bit_exact_in_rtl(shared, tmp_path):
    result = iqflow.quantize(shared("data/models/modclf_float.onnx"), tmp_path / "q.onnx")
    assert result["agreement"] > 0.95
    assert result["logit_error"] < 0.05
    assert iqflow.build(result["model"], tmp_path / "build", board="none")["notes"] == []
    assert (tmp_path / "build" / "model.onnx").read_bytes() == (tmp_path / "q.onnx").read_bytes()
    simulated = iqflow.simulate(tmp_path / "build", frames=8)
    assert (simulated["frames"], simulated["mismatches"]) == (8, 0)
