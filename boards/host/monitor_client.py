"""A board with a monitor's bitstream, as Python sees it."""

import time
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from iqflow.boards.host.client import Client
from iqflow.boards.host.port import LinkError
from iqflow.boards.protocol import MOST_SAMPLES, SAMPLE_BYTES, MonitorInput, MonitorStatus, PacketKind
from iqflow.common.errors import InputError
from iqflow.common.progress import log
from iqflow.quant.monitor.spec import RECORD_WORDS, SAMPLE_BITS, Event

_PAUSE_SECONDS = 0.002  # After a reply with no record. The board has room for 150.


class MonitorClient:
    """The requests that a board's monitor serves. `dropped` counts the radio's samples that it missed."""

    def __init__(self, board: Client) -> None:
        if not board.identity.is_monitor:
            raise InputError(
                f"the board on {board.port.name} has a classifier loaded, but no monitor; "
                "run `iqflow synth` and `iqflow program` on a folder that was built with --monitor"
            )
        self.port, self.identity, self.dropped = board.port, board.identity, 0
        self.registers = board.registers
        self._source, self._has_samples = MonitorInput.NONE, False

    def play(self, pieces: Iterable[NDArray[np.int16]]) -> Iterator[Event]:
        """Resets the monitor and sends it a recording, in pieces of (samples, 2) 16-bit codes.

        Yields the events as they come, and last the record of length 0.
        """
        self._start(PacketKind.START_HOST, MonitorInput.HOST)
        held, most = b"", MOST_SAMPLES * SAMPLE_BYTES
        for piece in pieces:
            packed = held + _packed(piece)
            packed, held = packed[:-SAMPLE_BYTES], packed[-SAMPLE_BYTES:]  # It may turn out to be the last.
            for at in range(0, len(packed), most):
                yield from self._exchange(PacketKind.SAMPLES, packed[at : at + most])
        if not held:
            raise InputError("a recording for a monitor needs at least one sample")
        yield from (events := self._exchange(PacketKind.LAST_SAMPLES, held))
        deadline = time.monotonic() + self.port.timeout
        while not events or events[-1].length:
            yield from (events := self._poll())
            if events:
                deadline = time.monotonic() + self.port.timeout
            elif time.monotonic() > deadline:
                raise LinkError(
                    f"the monitor on {self.port.name} never closed the recording; "
                    "load its bitstream again, or one made with a lower --max-clock"
                )

    def listen(self) -> Iterator[Event]:
        """Resets the monitor, connects it to the board's radio, and yields its events without end."""
        if not self.identity.radio_bits:
            raise InputError(
                f"the board on {self.port.name} has no radio input; list its pins under [pins.radio] in a "
                "board file, and build the monitor for that"
            )
        self._start(PacketKind.START_RADIO, MonitorInput.RADIO)
        deadline = time.monotonic() + self.port.timeout
        while True:
            yield from self._poll()
            if not self._has_samples and time.monotonic() > deadline:
                raise LinkError(
                    f"the board on {self.port.name} answers, but no sample comes from its radio; "
                    "check the radio's clock and its valid pin"
                )

    def _start(self, kind: PacketKind, source: MonitorInput) -> None:
        self.port.ask(kind, b"", 0)
        self._source, self.dropped = source, 0

    def _poll(self) -> list[Event]:
        if not (events := self._exchange(PacketKind.EVENTS, b"")):
            time.sleep(_PAUSE_SECONDS)
        return events

    def _exchange(self, kind: PacketKind, samples: bytes) -> list[Event]:
        reply = self.port.ask(kind, samples, MonitorStatus.LAYOUT.size, record_bytes=4 * RECORD_WORDS)
        status = MonitorStatus.unpack(reply)
        if status.source != self._source:
            raise LinkError(f"the board on {self.port.name} was reset; check its power, and start again")
        if self._source == MonitorInput.RADIO:
            if status.dropped and not self.dropped:
                log.warning("the radio is faster than the monitor, so samples are dropped; slow it down")
            self.dropped += (status.dropped - self.dropped) % 2**32
            self._has_samples = status.has_samples
        records = np.frombuffer(reply[: -MonitorStatus.LAYOUT.size], "<u4").reshape(-1, RECORD_WORDS)
        return [Event.of(tuple(words)) for words in records.tolist()]


def _packed(samples: NDArray[np.int16]) -> bytes:
    """Returns the top bits of each sample's I and Q, as they go over the link."""
    i, q = (samples.astype(np.uint16).T >> 16 - SAMPLE_BITS).astype(np.uint32)
    words = np.asarray(i | q << SAMPLE_BITS, "<u4")
    return words.view(np.uint8).reshape(-1, 4)[:, :SAMPLE_BYTES].tobytes()
