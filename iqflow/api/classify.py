"""What is in a recording."""

import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from iqflow.api.folder import BUILD, BuildFolder
from iqflow.api.live import LiveInput, classify_live
from iqflow.api.models import Model, PathLike, load_model
from iqflow.api.planning import Goal, Planner
from iqflow.api.result import Result
from iqflow.api.stimulus import CaptureCodes
from iqflow.api.target import SIMULATED, talking_to
from iqflow.api.verdict import verdict
from iqflow.common.errors import InputError
from iqflow.common.progress import log, track
from iqflow.hw.datasheet import Datasheet
from iqflow.hw.verilog import TOP, core_verilog
from iqflow.quant.codes import Ints
from iqflow.quant.golden import run_logits
from iqflow.quant.program import Program
from iqflow.sim.harness import Harness
from iqflow.sim.verify import frames_per_run, rtl_logits

_GOLDEN_BATCH = 256

_Engine = Callable[[Ints], Ints]


def classify(
    model: Model,
    file: PathLike,
    *,
    on: str = "golden",
    format: str | None = None,
    level: str = "auto",
    classes: Sequence[str] | None = None,
    input_format: str | None = None,
    logits: bool = False,
    baud: int | None = None,
    timeout: float | None = None,
) -> Result:
    """Classifies `file` frame by frame, `on` the "golden" model, the simulated "rtl", or a board's port.

    `model` is what `build` takes, or a build folder. `format` (cu8, cs8, cs16, cf32, npy) overrides the
    file's extension. `level` says how samples become input codes: "rms" scales each frame, "raw" takes
    the model's own units, "codes" takes codes, and "auto" chooses. With `logits`, the result has each
    frame's outputs too, in the model's units.

    The file "-" is a pipe on standard input, by default of cu8. A board gets as many of its frames as the
    link carries, and the rest are skipped. The port "shell" is a simulated board. `baud` is by default the
    build's, and `timeout` is how many seconds one frame may take, by default 5.
    """
    on, is_live = os.fspath(on), os.fspath(file) == "-"
    is_board = on not in ("golden", "rtl")
    if (
        is_board
        and on != SIMULATED
        and not re.search(r"[/\\]|^COM\d+$", on, re.IGNORECASE)
        and not Path(on).exists()
    ):
        raise InputError(
            f"cannot classify on {on!r}; choose golden, rtl, shell, or a port such as /dev/ttyUSB0"
        )
    if not is_board and (baud is not None or timeout is not None):
        raise InputError(f"--baud and --timeout are for a serial port, not for {on}; leave them out")
    if is_live and logits:
        raise InputError("a pipe may never end, so its logits cannot be kept; record it to a file first")
    built = None
    if isinstance(model, str | Path) and (Path(model) / BUILD).exists():
        if classes or input_format:
            raise InputError(
                f"the classes and input format of {model} were fixed when it was built; leave them out"
            )
        built = BuildFolder.open(Path(model))
    program = (
        built.program if built else load_model(model, classes=classes, input_format=input_format).program
    )
    source = (
        LiveInput(sys.stdin.fileno(), program, format=format, level=level)
        if is_live
        else CaptureCodes.open(Path(file), program, format=format, level=level)
    )
    with ExitStack() as stack:
        board = stack.enter_context(talking_to(on, program, built, baud, timeout)) if is_board else None
        engine: _Engine
        if board:
            engine, size = board.logits, 1
        elif on == "rtl":
            engine, size = _rtl_engine(program, built)
        else:
            engine, size = partial(run_logits, program), _GOLDEN_BATCH
        if isinstance(source, LiveInput):
            result = classify_live(source, engine, size, on=on, may_skip=is_board)
        else:
            result = _classify_capture(source, engine, size, on=on, with_logits=logits)
    if board:
        result["repeated_requests"] = board.port.repeats
        if board.port.repeats:
            log.info("%d requests had to be sent again", board.port.repeats)
    return result


def _classify_capture(
    capture: CaptureCodes, engine: _Engine, size: int, *, on: str, with_logits: bool
) -> Result:
    program, silent = capture.program, capture.silent_frames()
    batches, winners = capture.batches(size), []
    values: list[list[float]] = []
    for _ in track(range(0, len(capture), size), "classifying"):
        outputs = engine(next(batches))
        winners += outputs.argmax(1).tolist()
        values += (outputs * program.output_scale).tolist() if with_logits else []
    labels = [
        None if quiet else program.classes[winner] for winner, quiet in zip(winners, silent, strict=True)
    ]
    details = {
        "frames": len(labels),
        "silent_frames": int(np.sum(silent)),
        "frame_samples": program.input.length,
        "labels": labels,
        "on": on,
        **({"logits": values} if with_logits else {}),
    }
    counts = Counter(label for label in labels if label is not None)
    return verdict(counts, details, f"{len(labels):,} frames, of which {details['silent_frames']:,} silent")


def _rtl_engine(program: Program, built: BuildFolder | None) -> tuple[_Engine, int]:
    if built:
        verilog, sheet = built.verilog, built.sheet
    else:
        design = Planner(program, Goal.parse("none")).solution.design
        verilog, sheet = core_verilog(design), Datasheet.of(design, TOP)
    return partial(rtl_logits, Harness(verilog, sheet, program.input), program), frames_per_run(
        program, sheet
    )
