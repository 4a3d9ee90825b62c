"""Asks a board what it has loaded, and has it test itself."""

from dataclasses import asdict, replace
from pathlib import Path

from iqflow.artifacts.build_dir import BuildFolder
from iqflow.common.files import PathLike
from iqflow.flow.connection import talking_to, talking_to_monitor
from iqflow.flow.load import Model
from iqflow.flow.stimulus import generated_codes
from iqflow.monitoring.board_check import check_board
from iqflow.monitoring.weights import load_into
from iqflow.quant.golden import run_logits
from iqflow.text.result import Result

_LOADED_FRAMES = 6


def probe(
    folder: PathLike,
    port: str,
    *,
    baud: int | None = None,
    timeout: float | None = None,
    weights: "Model | None" = None,
) -> Result:
    """Checks that the board on `port` has the model of `folder`, and runs its self-test.

    A monitor is tested with a short recording instead, whose events must be the golden model's.
    With `weights`, the self-test only gives the cycles, and a few frames from the host give the verdict.
    The result has the "registers" of a design with any, as they were before the test.
    A failed test raises no error: look at the result's "passed". See `classify` for the other arguments.
    """
    built = BuildFolder.open(Path(folder))
    built = built if weights is None else load_into(built, weights)
    if built.build.monitor:
        return _probe_monitor(built, port, baud, timeout)
    with talking_to(port, built.program, built, baud, timeout) as board:
        registers = board.registers.read_all() if built.build.address_bits else None
        identity, report = board.identity, board.self_test()
        if built.loaded:  # The bitstream's signature is that of the model that was built in.
            codes = generated_codes(built.program, _LOADED_FRAMES)
            logits = board.logits(codes, built.program.input.code_bytes)
            report = replace(report, passed=bool((logits == run_logits(built.program, codes)).all()))
    content = {
        "port": port,
        "model_sha256": identity.model.hex(),
        "radio_bits": identity.radio_bits or None,
        "registers": registers,
        **asdict(report),
        "predicted_interval_cycles": built.sheet.interval,
        "mismatches": int(not report.passed),
    }
    outcome, interval, rate = "passed" if report.passed else "FAILED", report.interval_cycles, ""
    if (synthesis := built.synthesis) and (clock_mhz := synthesis.clock_mhz) and interval:
        rate = f", {built.program.input.length * clock_mhz / interval:.4g} MS/s at {clock_mhz:.4g} MHz"
    lines = [
        f"model:      that of {built.path} (SHA-256 {identity.model.hex()}…)",
        f"radio:      {f'{identity.radio_bits} bits' if identity.radio_bits else 'no front end'}",
        f"self-test:  {outcome}, {report.frames} frames in {report.cycles:,} cycles",
        f"throughput: a frame every {interval:,} cycles (predicted: {built.sheet.interval:,}){rate}",
    ]
    return Result(content, "\n".join([*lines, *_register_lines(registers)]))


def _probe_monitor(built: BuildFolder, port: str, baud: int | None, timeout: float | None) -> Result:
    sheet = built.build.monitor
    assert sheet
    with talking_to_monitor(port, built, baud, timeout) as board:
        registers = board.registers.read_all() if built.build.address_bits else None
        identity, found = board.identity, check_board(built, board)
    content = {
        "port": port,
        "model_sha256": identity.model.hex(),
        "radio_bits": identity.radio_bits or None,
        "registers": registers,
        "signals": sheet.spec.signals,
        "rate": sheet.rate,
        "passed": not found["mismatches"],
        **found,
    }
    outcome = "FAILED, {mismatches} wrong records for" if found["mismatches"] else "passed,"
    lines = [
        f"model:      that of {built.path} (SHA-256 {identity.model.hex()}…)",
        f"monitor:    {sheet.spec.signals} signals at {sheet.rate} samples per clock",
        f"radio:      {f'{identity.radio_bits} bits' if identity.radio_bits else 'no input'}",
        ("test:       " + outcome + " {events} events in {samples:,} samples").format_map(found),
    ]
    return Result(content, "\n".join([*lines, *_register_lines(registers)]))


def _register_lines(registers: dict[str, int] | None) -> list[str]:
    rows = enumerate((registers or {}).items())
    return [f"{'' if number else 'registers:':<12}{name:<16}{value:#010x}" for number, (name, value) in rows]
