"""Generates a planned monitor, and writes it into a build folder beside its classifier."""

from pathlib import Path

from iqflow.artifacts.build_dir import digest
from iqflow.artifacts.schemas import Build, Loadable
from iqflow.flow.build import write_design
from iqflow.flow.planning import Goal
from iqflow.hw.monitor_sheet import MonitorSheet
from iqflow.hw.plan.monitor.design import MonitorPlan
from iqflow.hw.verilog import MONITOR_TOP, TOP, monitor_verilog
from iqflow.quant.host.split import Split


def write_monitor(
    plan: MonitorPlan,
    split: Split,
    goal: Goal,
    folder: Path,
    name: str = TOP,
    loadable: Loadable | None = None,
) -> Build:
    """Writes the build folder, and returns build.json. A core's own `name` makes the monitor NAME_monitor."""
    top = MONITOR_TOP if name == TOP else f"{name}_monitor"
    monitor = MonitorSheet.of(plan, top), monitor_verilog(plan, top, digest(split.core.onnx))
    return write_design(plan.classifier, split, goal, folder, name, monitor, loadable)
