"""The ECP5's instantiated block memories equal Amaranth's own, in every shape and across banks."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from iqflow.boards.flow.synthesis import NETLIST, run_yosys
from iqflow.common.tools import find_verilator
from iqflow.hw.family import ECP5
from iqflow.hw.rtl.memory import ram, read_rom, read_tables, read_weights
from iqflow.hw.rtl.pipeline import register
from iqflow.hw.verilog import to_verilog
from iqflow.sim.netlist.library import own_models
from tests.hw.lint import complaints

# (depth, bits): each of the six shapes, a word of two blocks, and three banks.
SIZES = [(16384, 1), (8192, 2), (4096, 4), (2048, 9), (1024, 18), (200, 40), (1536, 33)]
BENCH = """
module bench;
  reg clk = 0;
  reg [95:0] noise = 0;
  wire wrong, seen;
  integer n, faults = 0, hits = 0;
  memories dut(.clk(clk), .rst(1'b0), .noise(noise), .wrong(wrong), .seen(seen));
  initial begin
    for (n = 0; n < 3000; n = n + 1) begin
      noise = {$random, $random, $random};
      #1 clk = 1;
      #1 clk = 0;
      if (n > 2 && wrong !== 0) faults = faults + 1;
      if (seen) hits = hits + 1;
    end
    $display("faults %0d, tried %0d", faults, hits > 100);
    $finish;
  end
endmodule
"""


class Memories(wiring.Component):
    """Drives a RAM and two ROMs of each size, and a plain memory beside each, with the same noise."""

    noise: In(96)
    wrong: Out(1)
    seen: Out(1)  # Every RAM gives a word that has been written.

    def __init__(self, sizes):
        self.sizes = sizes
        super().__init__()

    def elaborate(self, platform):
        m, rng, differences, words = Module(), np.random.default_rng(0), [], []
        for depth, bits in self.sizes:
            # A few addresses that lie far apart, so that reads meet what was written.
            places = [0, depth - 1, *rng.choice(np.arange(1, depth - 1), 30, replace=False).tolist()]
            table = Memory(shape=14, depth=32, init=places)
            write_at, read_at = table.read_port(domain="comb"), table.read_port(domain="comb")
            m.d.comb += [write_at.addr.eq(self.noise[64:]), read_at.addr.eq(self.noise[70:])]
            pair = ram(bits, depth, ECP5), Memory(shape=bits, depth=depth, init=[])
            m.submodules += [table, *pair]
            for memory in pair:
                write, read = memory.write_port(), memory.read_port()
                m.d.comb += [write.addr.eq(write_at.data), write.data.eq(self.noise | self.noise[40:])]
                m.d.comb += write.en.eq(self.noise[80] & (write_at.data != read_at.data))
                m.d.comb += [read.addr.eq(read_at.data), read.en.eq(self.noise[81])]
                words.append(read.data)
            differences.append(words[-1] != words[-2])

            rows = np.zeros((depth, 1), np.int64)
            rows[places, 0] = rng.integers(0, 1 << bits, 32)
            plain = read_rom(m, rows, bits, read_at.data, ECP5, f"plain{depth}")
            early = read_rom(m, rows, bits, read_at.data, ECP5, f"early{depth}", platform)
            late = read_weights(m, platform, rows, np.array([bits]), read_at.data, ECP5, f"late{depth}")
            differences += [early != plain, late != register(m, plain, "plain")]
        tables = [(rng.integers(0, 1 << bits, 512), bits, self.noise[bits:][:9]) for bits in (18, 7)]
        shared, apart = (read_tables(m, each, tables, ECP5, "table") for each in (platform, None))
        differences += [a != b for a, b in zip(shared, apart, strict=True)]
        m.d.comb += [self.wrong.eq(Cat(differences).any()), self.seen.eq(Cat(w.any() for w in words).all())]
        return m


def output_of(commands, folder, env=None):
    for command in commands:
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def verilog():
    text = to_verilog(Memories(SIZES), "memories", ECP5)
    assert text.count("memories_block_ram #(") - 1 == sum(ECP5.blocks(*size) for size in SIZES)
    return text


@pytest.mark.skipif(not shutil.which("iverilog"), reason="Icarus (iverilog) is not on PATH")
def test_the_plain_descriptions(verilog, tmp_path):
    (tmp_path / "all.v").write_text(verilog + BENCH)
    assert "faults 0, tried 1" in output_of([["iverilog", "-o", "all", "all.v"], ["vvp", "all"]], tmp_path)


@pytest.mark.full
def test_every_shape_passes_lint(verilog):
    assert complaints(verilog) == []


@pytest.mark.full
def test_the_cells_as_they_are_wired(verilog, tmp_path):
    models, verilator = "".join(own_models(ECP5).values()), find_verilator()
    (tmp_path / "all.sv").write_text(models + verilog.replace(" DP16KD #(", " iqflow_DP16KD #(") + BENCH)
    build = [verilator.program, "--binary", "-DSYNTHESIS", "-Wno-fatal", "--top-module", "bench", "all.sv"]
    build += ["-MAKEFLAGS", "OPT_FAST=-O0 OPT_GLOBAL=-O0"]
    assert "faults 0, tried 1" in output_of([build, ["obj_dir/Vbench"]], tmp_path, verilator.env)


class OneOfEach(wiring.Component):
    """A RAM and a ROM that Yosys would infer in the write mode READBEFOREWRITE."""

    address: In(10)
    word: Out(16)

    def elaborate(self, platform):
        m, count = Module(), Signal(10)
        m.submodules.ram = memory = ram(16, 1024, ECP5)
        write, read = memory.write_port(), memory.read_port()
        rows = np.random.default_rng(0).integers(0, 1 << 16, (1024, 1))
        m.d.sync += count.eq(count + 1)
        m.d.comb += [write.addr.eq(count), write.en.eq(1), read.addr.eq(self.address)]
        m.d.comb += write.data.eq(read_rom(m, rows, 16, count, ECP5, "rom", platform))
        m.d.comb += self.word.eq(read.data)
        return m


def test_yosys_leaves_the_blocks_in_normal_write_mode(tmp_path):
    run_yosys(to_verilog(OneOfEach(), "top", ECP5), "top", ECP5, tmp_path)
    cells = json.loads((tmp_path / NETLIST).read_text())["modules"]["top"]["cells"].values()
    names = "WRITEMODE_A", "WRITEMODE_B", "REGMODE_A", "REGMODE_B"
    modes = [[cell["parameters"][name] for name in names] for cell in cells if cell["type"] == "DP16KD"]
    assert modes == [["NORMAL", "NORMAL", "NOREG", "NOREG"]] * 2
