"""Runs a program where `--on` says: on the golden model, the simulated RTL, or a board."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from iqflow.artifacts.build_dir import BuildFolder
from iqflow.flow.connection import GOLDEN, RTL, talking_to
from iqflow.flow.planning import Goal, Planner
from iqflow.flow.stimulus import frame_shape
from iqflow.hw.datasheet import Datasheet
from iqflow.hw.verilog import TOP, core_verilog
from iqflow.model.framing import frames_per_batch
from iqflow.quant.codes import Ints
from iqflow.quant.prepared import PreparedProgram
from iqflow.quant.program import Program
from iqflow.sim.harness import Harness
from iqflow.sim.verify import frames_per_run, rtl_logits


@dataclass(frozen=True)
class Backend:
    """Turns input codes into logits, at most `batch` frames at a time."""

    name: str  # As `--on` gave it.
    logits: Callable[[Ints], Ints]
    batch: int
    repeated_requests: Callable[[], int] | None = None  # Only a board has a link that can need them.

    @property
    def is_board(self) -> bool:
        """Returns whether frames go over a serial link, which may not keep up with a radio."""
        return self.repeated_requests is not None


@contextmanager
def open_backend(
    on: str, program: Program, built: BuildFolder | None, baud: int | None, timeout: float | None
) -> Iterator[Backend]:
    """Yields the backend of that name. Any name but "golden" and "rtl" is a board's port."""
    if on == GOLDEN:
        yield Backend(on, PreparedProgram(program), frames_per_batch(frame_shape(program)))
    elif on == RTL:
        yield _rtl_backend(program, built)
    else:
        with talking_to(on, program, built, baud, timeout) as board:
            yield Backend(
                on, partial(board.logits, code_bytes=program.input.code_bytes), 1, lambda: board.port.repeats
            )


def _rtl_backend(program: Program, built: BuildFolder | None) -> Backend:
    if built:
        verilog, sheet = built.verilog, built.sheet
    else:
        design = Planner(program, Goal.parse("none")).solution.design
        verilog, sheet = core_verilog(design), Datasheet.of(design, TOP)
    harness = Harness(verilog, sheet, program.input, writes=built.writes if built else ())
    return Backend(RTL, partial(rtl_logits, harness, program), frames_per_run(program, sheet))
