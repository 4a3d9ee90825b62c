"""A board's registers, over the serial link."""

import struct
from collections.abc import Iterator, Sequence

from iqflow.boards.host.port import LinkError, SerialLink
from iqflow.boards.protocol import MOST_WRITES, PacketKind, RegisterReply
from iqflow.common.errors import InputError
from iqflow.hw.registers import ADDRESSES, VERSION, Feature, Write, registers_of


class BoardRegisters:
    """The registers of a board whose design has them. A register is given by its name or its address."""

    def __init__(self, port: SerialLink) -> None:
        self._port = port

    def read(self, register: str | int) -> int:
        """Returns a register's value."""
        return self._access(_address(register), [])

    def write(self, register: str | int, value: int) -> None:
        """Sets a register."""
        self._access(_address(register), [value])

    def read_all(self) -> dict[str, int]:
        """Returns every register that can be read."""
        version, features = divmod(self.read("features"), 256)
        if version != VERSION:
            raise InputError(f"the board's registers have version {version}, not {VERSION}; upgrade iqflow")
        return {
            it.name: self.read(it.address) for it in registers_of(Feature(features)) if it.access.is_readable
        }

    @property
    def model_hash(self) -> str:
        """Returns the first 16 hex digits of the SHA-256 of the model that was built in or last loaded."""
        return f"{self.read('model_hash_high'):08x}{self.read('model_hash_low'):08x}"

    def load(self, writes: Sequence[Write]) -> None:
        """Does the writes in turn, as those of `iqflow weights`."""
        for address, values in _runs(writes):
            self._access(address, values)

    def _access(self, address: int, values: list[int]) -> int:
        payload = struct.pack(f"<{1 + len(values)}I", address, *values)
        reply = RegisterReply.unpack(self._port.ask(PacketKind.REGISTERS, payload, RegisterReply.LAYOUT.size))
        if reply.refused:
            raise LinkError(
                f"the board on {self._port.name} refused to {'write' if values else 'read'} address "
                f"{address:#x}; check that its bitstream was made from this build"
            )
        return reply.value


def _address(register: str | int) -> int:
    if isinstance(register, str) and register not in ADDRESSES:
        raise InputError(f"there is no register {register!r}; choose one of: {', '.join(ADDRESSES)}")
    return ADDRESSES[register] if isinstance(register, str) else register


def _runs(writes: Sequence[Write]) -> Iterator[tuple[int, list[int]]]:
    """Yields the writes as requests: a first address, and the values for it and those after it."""
    first, values = 0, list[int]()
    for address, value in writes:
        if values and (address != first + 4 * len(values) or len(values) == MOST_WRITES):
            yield first, values
            values = []
        first = first if values else address
        values.append(value)
    if values:
        yield first, values
