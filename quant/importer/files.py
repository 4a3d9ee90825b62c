"""Loads an untrusted ONNX file, and checks that its graph is well formed."""

import graphlib
import math
import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

from iqflow.common.errors import InputError
from iqflow.common.files import read_bytes

MAX_FILE_BYTES = 256 << 20
MAX_NODES = 20_000
MAX_ELEMENTS = 1 << 24
MAX_FRAME_VALUES = 1 << 20

STANDARD_DOMAINS = "", "ai.onnx"
QONNX_DOMAIN = "qonnx.custom_op.general"
QONNX_DOMAINS = "onnx.brevitas", "finn.custom_op.general", QONNX_DOMAIN
EXPANSION_OF = "iqflow's expansion of "  # Begins the doc string of a node that `expanded` made.


@dataclass(frozen=True)
class ModelFile:
    """Holds a model, both parsed and as the bytes of a file."""

    proto: onnx.ModelProto
    content: bytes  # Self-contained: the user's own bytes, unless `notes` says what changed.
    notes: tuple[str, ...] = ()


def load_model(model: Path | bytes, length: int | None = None) -> ModelFile:
    """Returns the model with any external data inlined, and with an open frame length set to `length`.

    Raises InputError if the file is damaged or too large.
    """
    content = model if isinstance(model, bytes) else _read(model)
    _check_size(len(content))
    proto = onnx.ModelProto()
    try:
        proto.ParseFromString(content)
    except (DecodeError, RecursionError, UnicodeError) as error:
        raise _broken("it is truncated, or not an ONNX file") from error
    graph = proto.graph
    if not graph.node or not graph.output:
        raise _broken("it holds no graph")
    if len(graph.node) > MAX_NODES:
        raise InputError(f"the model has {len(graph.node):,} nodes, but at most {MAX_NODES:,} are supported")
    if not all(isinstance(text, str) for text in _texts(proto)):
        raise _broken("a name in it is not UTF-8")
    tensors = list(_tensors(graph))
    for tensor in tensors:
        if min(tensor.dims, default=0) < 0 or math.prod(tensor.dims) > MAX_ELEMENTS:
            raise InputError(
                f"tensor {tensor.name!r} has shape {list(tensor.dims)}, but at most {MAX_ELEMENTS:,} values "
                "are supported, as all weights stay on the chip; use a smaller layer"
            )
    external = [tensor for tensor in tensors if tensor.data_location == onnx.TensorProto.EXTERNAL]
    total = len(content)
    for tensor in external:
        total += _inline(tensor, None if isinstance(model, bytes) else model.parent)
        _check_size(total)
    notes = ["the external data is now inside the model"] if external else []
    if length is not None and _fix_length(graph, length):
        notes.append(f"the model takes frames of any length, and is fixed at {length}")
    return ModelFile(proto, proto.SerializeToString() if notes else content, tuple(notes))


def opset_of(model: onnx.ModelProto) -> int:
    """Returns the version of the standard operators that the model uses, or 0 if it states none."""
    versions = (each.version for each in model.opset_import if each.domain in STANDARD_DOMAINS)
    return int(min(max(versions, default=0), onnx.defs.onnx_opset_version()))


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    """Returns a node's attributes, with strings decoded."""
    values = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}


def inputs_of(node: onnx.NodeProto) -> list[str]:
    """Returns the tensors that a node reads: its inputs, and those that its subgraphs take from outside."""
    names = list(node.input)
    for body in (each.g for each in node.attribute if each.HasField("g")):
        own = {each.name for each in (*body.input, *body.initializer)}
        own.update(name for inner in body.node for name in inner.output)
        names += (name for inner in body.node for name in inputs_of(inner) if name and name not in own)
    return names


def origin_of(graph: onnx.GraphProto, index: int) -> tuple[str, str]:
    """Returns the name and operator type of the user's node that node `index` is, or was expanded from."""
    node = graph.node[index]
    is_expanded = isinstance(node.doc_string, str) and node.doc_string.startswith(EXPANSION_OF)
    op_type = node.doc_string.removeprefix(EXPANSION_OF) if is_expanded else node.op_type
    return node_name(graph, index), op_type


def node_name(graph: onnx.GraphProto, index: int) -> str:
    """Returns a node's name, or one made from its type and output if it has none."""
    node = graph.node[index]
    return str(node.name or f"{node.op_type}:{node.output[0] if node.output else index}")


def producers_of(graph: onnx.GraphProto) -> dict[str, int]:
    """Returns which node writes each tensor. Refuses tensors written twice or never, and cycles."""
    given = {each.name for each in graph.input} | {each.name for each in graph.initializer} | {""}
    producers: dict[str, int] = {}
    for index, node in enumerate(graph.node):
        for name in filter(None, node.output):
            if name in producers or name in given:
                raise _broken(f"tensor {name!r} is written twice")
            producers[name] = index
    for name in [
        *(name for node in graph.node for name in inputs_of(node)),
        *(out.name for out in graph.output),
    ]:
        if name not in producers and name not in given:
            raise _broken(f"tensor {name!r} is read but never written")
    try:
        graphlib.TopologicalSorter(_dependencies(graph, producers)).prepare()
    except graphlib.CycleError as error:
        names = ", ".join(repr(node_name(graph, index)) for index in error.args[1][:-1][:8])
        raise _broken(f"its graph has a cycle through {names}") from error
    return producers


def live_nodes(graph: onnx.GraphProto, producers: dict[str, int], output: str) -> list[int]:
    """Returns the nodes that `output` depends on, each after its inputs. The rest is dead code."""
    dependencies = _dependencies(graph, producers)
    live: dict[int, list[int]] = {}
    stack = [producers[output]] if output in producers else []
    while stack:
        if (index := stack.pop()) not in live:
            live[index] = dependencies[index]
            stack += live[index]
    if all(before < index for index, needs in live.items() for before in needs):
        return sorted(live)
    return list(graphlib.TopologicalSorter(live).static_order())


def _fix_length(graph: onnx.GraphProto, length: int) -> bool:
    """Sets the input's one open axis besides the batch to `length`, and returns whether there was one."""
    if not isinstance(length, numbers.Integral) or not 1 <= int(length) <= MAX_FRAME_VALUES:
        raise InputError(
            f"the length is {length!r}; give --length a whole number from 1 to {MAX_FRAME_VALUES:,}"
        )
    stored = {tensor.name for tensor in graph.initializer}
    axes = [
        dim for each in graph.input if each.name not in stored for dim in each.type.tensor_type.shape.dim[1:]
    ]
    free = [dim for dim in axes if dim.dim_value < 1]
    if axes and not free and all(dim.dim_value != length for dim in axes):
        raise InputError(
            f"--length is {length}, but the model's frames have the fixed shape "
            f"{[dim.dim_value for dim in axes]}; leave --length out, or export the model with that length"
        )
    if len(free) != 1:
        return False
    symbol, free[0].dim_value = free[0].dim_param, int(length)
    for value in (*graph.value_info, *graph.output):
        for dim in value.type.tensor_type.shape.dim[1:]:
            if symbol and dim.dim_param == symbol:
                dim.dim_value = int(length)
    return True


def _dependencies(graph: onnx.GraphProto, producers: dict[str, int]) -> dict[int, list[int]]:
    return {i: [producers[x] for x in inputs_of(node) if x in producers] for i, node in enumerate(graph.node)}


def _broken(reason: str) -> InputError:
    return InputError(f"the model cannot be read: {reason}; export it again as QONNX")


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"the model takes {size >> 20:,} MiB, but at most {MAX_FILE_BYTES >> 20} MiB are supported, "
            "as all weights stay on the chip; use a smaller network"
        )


def _read(path: Path) -> bytes:
    try:
        if path.is_file():
            _check_size(path.stat().st_size)
        elif path.exists():
            raise InputError(f"{path} is not a file; give the path of a QONNX file")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error
    return read_bytes(path)


def _tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            yield from [attribute.t] if attribute.HasField("t") else _tensors(attribute.g)


def _texts(proto: onnx.ModelProto) -> Iterator[object]:
    """Yields every string of the model. Protobuf hands out bytes for one that does not decode."""
    graph = proto.graph
    entries = [*proto.metadata_props, *(entry for each in _tensors(graph) for entry in each.external_data)]
    for annotation in graph.quantization_annotation:
        entries += annotation.quant_parameter_tensor_names
    yield from (text for entry in entries for text in (entry.key, entry.value))
    yield from (each.name for each in (*graph.input, *graph.output))
    for node in graph.node:
        yield from (node.name, node.op_type, node.domain, *node.input, *node.output)
        yield from (attribute.name for attribute in node.attribute)


def _inline(tensor: onnx.TensorProto, folder: Path | None) -> int:
    """Moves a tensor's external data into it, and returns the number of bytes."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    where = f"tensor {tensor.name!r} keeps its data in {entries.get('location', '')!r}"
    if folder is None:
        raise InputError(f"{where}, which needs the model's folder; pass the model as a path")
    try:
        path = (folder / entries.get("location", "")).resolve()
        if not path.is_relative_to(folder.resolve()):
            raise InputError(f"{where}, outside the model's folder; put the data beside the model")
        if not path.is_file():
            raise InputError(f"{where}, which is missing; copy it beside the model")
        offset, size = int(entries.get("offset", 0)), path.stat().st_size
        length = int(entries.get("length", size - offset))
        if min(offset, length) < 0 or offset + length > size:
            raise InputError(f"{where}, which is too short; export the model again")
        _check_size(length)
        with path.open("rb") as file:
            file.seek(offset)
            tensor.raw_data = file.read(length)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"{where}, which cannot be read ({error}); export the model again") from error
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")
    return length
