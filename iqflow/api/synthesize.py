"""Maps a built core to its board's part and, where open tools can, goes on to a bitstream."""

import math
import tempfile
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from iqflow.api.folder import BuildFolder, digest
from iqflow.api.models import PathLike
from iqflow.api.result import Result, printable, speed_lines, table
from iqflow.api.target import SYNTH, board_of, shell_for
from iqflow.boards.bitstream import BITSTREAMS, MARGIN, Implementation
from iqflow.boards.board import Board
from iqflow.boards.catalog import DEFAULT_BOARD
from iqflow.boards.netlist import SHELL, Netlist
from iqflow.boards.routing import LOG, REPORT, Routed, bare_core, try_seeds
from iqflow.boards.shell.pll import slowest_pll
from iqflow.boards.synthesis import NETLIST, resources_of, run_yosys
from iqflow.common.errors import InputError
from iqflow.common.files import write_bytes
from iqflow.common.progress import log, waiting
from iqflow.hw.datasheet import Datasheet
from iqflow.hw.plan.resources import Resources

_MOST_SEEDS = 64
_INPUT, _OUTPUT = "(input)", "(output)"


@dataclass
class _Findings:
    cells: Counter[str]  # The core's, as Yosys made them.
    blocks: Mapping[str, Counter[str]]  # Every block's, as nextpnr packed them if it ran.
    yosys_log: bytes
    tried: list[Routed] = field(default_factory=list)
    best: Routed | None = None
    bitstream: bytes | None = None
    clock_mhz: float | None = None


def synthesize(
    folder: PathLike,
    *,
    core_only: bool = False,
    radio: int | None = None,
    seeds: int | None = None,
    max_clock: float | None = None,
) -> Result:
    """Writes synth.json into `folder`, and returns it. For a board with pins it writes the bitstream too.

    The bitstream has the core in its shell, at the fastest clock that meets timing, or at most `max_clock`
    MHz. `radio` adds the front end, for I and Q of that many bits. `core_only` routes the bare core and makes
    no bitstream. It keeps the best of `seeds` routings; by default it tries more than one only when close
    to the clock that the core was planned for. A core that spans several devices is always routed bare.
    """
    built = BuildFolder.open(Path(folder))
    board = board_of(built)
    has_shell = bool(board.pins) and not core_only and not built.sheet.parts
    _check_options(built, board, has_shell, radio, seeds, max_clock)
    wanted_mhz = min(built.clock_mhz, max_clock or math.inf)
    shell = Implementation(board, shell_for(built, board, radio), wanted_mhz) if has_shell else None

    with tempfile.TemporaryDirectory(prefix="iqflow-") as scratch:
        parts = [
            _implement(built, top, board, shell, Path(scratch, str(number)), seeds, wanted_mhz)
            for number, top in enumerate(built.sheet.parts or [built.sheet.top])
        ]
        found = _together(parts)
        files = {"yosys.log": found.yosys_log}
        if found.best:
            files |= {name: (found.best.folder / name).read_bytes() for name in (REPORT, LOG)}
            if shell:
                found.bitstream, found.clock_mhz = shell.finish(found.best, max_clock or math.inf)
                files[BITSTREAMS[board.family.name]] = found.bitstream
    for name, content in files.items():
        write_bytes(built.path / name, content)
    summary = _summary(built, board, shell, found)
    summary["parts"] = [
        {"name": name, **asdict(resources_of(_core_cells(part.blocks)))}
        for name, part in zip(built.sheet.parts, parts, strict=False)
    ]
    stored = built.write_result(SYNTH, summary)
    for stale in {REPORT, LOG, *BITSTREAMS.values()} - files.keys():
        (built.path / stale).unlink(missing_ok=True)
    if (reached := found.clock_mhz or stored["fmax_mhz"]) and reached < wanted_mhz:
        log.warning(
            "the core runs at %.1f MHz, below the %g MHz that it was planned for", reached, wanted_mhz
        )
    return Result(stored, _describe(stored, built))


def _check_options(
    built: BuildFolder,
    board: Board,
    has_shell: bool,
    radio: int | None,
    seeds: int | None,
    max_clock: float | None,
) -> None:
    if board.device is None:
        raise InputError(
            f"{built.path} was built for no board; build it again with one, such as --board {DEFAULT_BOARD}"
        )
    if seeds is not None and not 1 <= seeds <= _MOST_SEEDS:
        raise InputError(f"cannot try {seeds} seeds; give 1 to {_MOST_SEEDS}")
    if not has_shell and (radio is not None or max_clock is not None):
        cause = "a bare core gets none" if board.pins else f"there is none for {board.name}"
        raise InputError(f"--radio and --max-clock are about the bitstream, and {cause}; leave them out")
    if max_clock is not None:
        least = slowest_pll(board.family, board.oscillator_mhz).mhz
        if not max_clock >= least:
            raise InputError(
                f"the PLL of {board.name} cannot make {max_clock} MHz; give {math.ceil(least)} or more"
            )


def _implement(
    built: BuildFolder,
    top: str,
    board: Board,
    shell: Implementation | None,
    work: Path,
    seeds: int | None,
    wanted_mhz: float,
) -> _Findings:
    work.mkdir()
    with waiting(f"synthesizing {top} for the {board.part}"):
        if shell:
            shell.synthesize(built.verilog, work)
        else:
            run_yosys(built.verilog, top, board.family, work)
    blocks = Netlist(work / NETLIST).cells_by_block()
    found = _Findings(_core_cells(blocks), blocks, (work / "yosys.log").read_bytes())
    _check_fit(board, blocks)
    if not board.nextpnr_flags:
        return found

    input_bytes = None if built.sheet.parts else built.sheet.input_bytes
    job = shell.prepare(work) if shell else bare_core(board, wanted_mhz, input_bytes, work)
    found.blocks = job.pack()
    attempt = partial(job.route, used=_check_fit(board, found.blocks), outputs=shell.outputs if shell else ())
    found.tried = try_seeds(attempt, wanted_mhz / (MARGIN if shell else 1), seeds)
    found.best = max(found.tried, key=lambda each: (not (shell and shell.fault(each)), each.fmax_mhz))
    return found


def _together(parts: list[_Findings]) -> _Findings:
    """Devices that share a core add up their cells, and the slowest sets the clock."""
    blocks: dict[str, Counter[str]] = defaultdict(Counter)
    for part in parts:
        for block, cells in part.blocks.items():
            blocks[block] += cells
    slowest = min(parts, key=lambda part: part.best.fmax_mhz if part.best else 0)
    cells, yosys_log = (
        sum((part.cells for part in parts), Counter[str]()),
        b"".join(p.yosys_log for p in parts),
    )
    return _Findings(cells, dict(blocks), yosys_log, slowest.tried, slowest.best)


def _core_cells(blocks: Mapping[str, Counter[str]]) -> Counter[str]:
    return sum((cells for block, cells in blocks.items() if block != SHELL), Counter())


def _check_fit(board: Board, blocks: Mapping[str, Counter[str]]) -> Resources:
    assert board.device
    used = resources_of(sum(blocks.values(), Counter()))
    if not used.fits(board.device):
        excess = " and ".join(used.excess(board.device))
        shell = f", of which the shell takes {resources_of(blocks[SHELL])}" if SHELL in blocks else ""
        raise InputError(
            f"the design does not fit {board.name}: it takes {excess}{shell}; "
            "build it again with a lower --rate, or for a larger board"
        )
    return used


def _row_of(block: str, sheet: Datasheet) -> int:
    """0 for the input port, then the stages, then the output port. A FIFO goes with what writes it."""
    kind = block.rstrip("0123456789")
    if kind in ("framer", "logits"):
        return 0 if kind == "framer" else len(sheet.stages) + 1
    number = int(block.removeprefix(kind))
    return number + 1 if kind == "stage" else sheet.fifos[number].stream


def _summary(
    built: BuildFolder, board: Board, shell: Implementation | None, found: _Findings
) -> dict[str, Any]:
    assert board.device
    names = [_INPUT, *(stage.name for stage in built.sheet.stages), _OUTPUT]
    rows: dict[int, Counter[str]] = defaultdict(Counter)
    for block in found.blocks.keys() - {SHELL}:
        rows[_row_of(block, built.sheet)] += found.blocks[block]

    def title(block: str) -> str:
        name = SHELL if block == SHELL else names[_row_of(block, built.sheet)]
        return f"FIFO after {name}" if block.startswith(("fifo", "packer", "sender")) else name

    path = radio = None
    if best := found.best:
        path = asdict(best.timing.critical_path) | {"blocks": list(best.timing.critical_path.blocks)}
        path["stages"] = list(dict.fromkeys(map(title, path["blocks"])))
        if shell and (front_end := shell.spec.radio):
            radio = {
                "bits": front_end.gain.bits,
                "fmax_mhz": next(
                    _down(mhz) for name, mhz in best.timing.other_clocks.items() if "radio" in name
                ),
                "latency_radio_cycles": front_end.radio_cycles,
                "latency_core_cycles": front_end.core_cycles + built.sheet.latency,
            }
    return {
        "board": board.name,
        "part": board.part,
        **asdict(resources_of(_core_cells(found.blocks))),
        "cells": dict(found.cells),
        "stages": [{"name": name, **asdict(resources_of(rows[row]))} for row, name in enumerate(names)],
        "shell": asdict(resources_of(found.blocks[SHELL])) if shell else None,
        "device": asdict(board.device),
        "fmax_mhz": best and _down(best.fmax_mhz),
        "critical_path": path,
        "seed": best and best.seed,
        "seeds": [{"seed": each.seed, "fmax_mhz": _down(each.fmax_mhz)} for each in found.tried],
        "clock_mhz": found.clock_mhz and round(found.clock_mhz, 3),
        "bitstream": BITSTREAMS[board.family.name] if found.bitstream else None,
        "bitstream_sha256": digest(found.bitstream) if found.bitstream else None,
        "baud": board.baud if shell else None,
        "radio": radio,
    }


def _down(mhz: float) -> float:
    return math.floor(mhz * 100) / 100


def _describe(stored: Mapping[str, Any], built: BuildFolder) -> str:
    keys = "lut", "ff", "dsp", "bram"
    rows = [*stored["stages"], *stored["parts"], {**stored, "name": "the core"}]
    rows += [{**stored[key], "name": f"the {key}"} for key in ("shell", "device") if stored[key]]
    core = Resources(*(stored[key] for key in keys))
    lines = [
        f"{stored['part']}{'' if stored['fmax_mhz'] else ' (synthesis only, not routed)'}: {core}",
        "",
        table(
            ["stage", "LUTs", "FFs", "DSPs", "block RAMs"],
            [[row[key] for key in ("name", *keys)] for row in rows],
        ),
        "",
    ]
    if path := stored["critical_path"]:
        lines.append(
            f"clock:      {stored['fmax_mhz']:.1f} MHz, set by {printable(' → '.join(path['stages']))} "
            f"({path['logic_ns']:.1f} ns of logic, {path['routing_ns']:.1f} ns of routing)"
        )
    lines += speed_lines(
        built.program.input.length, built.sheet.interval, built.sheet.latency, *built.clock()
    )
    if radio := stored["radio"]:
        lines.append(
            f"radio:      {radio['bits']} bits, clocked at up to {radio['fmax_mhz']:.1f} MHz; "
            f"latency from the pins {radio['latency_radio_cycles']} of its cycles "
            f"and {radio['latency_core_cycles']:,} of the core's"
        )
    if stored["bitstream"]:
        lines.append(
            f"bitstream:  {built.path / stored['bitstream']}, with the core at {stored['clock_mhz']:.4g} MHz"
        )
    return "\n".join(lines)
