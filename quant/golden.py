"""Runs a program in PyTorch on integers alone. This is the golden model that the RTL must equal."""

from typing import assert_never

import torch
from torch import Tensor
from torch.nn import functional

from iqflow.quant.batches import batches
from iqflow.quant.codes import Ints
from iqflow.quant.ops import (
    Add,
    Affine,
    Conv,
    Maximum,
    Multiply,
    Op,
    Pick,
    Pool,
    Recurrence,
    Reduction,
    Requantize,
    Reverse,
    Reweight,
    Source,
    Table,
    Window,
)
from iqflow.quant.program import Program


def values_per_frame(program: Program) -> int:
    """Returns how many values the golden model holds for one frame: every stream, and one stage's largest."""
    inside = max(codes.length * codes.channels for trace in program.traces for codes in trace)
    return inside + sum(codes.length * codes.channels for codes in program.streams)


def run_streams(program: Program, codes: Ints) -> list[Ints]:
    """Returns every stream for the input bytes `codes`. All are (frames, length, channels)."""
    parts = [_run_batch(program, codes[rows]) for rows in batches(len(codes), values_per_frame(program))]
    return [torch.cat(stream).numpy() for stream in zip(*parts, strict=True)]


def run_logits(program: Program, codes: Ints) -> Ints:
    """Returns the logits, (frames, classes), in memory that does not grow with the number of frames."""
    parts = batches(len(codes), values_per_frame(program))
    return torch.cat([_run_batch(program, codes[rows])[-1][:, 0] for rows in parts]).numpy()


def _run_batch(program: Program, codes: Ints) -> list[Tensor]:
    streams = [torch.from_numpy(program.input.saturate(codes))]
    for stage in program.stages:
        x = torch.cat([_read(streams, source) for source in stage.inputs], dim=2)
        for op in stage.ops:
            x = apply(op, x, streams)
        streams.append(x)
    return streams


def apply(op: Op, x: Tensor, streams: list[Tensor]) -> Tensor:
    """Returns one operation's output for `x`. Its side inputs are read from `streams`."""
    side = [_read(streams, source) for source in op.side_inputs]
    match op:
        case Conv():
            return _convolve(op, x)
        case Pool(reduction=Reduction.MAX):
            return _windows(x, op.window, torch.iinfo(torch.int64).min).amax(3)
        case Pool():
            return _windows(x, op.window, op.pad_code).sum(3)
        case Requantize():
            by_channel = (x * torch.tensor(op.sign)).flatten(0, 1).T.contiguous()
            steps = torch.searchsorted(torch.as_tensor(op.thresholds).contiguous(), by_channel, right=True)
            return op.base + steps.T.reshape(x.shape)
        case Affine():
            return x * torch.tensor(op.gain) + torch.tensor(op.offset) >> op.shift
        case Reweight():
            return x * torch.tensor(op.gains)[:, None]
        case Add():
            return x * torch.tensor(op.gain) + side[0] * torch.tensor(op.other_gain)
        case Multiply():
            return x * (side[0] if side else x)
        case Maximum():
            return torch.maximum(x, side[0])
        case Table():
            return torch.tensor(op.values)[torch.arange(x.shape[2]) % len(op.values), x - op.first]
        case Pick():
            return x[:, op.position : op.position + 1]
        case Reverse():
            return x.flip(1)
        case Recurrence():
            return _recur(op, [x, *side])
    assert_never(op)


def _recur(op: Recurrence, operands: list[Tensor]) -> Tensor:
    states, results = [torch.full_like(operands[0][:, :1], state.initial) for state in op.states], []
    for position in range(operands[0].shape[1]):
        streams = [*(each[:, position : position + 1] for each in operands), *states]
        for step in op.steps:
            streams.append(apply(step.op, streams[step.source], streams))
        states = [streams[state.update] for state in op.states]
        results.append(states[op.result])
    return torch.cat(results, 1)


def _read(streams: list[Tensor], source: Source) -> Tensor:
    return streams[source.stream][:, :, source.start : source.stop]


def _windows(x: Tensor, window: Window, fill: int) -> Tensor:
    """Returns a view of the windows, shaped (frames, windows, channels, taps)."""
    padded = functional.pad(x, (0, 0, window.pad_left, max(window.pad_right(x.shape[1]), 0)), value=fill)
    return padded.unfold(1, window.span, window.stride)[:, : window.count, :, :: window.dilation]


def _convolve(conv: Conv, x: Tensor) -> Tensor:
    windows = torch.unflatten(_windows(x, conv.window, conv.pad_code), 2, (conv.groups, -1))
    weights = torch.unflatten(torch.tensor(conv.weights), 0, (conv.groups, -1))
    # The product copies its windows, so a long frame goes in parts.
    parts = batches(conv.window.count, len(x) * x.shape[2] * conv.window.kernel)
    return torch.cat(
        [torch.einsum("fpgik,goki->fpgo", windows[:, part], weights).flatten(2) for part in parts], 1
    )
