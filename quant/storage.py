"""Stores a program as stages.bin: a header, a checksum, and compressed JSON followed by its arrays."""

import hashlib
import json
import math
import zlib
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any, get_args

import numpy as np

from iqflow.common.errors import InputError
from iqflow.quant import ops
from iqflow.quant.capacity import Capacity, Method
from iqflow.quant.program import InputFormat, Program, Stage
from iqflow.quant.rounding import Rounding

_MAGIC = b"iqflow program "
_HEADER = _MAGIC + b"1\n"
_DIGEST_BYTES = 32
_MAX_BYTES = 1 << 31
# These names are part of the file format, whatever the classes are called. So are the names of their fields.
_STORED_NAMES: dict[type, str] = {
    Capacity: "Capacity",
    Method: "Method",
    ops.Window: "Window",
    ops.Scaling: "Scaling",
    ops.Source: "Source",
    ops.State: "State",
    ops.CellStep: "CellStep",
    ops.Reduction: "Reduction",
    Rounding: "Rounding",
    InputFormat: "InputFormat",
    Stage: "Stage",
    Program: "Program",
} | {op: op.stored_name for op in get_args(ops.Op)}
_TYPES: dict[str, Any] = {name: kind for kind, name in _STORED_NAMES.items()}


def dump_program(program: Program) -> bytes:
    """Returns the program as bytes, the same for equal programs."""
    arrays = bytearray()
    tree = json.dumps(_encode(program, arrays), sort_keys=True).encode()
    body = zlib.compress(tree + b"\n" + arrays, level=3)
    return _HEADER + hashlib.sha256(body).digest() + body


def dump_op(op: ops.Op) -> bytes:
    """Returns one operation as bytes, the same for equal ones."""
    arrays = bytearray()
    return json.dumps(_encode(op, arrays), sort_keys=True).encode() + arrays


def load_program(content: bytes) -> Program:
    """Returns the program in `content`. Raises InputError if that is damaged or of another format."""
    if content.startswith(_MAGIC) and not content.startswith(_HEADER):
        raise InputError("the program was saved by another version of iqflow; build it again")
    digest, body = content[len(_HEADER) :][:_DIGEST_BYTES], content[len(_HEADER) + _DIGEST_BYTES :]
    try:
        if not content.startswith(_HEADER) or hashlib.sha256(body).digest() != digest:
            raise ValueError("its header or checksum is wrong")
        tree, _, arrays = zlib.decompressobj().decompress(body, _MAX_BYTES).partition(b"\n")
        program: Program = _decode(json.loads(tree), arrays)
        program.check()
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, zlib.error) as error:
        raise InputError(f"the saved program is damaged ({error}); build it again") from error
    return program


def _stored_name(value: object) -> str:
    if type(value) not in _STORED_NAMES:
        raise TypeError(f"{type(value).__name__} has no stored name, so it could not be loaded again")
    return _STORED_NAMES[type(value)]


def _encode(value: Any, arrays: bytearray) -> Any:
    if isinstance(value, np.ndarray):
        start = len(arrays)
        # Thresholds are nearly evenly spaced, so their differences compress far better than they do.
        arrays += np.diff(value.astype(np.int64).ravel(), prepend=0).astype("<i8").tobytes()
        return {"array": start, "shape": value.shape, "flags": value.dtype == np.bool_}
    if isinstance(value, Enum):
        return {"enum": _stored_name(value), "value": value.value}
    if is_dataclass(value):
        # A field that the format gained later is left out while empty, so that older readers still serve.
        kept = [
            each.name
            for each in fields(value)
            if "stored_if_set" not in each.metadata or getattr(value, each.name)
        ]
        members = {name: _encode(getattr(value, name), arrays) for name in kept}
        return {"type": _stored_name(value), "fields": members}
    if isinstance(value, dict):
        return {"mapping": value}
    if isinstance(value, tuple):
        return [_encode(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _decode(tree: Any, arrays: bytes) -> Any:
    match tree:
        case {"array": start, "shape": shape, "flags": flags}:
            values = np.frombuffer(arrays, "<i8", math.prod(shape), start).cumsum().reshape(shape)
            return values.astype(np.bool_) if flags else values
        case {"enum": name, "value": value}:
            return _TYPES[name](value)
        case {"type": name, "fields": members}:
            return _TYPES[name](**{key: _decode(member, arrays) for key, member in members.items()})
        case {"mapping": mapping}:
            return mapping
        case list():
            return tuple(_decode(item, arrays) for item in tree)
    return tree
