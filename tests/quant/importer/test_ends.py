"""The input's bytes and the logits."""

import json

import numpy as np
import onnx
import pytest

from iqflow.common.errors import InputError
from iqflow.quant.compiler import compile_model
from iqflow.quant.golden import run_logits
from tests.networks.builder import Net
from tests.networks.cases import CASES, finish, start
from tests.networks.checks import check_network
from tests.networks.reference import run_model


def conv_2d(kernel):
    return lambda net, x: net.quant(net.node("Conv", x, net.weights((3, x.channels, *kernel))))


def transposed(then):
    return lambda net, x: then(net, net.node("Transpose", x, perm=[0, 2, 1]))


def block(net, x):
    return net.block(x, 3)


def nothing(net, x):
    return x


def per_position(net, x):
    return net.quant(net.node("MatMul", x, net.node("Transpose", net.weights((3, 2)))))


def assert_same_logits(model, x, frames):
    """`x` is the model's input, and `frames` the same as (frames, channels, length)."""
    proto, program = onnx.load_from_string(model), compile_model(model).program
    assert (program.input.channels, program.input.length) == frames.shape[1:]
    wanted = run_model(proto, x)[proto.graph.output[0].name].reshape(1, -1)
    logits = run_logits(program, program.input.quantize(frames)) * program.output_scale
    np.testing.assert_allclose(logits, wanted, rtol=0, atol=1e-4 * np.abs(wanted).max())


@pytest.mark.parametrize(
    ("shape", "body", "as_frames"),
    [
        ((3, 10), block, lambda x: x),
        ((3, 10), nothing, lambda x: x),
        ((12, 4), block, lambda x: x),
        ((2, 10), lambda net, x: net.slice(x, 2, 3, 10), lambda x: x),
        ((10,), nothing, lambda x: x[:, None]),
        ((1, 2, 10), conv_2d((2, 3)), lambda x: x[:, 0]),
        ((1, 2, 10), conv_2d((1, 3)), lambda x: x[:, 0]),
        ((1, 10, 2), conv_2d((3, 2)), lambda x: x[:, 0].transpose(0, 2, 1)),
        ((3, 1, 10), conv_2d((1, 3)), lambda x: x[:, :, 0]),
        ((3, 10, 1), conv_2d((3, 1)), lambda x: x[..., 0]),
        ((1, 4, 5), nothing, lambda x: x.reshape(1, 1, 20)),
        ((10, 2), transposed(block), lambda x: x.transpose(0, 2, 1)),
        ((10, 2), transposed(nothing), lambda x: x.transpose(0, 2, 1)),
        ((10, 2), per_position, lambda x: x.transpose(0, 2, 1)),
    ],
)
def test_input_order(shape, body, as_frames):
    net = Net(*shape)
    model = finish(net, body(net, net.quant(net.input, 8, 0.02)))
    x = net.input.sample[:1]
    assert_same_logits(model, x, as_frames(x))


@pytest.mark.parametrize(
    "ahead",
    [
        lambda net, x: net.node("Sub", net.node("Mul", x, 2), 1),
        lambda net, x: net.node("Neg", x),
        lambda net, x: net.batch_norm(x),
        lambda net, x: net.node("Clip", x, -0.5, 0.7),
        lambda net, x: net.pad(x, 3),
    ],
)
@pytest.mark.parametrize("rounding", ["ROUND", "FLOOR"])
def test_the_host_does_what_precedes_the_input_quantizer(ahead, rounding):
    net = Net(2, 12)
    model = finish(
        net, net.block(net.quant(ahead(net, net.input), 8, 0.02, rounding=rounding), 3, act_bits=8)
    )
    assert_same_logits(model, net.input.sample[:1], net.input.sample[:1])


def test_bytes_beyond_a_clip_ahead_of_the_quantizer_are_clipped():
    net = Net(2, 12)
    check_network(finish(net, net.quant(net.node("Clip", net.input, -0.5, 0.75), 8, 2**-6)))


def unquantized():
    net = Net(2, 12)
    return net, net.dense(net.block(net.input, 3), 4)


@pytest.mark.parametrize(
    ("flag", "wanted"),
    [
        ("int8", (-128, 127, 1, 0, False)),
        ("uint4:0.25", (0, 15, 0.25, 0, False)),
        ("UINT8:1/64:128", (0, 255, 1 / 64, 128, False)),
        ("bipolar", (-1, 1, 1, 0, True)),
        ("ternary:0.5", (-1, 1, 0.5, 0, False)),
    ],
)
def test_input_format_flag(flag, wanted):
    net, y = unquantized()
    compiled = check_network(net.export(y), input_format=flag)
    form = compiled.program.input
    assert (form.low, form.high, form.scale, form.zero_point, form.bipolar) == wanted
    assert compiled.onnx == net.export(y)


def test_an_annotation_serves_for_the_flag():
    net, y = unquantized()
    net.annotations["iq"] = "INT4"
    assert check_network(net.export(y)).program.input.codes.span == (-8, 7)


@pytest.mark.parametrize(
    "flag", [None, "int17", "float32", "int8:0", "int8:nan", "int8:1/0", "int8:1e99", "int8:1:x"]
)
def test_a_missing_or_bad_input_format_is_refused(flag):
    net, y = unquantized()
    with pytest.raises(InputError, match="such as int8"):
        compile_model(net.export(y), input_format=flag)


def test_a_wide_input_quantizer_takes_two_bytes_unless_the_flag_says_otherwise():
    net, x = start(bits=16, scale=2**-12)
    model = finish(net, x)
    assert check_network(model).program.input.code_bytes == 2
    assert check_network(model, input_format="int8:0.03125").program.input.code_bytes == 1


def test_an_input_quantizer_of_more_than_16_bits_needs_the_flag():
    net, x = start(bits=17, scale=2**-12)
    with pytest.raises(InputError, match="more than the 16 bits"):
        compile_model(model := finish(net, x))
    check_network(model, input_format="int12:0.001953125")


def test_a_final_quantizer_gives_its_codes():
    net, x = start()
    program = check_network(net.export(net.quant(net.dense(x, 3), 4, 0.25))).program
    assert (program.output_scale, program.streams[-1].span) == (0.25, (-8, 7))


def test_several_positions_are_flattened_channels_first():
    net, x = start(2, 5)
    model = net.export(net.conv(x, 3, bias=True))
    assert_same_logits(model, net.input.sample[:1], net.input.sample[:1])
    assert compile_model(model).program.macs_per_frame == 5 * 3 * 2 * 3


@pytest.mark.parametrize("name", ["per_class_scales_4", "per_class_scales_8", "inception_with_own_scales"])
def test_logits_hold_their_tolerance_far_below_their_bound(name):
    form = compile_model(CASES[name]()).program.input
    check_network(CASES[name](), np.random.default_rng(0).integers(-6, 7, (4, form.length, form.channels)))


@pytest.mark.parametrize(
    ("stored", "given", "wanted"),
    [
        (None, None, ("0", "1")),
        (json.dumps(["AM, wide", "FM"]), None, ("AM, wide", "FM")),
        ("AM, FM", None, ("AM", "FM")),
        ("only one", ["ASK", "FSK"], ("ASK", "FSK")),
    ],
)
def test_class_names(stored, given, wanted):
    net, x = start()
    metadata = {} if stored is None else {"classes": stored}
    program = compile_model(net.export(net.dense(x, 2), **metadata), classes=given).program
    assert (program.classes, program.metadata) == (wanted, metadata)


def test_the_wrong_number_of_classes_is_refused():
    net, x = start()
    with pytest.raises(InputError, match="names 2 classes, but the model has 4"):
        compile_model(finish(net, x), classes=["AM", "FM"])


def any_length():
    net, x = start(2, 20)
    model = net.model(net.dense(net.quant(net.node("GlobalAveragePool", net.block(x, 3))), 4))
    model.graph.input[0].type.tensor_type.shape.dim[2].dim_param = "samples"
    return model.SerializeToString()


@pytest.mark.parametrize("length", [7, 40])
def test_a_model_of_any_length_is_fixed_at_the_one_given(length):
    compiled = check_network(any_length(), length=length)
    assert compiled.program.input.length == compile_model(compiled.onnx).program.input.length == length


@pytest.mark.parametrize("length", [None, 0, -3, 2.5, 1 << 70])
def test_a_model_of_any_length_needs_a_good_one(length):
    with pytest.raises(InputError, match="--length"):
        compile_model(any_length(), length=length)


def test_a_length_must_agree_with_a_fixed_model():
    model = finish(*start(2, 24))
    assert compile_model(model, length=24).onnx == model
    with pytest.raises(InputError, match=r"fixed shape \[2, 24\]"):
        compile_model(model, length=32)
