"""A board: its part, its pins and its clocks."""

from dataclasses import asdict, dataclass, is_dataclass, replace
from typing import Any

from iqflow.boards.families.registry import backend_of
from iqflow.boards.pins import Pin, Pinout
from iqflow.hw.family import Family
from iqflow.hw.plan.resources import Resources

FORMAT = 1
DEFAULT_BAUD = 3_000_000
RADIO_BITS = range(8, 17)
SHELL_KEYS = ("oscillator_mhz", "baud", "io_standard", "loader", "pins")

_FASTEST_LINK_MHZ = 30


@dataclass(frozen=True)
class Board:
    """A board that cores are built for. docs/boards.md explains the fields, as keys of a board file."""

    name: str
    title: str
    part: str
    family: Family
    device: Resources | None  # All that the part has.
    clock_mhz: float  # Assumed, until a design has been routed.
    nextpnr_flags: tuple[str, ...] = ()  # Empty where no open tool routes the part.
    pins: Pinout | None = None  # Without them there is no shell and no bitstream.
    oscillator_mhz: float = 0
    baud: int = DEFAULT_BAUD
    io_standard: str = "LVCMOS33"
    loader: str | None = None  # The board's name in openFPGALoader.

    @property
    def limit(self) -> Resources | None:
        """Returns the resources that the core may use: the part's, less any shell's share."""
        if self.device and self.pins:
            return self.device + backend_of(self.family).shell_share * -1
        return self.device

    @property
    def room(self) -> Resources | None:
        """Returns as much of `limit` as leaves the placer and the router the room that they need."""
        if not (limit := self.limit) or not self.nextpnr_flags:
            return limit
        luts, ffs = backend_of(self.family).routable
        return replace(limit, lut=int(limit.lut * luts), ff=int(limit.ff * ffs))

    def is_crowded_by(self, luts: int, ffs: int) -> bool:
        """Returns whether a core of this size leaves the placer few tiles that are wholly free."""
        if not self.device or not self.nextpnr_flags:
            return False
        return max(luts / self.device.lut, ffs / self.device.ff) > backend_of(self.family).crowded

    @property
    def link_halvings(self) -> int:
        """Returns how often the oscillator is halved for the serial link, which thus needs no PLL."""
        return next(count for count in range(8) if self.oscillator_mhz / 2**count <= _FASTEST_LINK_MHZ)

    @property
    def link_mhz(self) -> float:
        """Returns the serial link's clock."""
        return self.oscillator_mhz / (1 << self.link_halvings)

    def to_json(self) -> dict[str, Any]:
        """Returns the description that `parse_board` reads back."""
        stored: dict[str, Any] = {"format": FORMAT, "name": self.name, "title": self.title, "part": self.part}
        stored |= {"family": self.family.name, "clock_mhz": self.clock_mhz}
        if self.device:
            stored["resources"] = asdict(self.device)
        if self.pins:
            stored |= {key: _plain(getattr(self, key)) for key in SHELL_KEYS if getattr(self, key)}
        return stored


def _plain(value: object) -> object:
    if isinstance(value, Pin):
        return str(value)
    if isinstance(value, tuple):
        return list(map(_plain, value))
    if is_dataclass(value):
        return {key: _plain(part) for key, part in vars(value).items() if part}
    return value
