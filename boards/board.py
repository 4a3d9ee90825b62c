"""A board: its part, its pins and its clocks."""

from dataclasses import asdict, dataclass, is_dataclass
from typing import Any

from iqflow.boards.pins import Pin, Pinout
from iqflow.hw.family import ECP5, ICE40, Family
from iqflow.hw.plan.resources import Resources

FORMAT = 1
DEFAULT_BAUD = 3_000_000
RADIO_BITS = range(8, 17)
SHELL_KEYS = ("oscillator_mhz", "baud", "io_standard", "loader", "pins")

# What is set aside for the shell, with frames of up to 1,024 samples. On the ECP5 that includes the radio.
SHELL_SHARE = {ECP5: Resources(2_400, 1_600, 0, 6), ICE40: Resources(850, 400, 0, 6)}

_FASTEST_LINK_MHZ = 30


@dataclass(frozen=True)
class Board:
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
        """What the core may use."""
        return self.device + SHELL_SHARE[self.family] * -1 if self.device and self.pins else self.device

    @property
    def link_halvings(self) -> int:
        """The serial link runs on the oscillator, halved this often, so its baud rate needs no PLL."""
        return next(count for count in range(8) if self.oscillator_mhz / 2**count <= _FASTEST_LINK_MHZ)

    @property
    def link_mhz(self) -> float:
        return self.oscillator_mhz / (1 << self.link_halvings)

    def to_json(self) -> dict[str, Any]:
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
