"""Changes layouts: from ONNX tensors of any shape to streams of positions, channels last."""

import math
from dataclasses import replace

import numpy as np

from iqflow.quant import graph as g
from iqflow.quant.codes import Ints
from iqflow.quant.graph import Node
from iqflow.quant.importer.call import AnyArray, Call, StreamOrderError, UnsupportedError, View, check_size
from iqflow.quant.ops import Window

_MAX_SLICES = 8
_MAX_SLICES_ONCE = 3  # Of a single position, which one multiplier can reorder in time.


def frame_of(view: View) -> Ints:
    """Returns the view's index for one frame, with a batch axis of 1."""
    if view.index.size == 0:
        raise UnsupportedError("its input is empty; check the slice before it")
    if view.batch == 1:
        return view.index
    first = view.index[:1]
    if not np.array_equal(view.index, view_of(view.node, first, view.batch).index):
        raise UnsupportedError("it mixes the frames of a batch; keep the batch on the first axis")
    return first


def view_of(node: Node, frame: Ints, batch: int) -> View:
    """Returns a view of `node` whose index is `frame` for each frame of the batch."""
    if batch == 1:
        return View(node, frame, 1)
    check_size((batch, *frame.shape[1:]))
    starts = np.arange(batch).reshape(-1, *[1] * (frame.ndim - 1)) * node.length * node.channels
    return View(node, frame + starts, batch)


def along(node: Node, lanes: Ints, axis: int, batch: int) -> View:
    """Returns a view with the positions on `axis`, and the channels `lanes` on the other axes."""
    frame = lanes[..., None] + node.channels * np.arange(node.length)
    return view_of(node, np.moveaxis(frame, -1, axis), batch)


def position_axis(view: View, axes: list[int]) -> int:
    """Returns which of `axes` runs along the stream: the longest on which the channel stays the same."""
    frame = frame_of(view)
    channel = frame % view.node.channels
    steady = [axis for axis in axes if (channel == channel.take([0], axis)).all()]
    # An axis that only repeats the same elements, as a broadcast does, does not run at all.
    steady = [axis for axis in steady if frame.shape[axis] == 1 or np.diff(frame, axis=axis).any()]
    return max(steady or axes, key=lambda axis: (channel.shape[axis], axis))


def axes_of(view: View) -> list[int]:
    """Returns the axes other than the batch, which a recurrent layer's tensors do not have first."""
    return list(range(0 if view.batch == 1 and view.shape[:1] > (1,) else 1, len(view.shape)))


def lanes_of(call: Call, view: View, axis: int) -> tuple[Node, Ints]:
    """Returns a node whose positions run along `axis`, and its channel at each place on the other axes."""
    frame = np.moveaxis(frame_of(view), axis, 0)
    wanted = frame.reshape(len(frame), -1)
    order = np.lexsort((wanted[0], wanted[0] % view.node.channels))
    # Copies of the same elements go behind all the originals, so that they are one run of channels.
    starts = np.flatnonzero(np.diff(wanted[0, order], prepend=-1))
    copy = np.arange(len(order)) - starts.repeat(np.diff(starts, append=len(order)))
    order = order[np.argsort(copy, kind="stable")]
    return arrange(call, view.node, wanted[:, order]), np.argsort(order).reshape(frame.shape[1:])


def flattened(call: Call, view: View) -> View:
    """Returns the same tensor on a node of one position."""
    frame = frame_of(view)
    node, lanes = lanes_of(call, View(view.node, frame[None], 1), 0)
    return view_of(node, lanes, view.batch)


def compact(call: Call, view: View) -> View:
    """Returns the same tensor on a node that holds each of its elements once, and nothing else."""
    frame, node = frame_of(view), view.node
    if frame.size == node.length * node.channels and np.bincount(frame.ravel()).max() == 1:
        return view
    is_one_channel = frame.ndim == 2 and frame.size > 2 and _stride(node, frame.T)
    if frame.ndim < 3 and not is_one_channel:
        return flattened(call, view)
    axis = position_axis(view, axes_of(view))
    return along(*lanes_of(call, view, axis), axis, view.batch)


def per_channel(call: Call, view: View, *constants: AnyArray) -> tuple[View, list[AnyArray]]:
    """Turns constants that broadcast against `view` into one value for each channel of its node."""
    shape = np.broadcast_shapes(view.shape, *(constant.shape for constant in constants))
    if math.prod(shape) != view.index.size:
        raise UnsupportedError("it broadcasts the signal to a larger shape; use a convolution for that")
    view = compact(call, replace(view, index=view.index.reshape(shape)))
    frame, node = frame_of(view), view.node
    tables = np.empty((len(constants), node.length * node.channels))
    for table, constant in zip(tables, constants, strict=True):
        if np.isnan(constant).any():
            raise UnsupportedError("one of its parameters is NaN; check the training")
        table[frame] = np.broadcast_to(constant, frame.shape)
    frames = tables.reshape(-1, node.length, node.channels)
    if (frames != frames[:, :1]).any():
        return per_channel(call, flattened(call, view), *constants)
    return view, list(frames[:, 0])


def arrange(call: Call, node: Node, wanted: Ints) -> Node:
    """Returns a node that gives the elements `wanted`, (positions, channels), of `node`.

    Each channel must step through the frame at one common stride. A few runs of channels become slices and a
    concat, and anything else a `Gather`.
    """
    count, stride = len(wanted), _stride(node, wanted)
    if stride is None and _stride(node, wanted[::-1]):
        return call.node(g.Reverse(), arrange(call, node, wanted[::-1]))
    if stride is None:
        raise StreamOrderError(
            "it slides along an axis that is not the stream's time axis, or in an order that a stream cannot "
            "give; keep time on one axis, and slide along that"
        )
    positions, channels = np.divmod(wanted[:1], node.channels)
    taps, picked = positions[0], channels[0]
    if count == 1 < node.length and taps[0] and (taps == taps[0]).all():
        return arrange(call, _position(call, node, int(taps[0])), channels)
    runs = np.split(picked, np.flatnonzero(np.diff(picked) != 1) + 1)
    if taps.any() or len(runs) > (_MAX_SLICES if node.length > 1 else _MAX_SLICES_ONCE):
        dilation = int(np.gcd.reduce(taps)) or 1
        window = Window(count, int(taps.max()) // dilation + 1, stride, dilation)
        gather = g.Gather(window, tuple((taps // dilation).tolist()), tuple(picked.tolist()))
        return call.node(gather, node, length=count, channels=len(picked))
    parts = [_slice(call, node, int(run[0]), int(run[-1]) + 1) for run in runs]
    node = parts[0] if len(parts) == 1 else call.node(g.Concat(), *parts, channels=len(picked))
    if count == node.length:
        return node
    return call.node(g.MaxPool(Window(count, 1, stride)), node, length=count)


def is_stream(view: View) -> bool:
    """Returns whether a window could slide along one of the view's axes."""
    frame = view.index if view.batch == 1 else view.index[:1]
    axes = [axis for axis, size in enumerate(frame.shape) if size > 1 and frame.size]
    return any(
        _stride(view.node, np.moveaxis(frame, axis, 0).reshape(frame.shape[axis], -1)) for axis in axes
    )


def is_stream_of_rows(node: Node, rows: Ints) -> bool:
    """Returns whether the rows of elements of `node` come one after another in its stream."""
    return _stride(node, rows) is not None


def _stride(node: Node, wanted: Ints) -> int | None:
    """Returns how many positions of `node` lie between the rows of `wanted`, or None if that varies."""
    positions, channels = np.divmod(wanted, node.channels)
    stride = int(positions[1, 0] - positions[0, 0]) if len(wanted) > 1 else 1
    is_regular = (positions == positions[0] + stride * np.arange(len(wanted))[:, None]).all()
    return stride if stride >= 1 and is_regular and (channels == channels[0]).all() else None


def _position(call: Call, node: Node, position: int) -> Node:
    """Returns one position of a frame, taken ahead of any reversal, which would have to store the frame."""
    if isinstance(node.op, g.Reverse):
        return _position(call, node.source, node.length - 1 - position)
    if isinstance(node.op, g.Concat) and any(isinstance(each.op, g.Reverse) for each in node.inputs):
        parts = (_position(call, each, position) for each in node.inputs)
        return call.node(g.Concat(), *parts, channels=node.channels)
    return call.node(g.Pick(position), node, length=1)


def _slice(call: Call, node: Node, start: int, stop: int) -> Node:
    whole = stop - start == node.channels
    return node if whole else call.node(g.Slice(start, stop), node, channels=stop - start)
