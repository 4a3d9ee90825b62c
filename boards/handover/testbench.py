"""A self-checking testbench in plain Verilog, with vectors from the golden model."""

from importlib import resources
from string import Template

import numpy as np
from amaranth.lib.wiring import In
from numpy.typing import NDArray

from iqflow.hw.datasheet import Datasheet
from iqflow.hw.plan.pipeline.schedule import transfers_per_frame
from iqflow.hw.rtl.axi_lite import axi_lite_ports
from iqflow.quant.codes import Ints
from iqflow.quant.golden import run_logits
from iqflow.quant.program import InputFormat, Program

_PAD_BYTE = 0x5A  # Not zero, so that a core that fails to ignore it is caught.


def bench_verilog(sheet: Datasheet, program: Program, frames: int) -> str:
    """Returns module `<top>_tb`, which reads the files of `bench_vectors`."""
    linger = sheet.interval + abs(sheet.latency) + 256
    stimulus_file, expected_file = vector_names(sheet.top)
    return Template((resources.files(__package__) / "testbench.v").read_text()).substitute(
        top=sheet.top,
        idle_bus=idle_bus(sheet.address_bits),
        input_bytes=sheet.input_bytes,
        frames=frames,
        transfers=transfers_per_frame(program.input, sheet.input_bytes),
        classes=len(program.classes),
        linger=linger,
        patience=min((len(sheet.stages) + 2) * linger, 2**31 - 2),
        stimulus_file=stimulus_file,
        expected_file=expected_file,
    )


def idle_bus(address_bits: int) -> str:
    """Returns the connections that leave a core's AXI4-Lite port idle, if it has one."""
    ties = {name: f"{it.shape}'d0" * (it.flow is In) for name, it in axi_lite_ports(address_bits).items()}
    return "".join(f"\n    .{name}({tie})," for name, tie in ties.items())


def vector_names(top: str) -> tuple[str, str]:
    """Returns the names of the stimulus file and of the file of expected words."""
    return f"{top}_stimulus.hex", f"{top}_expected.hex"


def bench_vectors(sheet: Datasheet, program: Program, codes: Ints) -> dict[str, str]:
    """Returns the text of each file, with a line to a transfer. `codes` are (frames, length, channels)."""
    texts = _stimulus(sheet, program, codes), _expected(run_logits(program, codes))
    return dict(zip(vector_names(sheet.top), texts, strict=True))


def input_transfers(source: InputFormat, codes: Ints, input_bytes: int) -> NDArray[np.uint8]:
    """Returns frames as (transfers, bytes), each with its highest byte first, as Verilog reads it."""
    frames = source.to_bytes(codes)
    padded = np.pad(frames, ((0, 0), (0, -frames.shape[1] % input_bytes)), constant_values=_PAD_BYTE)
    return padded.reshape(-1, input_bytes)[:, ::-1]


def _stimulus(sheet: Datasheet, program: Program, codes: Ints) -> str:
    transfers = transfers_per_frame(program.input, sheet.input_bytes)
    words = input_transfers(program.input, codes, sheet.input_bytes)
    return "".join(
        f"{index % transfers == transfers - 1:d}_{word.tobytes().hex()}\n" for index, word in enumerate(words)
    )


def _expected(logits: Ints) -> str:
    lines = []
    for frame in logits:
        flags = ["0_0000"] * (len(frame) - 1) + [f"1_{frame.argmax():04x}"]
        lines += [f"{flag}_{logit % 2**32:08x}\n" for flag, logit in zip(flags, frame.tolist(), strict=True)]
    return "".join(lines)
