"""The steps of a build on either side of the planner: loading the model, and writing the build folder."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from iqflow.artifacts.build_dir import (
    HOST_HEAD,
    HOST_TAIL,
    MODEL,
    MONITOR_VERILOG,
    PROGRAM,
    VERILOG,
    BuildFolder,
    digest,
)
from iqflow.artifacts.rewrite import write_build
from iqflow.artifacts.schemas import Build, Loadable, PredictedCycles, Usage
from iqflow.common.errors import InputError
from iqflow.common.files import read_bytes
from iqflow.common.progress import log
from iqflow.flow.load import Model, find_model, load_split
from iqflow.flow.planning import Goal
from iqflow.hw.datasheet import Datasheet
from iqflow.hw.monitor_sheet import MonitorSheet
from iqflow.hw.plan.cost.model import design_cost
from iqflow.hw.plan.cost.traffic import buffer_bits, design_traffic
from iqflow.hw.plan.pipeline.design import Design
from iqflow.hw.verilog import TOP, core_verilog, part_verilog
from iqflow.quant.capacity import Method
from iqflow.quant.host.split import Split
from iqflow.quant.loadable.fitting import fit_into
from iqflow.quant.program import Program, stated_rms
from iqflow.quant.storage import dump_program


@dataclass(frozen=True)
class ModelOptions:
    """What a user says about a model beyond what it says itself. See `iqflow.build`."""

    split_host: bool
    input_format: str | None
    input_shape: Sequence[int]
    input_rms: float | None
    classes: Sequence[str] | None = None
    length: int | None = None
    loadable: Method | None = None

    def load(self, model: Model, out: Path | None = None) -> Split:
        """Returns the compiled model. Refuses one that a build into `out` would overwrite with another."""
        if not isinstance(model, str | os.PathLike):
            return self._checked(self._compile(model))
        source = find_model(model)
        options = self._with_recorded(source.parent) if source.parent == Path(model) else self
        split = options._compile(source)
        if out:
            _protect(source, out, split)
        return self._checked(split)

    def _checked(self, split: Split) -> Split:
        """Refuses a model that its own loadable core could not hold."""
        if self.loadable:
            flag = "--shifts-only" if self.loadable is Method.SHIFT else "--loadable"
            fit_into(split.core.program, split.core.program, f"leave {flag} out")
        return split

    def _compile(self, model: Model) -> Split:
        return load_split(
            model,
            split_host=self.split_host,
            classes=self.classes,
            input_format=self.input_format,
            input_shape=self.input_shape,
            input_rms=self.input_rms,
            length=self.length,
            loadable=self.loadable,
        )

    def _with_recorded(self, folder: Path) -> "ModelOptions":
        """Returns the options with the classes and input level of its build, where none are given."""
        try:
            program = BuildFolder.open(folder).program
        except InputError:  # Its model has not been built.
            return self
        return replace(
            self,
            classes=program.classes if self.classes is None else self.classes,
            input_rms=stated_rms(program.metadata) if self.input_rms is None else self.input_rms,
        )


def write_design(
    design: Design,
    split: Split,
    goal: Goal,
    folder: Path,
    top: str = TOP,
    monitor: tuple[MonitorSheet, str] | None = None,
    loadable: Loadable | None = None,
) -> Build:
    """Generates the Verilog of `design` as module `top`, writes the build folder, and returns build.json.

    `monitor` is the datasheet and the Verilog of a spectrum monitor around it.
    """
    log.info("generating Verilog for %d stages with %d multipliers", len(design.plans), design.multipliers)
    program, sheet = design.program, Datasheet.of(design, top)
    files = {
        VERILOG: core_verilog(design, top, digest(split.core.onnx)).encode(),
        **_model_files(split),
        PROGRAM: dump_program(program),
        **{f"{module}.v": text.encode() for module, text in part_verilog(design, top).items()},
        **({MONITOR_VERILOG: monitor[1].encode()} if monitor else {}),
    }
    build = Build(
        board=goal.board.name,
        board_spec=goal.board.to_json(),
        assumed_clock_mhz=goal.clock_mhz,
        frame_samples=program.input.length,
        input_channels=program.input.channels,
        classes=list(program.classes),
        input_scale=program.input.scale,
        input_zero_point=program.input.zero_point,
        input_signed=program.input.signed,
        input_code_bytes=program.input.code_bytes,
        input_per_channel=program.input.per_channel or None,
        input_rms=stated_rms(program.metadata),
        output_scale=program.output_scale,
        macs_per_frame=program.macs_per_frame,
        fused=goal.fuse,
        overlapped=goal.overlap,
        parts=sheet.parts,
        host=[name for name in (HOST_HEAD, HOST_TAIL) if name in files],
        estimated=Usage.of(design_cost(design)),
        traffic_bytes=design_traffic(design),
        buffer_bits=buffer_bits(design),
        notes=list(split.core.notes),
        agreement=split.core.agreement,
        top=top,
        input_bytes=sheet.input_bytes,
        multipliers=sheet.multipliers,
        predicted=PredictedCycles(sheet.interval, sheet.latency),
        stages=list(sheet.stages),
        fifos=list(sheet.fifos),
        sha256={name: digest(content) for name, content in files.items()},
        monitor=monitor[0] if monitor else None,
        address_bits=design.address_bits,
        loadable=loadable,
    )
    write_build(folder, build, files)
    if warning := level_warning(build, program):
        log.warning("%s", warning)
    return build


def level_warning(build: Build, program: Program) -> str | None:
    """Returns a clause of warning if the core takes I and Q at a level that later commands must guess."""
    if stated_rms(program.metadata) or build.input_channels != 2 or HOST_HEAD in build.host:
        return None
    return (
        "the model does not state its input level, so the level to which signals are scaled is a guess; "
        "give the RMS magnitude of its training frames with `iqflow build --input-rms`"
    )


def _model_files(split: Split) -> dict[str, bytes]:
    files = {MODEL: split.core.onnx, HOST_HEAD: split.head, HOST_TAIL: split.tail}
    return {name: content for name, content in files.items() if content}


def _protect(source: Path, out: Path, split: Split) -> None:
    """Refuses a build that would replace or remove the file that it is built from."""
    files = _model_files(split)
    for name in MODEL, HOST_HEAD, HOST_TAIL:
        if (out / name).exists() and source.samefile(out / name) and read_bytes(source) != files.get(name):
            raise InputError(
                f"the build would replace {source} with an amended model; choose another folder with -o"
            )
