"""Networks in the shapes of published ones go from float ONNX to RTL with no editing."""

import numpy as np
import onnx
import pytest
import torch

import iqflow
from iqflow.common.errors import InputError
from iqflow.hw.family import ECP5
from iqflow.hw.plan.cost.traffic import buffer_bits
from iqflow.hw.plan.dse.foldings import candidate_folds
from iqflow.hw.plan.folding import Engine, Fold, FoldingKind
from iqflow.hw.plan.pipeline.context import contexts_of
from iqflow.hw.plan.pipeline.design import Design
from iqflow.quant.compiler import compile_model
from iqflow.quant.complex_layers import is_complex
from iqflow.quant.ops import Conv, Recurrence, Table
from iqflow.quant.ptq.convert import quantized_graph
from iqflow.quant.ptq.measure import logits_of
from iqflow.quant.ptq.settings import Settings
from iqflow.quant.ptq.source import SourceModel
from iqflow.quant.ptq.trainable import TrainableGraph
from tests.networks import literature
from tests.networks.builder import Net
from tests.networks.checks import check_network
from tests.quant.host.running import run
from tests.rtl import check_design, design_at

SHARED = "cldnn", "icamcnet", "mcnet", "petcgdnn", "ulcnn"
SLOW = "cldnn", "mcldnn", "amplitude_phase_lstm", "two_way_gru", "two_way_lstm_last", "petcgdnn"
NAMES = [pytest.param(it, marks=[pytest.mark.full] * (it in SLOW)) for it in (*SHARED, *literature.NETWORKS)]
RNG = np.random.default_rng(0)
FRAMES = (RNG.normal(0, 0.7, (96, 2, 128)) * RNG.uniform(0.5, 1.5, (96, 2, 1))).astype(np.float32)


@pytest.fixture
def float_model(request, shared):
    name = request.param
    return (
        shared(f"cases/literature/{name}.onnx").read_bytes() if name in SHARED else literature.network(name)
    )


def quantized(content, folder, **options):
    (folder / "float.onnx").write_bytes(content)
    iqflow.quantize(folder / "float.onnx", folder / "model.onnx", data=FRAMES, level="raw", **options)
    return (folder / "model.onnx").read_bytes()


def logits(content):
    return logits_of(SourceModel.read(content).graph, FRAMES.swapaxes(1, 2).astype(np.float64))


def ops_in(program, kind):
    return [op for stage in program.stages for op in stage.ops if isinstance(op, kind)]


@pytest.mark.parametrize("float_model", NAMES, indirect=True)
def test_it_is_read_as_onnx_runtime_runs_it_and_is_tracked_by_its_integers(float_model, tmp_path):
    before, shape = logits(float_model), SourceModel.read(float_model).input_layout.shape
    output = run(float_model, FRAMES[0].reshape(shape))[0]
    is_softmax = onnx.load_from_string(float_model).graph.node[-1].op_type == "Softmax"
    np.testing.assert_allclose(
        output, torch.tensor(before[0]).softmax(0) if is_softmax else before[0], atol=1e-5
    )

    after = logits(check_network(quantized(float_model, tmp_path), frames=5).onnx)
    # The median, as a phase of ±π may wrap round in a few frames.
    error, spread = (
        np.median(np.linalg.norm(it, axis=1)) for it in (after - before, before - before.mean(0))
    )
    assert error < 0.15 * spread


@pytest.mark.full
@pytest.mark.parametrize("float_model", [*SHARED, *literature.NETWORKS], indirect=True)
def test_it_is_bit_exact_in_rtl(float_model, tmp_path):
    quantized(float_model, tmp_path)
    built = iqflow.build(tmp_path / "model.onnx", tmp_path / "core", rate="1/200")
    found = iqflow.simulate(tmp_path / "core", frames=10)
    assert (found["mismatches"], built["host"]) == (0, [])
    assert {key: found[key] for key in built["predicted"]} == built["predicted"]


@pytest.mark.full
@pytest.mark.parametrize(
    "name", ["amplitude_phase_lstm", "se_resnet", "two_way_gru", "activations", "time_attention"]
)
def test_the_dynamo_exporter_gives_the_same_function(name, tmp_path):
    content = literature.network(name, dynamo=True)
    np.testing.assert_allclose(logits(content), logits(literature.network(name)), atol=1e-5)
    check_network(quantized(content, tmp_path), frames=4)


@pytest.mark.parametrize(
    "name", ["se_resnet", "time_attention", "spatial_attention", "complex", "two_way_states"]
)
def test_the_trainable_form_computes_the_quantized_graph(name):
    frames = FRAMES[:32].swapaxes(1, 2).astype(np.float64)
    graph = quantized_graph(SourceModel.read(literature.network(name)).graph, frames, Settings())
    module = TrainableGraph(graph, 8).double()
    found = module(torch.tensor(frames))
    np.testing.assert_allclose(found.detach(), logits_of(graph, frames), atol=1e-9)
    np.testing.assert_allclose(logits_of(module.trained(), frames), logits_of(graph, frames), atol=1e-9)
    found.square().sum().backward()
    assert all(layer.weight.grad.isfinite().all() and layer.weight.grad.any() for layer in module.layers)


@pytest.mark.parametrize(
    "attributes",
    [
        {"clip": 0.8},
        {"input_forget": 1},
        {"direction": "reverse"},
        {"activations": ["Sigmoid", "Softsign", "Relu"]},
    ],
)
@pytest.mark.parametrize("op_type", ["LSTM", "GRU"])
def test_the_options_of_onnxs_layers(op_type, attributes):
    """The GRU here resets before its matrix, and the LSTM has peepholes, which PyTorch's never do."""
    gates, net = 4 if op_type == "LSTM" else 3, Net(2, 128)
    options = {
        key: value[: gates - 1] if key == "activations" else value for key, value in attributes.items()
    }
    options = {key: value for key, value in options.items() if (op_type, key) != ("GRU", "input_forget")}
    parameters = [
        net.rng.normal(0, 0.5, (1, *shape)) for shape in ((3 * gates, 2), (3 * gates, 3), (6 * gates,))
    ]
    peepholes = [net.rng.normal(size=(1, 9))] * (op_type == "LSTM")
    y = net.node(
        op_type,
        net.node("Transpose", net.input, perm=[2, 0, 1]),
        *parameters,
        *peepholes,
        hidden_size=3,
        **options,
    )
    net.nodes[-1].input[4:4] = [""] * 3 * len(peepholes)
    net.nodes.append(
        onnx.helper.make_node(
            "ReduceMean", [y.name, net.constant(np.array([0, 1])).name], ["out"], keepdims=0
        )
    )
    model = net.model(type(y)("out", None))
    model.ir_version = 9
    content = model.SerializeToString()
    np.testing.assert_allclose(logits(content)[0], run(content, FRAMES[:1])[0], atol=1e-5)


def test_the_gates_of_a_recurrent_layer_share_two_arrays_and_its_loop_is_named(tmp_path):
    quantized(literature.network("time_attention"), tmp_path)
    program = compile_model(tmp_path / "model.onnx").program
    (loop,) = (plan for plan in design_at(program, "1").plans if plan.cell)
    assert [it.conv.weights.shape for it in loop.arrays] == [(12, 1, 4)]
    assert {source.stream for source in loop.stage.sources} == {loop.context.stream - 1}
    assert program.macs_per_frame == 31 * (60 + 72 + 48 + 4) + 44
    assert len(ops_in(program, Recurrence)) == 1

    with pytest.raises(InputError, match=r"the loop of recurrent1 bounds it.* --rate (\d+/\d+)"):
        iqflow.plan(tmp_path / "model.onnx", rate="1")
    assert "recurrent1 bounds the rate" in str(
        iqflow.build(tmp_path / "model.onnx", tmp_path / "core", rate="max")
    )


def test_a_chain_of_activations_is_one_table():
    net = Net(3, 8)
    x = net.quant(net.input, 8, 0.03)
    for op_type in "Gelu", "Tanh", "Mish", "Abs":
        x = net.quant(net.node(op_type, x), 7)
    program = check_network(net.export(net.dense(x, 3))).program
    assert [type(op) for op in program.stages[0].ops] == [Table]
    assert [table.values.shape for table in ops_in(program, Table)] == [(1, 256)]


@pytest.mark.parametrize(
    "rate", ["1", pytest.param("1/3", marks=pytest.mark.full), pytest.param("2", marks=pytest.mark.full)]
)
def test_a_complex_convolution_is_one_stage_of_three_products(rate):
    net = Net(2, 16)
    x = net.quant(net.input, 8, 2**-5)
    (i, q), (a, b) = (
        (net.slice(x, 1, n, n + 1) for n in range(2)),
        (net.weights((2, 1, 3), 8, scale=2**-7) for _ in "ab"),
    )
    ii, qq, iq, qi = (net.node("Conv", *pair, pads=[1, 1]) for pair in ((i, a), (q, b), (i, b), (q, a)))
    y = net.quant(
        net.relu(net.node("Concat", net.node("Sub", ii, qq), net.node("Add", iq, qi), axis=1)), 8, 2**-5
    )
    program = check_network(net.export(net.dense(net.node("GlobalMaxPool", y), 3))).program
    assert [stage.name for stage in program.stages] == ["conv1", "dense1"]

    taps = 1 if rate == "1/3" else 3
    fold = Fold(
        4, 2, taps, 2 if taps == 1 else 4, 2 if rate == "2" else 1, wide=rate == "2", engine=Engine.GAUSS
    )
    assert (fold,) in candidate_folds(
        contexts_of(program)[0], ECP5, FoldingKind.WIDE if fold.wide else FoldingKind.DSP
    )
    design = Design.of(program, [(fold,), (Fold(3, 4, 1, 1),)], ECP5, input_bytes=4)
    assert design.plans[0].array_dsps == 6 * taps * fold.positions
    check_design(design)


def test_quantize_keeps_a_complex_layer_complex(tmp_path):
    program = compile_model(quantized(literature.network("complex"), tmp_path)).program
    assert [is_complex(conv.weights) for conv in ops_in(program, Conv)] == [False, True, False]


def test_a_frame_ten_times_as_long_costs_at_most_ten_times_the_buffer():
    def bits(length):
        net = Net(2, length)
        x = net.block(net.quant(net.input, 8, 0.03), 4, act_bits=8)
        gate = net.quant(net.node("Sigmoid", net.conv(net.quant(net.node("GlobalAveragePool", x)), 4, 1)))
        y = net.slice(net.quant(net.node("Mul", x, gate)), 2, -1, -(2**31), -1)
        model = net.export(net.dense(net.node("GlobalMaxPool", net.block(y, 2)), 3))
        return buffer_bits(design_at(compile_model(model).program, "1/4", ECP5))

    assert 100 * 4 * 8 < bits(100) < bits(1000) <= 10 * bits(100)
