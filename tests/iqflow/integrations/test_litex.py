"""The example's SoC, as LiteX generates it, in Verilator."""

import csv
import hashlib
import json
import runpy
from functools import partial
from pathlib import Path

import pytest
from litex.gen import LiteXModule
from litex.soc.integration.builder import Builder
from migen import ClockDomain

import iqflow
from iqflow.artifacts.build_dir import BuildFolder
from iqflow.integrations.litex_cores import Classifier, Monitor
from iqflow.monitoring.weights import load_into
from iqflow.quant.golden import run_logits
from iqflow.quant.monitor.golden import GoldenMonitor
from iqflow.quant.monitor.spec import DetectorSettings
from iqflow.sim.verilator import compile_simulator, run_cocotb, visibility
from tests.monitors import band, small_classifier
from tests.networks.retraining import retrained

EXAMPLE = runpy.run_path(str(Path(__file__).parents[3] / "examples/litex/monitor_soc.py"))
SAMPLES = band(20, (0.2, 0.1, 1, 2), (-0.25, 0.05, 1, 3), (-0.1, 0.05, 3, 2))
BIT_CYCLES, SYS_HALF, RADIO_HALF = 10, 100, 252  # As 77.5 to 30.72 MHz.

BOARD = f"""module board;
  logic clk25 = 0, radio_clk = 0, radio_valid = 0, serial_rx = 1, serial_tx, start = 0, done = 0, changed = 0;
  logic [11:0] radio_i = 0, radio_q = 0;
  logic [7:0] onward;
  logic [31:0] samples [{len(SAMPLES)}];
  int count = 0;
  monitor_soc soc (.*);
  initial $readmemh("samples.hex", samples);
  always #{SYS_HALF} clk25 = !clk25;
  always #{RADIO_HALF} radio_clk = !radio_clk;
  always @(negedge radio_clk) if (start) begin
    if (radio_valid && (!soc.ONWARD_VALID || soc.ONWARD_DATA != 64'(samples[count - 1]))) changed = 1;
    radio_valid = count < {len(SAMPLES)};
    if (radio_valid) {{radio_q, radio_i}} = {{samples[count][31:20], samples[count][15:4]}};
    done = count++ > {len(SAMPLES)} + 8192;
  end
endmodule
module FD1S3BX (input CK, D, PD, output logic Q = 1);  // LiteX's reset synchronizer is made of these.
  always @(posedge CK or posedge PD) Q <= PD | D;
endmodule
"""


class BareClock(LiteXModule):
    """Takes the system's clock straight from the pin, as Verilator has no PLL."""

    def __init__(self, platform):
        self.cd_sys = ClockDomain("sys")
        self.comb += self.cd_sys.clk.eq(platform.request("clk25"))


@pytest.mark.full
def test_a_soc_loads_tunes_and_reads_the_monitor_through_its_csrs(tmp_path):
    (tmp_path / "small.onnx").write_bytes(small_classifier())
    (tmp_path / "new.onnx").write_bytes(new := retrained(small_classifier()))
    iqflow.build(
        tmp_path / "small.onnx", tmp_path / "out", monitor=True, signals=2, rate="1/2", loadable=True
    )
    built = load_into(BuildFolder.open(tmp_path / "out"), tmp_path / "new.onnx")
    platform = EXAMPLE["ulx3s"]()
    soc = EXAMPLE["MonitorSoC"](platform, BareClock(platform), built.path, EXAMPLE["SYS_HZ"] / BIT_CYCLES)
    builder = Builder(soc, output_dir=tmp_path, csr_csv=tmp_path / "csr.csv", compile_software=False)
    names = builder.build(build_name="monitor_soc", run=False)
    board = BOARD.replace("ONWARD_VALID", names.get_name(soc.onward.valid))
    sources = {
        "board.vlt": visibility("board", ("serial_*", "start", "done", "changed")),
        "monitor.v": built.monitor_verilog,
        "soc.v": (tmp_path / "gateware/monitor_soc.v").read_text().replace("`timescale", "//"),
        "board.sv": board.replace("ONWARD_DATA", names.get_name(soc.onward.data)),
    }
    (tmp_path / "samples.hex").write_text("".join(f"{word:08x}\n" for word in SAMPLES.view("<u4").ravel()))
    for memory in (tmp_path / "gateware").glob("*.init"):
        memory.rename(tmp_path / memory.name)

    rows = csv.reader((tmp_path / "csr.csv").read_text().splitlines())
    csrs = {row[1]: int(row[2], 16) for row in rows if row[0] == "csr_register"}
    settings, prefix = DetectorSettings(200, ((200, 300),)), "iqflow_monitor_registers_"
    writes = [("threshold", 200), ("ignore2", 1 << 31 | 300 << 16 | 200)]
    writes += [
        pair for each in built.writes for pair in zip(("write_address", "write_value"), each, strict=True)
    ]
    case = {
        "csrs": csrs,
        "bit": 2 * SYS_HALF * BIT_CYCLES,
        "writes": [(prefix + name, value) for name, value in writes],
    }
    simulator = compile_simulator("board", sources, ["-Wno-fatal"])
    run_cocotb(
        simulator, "board", "tests.iqflow.integrations.soc_bench", tmp_path, {"IQFLOW_CASE": json.dumps(case)}
    )

    found = json.loads((tmp_path / "found.json").read_text())
    golden = partial(GoldenMonitor, built.build.monitor.spec, partial(run_logits, built.program))
    events = golden(settings=settings).feed(SAMPLES)
    assert (len(events), len(golden().feed(SAMPLES))) == (2, 3)
    assert found["words"] == [word for event in events for word in event.words()]
    read = {name.removeprefix(prefix): value for name, value in found["csrs"].items()}
    assert (found["changed"], read["iqflow_samples_dropped"], read["events_lost"], read["status"]) == (
        0,
        0,
        0,
        0,
    )
    assert (f"{read['model_hash_high']:08x}", read["frames_done"] >= 2) == (
        hashlib.sha256(new).hexdigest()[:8],
        True,
    )


def test_a_classifier_joins_a_soc_with_every_port_connected(tmp_path):
    (tmp_path / "small.onnx").write_bytes(small_classifier())
    iqflow.build(tmp_path / "small.onnx", tmp_path, registers=True)
    platform, top = EXAMPLE["ulx3s"](), LiteXModule()
    top.crg, top.core = BareClock(platform), Classifier(platform, tmp_path)
    verilog = str(platform.get_verilog(top))
    ports = (tmp_path / "iqflow_top.v").read_text().partition("module iqflow_top(")[2].partition(");")[0]
    assert [
        port
        for line in ports.split(",")
        if f".{(port := line.split()[-1])} " not in verilog.replace("(", " (")
    ] == []
    assert {"winner", "registers_frames_done"} <= {csr.name for csr in top.core.get_csrs()}
    with pytest.raises(iqflow.InputError, match="has no monitor"):
        Monitor(platform, tmp_path)
