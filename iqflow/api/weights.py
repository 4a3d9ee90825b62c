"""The `weights` command, which gives a loadable core another model."""

import os
from pathlib import Path

from iqflow.artifacts.build_dir import BuildFolder
from iqflow.common.errors import InputError
from iqflow.common.files import PathLike, write_bytes
from iqflow.common.text import printable
from iqflow.flow.connection import names_a_board, talking_to, talking_to_monitor
from iqflow.flow.load import Model
from iqflow.flow.weights import check_destination, writes_text
from iqflow.monitoring.weights import load_into
from iqflow.quant.program import stated_rms
from iqflow.text.result import Result


def weights(
    folder: PathLike,
    model: Model,
    out: PathLike | None = None,
    *,
    on: str | None = None,
    baud: int | None = None,
    timeout: float | None = None,
) -> Result:
    """Turns `model` into the writes that load it into the core or monitor in `folder`, built as loadable.

    `out` gets them as text, an address and a value in hexadecimal on each line. The board on the serial port
    `on` gets them over its link; see `classify` for that, `baud` and `timeout`. The result says how the new
    model's codes and logits are scaled. A model of another shape raises InputError, which names the layer.
    """
    if out is None and on is None:
        raise InputError("say where the weights go: -o FILE, or --on PORT for a board")
    if on is not None and not names_a_board(on := os.fspath(on)):
        raise InputError(f"cannot load weights on {on!r}; give shell, or a port such as /dev/ttyUSB0")
    built = BuildFolder.open(Path(folder))
    if out is not None:
        check_destination(Path(out), built, model)
    built = load_into(built, model)
    assert built.loaded
    program, writes, lines = built.program, built.loaded.writes, []
    if out is not None:
        write_bytes(Path(out), writes_text(writes).encode())
        lines.append(f"wrote:      {len(writes):,} writes into {out}")
    if on is not None:
        link = (
            talking_to_monitor(on, built, baud, timeout)
            if built.build.monitor
            else talking_to(on, program, built, baud, timeout)
        )
        with link:
            lines.append(f"loaded:     {len(writes):,} writes, and the board on {on} runs the model")
    content = {
        "file": None if out is None else str(out),
        "on": on,
        "writes": len(writes),
        "model_sha256": built.loaded.model_sha256,
        "classes": list(program.classes),
        "input_scale": program.input.scale,
        "input_zero_point": program.input.zero_point,
        "input_per_channel": program.input.per_channel or None,
        "input_rms": stated_rms(program.metadata),
        "output_scale": program.output_scale,
    }
    lines += [
        f"model:      SHA-256 {built.loaded.model_sha256[:16]}…",
        f"classes:    {printable(', '.join(program.classes))}",
        f"scales:     {program.input.scale:.6g} for an input code, {program.output_scale:.6g} for a logit",
    ]
    return Result(content, "\n".join(lines))
