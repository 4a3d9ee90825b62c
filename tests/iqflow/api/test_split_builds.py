"""`classify`, `eval` and `sim` run a split build's host parts and its core as one model."""

from collections import Counter

import numpy as np
import pytest

import iqflow
from iqflow.common.errors import InputError
from tests.networks.builder import Net
from tests.networks.reference import run_model

CLASSES = ["BPSK", "QPSK", "WBFM"]
FRAMES = np.random.default_rng(0).normal(0, 0.7, (24, 2, 32)).astype(np.float32)


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    """Returns the build, a file of frames, and the whole model's logits for them."""
    folder, net = tmp_path_factory.mktemp("split"), Net(2, 32, batch=2)
    x = net.node("Sinh", net.node("Conv", net.input, net.rng.normal(0, 0.3, (3, 2, 3)), strides=[2]))
    x = net.block(net.quant(x, 10, 2**-7), 4, act_bits=8, bits=8)
    logits = net.node("Gemm", net.node("Flatten", x), net.rng.normal(size=(3, 60)), transB=1)
    (folder / "net.onnx").write_bytes((model := net.model(net.node("Softmax", logits))).SerializeToString())
    built = iqflow.build(
        folder / "net.onnx", folder / "out", board="none", split_host=True, classes=CLASSES, input_rms=1
    )
    assert (built["host"], built["input_code_bytes"]) == (["host_head.onnx", "host_tail.onnx"], 2)
    wanted = run_model(model, FRAMES)[logits.name]
    np.save(folder / "frames.npy", FRAMES)
    np.savez(folder / "labelled.npz", X=FRAMES, mod=np.array(CLASSES)[wanted.argmax(1)])
    return folder, wanted


@pytest.mark.parametrize("on", ["golden", pytest.param("rtl", marks=pytest.mark.full)])
def test_classify(split, on):
    folder, wanted = split
    found = iqflow.classify(folder / "out", folder / "frames.npy", level="raw", logits=True, on=on)
    np.testing.assert_allclose(found["logits"], wanted, atol=2e-3 * np.abs(wanted).max())
    assert found["labels"] == [CLASSES[winner] for winner in wanted.argmax(1)]


def test_eval(split):
    folder, _ = split
    found = iqflow.evaluate(folder / "out", data=folder / "labelled.npz", level="raw")
    assert (found["classes"], found["overall"]["integer"], found["overall"]["qat"]) == (CLASSES, 1, 1)


def test_sim(split):
    folder, wanted = split
    found = iqflow.simulate(folder / "out", input=folder / "frames.npy", level="raw")
    assert (found["mismatches"], found["winners"]) == (0, Counter(CLASSES[it] for it in wanted.argmax(1)))
    assert iqflow.simulate(folder / "out", frames=10)["mismatches"] == 0


def test_a_changed_host_part_is_refused(split, tmp_path):
    folder, _ = split
    for path in (folder / "out").iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes() + b"\0" * (path.name == "host_tail.onnx"))
    with pytest.raises(InputError, match=r"host_tail.onnx has changed"):
        iqflow.classify(tmp_path, folder / "frames.npy")
