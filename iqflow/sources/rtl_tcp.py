"""The client of rtl_tcp, which serves an RTL-SDR's samples as unframed cu8."""

import socket
import struct

from iqflow.common.errors import InputError
from iqflow.sources.transport import POLL_SECONDS, RadioSettings, Transport, host_and_port

_DEFAULT_PORT = 1234
_GREETING_BYTES, _MAGIC = 12, b"RTL0"
_FREQUENCY, _SAMPLE_RATE, _GAIN_MODE, _GAIN = 1, 2, 3, 4
_CONNECT_SECONDS = 5
_READ_BYTES = 1 << 18
_SETTLING_BYTES = 2 << 18  # The server's buffer that was filling as it tuned, and one that was on its way.


class RtlTcp(Transport):
    """A connection to an rtl_tcp server."""

    format = "cu8"

    def __init__(self, address: str, settings: RadioSettings) -> None:
        self._address, self._is_tuned = (
            host_and_port("rtl_tcp", address, _DEFAULT_PORT),
            settings.frequency is not None,
        )
        wanted = {_SAMPLE_RATE: settings.sample_rate, _FREQUENCY: settings.frequency}
        if any(value is not None and not 1 <= value < 2**32 - 1 for value in wanted.values()):
            raise InputError(
                "rtl_tcp takes a frequency and a rate from 1 Hz to 4.2 GHz; give them as in 433.92M"
            )
        if settings.gain_db is not None:
            wanted |= {_GAIN_MODE: 1, _GAIN: round(10 * settings.gain_db) % 2**32}
        self._commands = b"".join(
            struct.pack(">BI", key, round(value)) for key, value in wanted.items() if value is not None
        )
        self._socket: socket.socket | None = None
        self._odd, self._unsettled = b"", 0

    def connect(self) -> None:
        self._socket = connection = socket.create_connection(self._address, _CONNECT_SECONDS)
        greeting = b""
        while len(greeting) < _GREETING_BYTES:
            greeting += self._read(_GREETING_BYTES - len(greeting))
        if not greeting.startswith(_MAGIC):
            raise ConnectionError("what answers there is no rtl_tcp server")
        connection.sendall(self._commands)
        connection.settimeout(POLL_SECONDS)
        self._odd, self._unsettled = b"", _SETTLING_BYTES * self._is_tuned

    def receive(self) -> bytes:
        try:
            received = self._odd + self._read(_READ_BYTES)
        except TimeoutError:
            return b""
        whole = len(received) // 2 * 2
        stale = min(whole, self._unsettled)
        self._odd, self._unsettled = received[whole:], self._unsettled - stale
        self.settling_samples += stale // 2
        return received[stale:whole]

    def close(self) -> None:
        if self._socket:
            self._socket.close()

    def _read(self, most: int) -> bytes:
        assert self._socket
        if not (received := self._socket.recv(most)):
            raise ConnectionError("the server closed the connection")
        return received
