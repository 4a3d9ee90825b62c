"""Implementation of a core: synthesis, place and route, and the bitstream, as far as open tools go."""

import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from iqflow.boards.board import Board
from iqflow.boards.flow.bitstream import BITSTREAMS, Implementation
from iqflow.boards.flow.netlist import Netlist
from iqflow.boards.flow.routing import LOG, REPORT, Routed, bare_core, try_seeds
from iqflow.boards.flow.synthesis import NETLIST, run_yosys
from iqflow.boards.flow.utilization import CellsByBlock, core_cells, require_fit
from iqflow.boards.shell.choice import AnyShellSpec
from iqflow.common.progress import waiting
from iqflow.hw.datasheet import Datasheet
from iqflow.hw.monitor_sheet import MonitorSheet

_YOSYS_LOG = "yosys.log"
_MONITOR_INPUT_BYTES = 4


@dataclass(frozen=True)
class DeviceRun:
    """What the tools made of the module for one device."""

    cells: Counter[str]  # The core's, as Yosys made them.
    blocks: CellsByBlock  # As nextpnr packed them, if it ran.
    yosys_log: bytes
    tried: tuple[Routed, ...] = ()  # One for each seed that routed.
    best: Routed | None = None


@dataclass(frozen=True)
class ImplementedCore:
    """What the tools made of a whole core, and the files that are worth keeping."""

    devices: list[DeviceRun]
    files: dict[str, bytes]  # The logs, nextpnr's report and the bitstream, by name.
    bitstream: str | None = None  # Its name.
    clock_mhz: float | None = None  # At which the bitstream runs the core.

    @property
    def cells(self) -> Counter[str]:
        """Returns the core's cells on all devices, as Yosys made them."""
        return sum((device.cells for device in self.devices), Counter())

    @property
    def blocks(self) -> CellsByBlock:
        """Returns each block's cells on all devices."""
        blocks: dict[str, Counter[str]] = defaultdict(Counter)
        for device in self.devices:
            for block, cells in device.blocks.items():
                blocks[block] += cells
        return dict(blocks)

    @property
    def slowest(self) -> DeviceRun:
        """Returns the device that sets the clock."""
        return min(self.devices, key=lambda device: device.best.fmax_mhz if device.best else 0)


def implement(
    verilog: str,
    sheet: Datasheet | MonitorSheet,
    board: Board,
    shell: AnyShellSpec | None,
    *,
    wanted_mhz: float,
    most_mhz: float,
    seeds: int | None,
    crowded: bool = False,
) -> ImplementedCore:
    """Runs the tools on a core or a monitor, in a scratch folder, and returns their results.

    With a `shell` it ends in a bitstream whose clock is at most `most_mhz`. Without, the bare core is routed,
    or only synthesized if no open tool routes the part. See `try_seeds` for `wanted_mhz` and `seeds`.
    """
    in_shell = Implementation(board, shell, wanted_mhz) if shell else None
    parts = sheet.parts if isinstance(sheet, Datasheet) else ()
    with tempfile.TemporaryDirectory(prefix="iqflow-") as scratch:
        devices = [
            _run_tools(
                verilog, sheet, top, board, in_shell, Path(scratch, str(number)), wanted_mhz, seeds, crowded
            )
            for number, top in enumerate(parts or [sheet.top])
        ]
        core = ImplementedCore(devices, {_YOSYS_LOG: b"".join(device.yosys_log for device in devices)})
        if not (best := core.slowest.best):
            return core
        files = core.files | {name: (best.folder / name).read_bytes() for name in (REPORT, LOG)}
        if not in_shell:
            return replace(core, files=files)
        name = BITSTREAMS[board.family.name]
        files[name], clock_mhz = in_shell.finish(best, most_mhz)
        return ImplementedCore(devices, files, name, clock_mhz)


def _run_tools(
    verilog: str,
    sheet: Datasheet | MonitorSheet,
    top: str,
    board: Board,
    shell: Implementation | None,
    work: Path,
    wanted_mhz: float,
    seeds: int | None,
    crowded: bool,
) -> DeviceRun:
    work.mkdir()
    with waiting(f"synthesizing {top} for the {board.part}"):
        if shell:
            shell.synthesize(verilog, work, crowded=crowded)
        else:
            is_monitor = isinstance(sheet, MonitorSheet)
            run_yosys(verilog, top, board.family, work, is_monitor=is_monitor, resets_in_logic=crowded)
    blocks = Netlist(work / NETLIST).cells_by_block()
    require_fit(board, blocks)
    synthesized = DeviceRun(core_cells(blocks), blocks, (work / _YOSYS_LOG).read_bytes())
    if not board.nextpnr_flags:
        return synthesized

    input_bytes: int | None = _MONITOR_INPUT_BYTES
    if isinstance(sheet, Datasheet):
        input_bytes = None if sheet.parts else sheet.input_bytes
    job = shell.prepare(work) if shell else bare_core(board, wanted_mhz, input_bytes, work)
    packed = job.pack()
    attempt = partial(job.route, used=require_fit(board, packed), outputs=shell.outputs if shell else ())
    tried = try_seeds(attempt, wanted_mhz / (shell.jitter_margin if shell else 1), seeds)
    best = max(tried, key=lambda routed: (not (shell and shell.fault(routed)), routed.fmax_mhz))
    return replace(synthesized, blocks=packed, tried=tuple(tried), best=best)
