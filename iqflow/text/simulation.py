"""The text of `sim`."""

from collections.abc import Sequence

from iqflow.artifacts.build_dir import WAVES, BuildFolder
from iqflow.artifacts.schemas import Simulation
from iqflow.common.tables import speed_lines, table
from iqflow.common.text import printable
from iqflow.sim.measure import StageFigures
from iqflow.text.monitor import monitor_simulation_text


def simulation_text(sim: Simulation, built: BuildFolder, *, has_waves: bool) -> str:
    """Returns each stage's cycles, whether the core is bit-exact, and its measured speed."""
    if sim.monitor and not sim.rtl_mismatches:
        lines = [monitor_simulation_text(sim.monitor, built)]
        lines.append(f"classifier: {sim.frames:,} further frames bit-exact at every stage")
        return "\n".join(lines + _extras(sim, built, has_waves))
    lines = [_stage_table(sim.stages), ""] if sim.stages else []
    exact = f"{sim.exact_frames:,} of {sim.frames:,} frames bit-exact"
    if sim.rtl_mismatches:
        lines.append(f"FAILED: {exact}")
        if sim.first_mismatch:
            lines.append(printable(f"first mismatch: {sim.first_mismatch}"))
        lines += sim.faults
    else:
        lines.append(f"{exact} at every stage, also under stalls")
    if sim.interval_cycles and sim.latency_cycles is not None:
        lines += speed_lines(
            built.build.frame_samples, sim.interval_cycles, sim.latency_cycles, *built.clock()
        )
        lines.append(f"MACs:       {built.sheet.multipliers:,} per cycle, {sim.mac_utilization:.1%} used")
    return "\n".join(lines + _extras(sim, built, has_waves))


def _extras(sim: Simulation, built: BuildFolder, has_waves: bool) -> list[str]:
    netlist = [str(sim.netlist)] if sim.netlist else []
    if built.host:
        counts = ", ".join(f"{count:,} {printable(name)}" for name, count in sim.winners.items())
        netlist.append(f"with host:  {counts}")
    return [*netlist, f"waves:      {built.path / WAVES}"] if has_waves else netlist


def _stage_table(stages: Sequence[StageFigures]) -> str:
    headers = ["stage", "multipliers", "busy cycles", "MACs used", "first word", "last word", "FIFO peak"]
    rows = [
        [
            stage.name,
            stage.multipliers,
            stage.busy_cycles,
            "" if stage.mac_utilization is None else f"{stage.mac_utilization:.0%}",
            stage.first_word_cycle,
            stage.last_word_cycle,
            f"{stage.fifo_peak}/{stage.fifo_depth}",
        ]
        for stage in stages
    ]
    return f"{table(headers, rows)}\n(words are timed in cycles from the frame's last input)"
