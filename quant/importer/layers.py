"""Reads convolutions and dense layers. A second spatial axis, as I and Q are, joins the channels."""

import math
from fractions import Fraction

import numpy as np

from iqflow.quant import graph as g
from iqflow.quant.codes import Ints
from iqflow.quant.exact import ONE, ZERO, rationals
from iqflow.quant.graph import Node
from iqflow.quant.importer import layout
from iqflow.quant.importer.call import (
    AnyArray,
    Call,
    Constant,
    LayoutError,
    UnsupportedError,
    View,
    check_size,
)
from iqflow.quant.importer.elementwise import then
from iqflow.quant.importer.files import MAX_ELEMENTS
from iqflow.quant.ops import Window


def windows_of(call: Call, kernel: list[int]) -> list[tuple[Window, int]]:
    """Returns, for each spatial axis, its window and the padding that was asked for on the right."""
    sizes = call.view().shape[2:]
    rank = len(sizes)
    if rank not in (1, 2):
        raise UnsupportedError(f"it has {rank} spatial axes; use a 1-D layer")
    strides, dilations = call.get("strides", [1] * rank), call.get("dilations", [1] * rank)
    if set(dilations) == {1}:  # FINN leaves a 1-D layer's dilation as it is when it adds an axis.
        dilations = [1] * rank
    pads, auto = call.get("pads", [0] * 2 * rank), call.get("auto_pad", "NOTSET")
    if min(*kernel, *strides, *dilations) < 1 or min(pads) < 0 or max(*strides, *dilations) > MAX_ELEMENTS:
        raise ValueError("its kernel, stride, dilation or padding is out of range")
    windows = []
    for size, taps, stride, dilation, left, right in zip(
        sizes, kernel, strides, dilations, pads[:rank], pads[rank:], strict=True
    ):
        span = (taps - 1) * dilation + 1
        if auto.startswith("SAME"):
            total = max((size - 1) // stride * stride + span - size, 0)
            left = (total + (auto == "SAME_LOWER")) // 2
            right = total - left
        check_size([left + size + right + span])
        count = (size + left + right - span) // stride + 1
        if (
            call.get("ceil_mode", 0)
            and (size + left + right - span) % stride
            and count * stride < size + left
        ):
            count += 1
        if count < 1:
            raise UnsupportedError(f"its window of {span} is longer than its input of {size}; shorten it")
        check_size((count, taps))
        windows.append(
            (Window(count, taps, stride if count > 1 else 1, dilation if taps > 1 else 1, left), right)
        )
    return windows


def time_axis(view: View) -> int:
    return layout.position_axis(view, list(range(2, len(view.shape))))


def _weights(call: Call) -> Constant:
    weights = call.constant(1)
    if not np.isfinite(weights.values).all() or weights.values.size == 0:
        raise UnsupportedError("its weights are empty, NaN or infinite; check the training")
    return weights


def layer(
    call: Call,
    source: Node,
    window: Window,
    reads: Ints,
    weights: AnyArray,
    steps: AnyArray | None,
    declared: tuple[int, int] | None = None,
) -> Node:
    """Returns a convolution whose output o takes `weights[o, tap, j]` of channel `reads[o, j]`, unless −1."""
    outputs, real = len(reads), reads >= 0
    output_of, slot = np.nonzero(real)
    most = math.gcd(outputs, source.channels)
    groups = next(
        n
        for n in range(most, 0, -1)
        if most % n == 0 and (reads[real] // (source.channels // n) == output_of // (outputs // n)).all()
    )
    shape = outputs, window.kernel, source.channels // groups
    check_size(shape)

    def placed(values: AnyArray, fill: float) -> AnyArray:
        table = np.full(shape, fill)
        table[output_of, :, reads[real] % shape[2]] = values[output_of, :, slot]
        return table

    new_steps = None if steps is None else placed(steps, 1.0)
    conv = g.Convolution(
        placed(weights, 0.0), new_steps, window, groups, (ONE,) * outputs, (ZERO,) * outputs, declared
    )
    return call.node(conv, source, length=window.count, channels=outputs)


def _biased(call: Call, view: View, bias: AnyArray, alpha: float = 1.0, beta: float = 1.0) -> View:
    view, (values,) = layout.per_channel(call, view, bias)
    offsets = tuple(Fraction(beta) * value for value in rationals(values))
    return then(call, view, g.ScaleBias((Fraction(alpha),) * len(offsets), offsets))


def conv(call: Call) -> View:
    """Reads Conv. A 2-D one becomes 1-D, with an output channel for each filter and row."""
    view, kernel, groups = call.view(), _weights(call), call.get("group", 1)
    outputs, inputs, *extent = kernel.shape
    if call.get("kernel_shape", extent) != extent or inputs * groups != view.shape[1] or outputs % groups:
        raise UnsupportedError(
            f"its weights {kernel.shape} do not fit its input {view.shape}; export it again"
        )
    windows = [window for window, _ in windows_of(call, extent)]
    axis = time_axis(view)
    window = windows.pop(axis - 2)
    across = windows[0] if windows else Window(1, 1)
    source, lanes = layout.lanes_of(call, view, axis)
    lanes = lanes.reshape(view.shape[1], -1)
    height = lanes.shape[1]
    if height > 2 and across.kernel > 1 and across.count > 1:
        fits_other_axis = view.shape[axis] <= 2 or window.kernel == 1 or window.count == 1
        raise (LayoutError if fits_other_axis else UnsupportedError)(
            "it slides along two axes, as over a 2-D image; "
            "use a window of 1×k, or one that spans the short axis"
        )
    check_size((across.count, *kernel.shape))

    # One output channel for each filter and row, in an order that keeps the groups together.
    rows = across.reads()
    table = np.where((rows >= 0) & (rows < height), lanes[:, rows.clip(0, height - 1)], -1)
    by_group = table.reshape(groups, inputs, *rows.shape).transpose(0, 2, 1, 3)
    reads = np.repeat(by_group, outputs // groups, axis=0).reshape(outputs * across.count, -1)
    order = np.lexsort((np.arange(len(reads)) % across.count, reads.max(axis=1)))

    def by_output(values: AnyArray) -> AnyArray:
        return np.moveaxis(values, axis, 1).reshape(outputs, window.kernel, -1)[order // across.count]

    steps = None if kernel.steps is None else by_output(kernel.steps)
    node = layer(call, source, window, reads[order], by_output(kernel.values), steps, kernel.declared)
    out_lanes = np.argsort(order).reshape(1, outputs, *[across.count] * len(windows))
    bias = call.array(2, 0.0).reshape(-1, *[1] * len(extent))
    return _biased(call, layout.along(node, out_lanes, axis, view.batch), bias)


def weight_output_axis(call: Call) -> int:
    """Returns the axis of a layer's weights that runs over its outputs."""
    return 0 if call.op_type == "Conv" or call.get("transB", 0) else len(call.constant(1).shape) - 1


def dense(call: Call) -> View:
    """Reads Gemm and MatMul as a convolution."""
    view, matrix = layout.compact(call, call.view()), _weights(call)
    frame, axis = layout.frame_of(view), weight_output_axis(call)
    outputs, inputs = matrix.shape[axis], frame.shape[-1]
    if len(matrix.shape) < 2 or matrix.values.size != outputs * inputs:
        raise UnsupportedError(
            f"its weights {matrix.shape} do not fit its input {view.shape}; export it again"
        )
    rows = frame.reshape(-1, inputs)
    if len(rows) > 1 and call.options.dense_along_time and not layout.is_stream_of_rows(view.node, rows):
        node, lanes = _dense_along_time(call, view.node, rows, matrix, axis)
        result = layout.view_of(node, lanes.reshape(*frame.shape[:-1], -1), view.batch)
        return _biased(call, result, call.array(2, 0.0), call.get("alpha", 1.0), call.get("beta", 1.0))
    if len(rows) == 1:
        source, window, order = view.node, Window(1, view.node.length), np.argsort(rows[0])
    else:  # The same layer at every position.
        source, lanes = layout.lanes_of(call, View(view.node, rows, 1), 0)
        window, order = Window(source.length, 1), np.argsort(lanes)

    def by_output(values: AnyArray) -> AnyArray:
        return (
            np.moveaxis(values, axis, 0)
            .reshape(outputs, inputs)[:, order]
            .reshape(outputs, window.kernel, -1)
        )

    steps = None if matrix.steps is None else by_output(matrix.steps)
    op = g.Convolution(
        by_output(matrix.values), steps, window, 1, (ONE,) * outputs, (ZERO,) * outputs, matrix.declared
    )
    node = call.node(op, source, length=window.count, channels=outputs)
    result = layout.view_of(node, np.arange(len(rows) * outputs).reshape(*frame.shape[:-1], -1), view.batch)
    return _biased(call, result, call.array(2, 0.0), call.get("alpha", 1.0), call.get("beta", 1.0))


def _dense_along_time(call: Call, source: Node, rows: Ints, matrix: Constant, axis: int) -> tuple[Node, Ints]:
    """Returns a layer that applies `matrix` to each of `rows` of the frame, and each result's channel.

    It is one convolution over the whole frame, with a group for each row that is a whole channel, as I is.
    """
    outputs = matrix.shape[axis]
    order = np.argsort(rows.min(axis=1) % source.channels, kind="stable")
    positions, channels = np.divmod(rows[order], source.channels)
    read = [np.unique(each) for each in channels]
    width = max(map(len, read))
    check_size((len(rows), outputs, source.length, width))
    reads = np.array([np.pad(each, (0, width - len(each)), constant_values=-1) for each in read])
    slots = np.array([np.searchsorted(distinct, each) for distinct, each in zip(read, channels, strict=True)])

    def placed(values: AnyArray, fill: float) -> AnyArray:
        table = np.full((len(rows), outputs, source.length, width), fill)
        table[np.arange(len(rows))[:, None], :, positions, slots] = np.moveaxis(values, axis, -1).reshape(
            -1, outputs
        )
        return table.reshape(-1, source.length, width)

    steps = None if matrix.steps is None else placed(matrix.steps, 1.0)
    window = Window(1, source.length)
    node = layer(
        call,
        source,
        window,
        reads.repeat(outputs, axis=0),
        placed(matrix.values, 0.0),
        steps,
        matrix.declared,
    )
    return node, np.argsort(order)[:, None] * outputs + np.arange(outputs)
