"""The text of `export`."""

from collections.abc import Sequence
from pathlib import Path

from iqflow.boards.handover.fusesoc import core_name
from iqflow.boards.handover.vivado import VIVADO_FAMILIES
from iqflow.hw.family import ICE40, Family


def export_text(top: str, family: Family, folder: Path, files: Sequence[str], *, is_monitor: bool) -> str:
    """Returns the command with which each tool takes up the exported files."""
    if family in VIVADO_FAMILIES:
        vivado = f"vivado -mode batch -source {top}_vivado.tcl  (not run by iqflow)"
    else:
        vivado = f"no script, as the core has {family.name} cells; build for an AMD board, or for none"
    icarus = f"iverilog -o tb {top}_tb.v {top}.v && vvp tb"
    verilator = f"verilator --binary {top}_tb.v {top}.v && obj_dir/V{top}_tb"
    lines = [
        f"wrote {len(files)} files for module {top} into {folder}; in that folder:",
        f"testbench:  {verilator if is_monitor else icarus}",  # Icarus is too slow for a monitor.
        f"FuseSoC:    fusesoc --cores-root . run --target sim {core_name(top)}",
        f"Vivado:     {vivado}",
    ]
    if f"{top}_radio.v" in files:
        lines.append(f"front end:  module {top}_radio, in {top}_radio.v, which needs {top}.v beside it")
    if f"{top}_registers.h" in files:
        lines.append(f"registers:  {top}_registers.h for C, and {top}_registers.py for Python")
    if family is ICE40:
        lines.append("Yosys:      run synth_ice40 without -dsp, which would break the core's DSP cells")
    return "\n".join(lines)
