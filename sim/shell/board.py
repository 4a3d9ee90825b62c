"""Simulates a board, to which the real host code talks as to any serial port."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from importlib import resources
from pathlib import Path
from string import Template

from iqflow.boards.protocol import MOST_SAMPLES, MOST_WRITES
from iqflow.boards.shell.choice import AnyShellSpec, shell_of
from iqflow.boards.shell.spec import ShellSpec
from iqflow.common.errors import ToolError
from iqflow.common.processes import ToolPool
from iqflow.hw.verilog import to_verilog
from iqflow.quant.codes import Ints
from iqflow.sim.shell.line import BATCH, HARMED, PORT, SETTINGS, STOP, Noise
from iqflow.sim.verilator import compile_simulator, run_cocotb, visibility

NOTED_FRAMES = 64

_VISIBLE = ("run_*", "powered", "start", "done", "sent*", "received*")
_PS_PER_US = 1_000_000
_ACCESS_CYCLES = 32  # Of the core, at most, for a write to a register.
_HANDSHAKE_CYCLES = 16  # Of the core, at most, for a sample from the host to cross to its clock.


@dataclass(frozen=True)
class Clocks:
    """These are the clocks, in MHz. A core far slower than the link simulates sooner, and works the same."""

    link: float = 25
    core: float = 3.1
    radio: float = 2.4
    baud_error: float = 0  # By what share the host's bits are too short.


@dataclass
class SimulatedBoard:
    """This is a running simulation of a board. The lists and `harmed` are filled in once it has stopped."""

    port: str
    is_running: Callable[[], bool]
    harmed: dict[str, int] = field(default_factory=dict)  # Bytes "lost" and "corrupt".
    frames_end_us: list[float] = field(default_factory=list)  # At the radio's pins, for the first few.
    results_us: list[float] = field(default_factory=list)


@contextmanager
def simulated_board(
    core_verilog: str,
    spec: AnyShellSpec,
    *,
    clocks: Clocks | None = None,
    noise: Noise | None = None,
    radio: Ints | None = None,
) -> Iterator[SimulatedBoard]:
    """Yields a board that runs while the block does. `radio` is ADC samples, (count, 2), played in a loop."""
    if not hasattr(os, "openpty"):
        raise ToolError(
            "the simulated board needs a pseudo-terminal, which this system lacks; use Linux or macOS"
        )
    clocks, simulator = clocks or Clocks(), _compile(core_verilog, spec)
    times = {
        f"{name}_half": round(_PS_PER_US / 2 / getattr(clocks, name)) for name in ("core", "link", "radio")
    }
    times["radio_half"] *= radio is not None
    times["bit"] = round(2 * times["link_half"] * spec.cycles_per_bit * (1 - clocks.baud_error))
    if isinstance(spec, ShellSpec):
        job_cycles = boot_cycles = spec.self_test.most_cycles
    else:
        job_cycles, boot_cycles = MOST_SAMPLES * (_HANDSHAKE_CYCLES + int(1 / spec.rate)), 32
    if spec.address_bits:
        job_cycles = max(job_cycles, MOST_WRITES * _ACCESS_CYCLES)
    longest_job, boot = (
        cycles * 2 * times["core_half"] + 200 * times["link_half"] for cycles in (job_cycles, boot_cycles)
    )
    frame_time = spec.identity.frame_bytes * times["radio_half"]
    settings = {
        "times": times,
        "boot": boot // 2,
        "busy_batches": (longest_job + 4 * frame_time) // (80 * times["bit"]) + 2,
        "noise": asdict(noise or Noise()),
        "parent": os.getpid(),
    }
    with tempfile.TemporaryDirectory(prefix="iqflow-") as scratch, ToolPool(1) as thread:
        folder, variables = Path(scratch), {SETTINGS: json.dumps(settings)}
        if radio is not None:
            radio.astype(">i2").tofile(folder / "radio.bin")
        running = thread.submit(run_cocotb, simulator, "board", "iqflow.sim.shell.bridge", folder, variables)
        try:
            while not (folder / PORT).exists():
                if wait([running], timeout=0.02).done:
                    raise running.exception() or ToolError("the simulated board stopped as it started")
            board = SimulatedBoard((folder / PORT).read_text(), running.running)
            yield board
        finally:
            (folder / STOP).touch()
        running.result()
        board.harmed = json.loads((folder / HARMED).read_text())
        if radio is not None and isinstance(spec, ShellSpec):
            for what, time in map(str.split, (folder / "times.txt").read_text().splitlines()):
                (board.frames_end_us if what == "frame" else board.results_us).append(int(time) / _PS_PER_US)


def _compile(core_verilog: str, spec: AnyShellSpec) -> Path:
    name = f"{spec.core}_in_shell"
    board = Template((resources.files(__package__) / "board.sv").read_text()).substitute(
        shell=name,
        batch=BATCH,
        radio_bits=spec.identity.radio_bits,
        frame_samples=spec.radio.frame_samples
        if isinstance(spec, ShellSpec) and spec.radio
        else spec.identity.frame_bytes // 2,
        noted_frames=NOTED_FRAMES,
    )
    sources = {
        "board.vlt": visibility("board", _VISIBLE),
        "core.v": core_verilog,
        "shell.v": to_verilog(shell_of(spec), name, spec.family),
        "board.sv": "`define RADIO\n" * bool(spec.identity.radio_bits)
        + "`define MONITOR\n" * spec.identity.is_monitor
        + board,
    }
    return compile_simulator("board", sources, ["-Wno-fatal"])
