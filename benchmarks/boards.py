"""Builds a shipped model for each board, and prints its resources, clock, throughput and latency.

    python benchmarks/boards.py [BOARD …] [-o DIR]

It takes about half an hour of one core. With -o, the builds are kept, and those already there are reused.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from tabulate import tabulate

import iqflow
from iqflow.api.folder import BuildFolder
from iqflow.api.target import board_of, shell_for, synthesis_of
from iqflow.boards.catalog import DEFAULT_BOARD, find_board, shipped_boards
from iqflow.boards.host.client import connect
from iqflow.sim.shell.board import Clocks, simulated_board

HEADERS = [
    "board",
    "model",
    "LUTs",
    "FFs",
    "DSPs",
    "block RAMs",
    "shell LUTs",
    "clock, MHz",
    "bitstream, MHz",
]
HEADERS += ["MS/s", "latency, µs", "CPU, s"]
RADIO_BITS = 8
TIMED_FRAMES = 12


def model_for(name: str) -> str:
    return "default" if name == DEFAULT_BOARD or not find_board(name).nextpnr_flags else "tiny"


def row(name: str, folder: Path) -> list[object]:
    seconds = None
    if not (folder / "synth.json").exists():
        began = sum(os.times()[:4])
        iqflow.build(model_for(name), folder, board=name)
        iqflow.synthesize(folder)
        seconds = round(sum(os.times()[:4]) - began)
    built = BuildFolder.open(folder)
    found, (mhz, kind) = synthesis_of(built), built.clock()
    return [
        name,
        model_for(name),
        *(f"{found[key]:,}" for key in ("lut", "ff", "dsp", "bram")),
        found["shell"] and f"{found['shell']['lut']:,}",
        f"{mhz:.1f} {kind}",
        found["clock_mhz"] and f"{found['clock_mhz']:.1f}",
        f"{built.program.input.length * mhz / built.sheet.interval:.3g}",
        f"{built.sheet.latency / mhz:.3g}",
        seconds,
    ]


def latency_from_the_pins(folder: Path) -> str:
    """Simulated in the shell, at the bitstream's clock, with the radio just under the core's full rate."""
    built = BuildFolder.open(folder)
    board, core_mhz = board_of(built), synthesis_of(built)["clock_mhz"]
    radio_mhz = 0.999 * core_mhz * built.program.input.length / built.sheet.interval
    spec, clocks = shell_for(built, board, RADIO_BITS), Clocks(board.link_mhz, core_mhz, radio_mhz)
    samples = np.random.default_rng(0).integers(-40, 40, (4_096, 2))
    with simulated_board(built.verilog, spec, clocks=clocks, radio=samples) as simulated:
        with connect(simulated.port, timeout=600) as client:
            while (stamp := client.listen()[0]).number < TIMED_FRAMES:
                pass
    worst = max(np.subtract(simulated.results_us[:TIMED_FRAMES], simulated.frames_end_us[:TIMED_FRAMES]))
    return (
        f"{board.name}, from the pins, simulated with a radio at {radio_mhz:.3g} MS/s and the core at "
        f"{core_mhz:.1f} MHz: {worst:.2f} µs, of which the core takes {built.sheet.latency / core_mhz:.2f}; "
        f"{stamp.dropped} of {stamp.number + 1} frames dropped"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("boards", nargs="*", default=[name for name in shipped_boards() if name != "none"])
    parser.add_argument("-o", "--out", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="iqflow-") as scratch:
        out, rows = arguments.out or Path(scratch), []
        for name in arguments.boards:
            began = time.monotonic()
            rows.append(row(name, out / name))
            print(f"{name}: {time.monotonic() - began:.0f} s", flush=True)
        print(tabulate(rows, HEADERS, tablefmt="github", disable_numparse=True, missingval="–"), flush=True)
        if DEFAULT_BOARD in arguments.boards:
            print(latency_from_the_pins(out / DEFAULT_BOARD))


if __name__ == "__main__":
    main()
