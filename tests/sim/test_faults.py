"""The comparison must fail when the hardware is wrong."""

import re
from dataclasses import replace

import pytest

from iqflow.common.errors import InputError
from iqflow.hw.datasheet import Datasheet
from iqflow.hw.verilog import TOP, core_verilog
from iqflow.quant.compiler import compile_model
from iqflow.sim import compare
from iqflow.sim.verify import verify
from tests.networks.builder import Net
from tests.networks.checks import input_codes
from tests.rtl import design_at


@pytest.fixture(scope="module")
def design():
    net = Net(2, 16)
    x = net.block(net.quant(net.input, 8, 0.03, signed=True), 3, act_bits=8, bits=8)
    x = net.block(x, 4, act_bits=8, bits=8)
    return design_at(compile_model(net.export(net.dense(x, 3, bits=8))).program, "1/64")


def verified(design, verilog):
    return verify(verilog, Datasheet.of(design, TOP), design.program, input_codes(design.program.input, 8))


def test_one_corrupt_weight_is_found_and_placed(design, monkeypatch):
    verilog = core_verilog(design)
    # With one multiplier, conv2's ROM has nine weights to a channel: this one is channel 2's.
    start = re.search(rf"module {TOP}_stage1_\w+_weights_1\(", verilog).end()
    weight = re.compile(r"words_0\[22\] = 8'h(\w\w);").search(verilog, start)
    corrupt = f"{verilog[: weight.start(1)]}{int(weight[1], 16) ^ 0x40:02x}{verilog[weight.end(1) :]}"
    found = verified(design, corrupt)
    assert (found.first_mismatch.stage, found.first_mismatch.channel) == ("conv2", 2)
    assert found.first_mismatch.expected != found.first_mismatch.got
    assert found.mismatches > 0
    assert found.exact_frames < found.frames

    monkeypatch.setattr(compare, "_CODES_AT_ONCE", 1)  # As for long frames, which are compared one by one.
    again = verified(design, corrupt)
    assert (again.first_mismatch, again.mismatches) == (found.first_mismatch, found.mismatches)


def test_a_run_beyond_the_harness_is_refused_before_anything_is_compiled(design, monkeypatch):
    sheet, codes = Datasheet.of(design, TOP), input_codes(design.program.input, 8)
    with pytest.raises(InputError, match="higher --rate"):
        verify("", replace(sheet, interval=2**28), design.program, codes)
    monkeypatch.setattr("iqflow.sim.verify._MOST_TRACE_BYTES", 1000)
    with pytest.raises(InputError, match="shorter frames"):
        verify("", sheet, design.program, codes)


def test_a_core_that_hangs_is_reported(design):
    verilog, edits = re.subn(r"assign can_step = [^;]*;", "assign can_step = 0;", core_verilog(design))
    found = verified(design, verilog)
    assert edits
    assert (found.faults, found.exact_frames, found.figures) == (("the core hung",), 0, None)
    assert found.first_mismatch.got is None
