"""The text of `build` and `tune`."""

from pathlib import Path

from iqflow.artifacts.build_dir import VERILOG
from iqflow.artifacts.schemas import Build, TuneResult
from iqflow.common.tables import speed_lines, table
from iqflow.flow.build import level_warning
from iqflow.quant.ops import Recurrence
from iqflow.quant.program import Program


def build_text(build: Build, program: Program, folder: Path) -> str:
    """Returns the table of stages, the predictions, and where the files are."""
    rows = [
        [stage.name, "+".join(stage.ops), stage.output, stage.fold, stage.multipliers, stage.busy_cycles]
        for stage in build.stages
    ]
    where = f"{len(build.parts)} × {build.board}" if build.parts else build.board
    sheet, is_guess = build.sheet, level_warning(build, program)
    lines = [
        table(["stage", "fused", "output", "fold", "multipliers", "busy cycles"], rows),
        "",
        f"predicted for {where}: about {build.estimated.resources}",
        *speed_lines(build.frame_samples, sheet.interval, sheet.latency, build.assumed_clock_mhz, "assumed"),
        *loop_lines([stage.name for stage in build.stages if stage.loop_cycles == sheet.interval]),
        *(["level:      not stated, so the input RMS is a guess; --input-rms gives it"] if is_guess else []),
        f"Verilog:    {folder / VERILOG}" + "".join(f", {module}.v" for module in build.parts),
        *(f"host:       {folder / file}" for file in build.host),
        *bus_lines(build),
    ]
    return "\n".join(lines)


def bus_lines(build: Build) -> list[str]:
    """Returns what the AXI4-Lite port offers, and what being loadable costs."""
    lines = [f"registers:  AXI4-Lite, with {build.address_bits} address bits"] * bool(build.address_bits)
    if build.loadable:
        lines.append(f"loadable:   {build.loadable.words:,} words in RAM, which `iqflow weights` replaces")
        if fixed := build.loadable.fixed:
            lines.append(
                f"its cost:   the classifier takes about {build.estimated.resources},\n"
                f"            and with its weights built in {fixed.estimated.resources}"
            )
    return lines


def loop_lines(bottleneck: list[str]) -> list[str]:
    """Returns a line for each recurrent stage among those that set the interval."""
    return [
        f"loop:       {name} bounds the rate, as each position waits for the state of the one before"
        for name in bottleneck
        if name.startswith(Recurrence.stage_prefix) and "." not in name
    ]


def tuning_text(tuning: TuneResult) -> str:
    """Returns the table of the candidates that were measured."""
    rows = [
        [
            f"{number} (chosen)" if each.chosen else str(number),
            *(each.interval_cycles, each.latency_cycles, each.lut, each.ff, each.dsp, each.bram),
            each.fmax_mhz or "not routed",
        ]
        for number, each in enumerate(tuning.candidates, 1)
    ]
    return table(["candidate", "interval", "latency", "LUT", "FF", "DSP", "BRAM", "MHz"], rows)
