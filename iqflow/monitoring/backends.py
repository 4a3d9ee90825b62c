"""Runs a monitor where `--on` says: on its golden model, the simulated RTL, or a board."""

import os
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path

from iqflow.artifacts.build_dir import BUILD, BuildFolder
from iqflow.boards.host.monitor_client import MonitorClient
from iqflow.common.errors import InputError, ToolError
from iqflow.flow.connection import GOLDEN, RTL, SIMULATED, check_backend, talking_to_monitor
from iqflow.flow.load import Model, load_model
from iqflow.flow.planning import Goal
from iqflow.hw.monitor_sheet import MonitorSheet
from iqflow.hw.verilog import MONITOR_TOP, monitor_verilog
from iqflow.model.generator.scenes import reference_scene
from iqflow.monitoring.classifier import DEFAULT_SIGNALS, monitor_spec
from iqflow.monitoring.planning import plan_monitor
from iqflow.monitoring.samples import SampleSource
from iqflow.monitoring.weights import loaded
from iqflow.quant.codes import Ints
from iqflow.quant.monitor.golden import GoldenMonitor
from iqflow.quant.monitor.spec import Event, MonitorSpec
from iqflow.quant.prepared import PreparedProgram
from iqflow.quant.program import Program
from iqflow.sim.monitor.harness import MonitorHarness, MonitorTraffic
from iqflow.sources.receiver import Receiver

RADIO = "radio"  # The source that is a board's own radio input.


def simulated_radio() -> Ints:
    """Returns the 16-bit codes that a simulated board's radio plays: a reference scene."""
    return reference_scene(0)[0].astype(int)


@dataclass(eq=False)
class MonitorBackend:
    """A monitor, and where it runs. `built` is its build folder, if it has one."""

    on: str
    program: Program
    spec: MonitorSpec
    built: BuildFolder | None
    baud: int | None = None
    timeout: float | None = None
    unknown: float | None = None  # The factor on its odds, for a monitor that is yet to be planned.
    board: MonitorClient | None = None  # Once there is a link to it.

    @classmethod
    def open(
        cls,
        model: Model,
        on: str,
        signals: int | None,
        baud: int | None = None,
        timeout: float | None = None,
        unknown: float | None = None,
        weights: "Model | None" = None,
    ) -> "MonitorBackend":
        """Returns the monitor of a build folder, or else one around the model for so many `signals`."""
        check_backend("monitor", on, baud, timeout)
        is_folder = isinstance(model, str | os.PathLike) and Path(model, BUILD).is_file()
        built = loaded(BuildFolder.open_whole(Path(str(model))) if is_folder else None, weights)
        if built and (sheet := built.build.monitor):
            if signals not in (None, sheet.spec.signals):
                raise InputError(
                    f"{model} was built for {sheet.spec.signals} signals; leave --signals out, or rebuild it"
                )
            if unknown is not None:
                raise InputError(
                    f"the odds of unknown are built into {model}; give --unknown to `iqflow build`"
                )
            return cls(on, built.program, sheet.spec, built, baud, timeout)
        if on not in (GOLDEN, RTL):
            raise InputError(
                "a monitor on a board needs its build folder; give the one that "
                "`iqflow build MODEL --monitor -o DIR` wrote"
            )
        program = built.program if built else load_model(model).program
        spec = monitor_spec(program, DEFAULT_SIGNALS if signals is None else signals, unknown=unknown)
        return cls(on, program, spec, None, unknown=unknown)

    def open_source(
        self, source: str, format: str | None, gain_db: float | None, receiver: Receiver | None = None
    ) -> SampleSource | None:
        """Returns the samples to play, or None if `source` is the board's own radio."""
        is_board = self.on not in (GOLDEN, RTL)
        if source != RADIO or (not is_board and Path(source).exists()):
            return SampleSource.open(source, format, gain_db, receiver)
        if not is_board:
            raise InputError("the source radio is a board's own input; give the board's port with --on")
        if format is not None or gain_db is not None:
            raise InputError("--format and --gain are for a recording, not a board's radio; leave them out")
        return None

    def events(self, source: SampleSource | None) -> Generator[Event, None, None]:
        """Yields the events of `source` and then the record of length 0, or the radio's without end."""
        if source and self.on in (GOLDEN, RTL):
            yield from self._golden(source) if self.on == GOLDEN else self._simulated(source)
            return
        assert self.built
        radio = simulated_radio() if self.on == SIMULATED and not source else None
        with talking_to_monitor(self.on, self.built, self.baud, self.timeout, radio) as self.board:
            yield from self.board.play(source.pieces()) if source else self.board.listen()

    def _golden(self, source: SampleSource) -> Iterator[Event]:
        golden = GoldenMonitor(self.spec, PreparedProgram(self.program))
        for piece in source.pieces():
            yield from golden.feed(piece)
        yield from golden.finish()

    def _simulated(self, source: SampleSource) -> Iterator[Event]:
        if self.built:
            verilog, sheet = self.built.monitor_verilog, self.built.build.monitor
            assert verilog
            assert sheet
        else:
            plan = plan_monitor(self.program, Goal.parse("none"), self.spec.signals, self.unknown)
            verilog, sheet = monitor_verilog(plan), MonitorSheet.of(plan, MONITOR_TOP)
        run = MonitorHarness(verilog, sheet, self.built.writes if self.built else ()).play(
            [source.pieces()], MonitorTraffic(), probe=False
        )
        yield from run.events
        if run.hung:
            raise ToolError("the simulated monitor hung; `iqflow sim` on its folder says where")
