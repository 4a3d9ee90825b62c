"""Sums up many frames' classes."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from iqflow.api.folder import BuildFolder
from iqflow.api.result import Result, printable, table
from iqflow.common.errors import InputError
from iqflow.common.progress import log
from iqflow.model.families import NOISE, family_of


def verdict(
    labels: Counter[str], details: Mapping[str, Any], extent: str, *, weights: Counter[str] | None = None
) -> Result:
    """`extent` says in words how many frames there were. Classes rank by `weights`, or else by frames."""
    ranked = Counter({name: weight for name, weight in (weights or labels).items() if name != NOISE})
    counts = {name: labels[name] for name, _ in ranked.most_common()}
    dominant = next(iter(counts), None)
    family = None if dominant is None else family_of(dominant)
    content = {"dominant": dominant, "family": family, "counts": counts, **details}
    if dominant is None:
        return Result(content, f"only silence: {extent}")
    shares = [[name, count, f"{ranked[name] / ranked.total():.0%}"] for name, count in counts.items()]
    headline = f"{printable(dominant)}{f' ({family})' if family else ''}: {extent}"
    return Result(content, f"{headline}\n\n{table(['class', 'frames', 'share'], shares)}")


def whole_model(built: BuildFolder) -> BuildFolder:
    """Refuses a core that is only part of its model, as its outputs are not the model's classes."""
    if built.host:
        raise InputError(
            f"{built.path} was built with --split-host, so its core alone cannot name a class; run "
            f"{' and '.join(built.host)} around the core yourself, or build a model that fits whole"
        )
    return built


class Ticker:
    """Logs a line a second, however many it is given."""

    def __init__(self) -> None:
        self._said = time.monotonic()

    def say(self, line: str) -> None:
        if time.monotonic() - self._said >= 1:
            self._said = time.monotonic()
            log.info("%s", line)
