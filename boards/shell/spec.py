"""All that is decided about a shell before it becomes hardware."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from iqflow.boards.board import Board
from iqflow.boards.protocol import Identity
from iqflow.boards.radio.agc_model import AgcParameters
from iqflow.boards.radio.front_end import Radio
from iqflow.common.integers import ceil_div
from iqflow.hw.datasheet import Datasheet
from iqflow.hw.family import Family
from iqflow.quant.codes import Ints
from iqflow.quant.golden import run_logits
from iqflow.quant.program import Program
from iqflow.quant.storage import dump_program

SIGNATURE_TAPS = 0x04C11DB7  # Primitive, so the register has the longest period.


@dataclass(frozen=True, eq=False)
class SelfTest:
    """The built-in self-test's stimulus and expected signature.

    The stored words play in a loop whose length is odd, so later frames differ from the first ones.
    """

    words: list[int]
    frames: int
    signature: int  # Of the golden model's results.
    most_cycles: int


@dataclass(frozen=True, eq=False)
class ShellSpec:
    """The parameters of a `Shell`."""

    core: str  # The name of its Verilog module.
    family: Family
    input_bytes: int
    cycles_per_bit: float
    identity: Identity
    self_test: SelfTest
    radio: Radio | None
    address_bits: int = 0  # Of the core's AXI4-Lite port, if it has one.
    is_loadable: bool = False

    @property
    def words_per_frame(self) -> int:
        """Returns the number of transfers that a frame takes at the core's input."""
        return ceil_div(self.identity.frame_bytes, self.input_bytes)


def program_digest(program: Program) -> bytes:
    """Returns the eight bytes by which a board names its integer stages."""
    return hashlib.sha256(dump_program(program)).digest()[:8]


def plan_radio(family: Family, sheet: Datasheet, program: Program, gain: AgcParameters) -> Radio:
    """Returns the front end for a core."""
    in_flight = max(abs(sheet.latency) // sheet.interval + len(sheet.stages) + 4, 16)
    return Radio(gain, program.input.length, sheet.input_bytes, family, in_flight)


def plan_shell(
    board: Board,
    sheet: Datasheet,
    program: Program,
    *,
    model: bytes,
    stimulus: Callable[[int], Ints],
    gain: AgcParameters | None = None,
) -> ShellSpec:
    """Returns the shell for a core on `board`.

    `model` is the QONNX file, and `stimulus` gives so many frames of input codes for the self-test.
    """
    source, radio = program.input, plan_radio(board.family, sheet, program, gain) if gain else None
    identity = Identity(
        hashlib.sha256(model).digest()[:8],
        program_digest(program),
        source.frame_bytes,
        len(program.classes),
        gain.bits if gain else 0,
    )
    self_test = _plan_self_test(board.family, sheet, program, stimulus)
    cycles_per_bit = board.link_mhz * 1e6 / board.baud
    return ShellSpec(
        sheet.top,
        board.family,
        sheet.input_bytes,
        cycles_per_bit,
        identity,
        self_test,
        radio,
        sheet.address_bits,
        program.is_loadable,
    )


def _plan_self_test(
    family: Family, sheet: Datasheet, program: Program, stimulus: Callable[[int], Ints]
) -> SelfTest:
    source, width = program.input, sheet.input_bytes
    frame_bytes = source.frame_bytes
    per_frame, block_depth = ceil_div(frame_bytes, width), family.block_shapes[0][0]
    # They share a RAM with the host's frame, and fill its last blocks. The iCE40 has few to spare.
    wanted = per_frame + (min(3 * per_frame, 6144 // width) if family.lut_ram_depth else 0)
    count = (ceil_div(max(wanted, per_frame + 64), block_depth) * block_depth - per_frame - 1) | 1
    stored = source.to_bytes(stimulus(ceil_div(count, per_frame)))
    words = np.pad(stored, ((0, 0), (0, per_frame * width - frame_bytes))).reshape(-1, width)[:count]

    # Enough for a backlog to reach the output, so that the last interval is the steady one.
    frames = max(len(sheet.stages) + 3 + 2048 // sheet.interval, 8)
    played = words[np.arange(frames * per_frame) % count].reshape(frames, -1)[:, :frame_bytes]
    codes = np.ascontiguousarray(played).view(source.dtype).astype(np.int64)
    logits = run_logits(program, codes.reshape(frames, source.length, source.channels))
    most_cycles = 2 * ((frames + len(sheet.stages)) * sheet.interval + abs(sheet.latency)) + 256
    return SelfTest(
        [int.from_bytes(word.tobytes(), "little") for word in words], frames, _signature(logits), most_cycles
    )


def _signature(logits: Ints) -> int:
    """Returns what the runner's MISR holds after these results."""
    words = logits & 0xFFFFFFFF
    words[:, -1] ^= logits.argmax(1)
    signature = 0
    for word in words.ravel().tolist():
        signature = (signature << 1 & 0xFFFFFFFF) ^ SIGNATURE_TAPS * (signature >> 31) ^ word
    return signature
