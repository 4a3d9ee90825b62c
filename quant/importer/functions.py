"""Reads the element-wise operators that are not monotone, and the products of attention."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np

from iqflow.quant import graph as g
from iqflow.quant.activations import Activation
from iqflow.quant.exact import ONE, ZERO, rationals
from iqflow.quant.functions import Pointwise
from iqflow.quant.importer import layout
from iqflow.quant.importer.branches import aligned, combined
from iqflow.quant.importer.call import Call, Constant, UnsupportedError, View
from iqflow.quant.importer.elementwise import then, uniform
from iqflow.quant.importer.pools import reduced
from iqflow.quant.ops import Reduction

SELF_ATTENTION = (
    "it multiplies two matrices of the signal, as self-attention does, which does not stream; "
    "use attention over channels or over time, with one weight for each"
)
_OPPOSITES = {"GreaterOrEqual": "Less", "LessOrEqual": "Greater"}
_HALF = Fraction(1, 2)


def function(call: Call) -> View:
    """Reads an operator that `Pointwise` names."""
    kind, operands = Pointwise(call.op_type), [call.tensor(slot) for slot in range(len(call.operands))]
    lead, nodes = aligned(call, [each for each in operands if isinstance(each, View)])
    constants = [each.values.astype(np.float64) for each in operands if isinstance(each, Constant)]
    view, columns = layout.per_channel(call, lead, *constants)
    if len(nodes) == 1:
        nodes = [view.node]
    elif any((node.length, node.channels) != (view.node.length, view.node.channels) for node in nodes):
        raise UnsupportedError(
            "it broadcasts one branch against another; only Add, Sub, Mul, Div and Max can"
        )
    if kind is Pointwise.POW and isinstance(operands[1], Constant) and (columns[0] == 2).all():
        return View(call.node(g.Product(), view.node, view.node), view.index, view.batch)
    values = iter(columns)
    op = g.Function(kind, tuple(None if isinstance(it, View) else rationals(next(values)) for it in operands))
    kind.apply(*[np.zeros(1)] * len(operands))  # It raises a TypeError for the wrong number of them.
    return View(call.node(op, *nodes), view.index, view.batch)


def negation(call: Call) -> View:
    """Reads Not, and the comparisons that are another one's opposite."""
    if call.op_type == "Not":
        view = layout.compact(call, call.view())
    else:
        view = function(replace(call, op_type=_OPPOSITES[call.op_type]))
    return then(call, view, uniform(view, -ONE, ONE))


def self_gated(call: Call) -> View:
    """Reads Gelu, HardSwish, Mish and Swish, each as x times a monotone function of x."""
    x = layout.compact(call, call.view())

    def times_x(view: View) -> View:
        return replace(view, node=call.node(g.Product(), view.node, x.node))

    if call.op_type == "HardSwish":
        unit = g.Clip((ZERO,) * x.node.channels, (ONE,) * x.node.channels)
        return times_x(then(call, x, uniform(x, Fraction(1, 6), _HALF), unit))
    if call.op_type == "Mish":
        return times_x(then(call, x, g.Smooth(Activation.SOFTPLUS), g.Smooth(Activation.TANH)))
    if call.op_type == "Swish":
        return times_x(
            then(call, x, uniform(x, Fraction(call.get("alpha", 1))), g.Smooth(Activation.SIGMOID))
        )
    if call.get("approximate") == "tanh":
        cubic = times_x(then(call, times_x(x), uniform(x, Fraction("0.044715"), ONE)))
        gate = then(call, cubic, uniform(x, Fraction(math.sqrt(2 / math.pi))), g.Smooth(Activation.TANH))
    else:
        gate = then(call, x, uniform(x, Fraction(math.sqrt(0.5))), g.Smooth(Activation.ERF))
    return times_x(then(call, gate, uniform(x, _HALF, _HALF)))


def weighted_sum(call: Call) -> View:
    """Reads a MatMul of two branches, of which one must be a vector."""
    a, b = call.view(0), call.view(1)
    if min(len(a.shape), len(b.shape)) < 3 or min(a.shape[-2], b.shape[-1]) > 1:
        raise UnsupportedError(SELF_ATTENTION)
    rows, columns = replace(a, index=a.index[..., None]), replace(b, index=b.index[..., None, :, :])
    products = combined(call, g.Product(), rows, columns)
    total = reduced(call, products, [len(products.shape) - 2], Reduction.SUM)
    return replace(total, index=total.index.squeeze(-2))
