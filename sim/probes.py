"""Writes the SystemVerilog with which the harness looks inside a core."""

import re
from dataclasses import dataclass
from enum import IntEnum

from iqflow.common.integers import ceil_div
from iqflow.hw.datasheet import Datasheet

_PIECE_BITS = 1024  # Verilator limits the width of one argument of $fwrite.
# The credit counters of a stage's input, which are negative while its next step lacks some.
_INPUT_CREDITS = re.compile(r"^\s*reg signed (?:\[\d+:0\] )?(rows|words\d+)\b", re.MULTILINE)


class Activity(IntEnum):
    """An activity is what a stage does in a cycle."""

    STARVED = 0  # Its next step lacks input.
    BUSY = 1
    BLOCKED = 2  # It has the input, but what follows is not ready.


class Watch(IntEnum):
    """This says which gauges a run records. Each level includes those before it."""

    NOTHING = 0
    STAGES = 1
    EVERYTHING = 2


@dataclass(frozen=True)
class Gauge:
    """A gauge is a value of up to 32 bits whose changes the harness can record."""

    name: str
    reading: str
    watch: Watch = Watch.EVERYTHING


def gauges_of(sheet: Datasheet, verilog: str) -> list[Gauge]:
    """Returns all of a core's gauges, in the order of their `watch`."""
    stages = [
        Gauge(f"stage{n}", _activity(sheet, n, verilog), Watch.STAGES) for n in range(len(sheet.stages))
    ]
    levels = [Gauge(f"fifo{n}", f"held[{n}]") for n in range(len(sheet.fifos))]
    words = [Gauge(f"s_axis_tdata{n}", f"s_data[{32 * n} +: 32]") for n in range(sheet.input_bytes // 4)]
    wires = "s_valid", "s_ready", "s_last", "m_valid", "m_ready", "m_last", "m_data", "m_user"
    return [*stages, *levels, *words, *(Gauge(wire.replace("_", "_axis_t"), wire) for wire in wires)]


def fifo_probes(sheet: Datasheet) -> list[str]:
    """Returns the statements that record each word that enters a FIFO, and count what it holds."""
    lines = []
    for n, fifo in enumerate(sheet.fifos):
        probe = f"{_scope(sheet, fifo.part)}.probe_fifo{n}"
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
            f"  bytes_written += {4 + 4 * ceil_div(fifo.word_bits, 32)};",
            f"  held[{n}]++;",
            f"  if (held[{n}] > most_held[{n}]) most_held[{n}] = held[{n}];",
            "end",
        ]
    return lines


def _activity(sheet: Datasheet, number: int, verilog: str) -> str:
    """Returns the expression for a stage's `Activity`."""
    part = sheet.stages[number].part
    scope, parent = _scope(sheet, part), (sheet.parts or [sheet.top])[part]
    instance = re.search(rf"\b({parent}_stage{number}\w*) stage{number} \(", verilog)
    body = instance and re.search(rf"(?ms)^module {instance[1]} ?\(.*?^endmodule", verilog)
    module = body[0] if body else ""
    lacks = " || ".join(f"{scope}.stage{number}.{name} < 0" for name in _INPUT_CREDITS.findall(module))
    idle = f"({lacks or 1}) ? {Activity.STARVED} : {Activity.BLOCKED}"
    return f"{scope}.probe_stage{number}_fires ? {Activity.BUSY} : {idle}"


def _scope(sheet: Datasheet, part: int) -> str:
    return f"dut.part{part}" if sheet.parts else "dut"
