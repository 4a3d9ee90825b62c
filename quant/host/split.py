"""Gives the hardware the longest run of layers that it can take, and the host the rest."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from iqflow.common.errors import InputError
from iqflow.quant.driver import Compiled, compile_file
from iqflow.quant.host.cuts import (
    CutPoint,
    find_cuts,
    infer_values,
    known_shapes,
    part,
    pruned_and_named,
    state_threshold_layouts,
)
from iqflow.quant.host.standard_onnx import (
    NodeWriter,
    custom_nodes,
    serialize_for_host,
    with_standard_quantizers,
)
from iqflow.quant.importer.call import MALFORMED
from iqflow.quant.importer.decisions import find_ending
from iqflow.quant.importer.expansion import expanded
from iqflow.quant.importer.files import ModelFile, load_model, producers_of
from iqflow.quant.importer.reader import declared_type, import_model
from iqflow.quant.program import InputFormat
from iqflow.quant.refusal import ConstantOutputError, NoInputQuantizerError, RefusalError
from iqflow.quant.rounding import Rounding

CODES, LOGITS = "iqflow_codes", "iqflow_logits"
_LAYERS = "Conv", "Gemm", "MatMul"
_ENTRY_QUANTIZERS = "Quant", "IntQuant", "BipolarQuant", "QuantizeLinear", "MultiThreshold"
_MOST_ATTEMPTS = 24


@dataclass(frozen=True, eq=False)
class Split:
    """Holds the core's share of a model, and the ONNX files that the host runs before and after it."""

    core: Compiled
    head: bytes | None  # From the model's input to the core's input bytes, (batch, length, channels).
    tail: bytes | None  # From the core's logits, (batch, outputs), to the model's outputs.


def split_for_host(
    model: Path | bytes,
    *,
    classes: Sequence[str] | None = None,
    input_format: str | None = None,
    length: int | None = None,
) -> Split:
    """Returns the model split between host and core. One that compiles whole gets neither head nor tail."""
    file = load_model(model, length)
    try:
        return Split(compile_file(file, classes, input_format), None, None)
    except ConstantOutputError:
        raise
    except InputError as error:
        return _split(file, error, classes, input_format)


def split_advice(
    file: ModelFile, refusal: InputError, classes: Sequence[str] | None, input_format: str | None
) -> str:
    """Returns what `--split-host` would make of a model that got `refusal`, or "" if it would fail."""
    try:
        split = _split(file, refusal, classes, input_format)
    except InputError:
        return ""
    if custom_nodes(split.head, split.tail):
        return ""
    inside, total = (
        sum(node.op_type in _LAYERS for node in each.graph.node)
        for each in (onnx.load_from_string(split.core.onnx), pruned_and_named(expanded(file.proto)))
    )
    return (
        "`iqflow build --split-host` leaves part of the model to the host, and keeps "
        f"{inside} of {total} convolution and dense layers in hardware"
    )


def _split(
    file: ModelFile, refusal: InputError, classes: Sequence[str] | None, input_format: str | None
) -> Split:
    """Tries the longest run between cut points, and after each refusal the longest that avoids its nodes."""
    faults = refusal.faults if isinstance(refusal, RefusalError) else ()
    if any(fault.is_damage for fault in faults):
        raise refusal
    producers_of(file.proto.graph)
    whole = pruned_and_named(expanded(file.proto))
    try:
        values = infer_values(whole)
        shapes = known_shapes(whole.graph, values)
        state_threshold_layouts(whole.graph, shapes)
        cuts = find_cuts(whole, values)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, *MALFORMED) as error:
        raise refusal from error
    if min(cuts[0].shape, default=0) < 1:  # Its frames have no fixed size, which no split can mend.
        raise refusal
    own_logits, decisions = _own_ending(whole)
    refused = decisions & {fault.node for fault in faults}
    starts = {cut for cut in cuts if input_format is not None or _is_quantized(cut, whole.graph)}
    for _ in range(_MOST_ATTEMPTS):
        if not (run := _longest_run(cuts, refused, starts)):
            break
        end = cuts[cuts.index(run[-1]) + 1]
        core = part(whole, run[0].value, [end.value])
        logits = find_ending(core.graph, producers_of(core.graph)).logits
        has_head, has_tail = run[0] is not cuts[0], logits != own_logits or bool(decisions & refused)
        if has_tail and logits != end.name:  # The compiler would drop it as a final decision.
            refused.add(run[-1].after[-1].name)
            continue
        dropped = {"classes"} if has_tail else set()
        dropped |= {"input_rms"} if has_head else set()
        core.metadata_props.extend(entry for entry in whole.metadata_props if entry.key not in dropped)
        try:
            compiled = compile_file(
                load_model(core.SerializeToString()), None if has_tail else classes, input_format
            )
        except RefusalError as error:
            refused |= {fault.node for fault in error.faults} - refused - {""} or {run[-1].after[-1].name}
            continue
        except ConstantOutputError:
            raise
        except InputError as error:  # It is about one of the two ends.
            refusal = error if not (has_head or has_tail) else refusal
            is_at_end = has_tail and not isinstance(error, NoInputQuantizerError)
            refused.add(run[-1].after[-1].name if is_at_end else run[0].after[0].name)
            continue
        head = _head(whole, shapes, cuts[0], run[0], compiled) if has_head else None
        tail = _tail(whole, shapes, end, compiled, classes) if has_tail else None
        notes = [f"the host runs all ahead of {run[0].name!r}"] if head else []
        notes += [f"the host runs all after {logits!r}"] if tail else []
        notes += [f"the host needs an operator of your own for {each}" for each in custom_nodes(head, tail)]
        return Split(replace(compiled, notes=(*file.notes, *notes, *compiled.notes)), head, tail)
    raise InputError(
        "no run of layers between two single tensors can go into hardware; one must begin with a quantizer "
        f"of up to 16 bits, and have quantized weights. For the whole model, {refusal}"
    )


def _own_ending(model: onnx.ModelProto) -> tuple[str | None, set[str]]:
    """Returns the whole model's logits, and the names of the nodes after them."""
    try:
        ending = find_ending(model.graph, producers_of(model.graph))
    except InputError:  # It has several outputs, which only a tail can give.
        return None, set()
    return ending.logits, {model.graph.node[index].name for index in ending.dropped}


def _is_quantized(cut: CutPoint, graph: onnx.GraphProto) -> bool:
    """Returns whether a core can start at `cut`: a quantizer reads it, or it is an input of integers."""
    is_integer_input = any(each.name == cut.name for each in graph.input) and declared_type(graph, cut.value)
    return bool(is_integer_input) or any(node.op_type in _ENTRY_QUANTIZERS for node in cut.after[:1])


def _longest_run(cuts: list[CutPoint], refused: set[str], starts: set[CutPoint]) -> list[CutPoint]:
    def is_able(cut: CutPoint) -> bool:
        leads_on = cut is not cuts[-1]
        return leads_on and all(node.name not in refused for node in cut.after)

    def layers(run: list[CutPoint]) -> int:
        return sum(node.op_type in _LAYERS for cut in run for node in cut.after)

    runs = [list(run) for able, run in groupby(cuts, is_able) if able]
    runs = [run[next((n for n, cut in enumerate(run) if cut in starts), len(run)) :] for run in runs]
    return max(filter(layers, runs), key=layers, default=[])


def _head(
    whole: onnx.ModelProto,
    shapes: Mapping[str, tuple[int, ...]],
    source: CutPoint,
    start: CutPoint,
    core: Compiled,
) -> bytes:
    head, writer = (
        with_standard_quantizers(part(whole, source.value, [start.value]), shapes),
        NodeWriter("iqflow_head"),
    )
    format = core.program.input
    order = np.argsort(import_model(onnx.load_from_string(core.onnx)).layouts[start.name], axis=None)
    x = writer.node("Reshape", start.name, writer.constant([-1, order.size], np.int64))
    x = writer.node(
        "Gather", x, writer.constant(order.reshape(format.length, format.channels), np.int64), axis=1
    )
    x = _input_codes(writer, x, format)
    kind = helper.np_dtype_to_tensor_dtype(format.dtype)
    writer.node("Cast", x, out=CODES, to=kind)
    head.graph.node.extend(writer.nodes)
    shape = [source.shape[0], format.length, format.channels]
    head.graph.output[0].CopyFrom(helper.make_tensor_value_info(CODES, kind, shape))
    head.metadata_props.extend(entry for entry in whole.metadata_props if entry.key == "input_rms")
    return serialize_for_host(head)


def _input_codes(writer: NodeWriter, x: str, format: InputFormat) -> str:
    scale, zero_point = format.scales_and_zero_points
    if format.thresholds:
        x = writer.node("Mul", x, writer.constant(np.sign(scale)))
        count = writer.count(x, 3, 2, writer.constant(format.thresholds), len(format.thresholds[0]))
        return writer.node("Add", writer.node("Mul", count, 2) if format.bipolar else count, format.low)
    x = writer.node("Add", writer.node("Div", x, writer.constant(scale)), writer.constant(zero_point))
    return writer.codes(x, format.low, format.high, Rounding.BIPOLAR if format.bipolar else format.rounding)


def _tail(
    whole: onnx.ModelProto,
    shapes: Mapping[str, tuple[int, ...]],
    end: CutPoint,
    core: Compiled,
    classes: Sequence[str] | None,
) -> bytes:
    tail, writer = (
        with_standard_quantizers(part(whole, end.value, list(whole.graph.output)), shapes),
        NodeWriter("iqflow_tail"),
    )
    # In float64, so that a logit of more than 24 bits is rounded only once.
    x = writer.node("Cast", LOGITS, to=TensorProto.DOUBLE)
    x = writer.node("Mul", x, writer.constant(core.program.output_scale, np.float64))
    x = writer.node("Cast", x, to=TensorProto.FLOAT)
    writer.node("Reshape", x, writer.constant(end.shape, np.int64), out=end.name)
    for index, node in enumerate(writer.nodes):
        tail.graph.node.insert(index, node)
    shape = [end.shape[0], len(core.program.classes)]
    tail.graph.input[0].CopyFrom(helper.make_tensor_value_info(LOGITS, TensorProto.INT32, shape))
    tail.metadata_props.extend(entry for entry in whole.metadata_props if entry.key == "classes")
    if classes:
        helper.set_model_props(tail, {"classes": json.dumps(list(classes))})
    return serialize_for_host(tail)
