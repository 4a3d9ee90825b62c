"""FINN's cleaned and streamlined graphs, against QONNX's own executor."""

import numpy as np
import onnx
import pytest
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.custom_op.registry import getCustomOp
from qonnx.transformation.channels_last import ConvertToChannelsLastAndClean
from qonnx.util.cleanup import cleanup_model

from iqflow.common.errors import InputError
from iqflow.quant.compiler import compile_model
from iqflow.quant.golden import run_logits
from iqflow.quant.host.split import split_for_host
from iqflow.quant.storage import dump_program, load_program
from tests.networks.builder import Net
from tests.networks.cases import finish, start
from tests.networks.checks import check_network
from tests.quant.host.running import through

EVEN = (np.arange(-8, 7) + 0.5) / 4


def thresholded(net, x, rows, steps=7, **attributes):
    levels = np.quantile(x.sample, np.sort(net.rng.uniform(0.1, 0.9, (rows, steps))))
    return net.node("MultiThreshold", x, levels, out_dtype="UINT3", **attributes)


def assert_same_logits(net, y, program, frames=None):
    found = run_logits(program, program.input.quantize(net.input.sample if frames is None else frames))
    np.testing.assert_allclose(found * program.output_scale, y.sample, atol=1e-4 * np.abs(y.sample).max())


@pytest.mark.parametrize(
    ("thresholds", "attributes", "wanted"),
    [
        ([EVEN] * 2, {"out_dtype": "INT4", "data_layout": "NCW"}, (-8, 7, 0.25, 0)),
        ([EVEN], {"out_dtype": "INT4", "out_bias": -8.0}, (-8, 7, 0.25, 0)),
        ([EVEN[1:]], {"out_dtype": "INT4", "out_bias": -7.0}, (-7, 7, 0.25, 0)),
        ([EVEN] * 2, {"out_dtype": "UINT4"}, (0, 15, 0.25, 8)),
        ([[0.0]], {"out_dtype": "BIPOLAR", "out_scale": 2.0, "out_bias": -1.0}, (-1, 1, 1, 0)),
        ([EVEN, EVEN / 2], {"out_dtype": "INT4"}, (-8, 7, 0.25, 0)),
    ],
)
def test_thresholds_on_the_input_are_its_quantizer(thresholds, attributes, wanted):
    net = Net(2, 16)
    net.input.sample[:] = np.rint(net.input.sample * 8) / 8  # Half of the values lie on a threshold.
    y = net.dense(net.block(net.node("MultiThreshold", net.input, thresholds, **attributes), 3), 4)
    program = load_program(dump_program(check_network(net.export(y)).program))
    form = program.input
    assert [stage.name for stage in program.stages] == ["conv1", "dense1"]
    assert (form.low, form.high, form.scale, form.zero_point) == wanted
    assert_same_logits(net, y, program)


@pytest.mark.parametrize("gain", [1, -0.5])
def test_uneven_input_thresholds_are_kept_exactly(gain):
    net = Net(2, 16)
    y = net.dense(thresholded(net, net.node("Add", net.node("Mul", net.input, gain), 0.25), 2), 4)
    compiled = compile_model(net.export(y))
    assert any("unevenly spaced" in note for note in compiled.notes)
    assert_same_logits(net, y, compiled.program)


def test_an_annotation_that_reaches_no_threshold_is_widened_with_a_warning():
    net = Net(2, 16)
    net.annotations["iq"] = "INT2"
    compiled = check_network(
        finish(net, net.node("MultiThreshold", net.input, [[2, 2, 2]], out_dtype="UINT2"))
    )
    assert compiled.program.input.codes.span == (-128, 127)
    assert "annotated INT2, but no such value crosses a threshold" in compiled.notes[0]


def test_an_annotated_input_comes_before_its_thresholds():
    net = Net(2, 16)
    net.annotations["iq"] = "INT8"
    x = net.node("MultiThreshold", net.input, [EVEN * 40], out_dtype="UINT4")
    assert (
        check_network(net.export(net.node("TopK", net.dense(x, 4), np.array([1])))).program.input.high == 127
    )


@pytest.mark.parametrize(
    ("shape", "rows", "layout"),
    [
        ((16, 4), 4, ""),
        ((4, 4), 4, ""),
        ((4, 4), 4, "NCW"),
        ((4, 4), 4, "NWC"),
        ((4, 4), 1, ""),
        ((4, 4, 4), 4, ""),
        ((3, 2, 5), 5, "NHWC"),
    ],
)
def test_the_axis_is_that_of_qonnxs_executor(shape, rows, layout):
    net = Net(*shape)
    x = net.quant(net.input, 8, 1 / 32)
    counts = thresholded(net, x, rows, **({"data_layout": layout} if layout else {}))
    node = net.nodes[-1]
    context = {x.name: x.sample, node.input[1]: onnx.numpy_helper.to_array(net.initializers[-1])}
    getCustomOp(node).execute_node(context, None)
    np.testing.assert_array_equal(counts.sample, context[counts.name])
    check_network(finish(net, counts))


def early_qonnx(tail=lambda net, x: x):
    """Its first thresholds would fit either axis, and only its second show which is meant."""
    net, x = start(4, 4)
    x = thresholded(net, net.conv(x, 4), 4, data_layout="NCW")
    x = thresholded(net, net.conv(x, 3), 3, data_layout="NCW")
    y = net.dense(tail(net, x), 4)
    for node in net.nodes:
        if node.op_type == "MultiThreshold":
            node.attribute.remove(next(each for each in node.attribute if each.name == "data_layout"))
    return net, y


def test_thresholds_that_fit_only_axis_1_mark_an_early_version():
    net, y = early_qonnx()
    compiled = compile_model(net.export(y))
    assert any("read along axis 1" in note for note in compiled.notes)
    assert_same_logits(net, y, compiled.program)


@pytest.mark.parametrize("in_head", [False, True])
def test_thresholds_run_on_the_host_though_their_domain_is_unlisted(in_head):
    def curved(net, x):
        x = thresholded(net, net.node("Sinh", x), 3, data_layout="NCW")
        for _ in range(2 * in_head):
            x = thresholded(net, net.conv(x, 3), 3, data_layout="NCW")
        return x

    net, y = early_qonnx(curved)
    model = net.model(y)
    del model.opset_import[1]
    split = split_for_host(model.SerializeToString())
    assert (bool(split.head), bool(split.tail)) == (in_head, not in_head)
    found = np.concatenate([through(split, x[None].astype(np.float32)) for x in net.input.sample])
    np.testing.assert_allclose(found, y.sample, atol=1e-4 * np.abs(y.sample).max())


def windows(net, x, **attributes):
    given = {"kernel_size": [3, 1], "stride": [1, 1], "pad_amount": [1, 0, 1, 0], "input_shape": "()"}
    return net.node("Im2Col", x, **(given | attributes))


@pytest.mark.parametrize(
    "attributes", [{}, {"stride": [2, 1], "dilations": [2, 1]}, {"pad_value": 3}, {"depthwise": 1}]
)
def test_a_streamlined_graph_has_convolutions_again(attributes):
    net = Net(16, 1, 4)
    x = net.node("MultiThreshold", net.input, [EVEN], out_dtype="UINT4", data_layout="NHWC")
    weights = net.rng.integers(1, 8, (3, 4, 4)) * (np.eye(4) if "depthwise" in attributes else 1.0)
    x = net.node("MatMul", windows(net, x, **attributes), weights.reshape(12, 4))
    x = net.node(
        "MaxPoolNHWC", thresholded(net, x, 4, 1, data_layout="NHWC"), kernel_shape=[2, 1], strides=[2, 1]
    )
    x = net.node("XnorPopcountMatMul", windows(net, x), net.rng.integers(0, 2, (12, 5)) * 1.0)
    x = net.node("Flatten", thresholded(net, x, 5, 1, data_layout="NHWC"))
    y = net.node("XnorPopcountMatMul", x, net.rng.integers(0, 2, (x.channels, 3)) * 1.0)
    model = net.export(net.node("TopK", y, np.array([1])))
    compiled = check_network(model)
    assert (compiled.onnx, compiled.program.input.length) == (model, 16)
    assert compiled.program.stages[0].ops[0].groups == (4 if "depthwise" in attributes else 1)


@pytest.mark.parametrize("input_last", [False, True])
def test_qonnxs_channels_last_form_gives_the_same_logits(input_last):
    net, x = start(2, 16)
    y = net.dense(net.pool(net.block(net.block(x, 4), 4, groups=2), 2, pads=[0, 0]), 3)
    model = net.model(y)
    model.ir_version, model.opset_import[0].version = 8, 13
    for node in model.graph.node:
        if node.op_type == "Conv":  # QONNX requires what ONNX leaves optional.
            node.attribute.append(onnx.helper.make_attribute("kernel_shape", [3]))
    converted = cleanup_model(ModelWrapper(model)).transform(ConvertToChannelsLastAndClean(input_last)).model
    moved = {node.op_type for node in converted.graph.node if node.domain.endswith("channels_last")}
    assert moved == {"Conv", "BatchNormalization", "MaxPool"}
    assert_same_logits(net, y, compile_model(converted.SerializeToString()).program)


def test_hardware_layers_are_sent_back_a_step():
    net, x = start()
    model = net.model(net.node("MVAU", x))
    model.graph.node[-1].domain = "finn.custom_op.fpgadataflow"
    with pytest.raises(InputError, match=r"\(MVAU\).*step_streamline"):
        compile_model(model.SerializeToString())
