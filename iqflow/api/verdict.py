"""Sums up many frames' classes."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from iqflow.api.result import Result, printable, table
from iqflow.common.progress import log
from iqflow.model.families import family_of


def verdict(labels: Counter[str], details: Mapping[str, Any], extent: str) -> Result:
    """`extent` says in words how many frames there were."""
    counts = dict(labels.most_common())
    dominant = next(iter(counts), None)
    family = None if dominant is None else family_of(dominant)
    content = {"dominant": dominant, "family": family, "counts": counts, **details}
    if dominant is None:
        return Result(content, f"only silence: {extent}")
    shares = [[name, count, f"{count / labels.total():.0%}"] for name, count in counts.items()]
    headline = f"{printable(dominant)}{f' ({family})' if family else ''}: {extent}"
    return Result(content, f"{headline}\n\n{table(['class', 'frames', 'share'], shares)}")


class Ticker:
    """Logs a line a second, however many it is given."""

    def __init__(self) -> None:
        self._said = time.monotonic()

    def say(self, line: str) -> None:
        if time.monotonic() - self._said >= 1:
            self._said = time.monotonic()
            log.info("%s", line)
