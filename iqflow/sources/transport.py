"""What every kind of live receiver offers."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from urllib.parse import urlsplit

from iqflow.common.errors import InputError

POLL_SECONDS = 0.25


@dataclass(frozen=True)
class RadioSettings:
    """What a receiver is to be set to. None leaves a setting as it is."""

    frequency: float | None = None  # In Hz.
    sample_rate: float | None = None
    gain_db: float | None = None


class Transport(ABC):
    """A transport is one way to reach a receiver. Its methods raise OSError when that has gone away."""

    format: str  # Of the raw samples.
    can_wait: bool = False  # Whether the sender holds its samples back for a slow reader.
    lost_samples: int = 0  # Those that the sender is known to have dropped.
    overflows: int = 0  # How often it dropped some without saying how many.
    settling_samples: int = 0  # Those passed over because they may be from before the tuning.

    @abstractmethod
    def connect(self) -> None:
        """Opens the connection and applies the settings."""

    @abstractmethod
    def receive(self) -> bytes:
        """Returns whole samples, or nothing if none come within `POLL_SECONDS`."""

    @abstractmethod
    def close(self) -> None:
        """Closes the connection, if it is open."""


def host_and_port(scheme: str, address: str, default_port: int | None = None) -> tuple[str, int]:
    """Returns the one host and port in `address`, or raises InputError."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, default_port if parts.port is None else parts.port
    except ValueError:
        host = port = None
    if not host or not port or not re.fullmatch(r"[\w.:\[\]-]+/?", address, re.ASCII):
        raise InputError(
            f"{scheme}://{address} is not a host and a port; give them as in {scheme}://127.0.0.1:1234"
        )
    return host, port
