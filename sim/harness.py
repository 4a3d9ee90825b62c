"""Runs frames through a core's Verilog, and reads back all that the harness recorded."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iqflow.boards.handover.testbench import input_transfers
from iqflow.common.errors import ToolError
from iqflow.common.integers import ceil_div
from iqflow.hw.datasheet import Datasheet, FifoSheet
from iqflow.hw.plan.pipeline.schedule import transfers_per_frame
from iqflow.hw.registers import Write
from iqflow.quant.codes import Ints
from iqflow.quant.program import InputFormat
from iqflow.sim.loader import loader_parts, store_writes
from iqflow.sim.probes import Watch, fifo_probes, gauges_of
from iqflow.sim.verilator import compile_simulator, run_cocotb, visibility

_CYCLES_WORTH_OPTIMIZING = 600_000
_VISIBLE = ("start", "done", "timed_out", "broke_protocol", "run_*")


@dataclass(frozen=True)
class Traffic:
    """Traffic says how the ports are driven. By default the input is always valid, and the output ready."""

    pace: int = 0  # Cycles per frame, if the input comes as from a radio.
    idle: float = 0  # The chance of a gap in the input, per cycle.
    stall: float = 0  # The chance of a stall at the output.
    spell: int = 16  # With those, each side also stops for whole spells of about this many cycles.
    watch: Watch = Watch.NOTHING


@dataclass(frozen=True, eq=False)
class Changes:
    """This is the history of a gauge, which has each of `values` from that one of `cycles` on."""

    cycles: NDArray[np.signedinteger[Any]]
    values: NDArray[np.signedinteger[Any]]


@dataclass(frozen=True, eq=False)
class FifoTrace:
    """This holds the words that entered a FIFO, packed, as the codes of a long run would fill the memory."""

    fifo: FifoSheet
    records: NDArray[np.uint32]  # For each word its cycle, and then its bits from the lowest up.
    most_held: int

    @property
    def cycles(self) -> Ints:
        """Returns the cycle at which each word was written."""
        return self.records[:, 0].astype(np.int64)

    def codes(self, start: int = 0, stop: int | None = None) -> Ints:
        """Returns the words from `start` to `stop`, as (words, codes per word)."""
        bits = self.fifo.code_bits
        words = np.pad(self.records[start:stop, 1:], ((0, 0), (0, 2))).astype(np.uint64)
        # A code of up to 64 bits lies within three 32-bit words.
        index, shift = np.divmod(np.arange(self.fifo.codes_per_word, dtype=np.uint64) * bits, 32)
        raw = (words[:, index] | words[:, index + 1] << 32) >> shift
        if bits > 32:
            raw |= words[:, index + 2] << 32 << 32 - shift
        top = raw << 64 - bits
        codes: Ints = ((top.view(np.int64) if self.fifo.signed else top) >> 64 - bits).astype(np.int64)
        return codes


@dataclass(frozen=True, eq=False)
class SimTrace:
    """A trace is all that one run recorded. Its first four fields have an entry for each output transfer."""

    cycles: Ints
    logits: Ints
    last: NDArray[np.bool_]
    winners: Ints
    fifos: list[FifoTrace]
    gauges: dict[str, Changes]  # Those that were watched, by name.
    hung: bool
    broke_protocol: bool


class Harness:
    """A harness is a core, compiled into a simulator with the testbench that drives and probes it."""

    def __init__(
        self,
        verilog: str,
        sheet: Datasheet,
        source: InputFormat,
        frames: int | None = None,
        writes: Sequence[Write] = (),
    ) -> None:
        """Compiles the core. `frames` is about how many will be played. `writes` precede each run."""
        self.sheet, self._writes = sheet, writes
        self._source = source
        self.transfers = transfers_per_frame(source, sheet.input_bytes)
        self._drain_cycles = sheet.interval + abs(sheet.latency) + 256
        self._gauges = gauges_of(sheet, verilog)
        readings = [f"gauges[{n}] = int'({gauge.reading});" for n, gauge in enumerate(self._gauges)]
        text = Template((resources.files(__package__) / "harness.sv").read_text()).substitute(
            top=sheet.top,
            input_bytes=sheet.input_bytes,
            transfers=self.transfers,
            gauges=len(self._gauges),
            fifos=len(sheet.fifos),
            drain_cycles=self._drain_cycles,
            probes="\n".join(f"        {line}" for line in fifo_probes(sheet)),
            readings="\n".join(f"          {line}" for line in readings),
            **loader_parts(sheet.address_bits),
        )
        sources = {"harness.vlt": visibility("harness", _VISIBLE), "core.v": verilog, "harness.sv": text}
        is_long = frames is None or frames * sheet.interval > _CYCLES_WORTH_OPTIMIZING
        self._simulator = compile_simulator("harness", sources, ["-Wno-fatal"], optimize=is_long)

    def play(self, codes: Ints, traffic: Traffic) -> SimTrace:
        """Resets the core, plays `codes`, (frames, length, channels), and returns the trace."""
        watched = [gauge.name for gauge in self._gauges if gauge.watch <= traffic.watch]
        settings = {
            "frames": len(codes),
            "pace": traffic.pace,
            "idle": round(255 * traffic.idle),
            "stall": round(255 * traffic.stall),
            "spell": min(traffic.spell.bit_length() - 1, 30),
            "watch": len(watched),
            "timeout": 8 * (len(self.sheet.stages) * self._drain_cycles + traffic.spell + traffic.pace),
        }
        with tempfile.TemporaryDirectory(prefix="iqflow-") as scratch:
            folder = Path(scratch)
            store_writes(folder, self._writes)
            (folder / "input.bin").write_bytes(
                input_transfers(self._source, codes, self.sheet.input_bytes).tobytes()
            )
            variables = {"IQFLOW_RUN": json.dumps(settings)}
            run_cocotb(self._simulator, "harness", "iqflow.sim.testbench", folder, variables)
            return self._read(folder, watched)

    def _read(self, folder: Path, watched: list[str]) -> SimTrace:
        written, *most_held = [int(line) for line in (folder / "figures.txt").read_text().split()] or [-1]
        # Verilog's file tasks ignore a full disk, and what they lost would pass for a fault of the core.
        on_disk = sum(path.stat().st_size for path in folder.glob("*.bin") if path.name != "input.bin")
        if written != on_disk:
            raise ToolError(f"the simulator's records in {folder.parent} are cut short; free space there")
        cycles, logits, flags = np.fromfile(folder / "results.bin", "<i4").astype(np.int64).reshape(-1, 3).T
        when, which, values = np.fromfile(folder / "changes.bin", "<i4").reshape(-1, 3).T
        gauges = {name: Changes(when[which == n], values[which == n]) for n, name in enumerate(watched)}
        fifos = [
            FifoTrace(
                fifo,
                np.fromfile(folder / f"fifo{index}.bin", ("<u4", (record_bytes(fifo) // 4,))),
                most_held[index],
            )
            for index, fifo in enumerate(self.sheet.fifos)
        ]
        verdict = json.loads((folder / "verdict.json").read_text())
        return SimTrace(cycles, logits, flags >> 16 > 0, flags & 0xFFFF, fifos, gauges, **verdict)


def record_bytes(fifo: FifoSheet) -> int:
    """Returns the size of one word's record in a FIFO's trace."""
    return 4 + 4 * ceil_div(fifo.word_bits, 32)
