"""Folds scales, biases and batch norms into float weights. The function stays the same."""

from dataclasses import replace

import numpy as np

from iqflow.quant import graph as g
from iqflow.quant import passes
from iqflow.quant.complex_layers import is_complex, merge_complex
from iqflow.quant.exact import ONE, floats, rationals
from iqflow.quant.formulas import gather_formulas
from iqflow.quant.graph import Graph, HasOneReader, Node, rewrite
from iqflow.quant.rounding import Float64s


def fold(graph: Graph) -> Graph:
    """Returns a graph in which each convolution is its weights and a bias, with a gain of 1."""
    for each in (
        passes.merge_duplicates,
        passes.merge_affines,
        gather_formulas,
        passes.fold_batch_norm,
        merge_complex,
        passes.fold_batch_norm,
        _scale_before_pooling,
        passes.fold_batch_norm,
        passes.absorb_padding,
        _fold_into_weights,
    ):
        graph = each(graph)
    return g.in_cells(graph, fold)


def by_weight(values: Float64s, conv: g.Convolution) -> Float64s:
    """Returns one value for each input channel, shaped to broadcast against the weights that read it."""
    return np.repeat(values.reshape(conv.groups, 1, -1), len(conv.weights) // conv.groups, axis=0)


def with_weights(
    conv: g.Convolution, weights: Float64s, bias: Float64s, steps: Float64s | None = None
) -> g.Convolution:
    """Returns the convolution with these weights and biases, and a gain of 1."""
    return replace(conv, weights=weights, steps=steps, gain=(ONE,) * len(bias), bias=rationals(bias))


def _scale_before_pooling(graph: Graph) -> Graph:
    """Brings a batch norm next to its convolution. What never falls keeps the maximum on top."""

    def rule(node: Node, has_one_reader: HasOneReader) -> Node | None:
        if not isinstance(node.op, g.ScaleBias) or min(node.op.gain) < 0:
            return None
        if not isinstance((pool := node.source).op, g.MaxPool) or not has_one_reader(pool):
            return None
        if not isinstance(pool.source.op, g.Convolution):
            return None
        return replace(pool, inputs=(replace(node, inputs=pool.inputs, length=pool.source.length),))

    return rewrite(graph, rule)


def _fold_into_weights(graph: Graph) -> Graph:
    """Takes in a convolution's own gain, and a scale ahead of it. An offset there must not meet padding."""

    def rule(node: Node, has_one_reader: HasOneReader) -> Node | None:
        if not isinstance(conv := node.op, g.Convolution):
            return None
        weights, bias = conv.weights * floats(conv.gain)[:, None, None], floats(conv.bias)
        ahead = node.source
        if is_complex(conv.weights) and not is_complex(weights):  # Its gains stay apart, to keep that form.
            plain = replace(node, op=with_weights(conv, conv.weights, 0 * bias))
            return replace(node, op=g.ScaleBias(conv.gain, conv.bias), inputs=(plain,))
        if (
            isinstance(ahead.op, g.ScaleBias)
            and has_one_reader(ahead)
            and not (any(ahead.op.offset) and conv.window.is_padded(ahead.length))
        ):
            bias = bias + (weights * by_weight(floats(ahead.op.offset), conv)).sum(axis=(1, 2))
            weights, ahead = weights * by_weight(floats(ahead.op.gain), conv), ahead.source
        return replace(node, op=with_weights(conv, weights, bias), inputs=(ahead,))

    return rewrite(graph, rule)
