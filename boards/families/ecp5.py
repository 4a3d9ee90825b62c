"""Lattice's ECP5, with nextpnr and Project Trellis."""

import re
from collections.abc import Iterator
from pathlib import Path

from amaranth import Const, Instance, Module, Signal, Value

from iqflow.boards.families import ecp5_netlist
from iqflow.boards.families.base import CellModels, Part, Pll, PnrBackend, Toolchain
from iqflow.boards.families.ecp5_floorplan import place_multipliers
from iqflow.boards.flow.netlist import Netlist
from iqflow.boards.flow.timing import CellLimit
from iqflow.boards.pins import TopPort
from iqflow.common.errors import ToolError
from iqflow.common.tools import find_synthesis_tool, run_tool
from iqflow.hw.family import ECP5
from iqflow.hw.plan.resources import Resources

_PART_NUMBER = re.compile(
    r"(?P<device>LFE5U(?P<serdes>|M|M5G)-(?P<size>12|25|45|85)F)-(?P<grade>[678])"
    r"(?P<package>BG256|BG381|BG554|BG756|MG285|TG144)[CI]?"
)
_SIZES = {
    "12": Resources(12_144, 12_144, 28, 32),
    "25": Resources(24_288, 24_288, 28, 56),
    "45": Resources(43_848, 43_848, 72, 108),
    "85": Resources(83_640, 83_640, 156, 208),
}
_PACKAGES = {"BG": "CABGA", "MG": "CSFBGA", "TG": "TQFP"}
_CELLS = {
    **dict.fromkeys(["LUT4", "TRELLIS_COMB"], Resources(lut=1)),
    "CCU2C": Resources(lut=2),
    "TRELLIS_DPR16X4": Resources(lut=6),  # Four LUTs hold the words, and the write port blocks two more.
    "TRELLIS_FF": Resources(ff=1),
    "MULT18X18D": Resources(dsp=1),
    **dict.fromkeys(["DP16KD", "PDPW16KD"], Resources(bram=1)),
    # These lie beside LUTs that are counted already, or outside the fabric.
    **dict.fromkeys(["PFUMX", "L6MUX21", "TRELLIS_RAMW", "VLO", "VHI"], Resources()),
    **dict.fromkeys(["TRELLIS_IO", "DCCA", "EHXPLLL", "GSR"], Resources()),
}

# A block RAM's shortest clock pulse, high or low, in ps, by write mode and speed grade. These are the
# "Width" entries of DP16KD in Trellis's ECP5/timing/speed_*/cells.json, which nextpnr does not read.
_RAM_PULSE_PS = {
    "NORMAL": {"6": 2359, "7": 1967, "8": 1842},
    "WRITETHROUGH": {"6": 2341, "7": 1954, "8": 1831},
    "READBEFOREWRITE": {"6": 3235, "7": 2581, "8": 2335},
}
# Those tables have nothing for the path between a multiplier's own registers. Their delays around it add up
# to 4.2 ns at grade 6, or 237 MHz, and this ceiling keeps clear of that.
_MULTIPLIER_LIMIT = CellLimit("multiplier", 200)
_LEAST_STATIC_PLACER_LUTS = 6_000
_CONFIG = "config.txt"


def _find_part(number: str) -> Part | None:
    if not (found := _PART_NUMBER.fullmatch(number)):
        return None
    # Trellis's table for the 5G parts gives block RAM a third of grade 8's delays, which cannot be right.
    # So they are routed and timed as the LFE5UM, whose tiles are the same.
    device = f"--{'um-' if found['serdes'] else ''}{found['size']}k"
    package = _PACKAGES[found["package"][:2]] + found["package"][2:]
    return Part(ECP5, _SIZES[found["size"]], (device, "--package", package, "--speed", found["grade"]))


def _fields_of(part: str) -> re.Match[str]:
    if not (found := _PART_NUMBER.fullmatch(part.upper())):
        raise ValueError(f"{part} is not a whole ECP5 part number")
    return found


class Ecp5Backend(PnrBackend):
    """Routes with nextpnr-ecp5 and packs with ecppack."""

    nextpnr = "nextpnr-ecp5"
    packer = "ecppack"
    bitstream = "iqflow.bit"
    routed_design = "--textcfg", _CONFIG
    oscillator_mhz = 10, 400
    jitter_margin = 0.9875
    shell_share = Resources(2_400, 1_600, 0, 6)  # With the radio front end.
    routable = 0.65, 0.75
    crowded = 0.45
    most_pinned_bytes = 4  # A wider input has more wires than some packages have pins.

    def pll_settings(self, compared_mhz: float, divider: int) -> Iterator[Pll]:
        """Yields settings in which one output closes the loop and another is the clock, for steps of 1%."""
        for loop in range(1, 129):
            if 400 <= (vco_mhz := compared_mhz * loop) <= 800:
                for output in range(2, min(int(vco_mhz // 10), 128) + 1):
                    dividers = {"CLKI_DIV": divider, "CLKFB_DIV": 1, "CLKOP_DIV": loop, "CLKOS_DIV": output}
                    phases = {"CLKOP_CPHASE": loop - 1, "CLKOS_CPHASE": output - 1}  # Of 0°.
                    yield Pll(vco_mhz / output, tuple((dividers | phases).items()))

    def add_pll(self, m: Module, pll: Pll, oscillator: Value, clock: Signal, locked: Signal) -> Value:
        """Adds an EHXPLLL. Logic may share the oscillator's pin with it."""
        feedback = Signal()
        m.submodules.pll = Instance(
            "EHXPLLL",
            *(("p", name, value) for name, value in pll.parameters),
            p_FEEDBK_PATH="CLKOP",
            p_CLKOP_ENABLE="ENABLED",
            p_CLKOS_ENABLE="ENABLED",
            a_ICP_CURRENT="12",  # The loop filter, as ecppll sets it.
            a_LPF_RESISTOR="8",
            a_MFG_ENABLE_FILTEROPAMP="1",
            a_MFG_GMCREF_SEL="2",
            i_CLKI=oscillator,
            i_CLKFB=feedback,
            i_RST=Const(0),
            i_STDBY=Const(0),
            o_CLKOP=feedback,
            o_CLKOS=clock,
            o_LOCK=locked,
        )
        return oscillator

    def pin_constraints(self, ports: list[TopPort], io_standard: str) -> str:
        """Returns them as LPF."""
        return "".join(
            f'LOCATE COMP "{port.name}" SITE "{port.pin.site}";\n'
            f'IOBUF PORT "{port.name}" IO_TYPE={io_standard} PULLMODE={port.pull};\n'
            for port in ports
        )

    def edit_netlist(self, netlist: Netlist, device: Resources, core_reset: str | None) -> None:
        """Makes the edits of `ecp5_netlist`, and places the multipliers."""
        ecp5_netlist.replicate_monitor_resets(netlist)
        ecp5_netlist.replicate_handshakes(netlist)
        ecp5_netlist.replicate_controls(netlist)
        ecp5_netlist.replicate_selects(netlist)
        if core_reset:
            ecp5_netlist.replicate_register(netlist, core_reset)
            ecp5_netlist.absorb_output_registers(netlist)
        ecp5_netlist.use_normal_write_mode(netlist)
        ecp5_netlist.open_carry_ends(netlist)
        place_multipliers(netlist, device.dsp)

    def cell_limits(self, netlist: Netlist, part: str) -> Iterator[tuple[int | str, CellLimit]]:
        """Yields the limits of each block RAM's ports, by their write modes, and of each multiplier."""
        grade = _fields_of(part)["grade"]
        for cell in netlist.cells.values():
            pins = cell["connections"]
            if cell["type"] == "MULT18X18D":
                yield from ((clock, _MULTIPLIER_LIMIT) for clock in pins.get("CLK0", ()))
            elif cell["type"] in ("DP16KD", "PDPW16KD"):
                for port in "ABWR":
                    mode = cell["parameters"].get(f"WRITEMODE_{port}", "NORMAL")
                    limit = CellLimit(f"block RAM in {mode} mode", 1e6 / (2 * _RAM_PULSE_PS[mode][grade]))
                    yield from ((clock, limit) for clock in pins.get(f"CLK{port}", ()))

    def placers(self, used: Resources) -> list[tuple[str, ...]]:
        """Puts the electrostatic placer first for a large design, where it finds much shorter wires.

        It may not converge, and older versions lack it.
        """
        return [("--placer", "static"), ()] if used.lut >= _LEAST_STATIC_PLACER_LUTS else [()]

    def write_bitstream(self, folder: Path, pll: Pll, part: str) -> None:
        """Edits the dividers in Trellis's text format, and the device, whose ID code the chip checks."""
        lines = {r"\.device \S+": f".device {_fields_of(part)['device']}"}
        for name, value in pll.parameters:
            stored = value - name.endswith("_DIV")  # A divider is stored as its counter's last value.
            lines[f"word: {name} [01]{{7}}"] = f"word: {name} {stored:07b}"
        config = (folder / _CONFIG).read_text()
        for old, new in lines.items():
            config, count = re.subn(f"(?m)^{old}$", new, config)
            if count != 1:
                raise ToolError(
                    f"nextpnr's configuration has {count} places for '{new}', not one; use YoWASP's nextpnr"
                )
        (folder / _CONFIG).write_text(config)
        command = find_synthesis_tool(self.packer), "--compress", _CONFIG, self.bitstream
        run_tool(command, folder, "pack.log")


TOOLCHAIN = Toolchain(
    ECP5,
    "ECP5",
    _find_part,
    synthesis_command="synth_ecp5",
    step_after_library="coarse",
    cells=_CELLS,
    cell_models=CellModels("ecp5/cells_sim.v", "ecp5.sv", ("MULT18X18D", "DP16KD")),
    constraints_suffix="lpf",
    clock_constraint=lambda port, mhz: f'FREQUENCY PORT "{port}" {mhz:.3f} MHZ;\n',
    backend=Ecp5Backend(),
)
