"""The host's head and tail, with the core between them, give the model's outputs."""

import numpy as np
import onnx
import pytest

from iqflow.common.errors import InputError
from iqflow.quant.host.split import split_for_host
from iqflow.quant.host.standard_onnx import serialize_for_host, with_standard_quantizers
from iqflow.quant.rounding import Rounding
from tests.networks.builder import Net, Tensor
from tests.quant.host.running import run, through


def curve(net, x):
    return net.node("Sinh", x)


def network(head, tail, batch=1, signed=True):
    net = Net(2, 16, batch=batch)
    x = net.input
    if head:  # A quantized layer that stays with the host, as the hardware cannot run what follows it.
        x = curve(net, net.conv(net.quant(x, 8, 0.03), 3))
    x = net.quant(x, 6, 0.04, signed=signed, zero_point=0 if signed else 30)
    x = net.block(net.pool(net.block(x, 4), 2), 4)
    if tail == "float":
        x = net.node("Gemm", net.node("Flatten", x), net.rng.normal(size=(3, 32)), transB=1)
    elif tail == "curve":
        x = net.dense(net.quant(curve(net, x), 8), 3)
    else:
        x = net.dense(x, 3)
    return net, net.node("Softmax", x), x


@pytest.mark.parametrize(
    ("head", "tail", "batch", "signed"),
    [(True, None, 1, False), (False, "float", "batch", True), (True, "curve", 1, True)],
)
def test_head_core_and_tail_give_the_models_outputs(head, tail, batch, signed):
    net, output, logits = network(head, tail, batch, signed)
    split = split_for_host(net.export(output, classes="a,b,c"))
    assert (bool(split.head), bool(split.tail)) == (head, bool(tail))
    assert sum(stage.name.startswith("conv") for stage in split.core.program.stages) == 2
    assert (split.core.program.classes == ("a", "b", "c")) == (not tail)
    found = np.concatenate([through(split, x[None].astype(np.float32)) for x in net.input.sample])
    np.testing.assert_allclose(found, (output if tail else logits).sample, atol=1e-4)


def test_an_old_opset_is_raised_for_the_host():
    net, output, _ = network(True, "curve")
    model = net.model(output)
    model.opset_import[0].version = 9
    split = split_for_host(model.SerializeToString())
    found = through(split, net.input.sample[:1].astype(np.float32))
    np.testing.assert_allclose(found, output.sample[:1], atol=1e-4)


def test_a_model_that_compiles_is_left_whole():
    net, output, _ = network(False, None)
    split = split_for_host(content := net.export(output))
    assert (split.head, split.core.onnx, split.tail) == (None, content, None)


def test_a_model_with_nothing_for_the_hardware_is_refused():
    net = Net(2, 16)
    with pytest.raises(InputError, match=r"(?s)no run of layers.*\(Sinh\)"):
        split_for_host(net.export(net.dense(curve(net, net.quant(net.input, 8)), 3)))


@pytest.mark.parametrize("rounding", Rounding)
@pytest.mark.parametrize(("signed", "narrow"), [(True, False), (True, True), (False, True)])
def test_a_quantizer_in_standard_onnx_rounds_alike(rounding, signed, narrow):
    net, x = Net(81), np.arange(-40, 41, dtype=np.float32)[None] / 8
    net.input = Tensor("iq", x.astype(np.float64))
    if rounding is Rounding.BIPOLAR:
        y = net.node("Quant", net.input, 0.5, 0, 1, signed=1, narrow=int(narrow), rounding_mode="ROUND")
    else:
        y = net.quant(net.input, 4, 0.5, signed=signed, narrow=narrow, zero_point=2, rounding=rounding.value)
    content = serialize_for_host(with_standard_quantizers(net.model(y)))
    assert {node.domain for node in onnx.load_from_string(content).graph.node} == {""}
    assert run(content, x).tolist() == y.sample.tolist()
