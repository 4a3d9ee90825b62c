"""Recognises a complex convolution that is written as four real ones, and makes it one."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iqflow.quant import graph as g
from iqflow.quant.exact import ONE, common_unit, rationals
from iqflow.quant.graph import Graph, HasOneReader, Node, rewrite

_MOST_STEP_RATIO = 16  # Between the real and the imaginary weights' scales. Each doubling costs a bit.


def is_complex(weights: NDArray[Any]) -> bool:
    """Returns whether weights, (outputs, …, inputs), have the form [[A, −B], [B, A]], with neither zero."""
    if len(weights) % 2 or weights.shape[-1] % 2:
        return False
    (a, minus_b), (b, same_a) = (np.split(half, 2, axis=-1) for half in np.split(weights, 2))
    return bool(a.any() and b.any() and np.array_equal(a, same_a) and np.array_equal(b, -minus_b))


def merge_complex(graph: Graph) -> Graph:
    """Joins two sums of two convolutions, all on the same two inputs, into one with twice the channels."""
    pairs: dict[object, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        if isinstance(node.op, g.BranchSum) and all(_is_part(graph, each) for each in node.inputs):
            first, second = node.inputs
            if first.source is not second.source and _extent(first) == _extent(second):
                pairs[frozenset(each.source for each in node.inputs), _extent(first)].append(node)
    for sums in pairs.values():
        if len(sums) == 2 and (merged := _merged(*sorted(sums, key=lambda each: each.op == g.BranchSum()))):
            return merge_complex(_substituted(graph, merged))
    return rewrite(graph, _rejoin)


def _is_part(graph: Graph, node: Node) -> bool:
    op = node.op
    return (
        isinstance(op, g.Convolution)
        and op.groups == 1
        and set(op.gain) == {ONE}
        and len(graph.readers[node]) == 1
    )


def _extent(node: Node) -> object:
    assert isinstance(node.op, g.Convolution)
    return node.op.window, node.op.weights.shape, node.op.steps is None


def _merged(real: Node, imaginary: Node) -> dict[Node, Node] | None:
    """Returns what replaces each of the two sums, or None if their scales do not suit one convolution."""
    sources = [each.source for each in real.inputs]
    parts: list[list[tuple[g.Convolution, int]]] = []
    for total in real, imaginary:
        signs = 1, -1 if total.op == g.BranchSum(subtracts=True) else 1
        found = {each.source: (each.op, sign) for each, sign in zip(total.inputs, signs, strict=True)}
        parts.append(
            [(op, sign) for op, sign in map(found.__getitem__, sources) if isinstance(op, g.Convolution)]
        )
    weights = np.concatenate([np.concatenate([op.weights * sign for op, sign in row], 2) for row in parts])
    steps = None
    if grids := [op.steps for row in parts for op, _ in row if op.steps is not None]:
        steps = np.concatenate([np.concatenate(grids[:2], 2), np.concatenate(grids[2:], 2)])
        ratio = max(max(common_unit(rationals(np.unique(row)))[1]) for row in steps)
        if ratio > _MOST_STEP_RATIO or _grid(sources[0]) != _grid(sources[1]):
            return None
    bias = tuple(
        x + y
        for row in parts
        for x, y in zip(*([sign * b for b in op.bias] for op, sign in row), strict=True)
    )
    conv = g.Convolution(weights, steps, parts[0][0][0].window, 1, (ONE,) * len(bias), bias)
    origins = tuple(
        name for total in (real, imaginary) for each in (*total.inputs, total) for name in each.origins
    )
    both = g.Node(g.Concat(), tuple(sources), sources[0].length, 2 * sources[0].channels)
    half = real.channels
    layer = g.Node(conv, (both,), real.length, 2 * half, tuple(dict.fromkeys(origins)), op_type="Conv")
    return {
        total: replace(total, op=g.Slice(start, start + half), inputs=(layer,))
        for total, start in ((real, 0), (imaginary, half))
    }


def _grid(node: Node) -> object:
    """Returns the one scale of the quantizer that `node` comes from, or else the node."""
    top = node
    while isinstance(top.op, g.Slice | g.MaxPool):
        top = top.source
    return set(top.op.scale) if isinstance(top.op, g.Quantize) and len(set(top.op.scale)) == 1 else node


def _substituted(graph: Graph, changes: dict[Node, Node]) -> Graph:
    new: dict[Node, Node] = {}

    def rebuilt(node: Node) -> Node:
        if node not in new:
            new[node] = replace(node, inputs=tuple(map(rebuilt, node.inputs)))
        return new[node]

    for old in graph.nodes:
        new[old] = rebuilt(changes.get(old, old))
    return Graph(new[graph.output])


def _rejoin(node: Node, _: HasOneReader) -> Node | None:
    """Drops a concat that only puts a convolution's two halves together again."""
    if not isinstance(node.op, g.Concat) or len(node.inputs) != 2:
        return None
    first, second = node.inputs
    halves = g.Slice(0, first.channels), g.Slice(first.channels, node.channels)
    if (first.op, second.op) != halves or first.source is not second.source:
        return None
    whole = first.source
    if not isinstance(whole.op, g.Convolution) or whole.channels != node.channels:
        return None
    return whole if whole.tensor else replace(whole, tensor=node.tensor)
