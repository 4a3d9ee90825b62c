"""Bad model files get an InputError that says what is wrong, and never anything else."""

import numpy as np
import onnx
import pytest

from iqflow.common.errors import InputError
from iqflow.quant.compiler import compile_model
from iqflow.quant.importer.files import MAX_FILE_BYTES, MAX_NODES
from tests.networks.builder import Net
from tests.networks.cases import CASES, finish, start
from tests.networks.random_networks import random_network


def small():
    net, x = start()
    return net.model(net.dense(net.block(x, 3), 4))


def refused(model, message):
    with pytest.raises(InputError, match=message):
        compile_model(model.SerializeToString() if isinstance(model, onnx.ModelProto) else model)


def test_one_error_lists_every_unsupported_node():
    net, x = start()
    x = net.node("Sinh", net.conv(x, 3))
    x = net.node("Pad", net.node("InstanceNormalization", x), np.array([0, 0, 1, 0, 0, 1]), mode="reflect")
    x = net.node("Cosh", net.node("Softmax", net.node("Mystery", net.relu(x))))
    with pytest.raises(InputError) as caught:
        compile_model(finish(net, x))
    title, *lines = str(caught.value).splitlines()
    assert title.startswith("6 nodes")
    wanted = "Sinh", "InstanceNormalization", "Pad", "Mystery", "Softmax", "Cosh"
    for line, op_type in zip(lines, wanted, strict=True):
        assert f"node '{op_type}_" in line
        assert f"({op_type}): " in line
        assert "; " in line  # The reason, then what to do.


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (lambda net, x: net.node("MatMul", x, net.node("Transpose", x, perm=[0, 2, 1])), "self-attention"),
        (lambda net, x: net.node("Greater", x, net.node("GlobalMaxPool", x)), "broadcasts one branch"),
        (lambda net, x: net.node("Div", x, 0), "divides by zero"),
        (lambda net, x: net.node("Div", x, net.quant(net.conv(x, 2), 12)), "table of two values"),
        (lambda net, x: net.scan([x], 1, lambda s, i: [net.node("Add", *s, *i)]), "state is not quantized"),
        (lambda net, x: net.node("Mul", x, np.nan), "NaN"),
        (lambda net, x: net.quant(x, 8, -1.0), "scale is not a positive number"),
        (lambda net, x: net.quant(x, 2.5, 1.0), "bit width"),
        (
            lambda net, x: net.conv(net.node("Gather", x, np.array([2, 0, 1]), axis=2), 2),
            "order that a stream cannot give",
        ),
        (lambda net, x: net.node("Pad", x, np.array([0, 1, 0, 0, 0, 0])), "axis other than time"),
        (lambda net, x: net.node("Pad", x, np.array([0, 0, 1, 0, 0, 0]), -np.inf), "pads with -inf"),
        (lambda net, x: net.node("Conv", x, net.rng.normal(size=(3, 2, 5))), "weights are floats"),
        (lambda net, x: net.quant(net.conv(x, 2, bits=8), 32, 1e-8), "cannot be computed exactly"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_unsupported_use(layer, message):
    net, x = start()
    refused(finish(net, layer(net, x)), message)


def test_a_true_2d_convolution():
    net = Net(1, 8, 12)
    refused(
        finish(net, net.node("Conv", net.quant(net.input), net.weights((2, 1, 3, 3)))),
        "two axes, as over a 2-D image",
    )


def test_frames_of_a_batch_stay_apart():
    net, x = start(batch=8)
    refused(finish(net, net.slice(x, 0, -1, -99, -1)), "mixes the frames")


def test_sums_that_overflow_64_bits():
    net, x = start(2, 512)
    refused(net.export(net.dense(x, 2, bits=48, levels=2**47 - 2**30, scale=1.0)), "62 bits")


@pytest.mark.parametrize("index", range(len(small().graph.node)))
def test_an_unknown_attribute(index):
    model = small()
    model.graph.node[index].attribute.append(onnx.helper.make_attribute("twist", 1))
    refused(model, f"{model.graph.node[index].name}.*'twist' is not understood")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda graph: graph.node[2].input.__setitem__(0, graph.node[4].output[0]), "cycle through"),
        (lambda graph: graph.node[2].input.__setitem__(0, "nowhere"), "never written"),
        (lambda graph: graph.node[3].output.__setitem__(0, graph.node[2].output[0]), "written twice"),
        (lambda graph: graph.node[2].input.pop(), "is missing"),
        (lambda graph: setattr(graph.node[2], "domain", "com.example"), "domain"),
        (lambda graph: setattr(graph.initializer[3], "raw_data", b"1234"), "malformed"),
        (lambda graph: graph.initializer[3].dims.append(1 << 40), "at most 16,777,216 values"),
        (lambda graph: setattr(graph.input[0].type.tensor_type.shape.dim[2], "dim_param", "n"), "--length"),
        (
            lambda graph: setattr(graph.input[0].type.tensor_type.shape.dim[2], "dim_value", 1 << 40),
            "at most",
        ),
        (lambda graph: graph.output.add(name=graph.node[0].output[0]), "logits alone"),
        (lambda graph: graph.node.extend([graph.node[0]] * MAX_NODES), "nodes, but at most"),
    ],
)
def test_a_broken_graph(damage, message):
    model = small()
    damage(model.graph)
    refused(model, message)


@pytest.mark.parametrize("op_type", ["ConstantOfShape", "Range", "Expand", "Pad"])
def test_a_small_file_cannot_ask_for_huge_tensors(op_type):
    net, x = start()
    model, huge = net.model(net.node("Identity", x)), np.array([0, 0, 1 << 40, 0, 0, 0])
    operands = {
        "ConstantOfShape": [huge[2:3]],
        "Range": [np.array(0), np.array(1 << 40), np.array(1)],
        "Expand": [np.array(1.0), huge[2:3]],
        "Pad": [huge],
    }[op_type]
    names = [f"operand{n}" for n in range(len(operands))]
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, operands, names))
    model.graph.node.append(onnx.helper.make_node(op_type, [x.name] * (op_type == "Pad") + names, ["huge"]))
    model.graph.node.append(onnx.helper.make_node("Add", [x.name, "huge"], ["y"]))
    model.graph.output[0].name = "y"
    refused(model, f"{op_type}.*at most")


def test_files_that_are_not_models(tmp_path):
    refused(b"", "holds no graph")
    refused(b"a text file, and not a model\n", "cannot be read")
    refused(tmp_path / "absent.onnx", "cannot read")
    refused(tmp_path, "not a file")
    with (tmp_path / "huge.onnx").open("wb") as file:
        file.truncate(4 * MAX_FILE_BYTES)
    refused(tmp_path / "huge.onnx", "at most 256 MiB")


def test_truncated_files():
    content = small().SerializeToString()
    for size in range(0, len(content) - 64, 7):
        refused(content[:size], "cannot be read")


@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.full] * (n >= 4)) for n in range(40)])
def test_random_damage_is_compiled_or_refused(seed):
    rng, content = np.random.default_rng(seed), random_network(seed) if seed else CASES["classic_2_by_k"]()
    refusals = 0
    for _ in range(100):
        damaged = bytearray(content)
        for place in rng.integers(len(content), size=rng.integers(1, 3)):
            damaged[place] = rng.choice([0, 1, 2, 127, 255, damaged[place] ^ 1, rng.integers(256)])
        try:
            compile_model(bytes(damaged))
        except InputError:  # Any other exception fails the test.
            refusals += 1
    assert 0 < refusals < 100


@pytest.fixture
def external(tmp_path):
    """Saves a model in tmp_path/model with its data beside it, then points it at `location`."""

    def save(location, **entries):
        path = tmp_path / "model" / "net.onnx"
        path.parent.mkdir()
        onnx.save(small(), path, save_as_external_data=True, location="net.data", size_threshold=0)
        (tmp_path / "outside.data").write_bytes((path.parent / "net.data").read_bytes())
        (path.parent / "link.data").symlink_to(tmp_path / "outside.data")
        (path.parent / "up").symlink_to(tmp_path)
        (path.parent / "loop").symlink_to("loop")
        model = onnx.load(path, load_external_data=False)
        for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
            entry.value = (entries | {"location": location}).get(entry.key, entry.value)
        path.write_bytes(model.SerializeToString())
        return path

    return save


def test_external_data_is_inlined(external):
    path = external("net.data")
    assert onnx.load_from_string(compile_model(path).onnx) == small()
    refused(path.read_bytes(), "as a path")


@pytest.mark.parametrize("location", ["../outside.data", "{}/outside.data", "link.data", "up/outside.data"])
def test_external_data_cannot_leave_the_folder(external, tmp_path, location):
    refused(external(location.format(tmp_path)), "outside the model's folder")


@pytest.mark.parametrize(
    ("location", "entries"),
    [
        ("gone.data", {}),
        ("loop", {}),
        ("a\0b", {}),
        ("net.data", {"offset": "-1"}),
        ("net.data", {"length": str(1 << 50)}),
        ("net.data", {"length": "many"}),
    ],
)
def test_bad_external_data(external, location, entries):
    refused(external(location, **entries), "keeps its data in")
