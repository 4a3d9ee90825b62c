"""Rewrites the graph. Each pass is exact: the network's function stays the same."""

from dataclasses import replace

import numpy as np

from iqflow.quant import graph as g
from iqflow.quant.complex_layers import merge_complex
from iqflow.quant.evaluate import apply
from iqflow.quant.formulas import gather_formulas
from iqflow.quant.graph import Graph, HasOneReader, Node, rewrite


def merge_duplicates(graph: Graph) -> Graph:
    """Computes equal operations on equal inputs once, such as a quantizer that two branches share."""
    seen: dict[tuple[g.Operator, tuple[Node, ...]], Node] = {}
    return rewrite(graph, lambda node, _: seen.setdefault((node.op, node.inputs), node))


def merge_affines(graph: Graph) -> Graph:
    """Joins neighbouring scales and biases, and drops those that change nothing."""

    def rule(node: Node, has_one_reader: HasOneReader) -> Node | None:
        op = node.op
        if not isinstance(op, g.ScaleBias):
            return None
        if isinstance(first := node.source.op, g.ScaleBias) and has_one_reader(node.source):
            op = _compose(first, op)
            node = _absorb(node, op)
        if any(gain != 1 for gain in op.gain) or any(op.offset):
            return node
        if not has_one_reader(node.source) or not node.source.inputs:
            return node.source
        return replace(_absorb(node, node.source.op), tensor=node.source.tensor or node.tensor)

    return rewrite(graph, rule)


def fold_batch_norm(graph: Graph) -> Graph:
    """Folds a scale and bias into the convolution before them. The weights stay whole, whatever γ is."""

    def rule(node: Node, has_one_reader: HasOneReader) -> Node | None:
        if not isinstance(node.op, g.ScaleBias) or not has_one_reader(node.source):
            return None
        if not isinstance(conv := node.source.op, g.Convolution):
            return None
        folded = _compose(g.ScaleBias(conv.gain, conv.bias), node.op)
        return _absorb(node, replace(conv, gain=folded.gain, bias=folded.offset))

    return rewrite(graph, rule)


def absorb_padding(graph: Graph) -> Graph:
    """Moves padding past whatever keeps zero at zero, and into the window of a convolution or an average."""

    def rule(node: Node, _: HasOneReader) -> Node | None:
        if not node.inputs or not isinstance(pad := node.source.op, g.Pad):
            return None
        match op := node.op:
            case g.Pad():
                return _absorb(node, g.Pad(pad.left + op.left, pad.right + op.right))
            case g.Convolution() | g.AveragePool():
                window = replace(op.window, pad_left=op.window.pad_left + pad.left)
                return _absorb(node, replace(op, window=window))
        if not isinstance(op, g.Elementwise) or apply(op, np.zeros((1, 1, node.channels))).any():
            return None
        moved = _moved(node, node.source.source)
        if not isinstance(op, g.Quantize):  # A quantizer that it may need can go after the padding.
            moved = replace(moved, tensor=node.tensor)
        return replace(node.source, inputs=(moved,), tensor=node.tensor)

    return rewrite(graph, rule)


def quantize_before_pooling(graph: Graph) -> Graph:
    """Moves max pools after their quantizer, so that they compare narrow codes.

    This is exact, as a function that never falls commutes with a maximum.
    """

    def rule(node: Node, has_one_reader: HasOneReader) -> Node | None:
        if not isinstance(node.op, g.Quantize):
            return None
        chain, top = [node], node.source
        while has_one_reader(top) and (isinstance(top.op, g.MaxPool) or _never_falls(top.op)):
            chain.insert(0, top)
            top = top.source
        pools = [each for each in chain if isinstance(each.op, g.MaxPool)]
        if not pools or isinstance(top.op, g.Quantize):
            return None
        for each in chain:
            if each not in pools:
                top = _moved(each, top)
        for pool in pools:
            top = replace(pool, inputs=(top,), tensor="")
        return replace(top, tensor=node.tensor)

    return rewrite(graph, rule)


PASSES = (
    merge_duplicates,
    merge_affines,
    gather_formulas,
    fold_batch_norm,
    absorb_padding,
    merge_complex,
    quantize_before_pooling,
)


def simplify(graph: Graph, *, merges_layers: bool = True) -> Graph:
    """Returns the graph, and each recurrent cell in it, after each of `PASSES` in turn."""
    for each in PASSES:
        if merges_layers or each is not merge_complex:
            graph = each(graph)
    return g.in_cells(graph, lambda cell: simplify(cell, merges_layers=merges_layers))


def _never_falls(op: g.Operator) -> bool:
    return min(op.gain) >= 0 if isinstance(op, g.ScaleBias) else isinstance(op, g.Monotone)


def _compose(first: g.ScaleBias, then: g.ScaleBias) -> g.ScaleBias:
    return g.ScaleBias(
        tuple(a * b for a, b in zip(first.gain, then.gain, strict=True)),
        tuple(a * b + c for a, b, c in zip(first.offset, then.gain, then.offset, strict=True)),
    )


def _absorb(node: Node, op: g.Operator) -> Node:
    """Returns one node that does the work of `node` and its source."""
    origins = tuple(dict.fromkeys(node.source.origins + node.origins))
    return replace(
        node, op=op, inputs=node.source.inputs, origins=origins, op_type=node.source.op_type or node.op_type
    )


def _moved(node: Node, source: Node) -> Node:
    """Returns an element-wise node in a new place, where no ONNX tensor holds its values."""
    return replace(node, inputs=(source,), length=source.length, tensor="")
