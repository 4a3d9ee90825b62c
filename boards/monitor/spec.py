"""All that is decided about a monitor's shell before it becomes hardware."""

import hashlib
from dataclasses import astuple, dataclass
from fractions import Fraction

from iqflow.boards.board import Board
from iqflow.boards.protocol import Identity
from iqflow.hw.family import Family
from iqflow.hw.monitor_sheet import MonitorSheet
from iqflow.quant.program import Program
from iqflow.quant.storage import dump_program


@dataclass(frozen=True, eq=False)
class MonitorShellSpec:
    """The parameters of a `MonitorShell`."""

    core: str  # The name of the monitor's Verilog module.
    family: Family
    rate: Fraction  # In samples per clock.
    cycles_per_bit: float
    identity: Identity
    address_bits: int = 0  # Of the monitor's AXI4-Lite port, if it has one.


def monitor_digest(program: Program, sheet: MonitorSheet) -> bytes:
    """Returns the eight bytes by which a board names its monitor: integer stages, parameters and rate."""
    parameters = " ".join(str(value if value is None else float(value)) for value in astuple(sheet.spec))
    return hashlib.sha256(dump_program(program) + f"{parameters} {sheet.rate}".encode()).digest()[:8]


def plan_monitor_shell(
    board: Board, sheet: MonitorSheet, program: Program, *, model: bytes, radio_bits: int
) -> MonitorShellSpec:
    """Returns the shell for a monitor on `board`. `model` is the QONNX file. `radio_bits` may be 0."""
    digests = hashlib.sha256(model).digest()[:8], monitor_digest(program, sheet)
    identity = Identity(*digests, frame_bytes=0, classes=len(program.classes), radio_bits=radio_bits)
    cycles_per_bit = board.link_mhz * 1e6 / board.baud
    return MonitorShellSpec(
        sheet.top, board.family, sheet.samples_per_clock, cycles_per_bit, identity, sheet.address_bits
    )
