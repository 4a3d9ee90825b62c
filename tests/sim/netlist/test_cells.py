"""Our models of cells, in every shape of memory that Yosys maps to them."""

import subprocess

import numpy as np
import pytest

from iqflow.common.tools import find_verilator
from iqflow.hw.family import ECP5, SERIES7, ULTRASCALE
from iqflow.sim.netlist.verify import synthesize_netlist

pytestmark = pytest.mark.full

SHAPES = [
    (16384, 1),
    (8192, 2),
    (4096, 4),
    (2048, 9),
    (1024, 18),
    (512, 36),
    (4096, 9),
    (1024, 36),
    (512, 72),
]
BITS = sum(width for _, width in SHAPES)
FAMILIES = ECP5, SERIES7, ULTRASCALE


def memories(name):
    """Each starts with random words at its two ends."""
    rng = np.random.default_rng(0)
    lines = [
        f"module {name}(input clk, we, re, input [13:0] wa, ra, input [71:0] d, output reg [{BITS - 1}:0] q);"
    ]
    low = 0
    for n, (depth, width) in enumerate(SHAPES):
        top = depth.bit_length() - 2
        lines += [f'(* ram_style = "block", no_rw_check *) reg [{width - 1}:0] m{n} [0:{depth - 1}];']
        for place in (*range(64), *range(depth - 64, depth)):
            lines += [f"initial m{n}[{place}] = {width}'d{int.from_bytes(rng.bytes(9)) % 2**width};"]
        lines += [f"always @(posedge clk) if (we) m{n}[wa[{top}:0]] <= d[{width - 1}:0];"]
        lines += [f"always @(posedge clk) if (re) q[{low} +: {width}] <= m{n}[ra[{top}:0]];"]
        low += width
    return "\n".join([*lines, "endmodule\n"])


BENCH = f"""
module bench;
  logic clk = 0, we = 0, re = 1;
  logic [13:0] wa = 0, ra = 0;
  logic [71:0] d = 0;
  wire [{BITS - 1}:0] q, q_ecp5, q_xc7, q_xcup;
  rtl rtl(.*);
  {" ".join(f"{f.name} {f.name}(.q(q_{f.name}), .*);" for f in FAMILIES)}
  iqflow_DSP48E2 #(.ALUMODEREG(0), .CARRYINREG(0), .CARRYINSELREG(0), .INMODEREG(0), .OPMODEREG(0))
    dsp(.CLK(clk), .OPMODE($test$plusargs("accumulate") ? 9'b000100101 : 9'b000000101));
  int wrong[3] = '{{0, 0, 0}};
  initial begin
    for (int cycle = 0; cycle < 40000; cycle++) begin
      {{we, re, wa, ra, d}} = {{$urandom, $urandom, $urandom, $urandom}};
      if (cycle < 128) {{we, re, ra}} = {{2'b01, 14'(cycle - 64)}};
      else if ($test$plusargs("collide")) ra = wa;
      else if (ra[8:0] == wa[8:0]) we = 0;
      #1 clk = 1;
      #1 clk = 0;
      wrong[0] += q_ecp5 != q;
      wrong[1] += q_xc7 != q;
      wrong[2] += q_xcup != q;
    end
    $display("wrong: %0d %0d %0d", wrong[0], wrong[1], wrong[2]);
    $finish;
  end
endmodule
"""


@pytest.fixture(scope="module")
def simulate(tmp_path_factory):
    folder, sources = tmp_path_factory.mktemp("cells"), {}
    for family in FAMILIES:
        netlist = synthesize_netlist(memories(family.name), family.name, family)
        assert len(netlist.own_models) == (1 if family is ECP5 else 2)
        sources |= {name.replace("netlist", family.name): text for name, text in netlist.sources.items()}
    sources |= {"rtl.v": memories("rtl"), "bench.sv": BENCH}
    for name, text in sources.items():
        (folder / name).write_text(text)
    verilator = find_verilator()
    flags = "--binary", "-Wno-fatal", "-Wno-lint", "-MAKEFLAGS", "OPT_FAST=-O0 OPT_GLOBAL=-O0"
    subprocess.run(
        [verilator.program, *flags, "--top-module", "bench", *sources],
        cwd=folder,
        env=verilator.env,
        check=True,
    )
    return lambda *flags: subprocess.run(
        ["obj_dir/Vbench", *flags], cwd=folder, capture_output=True, text=True
    )


def test_block_rams_of_every_width_behave_as_the_memories_they_came_from(simulate):
    assert "wrong: 0 0 0\n" in simulate().stdout


def test_a_read_that_meets_a_write_goes_wrong(simulate):
    counts = simulate("+collide").stdout.splitlines()[0].split()[1:]
    assert [int(count) > 0 for count in counts] == [True] * 3


def test_a_mode_that_is_not_covered_stops_the_simulation(simulate):
    done = simulate("+accumulate")
    assert done.returncode != 0
    assert "does not cover this operation" in done.stdout
