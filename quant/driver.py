"""Runs the compiler's steps in order: import, passes, lowering and fusion."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import onnx

from iqflow.common.errors import InputError
from iqflow.quant.agreement import Agreement, measure_agreement
from iqflow.quant.capacity import Method
from iqflow.quant.classes import class_names
from iqflow.quant.dependence import stages_that_lose_the_signal
from iqflow.quant.explain import describe_graph, describe_stages, render
from iqflow.quant.fusion.horizontal import merge_siblings
from iqflow.quant.fusion.tables import merge_tables
from iqflow.quant.fusion.vertical import FusionGroup, fuse
from iqflow.quant.fusion.wiring import drop_copies, unpack_input
from iqflow.quant.graph import Graph
from iqflow.quant.importer.amend import ADDED_BITS, with_quantizer
from iqflow.quant.importer.files import ModelFile, origin_of
from iqflow.quant.importer.reader import Imported, import_model
from iqflow.quant.lowering.builder import Memo
from iqflow.quant.lowering.input_quantizer import find_input_quantizer
from iqflow.quant.lowering.lower import lower
from iqflow.quant.lowering.missing import MissingQuantizerError
from iqflow.quant.passes import simplify
from iqflow.quant.program import Program
from iqflow.quant.refusal import ConstantOutputError, Fault, RefusalError

_CELLS_NOTE = "each QuantLSTMCell is written out as a Scan of standard operators and Quant nodes"


@dataclass(frozen=True, eq=False)
class Compiled:
    """Holds a compiled model, with the intermediate forms that `explain` shows."""

    program: Program
    onnx: bytes  # The model that `program` equals exactly.
    notes: tuple[str, ...]
    agreement: Agreement | None  # With the user's model, if quantizers had to be added to it.
    imported: Graph
    simplified: Graph
    unfused: Program  # The same function, with one operation to a stage.
    groups: tuple[FusionGroup, ...]

    def explanation(self) -> dict[str, Any]:
        """Returns what `explain` says, ready for JSON."""
        return {
            "before": describe_graph(self.imported),
            "after": describe_graph(self.simplified),
            "stages": describe_stages(self.program, self.groups),
            "notes": list(self.notes),
            "agreement": None if self.agreement is None else asdict(self.agreement),
        }

    def explain(self) -> str:
        """Returns the graph before and after the passes, and the fused stages, as text."""
        return render(self.explanation())


def compile_file(
    file: ModelFile,
    classes: Sequence[str] | None = None,
    input_format: str | None = None,
    loadable: Method | None = None,
) -> Compiled:
    """Returns the compiled model. Raises InputError for any model that cannot be compiled whole."""
    try:
        with np.errstate(all="ignore"):
            return _compile(file, classes, input_format, loadable)
    except OverflowError as error:
        raise InputError(
            "the model's scales multiply to more than a float64 holds; check the training"
        ) from error


def _compile(
    file: ModelFile, classes: Sequence[str] | None, input_format: str | None, loadable: Method | None
) -> Compiled:
    original = import_model(file.proto, refuse_floats=True)
    metadata = {entry.key: entry.value for entry in file.proto.metadata_props}
    names = class_names(classes, metadata.get("classes"), original.graph.output.channels)
    proto, added = _with_weight_quantizers(original)
    memo: Memo = {}
    needs: list[str] = []
    while True:
        imported = import_model(proto) if added else original
        graph = simplify(imported.graph, merges_layers=not loadable)
        entry = find_input_quantizer(graph, input_format, imported.declared_input)
        try:
            lowered = lower(graph, entry, memo, loadable).program
            break
        except MissingQuantizerError as missing:
            needs.append(missing.reader.label)
            proto = _with_missing(proto, missing, needs)
            place = (
                repr(missing.tensor)
                if missing.slot is None
                else f"input {missing.slot} of {missing.tensor!r}"
            )
            added.append(f"added a {ADDED_BITS}-bit quantizer on {place}, for {missing.reader.label}")

    unfused = replace(lowered, classes=names, metadata=metadata)
    if loadable:  # Merging depends on the values, and even weights that are all zero say what is to be built.
        merged = drop_copies(unfused)
    else:
        _refuse_constant_output(lowered, proto.graph)
        merged = merge_siblings(merge_tables(unfused))
    program, groups = fuse(unpack_input(merged))
    program.check()
    agreement = measure_agreement(original.graph, graph, entry.format) if added else None
    # No runtime knows Brevitas's operator, so it could not serve as the reference.
    cells = [_CELLS_NOTE] * any(node.op_type == "QuantLSTMCell" for node in file.proto.graph.node)
    return Compiled(
        program,
        proto.SerializeToString() if added or cells else file.content,
        (*original.notes, *entry.notes, *file.notes, *cells, *added, *([str(agreement)] if added else [])),
        agreement,
        original.graph,
        graph,
        unfused,
        groups,
    )


def _refuse_constant_output(program: Program, graph: onnx.GraphProto) -> None:
    if not (stages := stages_that_lose_the_signal(program)):
        return
    types = dict(origin_of(graph, index) for index in range(len(graph.node)))
    names = dict.fromkeys(name for stage in stages for name in stage.nodes[-1:] if name in types)
    where = " and ".join(f"node {name!r} ({types[name]})" for name in names) or "the last layer"
    advice = "look there for zero weights or scales, or an activation that is always off or saturated"
    if any(types[name] == "BipolarQuant" for name in names):
        advice = (
            "a BipolarQuant after a ReLU is always 1, and Brevitas exports a 1-bit QuantReLU so; "
            "pass the live module to `iqflow.build`, or use 2 bits there"
        )
    raise ConstantOutputError(f"the values after {where} are the same for every frame; {advice}")


def _with_weight_quantizers(imported: Imported) -> tuple[onnx.ModelProto, list[str]]:
    proto, notes = imported.model, []
    for each in imported.unquantized_weights:
        if each.steps is not None:
            proto = with_quantizer(proto, each.steps, signed=True, tensor=each.layer, slot=1)
            notes.append(f"added a {ADDED_BITS}-bit quantizer on the already rounded weights of {each.label}")
    return proto, notes


def _with_missing(
    proto: onnx.ModelProto, missing: MissingQuantizerError, needs: list[str]
) -> onnx.ModelProto:
    # A node may ask once for each operand and each branch behind them, but not for ever.
    writers = [node for node in proto.graph.node if missing.tensor in node.output]
    is_again = missing.slot is None and any(node.name.startswith("iqflow_quant") for node in writers)
    if not writers or is_again or needs.count(needs[-1]) > 16:
        text = (
            f"{missing.reader.label} has no exact integer form, even with a {ADDED_BITS}-bit quantizer "
            "ahead of it; quantize its inputs and weights to fewer bits"
        )
        raise RefusalError([Fault(missing.reader.name, text)])
    return with_quantizer(
        proto, missing.scale, signed=missing.signed, tensor=missing.tensor, slot=missing.slot
    )
