"""Runs recordings through a monitor's Verilog, and reads back all that the harness recorded."""

import json
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from importlib import resources
from pathlib import Path
from string import Template

import numpy as np
from amaranth import Shape
from numpy.typing import NDArray

from iqflow.common.errors import ToolError
from iqflow.common.integers import ceil_div
from iqflow.hw.monitor_sheet import MonitorSheet
from iqflow.hw.registers import Write
from iqflow.hw.rtl.monitor.streams import probed
from iqflow.quant.codes import Ints
from iqflow.quant.monitor import spec
from iqflow.quant.monitor.spec import Event
from iqflow.sim.loader import loader_parts, store_writes
from iqflow.sim.verilator import compile_simulator, run_cocotb, visibility

_VISIBLE = ("start", "done", "timed_out", "broke_protocol", "run_*")
_TRANSFER = np.dtype([("last", "u1"), ("q", ">i2"), ("i", ">i2")])

Recording = Iterable[NDArray[np.int16]]  # In pieces of (samples, 2).


@dataclass(frozen=True)
class MonitorTraffic:
    """How the monitor's ports are driven. By default, the input is always valid and the output ready."""

    rate: Fraction | None = None  # In samples per clock, if the input comes as from a radio.
    idle: float = 0  # The chance of a gap in the input, per cycle.
    stall: float = 0  # The chance of a stall at the output.
    blocked: int = 0  # The output takes nothing before this cycle.
    reset_at: int = 0  # If not 0, the cycle of a reset, after which the run starts again.
    origin: int = 0  # The sample counter's first value.


@dataclass(frozen=True, eq=False)
class MonitorRun:
    """All that one run recorded."""

    words: Ints  # For each transfer at the output: its cycle, its data and its `tlast`.
    streams: dict[str, NDArray[np.uint32]]  # For each word: its cycle, its recording, and its bits.
    refusals: int  # Cycles in which a sample of the first recording was offered, and `tready` was low.
    hung: bool
    broke_protocol: bool

    @property
    def records(self) -> list[tuple[int, ...]]:
        """Returns the output's words, cut after each `tlast`."""
        parts = np.split(self.words[:, 1], np.flatnonzero(self.words[:, 2]) + 1)
        return [tuple(part.tolist()) for part in parts if len(part)]

    @property
    def events(self) -> list[Event]:
        """Returns the events of the records that are whole."""
        return [Event.of(record) for record in self.records if len(record) == spec.RECORD_WORDS]


class MonitorHarness:
    """A monitor, compiled into a simulator with the testbench that drives and probes it."""

    def __init__(self, verilog: str, sheet: MonitorSheet, writes: Sequence[Write] = ()) -> None:
        self._sheet, self._writes = sheet, writes
        self._words = {name: ceil_div(Shape.cast(it).width, 32) for name, it in probed(sheet.spec).items()}
        probes = [
            f"          if (dut.probe_{name}_moves) begin\n"
            f'            $fwrite(traces[{number}], "%u%u%u", cycle[31:0], recording, '
            f"{32 * words}'(dut.probe_{name}_word));\n"
            f"            bytes_written += {8 + 4 * words};\n          end"
            for number, (name, words) in enumerate(self._words.items())
        ]
        text = Template((resources.files(__package__) / "harness.sv").read_text()).substitute(
            top=sheet.top, streams=len(probes), probes="\n".join(probes), **loader_parts(sheet.address_bits)
        )
        sources = {"harness.vlt": visibility("harness", _VISIBLE), "monitor.v": verilog, "harness.sv": text}
        self._simulator = compile_simulator("harness", sources, ["-Wno-fatal"])

    def play(
        self, recordings: Iterable[Recording], traffic: MonitorTraffic, *, probe: bool = True
    ) -> MonitorRun:
        """Resets the monitor, plays the recordings with `tlast` after each, and returns the trace."""
        monitor = self._sheet.spec
        # After a recording, every down-converter may still have a frame to capture and to have classified.
        blocks = monitor.capture_blocks(spec.MOST_OCTAVES) + monitor.signals * monitor.slot_blocks
        with tempfile.TemporaryDirectory(prefix="iqflow-") as scratch:
            folder = Path(scratch)
            store_writes(folder, self._writes)
            lengths = _write_transfers(folder / "input.bin", recordings)
            settings = {
                "samples": sum(lengths),
                "recordings": len(lengths),
                "cycles": traffic.rate.denominator if traffic.rate else 0,
                "per": traffic.rate.numerator if traffic.rate else 1,
                "idle": round(255 * traffic.idle),
                "stall": round(255 * traffic.stall),
                "blocked": traffic.blocked,
                "reset_at": traffic.reset_at,
                "origin": traffic.origin,
                "probe": int(probe),
                "timeout": 2
                * (blocks + monitor.verdict_lag + 4)
                * int(spec.BLOCK / self._sheet.samples_per_clock),
            }
            variables = {"IQFLOW_RUN": json.dumps(settings)}
            run_cocotb(self._simulator, "harness", "iqflow.sim.testbench", folder, variables)
            return self._read(folder)

    def _read(self, folder: Path) -> MonitorRun:
        written, refusals = [int(word) for word in (folder / "figures.txt").read_text().split()] or [-1, 0]
        # Verilog's file tasks ignore a full disk, and what they lost would pass for a fault of the monitor.
        if written != sum(path.stat().st_size for path in folder.glob("*.bin") if path.name != "input.bin"):
            raise ToolError(f"the simulator's records in {folder.parent} are cut short; free space there")
        streams = {
            name: np.fromfile(folder / f"stream{number}.bin", "<u4").reshape(-1, 2 + words)
            for number, (name, words) in enumerate(self._words.items())
        }
        words = np.fromfile(folder / "results.bin", "<u4").astype(np.int64).reshape(-1, 3)
        return MonitorRun(words, streams, refusals, **json.loads((folder / "verdict.json").read_text()))


def _write_transfers(path: Path, recordings: Iterable[Recording]) -> list[int]:
    """Writes the input port's transfers as the harness reads them. Returns each recording's length."""
    lengths = []
    with path.open("wb") as file:
        for recording in recordings:
            length, held = 0, np.zeros(0, _TRANSFER)
            for piece in filter(len, recording):
                file.write(held.tobytes())
                length, held = length + len(piece), np.zeros(len(piece), _TRANSFER)
                held["i"], held["q"] = piece.T
            held["last"][-1:] = 1
            file.write(held.tobytes())
            lengths += [length] if length else []
    return lengths
