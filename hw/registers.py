"""The register map, from which the hardware, the C header, the Python class and the manual are all made."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, Flag, auto
from typing import NamedTuple

from iqflow.quant.monitor.spec import DB, FFT_SIZE, IGNORED_BANDS, PEAK_MARGIN, THRESHOLD_BITS, MonitorSpec

PAGE_BITS = 12  # The registers lie in the first 4 KiB. A loadable core's RAMs follow.
MAGIC = int.from_bytes(b"IQFL")
VERSION = 1
CHECK_TAPS = 0x04C11DB7

# A loadable monitor's tables that follow from the model, by their first word. A bare core ignores them.
TABLES, AGC_GAINS, UNKNOWN_LOGIT, VOTE_THRESHOLDS = 0x100, 0x100, 0x110, 0x120

_BIN_BITS = (FFT_SIZE - 1).bit_length()


class Write(NamedTuple):
    """This is a word for a byte address."""

    address: int
    value: int


class Feature(Flag):
    """A feature is something that a design may have, and that brings registers of its own."""

    LOADABLE = auto()
    MONITOR = auto()

    @classmethod
    def of(cls, *, loadable: bool, monitor: bool) -> "Feature":
        """Returns a design's features."""
        return cls(cls.LOADABLE.value * loadable | cls.MONITOR.value * monitor)


class Access(Enum):
    """This says what reading and writing a register do."""

    CONSTANT = "read"
    STATUS = "read, live"
    COUNTER = "read; cleared by rst"
    SETTING = "read, write; kept through rst"
    LOADED = "read; written by a load"
    COMMAND = "write"

    @property
    def is_readable(self) -> bool:
        """Returns whether a read is answered with OKAY."""
        return self is not Access.COMMAND

    @property
    def is_writable(self) -> bool:
        """Returns whether a write can be."""
        return self in (Access.SETTING, Access.LOADED, Access.COMMAND)


class Field(NamedTuple):
    """A field is `bits` of a register, from bit `low` up."""

    name: str
    low: int
    bits: int


@dataclass(frozen=True)
class Register:
    """A register is one 32-bit word. Bits outside its fields read as zero."""

    name: str
    address: int
    access: Access
    meaning: str
    fields: tuple[Field, ...] = ()  # With none, the value takes the whole word.
    needs: Feature = Feature(0)  # noqa: RUF009
    initial: int = 0

    @property
    def mask(self) -> int:
        """Returns the bits that exist."""
        return sum((1 << field.bits) - 1 << field.low for field in self.fields) or (1 << 32) - 1


_LOADABLE, _MONITOR = Feature.LOADABLE, Feature.MONITOR
BAND_FIELDS = Field("first", 0, _BIN_BITS), Field("last", 16, _BIN_BITS), Field("enable", 31, 1)

REGISTERS = (
    Register("id", 0x00, Access.CONSTANT, f"0x{MAGIC:08X}, which spells IQFL", initial=MAGIC),
    Register(
        "features",
        0x04,
        Access.CONSTANT,
        f"what the design has, and this map's version, {VERSION}",
        (Field("loadable", 0, 1), Field("monitor", 1, 1), Field("version", 8, 8)),
    ),
    Register("model_hash_high", 0x08, Access.LOADED, "the first eight hex digits of the model's SHA-256"),
    Register("model_hash_low", 0x0C, Access.LOADED, "its next eight"),
    Register("frames_done", 0x10, Access.COUNTER, "frames whose result was given out"),
    Register(
        "frames_dropped", 0x14, Access.COUNTER, "frames whose result was withheld because a load met them"
    ),
    Register(
        "status",
        0x18,
        Access.STATUS,
        "whether a load has begun and not ended",
        (Field("loading", 0, 1),),
        _LOADABLE,
    ),
    Register("layout", 0x1C, Access.CONSTANT, "names the order of the weights in RAM", needs=_LOADABLE),
    Register("load_begin", 0x20, Access.COMMAND, "begins a load, if the value is `layout`", needs=_LOADABLE),
    Register(
        "load_end", 0x24, Access.COMMAND, "ends it, if the value is its writes' checksum", needs=_LOADABLE
    ),
    Register(
        "threshold",
        0x40,
        Access.SETTING,
        f"how far a signal's peak must stand over the noise floor, in 1/{DB} dB; {PEAK_MARGIN} at first",
        (Field("margin", 0, THRESHOLD_BITS),),
        _MONITOR,
        PEAK_MARGIN,
    ),
    Register(
        "events_lost",
        0x44,
        Access.STATUS,
        "signals and events that found no room",
        (Field("count", 0, 16),),
        _MONITOR,
    ),
    *(
        Register(
            f"ignore{band}",
            0x50 + 4 * band,
            Access.SETTING,
            f"signals within these bins are passed over; bin {FFT_SIZE // 2} of {FFT_SIZE:,} is 0 Hz",
            BAND_FIELDS,
            _MONITOR,
        )
        for band in range(IGNORED_BANDS)
    ),
)
ADDRESSES = {register.name: register.address for register in REGISTERS}


def registers_of(features: Feature) -> list[Register]:
    """Returns the registers of a design."""
    return [register for register in REGISTERS if register.needs in features]


def hash_writes(model_sha256: str) -> list[Write]:
    """Returns the two registers that name a model."""
    halves = ("model_hash_high", model_sha256[:8]), ("model_hash_low", model_sha256[8:16])
    return [Write(ADDRESSES[name], int(digits, 16)) for name, digits in halves]


def table_writes(monitor: MonitorSpec) -> list[Write]:
    """Returns the words of a monitor that follow from its model's input level and output scale."""
    tables = {
        AGC_GAINS: monitor.agc_gains.tolist(),
        UNKNOWN_LOGIT: [(monitor.unknown_logit or 0) % 2**32],
        VOTE_THRESHOLDS: monitor.vote_thresholds.tolist(),
    }
    return [Write(4 * row, word) for first, words in tables.items() for row, word in enumerate(words, first)]


def load_sequence(layout: int, model_sha256: str, words: Iterable[Write]) -> list[Write]:
    """Returns a whole load: its beginning, the words, the model's hash, and its end with the checksum."""
    writes, check = [*words, *hash_writes(model_sha256)], 0
    for address, value in writes:
        check = (check << 1 & 0xFFFFFFFF) ^ CHECK_TAPS * (check >> 31) ^ value ^ address
    return [Write(ADDRESSES["load_begin"], layout), *writes, Write(ADDRESSES["load_end"], check)]
