"""How a command is described. Nothing here loads more than argparse, so that help comes at once."""

from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


class Argument:
    """A flag or positional argument, whose value goes to the function's argument of the same name."""

    def __init__(self, names: str, metavar: str | None, help: str, **settings: Any) -> None:
        self._names = names.split()
        self._settings = {"help": help, **({"metavar": metavar} if metavar else {}), **settings}

    def add_to(self, parser: ArgumentParser) -> None:
        """Adds it to a command's parser."""
        parser.add_argument(*self._names, **self._settings)


def switch(name: str, help: str) -> Argument:
    """Returns a flag with no value: --thing passes True for `thing`, and --no-thing passes False."""
    if name.startswith("--no-"):
        dest = name.removeprefix("--no-").replace("-", "_")
        return Argument(name, None, help, action="store_false", dest=dest)
    return Argument(name, None, help, action="store_true")


@dataclass(frozen=True)
class Command:
    """A command: its help, its arguments, and the public function that it calls."""

    name: str  # Two words for a command in a group, as in "data info".
    function: str  # In the package `iqflow`.
    purpose: str
    arguments: Sequence[Argument]
    example: str
    streams: bool = False  # Whether the function takes `on_event`, to print results as they come.


MODEL = Argument("model", "MODEL", "a QONNX file, or a shipped model's name, such as default")
FOLDER = Argument("folder", "DIR", "a folder that `iqflow build` wrote")
OUT = Argument("-o --out", "DIR", "where to write", required=True)
BOARD = Argument("--board", "NAME", "one of `iqflow boards` (default: ulx3s), a board file, or none")
CLASSES = Argument("--classes", "A,B,…", "class names, in the order of the logits")
INPUT_FORMAT = Argument(
    "--input-format", "F", "for a model with no input quantizer: int8, uint4:0.25, bipolar"
)
FORMAT = Argument("--format", "F", "such as cu8, cs8, cs16, cf32 or npy, if the file's name does not say")
LEVEL = Argument("--level", "HOW", "rms: scale each frame; raw: the model's units; codes; auto (default)")
INPUT_RMS = Argument(
    "--input-rms", "RMS", "the RMS magnitude of the frames that the model was trained on", type=float
)
LENGTH = Argument("--length", "N", "samples to a frame, for a model that takes any number", type=int)
SIGNALS = Argument("--signals", "K", "how many signals a monitor follows at once (default: 8)", type=int)
UNKNOWN = Argument(
    "--unknown",
    "ODDS",
    "a factor on the odds of unknown: 0 for never, 10 for readily (default: 1)",
    type=float,
)
WEIGHTS = Argument("--weights", "MODEL", "for a loadable build: load this model first")
BAUD = Argument("--baud", "N", "of the serial port (default: the build's)", type=int)
TIMEOUT = Argument(
    "--timeout", "SECONDS", "how long the board may take over one request (default: 5)", type=float
)
