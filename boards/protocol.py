"""The serial protocol that the shell and the host share: HDLC-style framing, with a CRC-32.

docs/host.md describes it.
"""

import struct
import zlib
from dataclasses import astuple, dataclass
from enum import IntEnum
from typing import ClassVar, Self

VERSION = 1
FLAG = 0x7E  # Stands between packets and never in one, so either side finds its place again.
ESCAPE = 0x7D
ESCAPE_XOR = 0x20  # Applied to the byte after an ESCAPE.
REPLY = 0x80  # Set in a reply's kind, so that an echo cannot pass for one.
HEADER_BYTES = 3
CRC_BYTES = 4
SAMPLE_BYTES = 3  # For a monitor: 12 bits of I, and above them 12 of Q.
MOST_SAMPLES = 500  # In one request.
MOST_WRITES = 254  # To registers, in one request.
REPLY_WORDS = 256  # A monitor's reply has fewer words of records than this.


class PacketKind(IntEnum):
    """What a request asks for. Its reply has the same kind, plus `REPLY`."""

    REJECTED = 0  # Only as a reply.
    IDENTIFY = 1
    CLASSIFY = 2
    SELF_TEST = 3
    LISTEN = 4
    # A monitor serves these, and IDENTIFY.
    START_HOST = 5
    START_RADIO = 6
    SAMPLES = 7
    LAST_SAMPLES = 8
    EVENTS = 9
    REGISTERS = 10  # Served by a design that has them.


class MonitorInput(IntEnum):
    """Where a board's monitor gets its samples."""

    NONE = 0  # It has not been started since the board's reset.
    HOST = 1
    RADIO = 2


@dataclass(frozen=True)
class Packet:
    """A request or a reply."""

    kind: int
    tag: int  # A reply repeats its request's.
    payload: bytes = b""
    version: int = VERSION

    def encode(self) -> bytes:
        """Returns the bytes on the line: header, payload and CRC, byte-stuffed, between two flags."""
        body = bytes([self.version, self.kind, self.tag]) + self.payload
        body += zlib.crc32(body).to_bytes(CRC_BYTES, "little")
        for special in ESCAPE, FLAG:
            body = body.replace(bytes([special]), bytes([ESCAPE, special ^ ESCAPE_XOR]))
        return bytes([FLAG, *body, FLAG])

    @classmethod
    def decode(cls, between_flags: bytes) -> "Packet | None":
        """Returns the packet in the bytes between two flags, or None if it is damaged."""
        body = between_flags
        for special in FLAG, ESCAPE:
            body = body.replace(bytes([ESCAPE, special ^ ESCAPE_XOR]), bytes([special]))
        body, crc = body[:-CRC_BYTES], int.from_bytes(body[-CRC_BYTES:], "little")
        if len(body) < HEADER_BYTES or zlib.crc32(body) != crc:
            return None
        return cls(version=body[0], kind=body[1], tag=body[2], payload=body[HEADER_BYTES:])


@dataclass(frozen=True)
class ReplyFields:
    """The base of a reply's fixed fields, which `LAYOUT` packs in their order."""

    LAYOUT: ClassVar[struct.Struct]

    def pack(self) -> bytes:
        """Returns the fields' bytes."""
        return self.LAYOUT.pack(*astuple(self))

    @classmethod
    def unpack(cls, payload: bytes) -> Self:
        """Reads the fields from the end of `payload`, as logits or records may come before."""
        return cls(*cls.LAYOUT.unpack(payload[-cls.LAYOUT.size :]))


@dataclass(frozen=True)
class Identity(ReplyFields):
    """The reply to IDENTIFY: which model a board has loaded."""

    LAYOUT = struct.Struct("<8s8sIHB")

    model: bytes  # The start of the SHA-256 of model.onnx.
    program: bytes  # And of the integer stages, with a monitor's parameters.
    frame_bytes: int  # 0 for a monitor, which takes no frames.
    classes: int
    radio_bits: int  # 0 without a front end.

    @property
    def is_monitor(self) -> bool:
        """Returns whether the board has a spectrum monitor, and not a bare classifier."""
        return not self.frame_bytes


@dataclass(frozen=True)
class SelfTestReport(ReplyFields):
    """The reply to SELF_TEST."""

    LAYOUT = struct.Struct("<?HII")

    passed: bool
    frames: int
    cycles: int  # From reset to the last result.
    interval_cycles: int  # Between the last two results.


@dataclass(frozen=True)
class FrameStamp(ReplyFields):
    """Which of the radio's frames a result is for."""

    LAYOUT = struct.Struct("<II")

    number: int  # Of all frames at the radio's pins, from 0.
    dropped: int  # How many of those before it never reached the core.


@dataclass(frozen=True)
class MonitorStatus(ReplyFields):
    """What follows the records in a monitor's reply. All of it is since the monitor was started."""

    LAYOUT = struct.Struct("<IB?")

    dropped: int  # The radio's samples that never reached the monitor, modulo 2^32.
    source: int  # A `MonitorInput`.
    has_samples: bool  # Whether the radio has given any.


@dataclass(frozen=True)
class RegisterReply(ReplyFields):
    """The reply to REGISTERS, whose payload is an address, and any values to write from there on."""

    LAYOUT = struct.Struct("<I?")

    value: int  # What was read, if there was nothing to write.
    refused: bool  # Whether the bus answered with an error. No write follows that one.
