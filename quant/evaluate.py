"""Runs a graph in float64, to compare one version of a network with another."""

from typing import assert_never

import numpy as np

from iqflow.quant import graph as g
from iqflow.quant.batches import batches
from iqflow.quant.exact import floats
from iqflow.quant.ops import Window
from iqflow.quant.rounding import Float64s

_HUGE = 2.0**40  # Stands for a formula's infinities. Any quantizer clips it, and no later scale overflows.


def evaluate(graph: g.Graph, frames: Float64s) -> Float64s:
    """Returns the graph's output for `frames`. Both are (frames, length, channels)."""
    return np.concatenate(
        [_evaluate_batch(graph, frames[rows]) for rows in batches(len(frames), graph.largest_tensor)]
    )


def _evaluate_batch(graph: g.Graph, frames: Float64s) -> Float64s:
    values = {graph.nodes[0]: frames.astype(np.float64, copy=False)}
    for node in graph.nodes[1:]:
        values[node] = apply(node.op, *(values[source] for source in node.inputs))
        release(graph, node, values)
    return values[graph.output]


def release(graph: g.Graph, node: g.Node, values: dict[g.Node, Float64s]) -> None:
    """Drops the values of which `node` was the last reader."""
    for source in node.inputs:
        if graph.readers[source][-1] is node:
            values.pop(source, None)


def apply(op: g.Operator, x: Float64s, *others: Float64s) -> Float64s:
    """Returns one operator's output for its inputs, each (frames, length, channels)."""
    match op:
        case g.Input():
            return x
        case g.ScaleBias():
            return x * floats(op.gain) + floats(op.offset)
        case g.Clip():
            low = [-np.inf if end is None else float(end) for end in op.low]
            high = [np.inf if end is None else float(end) for end in op.high]
            return np.clip(x, low, high)
        case g.Leaky():
            return np.where(x < 0, x * floats(op.slope), x)
        case g.Smooth():
            return op.activation.forward(x)
        case g.Round():
            return op.rounding.apply(x)
        case g.MultiThreshold():
            steps = [np.searchsorted(floats(row), x[..., c], "right") for c, row in enumerate(op.thresholds)]
            return np.stack(steps, axis=-1).astype(np.float64)
        case g.Quantize():
            scale, zero = floats(op.scale), floats(op.zero_point)
            early = 0 if op.rounds_first else zero
            codes = op.rounding.apply(x / scale + early) + (zero - early)
            return (np.clip(codes, op.low, op.high) - zero) * scale
        case g.Convolution():
            return _convolve(op, x) * floats(op.gain) + floats(op.bias)
        case g.MaxPool():
            return np.asarray(_windows(x, op.window, -np.inf).max(axis=3))
        case g.AveragePool():
            return np.asarray(_windows(x, op.window, 0).sum(axis=3) / np.array(op.divisors)[:, None])
        case g.Pad():
            return np.pad(x, ((0, 0), (op.left, op.right), (0, 0)))
        case g.Gather():
            return _windows(x, op.window, 0)[:, :, op.channels, op.taps]
        case g.Slice():
            return x[:, :, op.start : op.stop]
        case g.Concat():
            return np.concatenate([x, *others], axis=2)
        case g.BranchSum():
            return x - others[0] if op.subtracts else x + others[0]
        case g.BranchMax():
            return np.asarray(np.maximum(x, others[0]))
        case g.Product():
            return x * others[0]
        case g.Function():
            signals = iter((x, *others))
            return op.kind.apply(*(next(signals) if each is None else floats(each) for each in op.constants))
        case g.Formula():
            values = [x, *others]
            with np.errstate(all="ignore"):
                for term in op.terms:
                    values.append(apply(term.op, *(values[n] for n in term.operands)))
            return np.asarray(np.nan_to_num(values[-1], posinf=_HUGE, neginf=-_HUGE))
        case g.Reverse():
            return x[:, ::-1]
        case g.Pick():
            return x[:, op.position : op.position + 1]
        case g.Recurrence():
            return states_of(op, x, *others)[:, :, op.output * x.shape[2] :][:, :, : x.shape[2]]
    assert_never(op)


def states_of(op: g.Recurrence, *inputs: Float64s) -> Float64s:
    """Returns all of a recurrence's states after each position, side by side."""
    operands = np.concatenate(inputs, axis=2)
    states = [np.zeros((len(operands), 1, op.cell.output.channels))]
    for position in range(operands.shape[1]):
        given = np.concatenate([operands[:, position : position + 1], states[-1]], axis=2)
        states.append(_evaluate_batch(op.cell, given))
    return np.concatenate(states[1:], axis=1)


def _windows(x: Float64s, window: Window, fill: float) -> Float64s:
    """Returns a view of the windows, shaped (frames, windows, channels, taps)."""
    edges = window.pad_left, max(window.pad_right(x.shape[1]), 0)
    padded = np.pad(x, ((0, 0), edges, (0, 0)), constant_values=fill)
    every = np.lib.stride_tricks.sliding_window_view(padded, window.span, axis=1)
    return every[:, :: window.stride, :, :: window.dilation][:, : window.count]


def _convolve(conv: g.Convolution, x: Float64s) -> Float64s:
    frames, channels, taps = len(x), x.shape[2], conv.window.kernel
    windows = _windows(x, conv.window, 0)
    weights = conv.weights.reshape(conv.groups, -1, *conv.weights.shape[1:])
    sums = np.empty((frames, conv.window.count, len(conv.weights)))
    for part in batches(conv.window.count, frames * channels * taps):  # The product copies its windows.
        grouped = windows[:, part].reshape(
            frames, part.stop - part.start, conv.groups, channels // conv.groups, taps
        )
        sums[:, part] = np.einsum("fpgik,goki->fpgo", grouped, weights, optimize=True).reshape(
            sums[:, part].shape
        )
    return sums
