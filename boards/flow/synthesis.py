"""Yosys: from Verilog to a family's cells, counted as the family counts them."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from iqflow.boards.families.registry import cell_size, toolchain_of
from iqflow.boards.flow.netlist import BLOCK_NAMES, MARK, MONITOR_BLOCKS, SHELL
from iqflow.common.tools import find_synthesis_tool, run_tool
from iqflow.hw.family import Family
from iqflow.hw.plan.resources import Resources

NETLIST = "netlist.json"


def run_yosys(
    verilog: str,
    top: str,
    family: Family,
    folder: Path,
    *,
    in_shell: bool = False,
    is_monitor: bool = False,
    kept: Sequence[str] = (),
    resets_in_logic: bool = False,
) -> Counter[str]:
    """Synthesizes `verilog` into `NETLIST` in `folder`, and returns the number of cells of each type.

    `in_shell` says that `top` is not the core itself, but holds it as an instance named `core`.
    `is_monitor` says that the core is a whole monitor. The wires in `kept` keep their names.

    `resets_in_logic` leaves every register's reset pin unused. An ECP5 tile's eight registers share that pin,
    so on a crowded part nextpnr looks for ever for a tile that has some register's reset, or none yet.
    """
    (folder / "core.v").write_text(verilog, encoding="utf-8")
    # Of all that a cell carries, only `src` lasts through synthesis, so it is made to name the cell's block.
    inside = "*core." if in_shell else ""
    marks = [(SHELL, "*")] * in_shell
    if is_monitor:
        for block, instances in MONITOR_BLOCKS.items():
            marks.append((block, inside + "".join(f"*{name}." for name in instances) + "*"))
        inside += "*classifier."
    marks += [
        (block, f"{inside}*{block}.*") for block in sorted(set(re.findall(rf"\b{BLOCK_NAMES}\b", verilog)))
    ]
    toolchain = toolchain_of(family)
    command, second_step = toolchain.synthesis_command, toolchain.step_after_library
    rest = [f"{second_step}:"]
    if resets_in_logic:
        rest = [f"{second_step}:map_ffs; dffunmap -srst-only", "map_ffs:"]
    script = [
        f"read_verilog core.v; {command} -top {top} -run :{second_step}; proc; flatten",
        *(f"setattr -set keep 1 {top}/w:{wire}" for wire in kept),
        f"rename -hide {top}/w:*]",  # ABC9 mistakes Amaranth's wire `x[1]` for a bit of `x`, and crashes.
        *(f'setattr -set src "{MARK}{block}" {top}/c:{pattern}' for block, pattern in marks),
        *(f"{command} -top {top} -run {steps}" for steps in rest),
        f"tee -q -o cells.json stat -json; write_json {NETLIST}",
    ]
    (folder / "synth.ys").write_text("\n".join(script))
    # YoWASP's standard output falls silent once ABC has run, but a log file does not.
    run_tool([find_synthesis_tool("yosys"), "-q", "-l", "yosys.log", "-s", "synth.ys"], folder, "yosys.out")
    cells = Counter(json.loads((folder / "cells.json").read_text())["design"]["num_cells_by_type"])
    return Counter({cell: count for cell, count in cells.items() if cell != "$scopeinfo"})


def resources_of(cells: Counter[str]) -> Resources:
    """Returns what these cells occupy. They are Yosys's, or those that nextpnr packs them into."""
    return sum((cell_size(cell) * count for cell, count in cells.items()), Resources())
