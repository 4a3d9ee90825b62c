"""A spectrum monitor's self-checking testbench in plain Verilog, and its vectors."""

from collections.abc import Sequence
from importlib import resources
from string import Template

import numpy as np
from numpy.typing import NDArray

from iqflow.boards.handover.testbench import idle_bus, vector_names
from iqflow.hw.monitor_sheet import MonitorSheet
from iqflow.quant.monitor.spec import BLOCK, MOST_OCTAVES, RECORD_WORDS, Event


def monitor_bench(
    sheet: MonitorSheet, samples: NDArray[np.int16], records: Sequence[Event]
) -> dict[str, str]:
    """Returns the text of the testbench and of its two vector files, by their names.

    `records` are what the golden model gives for the (n, 2) `samples`, the one of length 0 included.
    """
    spec, rate = sheet.spec, sheet.samples_per_clock
    # After the scene, every down-converter may still have a frame to capture and to have classified.
    blocks = spec.capture_blocks(MOST_OCTAVES) + spec.signals * spec.slot_blocks + spec.verdict_lag + 4
    stimulus_file, expected_file = vector_names(sheet.top)
    verilog = Template((resources.files(__package__) / "monitor_testbench.v").read_text()).substitute(
        top=sheet.top,
        idle_bus=idle_bus(sheet.address_bits),
        samples=len(samples),
        events=len(records) - 1,
        record_words=RECORD_WORDS,
        rate_samples=rate.numerator,
        rate_cycles=rate.denominator,
        patience=min(int(2 * blocks * BLOCK / rate), 2**31 - 2),
        stimulus_file=stimulus_file,
        expected_file=expected_file,
    )
    return {
        f"{sheet.top}_tb.v": verilog,
        stimulus_file: _packet(np.ascontiguousarray(samples, "<i2").view("<u4").ravel().tolist()),
        expected_file: "".join(_packet(record.words()) for record in records),
    }


def _packet(words: Sequence[int]) -> str:
    """Returns a line for each transfer, with `tlast` on the last."""
    return "".join(f"{number == len(words):d}_{word:08x}\n" for number, word in enumerate(words, 1))
