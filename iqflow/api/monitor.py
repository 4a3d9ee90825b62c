"""The `monitor` command, which lists the signals in a band as they come."""

import os
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from iqflow.common.files import PathLike
from iqflow.common.units import parse_sample_rate
from iqflow.flow.load import Model
from iqflow.model.modulations import family_of
from iqflow.model.receiver.annotations import FORMAT, captures_of, check_destination, write_timeline
from iqflow.monitoring.backends import MonitorBackend
from iqflow.monitoring.events import EventRows
from iqflow.monitoring.waterfall import recorded_waterfall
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
) -> Result:
    """Finds and names the signals in `source`, `on` the "golden" model, the simulated "rtl" or a board.

    `model` is what `build` takes, or a build folder, and `signals` is how many are followed at once.
    `source` is a recording, or "-" for a pipe, by default of cu8. `format` and `sample_rate` override the
    file's. The samples become 12-bit codes after `gain` decibels, by default none unless they need it.
    `unknown` and `weights` are as in `classify`.

    A board is its serial port, or "shell" for a simulated one, and takes a build folder. `baud` and `timeout`
    are as in `classify`. The source "radio" is the board's own, whose losses are "dropped_samples".

    Each event is a burst as in `classify`, with "power_db" and "lost" too. `on_event` gets each at once.
    They are kept under "bursts" unless there is an `on_event` and no `out`, so that an endless pipe needs no
    more and more memory. `out` takes them as .csv, .json or .sigmf-meta. Ctrl-C ends the source.
    """
    if out is not None:
        check_destination(Path(out), Path(source))
    rate = None if sample_rate is None else parse_sample_rate(sample_rate)
    backend = MonitorBackend.open(model, os.fspath(on), signals, baud, timeout, unknown, weights)
    samples = backend.open_source(os.fspath(source), format, gain)
    capture = samples.capture if samples else None
    rate = rate or (capture.sample_rate if capture else None)
    describe, kept = EventRows(backend.program.classes, rate, samples), []
    counts, covered, length, lost = Counter[str](), Counter[str](), 0, 0
    with (
        suppress(*[KeyboardInterrupt] if capture is None else []),
        closing(backend.events(samples)) as events,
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
    if backend.board:
        content |= {"dropped_samples": backend.board.dropped, "repeated_requests": backend.board.port.repeats}
    if out is not None:
        write_timeline(Path(out), content, capture)
    lines = [] if on_event else list(map(event_line, kept))
    waterfall = recorded_waterfall(capture, rate, kept) if capture and not on_event else None
    return Result(content, "\n".join([*lines, events_summary(content)]), waterfall)
