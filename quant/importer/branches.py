"""Brings branches into one layout, so that an element-wise operator can read them in step."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from iqflow.quant import graph as g
from iqflow.quant.exact import ONE, ZERO
from iqflow.quant.graph import Node
from iqflow.quant.importer import layout
from iqflow.quant.importer.call import Call, View, check_size


def aligned(call: Call, views: Sequence[View], *, shares_channels: bool = True) -> tuple[View, list[Node]]:
    """Returns the layout of the result, and each operand as a node in that layout.

    An operand that is the same at every position gets just one, and with `shares_channels` likewise one
    channel. At least one operand has the whole extent.
    """
    check_size(shape := np.broadcast_shapes(*(view.shape for view in views)))
    views = [replace(view, index=np.broadcast_to(view.index, shape)) for view in views]
    whole = [slot for slot, view in enumerate(views) if _holds_each_once(view, math.prod(shape))]
    for slot in whole or [max(range(len(views)), key=lambda slot: views[slot].node.length)]:
        views[slot] = layout.compact(call, views[slot])
        whole = whole or [slot]
    lead = min((views[slot] for slot in whole), key=lambda view: view.node.length)
    nodes = []
    for slot, view in enumerate(views):
        wanted = np.empty((lead.node.length, lead.node.channels), np.int64)
        wanted.flat[layout.frame_of(lead).ravel()] = layout.frame_of(view).ravel()
        if slot not in whole and (wanted == wanted[:1]).all():
            wanted = wanted[:1]
        if slot not in whole and shares_channels and (wanted == wanted[:, :1]).all():
            wanted = wanted[:, :1]
        nodes.append(layout.arrange(call, view.node, wanted))
    return lead, nodes


def combined(call: Call, op: g.Branches, a: View, b: View) -> View:
    """Returns `op` of two branches, which may broadcast against each other."""
    lead, (first, second) = aligned(call, [a, b], shares_channels=isinstance(op, g.Product))
    if (first.length, first.channels) == (lead.node.length, lead.node.channels):
        return View(call.node(op, first, second), lead.index, lead.batch)
    node = call.node(op, second, first)
    if op == g.BranchSum(subtracts=True):
        node = call.node(g.ScaleBias((-ONE,) * node.channels, (ZERO,) * node.channels), node)
    return View(node, lead.index, lead.batch)


def _holds_each_once(view: View, size: int) -> bool:
    return size > 0 and np.count_nonzero(np.bincount(view.index.ravel())) == size
