"""The board that a build folder is for, the shell that its core gets there, and the link to it."""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from iqflow.artifacts.build_dir import BUILD, MODEL, BuildFolder
from iqflow.boards.board import DEFAULT_BAUD, RADIO_BITS, Board
from iqflow.boards.catalog import DEFAULT_BOARD, find_board
from iqflow.boards.description import parse_board
from iqflow.boards.host.client import DEFAULT_TIMEOUT, Client, connect
from iqflow.boards.host.monitor_client import MonitorClient
from iqflow.boards.monitor.spec import MonitorShellSpec, monitor_digest, plan_monitor_shell
from iqflow.boards.radio.agc_model import AgcParameters
from iqflow.boards.shell.spec import ShellSpec, plan_shell, program_digest
from iqflow.common.errors import InputError
from iqflow.common.files import read_bytes
from iqflow.common.progress import log
from iqflow.flow.stimulus import generated_codes, model_input
from iqflow.quant.codes import Ints
from iqflow.quant.monitor.spec import SAMPLE_BITS
from iqflow.quant.program import Program
from iqflow.sim.shell.board import Clocks, SimulatedBoard, simulated_board
from iqflow.sim.shell.line import Noise

GOLDEN, RTL, SIMULATED = "golden", "rtl", "shell"

_SIMULATOR_TIMEOUT = 600
_SIMULATED_BIT_CYCLES = 4  # The UART's least. A pseudo-terminal has no baud rate, and samples are many.


def check_backend(verb: str, on: str, baud: int | None, timeout: float | None) -> None:
    """Refuses a name that is neither a backend nor a port, and a link's options where there is no link."""
    if on in (GOLDEN, RTL):
        if baud is not None or timeout is not None:
            raise InputError(f"--baud and --timeout are for a serial port, not for {on}; leave them out")
    elif not names_a_board(on):
        raise InputError(
            f"cannot {verb} on {on!r}; choose golden, rtl, shell, or a port such as /dev/ttyUSB0"
        )


def board_of(built: BuildFolder) -> Board:
    """Returns the board as it was when the core was built, so its file need not be at hand."""
    stored = built.build.board_spec
    if stored is None:
        return find_board(built.board)
    return parse_board(stored, f"the board in {built.path / BUILD}")


def shell_for(built: BuildFolder, board: Board, radio: int | None = None) -> ShellSpec:
    """Returns the shell of a built core. With `radio`, the bits of an ADC's I and Q, it has a front end."""
    program, gain = built.program, None
    if radio is not None:
        gain = AgcParameters.for_input(program.input, model_input(program).wanted_rms, radio)
        _require_radio_pins(board, radio)
    model, stimulus = read_bytes(built.path / MODEL), partial(generated_codes, program)
    return plan_shell(board, built.sheet, program, model=model, stimulus=stimulus, gain=gain)


def monitor_shell_for(built: BuildFolder, board: Board, radio: int | None = None) -> MonitorShellSpec:
    """Returns the shell of a built monitor. Its radio has `radio` bits, or else 12 if there are the pins."""
    assert built.build.monitor
    if radio is None:
        radio = min(SAMPLE_BITS, _radio_pins(board))
    elif radio not in RADIO_BITS:
        raise InputError(f"a radio cannot have {radio} bits; give {RADIO_BITS[0]} to {RADIO_BITS[-1]}")
    _require_radio_pins(board, radio)
    model = read_bytes(built.path / MODEL)
    return plan_monitor_shell(board, built.build.monitor, built.program, model=model, radio_bits=radio)


def _radio_pins(board: Board) -> int:
    return len(board.pins.radio.i) if board.pins and board.pins.radio else 0


def _require_radio_pins(board: Board, bits: int) -> None:
    if bits > _radio_pins(board):
        raise InputError(
            f"{board.name} has pins for a radio of at most {_radio_pins(board)} bits, not {bits}; "
            "give fewer, or list more under [pins.radio] in a board file"
        )


def synthesis_of(built: BuildFolder) -> dict[str, Any]:
    """Returns `built.synthesis` as a dictionary, which is empty if there is none."""
    return dict(msgspec.to_builtins(built.synthesis) or {})


def warn_of_old_timing(built: BuildFolder) -> None:
    """Warns if the folder's bitstream was timed without its cells' own limits."""
    if (synthesis := built.synthesis) and synthesis.bitstream and synthesis.clock_warning:
        log.warning("%s: %s", built.path, synthesis.clock_warning)


def names_a_board(on: str) -> bool:
    """Returns whether the value of `--on` could be a serial port, or is the simulated board."""
    return on == SIMULATED or bool(re.search(r"[/\\]|^COM\d+$", on, re.IGNORECASE)) or Path(on).exists()


@contextmanager
def talking_to(
    port: str, program: Program, built: BuildFolder | None, baud: int | None, timeout: float | None
) -> Iterator[Client]:
    """Yields the board on `port`, which must have `program` loaded. The port "shell" is simulated."""
    with _connected(port, built, emulated, baud, timeout) as client:
        if client.identity.is_monitor:
            raise InputError(
                f"the board on {client.port.name} has a spectrum monitor loaded, which takes no frames; "
                "use `iqflow monitor DIR SOURCE --on PORT` with its folder, or load a bare core's bitstream"
            )
        if client.identity.program != program_digest(built.as_built.program if built else program):
            raise _other_model(client)
        _settle_weights(client, built)
        yield client


@contextmanager
def talking_to_monitor(
    port: str, built: BuildFolder, baud: int | None, timeout: float | None, radio: Ints | None = None
) -> Iterator[MonitorClient]:
    """Yields the board on `port`, which must have the folder's monitor. `radio` is `emulated_monitor`'s."""
    sheet = built.as_built.build.monitor
    assert sheet
    with _connected(port, built, partial(emulated_monitor, radio=radio), baud, timeout) as client:
        monitor = MonitorClient(client)
        if client.identity.program != monitor_digest(built.as_built.program, sheet):
            if client.identity.model != hashlib.sha256(read_bytes(built.path / MODEL)).digest()[:8]:
                raise _other_model(client)
            raise InputError(
                f"the board on {client.port.name} has a monitor of this model, but for other --signals or "
                "another --rate; load this one with `iqflow program`, or give its folder"
            )
        _settle_weights(client, built)
        yield monitor


def _settle_weights(client: Client, built: BuildFolder | None) -> None:
    """Loads the weights that were asked for, or else makes sure that a loadable board has the build's own."""
    if not (built and built.build.loadable):
        return
    registers = client.registers
    present = None if registers.read("status") else registers.model_hash
    if built.loaded and present != built.loaded.model_sha256[:16]:
        registers.load(built.loaded.writes)
    elif not built.loaded and present != built.build.sha256[MODEL][:16]:
        state = f"the weights of another model (SHA-256 {present}…)" if present else "a load that never ended"
        raise InputError(
            f"the board on {client.port.name} has {state}; give the model with --weights, or go back to the "
            f"build's own with `iqflow weights {built.path} {built.path} --on {client.port.name}`"
        )


@contextmanager
def _connected(
    port: str,
    built: BuildFolder | None,
    simulate: Callable[[BuildFolder], AbstractContextManager[SimulatedBoard]],
    baud: int | None,
    timeout: float | None,
) -> Iterator[Client]:
    with ExitStack() as stack:
        if port == SIMULATED:
            if built is None:
                raise InputError(
                    "the simulated shell needs a build folder; run `iqflow build`, and give that"
                )
            port, timeout = stack.enter_context(simulate(built.as_built)).port, timeout or _SIMULATOR_TIMEOUT
        elif built:
            warn_of_old_timing(built)
        if baud is None:
            baud = board_of(built).baud if built else DEFAULT_BAUD
        yield stack.enter_context(connect(port, baud, DEFAULT_TIMEOUT if timeout is None else timeout))


def _other_model(client: Client) -> InputError:
    return InputError(
        f"the board on {client.port.name} has another model loaded (its model.onnx has the SHA-256 "
        f"{client.identity.model.hex()}…); load this one with `iqflow program`, or give its folder"
    )


def emulated(built: BuildFolder, noise: Noise | None = None) -> AbstractContextManager[SimulatedBoard]:
    """Returns a context that simulates a build's core in its shell."""
    spec = shell_for(built, _board_with_pins(built))
    if spec.is_loadable:
        spec = replace(spec, cycles_per_bit=_SIMULATED_BIT_CYCLES)
    return simulated_board(built.verilog, spec, noise=noise)


def emulated_monitor(
    built: BuildFolder, noise: Noise | None = None, radio: Ints | None = None
) -> AbstractContextManager[SimulatedBoard]:
    """Returns a context that simulates a build's monitor in its shell.

    `radio` is (samples, 2) 16-bit codes, which its radio plays in a loop, just below the monitor's rate.
    """
    assert built.monitor_verilog
    spec = replace(monitor_shell_for(built, _board_with_pins(built)), cycles_per_bit=_SIMULATED_BIT_CYCLES)
    clocks = Clocks(radio=0.99 * Clocks.core * float(spec.rate))
    if radio is not None:
        radio = radio >> 16 - spec.identity.radio_bits
    return simulated_board(built.monitor_verilog, spec, clocks=clocks, noise=noise, radio=radio)


def _board_with_pins(built: BuildFolder) -> Board:
    """Returns the build's board, or if that has no pins, the default board with its family."""
    board = board_of(built)
    return board if board.pins else replace(find_board(DEFAULT_BOARD), family=board.family)
