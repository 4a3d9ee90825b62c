"""The `export` command, which packages a built core or monitor for use in another design."""

from pathlib import Path

from iqflow.artifacts.build_dir import EXPORT, BuildFolder
from iqflow.artifacts.rewrite import write_export
from iqflow.boards.board import RADIO_BITS
from iqflow.boards.handover.bundle import bundle, monitor_bundle
from iqflow.boards.handover.radio_top import RadioCore, RadioMonitor, radio_files
from iqflow.boards.handover.register_files import register_files
from iqflow.boards.radio.agc_model import AgcParameters
from iqflow.boards.shell.spec import plan_radio
from iqflow.common.errors import InputError
from iqflow.common.files import PathLike
from iqflow.common.progress import log
from iqflow.flow.connection import board_of
from iqflow.flow.stimulus import generated_codes, model_input
from iqflow.hw.family import Family
from iqflow.hw.registers import registers_of
from iqflow.monitoring.stimulus import bench_scene
from iqflow.text.export import export_text
from iqflow.text.result import Result

DEFAULT_FRAMES = 4
MOST_FRAMES = 1000  # The testbench holds them all in memory.


def export(
    folder: PathLike, out: PathLike | None = None, *, frames: int = DEFAULT_FRAMES, radio: int | None = None
) -> Result:
    """Writes the core in `folder` into `out`, by default `folder`/export, with what other tools need.

    That is a FuseSoC core file, clock constraints, a Vivado script unless the core has Lattice's cells,
    and a self-checking testbench with `frames` frames. A later build of another design retires the
    export in `folder`/export.

    Of a monitor's folder it exports the whole monitor. The testbench then plays a scene of `frames` blocks
    of 4,096 samples and half of one, and the result also has its "samples" and "events".

    A design with registers also gets a C header and a Python class for them. With `radio`, the bits of a
    converter's I and Q, NAME_radio.v has a further module that takes those on a clock of their own.
    """
    if not 1 <= frames <= MOST_FRAMES:
        raise InputError(f"cannot put {frames} frames into the testbench; give 1 to {MOST_FRAMES:,}")
    built = BuildFolder.open(Path(folder))
    target, board = built.path / EXPORT if out is None else Path(out), board_of(built)
    scene: dict[str, int] = {}
    more = _further_files(built, board.family, radio)
    if (monitor := built.build.monitor) and built.monitor_verilog is not None:
        samples, records = bench_scene(monitor.spec, built.program, frames)
        top, scene = monitor.top, {"samples": len(samples), "events": len(records) - 1}
        files = monitor_bundle(
            built.monitor_verilog,
            monitor,
            built.program.classes,
            board,
            built.clock_mhz,
            samples,
            records,
            more,
        )
        if not scene["events"]:
            log.warning("the model names no signal in the testbench's scene, so no event is checked")
    else:
        top, codes = built.sheet.top, generated_codes(built.program, frames)
        files = bundle(built.verilog, built.sheet, built.program, board, built.clock_mhz, codes, more)
    names = write_export(target, top, {name: text.encode() for name, text in files.items()})
    content = {"top": top, "folder": str(target), "files": names, "frames": frames, **scene}
    return Result(content, export_text(top, board.family, target, names, is_monitor=bool(monitor)))


def _further_files(built: BuildFolder, family: Family, radio: int | None) -> dict[str, str]:
    """Returns those for the registers and for the front end, if there are such."""
    build, program, sheet = built.build, built.program, built.sheet
    top = build.monitor.top if build.monitor else build.top
    files = register_files(top, registers_of(build.features)) if build.address_bits else {}
    if radio is None:
        return files
    if radio not in RADIO_BITS:
        raise InputError(f"a radio cannot have {radio} bits; give {RADIO_BITS[0]} to {RADIO_BITS[-1]}")
    wrapper: RadioCore | RadioMonitor
    if build.monitor:
        wrapper, rate = RadioMonitor(build.monitor, radio, family), float(build.monitor.samples_per_clock)
    else:
        (level := model_input(program)).warn_if_guessed()
        front_end = plan_radio(
            family, sheet, program, AgcParameters.for_input(program.input, level.wanted_rms, radio)
        )
        wrapper = RadioCore(sheet, front_end, is_loadable=program.is_loadable)
        rate = min(program.input.length / sheet.interval, 1)
    return files | radio_files(top, wrapper, family, built.clock_mhz, built.clock_mhz * rate)
