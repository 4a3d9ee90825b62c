"""Reading with clear errors, and writing so that a file is either whole or as it was."""

import json
import os
import secrets
import signal
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from iqflow.common.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path beside `path`, which takes its place if the block ends without error."""
    with _scratch_for(path) as scratch:
        yield scratch
        _sync(scratch)
        scratch.replace(path)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_bytes(path, json_bytes(content))


def json_bytes(content: Mapping[str, Any]) -> bytes:
    return (json.dumps(content, indent=2, allow_nan=False) + "\n").encode()


def write_together(folder: Path, files: Mapping[str, bytes], obsolete: Iterable[str] = ()) -> None:
    """Writes all `files` and removes the `obsolete` ones, or, on a full disk or Ctrl-C, does neither."""
    with ExitStack() as stack:
        staged = {}
        for name, content in files.items():
            staged[name] = stack.enter_context(_scratch_for(folder / name))
            staged[name].write_bytes(content)
            _sync(staged[name])
        with _uninterrupted():
            for name in obsolete:
                (folder / name).unlink(missing_ok=True)
            for name, scratch in staged.items():
                scratch.replace(folder / name)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}; check the path") from error


@contextmanager
def _scratch_for(path: Path) -> Iterator[Path]:
    scratch = path.with_name(f".{path.stem}.{secrets.token_hex(4)}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror or error}; choose a writable folder with free space"
        ) from error


def _sync(path: Path) -> None:
    with path.open("rb+") as written:
        os.fsync(written.fileno())


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Holds a Ctrl-C back until the block has ended."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    held = []
    signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if held:
        handler(*held[0])
