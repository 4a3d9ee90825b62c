"""Resource utilization after synthesis: the netlist's blocks summed by stage, and held against the part."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from iqflow.boards.board import Board
from iqflow.boards.flow.netlist import MONITOR_BLOCKS, SHELL
from iqflow.boards.flow.synthesis import resources_of
from iqflow.common.errors import InputError
from iqflow.hw.datasheet import Datasheet
from iqflow.hw.plan.resources import Resources

# The number of cells of each type, for each block: an instance in the core, or the whole shell.
CellsByBlock = Mapping[str, Counter[str]]

_LINK_BLOCKS = ("fifo", "packer", "sender")


def core_cells(blocks: CellsByBlock) -> Counter[str]:
    """Returns the cells of all blocks but the shell."""
    return sum((cells for block, cells in blocks.items() if block != SHELL), Counter())


def resources_by_stage(blocks: CellsByBlock, sheet: Datasheet) -> list[tuple[str, Resources]]:
    """Returns the name and resources of the input port, each stage, and the output port."""
    rows: dict[int, Counter[str]] = defaultdict(Counter)
    for block in blocks.keys() - {SHELL}:
        rows[_row_of(block, sheet)] += blocks[block]
    return [(name, resources_of(rows[row])) for row, name in enumerate(_row_names(sheet))]


def resources_by_monitor_block(blocks: CellsByBlock) -> list[tuple[str, Resources]]:
    """Returns the name and resources of each of a monitor's blocks, of which the classifier is one."""
    rows = {name: Counter[str]() for name in MONITOR_BLOCKS}
    for block in blocks.keys() - {SHELL}:
        rows[block if block in rows else "classifier"] += blocks[block]
    return [(name, resources_of(cells)) for name, cells in rows.items()]


def stages_on_path(blocks: Iterable[str], sheet: Datasheet, *, in_monitor: bool = False) -> list[str]:
    """Returns the blocks that a path passes under the names that users know, each once."""

    def title(block: str) -> str:
        if block == SHELL or block in MONITOR_BLOCKS:
            return block
        name = _row_names(sheet)[_row_of(block, sheet)]
        name = f"FIFO after {name}" if block.startswith(_LINK_BLOCKS) else name
        return f"classifier: {name}" if in_monitor else name

    return list(dict.fromkeys(map(title, blocks)))


def require_fit(board: Board, blocks: CellsByBlock) -> Resources:
    """Returns what all blocks take. Raises InputError if the board's part has less."""
    assert board.device
    used = resources_of(sum(blocks.values(), Counter()))
    if not used.fits(board.device):
        excess = " and ".join(used.excess(board.device))
        shell = f", of which the shell takes {resources_of(blocks[SHELL])}" if SHELL in blocks else ""
        raise InputError(
            f"the design does not fit {board.name}: it takes {excess}{shell}; "
            "build it again with a lower --rate, or for a larger board"
        )
    return used


def _row_names(sheet: Datasheet) -> list[str]:
    return ["(input)", *(stage.name for stage in sheet.stages), "(output)"]


def _row_of(block: str, sheet: Datasheet) -> int:
    """Returns a block's place in `_row_names`. A FIFO counts with what writes it."""
    kind = block.rstrip("0123456789")
    if kind == "framer":
        return 0
    if kind in ("logits", "registers"):
        return len(sheet.stages) + 1
    if kind == "stage":
        return int(block.removeprefix(kind)) + 1
    if kind in _LINK_BLOCKS:
        return sheet.fifos[int(block.removeprefix(kind))].stream
    raise LookupError(f"the netlist's block {block!r} belongs to no stage")
