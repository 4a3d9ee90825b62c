"""The reader of GNU Radio's ZeroMQ PUB and PUSH sinks, with or without their tags."""

import struct
from typing import Any

from iqflow.common.errors import InputError, ToolError
from iqflow.model.formats.registry import raw_encoding
from iqflow.sources.transport import POLL_SECONDS, Transport, host_and_port

_HEADER = struct.Struct(
    "<HBQQ"
)  # A magic number, a version, the first item's index, and how many tags follow.
_START = b"\xf0\x5f\x01"
_LONGEST_MESSAGE = 1 << 28

# A serialized PMT begins with its type. Some types have a fixed length, and others hold further PMTs.
_FIXED_BYTES = {0x00: 0, 0x01: 0, 0x03: 4, 0x04: 8, 0x05: 16, 0x06: 0, 0x0B: 8, 0x0D: 8}
_SYMBOL, _PAIRS, _SEQUENCES, _UNIFORM_VECTOR = 0x02, (0x07, 0x09), (0x08, 0x0C), 0x0A
_ITEM_BYTES = (1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 8, 16)


class ZeroMq(Transport):
    """A SUB or a PULL socket. ZeroMQ itself connects again whenever the sink comes back."""

    def __init__(self, scheme: str, address: str, format: str | None, *, pulls: bool) -> None:
        try:
            import zmq
        except ImportError as error:
            raise ToolError("a ZeroMQ source needs pyzmq; run `pip install 'iqflow[zeromq]'`") from error
        self._zmq, (self._host, self._port) = zmq, host_and_port(scheme, address)
        self.format, self.can_wait = format or "cf32", pulls
        self._sample_bytes = raw_encoding(self.format).sample_bytes
        self._socket: Any = None
        self._has_tags: bool | None = None
        self._next_index: int | None = None
        self._rest = b""

    def connect(self) -> None:
        zmq, is_ipv6 = self._zmq, ":" in self._host
        self._socket = zmq.Context.instance().socket(zmq.PULL if self.can_wait else zmq.SUB)
        self._socket.setsockopt(zmq.IPV6, is_ipv6)
        self._socket.setsockopt(zmq.MAXMSGSIZE, _LONGEST_MESSAGE)
        if not self.can_wait:
            self._socket.subscribe(b"")
        try:
            self._socket.connect(f"tcp://{f'[{self._host}]' if is_ipv6 else self._host}:{self._port}")
        except zmq.ZMQError as error:
            raise ConnectionError(str(error)) from error

    def receive(self) -> bytes:
        if not self._socket.poll(1000 * POLL_SECONDS):
            return b""
        message: bytes = self._socket.recv_multipart()[-1]  # A sink with a key sends that first.
        if self._has_tags is None and message:
            self._has_tags = message.startswith(_START)
        # A sink of shorts or bytes may cut between I and Q.
        received = self._rest + (self._without_tags(message) if self._has_tags else message)
        whole = len(received) // self._sample_bytes * self._sample_bytes
        self._rest = received[whole:]
        return received[:whole]

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close(linger=0)

    def _without_tags(self, message: bytes) -> bytes:
        """Returns a message's samples, and counts those that its index shows to be missing."""
        try:
            *_, index, tags = _HEADER.unpack_from(message)
            start = _HEADER.size
            for _ in range(tags):  # Each is an offset, and then a key, a value and its source.
                start = _skip(message, start + 8, 3)
            if start > len(message) or not message.startswith(_START):
                raise ValueError
        except (struct.error, LookupError, ValueError):
            raise InputError(
                "a ZeroMQ message has tags that cannot be read, or none after earlier ones had; "
                "turn the sink's Pass Tags off, and start again"
            ) from None
        if self._next_index is not None:
            self.lost_samples += max(index - self._next_index, 0)
        # Only complex items are known to be one sample each.
        self._next_index = (
            index + (len(message) - start) // self._sample_bytes if self.format == "cf32" else None
        )
        return message[start:]


def _skip(message: bytes, at: int, count: int) -> int:
    """Returns where `count` serialized PMTs that begin `at` end."""
    while count:
        kind, at, count = message[at], at + 1, count - 1
        if kind == _SYMBOL:
            at += 2 + struct.unpack_from(">H", message, at)[0]
        elif kind in _PAIRS:
            count += 2
        elif kind in _SEQUENCES:
            at, count = at + 4, count + struct.unpack_from(">I", message, at)[0]
        elif kind == _UNIFORM_VECTOR:
            item, length, padding = struct.unpack_from(">BIB", message, at)
            at += 6 + padding + length * _ITEM_BYTES[item]
        else:
            at += _FIXED_BYTES[kind]
    return at
