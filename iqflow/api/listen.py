"""What a board's own radio is receiving."""

from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path

from iqflow.artifacts.build_dir import BuildFolder
from iqflow.common.errors import InputError
from iqflow.common.files import PathLike
from iqflow.common.progress import Ticker
from iqflow.common.text import printable
from iqflow.flow.connection import talking_to
from iqflow.flow.load import Model
from iqflow.flow.stimulus import model_input
from iqflow.inference.summary import summarize
from iqflow.monitoring.weights import load_into
from iqflow.text.result import Result


def listen(
    folder: PathLike,
    port: str,
    *,
    frames: int | None = None,
    baud: int | None = None,
    timeout: float | None = None,
    weights: "Model | None" = None,
) -> Result:
    """Reads results from the radio front end of the board on `port`: `frames` of them, or until Ctrl-C.

    The board classifies every frame that it can, but the serial link carries only some of the results.
    See `classify` for the other arguments.
    """
    if frames is not None and frames < 1:
        raise InputError(f"cannot read {frames} results; give 1 or more")
    built, counts, ticker = BuildFolder.open_whole(Path(folder)), Counter[str](), Ticker()
    built = built if weights is None else load_into(built, weights)
    if built.build.monitor:
        raise InputError(
            f"{built.path} has a spectrum monitor, whose results are events; "
            f"run `iqflow monitor {built.path} radio --on {port}`"
        )
    model_input(built.program).warn_if_guessed()
    seen = dropped = 0
    with talking_to(port, built.program, built, baud, timeout) as board, suppress(KeyboardInterrupt):
        for _ in range(frames) if frames else count():
            stamp, logits = board.listen()
            label, seen, dropped = built.program.classes[logits.argmax()], stamp.number + 1, stamp.dropped
            counts[label] += 1
            ticker.say(f"frame {stamp.number:,}: {printable(label)}, {dropped:,} dropped so far")
    content = {"frames": seen, "dropped_frames": dropped, "read_frames": counts.total(), "on": port}
    return summarize(
        counts, content, f"{counts.total():,} results read of {seen:,} frames, {dropped:,} dropped"
    )
