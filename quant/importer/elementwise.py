"""Reads arithmetic with constants, activations, and the sum, product or maximum of two branches."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from iqflow.quant import graph as g
from iqflow.quant.activations import Activation
from iqflow.quant.exact import ONE, ZERO, inverse_root, rationals
from iqflow.quant.functions import Pointwise
from iqflow.quant.importer import layout
from iqflow.quant.importer.branches import aligned, combined
from iqflow.quant.importer.call import AnyArray, Call, Constant, Operand, UnsupportedError, View
from iqflow.quant.rounding import Rounding

SMOOTH = {
    "Atan": Activation.ATAN,
    "Erf": Activation.ERF,
    "Exp": Activation.EXP,
    "Sigmoid": Activation.SIGMOID,
    "Softplus": Activation.SOFTPLUS,
    "Softsign": Activation.SOFTSIGN,
    "Tanh": Activation.TANH,
}
ROUNDINGS = {"Ceil": Rounding.CEIL, "Floor": Rounding.FLOOR, "Round": Rounding.HALF_EVEN}


def then(call: Call, view: View, *ops: g.Elementwise | g.Function) -> View:
    """Applies `ops` in turn to a compact view."""
    node = view.node
    for op in ops:
        node = call.node(op, node)
    return View(node, view.index, view.batch)


def uniform(view: View, gain: Fraction = ONE, offset: Fraction = ZERO) -> g.ScaleBias:
    """Returns the same scale and bias for every channel of `view`."""
    return g.ScaleBias((gain,) * view.node.channels, (offset,) * view.node.channels)


def _signal(call: Call) -> View:
    return layout.compact(call, call.view())


def _with_constant(call: Call) -> tuple[View, AnyArray, bool]:
    """Returns the signal, the other operand's value for each channel, and whether the signal comes first."""
    if len(call.operands) != 2:
        raise UnsupportedError(f"it has {len(call.operands)} inputs; write it as steps of two")
    first = isinstance(call.operands[0], View)
    view, (values,) = layout.per_channel(call, call.view(0 if first else 1), call.array(1 if first else 0))
    return view, values, first


def add(call: Call) -> View:
    """Reads Add, Sub and Sum, of two branches or with a constant."""
    subtracts = call.op_type == "Sub"
    if _has_two_signals(call):
        return combined(call, g.BranchSum(subtracts), call.view(0), call.view(1))
    view, values, first = _with_constant(call)
    gain = -ONE if subtracts and not first else ONE
    offsets = rationals(-values if subtracts and first else values)
    return then(call, view, g.ScaleBias((gain,) * len(offsets), offsets))


def _has_two_signals(call: Call) -> bool:
    return len(call.operands) == 2 and all(isinstance(operand, View) for operand in call.operands)


def multiply(call: Call) -> View:
    """Reads Mul, Div and And, of two branches or with a constant."""
    divides, reciprocal = call.op_type == "Div", g.Function(Pointwise.RECIPROCAL)
    if _has_two_signals(call):
        a, b = call.view(0), call.view(1)
        if not divides:
            return combined(call, g.Product(), a, b)
        lead, nodes = aligned(call, [a, b])
        if len({(node.length, node.channels) for node in nodes}) == 1:
            return replace(lead, node=call.node(g.Function(Pointwise.DIV, (None, None)), *nodes))
        inverse = replace(b, node=call.node(reciprocal, b.node))
        return combined(call, g.Product(), a, inverse)
    view, values, first = _with_constant(call)
    gains = rationals(values)
    if divides and not first:
        view = then(call, view, reciprocal)
    elif divides:
        if not all(gains):
            raise UnsupportedError("it divides by zero; check the training")
        gains = tuple(1 / gain for gain in gains)
    return then(call, view, g.ScaleBias(gains, (ZERO,) * len(gains)))


def negate(call: Call) -> View:
    """Reads Neg."""
    view = _signal(call)
    return then(call, view, uniform(view, -ONE))


def batch_norm(call: Call) -> View:
    """Reads BatchNormalization as a scale and a bias."""
    trailing = [1] * (len(call.view().shape) - 2)
    parameters = (call.array(slot).reshape(-1, *trailing) for slot in range(1, 5))
    view, columns = layout.per_channel(call, call.view(), *parameters)
    epsilon = Fraction(call.get("epsilon", float(np.float32(1e-5))))
    gains, offsets = [], []
    for gamma, beta, mean, variance in zip(*map(rationals, columns), strict=True):
        if variance + epsilon <= 0:
            raise UnsupportedError("a channel's variance is not positive; check the training")
        gains.append(gamma * inverse_root(variance + epsilon))
        offsets.append(beta - mean * gains[-1])
    return then(call, view, g.ScaleBias(tuple(gains), tuple(offsets)))


def _clip(low: AnyArray, high: AnyArray) -> g.Clip:
    """Returns a clamp. Where the ends cross, ONNX lets the upper one win."""
    low_ends = tuple(None if end == -np.inf else Fraction(end) for end in np.minimum(low, high).tolist())
    return g.Clip(low_ends, tuple(None if end == np.inf else Fraction(end) for end in high.tolist()))


def _between(view: View, low: float, high: float) -> g.Clip:
    return _clip(np.full(view.node.channels, low), np.full(view.node.channels, high))


def relu(call: Call) -> View:
    """Reads Relu."""
    view = _signal(call)
    return then(call, view, _between(view, 0, np.inf))


def clip(call: Call) -> Operand:
    """Reads Clip. Straight after QuantizeLinear it narrows that quantizer."""
    low, high = call.array(1, call.get("min", -np.inf)), call.array(2, call.get("max", np.inf))
    signal = call.tensor(0)
    if isinstance(signal, Constant):
        kept = [int(np.clip(end, low.item(), high.item())) for end in signal.declared or ()]
        declared = (kept[0], kept[1]) if kept and signal.steps is None else None
        return Constant(np.asarray(signal.values.clip(low.item(), high.item())), declared=declared)
    if signal.is_code and isinstance(op := signal.node.source.op, g.Quantize):
        # This is how QCDQ writes a quantizer of fewer than eight bits.
        ends = (int(np.clip(end, low.item(), high.item())) for end in (op.low, op.high))
        narrowed = replace(signal.node.source, op=replace(op, low=next(ends), high=next(ends)))
        codes = replace(signal.node, inputs=(narrowed,), origins=(call.name,), tensor="")
        return replace(signal, node=codes)
    view, ends_by_channel = layout.per_channel(call, signal, low, high)
    return then(call, view, _clip(*ends_by_channel))


def extremum(call: Call) -> View:
    """Reads Max, Min and Or, of two branches or with a constant."""
    is_max = call.op_type != "Min"
    if _has_two_signals(call):
        views = [
            layout.compact(call, call.view(slot)) if not is_max else call.view(slot) for slot in range(2)
        ]
        if is_max:
            return combined(call, g.BranchMax(), *views)
        largest = combined(call, g.BranchMax(), *(then(call, view, uniform(view, -ONE)) for view in views))
        return then(call, largest, uniform(largest, -ONE))
    view, values, _ = _with_constant(call)
    far = np.full_like(values, np.inf)
    return then(call, view, _clip(values, far) if is_max else _clip(-far, values))


def hard_sigmoid(call: Call) -> View:
    """Reads HardSigmoid as a line and a clamp."""
    view = _signal(call)
    alpha, beta = Fraction(call.get("alpha", float(np.float32(0.2)))), Fraction(call.get("beta", 0.5))
    return then(call, view, uniform(view, alpha, beta), _between(view, 0, 1))


def _leaky(slopes: AnyArray) -> g.Leaky:
    if slopes.min() < 0:
        raise UnsupportedError("its alpha is negative; keep it at zero or above")
    return g.Leaky(rationals(slopes))


def leaky(call: Call) -> View:
    """Reads LeakyRelu and PRelu."""
    slopes = call.array(1, call.get("alpha", float(np.float32(0.01))))
    view, (values,) = layout.per_channel(call, call.view(), slopes)
    if values.min() >= 0:
        return then(call, view, _leaky(values))
    zeros = (ZERO,) * len(values)
    is_below = call.node(g.Function(Pointwise.LESS, (None, zeros)), view.node)
    scaled = call.node(g.ScaleBias(rationals(values), zeros), view.node)
    choice = g.Function(Pointwise.WHERE, (None, None, None))
    return replace(view, node=call.node(choice, is_below, scaled, view.node))


def elu(call: Call) -> View:
    """Reads Elu, Celu and Selu as the unit ELU between scales."""
    view, curve = _signal(call), g.Smooth(Activation.ELU)
    is_selu = call.op_type == "Selu"
    alpha = call.get("alpha", 1.67326319217681884765625 if is_selu else 1.0)
    if call.op_type == "Celu":
        return then(call, view, uniform(view, 1 / Fraction(alpha)), curve, uniform(view, Fraction(alpha)))
    gamma = Fraction(call.get("gamma", 1.05070102214813232421875 if is_selu else 1.0))
    return then(call, view, curve, _leaky(np.full(view.node.channels, alpha)), uniform(view, gamma))


def smooth(call: Call) -> View:
    """Reads an operator of `SMOOTH`."""
    return then(call, _signal(call), g.Smooth(SMOOTH[call.op_type]))


def round_(call: Call) -> View:
    """Reads Floor, Ceil and Round."""
    return then(call, _signal(call), g.Round(ROUNDINGS[call.op_type]))
