"""Gathers all the files of a hand-over. Each name starts with the core's, so cores can share a folder."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from iqflow.boards.board import Board
from iqflow.boards.handover.constraints import constraints
from iqflow.boards.handover.fusesoc import SimulatorName, core_file
from iqflow.boards.handover.monitor_testbench import monitor_bench
from iqflow.boards.handover.testbench import bench_vectors, bench_verilog
from iqflow.boards.handover.vivado import VIVADO_FAMILIES, vivado_script
from iqflow.hw.datasheet import Datasheet
from iqflow.hw.monitor_sheet import MonitorSheet
from iqflow.quant.codes import Ints
from iqflow.quant.monitor.spec import BLOCK, RECORD_WORDS, SAMPLE_BITS, UNKNOWN, Event
from iqflow.quant.program import Program, stated_rms

FORMAT = 1

# Each field of a monitor's record, in the order of `Event`: its word, lowest bit, width and meaning.
_RECORD_FIELDS = {
    "start": (0, 0, 32, "samples since the reset, modulo 2^32"),
    "length": (1, 0, 32, "samples; 0 in the record that ends a recording"),
    "centre": (2, 0, 16, "2^-16 of the sample rate"),
    "bandwidth": (2, 16, 16, "2^-16 of the sample rate, saturating"),
    "class": (3, 0, 16, "an index of classes, or unknown_class"),
    "confidence": (3, 16, 8, "255ths"),
    "power": (3, 24, 8, "half decibels below full scale"),
    "lost": (4, 0, 16, "signals and events that were lost since the reset, modulo 2^16"),
    "track": (4, 16, 16, "the signal's place in the track table, which a run of events shares"),
}


def bundle(
    verilog: str,
    sheet: Datasheet,
    program: Program,
    board: Board,
    clock_mhz: float,
    codes: Ints,
    more: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """Returns the text of each file, by its name. `codes` are the testbench's frames. `more` are added."""
    description = (
        f"Classifies a frame of {program.input.length} samples every {sheet.interval} cycles "
        f"({board.family.name} cells) as one of: {', '.join(program.classes)}"
    )
    return {
        f"{sheet.top}.v": verilog,
        **_interface_file(sheet.top, board, _interface(sheet, program)),
        f"{sheet.top}_tb.v": bench_verilog(sheet, program, len(codes)),
        **bench_vectors(sheet, program, codes),
        **_tool_files(sheet.top, description, board, clock_mhz, "Icarus", more or {}),
    }


def monitor_bundle(
    verilog: str,
    sheet: MonitorSheet,
    classes: Sequence[str],
    board: Board,
    clock_mhz: float,
    samples: NDArray[np.int16],
    records: Sequence[Event],
    more: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """Returns the same files for a spectrum monitor. Its testbench plays `samples`, and expects `records`."""
    description = (
        f"Finds signals in a band of {sheet.rate} samples per clock ({board.family.name} cells), "
        f"and names each as one of: {', '.join(classes)}"
    )
    return {
        f"{sheet.top}.v": verilog,
        **_interface_file(sheet.top, board, _monitor_interface(sheet, classes)),
        **monitor_bench(sheet, samples, records),
        **_tool_files(sheet.top, description, board, clock_mhz, "Verilator", more or {}),  # Icarus is slow.
    }


def _tool_files(
    top: str,
    description: str,
    board: Board,
    clock_mhz: float,
    simulator: SimulatorName,
    more: Mapping[str, str],
) -> dict[str, str]:
    timing = constraints(top, board.family, clock_mhz)
    script = {f"{top}_vivado.tcl": vivado_script(top, board.part)} if board.family in VIVADO_FAMILIES else {}
    sources = [name for name in more if name.endswith(".v")]
    return {
        **timing,
        **script,
        **more,
        f"{top}.core": core_file(top, description, timing, simulator, sources),
    }


def _interface_file(top: str, board: Board, ports: Mapping[str, object]) -> dict[str, str]:
    content = {"format": FORMAT, "top": top, "family": board.family.name, **ports}
    return {f"{top}_interface.json": json.dumps(content, indent=2) + "\n"}


def _interface(sheet: Datasheet, program: Program) -> dict[str, object]:
    """Returns what the words on the two ports mean, under build.json's keys."""
    return {
        "frame_samples": program.input.length,
        "input_channels": program.input.channels,
        "input_bytes": sheet.input_bytes,
        "input_code_bytes": program.input.code_bytes,
        "address_bits": sheet.address_bits,
        "input_scale": program.input.scale,
        "input_zero_point": program.input.zero_point,
        "input_signed": program.input.signed,
        "input_rms": stated_rms(program.metadata),
        "classes": list(program.classes),
        "output_scale": program.output_scale,
        "predicted": {"interval_cycles": sheet.interval, "latency_cycles": sheet.latency},
    }


def _monitor_interface(sheet: MonitorSheet, classes: Sequence[str]) -> dict[str, object]:
    """Returns what a monitor's samples and records mean."""
    return {
        "signals": sheet.spec.signals,
        "rate": sheet.rate,
        "address_bits": sheet.address_bits,
        "block_samples": BLOCK,
        "sample_bits_used": SAMPLE_BITS,
        "sample": {"i": _field(0, 0, 16, "32768ths", True), "q": _field(0, 16, 16, "32768ths", True)},
        "record_words": RECORD_WORDS,
        "record": {name: _field(*place, name == "centre") for name, place in _RECORD_FIELDS.items()},
        "classes": list(classes),
        "unknown_class": UNKNOWN,
        "predicted": {"class_latency_cycles": sheet.class_latency_cycles},
    }


def _field(word: int, lowest_bit: int, bits: int, unit: str, signed: bool) -> dict[str, object]:
    return {"word": word, "lowest_bit": lowest_bit, "bits": bits, "signed": signed, "unit": unit}
