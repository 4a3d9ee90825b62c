"""From a core and its shell to a bitstream whose clock is as fast as its routing allows.

Only the core is on the PLL, and no logic depends on its frequency. So the design is routed once, and the
PLL's dividers are set afterwards.
"""

from dataclasses import dataclass
from pathlib import Path

from iqflow.boards.board import Board
from iqflow.boards.families.pll import fastest_pll, slowest_pll
from iqflow.boards.families.registry import TOOLCHAINS, backend_of, toolchain_of
from iqflow.boards.flow.netlist import Netlist
from iqflow.boards.flow.routing import LOG, Routed, RouteJob
from iqflow.boards.flow.synthesis import NETLIST, run_yosys
from iqflow.boards.monitor.spec import MonitorShellSpec
from iqflow.boards.pins import TopPort
from iqflow.boards.shell.chip import Chip
from iqflow.boards.shell.choice import AnyShellSpec
from iqflow.common.errors import IqflowError
from iqflow.hw.verilog import to_verilog

BITSTREAMS = {family.name: each.backend.bitstream for family, each in TOOLCHAINS.items() if each.backend}

_CORE_CLOCK, _LINK_CLOCK = "core_clk", "link_clk"
_CORE_RESET = "shell.runner.core.rst"


@dataclass(frozen=True)
class Implementation:
    """The steps from a core in its shell to a bitstream, for a board that has pins."""

    board: Board
    spec: AnyShellSpec
    wanted_mhz: float

    @property
    def outputs(self) -> list[tuple[str, str]]:
        """Returns nextpnr's flags and files for what `finish` needs."""
        return [backend_of(self.board.family).routed_design]

    @property
    def jitter_margin(self) -> float:
        """Returns the share of `fmax_mhz` that the PLL may be set to, as nextpnr leaves its jitter out."""
        return backend_of(self.board.family).jitter_margin

    def synthesize(self, core_verilog: str, folder: Path, *, crowded: bool = False) -> None:
        """Synthesizes the core, its shell and the PLL into `NETLIST` in `folder`."""
        family, oscillator_mhz = self.board.family, self.board.oscillator_mhz
        pll = fastest_pll(family, oscillator_mhz, self.wanted_mhz) or slowest_pll(family, oscillator_mhz)
        top = f"{self.spec.core}_on_board"
        verilog = core_verilog + to_verilog(Chip(self.spec, self.board, self._ports, pll), top, family)
        kept, is_monitor = (_CORE_CLOCK, _LINK_CLOCK, _CORE_RESET), self.spec.identity.is_monitor
        run_yosys(
            verilog,
            top,
            family,
            folder,
            in_shell=True,
            is_monitor=is_monitor,
            kept=kept,
            resets_in_logic=crowded,
        )

    def prepare(self, folder: Path) -> RouteJob:
        """Returns the job that routes the `NETLIST` in `folder` on the board's pins."""
        board, netlist = self.board, Netlist(folder / NETLIST)
        netlist.name_net(_CORE_CLOCK)
        if board.link_halvings:
            netlist.name_net(_LINK_CLOCK)
        toolchain = toolchain_of(board.family)
        constraints = folder / f"pins.{toolchain.constraints_suffix}"
        clocks = {"oscillator": board.oscillator_mhz}
        if isinstance(self.spec, MonitorShellSpec) and self.spec.identity.radio_bits:
            clocks["radio_clock"] = max(self.wanted_mhz * float(self.spec.rate), board.link_mhz)
        constraints.write_text(
            backend_of(board.family).pin_constraints(self._ports, board.io_standard)
            + "".join(toolchain.clock_constraint(port, mhz) for port, mhz in clocks.items())
        )
        flags = f"--{toolchain.constraints_suffix}", constraints.name, "--freq", str(board.link_mhz)
        return RouteJob.prepare(netlist, board, folder, flags, _CORE_CLOCK, core_reset=_CORE_RESET)

    def fault(self, routed: Routed) -> str | None:
        """Returns why no setting of the PLL would make this routing meet its timing, or else None."""
        board = self.board
        least = slowest_pll(board.family, board.oscillator_mhz).mhz
        if routed.fmax_mhz * self.jitter_margin < least:
            return f"the core routed at {routed.fmax_mhz:.1f} MHz, below the PLL's lowest, {least:.1f} MHz"
        for name, fmax_mhz in routed.timing.other_clocks.items():
            needed = board.link_mhz if _LINK_CLOCK in name else board.oscillator_mhz
            if "radio" not in name and fmax_mhz < needed:
                return f"the serial link routed at {fmax_mhz:.1f} MHz, below its {needed:g} MHz"
        if b"Hold/min time violation" in (routed.folder / LOG).read_bytes():
            return "nextpnr found a hold violation"
        return None

    def finish(self, routed: Routed, most_mhz: float) -> tuple[bytes, float]:
        """Returns the bitstream, and the clock at which it runs the core."""
        board, backend = self.board, backend_of(self.board.family)
        most_mhz = min(routed.fmax_mhz * self.jitter_margin, most_mhz)
        pll = fastest_pll(board.family, board.oscillator_mhz, most_mhz)
        if (fault := self.fault(routed)) or not pll:
            raise IqflowError(
                f"no bitstream was written, as it would fail timing: {fault}; "
                "try more --seeds, or build it again with a lower --rate"
            )
        backend.write_bitstream(routed.folder, pll, board.part)
        return (routed.folder / backend.bitstream).read_bytes(), pll.mhz

    @property
    def _ports(self) -> list[TopPort]:
        assert self.board.pins
        return list(self.board.pins.ports(self.spec.identity.radio_bits))
