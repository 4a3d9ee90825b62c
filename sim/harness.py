"""Runs frames through a core's Verilog, and reads back all that the harness recorded."""

import json
import tempfile
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from string import Template

import numpy as np
from numpy.typing import NDArray

from iqflow.hw.datasheet import Datasheet, FifoSheet
from iqflow.hw.plan.sweep import ceil_div
from iqflow.hw.plan.timing import transfers_per_frame
from iqflow.quant.codes import Ints
from iqflow.quant.program import InputFormat
from iqflow.sim.verilator import compile_simulator, run_cocotb

_PIECE_BITS = 1024  # Verilator limits the width of one argument of $fwrite.
_CYCLES_WORTH_OPTIMIZING = 600_000
_PAD_BYTE = 0x5A  # Not zero, so that a core that fails to ignore it is caught.
# Only these are reachable from cocotb, which leaves Verilator free to optimize the rest.
_VISIBLE = ("start", "done", "timed_out", "broke_protocol", "run_*")


@dataclass(frozen=True)
class Traffic:
    """How the ports are driven. By default the input is always valid and the output always ready."""

    pace: int = 0  # Cycles per frame, if the input comes as from a radio.
    idle: float = 0  # The chance of a gap in the input, per cycle.
    stall: float = 0  # The chance of a stall at the output.
    spell: int = 16  # With those, each side also stops for whole spells of about this many cycles.


@dataclass(frozen=True, eq=False)
class FifoTrace:
    cycles: Ints
    codes: Ints  # (words, codes per word)
    most_held: int


@dataclass(frozen=True, eq=False)
class Recording:
    """The first four have an entry for each transfer at the output."""

    cycles: Ints
    logits: Ints
    last: NDArray[np.bool_]
    winners: Ints
    fifos: list[FifoTrace]
    fired: list[int]  # Each stage's busy cycles while the last frame came in.
    hung: bool
    broke_protocol: bool


class Harness:
    def __init__(
        self, verilog: str, sheet: Datasheet, source: InputFormat, frames: int | None = None
    ) -> None:
        """`frames` is about how many will be played, if that is known."""
        self.sheet = sheet
        self.transfers = transfers_per_frame(source, sheet.input_bytes)
        self._linger = sheet.interval + abs(sheet.latency) + 256
        text = Template((resources.files(__package__) / "harness.sv").read_text()).substitute(
            top=sheet.top,
            input_bytes=sheet.input_bytes,
            transfers=self.transfers,
            stages=len(sheet.stages),
            fifos=len(sheet.fifos),
            linger=self._linger,
            probes="\n".join(f"        {line}" for line in _probes(sheet)),
        )
        visible = "".join(f'public_flat_rw -module "harness" -var "{name}"\n' for name in _VISIBLE)
        sources = {"harness.vlt": f"`verilator_config\n{visible}", "core.v": verilog, "harness.sv": text}
        is_long = frames is None or frames * sheet.interval > _CYCLES_WORTH_OPTIMIZING
        self._simulator = compile_simulator("harness", sources, ["-Wno-fatal"], optimize=is_long)

    def play(self, codes: Ints, traffic: Traffic) -> Recording:
        """Resets the core and sends it `codes`, (frames, length, channels), back to back."""
        frames = codes.reshape(len(codes), -1).astype(np.uint8)
        padding = self.transfers * self.sheet.input_bytes - frames.shape[1]
        words = np.pad(frames, ((0, 0), (0, padding)), constant_values=_PAD_BYTE)
        settings = {
            "frames": len(codes),
            "pace": traffic.pace,
            "idle": round(255 * traffic.idle),
            "stall": round(255 * traffic.stall),
            "spell": min(traffic.spell.bit_length() - 1, 30),
            "patience": 8 * (len(self.sheet.stages) * self._linger + traffic.spell + traffic.pace),
        }
        with tempfile.TemporaryDirectory(prefix="iqflow-") as scratch:
            folder = Path(scratch)
            # $fread takes the highest byte first.
            (folder / "input.bin").write_bytes(words.reshape(-1, self.sheet.input_bytes)[:, ::-1].tobytes())
            variables = {"IQFLOW_RUN": json.dumps(settings)}
            run_cocotb(self._simulator, "harness", "iqflow.sim.testbench", folder, variables)
            return self._read(folder)

    def _read(self, folder: Path) -> Recording:
        cycles, logits, flags = np.fromfile(folder / "results.bin", "<i4").astype(np.int64).reshape(-1, 3).T
        figures = [int(line) for line in (folder / "figures.txt").read_text().split()]
        fired, most_held = figures[: len(self.sheet.stages)], figures[len(self.sheet.stages) :]
        fifos = [
            _read_trace(folder / f"fifo{index}.bin", fifo, most_held[index])
            for index, fifo in enumerate(self.sheet.fifos)
        ]
        verdict = json.loads((folder / "verdict.json").read_text())
        return Recording(cycles, logits, flags >> 16 > 0, flags & 0xFFFF, fifos, fired, **verdict)


def _probes(sheet: Datasheet) -> list[str]:
    scopes = [f"dut.part{part}" for part in range(len(sheet.parts))] or ["dut"]
    lines = [
        f"fired[{n}] += longint'({scopes[stage.part]}.probe_stage{n}_fires);"
        for n, stage in enumerate(sheet.stages)
    ]
    for n, fifo in enumerate(sheet.fifos):
        probe = f"{scopes[fifo.part]}.probe_fifo{n}"
        pieces = [
            (start, min(_PIECE_BITS, fifo.word_bits - start))
            for start in range(0, fifo.word_bits, _PIECE_BITS)
        ]
        values = ", ".join(
            f"{32 * ceil_div(bits, 32)}'({probe}_word[{start} +: {bits}])" for start, bits in pieces
        )
        lines += [
            f"if ({probe}_read) held[{n}]--;",
            f"if ({probe}_written) begin",
            f'  $fwrite(traces[{n}], "%u{"%u" * len(pieces)}", cycle[31:0], {values});',
            f"  held[{n}]++;",
            f"  if (held[{n}] > most_held[{n}]) most_held[{n}] = held[{n}];",
            "end",
        ]
    return lines


def _read_trace(path: Path, fifo: FifoSheet, most_held: int) -> FifoTrace:
    records = np.fromfile(path, "<u4").reshape(-1, 1 + ceil_div(fifo.word_bits, 32))
    words = np.pad(records[:, 1:], ((0, 0), (0, 2))).astype(np.uint64)
    # A code of up to 64 bits lies within three 32-bit words.
    index, shift = np.divmod(np.arange(fifo.codes_per_word, dtype=np.uint64) * fifo.code_bits, 32)
    raw = (words[:, index] | words[:, index + 1] << 32) >> shift
    if fifo.code_bits > 32:
        raw |= words[:, index + 2] << 32 << 32 - shift
    top = raw << 64 - fifo.code_bits
    codes = (top.view(np.int64) if fifo.signed else top) >> 64 - fifo.code_bits
    return FifoTrace(records[:, 0].astype(np.int64), codes.astype(np.int64), most_held)
