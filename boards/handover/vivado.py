"""A script that takes the core through Vivado, out of context."""

import re
from importlib import resources
from string import Template

from iqflow.hw.family import PORTABLE, SERIES7, ULTRASCALE

VIVADO_FAMILIES = (SERIES7, ULTRASCALE, PORTABLE)  # The others' cores hold Lattice's cells.


def vivado_script(top: str, part: str) -> str:
    text = (resources.files(__package__) / "vivado.tcl").read_text()
    return Template(text).substitute(top=top, part_pattern=_part_pattern(part))


def _part_pattern(number: str) -> str:
    """An ordering code has the speed grade before the package, and Vivado's names have it after."""
    number = number.lower()
    if found := re.fullmatch(r"(x[a-z0-9]+)-(\dl?)([a-z]+\d+)[a-z]?", number):
        device, speed, package = found.groups()
        return f"{device}*{package}-{speed.upper()}*"
    return number if re.fullmatch(r"x[a-z0-9-]+", number) else ""
