"""A board with an iqflow bitstream, as Python sees it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np

from iqflow.boards.board import DEFAULT_BAUD
from iqflow.boards.host.port import LinkError, SerialLink
from iqflow.boards.host.registers import BoardRegisters
from iqflow.boards.protocol import FrameStamp, Identity, PacketKind, SelfTestReport
from iqflow.common.errors import InputError
from iqflow.quant.codes import Ints

DEFAULT_TIMEOUT = 5.0

_LOGIT = np.dtype("<i4")


class Client:
    """The requests that a board serves. `identity` says what it has loaded."""

    def __init__(self, port: SerialLink) -> None:
        self.port = port
        self.identity = Identity.unpack(port.ask(PacketKind.IDENTIFY, b"", Identity.LAYOUT.size))
        self.registers = BoardRegisters(port)  # Only a design that was built with them answers.
        self._logit_bytes = self.identity.classes * _LOGIT.itemsize

    def logits(self, codes: Ints, code_bytes: int = 1) -> Ints:
        """Returns the board's logits for the input codes (frames, length, channels), a frame at a time."""
        frames = codes.reshape(len(codes), -1).astype(f"<u{code_bytes}", order="C").view(np.uint8)
        if frames.shape[1] != self.identity.frame_bytes:
            raise InputError(
                f"the board on {self.port.name} takes frames of {self.identity.frame_bytes} bytes, not "
                f"{frames.shape[1]}; give frames for its model"
            )
        replies = [self.port.ask(PacketKind.CLASSIFY, frame.tobytes(), self._logit_bytes) for frame in frames]
        return np.frombuffer(b"".join(replies), _LOGIT).astype(np.int64).reshape(len(codes), -1)

    def self_test(self) -> SelfTestReport:
        """Runs the board's self-test, and returns its report."""
        return SelfTestReport.unpack(self.port.ask(PacketKind.SELF_TEST, b"", SelfTestReport.LAYOUT.size))

    def listen(self) -> tuple[FrameStamp, Ints]:
        """Returns the stamp and the logits of the next frame that the core classifies for the radio."""
        if not self.identity.radio_bits:
            raise InputError(
                f"the board on {self.port.name} has no radio front end; "
                "run `iqflow synth --radio BITS` and load that"
            )
        try:
            reply = self.port.ask(PacketKind.LISTEN, b"", self._logit_bytes + FrameStamp.LAYOUT.size)
        except LinkError as error:
            self.port.ask(PacketKind.IDENTIFY, b"", Identity.LAYOUT.size)  # Raises if the link is down.
            raise LinkError(
                f"the board on {self.port.name} answers, but no frame comes from its radio; "
                "check the radio's clock and its valid pin"
            ) from error
        return FrameStamp.unpack(reply), np.frombuffer(reply[: self._logit_bytes], _LOGIT).astype(np.int64)


@contextmanager
def connect(name: str, baud: int = DEFAULT_BAUD, timeout: float = DEFAULT_TIMEOUT) -> Iterator[Client]:
    """Yields the board on the serial port `name`. A request may take `timeout` seconds with its retries."""
    with closing(SerialLink(name, baud, timeout)) as port:
        yield Client(port)
