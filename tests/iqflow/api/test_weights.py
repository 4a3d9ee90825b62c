"""`build --loadable` and `weights`, and the commands that then take `--weights`."""

import hashlib
import json
import re
import shutil

import numpy as np
import pytest

import iqflow
from iqflow.artifacts.build_dir import BuildFolder
from iqflow.boards.host.client import connect
from iqflow.boards.host.port import LinkError
from iqflow.cli import main
from iqflow.flow.connection import emulated, emulated_monitor
from iqflow.sim.shell.line import Noise
from tests.compat.stored import LOADABLE
from tests.monitors import band, small_classifier
from tests.networks.builder import Net

PATIENT = 600  # Seconds. Only a fault takes that long.


def network(seed=0, *, channels=4, bits=4, act_bits=8, slope=None, layers=1, length=32, input_bits=8):
    net = Net(2, length, seed=seed)
    x = net.quant(net.input, input_bits, 1 / 32, signed=True)
    for _ in range(layers):
        x = net.conv(x, channels, bits=bits, bias=True)
        x = net.node("LeakyRelu", x, alpha=slope) if slope else x
        x = net.quant(x, act_bits, signed=True)
    return net.export(net.dense(net.pool(x, 8), 3), input_rms="1.0")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loadable")
    for name, seed in ("old", 0), ("new", 1):
        (folder / f"{name}.onnx").write_bytes(network(seed))
    np.save(folder / "frames.npy", np.random.default_rng(0).normal(size=(3, 2, 32)).astype(np.float32))
    iqflow.build(folder / "old.onnx", folder / "out", loadable=True, rate="1/8", classes="a,b,c")
    return folder


def logits(folder, model, **options):
    return iqflow.classify(model, folder / "frames.npy", logits=True, **options)["logits"]


def test_the_file_is_addresses_and_values_and_the_result_has_the_new_scales(folder):
    found = iqflow.weights(folder / "out", folder / "new.onnx", folder / "weights.txt")
    lines = (folder / "weights.txt").read_text().splitlines()
    assert all(re.fullmatch(r"[0-9a-f]{8} [0-9a-f]{8}", line) for line in lines)
    assert (len(lines), found["classes"]) == (found["writes"], ["a", "b", "c"])
    assert found["model_sha256"] == hashlib.sha256(network(1)).hexdigest()
    assert found["output_scale"] == iqflow.build(folder / "new.onnx", folder / "plain")["output_scale"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"channels": 5}, r"layer 'Conv_\d+' \(stage conv1\) .* 5 filters"),
        ({"bits": 5}, r"layer 'Conv_\d+' .* weights run from -1\d to 1\d, but the core holds -8 to 7"),
        ({"act_bits": 9}, r"layer 'Conv_\d+' .* its codes run from"),
        ({"slope": 0.3}, r"layer 'Conv_\d+' .* not a clamped line"),
        ({"layers": 2}, r"layer 'Conv_\d+' .* where the core has conv \+ requantize \+ pool"),
        ({"length": 64}, "input does not fit"),
        ({"input_bits": 6}, "input does not fit"),
    ],
)
def test_a_model_of_another_shape_is_refused_by_its_layer(folder, tmp_path, change, words):
    (tmp_path / "other.onnx").write_bytes(network(1, **change))
    with pytest.raises(iqflow.InputError, match=words):
        iqflow.weights(folder / "out", tmp_path / "other.onnx", tmp_path / "weights.txt")
    assert not (tmp_path / "weights.txt").exists()


def test_narrower_weights_and_codes_fit(folder, tmp_path):
    (path := tmp_path / "narrow.onnx").write_bytes(network(1, bits=2, act_bits=5))
    assert logits(folder, folder / "out", weights=path) == logits(folder, path)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("weights out new.onnx", "say where"),
        ("weights out new.onnx -o new.onnx", "the model or a part of the build"),
        ("weights out new.onnx -o out/build.json", "the model or a part of the build"),
        ("classify old.onnx frames.npy --weights new.onnx", "for a build folder"),
        ("build old.onnx --shifts-only -o none", "give --loadable too"),
        ("build old.onnx --loadable --shifts-only -o none", "leave --shifts-only out"),
        ("build old.onnx --loadable --devices 2 -o none", "on one device"),
        ("build old.onnx --loadable --split-host -o none", "cannot be loaded"),
    ],
)
def test_misuse_is_refused(folder, arguments, words, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    assert main(arguments.split()) == 2
    assert words in capsys.readouterr().err


def test_a_core_with_its_weights_built_in_says_so(folder, tmp_path):
    iqflow.build(folder / "old.onnx", tmp_path, registers=True)
    with pytest.raises(iqflow.InputError, match="build it with `iqflow build MODEL --loadable`"):
        iqflow.weights(tmp_path, folder / "new.onnx", tmp_path / "weights.txt")


@pytest.mark.parametrize("damage", [{"outputs": 0}, {"inputs": 7}, {"engine": "adders"}])
def test_folds_that_are_not_the_cores_are_refused(folder, tmp_path, damage):
    copy = shutil.copytree(folder / "out", tmp_path / "out")
    build = json.loads((copy / "build.json").read_text())
    build["loadable"]["folds"][0][0] |= damage
    (copy / "build.json").write_text(json.dumps(build))
    with pytest.raises(iqflow.InputError, match="build it again"):
        iqflow.weights(copy, folder / "new.onnx", tmp_path / "weights.txt")


def test_sim_loads_and_the_report_states_the_cost(folder):
    found = iqflow.simulate(folder / "out", frames=8, weights=folder / "new.onnx")
    assert (found["mismatches"], found["weights_sha256"]) == (0, hashlib.sha256(network(1)).hexdigest())
    iqflow.report(folder / "out")
    assert "What loadable weights cost" in (folder / "out/report.html").read_text()


def test_a_stored_loadable_core_takes_todays_writes(tmp_path):
    copy = shutil.copytree(LOADABLE, tmp_path / "out")
    assert iqflow.simulate(copy, frames=8, weights=copy / "retrained.onnx")["mismatches"] == 0


def test_a_board_keeps_the_weights_that_came_over_a_noisy_link(folder):
    built, new = BuildFolder.open(folder / "out"), folder / "new.onnx"
    with emulated(built, Noise(0.002, 0.002)) as board:
        link = {"on": board.port, "timeout": PATIENT}
        assert logits(folder, built.path, **link) == logits(folder, folder / "old.onnx")
        iqflow.weights(built.path, new, **link)
        with pytest.raises(iqflow.InputError, match="the weights of another model"):
            logits(folder, built.path, **link)
        assert logits(folder, built.path, weights=new, **link) == logits(folder, new)
        probed = iqflow.probe(built.path, board.port, timeout=PATIENT, weights=new)
        assert (probed["passed"], probed["registers"]["frames_done"]) == (True, 1)
        iqflow.weights(built.path, built.path, **link)
        assert iqflow.probe(built.path, board.port, timeout=PATIENT)["passed"]
        with (
            connect(board.port, timeout=PATIENT) as client,
            pytest.raises(LinkError, match="refused to write"),
        ):
            client.registers.write("load_begin", 0)
    assert sum(board.harmed.values()) > 0


@pytest.mark.full
def test_a_monitor_takes_a_model_with_other_scales_over_either_bus(tmp_path):
    (tmp_path / "old.onnx").write_bytes(small_classifier())
    (new := tmp_path / "new.onnx").write_bytes(small_classifier(seed=5, scale=1 / 8))
    band(6, (0.2, 0.1, 1, 2), (-0.2, 0.05, 0, 4)).tofile(recording := tmp_path / "band.cs16")
    iqflow.build(tmp_path / "old.onnx", out := tmp_path / "out", monitor=True, signals=2, loadable=True)
    expected = iqflow.monitor(new, recording, signals=2, gain=0)["bursts"]
    assert expected != iqflow.monitor(out, recording, gain=0)["bursts"]
    assert iqflow.monitor(out, recording, gain=0, weights=new, on="rtl")["bursts"] == expected
    assert iqflow.simulate(out, input=recording, weights=new)["mismatches"] == 0
    with emulated_monitor(BuildFolder.open(out)) as board:
        assert (
            iqflow.monitor(out, recording, gain=0, weights=new, on=board.port, timeout=PATIENT)["bursts"]
            == expected
        )
        assert iqflow.probe(out, board.port, timeout=PATIENT, weights=new)["registers"]["frames_done"] > 1
