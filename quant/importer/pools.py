"""Reads pools and reductions: along time, and across the rows or channels of each position."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from iqflow.common.integers import ceil_div
from iqflow.quant import graph as g
from iqflow.quant.codes import Ints
from iqflow.quant.exact import ZERO
from iqflow.quant.functions import Pointwise
from iqflow.quant.graph import Node
from iqflow.quant.importer import layout
from iqflow.quant.importer.call import Call, LayoutError, UnsupportedError, View
from iqflow.quant.importer.elementwise import then
from iqflow.quant.importer.layers import layer, time_axis, windows_of
from iqflow.quant.ops import Reduction, Window

REDUCTIONS = "ReduceMean", "ReduceMax", "ReduceSum", "ReduceSumSquare", "ReduceL2"
_MOST_ADDERS = 8  # A sum of more rows is a layer whose weights are ones.


def pool(call: Call) -> View:
    """Reads MaxPool and AveragePool. A window over the I and Q rows too is pooled along time first."""
    view, reduction = call.view(), Reduction.MAX if call.op_type == "MaxPool" else Reduction.SUM
    windows, axis = windows_of(call, call.get("kernel_shape", [])), time_axis(view)
    window, right = windows.pop(axis - 2)
    divisors = _divisors(call, window, view.shape[axis], right)
    source, lanes = layout.lanes_of(call, view, axis)
    op = g.MaxPool(window) if reduction is Reduction.MAX else g.AveragePool(window, tuple(divisors.tolist()))
    pooled = layout.along(call.node(op, source, length=window.count), lanes, axis, view.batch)
    if not windows or windows[0][0] == Window(rows := lanes.shape[-1], 1):
        return pooled
    across, below = windows[0]
    if rows > 2 and across.kernel > 1 and across.count > 1:
        raise UnsupportedError("it slides along two axes, as over a 2-D image; use a window of 1×k")
    taps = np.where((across.reads() >= 0) & (across.reads() < rows), across.reads(), -1)
    return _across(call, pooled, 5 - axis, taps, reduction, _divisors(call, across, rows, below))


def reduce(call: Call) -> View:
    """Reads the global pools, and the reductions that exporters write for them."""
    view = call.view()
    rank = len(view.shape)
    asked = range(2, rank) if call.op_type.startswith("Global") else call.ints(1, "axes") or range(rank)
    axes = sorted({axis % rank for axis in asked})
    if call.op_type in ("ReduceSumSquare", "ReduceL2"):
        view = layout.compact(call, view)
        view = View(call.node(g.Product(), view.node, view.node), view.index, view.batch)
    reduction = Reduction.MAX if "Max" in call.op_type else Reduction.SUM
    view = reduced(call, view, axes, reduction, averages=call.op_type in ("ReduceMean", "GlobalAveragePool"))
    if call.op_type == "ReduceL2":
        view = then(call, view, g.Function(Pointwise.SQRT))
    return view if call.get("keepdims", 1) else replace(view, index=view.index.squeeze(tuple(axes)))


def reduced(call: Call, view: View, axes: list[int], reduction: Reduction, *, averages: bool = False) -> View:
    """Returns the maximum, the sum or the mean over `axes`, which are kept with a size of 1."""
    if not set(axes) <= set(layout.axes_of(view)):
        raise UnsupportedError("it reduces over the batch; reduce over time or the channels")
    axis = layout.position_axis(view, layout.axes_of(view))
    if axis in axes and view.shape[axis] > 1 and view.node.length > 1:
        source, lanes = layout.lanes_of(call, view, axis)
        window, divisor = Window(1, source.length), source.length if averages else 1
        op = g.MaxPool(window) if reduction is Reduction.MAX else g.AveragePool(window, (divisor,))
        view = layout.along(call.node(op, source, length=1), lanes, axis, view.batch)
    for other in axes:
        if (rows := view.shape[other]) > 1:
            view = _across(call, view, other, np.arange(rows)[None], reduction, np.array([rows**averages]))
    return view


def _divisors(call: Call, window: Window, length: int, right: int) -> Ints:
    reads = window.reads()
    counted = reads < length + right if call.get("count_include_pad", 0) else (reads >= 0) & (reads < length)
    if not counted.any(axis=1).all():
        raise UnsupportedError("one of its windows holds nothing but padding; pad less")
    return np.asarray(counted.sum(axis=1))


def _across(call: Call, view: View, axis: int, taps: Ints, reduction: Reduction, divisors: Ints) -> View:
    """Pools along an axis that lies among the channels. Result n takes the rows `taps[n]`, unless −1."""
    view = layout.compact(call, view)
    node, frame = view.node, np.moveaxis(layout.frame_of(view), axis, -1)
    positions, channels = np.divmod(frame, node.channels)
    if (positions != positions[..., :1]).any():
        raise LayoutError("it pools along two axes that both run along time; keep time on one axis")
    reads = np.sort(np.where(taps >= 0, channels[..., taps], -1))
    keys = np.concatenate([reads, np.broadcast_to(divisors[:, None], (*reads.shape[:-1], 1))], axis=-1)
    # Windows that hold the same rows, as those over two padded rows do, are worked out once.
    distinct, which = np.unique(keys.reshape(-1, keys.shape[-1]), axis=0, return_inverse=True)
    reads = distinct[:, :-1][:, (distinct[:, :-1] >= 0).any(axis=0)]
    if reduction is Reduction.MAX:
        node = _largest(call, node, np.where(reads < 0, reads[:, -1:], reads))
    else:
        node = _total(call, node, reads)
        gains = tuple(Fraction(1, divisor) for divisor in distinct[:, -1].tolist())
        node = call.node(g.ScaleBias(gains, (ZERO,) * len(gains)), node)
    result = positions[..., :1] * node.channels + which.reshape(keys.shape[:-1])
    return layout.view_of(node, np.moveaxis(result, -1, axis), view.batch)


def _channels(call: Call, node: Node, channels: Ints) -> Node:
    return layout.arrange(call, node, np.arange(node.length)[:, None] * node.channels + channels)


def _largest(call: Call, node: Node, reads: Ints) -> Node:
    """Returns the maximum of each row of channels, by comparing one half with the other, over and over."""
    columns = reads.T
    while len(columns) > 1:
        half = ceil_div(len(columns), 2)
        halves = (_channels(call, node, part.ravel()) for part in (columns[:half], columns[-half:]))
        node = call.node(g.BranchMax(), *halves)
        columns = np.arange(node.channels).reshape(half, -1)
    return _channels(call, node, columns[0])


def _total(call: Call, node: Node, reads: Ints) -> Node:
    if reads.shape[1] > _MOST_ADDERS or reads.min() < 0:
        ones = np.ones((len(reads), 1, reads.shape[1]))
        return layer(call, node, Window(node.length, 1), reads, ones, ones)
    total, *rest = (_channels(call, node, column) for column in reads.T)
    for addend in rest:
        total = call.node(g.BranchSum(), total, addend)
    return total
