"""Estimates of the resources that a design takes."""

from collections import Counter

from iqflow.hw.family import Family, Storage
from iqflow.hw.plan.design import Design, Queue
from iqflow.hw.plan.resources import Resources
from iqflow.hw.plan.stage import StagePlan
from iqflow.hw.plan.sweep import ceil_div
from iqflow.hw.plan.units import AddUnit, ArrayUnit, Gain, ReplayUnit, RunningUnit, ScaleUnit, SearchUnit
from iqflow.quant.codes import bits_for


def stage_cost(plan: StagePlan, buffer_rows: int | None = None) -> Resources:
    bill: Counter[str] = Counter(lut=150, ff=100)
    family = plan.family
    if sweep := plan.sweep:
        rows = buffer_rows or 1 << (sweep.rows * (sweep.window.span + sweep.window.stride) - 1).bit_length()
        bits = sweep.fold.inputs * sweep.codes.bits
        for _ in range(sweep.fold.taps):
            _memory(bill, rows, bits, family, writable=True)
            bill.update(lut=20, ff=2 * bits + 10)
    for unit in plan.units:
        bits = unit.lanes * max(unit.codes.bits, unit.out.bits)
        match unit:
            case ArrayUnit(sweep=sweep):
                outputs, terms = sweep.fold.outputs, sweep.terms * unit.tiles
                weight = bits_for(*unit.weight_span) if unit.multipliers else 0
                adders = outputs * ((terms - 1) * (sweep.codes.bits + weight + 2) + 2 * unit.out.bits)
                bill.update(
                    lut=adders, ff=adders + 2 * unit.multipliers * weight, dsp=unit.multipliers * unit.tiles
                )
                depth = sweep.step_count * (sweep.window.count if sweep.is_sliced else 1)
                _memory(bill, depth, unit.multipliers * weight, family, writable=False)
            case ReplayUnit():
                bill.update(lut=bits * unit.chunks, ff=2 * bits * unit.chunks)
            case RunningUnit():
                bill.update(lut=2 * bits + 30, ff=2 * bits + 30)
                _memory(bill, unit.chunks - 1, bits, family, writable=True)
            case ScaleUnit():
                _gain(bill, unit.gain, unit.lanes)
                bill.update(lut=2 * bits, ff=3 * bits)
                _memory(bill, min(unit.chunks, 64), 2 * bits, family, writable=False)
            case SearchUnit():
                for level in range(unit.levels):
                    bill.update(lut=bits, ff=3 * bits)
                    for _ in range(unit.lanes):
                        _memory(bill, unit.chunks << level, unit.codes.bits, family, writable=False)
            case AddUnit():
                _gain(bill, unit.gain, unit.lanes)
                _gain(bill, unit.other_gain, unit.lanes)
                bill.update(lut=2 * bits, ff=3 * bits)
    return Resources(**bill)


def queue_cost(queue: Queue, family: Family) -> Resources:
    bits = queue.link.packing.width * queue.link.codes.bits
    bill: Counter[str] = Counter(lut=40, ff=2 * bits + 20)
    _memory(bill, queue.depth, bits, family, writable=True)
    return Resources(**bill)


def design_cost(design: Design) -> Resources:
    parts = [stage_cost(stage.plan, stage.buffer_rows) for stage in design.stages]
    return sum([*parts, *(queue_cost(queue, design.family) for queue in design.queues)], Resources(250, 250))


def _gain(bill: Counter[str], gain: Gain, lanes: int) -> None:
    bits = lanes * max(gain.tiles, gain.latency > 0) * gain.codes.bits
    bill.update(dsp=lanes * gain.tiles, lut=bits, ff=bits)


def _memory(bill: Counter[str], depth: int, bits: int, family: Family, *, writable: bool) -> None:
    if depth < 2 or not bits:
        return
    if family.storage(depth, writable=writable) is Storage.BLOCK:
        bill["bram"] += family.blocks(depth, bits)
    else:
        bill["lut"] += ceil_div(depth, family.lut_ram_depth or 16) * bits * (3 if writable else 2) // 2
