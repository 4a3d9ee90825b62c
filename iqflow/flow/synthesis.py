"""Synthesis of a build folder: checks the options, runs the tools, and stores synth.json."""

import math

from iqflow.artifacts.build_dir import SYNTHESIZED, BuildFolder, digest
from iqflow.artifacts.schemas import CriticalPath, NamedUsage, RadioTiming, SeedClock, Synthesis, Usage
from iqflow.boards.board import Board
from iqflow.boards.catalog import DEFAULT_BOARD
from iqflow.boards.families.pll import slowest_pll
from iqflow.boards.flow.implement import ImplementedCore, implement
from iqflow.boards.flow.netlist import SHELL
from iqflow.boards.flow.synthesis import resources_of
from iqflow.boards.flow.utilization import (
    core_cells,
    resources_by_monitor_block,
    resources_by_stage,
    stages_on_path,
)
from iqflow.boards.monitor.radio_input import RadioInput
from iqflow.boards.monitor.runner import MonitorRunner
from iqflow.boards.shell.choice import AnyShellSpec
from iqflow.boards.shell.spec import ShellSpec
from iqflow.common.errors import InputError
from iqflow.common.progress import log
from iqflow.flow.connection import board_of, monitor_shell_for, shell_for
from iqflow.hw.family import ECP5

_MOST_SEEDS = 64
_MONITOR_MHZ = 122.88  # On an ECP5. At a rate of 1/2 it is the 61.44 MS/s of the usual transceivers.


def synthesize_build(
    built: BuildFolder, *, core_only: bool, radio: int | None, seeds: int | None, max_clock: float | None
) -> Synthesis:
    """Writes synth.json, the tools' logs and any bitstream into the folder. See `iqflow.synthesize`."""
    board = board_of(built)
    has_shell = bool(board.pins) and not core_only and not built.sheet.parts
    _check_options(built, board, has_shell, radio, seeds, max_clock)
    most_mhz = max_clock or math.inf
    monitor = built.build.monitor
    wanted_mhz = min(max(built.clock_mhz, _MONITOR_MHZ if monitor and board.family == ECP5 else 0), most_mhz)
    shell: AnyShellSpec | None = None
    if has_shell:
        shell = monitor_shell_for(built, board, radio) if monitor else shell_for(built, board, radio)
    verilog, sheet = built.monitor_verilog or built.verilog, monitor or built.sheet
    crowded = board.is_crowded_by(built.build.estimated.lut, built.build.estimated.ff)
    core = implement(
        verilog, sheet, board, shell, wanted_mhz=wanted_mhz, most_mhz=most_mhz, seeds=seeds, crowded=crowded
    )
    files = {**dict.fromkeys(SYNTHESIZED), **core.files}
    synthesis = built.save(_summary(core, built, board, shell), files=files)
    if (reached := synthesis.clock_mhz or synthesis.fmax_mhz) and reached < wanted_mhz:
        what = "monitor" if monitor else "core"
        log.warning(
            "the %s runs at %.1f MHz, below the %g MHz that it was planned for", what, reached, wanted_mhz
        )
    return synthesis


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


def _summary(
    core: ImplementedCore, built: BuildFolder, board: Board, shell: AnyShellSpec | None
) -> Synthesis:
    assert board.device
    blocks, best, sheet, is_monitor = core.blocks, core.slowest.best, built.sheet, bool(built.build.monitor)
    stages = resources_by_monitor_block(blocks) if is_monitor else resources_by_stage(blocks, sheet)
    used = resources_of(core_cells(blocks))
    path = radio = None
    if best:
        slowest = best.timing.critical_path
        path = CriticalPath(
            blocks=list(slowest.blocks),
            first_net=slowest.first_net,
            last_net=slowest.last_net,
            logic_ns=slowest.logic_ns,
            routing_ns=slowest.routing_ns,
            stages=stages_on_path(slowest.blocks, sheet, in_monitor=is_monitor),
        )
    if best and shell and shell.identity.radio_bits:
        radio_cycles, core_cycles = _radio_latency(built, shell)
        radio_mhz = next(mhz for name, mhz in best.timing.other_clocks.items() if "radio" in name)
        radio = RadioTiming(
            bits=shell.identity.radio_bits,
            fmax_mhz=rounded_down(radio_mhz),
            latency_radio_cycles=radio_cycles,
            latency_core_cycles=core_cycles,
        )
    return Synthesis(
        board=board.name,
        part=board.part,
        lut=used.lut,
        ff=used.ff,
        dsp=used.dsp,
        bram=used.bram,
        cells=dict(core.cells),
        stages=[NamedUsage.of(each, name=name) for name, each in stages],
        shell=Usage.of(resources_of(blocks[SHELL])) if shell else None,
        device=Usage.of(board.device),
        fmax_mhz=rounded_down(best.fmax_mhz) if best else None,
        routed_mhz=rounded_down(best.timing.routed_mhz) if best else None,
        cell_limit=best.timing.cell_limit if best else None,
        critical_path=path,
        seed=best.seed if best else None,
        seeds=[SeedClock(each.seed, rounded_down(each.fmax_mhz)) for each in core.slowest.tried],
        clock_mhz=core.clock_mhz and round(core.clock_mhz, 3),
        bitstream=core.bitstream,
        bitstream_sha256=digest(core.files[core.bitstream]) if core.bitstream else None,
        baud=board.baud if shell else None,
        radio=radio,
        parts=[
            NamedUsage.of(resources_of(core_cells(device.blocks)), name=name)
            for name, device in zip(sheet.parts, core.devices, strict=False)  # A single device has no part.
        ],
    )


def _radio_latency(built: BuildFolder, shell: AnyShellSpec) -> tuple[int, int]:
    """Returns the cycles of the radio's clock and of the core's from the pins to a class."""
    if isinstance(shell, ShellSpec):
        assert shell.radio
        return shell.radio.radio_cycles, shell.radio.core_cycles + built.sheet.latency
    assert built.build.monitor
    crossing = MonitorRunner.radio_latency(shell.family)
    return RadioInput.RADIO_CYCLES, crossing + built.build.monitor.class_latency_cycles


def rounded_down(mhz: float) -> float:
    """Returns a clock to two decimals that claims no more than was reached."""
    return math.floor(mhz * 100) / 100
