"""Reads the operators that only move elements. They treat constants and views of the signal alike."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

import numpy as np

from iqflow.common.integers import ceil_div
from iqflow.quant import graph as g
from iqflow.quant.exact import ONE
from iqflow.quant.importer import layout
from iqflow.quant.importer.call import (
    AnyArray,
    Call,
    Constant,
    LayoutError,
    Operand,
    UnsupportedError,
    View,
    check_size,
)


def _moved(call: Call, move: Callable[[AnyArray], AnyArray]) -> Operand:
    tensor = call.tensor(0)
    if isinstance(tensor, View):
        return replace(tensor, index=np.asarray(move(tensor.index)))
    steps = None if tensor.steps is None else np.asarray(move(tensor.steps))
    return replace(tensor, values=np.asarray(move(tensor.values)), steps=steps)


def identity(call: Call) -> Operand:
    """Reads an operator that passes its input on."""
    return call.tensor(0)


def dropout(call: Call) -> Operand:
    """Reads Dropout, which does nothing at inference."""
    if call.array(2, False).any():
        raise UnsupportedError("it is in training mode; call eval() before exporting")
    return call.tensor(0)


def reshape(call: Call) -> Operand:
    """Reads Reshape."""
    old, new = call.tensor(0).shape, call.ints(1, "shape") or []
    keeps = not call.get("allowzero", 0)
    shape = [old[axis] if size == 0 and keeps else size for axis, size in enumerate(new)]
    return _moved(call, lambda x: x.reshape(shape))


def flatten(call: Call) -> Operand:
    """Reads Flatten."""
    return _moved(call, lambda x: x.reshape(int(np.prod(x.shape[: call.get("axis", 1)])), -1))


def transpose(call: Call) -> Operand:
    """Reads Transpose."""
    return _moved(call, lambda x: x.transpose(call.get("perm")))


def squeeze(call: Call) -> Operand:
    """Reads Squeeze."""
    axes = call.ints(1, "axes")
    return _moved(call, lambda x: x.squeeze(tuple(axes) if axes else None))


def unsqueeze(call: Call) -> Operand:
    """Reads Unsqueeze."""
    return _moved(call, lambda x: np.expand_dims(x, tuple(call.ints(1, "axes") or ())))


def expand(call: Call) -> Operand:
    """Reads Expand."""
    shape = np.broadcast_shapes(call.tensor(0).shape, tuple(call.ints(1, "shape") or ()))
    check_size(shape)
    return _moved(call, lambda x: np.broadcast_to(x, shape))


def gather(call: Call) -> Operand:
    """Reads Gather."""
    indices, axis, shape = call.array(1), call.get("axis", 0), list(call.tensor(0).shape)
    shape[axis] = indices.size
    check_size(shape)
    return _moved(call, lambda x: x.take(indices, axis))


def slice_(call: Call) -> Operand:
    """Reads Slice."""
    starts, ends = call.ints(1, "starts") or [], call.ints(2, "ends") or []
    axes, steps = call.ints(3, "axes") or range(len(starts)), call.ints(4, "steps") or [1] * len(starts)
    ranges = [slice(None)] * len(call.tensor(0).shape)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        ranges[axis] = slice(start, end, step)
    return _moved(call, lambda x: x[tuple(ranges)])


def split(call: Call) -> list[Operand]:
    """Reads Split."""
    axis, parts = call.get("axis", 0), len(call.outputs)
    sizes = call.ints(1, "split") or [ceil_div(call.tensor(0).shape[axis], parts)] * parts

    def part(number: int) -> Operand:
        return _moved(call, lambda x: np.split(x, np.cumsum(sizes[:-1]), axis)[number])

    return [part(number) for number in range(parts)]


def concat(call: Call) -> Operand:
    """Reads Concat. Branches of unequal length are flattened first."""
    axis = call.get("axis", 1)
    tensors = [call.tensor(slot) for slot in range(len(call.operands))]
    check_size([sum(int(np.prod(tensor.shape)) for tensor in tensors)])
    constants = [tensor for tensor in tensors if isinstance(tensor, Constant)]
    if len(constants) == len(tensors):
        steps = [each.steps for each in constants if each.steps is not None]
        joined = np.concatenate(steps, axis) if len(steps) == len(constants) else None
        ends = [end for each in constants for end in each.declared or ()]
        declared = (min(ends), max(ends)) if ends else None
        return Constant(np.concatenate([each.values for each in constants], axis), joined, declared=declared)
    if constants:
        raise UnsupportedError("it joins a constant to the signal; pad with torch.nn.functional.pad instead")
    views = [layout.compact(call, call.view(slot)) for slot in range(len(tensors))]
    times = [layout.position_axis(view, layout.axes_of(view)) for view in views if view.node.length > 1]
    if call.options.joins_along_time and set(times) == {axis % len(views[0].shape)}:
        return _joined_along_time(call, views, times[0])
    if len({view.node.length for view in views}) > 1:
        views = [layout.flattened(call, view) for view in views]
    elif len({_runs_backwards(view, time) for view, time in zip(views, times, strict=False)}) > 1:
        pairs = zip(views, times, strict=True)
        views = [layout.along(*layout.lanes_of(call, view, time), time, view.batch) for view, time in pairs]
    total, start, frames = sum(view.node.channels for view in views), 0, []
    for view in views:
        position, channel = np.divmod(layout.frame_of(view), view.node.channels)
        frames.append(position * total + start + channel)
        start += view.node.channels
    node = call.node(g.Concat(), *(view.node for view in views), channels=total)
    return layout.view_of(node, np.concatenate(frames, axis), views[0].batch)


def _runs_backwards(view: View, axis: int) -> bool:
    return bool((np.diff(layout.frame_of(view), axis=axis) < 0).all())


def _joined_along_time(call: Call, views: list[View], axis: int) -> View:
    """Returns the sum of the branches, each padded with zeros where the others have their positions."""
    frames = [np.moveaxis(layout.frame_of(view), axis, 0) for view in views]
    if len({frame.shape[1:] for frame in frames}) > 1:
        raise ValueError("its inputs differ in shape")
    length, start, total = sum(map(len, frames)), 0, None
    order = np.argsort(frames[0][0].ravel() % views[0].node.channels, kind="stable")
    for view, frame in zip(views, frames, strict=True):
        part = layout.arrange(call, view.node, frame.reshape(len(frame), -1)[:, order])
        part = call.node(g.Pad(start, length - start - len(frame)), part, length=length)
        total, start = call.node(g.BranchSum(), total, part) if total else part, start + len(frame)
    assert total
    return layout.along(total, np.argsort(order).reshape(frames[0].shape[1:]), axis, views[0].batch)


def pad(call: Call) -> Operand:
    """Reads Pad, which may crop any axis but adds positions only along time."""
    view = call.view()
    rank, amounts = len(view.shape), call.ints(1, "pads") or []
    edges = np.zeros((rank, 2), np.int64)
    edges[call.ints(3, "axes") or slice(None)] = np.reshape(amounts, (2, -1)).T
    crop = tuple(slice(max(-a, 0), size + min(b, 0)) for (a, b), size in zip(edges, view.shape, strict=True))
    view = replace(view, index=view.index[crop])
    axes = np.flatnonzero((edges > 0).any(axis=1)).tolist()
    if not axes:
        return view
    value = call.array(2, call.get("value", 0.0)).item()
    if not np.isfinite(value):
        raise UnsupportedError(f"it pads with {value}; pad with a finite value, or let the pool pad itself")
    if len(axes) > 1 or axes[0] == 0 or (view.node.length > 1 and not _is_time(view, axes[0])):
        raise LayoutError("it pads an axis other than time; use a 1×1 convolution to add channels")
    source, lanes = layout.lanes_of(call, view, axes[0])
    left, right = np.maximum(edges[axes[0]], 0).tolist()

    def shifted(node: g.Node, offset: float) -> g.Node:
        shift = g.ScaleBias((ONE,) * node.channels, (Fraction(offset),) * node.channels)
        return call.node(shift, node) if offset else node

    # The graph pads only with zeros, so any other value is shifted to zero and back.
    padded = call.node(g.Pad(left, right), shifted(source, -value), length=left + source.length + right)
    node = shifted(padded, value)
    return layout.along(node, lanes, axes[0], view.batch)


def _is_time(view: View, axis: int) -> bool:
    return layout.position_axis(view, layout.axes_of(view)) == axis
