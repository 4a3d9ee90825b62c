"""Checks the last link from a live module to its core: that the golden model gives the module's answers."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from iqflow.common.errors import InputError
from iqflow.common.progress import log
from iqflow.model.exporter.executor import Executor
from iqflow.model.exporter.live import evaluating, run_forward
from iqflow.quant.compiler import Compiled
from iqflow.quant.golden import run_logits
from iqflow.quant.program import InputFormat
from iqflow.quant.ptq.source import SourceModel
from iqflow.quant.rounding import Float64s

_MOST_FRAMES, _FEWEST_FRAMES, _MOST_VALUES = 16, 4, 1 << 20
_LOGIT_TOLERANCE = 3e-4  # Of the largest logit. The compiler may round the last layer by a third of this.
_SEEDS = 1, -1, 2, -2


def check_program(module: nn.Module, export: bytes, compiled: Compiled, *, has_input_format: bool) -> None:
    """Refuses a program whose logits are not the module's, or, behind a softmax, not in the same order.

    The module rounds in float32 and the program exactly, so a value near a tie can move the logits a little.
    A frame that differs counts only if noise of that size, run through `export`, does not explain it.
    """
    program, source = compiled.program, SourceModel.read(export)
    is_decision = source.logits != source.proto.graph.output[0].name
    shape = [max(dim.dim_value, 1) for dim in source.input.type.tensor_type.shape.dim]
    like = next((each for each in module.parameters() if each.is_floating_point()), torch.zeros(()))
    frames = _frames(program.input, on_codes=has_input_format)
    logits = run_logits(program, program.input.quantize(frames.swapaxes(1, 2))) * program.output_scale
    slack, executor = _LOGIT_TOLERANCE * np.abs(logits).max(), Executor(source.proto)

    def first_row(output: torch.Tensor) -> Float64s:
        row = output.cpu().reshape(shape[0], -1)[0].numpy()
        if row.dtype.kind == "i" and is_decision:  # It is the winner's number.
            return np.asarray(np.arange(len(program.classes)) == row[0], np.float64)
        return np.asarray(row, np.float64)

    def differs(own: Float64s, golden: Float64s, noise: float) -> bool:
        if not is_decision:
            return bool(np.abs(own - golden).max() > noise + slack)
        return bool(((own[:, None] - own > noise) & (golden - golden[:, None] > slack)).any())

    faults = 0
    with evaluating(module):
        for frame, golden in zip(frames, logits, strict=True):
            given = torch.from_numpy(frame.ravel()[source.input_layout]).to(like).expand(shape).contiguous()
            try:
                output = run_forward(module, given, []).outputs[0]
            except Exception:  # The module's own checks of its input may raise anything.
                continue
            own = first_row(output)
            if own.shape != golden.shape:
                faults += 1
            elif differs(own, golden, 0):
                others = (executor.run(given, seed=seed)[0] for seed in _SEEDS)
                moves = [np.abs(first_row(other) - own).max() for other in others if other is not None]
                faults += differs(own, golden, 3 * max(moves, default=0))
    if faults <= len(frames) // 8:
        return
    found = f"answers otherwise than the module on {faults} of {len(frames)} test frames"
    if compiled.agreement:
        log.warning("with the added quantizers, the core %s", found)
        return
    if "QuantLSTMCell" in executor.failed.values():  # Noise cannot be run through it, to explain a tie.
        log.warning("the core %s, as float32 can round a tie in a recurrent state the other way", found)
        return
    last = source.proto.graph.node[-1]
    way_out = (
        "end the module with its logits" if is_decision else "this is a fault in iqflow, so please report it"
    )
    raise InputError(f"the compiled model {found}, at its output {last.name!r} ({last.op_type}); {way_out}")


def _frames(form: InputFormat, *, on_codes: bool) -> NDArray[np.float32]:
    """Returns noise from a twentieth of the input's range up to clipping, as (frames, length, channels)."""
    count = min(max(_MOST_VALUES // (form.length * form.channels), _FEWEST_FRAMES), _MOST_FRAMES)
    spread = np.geomspace(0.05, 0.5, count)[:, None, None] * (form.high - form.low)
    shape = count, form.length, form.channels
    levels = np.random.default_rng(0).normal((form.low + form.high) / 2, spread, shape)
    if on_codes:  # The module has no quantizer of its own to round them.
        levels = form.saturate(np.floor(levels) if form.bipolar else np.rint(levels)).astype(np.float64)
    scale, zero_point = form.scales_and_zero_points
    return np.asarray((levels - zero_point) * scale, np.float32)
