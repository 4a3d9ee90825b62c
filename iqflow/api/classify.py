"""What is in a recording."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from iqflow.api.build import plan_design
from iqflow.api.folder import BUILD, BuildFolder
from iqflow.api.models import Model, PathLike, load_model
from iqflow.api.result import Result, printable, table
from iqflow.api.stimulus import CaptureCodes
from iqflow.boards.catalog import find_board
from iqflow.common.errors import InputError
from iqflow.common.progress import track
from iqflow.hw.datasheet import Datasheet
from iqflow.hw.plan.request import Request
from iqflow.hw.verilog import TOP, core_verilog
from iqflow.model.families import family_of
from iqflow.quant.codes import Ints
from iqflow.quant.golden import run_logits
from iqflow.quant.program import Program
from iqflow.sim.harness import Harness
from iqflow.sim.verify import frames_per_run, rtl_logits

_GOLDEN_BATCH = 256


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
) -> Result:
    """Classifies `file` frame by frame, `on` the "golden" model or the simulated "rtl".

    `model` is what `build` takes, or a build folder. `format` (cu8, cs8, cs16, cf32, npy) overrides the
    file's extension. `level` says how samples become input codes: "rms" scales each frame, "raw" takes
    the model's own units, "codes" takes codes, and "auto" chooses. With `logits`, the result has each
    frame's outputs too, in the model's units.
    """
    if on not in ("golden", "rtl"):
        raise InputError(f"cannot classify on {on!r}; choose golden or rtl")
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
    capture = CaptureCodes.open(Path(file), program, format=format, level=level)
    silent = capture.silent_frames()

    engine, size = (
        _rtl_engine(program, built) if on == "rtl" else (partial(run_logits, program), _GOLDEN_BATCH)
    )
    batches, winners, values = capture.batches(size), [], []
    for _ in track(range(0, len(capture), size), "classifying"):
        outputs = engine(next(batches))
        winners += outputs.argmax(1).tolist()
        values += (outputs * program.output_scale).tolist() if logits else []
    labels = [
        None if quiet else program.classes[winner] for winner, quiet in zip(winners, silent, strict=True)
    ]
    counts = dict(Counter(label for label in labels if label is not None).most_common())
    dominant = next(iter(counts), None)
    family = None if dominant is None else family_of(dominant)

    content = {
        "dominant": dominant,
        "family": family,
        "frames": len(labels),
        "silent_frames": int(np.sum(silent)),
        "frame_samples": program.input.length,
        "counts": counts,
        "labels": labels,
        "on": on,
        **({"logits": values} if logits else {}),
    }
    shares = [[name, count, f"{count / sum(counts.values()):.0%}"] for name, count in counts.items()]
    verdict = "only silence" if dominant is None else printable(dominant) + (f" ({family})" if family else "")
    headline = f"{verdict}: {len(labels):,} frames, of which {content['silent_frames']:,} silent"
    return Result(
        content, f"{headline}\n\n{table(['class', 'frames', 'share'], shares)}" if counts else headline
    )


def _rtl_engine(program: Program, built: BuildFolder | None) -> tuple[Callable[[Ints], Ints], int]:
    if built:
        verilog, sheet = built.verilog, built.sheet
    else:
        board = find_board("none")
        design = plan_design(program, Request(), board, board.clock_mhz)
        verilog, sheet = core_verilog(design), Datasheet.of(design, TOP)
    return partial(rtl_logits, Harness(verilog, sheet, program.input), program), frames_per_run(
        program, sheet
    )
