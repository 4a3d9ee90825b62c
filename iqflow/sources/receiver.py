"""This reads a live receiver in a thread, so that it never waits, and connects again when it is lost."""

import math
import re
import threading
import time
from collections import deque
from dataclasses import dataclass

from iqflow.common.errors import InputError, IqflowError
from iqflow.common.progress import log
from iqflow.common.text import printable
from iqflow.common.units import parse_frequency, parse_sample_rate
from iqflow.model.formats.registry import raw_encoding
from iqflow.sources.rtl_tcp import RtlTcp
from iqflow.sources.soapy import Soapy
from iqflow.sources.transport import POLL_SECONDS, RadioSettings, Transport
from iqflow.sources.zeromq import ZeroMq

DEFAULT_PATIENCE = 10.0

_URL = re.compile(r"(?s)([a-z][a-z_+-]+)://(.*)")
_BACKLOG_BYTES = 32 << 20  # Seven seconds of an RTL-SDR. Beyond that, the oldest samples are skipped.
_STALL_SECONDS = 2
_RETRY_SECONDS = 0.5
_MOST_GAIN_DB = 200


@dataclass(frozen=True)
class ReceiverOptions:
    """What a user says about a live source. See `iqflow.monitor`."""

    frequency: str | float | None = None
    rf_gain: float | None = None
    samples: int | None = None
    patience: float | None = None

    def open(self, source: str, format: str | None, sample_rate: str | float | None) -> "Receiver | None":
        """Returns the receiver that `source` names, not yet connected, or None if it is no URL."""
        if not (url := _URL.fullmatch(source)):
            if self != ReceiverOptions():
                raise InputError(
                    "--frequency, --rf-gain, --samples and --patience are for a live receiver, "
                    "such as rtl_tcp://HOST:PORT; leave them out"
                )
            return None
        patience = DEFAULT_PATIENCE if self.patience is None else self.patience
        if not patience > 0 or (self.samples is not None and self.samples < 1):
            raise InputError("--patience and --samples must be above zero; leave them out for their defaults")
        if not abs(self.rf_gain or 0) <= _MOST_GAIN_DB:
            raise InputError(f"--rf-gain is {self.rf_gain}; give decibels, such as 30")
        settings = RadioSettings(
            None if self.frequency is None else float(parse_frequency(self.frequency, "--frequency").hertz),
            None if sample_rate is None else parse_sample_rate(sample_rate),
            self.rf_gain,
        )
        transport = _transport(url[1], url[2], settings, format)
        if format not in (None, transport.format):
            raise InputError(f"{url[1]} always gives {transport.format}; leave --format out")
        return Receiver(printable(source), transport, settings.frequency, patience, self.samples)


def _transport(scheme: str, address: str, settings: RadioSettings, format: str | None) -> Transport:
    if scheme == "rtl_tcp":
        return RtlTcp(address, settings)
    if scheme == "soapy":
        return Soapy(address, settings)
    if scheme not in ("zmq", "zmq-pull"):
        raise InputError(
            f"there is no source {scheme}://; choose rtl_tcp://HOST:PORT, zmq://HOST:PORT for a PUB sink, "
            "zmq-pull://HOST:PORT for a PUSH sink, or soapy://driver=NAME"
        )
    if settings.gain_db is not None:
        raise InputError(
            "a ZeroMQ sink takes no commands; set the gain in its flowgraph, and leave --rf-gain out"
        )
    return ZeroMq(scheme, address, format, pulls=scheme == "zmq-pull")


class Receiver:
    """The samples of a live source. They end after `patience` seconds without any, or after `most`."""

    def __init__(
        self,
        name: str,
        transport: Transport,
        frequency: float | None,
        patience: float,
        most: int | None = None,
    ) -> None:
        self.name, self.format, self.frequency = name, transport.format, frequency
        self._transport, self._patience = transport, patience
        self._sample_bytes = raw_encoding(self.format).sample_bytes
        self._wanted = math.inf if most is None else most * self._sample_bytes
        self._chunks, self._change = deque[bytes](), threading.Condition()
        self._held = self._received = self._skipped = self._stalls = self._reconnections = 0
        self._has_ended, self._thread = False, threading.Thread(target=self._run, daemon=True)
        self._failure: IqflowError | None = None

    def read(self, most: int) -> bytes:
        """Returns up to `most` further bytes, or nothing at the end. The first call connects."""
        if self._thread.ident is None:
            self._thread.start()
        with self._change:
            while not self._chunks and not self._has_ended:
                self._change.wait(POLL_SECONDS)
            if not self._chunks and self._failure:
                raise self._failure
            # Only whole samples wait, so that skipping some never swaps I and Q.
            room, parts = max(most // self._sample_bytes, 1) * self._sample_bytes, []
            while self._chunks and room:
                parts.append((chunk := self._chunks.popleft())[:room])
                self._chunks.extendleft([chunk[room:]] if len(chunk) > room else [])
                room, self._held = room - len(parts[-1]), self._held - len(parts[-1])
            self._change.notify_all()
        return b"".join(parts)

    def close(self) -> None:
        """Ends the stream, and leaves the receiver to others."""
        self._end()
        if self._thread.ident is not None:
            self._thread.join(4 * POLL_SECONDS)

    @property
    def counts(self) -> dict[str, int]:
        """Returns what came and what was missed, under the keys of a command's result."""
        return {
            "received_samples": self._received // self._sample_bytes,
            "skipped_samples": self._skipped // self._sample_bytes + self._transport.lost_samples,
            "settling_samples": self._transport.settling_samples,
            "overflows": self._transport.overflows,
            "stalls": self._stalls,
            "reconnections": self._reconnections,
        }

    @property
    def summary(self) -> str:
        """Returns a line about what was missed."""
        words = "{received_samples:,} samples, {skipped_samples:,} skipped, "
        words += "{stalls} stalls, {reconnections} reconnections"
        overflows = f", {self._transport.overflows:,} overflows" * bool(self._transport.overflows)
        return f"{self.name}: {words.format_map(self.counts)}{overflows}"

    def _run(self) -> None:
        try:
            try:
                self._transport.connect()
            except OSError as error:
                raise InputError(
                    f"cannot reach {self.name}: {error.strerror or error}; check the address, that the "
                    "receiver is running, and that no other program has it"
                ) from error
            self._follow()
            if not self._received and not self._has_ended:
                raise InputError(
                    f"no sample came from {self.name} within {self._patience:g} s; check that it is sending, "
                    "and for ZeroMQ that zmq:// faces a PUB sink and zmq-pull:// a PUSH sink"
                )
        except IqflowError as error:
            self._failure = error
        finally:
            self._transport.close()
            self._end()

    def _follow(self) -> None:
        heard, is_connected, is_stalled = time.monotonic(), True, False
        while not self._has_ended and self._received < self._wanted:
            try:
                if not is_connected:
                    self._transport.connect()
                    is_connected, self._reconnections = True, self._reconnections + 1
                if chunk := self._transport.receive():
                    self._keep(chunk[: int(min(self._wanted - self._received, len(chunk)))])
                    heard, is_stalled = time.monotonic(), False
            except OSError as error:
                if is_connected:
                    log.warning("lost %s (%s); trying it again", self.name, error.strerror or error)
                self._transport.close()
                is_connected = False
                time.sleep(_RETRY_SECONDS)
            if (silence := time.monotonic() - heard) > self._patience:
                if self._received:
                    log.warning("%s has been silent for %g s, so this is the end", self.name, self._patience)
                return
            if silence > _STALL_SECONDS and is_connected and self._received and not is_stalled:
                is_stalled, self._stalls = True, self._stalls + 1
                log.warning("%s has stalled; waiting for it", self.name)

    def _keep(self, chunk: bytes) -> None:
        with self._change:
            if self._transport.can_wait:
                self._change.wait_for(lambda: self._held <= _BACKLOG_BYTES or self._has_ended)
            elif self._held > _BACKLOG_BYTES and not self._skipped:
                log.warning(
                    "%s is faster than this computer, so samples are skipped; lower its rate", self.name
                )
            while self._held > _BACKLOG_BYTES:
                oldest = len(self._chunks.popleft())
                self._held, self._skipped = self._held - oldest, self._skipped + oldest
            self._chunks.append(chunk)
            self._held, self._received = self._held + len(chunk), self._received + len(chunk)
            self._change.notify_all()

    def _end(self) -> None:
        with self._change:
            self._has_ended = True
            self._change.notify_all()
