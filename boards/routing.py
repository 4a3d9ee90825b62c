"""nextpnr: places and routes a bare core, and reports its clock."""

import json
from dataclasses import dataclass
from pathlib import Path

from iqflow.boards.catalog import Board
from iqflow.boards.synthesis import NETLIST
from iqflow.common.tools import find_synthesis_tool, run_tool
from iqflow.hw.plan.resources import Resources

REPORT = "nextpnr.json"
_MOST_PINNED_BYTES = 16  # A wider input has more wires than the package has pins.


@dataclass(frozen=True)
class Routed:
    resources: Resources
    fmax_mhz: float


def route(board: Board, clock_mhz: float, input_bytes: int, folder: Path, seed: int = 1) -> Routed:
    """Routes `NETLIST` in `folder`, and leaves `REPORT` there. The ports go to any free pins."""
    pins = "--lpf-allow-unconstrained" if input_bytes <= _MOST_PINNED_BYTES else "--out-of-context"
    flags = [*board.nextpnr_flags, pins, "--freq", str(clock_mhz), "--timing-allow-fail", "--seed", str(seed)]
    program = find_synthesis_tool(f"nextpnr-{board.family.name}")
    run_tool([program, *flags, "--json", NETLIST, "--report", REPORT], folder, "nextpnr.log")
    report = json.loads((folder / REPORT).read_text())
    used = (
        report["utilization"][cell]["used"] for cell in ("TRELLIS_COMB", "TRELLIS_FF", "MULT18X18D", "DP16KD")
    )
    return Routed(Resources(*used), min(clock["achieved"] for clock in report["fmax"].values()))
