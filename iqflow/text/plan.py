"""The text of `plan`."""

from dataclasses import astuple

from iqflow.common.tables import speed_lines, table
from iqflow.flow.prediction import Prediction
from iqflow.hw.plan.cost.traffic import RooflinePoint
from iqflow.text.build import loop_lines

_RESOURCES = ["LUT", "FF", "DSP", "BRAM"]


def plan_text(plan: Prediction, frame_samples: int, search: str) -> str:
    """Returns the stages, the speed, what fusion buys, and the Pareto front. `search` names the method."""
    summary = [
        f"predicted for {plan.board}, by {search}",
        *speed_lines(
            frame_samples, plan.interval_cycles, plan.latency_cycles, plan.assumed_clock_mhz, "assumed"
        ),
        f"bottleneck: {', '.join(plan.bottleneck)}",
        *loop_lines(plan.bottleneck),
    ]
    parts = _stages(plan), "\n".join(summary), _fusions(plan), _baselines(plan), _roofline(plan), _front(plan)
    return "\n\n".join(filter(None, parts))


def _stages(plan: Prediction) -> str:
    rows = [
        [
            f"{stage.name} (device {stage.part})" if plan.parts else stage.name,
            stage.fold,
            stage.multipliers,
            stage.busy_cycles,
            "" if stage.utilization is None else f"{stage.utilization:.0%}",
            *astuple(stage.estimated.resources),
        ]
        for stage in plan.stages
    ]
    total = "", plan.multipliers, "", f"{plan.mac_utilization:.1%}", *astuple(plan.estimated.resources)
    headers = ["stage", "fold", "multipliers", "busy cycles", "MACs used", *_RESOURCES]
    return table(headers, [*rows, ["all, with ports", *total]])


def _fusions(plan: Prediction) -> str:
    rows = [
        [
            it.stage,
            "+".join(it.between),
            "fused" if it.fused else "rejected",
            round(it.bytes_saved),
            it.reason,
        ]
        for it in plan.fusions
    ]
    return table(["stage", "fusion", "verdict", "bytes saved", "why"], rows) if rows else ""


def _baselines(plan: Prediction) -> str:
    designs = {"fused": plan.fused, "unfused, overlapped": plan.overlapped, "unfused, serial": plan.unfused}
    rows = [
        [
            name,
            it.interval_cycles,
            it.latency_cycles,
            round(it.traffic_bytes),
            *astuple(it.estimated.resources),
        ]
        for name, it in designs.items()
    ]
    fused, overlapped = plan.fused, plan.overlapped
    speedup = overlapped.interval_cycles / fused.interval_cycles
    gain = (
        f"against the overlapped baseline, fusion gives {speedup:.1f}x the throughput "
        f"and moves {overlapped.traffic_bytes / fused.traffic_bytes:.1f}x less data"
    )
    return table(["baselines", "interval", "latency", "bytes moved", *_RESOURCES], rows) + f"\n{gain}"


def _roofline(plan: Prediction) -> str:
    def cells(point: RooflinePoint) -> list[str]:
        return [f"{point.macs_per_byte:,.2f}", f"{point.macs_per_cycle:,.2f}", point.bound or ""]

    rows = [[layer.stage, *cells(layer.fused), *cells(layer.overlapped)] for layer in plan.roofline]
    return table(
        ["roofline", "MAC/byte", "MAC/cycle", "bound", "overlapped MAC/byte", "MAC/cycle", "bound"], rows
    )


def _front(plan: Prediction) -> str:
    rows = [
        [
            f"{each.rate} (chosen)" if each.chosen else each.rate,
            each.latency_cycles,
            f"{each.area:.3f}",
            *astuple(each.estimated.resources),
        ]
        for each in plan.front
    ]
    return table(["Pareto front: rate", "latency", "area", *_RESOURCES], rows)
