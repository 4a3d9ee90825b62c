"""Loads a bitstream with openFPGALoader."""

import os
import shutil
import subprocess
from pathlib import Path

from iqflow.common.errors import ToolError

_PROGRAM = "openFPGALoader"


def load(bitstream: Path, loader_name: str, *, flash: bool) -> list[str]:
    """`loader_name` is openFPGALoader's for the board. Returns the command that it ran."""
    program = shutil.which(os.environ.get("OPENFPGALOADER") or _PROGRAM)
    if not program:
        raise ToolError(
            f"{_PROGRAM} was not found; install the package openfpgaloader with apt or brew, "
            f"or load {bitstream} with another tool"
        )
    command = [program, "-b", loader_name, *["-f"] * flash, str(bitstream.absolute())]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
    except OSError as error:
        raise ToolError(f"cannot run {program}: {error.strerror}; install it again") from error
    if done.returncode:
        ending = done.stdout.decode(errors="replace").splitlines()[-6:]
        headline = (
            f"{_PROGRAM} failed with status {done.returncode}; check that the board is plugged in, that "
            "you may use its USB device, and that nothing has its serial port open:"
        )
        raise ToolError("\n  ".join([headline, *ending]))
    return command
