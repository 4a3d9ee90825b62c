"""What every public function returns."""

from collections.abc import Mapping, Sequence
from typing import Any

from tabulate import tabulate

from iqflow.common.text import printable


class Result(dict[str, Any]):
    """The command's JSON as a dictionary. As a string, it is what the command prints."""

    def __init__(self, content: Mapping[str, Any], text: str) -> None:
        super().__init__(content)
        self._text = text

    def __str__(self) -> str:
        return self._text

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self._text)

    def _repr_html_(self) -> str | None:
        from iqflow.page.notebook import illustrated  # Matplotlib is slow to import.

        return illustrated(self, self._text)


def table(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Names on the left, and the rest on the right."""
    cells = [[f"{cell:,}" if isinstance(cell, int) else printable(str(cell)) for cell in row] for row in rows]
    return tabulate(cells, headers, disable_numparse=True, colalign=["left"] + ["right"] * (len(headers) - 1))


def speed_lines(samples: int, interval: int, latency: int, clock_mhz: float, clock_kind: str) -> list[str]:
    clock = f"at {clock_mhz:.4g} MHz ({clock_kind})"
    return [
        f"throughput: a frame every {interval:,} cycles, {samples * clock_mhz / interval:.4g} MS/s {clock}",
        f"latency:    {latency:,} cycles, {latency / clock_mhz:.3g} µs {clock}",
    ]
