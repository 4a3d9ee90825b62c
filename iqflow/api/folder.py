"""A build folder: the Verilog, the model that it came from, and the results measured on it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from iqflow.boards.bitstream import BITSTREAMS
from iqflow.common.errors import InputError
from iqflow.common.files import read_bytes, write_bytes, write_json
from iqflow.hw.datasheet import Datasheet
from iqflow.quant.program import Program
from iqflow.quant.storage import load_program

FORMAT = 1
VERILOG = "iqflow_top.v"
MODEL = "model.onnx"
PROGRAM = "stages.bin"
BUILD = "build.json"
HOST_HEAD, HOST_TAIL = "host_head.onnx", "host_tail.onnx"
_MEASURED = (
    "sim.json",
    "tune.json",
    "synth.json",
    "nextpnr.json",
    "yosys.log",
    "nextpnr.log",
    *BITSTREAMS.values(),
)


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def write_build(folder: Path, files: Mapping[str, bytes], summary: Mapping[str, Any]) -> dict[str, Any]:
    """build.json comes last and has the other files' digests, so that a build cut short is noticed."""
    stored = {
        "format": FORMAT,
        **summary,
        "sha256": {name: digest(content) for name, content in files.items()},
    }
    left_over = _listed(folder) - files.keys()
    for name, content in files.items():
        if not (folder / name).is_file() or read_bytes(folder / name) != content:
            write_bytes(folder / name, content)
            if name == VERILOG:  # What was measured on another design would pass for this one's.
                for stale in _MEASURED:
                    (folder / stale).unlink(missing_ok=True)
    write_json(folder / BUILD, stored)
    for name in left_over:
        (folder / name).unlink()
    return stored


def _listed(folder: Path) -> set[str]:
    """The files that the build in `folder` wrote, and that nobody has changed since."""
    try:
        digests = json.loads((folder / BUILD).read_bytes())["sha256"]
        written = (path for path in folder.iterdir() if path.name in digests)
        return {path.name for path in written if digest(path.read_bytes()) == digests[path.name]}
    except (OSError, ValueError, KeyError, TypeError):
        return set()


@dataclass(frozen=True, eq=False)
class BuildFolder:
    path: Path
    board: str
    clock_mhz: float
    sheet: Datasheet
    program: Program
    verilog: str  # As it is now, edited or not.
    host: tuple[str, ...] = ()  # The files of the model's ends, where those were left to the host.

    @classmethod
    def open(cls, path: Path) -> "BuildFolder":
        again = f"run `iqflow build MODEL -o {path}`"
        if not (path / BUILD).is_file():
            raise InputError(f"{path} is not a build folder, as it has no {BUILD}; {again}")
        try:
            stored = json.loads(read_bytes(path / BUILD))
            if stored["format"] != FORMAT:
                raise InputError(
                    f"{path / BUILD} has format {stored['format']!r}, but this iqflow reads {FORMAT}; "
                    f"upgrade iqflow, or {again}"
                )
            for name in MODEL, PROGRAM:
                if digest(read_bytes(path / name)) != stored["sha256"][name]:
                    raise InputError(f"{path / name} has changed since the core was built; {again}")
            program, verilog = load_program(read_bytes(path / PROGRAM)), read_bytes(path / VERILOG).decode()
            sheet = Datasheet.from_json(stored)
            sheet.check(program)
            return cls(
                path,
                str(stored["board"]),
                float(stored["assumed_clock_mhz"]),
                sheet,
                program,
                verilog,
                tuple(stored.get("host", ())),
            )
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"the build in {path} is damaged ({error}); {again}") from error

    def write_result(self, name: str, content: Mapping[str, Any]) -> dict[str, Any]:
        stored = {"format": FORMAT, **content, "verilog_sha256": digest(self.verilog.encode())}
        write_json(self.path / name, stored)
        return stored

    def clock(self) -> tuple[float, str]:
        """The clock as routed, if this very Verilog has been, or else the assumed one."""
        try:
            synth = json.loads((self.path / "synth.json").read_bytes())
            if synth["verilog_sha256"] == digest(self.verilog.encode()) and synth["fmax_mhz"]:
                return float(synth["fmax_mhz"]), "routed"
        except (OSError, ValueError, KeyError, TypeError):
            pass
        return self.clock_mhz, "assumed"
