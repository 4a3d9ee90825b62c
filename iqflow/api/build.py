"""From a model to Verilog."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from iqflow.api.folder import MODEL, PROGRAM, VERILOG, write_build
from iqflow.api.models import Model, PathLike, find_model, load_model
from iqflow.api.result import Result, speed_lines, table
from iqflow.boards.catalog import DEFAULT_BOARD, Board, find_board
from iqflow.common.errors import InputError
from iqflow.common.files import read_bytes
from iqflow.common.progress import log
from iqflow.hw.datasheet import Datasheet
from iqflow.hw.plan.cost import design_cost
from iqflow.hw.plan.design import Design
from iqflow.hw.plan.request import Request, choose
from iqflow.hw.plan.solver import Solver
from iqflow.hw.verilog import TOP, check_name, core_verilog
from iqflow.quant.program import Program
from iqflow.quant.storage import dump_program


def build(
    model: Model,
    out: PathLike,
    *,
    board: str = DEFAULT_BOARD,
    rate: str | float | None = None,
    latency: str | None = None,
    clock: float | None = None,
    classes: Sequence[str] | None = None,
    input_format: str | None = None,
    input_shape: Sequence[int] = (1, 2, 1024),
    name: str = TOP,
) -> Result:
    """Writes iqflow_top.v, model.onnx and build.json into `out`, and returns the latter.

    `model` is a QONNX file, a shipped model's name, or a Brevitas module that takes `input_shape`.
    The design is the smallest that sustains `rate` ("1/16", "2.4MS/s", "max") within `latency`
    ("400cycles", "5us") on `board`. Seconds become cycles at `clock` MHz, by default the board's.
    `name` is that of the Verilog module, and the prefix of all others in the file.
    """
    check_name(name)
    folder, target = Path(out), find_board(board)
    clock_mhz = target.clock_mhz if clock is None else clock
    request = Request.parse(rate, latency, clock_mhz)
    compiled = load_model(model, classes=classes, input_format=input_format, input_shape=input_shape)
    if isinstance(model, str | os.PathLike):
        _protect(find_model(model), folder, compiled.onnx)
    program = compiled.program
    design = plan_design(program, request, target, clock_mhz)

    log.info("generating Verilog for %d stages with %d multipliers", len(design.plans), design.multipliers)
    files = {
        VERILOG: core_verilog(design, name).encode(),
        MODEL: compiled.onnx,
        PROGRAM: dump_program(program),
    }
    sheet, estimate = Datasheet.of(design, name), design_cost(design)
    summary = {
        "board": target.name,
        "assumed_clock_mhz": clock_mhz,
        "frame_samples": program.input.length,
        "input_channels": program.input.channels,
        "classes": list(program.classes),
        "input_scale": program.input.scale,
        "input_zero_point": program.input.zero_point,
        "input_signed": program.input.signed,
        "output_scale": program.output_scale,
        "macs_per_frame": program.macs_per_frame,
        "estimated": asdict(estimate),
        "notes": list(compiled.notes),
        "agreement": compiled.agreement and asdict(compiled.agreement),
        **sheet.to_json(),
    }
    rows = [[s.name, "+".join(s.ops), s.output, s.fold, s.multipliers, s.busy_cycles] for s in sheet.stages]
    lines = [
        table(["stage", "fused", "output", "fold", "multipliers", "busy cycles"], rows),
        "",
        f"predicted for {target.name}: about {estimate}",
        *speed_lines(program.input.length, design.interval, design.latency, clock_mhz, "assumed"),
        f"Verilog:    {folder / VERILOG}",
    ]
    return Result(write_build(folder, files, summary), "\n".join(lines))


def plan_design(program: Program, request: Request, board: Board, clock_mhz: float) -> Design:
    """Asked nothing, it follows the model's own recommendation, if the model has one that works here."""
    solver = Solver(program, board.family, board.limit)
    advice = program.metadata.get("rate"), program.metadata.get("latency")
    if request == Request() and any(advice):
        with suppress(InputError):
            return choose(solver, Request.parse(*advice, clock_mhz), board.name)
        log.warning("the model's own rate and latency cannot be met on %s, so they are ignored", board.name)
    return choose(solver, request, board.name)


def _protect(model: Path, folder: Path, onnx: bytes) -> None:
    if (folder / MODEL).exists() and model.samefile(folder / MODEL) and read_bytes(model) != onnx:
        raise InputError(
            f"the build would replace {model} with an amended model; choose another folder with -o"
        )
