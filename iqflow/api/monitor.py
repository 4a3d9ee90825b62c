"""The `monitor` command, which lists the signals in a band as they come."""

import os
from collections import Counter
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress
from pathlib import Path

from iqflow.common.files import PathLike
from iqflow.common.units import parse_sample_rate
from iqflow.flow.load import Model
from iqflow.model.modulations import family_of
from iqflow.model.receiver.annotations import FORMAT, captures_of, check_destination, write_timeline
from iqflow.monitoring.backends import MonitorBackend
from iqflow.monitoring.events import EventRows
from iqflow.monitoring.waterfall import recorded_waterfall
from iqflow.sources.receiver import ReceiverOptions
from iqflow.text.monitor import event_line, events_summary
from iqflow.text.result import Result


def monitor(
    model: Model,
    source: PathLike,
    *,
    on: str = "golden",
    signals: int | None = None,
    format: str | None = None,
    sample_rate: str | float | None = None,
    gain: float | None = None,
    out: PathLike | None = None,
    on_event: Callable[[Result], None] | None = None,
    baud: int | None = None,
    timeout: float | None = None,
    unknown: float | None = None,
    weights: "Model | None" = None,
    frequency: str | float | None = None,
    rf_gain: float | None = None,
    samples: int | None = None,
    patience: float | None = None,
) -> Result:
    """Finds and names the signals in `source`, `on` the "golden" model, the simulated "rtl" or a board.

    `model` is what `build` takes, or a build folder, and `signals` is how many are followed at once.
    `source` is a recording, or "-" for a pipe, by default of cu8. `format` and `sample_rate` override the
    file's. The samples become 12-bit codes after `gain` decibels, by default none unless they need it.
    `unknown` and `weights` are as in `classify`.

    A live source is rtl_tcp://HOST:PORT, zmq://HOST:PORT (a PUB sink), zmq-pull://HOST:PORT (a PUSH sink) or
    soapy://driver=NAME. It is set to `frequency`, `sample_rate` and `rf_gain` decibels, and is connected
    again if it goes away. It ends after so many `samples`, or after `patience` seconds without any, by
    default 10. The result then counts its "skipped_samples", "stalls" and "reconnections".

    A board is its serial port, or "shell" for a simulated one, and takes a build folder. `baud` and `timeout`
    are as in `classify`. The source "radio" is the board's own, whose losses are "dropped_samples".

    Each event is a burst as in `classify`, with "power_db" and "lost" too. `on_event` gets each at once.
    They are kept under "bursts" unless there is an `on_event` and no `out`, so that an endless pipe needs no
    more and more memory. `out` takes them as .csv, .json or .sigmf-meta. Ctrl-C ends the source.
    """
    if out is not None:
        check_destination(Path(out), Path(source))
    rate = None if sample_rate is None else parse_sample_rate(sample_rate)
    receiver = ReceiverOptions(frequency, rf_gain, samples, patience).open(
        os.fspath(source), format, sample_rate
    )
    backend = MonitorBackend.open(model, os.fspath(on), signals, baud, timeout, unknown, weights)
    played = backend.open_source(os.fspath(source), format, gain, receiver)
    capture = played.capture if played else None
    rate = rate or (capture.sample_rate if capture else None)
    describe, kept = EventRows(backend.program.classes, rate, played), []
    counts, covered, length, lost = Counter[str](), Counter[str](), 0, 0
    with (
        suppress(*[KeyboardInterrupt] if capture is None else []),
        closing(receiver) if receiver else nullcontext(),
        closing(backend.events(played)) as events,
    ):
        for event in events:
            row, lost = describe(event), event.lost
            length = max(length, row["start"] + row["samples"])
            if not event.length:
                continue
            counts[row["class"]] += 1
            covered[row["class"]] += event.length
            if on_event:
                on_event(Result(row, event_line(row)))
            if out is not None or not on_event:
                kept.append(row)
    dominant = max(covered, key=covered.__getitem__, default=None)
    content = {
        "format": FORMAT,
        "dominant": dominant,
        "family": dominant and family_of(dominant),
        "events": counts.total(),
        "counts": dict(counts.most_common()),
        "lost": lost,
        "samples": length,
        "sample_rate": rate,
        "on": os.fspath(on),
        "captures": captures_of(capture),
        "bursts": sorted(kept, key=lambda row: row["start"]),
    }
    if receiver:
        content |= {**receiver.counts, "captures": [{"start": 0, "tuned_hz": receiver.frequency}]}
    if backend.board:
        content |= {"dropped_samples": backend.board.dropped, "repeated_requests": backend.board.port.repeats}
    if out is not None:
        write_timeline(Path(out), content, capture)
    lines = [] if on_event else list(map(event_line, kept))
    waterfall = recorded_waterfall(capture, rate, kept) if capture and not on_event else None
    return Result(
        content,
        "\n".join([*lines, *([receiver.summary] if receiver else []), events_summary(content)]),
        waterfall,
    )
