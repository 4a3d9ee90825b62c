"""Holds a compiled program to its ONNX model, as the reference evaluator runs it."""

import numpy as np
import onnx

from iqflow.common.integers import ceil_div
from iqflow.quant.compiler import compile_model
from iqflow.quant.golden import run_streams
from iqflow.quant.importer.reader import import_model
from iqflow.quant.lowering.curves import value_at
from iqflow.quant.lowering.input_quantizer import find_input_quantizer
from iqflow.quant.lowering.lower import lower
from iqflow.quant.ops import Requantize
from iqflow.quant.passes import simplify
from iqflow.quant.prepared import PreparedProgram
from tests.networks.reference import QUANTIZERS, logits_name, model_input, run_model


def input_codes(form, frames=12, seed=0):
    """Input bytes, (frames, length, channels): noise of rising level, the two extremes and silence."""
    rng, shape = np.random.default_rng(seed), (frames, form.length, form.channels)
    spread = np.geomspace(0.08, 0.6, frames)[:, None, None] * (form.high - form.low)
    codes = np.rint(rng.normal((form.low + form.high) / 2, spread, shape))
    codes[-3:] = np.array([form.low, form.high, form.silence])[:, None, None]
    return form.saturate(codes)


def check_network(model, codes=None, *, frames=12, **options):
    """Compiles `model`, and asserts that the golden model equals it at every quantizer and in the logits."""
    compiled = compile_model(model, **options)
    program, proto = compiled.program, onnx.load_from_string(compiled.onnx)
    form, (input_name, shape) = program.input, model_input(proto)
    codes = input_codes(form, frames) if codes is None else codes
    codes = np.resize(codes, (ceil_div(len(codes), shape[0]) * shape[0], *codes.shape[1:]))

    imported = import_model(proto)
    graph = simplify(imported.graph)
    lowered = lower(graph, find_input_quantizer(graph, options.get("input_format"), imported.declared_input))
    streams = run_streams(lowered.program, codes)

    def as_in_onnx(name, values):
        return values.reshape(len(values), -1)[:, imported.layouts[name].ravel()]

    scale, zero_point = np.array(form.per_channel or [(form.scale, form.zero_point)]).T
    batches = as_in_onnx(input_name, (codes - zero_point) * scale).reshape(-1, *shape)
    runs = [run_model(proto, batch) for batch in batches]

    def expected(name):
        return np.stack([run[name] for run in runs]).reshape(len(codes), -1)

    quantized = {node.output[0] for node in proto.graph.node if node.op_type in QUANTIZERS}
    compared = quantized & set(lowered.quantized)
    # A QOperator model has no tensors of real values between its layers.
    is_qoperator = any(node.op_type.startswith("QLinear") for node in proto.graph.node)
    assert compared or is_qoperator or len(quantized & set(imported.layouts)) == 0
    for name in sorted(compared):
        value = lowered.quantized[name]
        integers = np.concatenate([streams[s.stream][:, :, s.start : s.stop] for s in value.sources], axis=2)
        reals = np.empty(integers.shape)
        for channel, curve in enumerate(value.curves):
            distinct, which = np.unique(integers[..., channel], return_inverse=True)
            reals[..., channel] = np.array([float(value_at(curve, int(x))) for x in distinct])[which]
        # Far below one step of any quantizer: all that it allows for is float64's own rounding.
        np.testing.assert_allclose(
            as_in_onnx(name, reals), expected(name), rtol=1e-12, atol=1e-13, err_msg=name
        )

    fused = run_streams(program, codes)
    np.testing.assert_array_equal(fused[-1], streams[-1])
    np.testing.assert_array_equal(PreparedProgram(program)(codes), fused[-1][:, 0], strict=True)
    for stream, limits in zip(fused, program.streams, strict=True):
        assert ((limits.low <= stream) & (stream <= limits.high)).all()
    wanted = expected(logits_name(proto))
    assert (
        np.abs(fused[-1][:, 0] * program.output_scale - wanted).max() <= 1e-4 * np.abs(wanted).max() + 1e-13
    )
    for stage, trace in zip(program.stages, program.traces, strict=True):
        for op, inputs in zip(stage.ops, trace, strict=False):
            if isinstance(op, Requantize):
                check_requantizer(op, inputs)
            for other in map(program.codes_of, op.side_inputs):
                assert other.length in (1, inputs.length)
                assert other.channels in (1, inputs.channels)
    return compiled


def check_requantizer(op, codes):
    """Asserts that the thresholds ascend, and that the scaling equals them on either side of each one."""
    assert (np.diff(op.thresholds) >= 0).all()
    if (scaling := op.scaling) is None:
        return
    edges = op.sign[:, None] * np.hstack([op.thresholds - 1, op.thresholds])
    low, high = codes.low[:, None], codes.high[:, None]
    x = np.hstack([edges, low, high]).clip(low, high)
    wanted = [
        op.base + np.searchsorted(row, s * xs, "right")
        for row, s, xs in zip(op.thresholds, op.sign, x, strict=True)
    ]
    assert (np.abs(x * scaling.gain[:, None].astype(float)) + np.abs(scaling.offset[:, None])).max() < 2.0**63
    total = x * scaling.gain[:, None] + scaling.offset[:, None]
    result = total >> scaling.shift
    if scaling.tie_bits:
        is_tie = (total >> scaling.shift - scaling.tie_bits) % (1 << scaling.tie_bits) == 0
        result = np.where(is_tie, result & ~1, result)
    np.testing.assert_array_equal(result.clip(scaling.low[:, None], scaling.high[:, None]), wanted)
