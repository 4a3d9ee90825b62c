"""What an export has beside the bare core: the front end, and the register map for software."""

import runpy
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import iqflow
from iqflow.artifacts.build_dir import BuildFolder
from iqflow.boards.handover.register_files import manual_table
from iqflow.boards.radio.agc_model import AgcParameters, control_gain
from iqflow.hw.registers import REGISTERS, Feature, registers_of
from iqflow.quant.golden import run_logits
from iqflow.quant.monitor.golden import GoldenMonitor
from iqflow.sim.loader import loader_parts
from iqflow.sim.verilator import compile_simulator, run_cocotb, visibility
from tests.boards.surroundings import restless_samples
from tests.hw.lint import complaints
from tests.monitors import band, small_classifier
from tests.networks.builder import Net

BENCH = """module bench;
  logic clk = 0, radio_clk = 0, rst = 1, radio_valid = 0, done = 0;
  logic m_axis_tready = 1, m_axis_tvalid, m_axis_tlast;
  logic [11:0] radio_i = 0, radio_q = 0;
  logic [31:0] m_axis_tdata, frame_number = 0, frames_dropped = 0, samples_dropped = 0, samples [{count}];
  logic [15:0] m_axis_tuser;
  int count = -40, results = $fopen("results.txt", "w"), mismatches = 0;
{loader}
  {top}_radio dut (.*);
  initial $readmemh("samples.hex", samples);
  always #10 clk = !clk;
  always #{half} radio_clk = !radio_clk;
  always @(negedge radio_clk) begin
    rst = count < -30;
    radio_valid = count >= 0 && count < {count};
    {{radio_q, radio_i}} = {{samples[count][31:20], samples[count][15:4]}};
    if (count++ > {count} + {linger}) begin
      $fclose(results);
      done = 1;
    end
  end
  always @(posedge clk) if (m_axis_tvalid && !done)
    $fdisplay(results, "%0d %0d %0d", $signed(m_axis_tdata), frame_number, frames_dropped + samples_dropped);
endmodule
"""


def exported(folder, **options):
    (folder / "small.onnx").write_bytes(small_classifier())
    iqflow.build(folder / "small.onnx", folder, **options)
    return BuildFolder.open(folder), iqflow.export(folder, radio=12)["top"]


def play(built, top, samples, half, linger):
    """Returns each word that comes out, with its frame's number and what was dropped."""
    folder, loader = built.path / "export", loader_parts(built.build.address_bits)["loader"]
    (folder / "samples.hex").write_text("".join(f"{word:08x}\n" for word in samples.view("<u4").ravel()))
    (folder / "writes.txt").touch()
    bench = BENCH.format(top=top, count=len(samples), half=half, linger=linger, loader=loader)
    sources = {name: (folder / name).read_text() for name in (f"{top}.v", f"{top}_radio.v")}
    assert complaints("".join(sources.values())) == []
    sources |= {"bench.vlt": visibility("bench", ("done", "mismatches")), "bench.sv": bench}
    simulator = compile_simulator("bench", sources, ["-Wno-fatal"], optimize=bool(built.build.monitor))
    run_cocotb(simulator, "bench", "iqflow.sim.netlist.await_verdict", folder, {})
    return np.loadtxt(folder / "results.txt", np.int64)


@pytest.mark.parametrize(("loadable", "half"), [(True, 7), pytest.param(False, 47, marks=pytest.mark.full)])
def test_raw_samples_on_their_own_clock_give_the_golden_models_logits(tmp_path, loadable, half):
    built, top = exported(tmp_path, rate="1/4", loadable=loadable)
    samples, gain = restless_samples(12, 32 * 60), AgcParameters.for_input(built.program.input, 1, 12)
    logits, numbers, dropped = (
        play(built, top, (16 * samples).astype("<i2"), half, 4000).reshape(-1, 3, 3).transpose(2, 0, 1)
    )
    frames = control_gain(gain, samples).reshape(-1, 32, 2)
    assert logits.tolist() == run_logits(built.program, frames[numbers[:, 0]]).tolist()
    assert (numbers[:, 0] - dropped[:, 0]).tolist() == list(range(len(logits)))
    assert (len(logits) == 60) == (half > 40)  # A radio that is too fast loses whole frames.


@pytest.mark.full
def test_a_wide_input_keeps_its_range_through_the_front_end_and_the_shell(tmp_path):
    net = Net(2, 32)
    x = net.block(net.quant(net.input, 12, 0.002, signed=True), 4, act_bits=8, bits=8)
    (tmp_path / "wide.onnx").write_bytes(net.export(net.dense(net.node("GlobalMaxPool", x), 3, bits=8)))
    iqflow.build(tmp_path / "wide.onnx", tmp_path, rate="1/4", input_rms=1)
    built, top = BuildFolder.open(tmp_path), iqflow.export(tmp_path, radio=12)["top"]
    samples = restless_samples(12, 32 * 30)
    frames = control_gain(AgcParameters.for_input(built.program.input, 1, 12), samples).reshape(-1, 32, 2)
    logits = play(built, top, (16 * samples).astype("<i2"), 47, 4000)[:, 0].reshape(-1, 3)
    assert frames.max() > 1024
    assert logits.tolist() == run_logits(built.program, frames).tolist()

    (16 * samples).astype("<i2").tofile(capture := tmp_path / "capture.cs16")
    on_the_shell = iqflow.classify(tmp_path, capture, logits=True, on="shell")
    assert on_the_shell["logits"] == iqflow.classify(tmp_path, capture, logits=True)["logits"]


@pytest.mark.full
def test_and_a_monitors_events(tmp_path):
    built, top = exported(tmp_path, monitor=True, signals=1, rate="1/2")
    samples = band(20, (0.2, 0.1, 1, 2))
    (event,) = GoldenMonitor(built.build.monitor.spec, lambda codes: run_logits(built.program, codes)).feed(
        samples
    )
    words, _, dropped = play(built, top, samples, 21, 8192).T
    assert ((words % 2**32).tolist(), dropped.max()) == (list(event.words()), 0)


def test_the_header_and_the_class_have_the_maps_addresses(tmp_path):
    built, top = exported(tmp_path, loadable=True)
    registers, done = registers_of(Feature.LOADABLE), []
    module = runpy.run_path(str(built.path / f"export/{top}_registers.py"))
    device = module["Registers"](lambda address: address, lambda *write: done.append(write), 0x8000_0000)
    readable = [it for it in registers if it.access.is_readable]
    assert [getattr(device, it.name) for it in readable] == [0x8000_0000 + it.address for it in readable]
    count = iqflow.weights(tmp_path, tmp_path, tmp_path / "weights.txt")["writes"]
    device.load(tmp_path / "weights.txt")
    assert (len(done), done[0]) == (count, (0x8000_0020, built.build.loadable.layout))
    with pytest.raises(AttributeError):
        device.frames_done = 0

    checks = "".join(
        f'_Static_assert(IQFLOW_TOP_{it.name.upper()} == {it.address}, "");\n' for it in registers
    )
    checks += '_Static_assert(IQFLOW_TOP_FEATURES_VERSION_MASK == 0xFF00, "");\n'
    source = f'#include "export/{top}_registers.h"\n{checks}'
    if not (compiler := shutil.which("cc")):
        pytest.skip("there is no C compiler")
    subprocess.run(
        [compiler, "-Wall", "-Werror", "-fsyntax-only", "-xc", "-"],
        input=source.encode(),
        cwd=tmp_path,
        check=True,
    )


def test_the_manual_has_the_maps_table():
    assert len({it.address for it in REGISTERS}) == len(REGISTERS)
    assert manual_table() in (Path(__file__).parents[3] / "docs/loading.md").read_text()
