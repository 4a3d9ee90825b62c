"""Edits of an ECP5 netlist for speed and size. None changes what a cycle does."""

import copy
from collections import Counter, defaultdict

from iqflow.boards.flow.netlist import MONITOR_BLOCKS, SHELL, Cell, Netlist, bits_at, block_of

_SINKS_PER_COPY = 48
_MOST_CONTROLLED = 128  # Registers on one enable or reset, beyond which its wire sets the clock.
_OUTPUTS = {"TRELLIS_FF": "Q", "LUT4": "Z"}


def replicate_register(netlist: Netlist, net_name: str) -> None:
    """Gives each block its own copies of the register that drives a net, so that none has far to reach."""
    (bit,) = netlist.nets[net_name]["bits"]
    driver = next(cell for cell in netlist.cells.values() if bit in bits_at(cell, "output"))
    _replicate(netlist, driver, bit, net_name, SHELL)


def replicate_monitor_resets(netlist: Netlist) -> None:
    """Does the same for each register by which a monitor resets many of its own, as a recording ends."""
    registers = netlist.cells_of_type("TRELLIS_FF")
    resets = Counter(bit for cell in registers.values() for bit in cell["connections"].get("LSR", ()))
    for name, cell in registers.items():
        if (block := block_of(name)) not in MONITOR_BLOCKS:
            continue
        (bit,) = cell["connections"]["Q"]
        if resets[bit] > _SINKS_PER_COPY and bit not in netlist.port_bits:
            _replicate(netlist, cell, bit, "clear", block)


def replicate_controls(netlist: Netlist) -> None:
    """Does the same for each register or LUT that enables or clears a wide word, as a tap line's do.

    The original keeps its other loads, so that the loop which makes the control can stay in one place.
    """
    loads = defaultdict(list)
    for name, cell in netlist.cells_of_type("TRELLIS_FF").items():
        for pin in "CE", "LSR":
            for bit in cell["connections"].get(pin, ()):
                loads[bit].append((name, cell))
    for name, cell in list(netlist.cells.items()):
        if cell["type"] in _OUTPUTS and (block := block_of(name) or SHELL).startswith(
            ("stage", "fifo", "packer")
        ):
            (bit,) = cell["connections"][_OUTPUTS[cell["type"]]]
            if len(loads[bit]) > _MOST_CONTROLLED:
                _replicate(netlist, cell, bit, "control", block, dict(loads[bit]))


def replicate_selects(netlist: Netlist) -> None:
    """Does the same for each register of a stage that steers a wide word's multiplexers.

    Yosys numbers a word's bits in turn, so LUTs that are grouped by their other inputs lie close.
    """
    readers = _readers(netlist.cells_of_type("LUT4"))
    wide = {bit for bit, loads in readers.items() if len(loads) > _MOST_CONTROLLED}

    def place(load: tuple[str, Cell]) -> int:
        return min(set(bits_at(load[1], "input")) - wide, default=0)

    for name, cell in netlist.cells_of_type("TRELLIS_FF").items():
        (bit,), block = cell["connections"]["Q"], block_of(name) or SHELL
        if bit in wide and block.startswith("stage"):
            loads = dict(sorted(readers[bit].items(), key=place))
            _replicate(netlist, cell, bit, "select", block, loads)
            wide |= {it for load in loads.values() for it in bits_at(load, "input") if it not in readers}


def replicate_handshakes(netlist: Netlist) -> None:
    """Gives each block its own copy of a LUT that several read, as both ends of a FIFO's handshake do.

    A wide FIFO and its reader can lie far apart. With one LUT between them, a signal would go there and back.
    """
    readers = _readers(netlist.cells)
    for name, cell in netlist.cells_of_type("LUT4").items():
        (bit,), own = cell["connections"]["Z"], block_of(name)
        loads = readers[bit]
        blocks = {block_of(load) for load in loads}
        is_handshake = own in blocks and any(str(block).startswith("fifo") for block in blocks)
        if is_handshake and len(loads) <= _SINKS_PER_COPY:
            for block in sorted(filter(None, blocks - {own})):
                theirs = {load: each for load, each in loads.items() if block_of(load) == block}
                _replicate(netlist, cell, bit, "handshake", block, theirs)


def _readers(cells: dict[str, Cell]) -> dict[int, dict[str, Cell]]:
    """Returns, for each bit, those of the cells that read it, by name."""
    readers: dict[int, dict[str, Cell]] = defaultdict(dict)
    for name, cell in cells.items():
        for bit in bits_at(cell, "input"):
            readers[bit][name] = cell
    return readers


def _replicate(
    netlist: Netlist, driver: Cell, bit: int, net_name: str, owner: str, loads: dict[str, Cell] | None = None
) -> None:
    if driver["type"] not in _OUTPUTS:
        return
    sinks = defaultdict(list)
    for name, cell in (loads or netlist.cells).items():
        if bit in bits_at(cell, "input"):
            sinks[block_of(name)].append(cell)
    for block, group in sinks.items():
        for start in range(0, len(group), _SINKS_PER_COPY):
            new = netlist.new_net(f"{net_name}_{block}")
            netlist.cells[f"{owner}/copy_{new}"] = twin = copy.deepcopy(driver)
            twin["connections"][_OUTPUTS[driver["type"]]] = [new]
            for cell in group[start : start + _SINKS_PER_COPY]:
                for bits in cell["connections"].values():
                    bits[:] = [new if each == bit else each for each in bits]


def use_normal_write_mode(netlist: Netlist) -> None:
    """Puts every block RAM port that does not both read and write into the write mode NORMAL.

    The mode only decides what a port's own output shows while it writes. Yosys picks READBEFOREWRITE,
    which lowers the block's highest clock by a quarter.
    """
    read = _nets_read(netlist)
    for ram in netlist.cells_of_type("DP16KD").values():
        pins = ram["connections"]
        for port in "AB":
            writes = pins.get(f"WE{port}", ["0"]) != ["0"]
            reads = any(read.intersection(bits) for pin, bits in pins.items() if pin.startswith(f"DO{port}"))
            if not (reads and writes):
                ram["parameters"][f"WRITEMODE_{port}"] = "NORMAL"


def open_carry_ends(netlist: Netlist) -> None:
    """Disconnects the ends of carry chains that serve no purpose, as each costs nextpnr two logic cells."""
    read = _nets_read(netlist)
    for cell in netlist.cells_of_type("CCU2C").values():
        ports = cell["connections"]
        if read.isdisjoint(ports["COUT"]):
            ports["COUT"] = ["x"]
        # With D high, the first half passes a carry on only where the upper half of its table has a one.
        passes_carry = ports["D0"] != ["1"] or int(cell["parameters"]["INIT0"], 2) >> 8
        if not passes_carry and read.isdisjoint(ports.get("S0", [])) and ports["CIN"] in (["0"], ["1"]):
            ports["CIN"] = ["x"]


def absorb_output_registers(netlist: Netlist) -> None:
    """Moves the registers behind block RAMs into them, which saves 4.8 ns. Yosys never does."""
    cells, readers = netlist.cells, defaultdict(list)
    for name, cell in cells.items():
        for bit in bits_at(cell, "input"):
            readers[bit].append(name)
    for ram in netlist.cells_of_type("DP16KD").values():
        ports = ram["connections"]
        outputs = {
            port: bits[0] for port, bits in ports.items() if port.startswith("DO") and readers[bits[0]]
        }
        # In the widest mode, both ports' outputs are those of the read port, B.
        is_wide = int(ram["parameters"]["DATA_WIDTH_B"], 2) == 36
        sides = {"B" if is_wide else port[2] for port in outputs}
        if len(sides) != 1 or ports[f"CE{(side := sides.pop())}"] != ["1"]:
            continue
        behind = [readers[bit] for bit in outputs.values()]
        if all(len(names) == 1 and _is_plain(cells[names[0]], ports[f"CLK{side}"]) for names in behind):
            for port, bit in outputs.items():
                ports[port] = cells.pop(readers[bit][0])["connections"]["Q"]
            for each in "AB" if is_wide else side:
                ram["parameters"][f"REGMODE_{each}"], ports[f"OCE{each}"] = "OUTREG", ["1"]


def _nets_read(netlist: Netlist) -> set[int]:
    return {bit for cell in netlist.cells.values() for bit in bits_at(cell, "input")} | netlist.port_bits


def _is_plain(cell: Cell, clock: list[int]) -> bool:
    """Tells whether `cell` is a register on `clock` with no enable and no reset."""
    pins = cell["connections"]
    return cell["type"] == "TRELLIS_FF" and pins["CLK"] == clock and pins["LSR"] == ["0"] and "CE" not in pins
