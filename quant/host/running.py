"""Runs the host's ends of a split model in ONNX Runtime, so that they and the core answer as one model."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from iqflow.common.errors import InputError
from iqflow.common.integers import ceil_div
from iqflow.quant.classes import class_names
from iqflow.quant.codes import Ints
from iqflow.quant.importer.decisions import find_ending
from iqflow.quant.importer.files import producers_of
from iqflow.quant.program import InputFormat, Program

_OUTPUT_SCALE = 2.0**-20  # Of the tail's results, which are floats, as the integers that logits are.
_NOMINAL_SCALE = 1 / 32  # A head has no quantizer to guess a level from, so this stands in for one.


class HostPart:
    """A host part is one of the two ONNX files, which takes any number of frames."""

    def __init__(self, model: onnx.ModelProto, name: str) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It would otherwise send usage reports.
        import onnxruntime  # Only a split build needs it.

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"]
            )
        except Exception as error:  # Its errors share no base class.
            reason = str(error).partition("\n")[0]
            raise InputError(
                f"ONNX Runtime cannot run the host's {name} ({reason:.200}); "
                "run that yourself, and give the core its codes with `iqflow sim --level codes`"
            ) from error
        self._input = self._session.get_inputs()[0]
        self.shape = [size if isinstance(size, int) else 1 for size in self._input.shape]
        self.metadata = {entry.key: entry.value for entry in model.metadata_props}

    def __call__(self, frames: NDArray[Any]) -> NDArray[Any]:
        """Returns the first output, a row for each frame."""
        batch, rows = self.shape[0], []
        whole = np.resize(frames, (max(ceil_div(len(frames), batch), 1), *self.shape))
        for each in whole:
            rows.append(self._session.run(None, {self._input.name: each})[0].reshape(batch, -1))
        return np.concatenate(rows)[: len(frames)]


@dataclass(frozen=True)
class HeadInput(InputFormat):
    """Describes the whole model's frames, and turns them into the core's codes by running the head."""

    run: Callable[[NDArray[np.floating]], Ints] = field(kw_only=True)

    def quantize(self, frames: NDArray[np.floating]) -> Ints:
        return self.run(frames)


@dataclass(frozen=True)
class WholeModel:
    """A whole model is a core with the host's ends, if it has any."""

    program: (
        Program  # Its input and classes. If it has ends, there are no stages, as only the core runs them.
    )
    core: Program
    tail: HostPart | None = None

    @classmethod
    def of(cls, core: Program, head: bytes | None = None, tail: bytes | None = None) -> "WholeModel":
        """Returns the model that these files make of `core`."""
        if not (head or tail):
            return cls(core, core)
        program, last = replace(core, stages=()), None
        if head:
            first = HostPart(onnx.load_from_string(head), "head")
            program = replace(
                program, input=_input_of(first, core.input), metadata=core.metadata | first.metadata
            )
        if tail:
            last = HostPart(_up_to_logits(onnx.load_from_string(tail)), "tail")
            count = last(np.zeros((1, len(core.classes)), np.int32)).shape[1]
            names = class_names(None, last.metadata.get("classes"), count)
            program = replace(program, classes=names, output_scale=_OUTPUT_SCALE)
        return cls(program, core, last)

    def finish(self, logits: Ints) -> Ints:
        """Returns the whole model's logits, given the core's."""
        if self.tail is None:
            return logits
        values = np.nan_to_num(self.tail(logits.astype(np.int32)).astype(np.float64))
        return np.asarray(np.rint(values.clip(-(2**40), 2**40) / _OUTPUT_SCALE), np.int64)


def _input_of(head: HostPart, core: InputFormat) -> HeadInput:
    """Takes the longest axis of the head's input for time."""
    frame = head.shape[1:]
    length = max(frame)
    channels = int(np.prod(frame)) // length
    is_time_last = int(np.prod(frame[frame.index(length) + 1 :])) == 1

    def run(frames: NDArray[np.floating]) -> Ints:
        given = (frames if is_time_last else frames.swapaxes(1, 2)).astype(np.float32, order="C")
        return head(given).astype(np.int64).reshape(-1, core.length, core.channels)

    return HeadInput(channels, length, _NOMINAL_SCALE, 0.0, -128, 127, run=run)


def _up_to_logits(tail: onnx.ModelProto) -> onnx.ModelProto:
    """Returns the tail with the tensor ahead of any final softmax or argmax as its first output."""
    logits = find_ending(tail.graph, producers_of(tail.graph)).logits
    del tail.graph.output[:]
    tail.graph.output.add(name=logits)
    return tail
