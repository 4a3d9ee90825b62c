"""Compiles a QONNX file to fused integer stages. This is the compiler's public entry."""

from collections.abc import Sequence
from pathlib import Path

from iqflow.quant.capacity import Method
from iqflow.quant.driver import Compiled as Compiled
from iqflow.quant.driver import compile_file
from iqflow.quant.host.split import split_advice
from iqflow.quant.importer.files import load_model
from iqflow.quant.refusal import NoInputQuantizerError, RefusalError


def compile_model(
    model: Path | bytes,
    *,
    classes: Sequence[str] | None = None,
    input_format: str | None = None,
    length: int | None = None,
    loadable: Method | None = None,
) -> Compiled:
    """Returns the compiled model, or raises InputError, which advises `--split-host` only where that works.

    `input_format` says what the input bytes are, for a model with no input quantizer. `length` is the
    number of positions in a frame, for a model that takes any. With `loadable`, which says how straight
    requantizers work, every operation gets a capacity for other parameters.
    """
    file = load_model(model, length)
    try:
        return compile_file(file, classes, input_format, loadable)
    except RefusalError as error:
        if loadable:
            raise
        raise RefusalError(error.faults, split_advice(file, error, classes, input_format)) from error
    except NoInputQuantizerError as error:
        if advice := split_advice(file, error, classes, input_format):
            raise NoInputQuantizerError(f"{error}. Or {advice}") from error
        raise
