"""Runs a graph on many frames, a few at a time. Frames are (frames, length, channels)."""

from dataclasses import dataclass

import numpy as np

from iqflow.common.errors import InputError
from iqflow.quant.batches import batches
from iqflow.quant.evaluate import apply, evaluate, release
from iqflow.quant.graph import Graph, Node, Operator
from iqflow.quant.rounding import Float64s

_LARGEST = 2.0**60  # Far from where float32 scales and their products overflow.


@dataclass(frozen=True, eq=False)
class Profile:
    """Holds the mean and the largest magnitude of each channel of each node."""

    means: dict[Node, Float64s]
    peaks: dict[Node, Float64s]


def profile(graph: Graph, frames: Float64s) -> Profile:
    """Returns each node's statistics on `frames`. Raises InputError if a value overflows."""
    means = {node: np.zeros(node.channels) for node in graph.nodes}
    peaks = {node: np.zeros(node.channels) for node in graph.nodes}
    for rows in batches(len(frames), graph.largest_tensor):
        values: dict[Node, Float64s] = {}
        for node in graph.nodes:
            with np.errstate(all="ignore"):
                x = apply(node.op, *(values[each] for each in node.inputs)) if node.inputs else frames[rows]
            peaks[node] = np.maximum(peaks[node], np.abs(x).max(axis=(0, 1)))
            if not peaks[node].max() < _LARGEST:
                raise InputError(
                    f"{node.label} overflows on the calibration data; "
                    "give frames at the level that the model was trained at"
                )
            means[node] += x.sum(axis=(0, 1)) / (len(frames) * node.length)
            values[node] = x
            release(graph, node, values)
    return Profile(means, peaks)


def logits_of(graph: Graph, frames: Float64s) -> Float64s:
    """Returns the graph's logits, (frames, classes)."""
    return evaluate(graph, frames)[:, 0]


def apply_in_batches(op: Operator, *inputs: Float64s) -> Float64s:
    """Returns one operator's output, worked out a few frames at a time."""
    parts = batches(len(inputs[0]), sum(each[0].size for each in inputs))
    return np.concatenate([apply(op, *(each[rows] for each in inputs)) for rows in parts])
