"""Gives a harness the means to write a core's registers, and so to load weights, before a run."""

from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from iqflow.hw.registers import Write
from iqflow.hw.rtl.axi_lite import axi_lite_ports


def loader_parts(address_bits: int) -> dict[str, str]:
    """Returns the harness's `loader`, which drives `is_loading`, and the further `ports` of its core."""
    if not address_bits:
        return {"loader": "  wire is_loading = 0;", "ports": ""}
    text = (resources.files(__package__) / "loader.sv").read_text().replace("ADDRESS_BITS", str(address_bits))
    return {"loader": text, "ports": "".join(f" .{name}," for name in axi_lite_ports(address_bits))}


def store_writes(folder: Path, writes: Sequence[Write]) -> None:
    """Leaves the writes where the loader of a simulator that runs in `folder` finds them."""
    (folder / "writes.txt").write_text("".join(f"{address:x} {value:x}\n" for address, value in writes))
