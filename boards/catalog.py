"""The boards that a core can be planned for."""

from dataclasses import dataclass

from iqflow.common.errors import InputError
from iqflow.hw.family import ECP5, PORTABLE, ULTRASCALE, Family
from iqflow.hw.plan.resources import Resources

DEFAULT_BOARD = "ulx3s"


@dataclass(frozen=True)
class Board:
    name: str
    part: str
    family: Family
    limit: Resources | None
    clock_mhz: float  # Assumed, until a design has been routed.
    nextpnr_flags: tuple[str, ...] = ()  # Empty where no open tool routes the part.


BOARDS = (
    Board(
        "ulx3s",
        "LFE5U-85F-6BG381",
        ECP5,
        Resources(lut=83_640, ff=83_640, dsp=156, bram=208),
        clock_mhz=100,
        nextpnr_flags=("--85k", "--package", "CABGA381", "--speed", "6"),
    ),
    Board("zcu104", "XCZU7EV-2FFVC1156", ULTRASCALE, Resources(230_400, 460_800, 1_728, 624), clock_mhz=250),
    Board(
        "rfsoc4x2", "XCZU48DR-2FFVG1517", ULTRASCALE, Resources(425_280, 850_560, 4_272, 2_160), clock_mhz=250
    ),
    Board("none", "any part", PORTABLE, limit=None, clock_mhz=100),
)


def find_board(name: str) -> Board:
    for board in BOARDS:
        if board.name == name.lower():
            return board
    raise InputError(f"there is no board {name!r}; choose one of {', '.join(board.name for board in BOARDS)}")
