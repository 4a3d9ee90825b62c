"""A build folder: the Verilog, the model that it came from, and the results measured on it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from iqflow.artifacts.schemas import (
    DECODE_ERRORS,
    Absence,
    Accuracy,
    Build,
    Measurement,
    OtherFormatError,
    Simulation,
    Synthesis,
    Trace,
    TuneResult,
    Waterfall,
    decode,
)
from iqflow.boards.flow.bitstream import BITSTREAMS
from iqflow.common.errors import InputError
from iqflow.common.files import json_bytes, read_bytes, write_together
from iqflow.hw.datasheet import Datasheet
from iqflow.hw.registers import Write
from iqflow.model.train_record import TRAIN_JSON, TrainingScores
from iqflow.quant.host.running import WholeModel
from iqflow.quant.program import Program
from iqflow.quant.storage import load_program

VERILOG, MONITOR_VERILOG = "iqflow_top.v", "iqflow_monitor.v"
MODEL = "model.onnx"
PROGRAM = "stages.bin"
HOST_HEAD, HOST_TAIL = "host_head.onnx", "host_tail.onnx"
BUILD, TRAIN, SYNTH = Build.FILE, TRAIN_JSON, Synthesis.FILE
WAVES = "waves.fst"
REPORT = "report.html"
EXPORT = "export"
SYNTHESIZED = ("nextpnr.json", "yosys.log", "nextpnr.log", *BITSTREAMS.values())  # Beside synth.json.
MEASURED = (
    Accuracy.FILE,
    Simulation.FILE,
    Trace.FILE,
    Waterfall.FILE,
    WAVES,
    TuneResult.FILE,
    SYNTH,
    *SYNTHESIZED,
)

_OUTDATED_BANNER = (
    b'<p class="alarm" role="alert">This page is out of date: a step has run since it was written. '
    b"<code>iqflow report DIR</code> writes it again.</p>"
)
_COPY_SECONDS = 2  # By about this much, copying a folder shuffles its files' times.

AnyMeasurement = TypeVar("AnyMeasurement", bound=Measurement)


def digest(content: bytes) -> str:
    """Returns the SHA-256 of `content`, in hex."""
    return hashlib.sha256(content).hexdigest()


def content_of(path: Path) -> bytes | None:
    """Returns a file's bytes, or None if there is no such file."""
    return read_bytes(path) if path.is_file() else None


@dataclass(frozen=True, eq=False)
class LoadedWeights:
    """Another model for a loadable build: its hash, the writes that load it, and the build without it."""

    model_sha256: str
    writes: list[Write]
    original: "BuildFolder"


@dataclass(frozen=True, eq=False)
class BuildFolder:
    """An opened build folder, whose build.json, model and stages have been checked against each other."""

    path: Path
    build: Build
    program: Program
    verilog: str  # As it is now, edited or not.
    monitor_verilog: str | None = None
    loaded: LoadedWeights | None = None  # With it, `program` and a monitor's parameters are that model's.

    @classmethod
    def open(cls, path: Path) -> "BuildFolder":
        """Returns the build in `path`. Raises InputError if it is missing, damaged or of another format."""
        again = f"run `iqflow build MODEL -o {path}`"
        if not (path / BUILD).is_file():
            if (path / MODEL).is_file():
                again = f"run `iqflow build {path} -o {path}`"
            raise InputError(f"{path} is not a build folder, as it has no {BUILD}; {again}")
        try:
            build = decode(read_bytes(path / BUILD), Build)
            for name in MODEL, PROGRAM:
                if digest(read_bytes(path / name)) != build.sha256.get(name):
                    raise InputError(f"{path / name} has changed since the core was built; {again}")
            program, verilog = load_program(read_bytes(path / PROGRAM)), read_bytes(path / VERILOG).decode()
            build.sheet.check(program)
            if build.monitor:
                build.monitor.check(program)
            monitor = read_bytes(path / MONITOR_VERILOG).decode() if build.monitor else None
        except OtherFormatError as error:
            raise InputError(f"{path / BUILD} has {error}; upgrade iqflow, or {again}") from error
        except DECODE_ERRORS as error:
            raise InputError(f"the build in {path} is damaged ({error}); {again}") from error
        return cls(path, build, program, verilog, monitor)

    @classmethod
    def open_whole(cls, path: Path) -> "BuildFolder":
        """Returns the build in `path`, unless its core is only a part of the model and so names no class."""
        built = cls.open(path)
        if built.host:
            raise InputError(
                f"{path} was built with --split-host, so its core alone cannot name a class; "
                "use `iqflow classify`, which runs the host's part too, or build a model that fits whole"
            )
        return built

    @property
    def as_built(self) -> "BuildFolder":
        """Returns the build with its own model."""
        return self.loaded.original if self.loaded else self

    @property
    def writes(self) -> list[Write]:
        """Returns the writes after which the Verilog runs `program`."""
        return self.loaded.writes if self.loaded else []

    @property
    def board(self) -> str:
        """Returns the name of the board that the core was built for."""
        return self.build.board

    @property
    def clock_mhz(self) -> float:
        """Returns the clock that the core was planned for."""
        return self.build.assumed_clock_mhz

    @property
    def sheet(self) -> Datasheet:
        """Returns the core's datasheet."""
        return self.build.sheet

    @property
    def host(self) -> list[str]:
        """Returns the files of the model's ends, if those were left to the host."""
        return self.build.host

    def whole_model(self, *, with_head: bool = True) -> WholeModel:
        """Returns the core with the host's ends. Without the head, it takes the core's own codes."""
        ends = {name: read_bytes(self.path / name) for name in (HOST_HEAD, HOST_TAIL) if name in self.host}
        for name, content in ends.items():
            if digest(content) != self.build.sha256.get(name):
                raise InputError(f"{self.path / name} has changed since the core was built; build it again")
        return WholeModel.of(self.program, ends.get(HOST_HEAD) if with_head else None, ends.get(HOST_TAIL))

    @property
    def verilog_sha256(self) -> str:
        """Returns the digest of the Verilog as it is now, a monitor's included."""
        return digest((self.verilog + (self.monitor_verilog or "")).encode())

    @property
    def synthesis(self) -> Synthesis | None:
        """Returns synth.json, if it is readable and about this very Verilog."""
        found = self.load(Synthesis)
        return None if isinstance(found, Absence) else found

    def clock(self) -> tuple[float, str]:
        """Returns the clock in MHz with "routed", if this very Verilog has been, or else with "assumed"."""
        if (synthesis := self.synthesis) and synthesis.fmax_mhz:
            return synthesis.fmax_mhz, "routed"
        return self.clock_mhz, "assumed"

    def load(self, schema: type[AnyMeasurement]) -> AnyMeasurement | Absence:
        """Returns a result that was measured on this very Verilog, or else the reason why there is none."""
        if (content := content_of(self.path / schema.FILE)) is None:
            return Absence.NOT_RUN
        try:
            result = decode(content, schema)
        except DECODE_ERRORS:
            return Absence.UNREADABLE
        if result.verilog_sha256 != self.verilog_sha256:
            return Absence.OUTDATED
        return result if result.fits(self.program, self.sheet) else Absence.UNREADABLE

    def load_training(self) -> TrainingScores | Absence:
        """Returns the scores of the training that wrote the model, or else the reason why there are none."""
        if (content := content_of(self.path / TRAIN)) is None:
            return Absence.NOT_RUN
        try:
            scores = decode(content, TrainingScores)
        except DECODE_ERRORS:
            return Absence.UNREADABLE
        # The file names no digest, but it is written just after its model.
        is_older = (self.path / MODEL).stat().st_mtime > (self.path / TRAIN).stat().st_mtime + _COPY_SECONDS
        return Absence.OUTDATED if is_older else scores

    def save(
        self, result: AnyMeasurement, *others: Measurement, files: Mapping[str, bytes | None] | None = None
    ) -> AnyMeasurement:
        """Writes results, all or none, stamped with this Verilog's digest. Returns the first as stored.

        `files` belong with the results, and those that are None are removed. A report that the results
        outdate gets a banner that says so, and one about other Verilog is removed.
        """
        stamp = self.verilog_sha256
        wanted = dict(files or {})
        measurements: list[Measurement] = [*others, result]
        for each in measurements:
            wanted[each.FILE] = json_bytes(msgspec.structs.replace(each, verilog_sha256=stamp).to_dict())
        page = content_of(self.path / REPORT) or b""
        if stamp.encode() not in page:
            wanted[REPORT] = None
        elif _OUTDATED_BANNER not in page and content_of(self.path / result.FILE) != wanted[result.FILE]:
            wanted[REPORT] = page.replace(b"<main>", b"<main>" + _OUTDATED_BANNER, 1)
        present = {name: content for name, content in wanted.items() if content is not None}
        write_together(self.path, present, wanted.keys() - present.keys())
        return msgspec.structs.replace(result, verilog_sha256=stamp)
