"""These GNU Radio blocks run the golden model. They pass samples on untouched, and add tags and messages."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pmt
from gnuradio import gr

from iqflow.artifacts.build_dir import BUILD, BuildFolder
from iqflow.common.errors import InputError
from iqflow.flow.load import load_model
from iqflow.flow.stimulus import model_input
from iqflow.model.formats.registry import raw_encoding
from iqflow.model.iq import as_channels
from iqflow.model.level import Level, to_model_units
from iqflow.model.modulations import UNKNOWN, family_of
from iqflow.monitoring.backends import MonitorBackend
from iqflow.monitoring.events import EventRows
from iqflow.monitoring.samples import SampleSource
from iqflow.quant.confidence import Confidence
from iqflow.quant.monitor.golden import GoldenMonitor
from iqflow.quant.monitor.spec import Event
from iqflow.quant.prepared import PreparedProgram


class _Annotator(gr.sync_block):
    """A block with one complex stream through it, a message port, and tags of one key."""

    def __init__(self, name: str, port: str, key: str) -> None:
        gr.sync_block.__init__(self, name=name, in_sig=[np.complex64], out_sig=[np.complex64])
        self._port, self._key = pmt.intern(port), pmt.intern(key)
        self.message_port_register_out(self._port)

    def _announce(self, content: Mapping[str, Any], offset: int | None) -> None:
        """Sends a dictionary as a message, and as a tag on the sample `offset` if that is given."""
        message = pmt.to_pmt({key: value for key, value in content.items() if value is not None})
        self.message_port_pub(self._port, message)
        if offset is not None:
            self.add_item_tag(0, offset, self._key, message)


class Classifier(_Annotator):
    """Names each frame of a stream that is tuned to one signal, as `iqflow classify --no-bursts` does.

    The frame's first sample gets the tag `iqflow_class`, and the port `frames` the same dictionary: `start`,
    `samples`, `class`, `family` and `confidence`. `unknown` multiplies the odds of that class.
    """

    def __init__(self, model: str = "air", unknown: float = 0) -> None:
        super().__init__("iqflow classifier", "frames", "iqflow_class")
        is_built = Path(model, BUILD).is_file()
        self._program = program = (
            BuildFolder.open_whole(Path(model)).program if is_built else load_model(model).program
        )
        if program.input.channels != 2:
            raise InputError(f"{model} does not take I and Q; give a model that does")
        self._logits, self._confidence = PreparedProgram(program), Confidence.of(program, unknown)
        self._level = Level("rms", model_input(program), raw_encoding("cf32").full_scale)
        self.set_output_multiple(program.input.length)

    def work(self, input_items: list[Any], output_items: list[Any]) -> int:
        form, names = self._program.input, (*self._program.classes, UNKNOWN)
        output_items[0][:] = samples = input_items[0][: len(output_items[0])]
        frames = as_channels(_finite(samples).reshape(-1, form.length))
        logits = self._confidence.with_unknown(
            self._logits(form.quantize(to_model_units(frames, self._level)))
        )
        odds = np.exp((logits - logits.max(axis=1, keepdims=True)) * self._confidence.scale)
        for number, row in enumerate(odds):
            start, name = self.nitems_written(0) + number * form.length, names[row.argmax()]
            content = {"start": start, "samples": form.length, "class": name, "family": family_of(name)}
            self._announce(content | {"confidence": float(1 / row.sum())}, start)
        return len(samples)


class Monitor(_Annotator):
    """Finds and names every signal in a band, as `iqflow monitor` does.

    Each event is a dictionary with that command's keys, on the port `events` and in a tag `iqflow_event`.
    It is known only once its signal has passed, so the tag is on a later sample than its `start`.
    After `length` samples, unless that is 0, the recording ends and the open events come out too.
    `sample_rate` and `frequency` may be 0 for unknown.
    """

    def __init__(
        self,
        model: str = "air-fast",
        sample_rate: float = 0,
        frequency: float = 0,
        gain_db: float = 0,
        signals: int | None = None,
        length: int = 0,
    ) -> None:
        super().__init__("iqflow monitor", "events", "iqflow_event")
        backend = MonitorBackend.open(model, "golden", signals or None)
        self._source = SampleSource(None, "cf32", 10 ** (gain_db / 20), frequency=frequency or None)
        self._golden = GoldenMonitor(backend.spec, PreparedProgram(backend.program))
        self._rows, self._length = (
            EventRows(backend.program.classes, sample_rate or None, self._source),
            length,
        )

    def work(self, input_items: list[Any], output_items: list[Any]) -> int:
        first, samples = self.nitems_written(0), input_items[0][: len(output_items[0])]
        samples = samples[: self._length - first % self._length] if self._length else samples
        output_items[0][: len(samples)] = samples
        events = self._golden.feed(self._source.codes(_finite(samples)))
        if self._length and (first + len(samples)) % self._length == 0:
            events += self._golden.finish()
        self._report(events, first + len(samples) - 1)
        return len(samples)

    def _report(self, events: Iterable[Event], offset: int) -> None:
        for event in events:
            row = self._rows(event)
            if event.length:
                self._announce(row, offset)


def _finite(samples: Any) -> Any:
    """Returns the samples with zero for any that is not a number, as an error would stop the flowgraph."""
    return np.where(np.isfinite(samples), samples, np.complex64(0))
