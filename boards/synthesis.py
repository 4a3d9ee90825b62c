"""Yosys: from a core's Verilog to a family's cells, counted as the family counts them."""

import json
from collections import Counter
from pathlib import Path

from iqflow.common.tools import find_synthesis_tool, run_tool
from iqflow.hw.family import ECP5, ULTRASCALE, Family
from iqflow.hw.plan.resources import Resources

NETLIST = "netlist.json"

_COMMANDS = {
    ECP5: f"synth_ecp5 -json {NETLIST}",
    ULTRASCALE: "synth_xilinx -family xcup -flatten -noiopad -noclkbuf",
}
# What each cell occupies. A LUT RAM takes the place of several LUTs.
_CELLS = {
    "LUT4": Resources(lut=1),
    "CCU2C": Resources(lut=2),
    "TRELLIS_DPR16X4": Resources(lut=6),
    "TRELLIS_FF": Resources(ff=1),
    "MULT18X18D": Resources(dsp=1),
    **dict.fromkeys(["DP16KD", "PDPW16KD", "RAMB18E2"], Resources(bram=1)),
    "RAMB36E2": Resources(bram=2),
    "DSP48E2": Resources(dsp=1),
    **dict.fromkeys(["FDRE", "FDSE", "FDCE", "FDPE"], Resources(ff=1)),
    **dict.fromkeys(["LUT1", "LUT2", "LUT3", "LUT5", "LUT6", "INV", "SRL16E", "SRLC32E"], Resources(lut=1)),
    **dict.fromkeys(["CARRY4", "CARRY8", "RAM64X1S"], Resources(lut=1)),
    **dict.fromkeys(["RAM32X1D", "RAM64X1D", "RAM128X1S"], Resources(lut=2)),
    **dict.fromkeys(["RAM32M", "RAM64M", "RAM128X1D", "RAM256X1S"], Resources(lut=4)),
    **dict.fromkeys(["RAM32M16", "RAM64M8", "RAM256X1D", "RAM32X16DR8", "RAM64X8SW"], Resources(lut=8)),
}


def run_yosys(verilog: str, top: str, family: Family, folder: Path) -> Counter[str]:
    """The number of cells of each type. For a routable family it leaves `NETLIST` in `folder`."""
    (folder / "core.v").write_text(verilog, encoding="utf-8")
    script = f"read_verilog core.v; {_COMMANDS[family]} -top {top}; tee -q -o cells.json stat -json"
    run_tool([find_synthesis_tool("yosys"), "-p", script], folder, "yosys.log")
    cells = Counter(json.loads((folder / "cells.json").read_text())["design"]["num_cells_by_type"])
    return Counter({cell: count for cell, count in cells.items() if not cell.startswith("$")})


def resources_of(cells: Counter[str]) -> Resources:
    return sum((_CELLS.get(cell, Resources()) * count for cell, count in cells.items()), Resources())
