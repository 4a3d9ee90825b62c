"""Evens out the ranges of channels that must share a scale (cross-layer equalization).

A channel can be multiplied by any positive factor in the layers that write it, if the layers that read it
divide by the same. All that lies between must commute with the factor: pools, padding, ReLU and leaky ReLU
do, and a clip or an offset does once its constants are scaled too. So the function is the same for any
factors, and the search for good ones cannot make it wrong.
"""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from iqflow.quant import graph as g
from iqflow.quant.codes import Ints
from iqflow.quant.complex_layers import is_complex
from iqflow.quant.exact import floats, rationals
from iqflow.quant.graph import Graph, Node
from iqflow.quant.ptq.folding import by_weight, with_weights
from iqflow.quant.rounding import Float64s

_COMMUTES = (
    g.ScaleBias
    | g.Clip
    | g.Leaky
    | g.MaxPool
    | g.AveragePool
    | g.Pad
    | g.BranchSum
    | g.BranchMax
    | g.Reverse
    | g.Pick
)
_ROUNDS = 100
_CONVERGED = 1e-3
_MAX_FACTOR = 2.0**12


def equalize(graph: Graph, peaks: Mapping[Node, Float64s], *, per_tensor: bool) -> Graph:
    """Returns a folded graph equalized. `peaks` has each channel's largest magnitude at the quantizers."""
    ties, pinned = tie_channels(graph)
    factors = _balance(graph, ties, pinned, peaks, per_tensor)
    return rescale(graph, {node: factors[tie] for node, tie in ties.items()})


def tie_channels(graph: Graph) -> tuple[dict[Node, Ints], Ints]:
    """Numbers each node's channels, alike where they must share a factor. Also lists those that take none."""
    ends = np.cumsum([node.channels for node in graph.nodes])
    own = {node: np.arange(end - node.channels, end) for node, end in zip(graph.nodes, ends, strict=True)}
    links, pinned = [np.empty((2, 0), np.int64)], [own[graph.output]]
    for node in graph.nodes:
        inputs = [own[source] for source in node.inputs]
        match op := node.op:
            case g.Convolution():
                pinned += [own[node], *inputs] if is_complex(op.weights) else []
                inputs = []
            case g.Concat():
                inputs = [np.concatenate(inputs)]
            case g.Slice():
                inputs = [inputs[0][op.start : op.stop]]
            case g.Gather():
                inputs = [inputs[0][list(op.channels)]]
            case _ if not isinstance(op, _COMMUTES):
                pinned, inputs = [*pinned, own[node], *inputs], []
        links += [np.stack([own[node], each]) for each in inputs]
    first, second = np.hstack(links)
    adjacent = coo_array((np.ones(len(first)), (first, second)), shape=(ends[-1], ends[-1]))
    _, numbers = connected_components(adjacent, directed=False)
    return {node: numbers[channels] for node, channels in own.items()}, numbers[np.concatenate(pinned)]


def rescale(graph: Graph, factors: Mapping[Node, Float64s]) -> Graph:
    """Returns a graph whose nodes give `factors` times what they gave. Those keep to `tie_channels`."""
    new: dict[Node, Node] = {}
    for node in graph.nodes:
        own = factors[node]
        match op := node.op:
            case g.Convolution():
                weights = op.weights * own[:, None, None] / by_weight(factors[node.source], op)
                op = with_weights(op, weights, floats(op.bias) * own)
            case g.ScaleBias():
                op = g.ScaleBias(op.gain, rationals(floats(op.offset) * own))
            case g.Clip():
                op = g.Clip(_scaled_ends(op.low, own), _scaled_ends(op.high, own))
        new[node] = replace(node, op=op, inputs=tuple(new[source] for source in node.inputs))
    return Graph(new[graph.output])


def _scaled_ends(ends: tuple[Fraction | None, ...], factors: Float64s) -> tuple[Fraction | None, ...]:
    return tuple(end and end * factor for end, factor in zip(ends, rationals(factors), strict=True))


def _balance(
    graph: Graph, ties: dict[Node, Ints], pinned: Ints, peaks: Mapping[Node, Float64s], per_tensor: bool
) -> Float64s:
    """Gives each channel the same share of its quantizers' range where it is written as where it is read.

    Activations count beside the weights that write them. Otherwise a channel of tiny weights and a
    large bias would grow until it took its quantizer's whole range.
    """
    factors = np.ones(max(int(tie.max()) for tie in ties.values()) + 1)
    layers = [
        (node, node.op, np.abs(node.op.weights).max(axis=1))
        for node in graph.nodes
        if isinstance(node.op, g.Convolution)
    ]
    for _ in range(_ROUNDS):
        written, read = np.zeros_like(factors), np.zeros_like(factors)
        for node, peak in peaks.items():
            np.maximum.at(written, ties[node], _shares(peak * factors[ties[node]]))
        for node, conv, sizes in layers:
            outputs, inputs = ties[node], ties[node.source]
            scaled = sizes * factors[outputs][:, None] / by_weight(factors[inputs], conv)[:, 0]
            shares = _shares(scaled, None if per_tensor else 1)
            if per_tensor:
                np.maximum.at(written, outputs, shares.max(axis=1))
            np.maximum.at(read, inputs, shares.reshape(conv.groups, -1, sizes.shape[1]).max(axis=1).ravel())
        free = (written > 0) & (read > 0)
        free[pinned] = False
        change = np.sqrt(np.divide(read, written, out=np.ones_like(read), where=free))
        before, factors = factors, (factors * change).clip(1 / _MAX_FACTOR, _MAX_FACTOR)
        if np.abs(factors / before - 1).max() < _CONVERGED:
            break
    return factors


def _shares(sizes: Float64s, axis: int | None = None) -> Float64s:
    largest = sizes.max(axis, keepdims=True)
    return np.asarray(sizes / np.where(largest > 0, largest, 1))
