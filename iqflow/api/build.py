"""The `build` command, which compiles a model into Verilog."""

from collections.abc import Sequence
from pathlib import Path

from iqflow.boards.catalog import DEFAULT_BOARD
from iqflow.common.files import PathLike
from iqflow.flow.build import ModelOptions, write_design
from iqflow.flow.load import Model
from iqflow.flow.loadable import loadable_sheet, loading_method
from iqflow.flow.planning import Goal, Planner
from iqflow.hw.verilog import TOP, check_name
from iqflow.monitoring.build import write_monitor
from iqflow.monitoring.planning import plan_monitor, signals_to_follow
from iqflow.text.build import build_text, bus_lines
from iqflow.text.monitor import monitor_build_text
from iqflow.text.result import Result


def build(
    model: Model,
    out: PathLike,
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
    classes: Sequence[str] | None = None,
    input_format: str | None = None,
    input_shape: Sequence[int] = (1, 2, 1024),
    input_rms: float | None = None,
    length: int | None = None,
    name: str = TOP,
    monitor: bool = False,
    signals: int | None = None,
    unknown: float | None = None,
    loadable: bool = False,
    shifts_only: bool = False,
    registers: bool = False,
) -> Result:
    """Writes iqflow_top.v, model.onnx and build.json into `out`, and returns the latter.

    `model` is a QONNX file, a shipped model's name, the folder of a training or a build, or a Brevitas
    module that takes `input_shape`. `input_rms` is the RMS magnitude of the frames that it was trained on.
    Later commands on `out` bring captures to that level; if neither it nor the model gives one, they guess.
    `length` is the number of samples in a frame, for a file that takes any.
    The design is the smallest that sustains `rate` ("1/16", "2.4MS/s", "max") within `latency`
    ("400cycles", "5us") on up to `devices` of `board`. Seconds become cycles at `clock` MHz, by default
    the board's. `pins` fix stages' parallelism ("conv2=4x8x3"). Without `fuse` it is an unfused baseline:
    the serial one, or with `overlap` the one whose steps overlap, with batch norm folded.
    With `split_host`, ends that hardware cannot run become host_head.onnx and host_tail.onnx.
    `name` is that of the Verilog module, and the prefix of all others in the file.

    With `monitor` it also writes iqflow_monitor.v: a spectrum monitor around the core, which follows so many
    `signals` at once, by default 8. `rate` is then the receiver's, and `unknown` is as in `classify`.

    With `registers` the core or monitor has an AXI4-Lite port. So has a `loadable` one, which also keeps its
    parameters in RAM and is sized by the layers' declared widths, so that `weights` can give it another
    model. With `shifts_only` that needs no multipliers to requantize, and takes only power-of-two scales.
    """
    check_name(name)
    goal = Goal.parse(board, rate, latency, clock, pins, devices, fuse, overlap, registers or loadable)
    followed = signals_to_follow(monitor, signals, split_host, unknown)
    method = loading_method(loadable, shifts_only, split_host)
    options = ModelOptions(split_host, input_format, input_shape, input_rms, classes, length, method)
    split = options.load(model, Path(out))
    monitor_plan = plan_monitor(split.core.program, goal, followed, unknown) if followed else None
    design = monitor_plan.classifier if monitor_plan else Planner(split.core.program, goal).solution.design
    sheet = loadable_sheet(design, split, goal, options, unknown) if loadable else None
    if monitor_plan:
        built = write_monitor(monitor_plan, split, goal, Path(out), name, sheet)
        return Result(built.to_dict(), "\n".join([monitor_build_text(built, Path(out)), *bus_lines(built)]))
    built = write_design(design, split, goal, Path(out), name, loadable=sheet)
    return Result(built.to_dict(), build_text(built, design.program, Path(out)))
