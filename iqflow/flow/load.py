"""Finds, exports and compiles the model that a user names."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, cast

import onnx

from iqflow.common.errors import InputError
from iqflow.common.files import PathLike, read_bytes
from iqflow.common.progress import log
from iqflow.common.units import parse_rms
from iqflow.model.catalog import shipped_model, shipped_names
from iqflow.model.train_record import TRAINED_MODEL
from iqflow.quant.capacity import Method
from iqflow.quant.compiler import Compiled, compile_model
from iqflow.quant.host.split import Split, split_for_host

if TYPE_CHECKING:
    from torch import nn

Model: TypeAlias = "PathLike | nn.Module"


def find_model(name: PathLike) -> Path:
    """Returns the QONNX file that `name` stands for: itself, a shipped model's, or the one in a folder."""
    path = Path(name)
    if path.is_file():
        return path
    inside = path / TRAINED_MODEL
    if shipped := shipped_model(str(name)):
        if inside.is_file() and read_bytes(inside) != read_bytes(shipped):
            log.warning(
                "%s is the shipped model; for the one in the folder of that name, give %s", name, inside
            )
        return shipped
    if inside.is_file():
        return inside
    if path.is_dir():
        raise InputError(
            f"the folder {path} has no {TRAINED_MODEL}; give a QONNX file, or a finished training's folder"
        )
    raise InputError(
        f"there is no model {str(name)!r}; give a QONNX file or one of: {', '.join(shipped_names())}"
    )


def load_split(
    model: Model,
    *,
    split_host: bool,
    classes: Sequence[str] | None = None,
    input_format: str | None = None,
    input_shape: Sequence[int] = (1, 2, 1024),
    input_rms: float | None = None,
    length: int | None = None,
    loadable: Method | None = None,
) -> Split:
    """Returns the compiled model, which may have a head or a tail for the host only with `split_host`.

    `input_rms` is the RMS magnitude that it was trained at. It goes into the program's metadata, in place of
    any that the model states, and a user's file stays as it is. `length` fixes the positions in a frame, for
    a file that takes any. See `compile_model` for `loadable`.
    """
    level = None if input_rms is None else parse_rms(input_rms)
    source: Path | bytes
    if isinstance(model, str | os.PathLike):
        source = find_model(model)
    else:
        from iqflow.model.export import to_qonnx  # Brevitas takes seconds to import.

        source = to_qonnx(model, input_shape, input_rms=level)
    names = [name.strip() for name in classes.split(",")] if isinstance(classes, str) else classes
    if split_host:
        split = split_for_host(source, classes=names, input_format=input_format, length=length)
    else:
        core = compile_model(
            source, classes=names, input_format=input_format, length=length, loadable=loadable
        )
        split = Split(core, None, None)
    for note in split.core.notes:
        log.warning("%s", note)
    if isinstance(source, bytes) and not (split.head or split.tail):
        from iqflow.flow.live_check import check_program

        check_program(cast("nn.Module", model), source, split.core, has_input_format=input_format is not None)
    if level is None:
        return split
    if split.head:
        head = onnx.load_from_string(split.head)
        onnx.helper.set_model_props(head, {"input_rms": repr(level)})
        return replace(split, head=head.SerializeToString())
    return replace(split, core=_at_level(split.core, level))


def load_model(
    model: Model,
    *,
    classes: Sequence[str] | None = None,
    input_format: str | None = None,
    input_shape: Sequence[int] = (1, 2, 1024),
    input_rms: float | None = None,
    length: int | None = None,
    loadable: Method | None = None,
) -> Compiled:
    """Returns the model compiled whole. See `load_split`."""
    return load_split(
        model,
        split_host=False,
        classes=classes,
        input_format=input_format,
        input_shape=input_shape,
        input_rms=input_rms,
        length=length,
        loadable=loadable,
    ).core


def _at_level(compiled: Compiled, input_rms: float) -> Compiled:
    metadata = {**compiled.program.metadata, "input_rms": repr(input_rms)}
    return replace(
        compiled,
        program=replace(compiled.program, metadata=metadata),
        unfused=replace(compiled.unfused, metadata=metadata),
    )
