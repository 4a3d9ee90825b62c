"""A flat netlist in Yosys's JSON, and the block of the design that each of its cells came from."""

import json
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

BLOCK_NAMES = r"(?:(?:stage|fifo|packer|sender)\d+|framer|logits|registers)"  # In the core.
# A monitor's blocks in the order of the data, and the instances in which each lies. The classifier's own
# instances are blocks too.
MONITOR_BLOCKS = {
    "sample_input": (),  # With the registers between the blocks.
    "dc_blocker": ("dc_blocker",),
    "fft": ("detector", "fft"),
    "spectrometer": ("detector", "spectrometer"),
    "noise_floor": ("detector", "noise_floor"),
    "cfar": ("detector", "cfar"),
    "tracker": ("tracker",),
    "delay_line": ("delay_line",),
    "ddc": ("ddc_bank",),
    "channel_filter": ("ddc_bank", "channel_filter"),
    "agc": ("ddc_bank", "agc"),
    "classifier": ("classifier",),
    "voter": ("voter",),
    "event_queue": ("event_queue",),
}
SHELL = "shell"
MARK = "@"

Cell = dict[str, Any]

_BLOCK_PREFIX = re.compile(rf"({BLOCK_NAMES}|{'|'.join(MONITOR_BLOCKS)}|{SHELL})/")


class Netlist:
    """A flat netlist that can be edited.

    Each cell's name begins with its block and a slash, which nextpnr then keeps in all that it reports.
    """

    def __init__(self, path: Path) -> None:
        self._design = json.loads(path.read_bytes())
        modules = self._design["modules"].values()
        self._top = next(module for module in modules if "top" in module["attributes"])
        cells = {name: cell for name, cell in self._top["cells"].items() if cell["type"] != "$scopeinfo"}
        blocks = _find_blocks(cells)
        self._top["cells"] = {
            _new_name(name, blocks[name], cell["type"], number): cell
            for number, (name, cell) in enumerate(cells.items())
        }

    @property
    def cells(self) -> dict[str, Cell]:
        """Returns the cells by name, as Yosys's JSON has them."""
        cells: dict[str, Cell] = self._top["cells"]
        return cells

    @property
    def nets(self) -> dict[str, dict[str, Any]]:
        """Returns the nets by name. Each has a list of bits, which are numbers or constants."""
        nets: dict[str, dict[str, Any]] = self._top["netnames"]
        return nets

    @property
    def port_bits(self) -> set[int]:
        """Returns the bits of the top module's ports."""
        return {bit for port in self._top["ports"].values() for bit in port["bits"]}

    def write(self, path: Path) -> None:
        """Writes it with one name to a net and no source positions, which is much quicker to read."""
        named: set[int] = set()
        nets = {}
        for name, net in sorted(self.nets.items(), key=lambda item: len(item[0])):
            if not named.issuperset(net["bits"]):
                named.update(net["bits"])
                nets[name] = {**net, "attributes": {}}
        self._top["netnames"] = nets
        for cell in self.cells.values():
            cell["attributes"].pop("src", None)
        path.write_text(json.dumps(self._design, separators=(",", ":")))

    def cells_by_block(self) -> dict[str, Counter[str]]:
        """Returns the number of cells of each type in each block."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for name, cell in self.cells.items():
            has_register = "1" in cell["parameters"].get("DFF_ENABLE", "")
            counts[block_of(name) or SHELL][cell["type"] + "_DFF" * has_register] += 1
        return dict(counts)

    def cells_of_type(self, kind: str) -> dict[str, Cell]:
        """Returns the cells of one type, by name."""
        return {name: cell for name, cell in self.cells.items() if cell["type"] == kind}

    @cached_property
    def _unused_bits(self) -> Iterator[int]:
        return count(
            1 + max(bit for net in self.nets.values() for bit in net["bits"] if isinstance(bit, int))
        )

    def new_net(self, stem: str) -> int:
        """Adds a net of one bit, and returns that bit."""
        bit = next(self._unused_bits)
        self.nets[f"{stem}_{bit}"] = {"hide_name": 0, "bits": [bit], "attributes": {}}
        return bit

    def name_net(self, name: str) -> None:
        """Takes away a net's other names, so that nextpnr reports it by this one."""
        nets, bits = self.nets, self.nets[name]["bits"]
        self._top["netnames"] = {old: net for old, net in nets.items() if old == name or net["bits"] != bits}

    def keep_only_port(self, name: str) -> None:
        """Removes the other ports. Their logic stays, and takes no pins."""
        self._top["ports"] = {name: self._top["ports"][name]}


def block_of(cell_name: str) -> str | None:
    """Returns the block that a cell's name begins with, if any."""
    found = _BLOCK_PREFIX.match(cell_name)
    return found[1] if found else None


def _new_name(name: str, block: str, kind: str, number: int) -> str:
    """Returns a short name under the block's. A multiplier keeps its path, by which it is placed."""
    if block_of(name):
        return name
    return f"{block}/{name}" if kind == "MULT18X18D" else f"{block}/{kind}_{number}"


def _find_blocks(cells: Mapping[str, Cell]) -> dict[str, str]:
    """Returns each cell's block.

    Registers, adders, RAMs and DSPs carry a mark through synthesis. LUTs do not, so a breadth-first search
    against the flow of data gives each the block of the nearest marked cell that it feeds.
    """
    blocks = {name: block for name, cell in cells.items() if (block := block_of(name) or _mark(name, cell))}
    drivers = {bit: name for name, cell in cells.items() for bit in bits_at(cell, "output")}
    for name, cell in cells.items():  # A LUT RAM's read register is made after the marking.
        if name not in blocks and "Q" in cell["connections"]:
            for source in filter(None, map(drivers.get, bits_at(cell, "input"))):
                if source in blocks and _is_ram(cells[source]):
                    blocks[name] = blocks[source]
    waiting = deque(blocks)
    while waiting:
        name = waiting.popleft()
        for bit in bits_at(cells[name], "input"):
            if (driver := drivers.get(bit)) and driver not in blocks:
                blocks[driver] = blocks[name]
                waiting.append(driver)
    rest = SHELL if SHELL in blocks.values() else "logits"
    # What is left feeds only a port, and goes with what feeds it.
    for name in [name for name in cells if name not in blocks]:
        feeding = (blocks.get(drivers.get(bit, "")) for bit in bits_at(cells[name], "input"))
        blocks[name] = next(filter(None, feeding), rest)
    return blocks


def _mark(name: str, cell: Cell) -> str | None:
    if found := re.search(rf"{MARK}(\w+)", cell["attributes"].get("src", "")):
        return found[1]
    if not _is_ram(cell):
        return None
    path = name.split(".core.", 1)[-1]  # A RAM keeps its path instead.
    if found := re.match(rf"(?:classifier\.)?({BLOCK_NAMES})\.", path):
        return found[1]
    for block, instances in reversed(MONITOR_BLOCKS.items()):
        if path.startswith(".".join(instances or [block]) + "."):
            return block
    return SHELL if name.startswith(f"{SHELL}.") else None


def _is_ram(cell: Cell) -> bool:
    return bool(re.search("RAM|DPR|16KD", cell["type"]))


def bits_at(cell: Cell, direction: str) -> Iterator[int]:
    """Yields the bits at a cell's "input" or "output" pins, without the constants."""
    for port, bits in cell["connections"].items():
        if cell.get("port_directions", {}).get(port) == direction:
            yield from (bit for bit in bits if isinstance(bit, int))
