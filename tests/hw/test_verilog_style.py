"""The generated Verilog as a reviewer meets it."""

import re

import onnx
import pytest

import iqflow
from tests.hw.lint import complaints
from tests.networks.builder import Net

NASTY = "/block.0/Conv */ `define X\\\n synthesis translate_off"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder, net = tmp_path_factory.mktemp("review"), Net(2, 16)
    model = net.model(net.dense(net.pool(net.block(net.quant(net.input, 8, 0.03, signed=True), 8), 2), 2))
    next(node for node in model.graph.node if node.op_type == "Conv").name = NASTY
    onnx.save(model, folder / "small.onnx")
    build = iqflow.build(folder / "small.onnx", folder, rate="1/64", classes=["a\nb", "é"], registers=True)
    return build, (folder / "iqflow_top.v").read_text()


def test_the_header_has_the_model_and_the_timing_and_users_text_stays_text(built):
    build, verilog = built
    header = verilog.partition("// verilator")[0]
    for words in (
        build["sha256"]["model.onnx"],
        r'"a\nb" "\u00e9"',
        "{latency_cycles} cycles".format_map(build["predicted"]),
    ):
        assert words in header
    assert verilog.isascii()
    assert complaints(verilog) == []


def test_ports_are_grouped_and_stages_are_named_after_their_layers(built):
    _, verilog = built
    groups = verilog.partition("module iqflow_top(\n")[2].partition(");")[0].split("\n\n")
    assert [set(re.findall(r"(clk|rst|[sm]_axi[sl])", group)) for group in groups] == [
        {"clk", "rst"},
        {"s_axis"},
        {"m_axis"},
        {"s_axil"},
    ]
    assert re.search(
        r"// Stage conv1: conv k3.*\n(//.*\n)+module iqflow_top_stage0_block_0_Conv_define\w*\(", verilog
    )


def test_every_signal_has_a_name_and_the_weights_stand_apart(built):
    logic, _, rest = built[1].partition("// ==== Weights ====")
    code = re.sub(r"//.*", "", logic)
    assert re.findall(r"\\\S+|\b_\d+_\b|\b(?:part|signal|port)(?:_\d+)?\b", code) == []
    assert ".INIT(" not in code
    assert len(re.findall(r"module iqflow_top_stage\d\w*_weights_\d+\(", rest)) == 2
