"""Reads a TOML file as editors save it: with any line ends, a byte order mark, or in UTF-16."""

import codecs
import re
import tomllib
from pathlib import Path
from typing import Any

from iqflow.common.errors import InputError
from iqflow.common.files import read_bytes


def read_toml(path: Path, manual: str) -> dict[str, Any]:
    """`manual` is the page that has an example of such a file."""
    content = read_bytes(path)
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Keys and the values that matter are ASCII, so a comment in another encoding need not stop a run.
    text = content.decode("utf-16" if wide else "utf-8-sig", errors="replace")
    try:
        return tomllib.loads(re.sub(r"\r+\n?", "\n", text))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}; see {manual} for an example") from error
