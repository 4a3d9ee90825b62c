"""The `plan` command, which predicts a build without generating it."""

from collections.abc import Sequence

import msgspec

from iqflow.boards.catalog import DEFAULT_BOARD
from iqflow.flow.build import ModelOptions
from iqflow.flow.load import Model
from iqflow.flow.loadable import loading_method
from iqflow.flow.planning import Goal, Planner
from iqflow.flow.prediction import predict_design
from iqflow.hw.monitor_sheet import MonitorSheet
from iqflow.hw.verilog import MONITOR_TOP
from iqflow.monitoring.planning import plan_monitor, signals_to_follow
from iqflow.text.monitor import monitor_plan_text
from iqflow.text.plan import plan_text
from iqflow.text.result import Result


def plan(
    model: Model,
    *,
    board: str = DEFAULT_BOARD,
    rate: str | float | None = None,
    latency: str | None = None,
    clock: float | None = None,
    pins: Sequence[str] = (),
    devices: int = 1,
    fuse: bool = True,
    overlap: bool = False,
    split_host: bool = False,
    input_format: str | None = None,
    input_shape: Sequence[int] = (1, 2, 1024),
    input_rms: float | None = None,
    length: int | None = None,
    monitor: bool = False,
    signals: int | None = None,
    loadable: bool = False,
    shifts_only: bool = False,
    registers: bool = False,
) -> Result:
    """Predicts the design that `build` makes with these arguments, with its reasons and alternatives."""
    goal = Goal.parse(board, rate, latency, clock, pins, devices, fuse, overlap, registers or loadable)
    followed = signals_to_follow(monitor, signals, split_host)
    options = ModelOptions(
        split_host,
        input_format,
        input_shape,
        input_rms,
        length=length,
        loadable=loading_method(loadable, shifts_only, split_host),
    )
    program = options.load(model).core.program
    if followed:
        sheet = MonitorSheet.of(plan_monitor(program, goal, followed), MONITOR_TOP)
        content = {"board": goal.board.name, "monitor": msgspec.to_builtins(sheet)}
        return Result(content, monitor_plan_text(sheet, goal.board.name, goal.clock_mhz))
    planner = Planner(program, goal)
    prediction, search = predict_design(planner, goal), planner.solution.method.phrase
    return Result(prediction.to_dict(), plan_text(prediction, program.input.length, search))
