"""What the usual names of capture files say about their contents."""

import re
from pathlib import Path

_EXTENSIONS = {
    "cu8": (".cu8", ".uc8", ".complex16u"),
    "cs8": (".cs8", ".sc8", ".ci8", ".complex16s"),
    "cs16": (".cs16", ".sc16", ".ci16", ".c16", ".complex32s"),
    "cf32": (".cf32", ".fc32", ".cfile", ".complex", ".complex64"),
    "npy": (".npy",),
}
_GQRX = re.compile(r"gqrx_\d{8}_\d{6}_\d+_(\d+)_fc\.raw")
_PREFIXES = {"": 1, "k": 10**3, "m": 10**6}
# A bare "433.92M" is a frequency, so megasamples count only with a unit. URH writes 2.4 as "2_4".
_RATES = (
    re.compile(r"-(\d+_\d+)([km])sps(?![a-z])"),
    re.compile(r"(?<![a-z\d.])(\d+(?:\.\d+)?)([km]?)sps(?![a-z])"),
    re.compile(r"(?<![a-z\d.])(\d+(?:\.\d+)?)(k)(?![a-z\d])"),
)


def format_in_name(path: Path) -> str | None:
    if _GQRX.fullmatch(path.name):
        return "cf32"
    return next((name for name, suffixes in _EXTENSIONS.items() if path.suffix.lower() in suffixes), None)


def format_by_alias(alias: str) -> str | None:
    """From "fc32", "cf32"."""
    return format_in_name(Path(f"capture.{alias.lstrip('.')}"))


def sample_rate_in_name(path: Path) -> float | None:
    """In samples per second; None if the name gives no rate, or several."""
    if gqrx := _GQRX.fullmatch(path.name):
        return float(gqrx[1])
    for pattern in _RATES:
        found = pattern.findall(path.stem.lower())
        rates = {round(float(number.replace("_", ".")) * _PREFIXES[prefix], 3) for number, prefix in found}
        if rates:
            return (rates.pop() or None) if len(rates) == 1 else None
    return None
