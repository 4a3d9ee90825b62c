"""Makes a quantized graph a PyTorch module, so that training can go on with its rounding in place.

Scales stay as calibration chose them. Gradients pass straight through each rounding.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any, assert_never

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from iqflow.quant import graph as g
from iqflow.quant.activations import Activation
from iqflow.quant.codes import code_range
from iqflow.quant.complex_layers import is_complex
from iqflow.quant.exact import Rationals, floats
from iqflow.quant.functions import Pointwise
from iqflow.quant.graph import Graph, HasOneReader, Node, rewrite
from iqflow.quant.ops import Window
from iqflow.quant.ptq.calibration import BIAS_BITS, bias_steps
from iqflow.quant.ptq.folding import with_weights
from iqflow.quant.ptq.placement import step_of

_TINY = 1e-20  # Keeps the slope of a root finite at zero.
_FUNCTIONS: dict[Activation | Pointwise, Callable[..., Tensor]] = {
    Activation.SIGMOID: torch.sigmoid,
    Activation.TANH: torch.tanh,
    Activation.ERF: torch.erf,
    Activation.ATAN: torch.atan,
    Activation.EXP: torch.exp,
    Activation.SOFTPLUS: functional.softplus,
    Activation.SOFTSIGN: functional.softsign,
    Activation.ELU: functional.elu,
    Pointwise.ABS: torch.abs,
    Pointwise.SIGN: torch.sign,
    Pointwise.SIN: torch.sin,
    Pointwise.COS: torch.cos,
    Pointwise.SQRT: lambda x: x.clamp_min(_TINY).sqrt(),
    Pointwise.LOG: lambda x: x.clamp_min(_TINY).log(),
    Pointwise.RECIPROCAL: torch.reciprocal,
    Pointwise.POW: torch.pow,
    Pointwise.DIV: torch.div,
    Pointwise.GREATER: torch.gt,
    Pointwise.LESS: torch.lt,
    Pointwise.EQUAL: torch.eq,
    Pointwise.IS_NAN: torch.isnan,
    Pointwise.WHERE: lambda condition, a, b: torch.where(condition > 0, a, b),
}


class TrainableLayer(nn.Module):
    """A convolution whose weights and bias learn, and are rounded to its fixed steps."""

    steps: Tensor
    bias_steps: Tensor

    def __init__(self, conv: g.Convolution, input_step: float, bits: int) -> None:
        super().__init__()
        assert conv.steps is not None
        self.conv, self._is_complex = conv, is_complex(conv.weights)
        self._range = code_range(bits, signed=True, narrow=self._is_complex)
        self.weight, self.bias = (
            nn.Parameter(torch.tensor(it).float()) for it in (conv.weights, floats(conv.bias))
        )
        self.register_buffer("steps", torch.tensor(conv.steps[:, :1, :1]).float())
        self.register_buffer("bias_steps", torch.tensor(bias_steps(conv.steps[:, 0, 0], input_step)).float())

    def rounded(self) -> tuple[Tensor, Tensor]:
        """Returns the weights and the bias as the core will have them."""
        weight: Tensor = self.weight
        if self._is_complex:  # The two copies of each part learn as one.
            (a, minus_b), (b, same_a) = (half.chunk(2, 2) for half in weight.chunk(2))
            a, b = (a + same_a) / 2, (b - minus_b) / 2
            weight = torch.cat([torch.cat([a, -b], 2), torch.cat([b, a], 2)])
        bias = _rounded(self.bias, self.bias_steps, *code_range(BIAS_BITS, signed=True))
        return _rounded(weight, self.steps, *self._range), bias


class TrainableGraph(nn.Module):
    """A calibrated graph as a module, from frames (batch, length, channels) to logits."""

    def __init__(self, graph: Graph, weight_bits: int) -> None:
        super().__init__()
        self._graph = graph
        self._layers = {
            node.op: TrainableLayer(node.op, step_of(node.source), weight_bits)
            for node in _all_nodes(graph)
            if isinstance(node.op, g.Convolution)
        }
        self.layers = nn.ModuleList(self._layers.values())
        self._constant = cache(
            lambda values, kind, device: torch.tensor(floats(values), dtype=kind, device=device)
        )

    def forward(self, frames: Tensor) -> Tensor:
        """Returns the logits."""
        weights = {conv: layer.rounded() for conv, layer in self._layers.items()}
        return self._run(self._graph, frames.to(next(self.parameters())), weights)[:, 0]

    @torch.no_grad()
    def trained(self) -> Graph:
        """Returns the graph with the weights and biases as they are now."""

        def rule(node: Node, _: HasOneReader) -> Node | None:
            if not isinstance(node.op, g.Convolution):
                return None
            weights, bias = (each.double().cpu().numpy() for each in self._layers[node.op].rounded())
            return replace(node, op=with_weights(node.op, weights, bias, node.op.steps))

        return g.in_cells(rewrite(self._graph, rule), lambda cell: rewrite(cell, rule))

    def _run(self, graph: Graph, x: Tensor, weights: Any) -> Tensor:
        values = {graph.nodes[0]: x}
        for node in graph.nodes[1:]:
            values[node] = self._apply_op(node.op, weights, *(values[source] for source in node.inputs))
        return values[graph.output]

    def _apply_op(self, op: g.Operator, weights: Any, x: Tensor, *others: Tensor) -> Tensor:
        def constant(values: Rationals) -> Tensor:
            return self._constant(
                values[:1] if values.count(values[0]) == len(values) else values, x.dtype, x.device
            )

        match op:
            case g.ScaleBias():
                return x * constant(op.gain) + constant(op.offset)
            case g.Clip():
                ends = ((op.low, -np.inf), (op.high, np.inf))
                low, high = (
                    x.new_tensor([far if it is None else float(it) for it in end]) for end, far in ends
                )
                return x.clamp(low, high)
            case g.Leaky():
                return torch.where(x < 0, x * constant(op.slope), x)
            case g.Smooth():
                return _FUNCTIONS[op.activation](x)
            case g.Round():
                return x + (x.new_tensor(op.rounding.apply(x.detach().double().cpu().numpy())) - x).detach()
            case g.Quantize():
                return _rounded(x, float(op.scale[0]), op.low, op.high)
            case g.Convolution():
                weight, bias = weights[op]
                if op.window == Window(x.shape[1], 1) and op.groups == 1:
                    return functional.linear(x, weight[:, 0], bias)
                window, padded = op.window, _padded(x, op.window, 0).transpose(1, 2)
                sums = functional.conv1d(
                    padded, weight.transpose(1, 2), bias, window.stride, 0, window.dilation, op.groups
                )
                return sums.transpose(1, 2)[:, : window.count]
            case g.MaxPool():
                return _windows(x, op.window, -np.inf).amax(3)
            case g.AveragePool():
                return _windows(x, op.window, 0).sum(3) / x.new_tensor(op.divisors)[:, None]
            case g.Pad():
                return functional.pad(x, (0, 0, op.left, op.right))
            case g.Gather():
                return _windows(x, op.window, 0)[:, :, op.channels, op.taps]
            case g.Slice():
                return x[:, :, op.start : op.stop]
            case g.Concat():
                return torch.cat([x, *others], 2)
            case g.BranchSum():
                return x - others[0] if op.subtracts else x + others[0]
            case g.BranchMax():
                return torch.maximum(x, others[0])
            case g.Product():
                return x * others[0]
            case g.Function():
                signals = iter((x, *others))
                return _FUNCTIONS[op.kind](
                    *(constant(it) if it else next(signals) for it in op.constants)
                ).to(x)
            case g.Formula():
                values = [x, *others]
                for term in op.terms:
                    values.append(self._apply_op(term.op, weights, *(values[n] for n in term.operands)))
                return values[-1].nan_to_num()
            case g.Reverse():
                return x.flip(1)
            case g.Pick():
                return x[:, op.position : op.position + 1]
            case g.Recurrence():
                states = [x.new_zeros(len(x), 1, op.cell.output.channels)]
                for position in torch.split(torch.cat([x, *others], 2), 1, 1):
                    states.append(self._run(op.cell, torch.cat([position, states[-1]], 2), weights))
                return torch.split(torch.cat(states[1:], 1), x.shape[2], 2)[op.output]
            case g.Input() | g.MultiThreshold():
                raise ValueError("it is not part of a calibrated float model")
        assert_never(op)


def _all_nodes(graph: Graph) -> Iterator[Node]:
    for node in graph.nodes:
        yield from _all_nodes(node.op.cell) if isinstance(node.op, g.Recurrence) else [node]


def _rounded(x: Tensor, step: Tensor | float, low: int, high: int) -> Tensor:
    levels = (x / step).clamp(low, high)
    return (levels + (levels.round() - levels).detach()) * step


def _padded(x: Tensor, window: Window, fill: float) -> Tensor:
    return functional.pad(x, (0, 0, window.pad_left, max(window.pad_right(x.shape[1]), 0)), value=fill)


def _windows(x: Tensor, window: Window, fill: float) -> Tensor:
    every = _padded(x, window, fill).unfold(1, window.span, window.stride)
    return every[:, : window.count, :, :: window.dilation]
