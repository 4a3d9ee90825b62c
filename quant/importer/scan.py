"""Reads Scan, which every recurrent layer is expanded into, as a recurrence with a cell of its own."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import onnx

from iqflow.quant import graph as g
from iqflow.quant.graph import Node
from iqflow.quant.importer import layout
from iqflow.quant.importer.call import Call, Operand, UnsupportedError, View

ReadBody = Callable[[onnx.GraphProto, list[View]], list[Operand]]


def read_scan(call: Call, read_body: ReadBody) -> list[Operand]:
    """Returns the last states, and then the sequences, each of which must be of a state."""
    scans = call.get("num_scan_inputs")
    count = len(call.operands) - scans
    starts = [call.constant(slot).values for slot in range(count)]
    if not starts or any(start.any() for start in starts):
        raise UnsupportedError("its states do not begin at zero; leave out the learned initial state")
    axes, backwards = (call.get(f"scan_input_{name}", [0] * scans) for name in ("axes", "directions"))
    views = [call.view(slot) for slot in range(count, count + scans)]
    frames = [
        np.moveaxis(layout.frame_of(view), axis, 0)[:: -1 if is_backwards else 1]
        for view, axis, is_backwards in zip(views, axes, backwards, strict=True)
    ]
    length, shape, batch = len(frames[0]), frames[0].shape[1:], views[0].batch
    size = frames[0][0].size
    if any(frame.shape != frames[0].shape for frame in frames) or any(
        it.size != size * batch for it in starts
    ):
        raise UnsupportedError(
            "its inputs and states differ in width; apply each gate's input weights ahead of the Scan"
        )
    operands = [
        layout.arrange(call, view.node, frame.reshape(length, size))
        for view, frame in zip(views, frames, strict=True)
    ]

    lanes, given = np.arange(size).reshape(shape), Node(g.Input(), (), 1, (scans + count) * size)
    parts = [call.node(g.Slice(n * size, (n + 1) * size), given, channels=size) for n in range(scans + count)]
    results = read_body(
        call.get("body"), [layout.view_of(it, lanes, batch) for it in parts[scans:] + parts[:scans]]
    )
    nodes = [_as_state(call, each, size) for each in results]
    if not set(nodes[count:]) <= set(nodes[:count]):
        raise UnsupportedError("it gives a sequence that is none of its states; compute that after the Scan")
    cell = g.Graph(call.node(g.Concat(), *nodes[:count], channels=count * size))
    sequences = [call.node(g.Recurrence(cell, state), *operands) for state in range(count)]

    outputs: list[Operand] = [
        layout.view_of(call.node(g.Pick(length - 1), each, length=1), lanes, batch) for each in sequences
    ]
    extra = len(nodes) - count
    axes, backwards = (call.get(f"scan_output_{name}", [0] * extra) for name in ("axes", "directions"))
    for node, axis, is_backwards in zip(nodes[count:], axes, backwards, strict=True):
        view = layout.along(sequences[nodes.index(node)], lanes, axis, batch)
        outputs.append(replace(view, index=np.flip(view.index, axis)) if is_backwards else view)
    return outputs


def _as_state(call: Call, result: Operand, size: int) -> Node:
    if not isinstance(result, View) or layout.frame_of(result).size != size:
        raise UnsupportedError("a result of its body is a constant, or not as wide as its states")
    return layout.arrange(call, result.node, layout.frame_of(result).reshape(1, size))
