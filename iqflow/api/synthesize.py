"""Maps a built core to its board's part, and routes it where an open tool can."""

import tempfile
from dataclasses import asdict
from pathlib import Path

from iqflow.api.folder import BuildFolder
from iqflow.api.models import PathLike
from iqflow.api.result import Result, speed_lines
from iqflow.boards.catalog import DEFAULT_BOARD, find_board
from iqflow.boards.routing import REPORT, route
from iqflow.boards.synthesis import resources_of, run_yosys
from iqflow.common.errors import InputError
from iqflow.common.files import write_bytes
from iqflow.common.progress import log, waiting


def synthesize(folder: PathLike) -> Result:
    """Runs Yosys, and nextpnr for an ECP5, on the bare core. Writes synth.json into `folder`, and returns it."""
    built = BuildFolder.open(Path(folder))
    board, fmax_mhz = find_board(built.board), None
    if board.limit is None:
        raise InputError(
            f"{built.path} was built for no board; build it again with one, such as --board {DEFAULT_BOARD}"
        )
    with tempfile.TemporaryDirectory(prefix="iqflow-") as scratch:
        work = Path(scratch)
        with waiting(f"synthesizing for the {board.part}"):
            cells = run_yosys(built.verilog, built.sheet.top, board.family, work)
        used = resources_of(cells)
        if not used.fits(board.limit):
            raise InputError(
                f"the core does not fit {board.name}: it takes {' and '.join(used.excess(board.limit))}; "
                "build it again with a lower --rate"
            )
        if board.nextpnr_flags:
            with waiting("placing and routing"):
                routed = route(board, built.clock_mhz, built.sheet.input_bytes, work)
            used, fmax_mhz = routed.resources, round(routed.fmax_mhz, 2)
        for name in "yosys.log", "nextpnr.log", REPORT:
            if (work / name).exists():
                write_bytes(built.path / name, (work / name).read_bytes())

    content = {"board": board.name, "part": board.part, **asdict(used), "cells": dict(cells)}
    content |= {"fmax_mhz": fmax_mhz, "clock_mhz": None, "bitstream": None}
    stored = built.write_result("synth.json", content)
    if fmax_mhz and fmax_mhz < built.clock_mhz:
        log.warning(
            "the core routed at %.1f MHz, below the %g MHz that it was planned for", fmax_mhz, built.clock_mhz
        )
    lines = [
        f"{board.part}{'' if fmax_mhz else ' (synthesis only, not routed)'}: {used}",
        *speed_lines(built.program.input.length, built.sheet.interval, built.sheet.latency, *built.clock()),
    ]
    return Result(stored, "\n".join(lines))
