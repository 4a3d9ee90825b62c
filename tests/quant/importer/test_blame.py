"""A refusal names every node at fault and no other, and its advice works."""

import re

import numpy as np
import pytest

from iqflow.common.errors import InputError
from iqflow.quant.compiler import compile_model
from iqflow.quant.host.split import split_for_host
from iqflow.quant.ptq.source import read_float_model
from iqflow.quant.refusal import ConstantOutputError
from tests.networks.builder import Net, Tensor
from tests.networks.cases import finish, start
from tests.quant.ptq.float_networks import conv, head


def refusal(model, read=compile_model):
    with pytest.raises(InputError) as caught:
        read(model)
    return str(caught.value)


def named(model, read=compile_model):
    return re.findall(r"node '[^']*' \((\w+)\)", refusal(model, read))


def curve(net, x):
    return net.node("Sinh", x)


def self_attention(net, x):
    scores = net.node("MatMul", x, net.node("Transpose", x, perm=[0, 2, 1]))
    return net.node("Mul", net.node("ReduceMax", scores, np.array([2])), x)


def lstm(net, x):
    steps = net.node("Transpose", x, perm=[2, 0, 1])
    weights = np.ones((1, 12, x.channels)), np.ones((1, 12, 3))
    y = net.node("LSTM", steps, *weights, hidden_size=3, activation_alpha=[0.3])
    y = Tensor(y.name, np.ones((x.length, 1, len(x.sample), 3)))
    return net.node("Transpose", net.node("Squeeze", y, np.array([1])), perm=[1, 2, 0])


def along_time(net, x):
    return net.node("MatMul", x, net.node("Transpose", net.weights((10, x.length))))


# Each makes one node unfit, of the type given.
FAULTS = {
    "curve": (curve, "Sinh"),
    "self-attention": (self_attention, "MatMul"),
    "lstm": (lstm, "LSTM"),
    "window": (lambda net, x: net.node("Mul", x, np.hanning(x.length + 2)[1:-1]), "Mul"),
    "position bias": (lambda net, x: net.node("Add", x, net.rng.normal(size=x.length)), "Add"),
    "shuffle": (lambda net, x: net.node("Gather", x, net.rng.permutation(x.length), axis=2), "Gather"),
    "dense along time": (along_time, "MatMul"),
    "reflection": (lambda net, x: net.node("Pad", x, np.array([0, 0, 1, 0, 0, 1]), mode="reflect"), "Pad"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_each_time_and_its_neighbours_never(name):
    (fault, op_type), (net, x) = FAULTS[name], start()
    for _ in range(2):
        x = net.block(net.quant(fault(net, net.block(x, 3))), 3)
    assert named(finish(net, x)) == [op_type] * 2


def test_faults_of_every_kind_are_named_together():
    net, x = start(2, 32)
    for fault, _ in FAULTS.values():
        x = net.block(net.quant(fault(net, x)), 3)
    x = net.node("Gemm", net.node("Flatten", x), net.rng.normal(size=(3 * x.length, 400)))
    found = named(net.export(net.node("Softmax", x, axis=0)))
    assert found == [*(op_type for _, op_type in FAULTS.values()), "Gemm", "Softmax"]


def test_quantize_names_them_all_too():
    net = Net(2, 16)
    x = curve(net, conv(net, curve(net, conv(net, net.input, 3, 3)), 3, 3))
    model = net.export(head(net, net.node("Cosh", x)))
    assert named(model, read_float_model) == ["Sinh", "Sinh", "Cosh"]
    assert "--split-host" not in refusal(model, read_float_model)


def test_every_layer_that_is_too_wide_is_named():
    net, x = start()
    for _ in range(2):
        x = net.quant(net.quant(net.conv(x, 2, bits=8), 32, 1e-8), 8)
    assert named(finish(net, x)) == ["Quant", "Quant"]


@pytest.mark.parametrize("width", [2, 4])
def test_channels_last_layers_are_not_blamed_for_a_later_fault(width):
    net = Net(24, 1, width)
    x = net.node("Transpose", net.quant(net.input, 8, 0.02), perm=[0, 3, 1, 2])
    x = net.quant(net.node("Conv", x, net.weights((4, width, 3, 1))))
    assert named(finish(net, net.quant(curve(net, x)))) == ["Sinh"]


def test_columns_of_i_and_q_are_not_blamed_for_a_later_fault():
    net = Net(32, 2, 1)
    x = net.node("Reshape", net.input, np.array([-1, 1, 32, 2]))
    for _ in range(2):
        x = net.relu(net.node("Conv", x, net.rng.normal(size=(4, x.channels, 3, 2)), pads=[1, 0, 1, 1]))
    model = net.export(head(net, curve(net, net.node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 1]))))
    assert named(model, read_float_model) == ["Sinh"]


def test_split_host_is_advised_with_what_it_gives():
    net, x = start()
    model = finish(net, net.quant(curve(net, net.block(net.block(x, 3), 3))))
    assert "keeps 2 of 3 convolution and dense layers in hardware" in refusal(model)
    assert sum(stage.name.startswith("conv") for stage in split_for_host(model).core.program.stages) == 2


@pytest.mark.parametrize("kind", ["float", "no input quantizer", "only curves"])
def test_split_host_is_not_advised_where_it_fails(kind):
    net = Net(2, 16)
    model = net.export(
        {
            "float": lambda: head(net, conv(net, net.input, 3, 3)),
            "no input quantizer": lambda: net.dense(net.input, 3),
            "only curves": lambda: net.dense(curve(net, net.quant(net.input)), 3),
        }[kind]()
    )
    assert "--split-host" not in refusal(model)
    assert "no run of layers" in refusal(model, split_for_host)


def test_split_host_is_not_advised_for_an_operator_that_no_runtime_has():
    net, x = start()
    model = net.model(net.node("Calibrate", net.dense(x, 3)))
    model.graph.node[-1].domain = "org.example"
    assert "--split-host" not in refusal(model.SerializeToString())
    notes = split_for_host(model.SerializeToString()).core.notes
    assert any(re.search(r"an operator of your own for .*\(Calibrate\)", note) for note in notes)


def test_a_partly_quantized_model_is_not_sent_to_quantize_as_it_is():
    net, x = start()
    assert "quantize this layer too" in refusal(finish(net, net.quant(conv(net, x, 3, 3))))


CONSTANT = {
    "BipolarQuant": lambda net, x: net.quant(net.relu(x), 1, 0.7, signed=True),
    "Conv": lambda net, x: net.quant(net.conv(net.quant(x), 3, levels=0, scale=0.1, bias=True)),
    "Quant": lambda net, x: net.quant(net.relu(net.node("Sub", x, 1e5)), 4, 0.1),
}


@pytest.mark.parametrize("op_type", CONSTANT)
@pytest.mark.parametrize("read", [compile_model, split_for_host])
def test_an_output_that_does_not_depend_on_the_input_is_refused(op_type, read):
    net, x = start()
    x = net.block(CONSTANT[op_type](net, net.conv(x, 3)), 3)  # Its padding makes the edges differ.
    with pytest.raises(ConstantOutputError, match=rf"does not depend on its input.*\({op_type}\)"):
        read(finish(net, x))


def test_a_constant_branch_beside_a_live_one_is_no_fault():
    net, x = start()
    dead = CONSTANT["BipolarQuant"](net, net.conv(x, 2))
    assert compile_model(finish(net, net.quant(net.node("Add", dead, x)))).program.streams[-1].bits > 8


def test_an_output_made_from_the_inputs_shape_alone_is_refused():
    net, x = start()
    model = net.export(net.node("Cast", net.node("Shape", x), to=1))
    assert "does not depend on its input" in refusal(model)
