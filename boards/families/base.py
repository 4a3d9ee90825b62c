"""What a family's module must provide. `registry` lists the modules."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from amaranth import Module, Signal, Value

from iqflow.boards.flow.netlist import Netlist
from iqflow.boards.flow.timing import CellLimit, TimingPath
from iqflow.boards.pins import TopPort
from iqflow.hw.family import Family
from iqflow.hw.plan.resources import Resources


@dataclass(frozen=True)
class Part:
    """An FPGA, as far as its part number tells."""

    family: Family
    resources: Resources
    nextpnr_flags: tuple[str, ...] = ()  # Empty where no open tool routes the part.


@dataclass(frozen=True, order=True)
class Pll:
    """One setting of a PLL: the clock that it makes, and the parameters of the family's cell."""

    mhz: float
    parameters: tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class CellModels:
    """Where netlist simulation finds the behaviour of a family's cells."""

    yosys_file: str  # Within Yosys's own data folder.
    own_file: str | None = None  # In sim/netlist/cells.
    own_cells: tuple[str, ...] = ()  # Those that Yosys declares but gives no behaviour.


class PnrBackend(ABC):
    """A family's open back end: nextpnr, the bitstream packer, the PLL and the limits of its timing.

    Where a method takes `part`, that is a whole part number which the family's `find_part` knows.
    """

    nextpnr: str  # The program. With "yowasp-" before it, also the package that has it and the packer.
    packer: str
    bitstream: str  # The file's name in a build folder.
    routed_design: tuple[str, str]  # nextpnr's flag and file for what `write_bitstream` reads.
    timing_outputs: tuple[tuple[str, str], ...] = ()  # Its flags and files for `underestimated_path`.
    oscillator_mhz: tuple[float, float]  # The range of the PLL's input.
    jitter_margin: float  # The share of a clock's period that is left of its shortest cycle.
    shell_share: Resources  # What is set aside for the shell, with frames of up to 1,024 samples.
    routable: tuple[float, float] = 1, 1  # The shares of the LUTs and flip-flops up to which a core routes.
    crowded: float = 1  # The share of either beyond which resets are built in logic. See `run_yosys`.
    most_pinned_bytes: int  # A bare core with a wider input is routed with its ports left open.

    @abstractmethod
    def pll_settings(self, compared_mhz: float, divider: int) -> Iterator[Pll]:
        """Yields every legal setting whose input `divider` gives the phase detector `compared_mhz`."""

    @abstractmethod
    def add_pll(self, m: Module, pll: Pll, oscillator: Value, clock: Signal, locked: Signal) -> Value:
        """Adds the PLL that drives `clock` to `m`, and returns the oscillator as logic may use it."""

    @abstractmethod
    def pin_constraints(self, ports: list[TopPort], io_standard: str) -> str:
        """Returns the constraints that put `ports` on their pins."""

    @abstractmethod
    def edit_netlist(self, netlist: Netlist, device: Resources, core_reset: str | None) -> None:
        """Readies Yosys's netlist for nextpnr. `core_reset` names that net, if there is a shell."""

    @abstractmethod
    def cell_limits(self, netlist: Netlist, part: str) -> Iterator[tuple[int | str, CellLimit]]:
        """Yields a clock's net and its limit for each clock pin whose limit nextpnr does not check."""

    @abstractmethod
    def write_bitstream(self, folder: Path, pll: Pll, part: str) -> None:
        """Makes `bitstream` from the `routed_design` in `folder`, with its PLL set anew to `pll`."""

    def placers(self, used: Resources) -> list[tuple[str, ...]]:
        """Returns nextpnr's flags for each placer to try. The next has its turn if one fails."""
        return [()]

    def underestimated_path(self, folder: Path) -> TimingPath | None:
        """Returns the longest of the paths that nextpnr times too short, with its true delay."""
        return None


@dataclass(frozen=True, eq=False)
class Toolchain:
    """How a family's cores are synthesized, counted, simulated, constrained and routed."""

    family: Family
    title: str
    find_part: Callable[[str], Part | None]  # Takes a part number in capitals.
    synthesis_command: str  # Yosys's script for the family.
    step_after_library: str  # The label in that script which follows the loading of the cell library.
    cells: Mapping[str, Resources]  # What each cell occupies, as Yosys makes it and as nextpnr packs it.
    cell_models: CellModels
    constraints_suffix: str
    clock_constraint: Callable[[str, float], str]  # Takes a port and its clock in MHz.
    backend: PnrBackend | None  # None where no open tool routes the family.
