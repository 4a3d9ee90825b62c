"""Turns a model into the writes that load it into a built core."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import msgspec

from iqflow.artifacts.build_dir import BUILD, BuildFolder, LoadedWeights, digest
from iqflow.common.errors import InputError
from iqflow.common.progress import log
from iqflow.flow.connection import board_of
from iqflow.flow.load import Model, load_model
from iqflow.hw.plan.pipeline.design import Design
from iqflow.hw.registers import Write, load_sequence, table_writes
from iqflow.quant.capacity import Method
from iqflow.quant.loadable.fitting import fit_into
from iqflow.quant.monitor.spec import MonitorSpec
from iqflow.quant.program import Program, stated_rms

_LEVEL_SLACK = 1.13  # One decibel, by which training frames vary.


def with_weights(
    built: BuildFolder, model: Model, spec_for: Callable[[BuildFolder, Program], MonitorSpec]
) -> BuildFolder:
    """Returns the build as it is once `model` has been loaded, or raises InputError with what does not fit.

    `spec_for` gives the parameters of a build's monitor around another model.
    """
    sheet, old = built.build.loadable, built.program
    if sheet is None:
        raise InputError(
            f"the weights in {built.path} are in its logic; build it with `iqflow build MODEL --loadable`"
        )
    compiled = load_model(
        model,
        input_format=sheet.input_format,
        input_shape=(1, old.input.channels, old.input.length),
        length=sheet.length,
        loadable=Method.SHIFT if sheet.shifts_only else Method.MULTIPLY,
    )
    program = _with_what_it_leaves_unsaid(fit_into(old, compiled.program), old)
    try:
        weight_map = Design.of(
            program, sheet.folds, board_of(built).family, built.build.input_bytes
        ).weight_map
        is_known = weight_map.layout == sheet.layout
    except (ArithmeticError, AssertionError, LookupError, ValueError):
        is_known = False
    if not is_known:
        raise InputError(f"the RAMs that {built.path / BUILD} describes are not its core's; build it again")
    words, build = list(weight_map.writes()), built.build
    if build.monitor:
        monitor = replace(build.monitor, spec=spec_for(built, program))
        words, build = words + table_writes(monitor.spec), msgspec.structs.replace(build, monitor=monitor)
    else:
        _warn_of_another_level(program, old)
    sha256 = digest(compiled.onnx)
    loaded = LoadedWeights(sha256, load_sequence(sheet.layout, sha256, words), built)
    return replace(built, build=build, program=program, loaded=loaded)


def writes_text(writes: list[Write]) -> str:
    """Returns the file that `iqflow weights` writes."""
    return "".join(f"{address:08x} {value:08x}\n" for address, value in writes)


def check_destination(out: Path, built: BuildFolder, model: Model) -> None:
    """Refuses to write over a build's own files, or over the model."""
    kept = [*(built.path / name for name in (BUILD, *built.build.sha256)), Path(str(model))]
    if out.is_dir() or (out.exists() and any(each.exists() and out.samefile(each) for each in kept)):
        raise InputError(f"{out} is a folder, the model or a part of the build; give another file with -o")


def _with_what_it_leaves_unsaid(program: Program, old: Program) -> Program:
    """Returns the program with the build's class names and input level, unless it has its own."""
    classes = program.classes if "classes" in program.metadata else old.classes
    level = {key: value for key, value in old.metadata.items() if key == "input_rms"}
    return replace(program, classes=classes, metadata=level | program.metadata)


def _warn_of_another_level(program: Program, old: Program) -> None:
    now, before = ((stated_rms(it.metadata) or 1) / abs(it.input.scale) for it in (program, old))
    if not before / _LEVEL_SLACK <= now <= before * _LEVEL_SLACK:
        log.warning(
            "this model wants an RMS of %.3g input codes, and the one that was built wants %.3g; "
            "whatever feeds the core has to follow, which iqflow's radio front end does not",
            now,
            before,
        )
