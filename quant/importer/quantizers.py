"""Reads the quantizers of QONNX, of QCDQ and of FINN, on the signal and on constants."""

import math
import re
from dataclasses import replace
from fractions import Fraction

import numpy as np
import onnx

from iqflow.common.integers import ceil_div
from iqflow.quant import graph as g
from iqflow.quant.codes import code_range
from iqflow.quant.exact import ONE, ZERO, rationals
from iqflow.quant.importer import layout
from iqflow.quant.importer.call import (
    AnyArray,
    Call,
    ChannelsFirstError,
    Constant,
    Operand,
    UnsupportedError,
    View,
    check_size,
)
from iqflow.quant.importer.elementwise import then, uniform
from iqflow.quant.rounding import Rounding

ROUNDING_MODES = {"HALF_EVEN": Rounding.HALF_EVEN, "ROUND_TO_ZERO": Rounding.DOWN} | {
    mode.value: mode for mode in Rounding if mode is not Rounding.BIPOLAR
}
INTEGER_RANGES: dict[int, tuple[int, int]] = {
    onnx.TensorProto.INT4: (-8, 7),
    onnx.TensorProto.UINT4: (0, 15),
    onnx.TensorProto.INT8: (-128, 127),
    onnx.TensorProto.UINT8: (0, 255),
    onnx.TensorProto.INT16: (-32768, 32767),
    onnx.TensorProto.UINT16: (0, 65535),
}
_MAX_BITS = 48


def _range(call: Call, slot: int) -> tuple[int, int]:
    widths = np.unique(call.array(slot))
    if len(widths) != 1 or not 1 <= widths[0] <= _MAX_BITS or widths[0] % 1:
        raise UnsupportedError(
            f"its bit width is {widths[:4].tolist()}; use one whole number from 1 to {_MAX_BITS}"
        )
    return code_range(int(widths[0]), signed=bool(call.get("signed", 1)), narrow=bool(call.get("narrow", 0)))


def _rounding(call: Call, default: str) -> Rounding:
    return ROUNDING_MODES[call.get("rounding_mode", default).upper()]


def _scale(values: AnyArray) -> AnyArray:
    if not (np.isfinite(values) & (values > 0)).all():
        raise UnsupportedError("its scale is not a positive number; calibrate or train it before exporting")
    return values


def _quantize(
    call: Call, scale: AnyArray, zero: AnyArray, low: int, high: int, rounding: Rounding
) -> Operand:
    signal = call.tensor(0)
    if isinstance(signal, View):
        view, (scale, zero) = layout.per_channel(call, signal, scale, zero)
        return then(call, view, g.Quantize(rationals(scale), rationals(zero), low, high, rounding))
    check_size(np.broadcast_shapes(signal.shape, scale.shape, zero.shape))
    if np.isnan(signal.values).any():
        raise UnsupportedError("it quantizes NaN; check the training")
    levels = rounding.apply(np.clip(signal.values / scale + zero, low, high)) - zero
    fraction = max(value.denominator for value in rationals(np.unique(zero)))
    steps = np.broadcast_to(scale / fraction, np.shape(levels))
    # A quantizer that the compiler added is wide enough for anything, and so declares nothing.
    declared = None if call.name.startswith("iqflow_quant") else _less(low, high, zero, fraction)
    return Constant(np.asarray(levels * scale), steps, declared=declared)


def _less(low: int, high: int, zero: AnyArray, fraction: int = 1) -> tuple[int, int]:
    """Returns the range of the levels, which are the codes less the zero point."""
    return math.floor((low - zero.max()) * fraction), math.ceil((high - zero.min()) * fraction)


def quant(call: Call) -> Operand:
    """Reads Quant and IntQuant."""
    scale, zero, (low, high) = _scale(call.array(1)), call.array(2), _range(call, 3)
    if call.get("signed", 1) and high == 0:  # QONNX reads one signed bit as bipolar.
        return _quantize(call, scale, zero, -1, 1, Rounding.BIPOLAR)
    return _quantize(call, scale, zero, low, high, _rounding(call, "ROUND"))


def bipolar_quant(call: Call) -> Operand:
    """Reads BipolarQuant."""
    return _quantize(call, _scale(call.array(1)), np.zeros(()), -1, 1, Rounding.BIPOLAR)


def trunc(call: Call) -> View:
    """Reads Trunc, which rounds to its input's grid and drops low bits. The newer form also clamps."""
    scale, zero, rounding = _scale(call.array(1)), call.array(2), _rounding(call, "FLOOR")
    if call.has(5):
        out_scale, (low, high) = _scale(call.array(4)), _range(call, 5)
        divisor = 2 ** np.rint(np.log2(out_scale / scale))
        out_zero = zero / divisor
    else:
        out_scale, out_zero, (low, high) = scale, zero, (-(1 << _MAX_BITS), 1 << _MAX_BITS)
        divisor = 2.0 ** (call.array(3) - call.array(4))
    view, columns = layout.per_channel(call, call.view(), scale, zero, divisor, out_scale, out_zero)
    scales, zeros, divisors, out_scales, out_zeros = map(rationals, columns)
    return then(
        call,
        view,
        g.ScaleBias(tuple(1 / each for each in scales), zeros),
        g.Round(Rounding.HALF_EVEN),
        g.Quantize(divisors, (ZERO,) * len(scales), low, high, rounding),
        g.ScaleBias(
            tuple(s / d for s, d in zip(out_scales, divisors, strict=True)),
            tuple(-s * z for s, z in zip(out_scales, out_zeros, strict=True)),
        ),
    )


def _linear_parameters(call: Call) -> tuple[AnyArray, AnyArray]:
    """Returns the scale and zero point of a QuantizeLinear or DequantizeLinear, shaped to broadcast."""
    rank = len(call.tensor(0).shape)

    def on_axis(values: AnyArray) -> AnyArray:
        if values.size == 1:
            return values.reshape(())
        return values.reshape(-1, *[1] * (rank - 1 - call.get("axis", 1) % rank))

    return on_axis(_scale(call.array(1))), on_axis(call.array(2, 0))


def quantize_linear(call: Call) -> Operand:
    """Reads QuantizeLinear, whose result is the integer codes."""
    scale, zero = _linear_parameters(call)
    kind = (
        call.constant(2).element_type if call.has(2) else call.get("output_dtype") or onnx.TensorProto.UINT8
    )
    if kind not in INTEGER_RANGES:
        raise UnsupportedError("it quantizes to a type that is not a small integer; use integer quantizers")
    (low, high), signal = INTEGER_RANGES[kind], call.tensor(0)
    if isinstance(signal, Constant):
        check_size(np.broadcast_shapes(signal.shape, scale.shape, zero.shape))
        codes = np.clip(np.rint(signal.values / scale) + zero, low, high)
        return Constant(np.asarray(codes), declared=(low, high))
    view, columns = layout.per_channel(call, signal, scale, zero)
    scales, zeros = map(rationals, columns)
    quantize = g.Quantize(scales, zeros, low, high, rounds_first=True)
    return replace(then(call, view, quantize, g.ScaleBias(tuple(1 / s for s in scales), zeros)), is_code=True)


def dequantize_linear(call: Call) -> Operand:
    """Reads DequantizeLinear."""
    (scale, zero), signal = _linear_parameters(call), call.tensor(0)
    if isinstance(signal, Constant):
        check_size(np.broadcast_shapes(signal.shape, scale.shape, zero.shape))
        levels = np.asarray(signal.values - zero)
        if (levels % 1).any():
            raise UnsupportedError("it dequantizes values that are not integers; use integer quantizers")
        codes = signal.declared or INTEGER_RANGES.get(signal.element_type)
        steps = np.broadcast_to(scale, levels.shape)
        return Constant(np.asarray(levels * scale), steps, declared=codes and _less(*codes, zero))
    view, columns = layout.per_channel(call, signal, scale, zero)
    scales, zeros = map(rationals, columns)
    return then(call, view, g.ScaleBias(scales, tuple(-s * z for s, z in zip(scales, zeros, strict=True))))


def threshold_axis(data_layout: str, shape: tuple[int, ...], *, channels_first: bool = False) -> int:
    """Returns the axis along which a MultiThreshold's rows lie.

    With no layout, QONNX takes the last axis at rank 3, and else axis 1. Its early versions always took
    axis 1, which `channels_first` asks for.
    """
    default = "NWC" if len(shape) == 3 and not channels_first else "NC"
    return min((data_layout or default).index("C"), len(shape) - 1)


def multi_threshold(call: Call) -> View:
    """Reads MultiThreshold as a count of thresholds, a quantizer that holds it, and a scale and bias."""
    shape, stated, largest = call.view().shape, call.get("data_layout", ""), np.finfo(np.float32).max
    # Equal rows are one row, which then fits whichever axis is time.
    rows, row_numbers = np.unique(
        np.sort(call.array(1).clip(-largest, largest), axis=1), axis=0, return_inverse=True
    )
    axis = threshold_axis(stated, shape, channels_first=call.options.thresholds_channels_first)
    if row_numbers.size not in (1, shape[axis]):
        if not stated and row_numbers.size == shape[1]:
            raise ChannelsFirstError
        raise UnsupportedError(
            f"it has {row_numbers.size} rows of thresholds for axis {axis} of {shape}; set its data_layout"
        )
    view, (row_of,) = layout.per_channel(
        call, call.view(), row_numbers.reshape(-1, *[1] * (len(shape) - 1 - axis))
    )
    channels, steps, exact = view.node.channels, rows.shape[1], [rationals(row) for row in rows]
    out_type, out_scale, out_bias = (
        call.get("out_dtype", ""),
        call.get("out_scale", 1.0),
        call.get("out_bias", 0.0),
    )
    # A signed type has zero in the middle of its codes, whether or not the bias is in this node.
    lowest = -ceil_div(steps, 2) if re.match("INT|SCALEDINT|TERNARY", out_type) else 0
    if out_scale == 1 and out_bias % 1 == 0 and -128 <= out_bias < 0 and out_bias + steps < 128:
        lowest = int(out_bias)
    bipolar = steps == 1 and (out_type == "BIPOLAR" or (out_scale, out_bias) == (2, -1))
    return then(
        call,
        view,
        g.MultiThreshold(tuple(exact[int(row)] for row in row_of), lowest, bipolar),
        g.Quantize((ONE,) * channels, (ZERO,) * channels, 0, steps),
        uniform(view, Fraction(out_scale), Fraction(out_bias)),
    )
