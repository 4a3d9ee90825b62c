"""What each part of a design is made of: counts of DSPs and block RAMs, and of what takes logic.

The logic is in named quantities, such as bits of adder. `cost` has each family's price for them.
"""

import math
from collections import Counter
from functools import lru_cache

import numpy as np

from iqflow.hw.family import Family, Storage
from iqflow.hw.plan.design import Design, PlacedStage
from iqflow.hw.plan.link import Link, codes_per_word, rows_read
from iqflow.hw.plan.stage import StagePlan
from iqflow.hw.plan.sweep import Sweep, ceil_div
from iqflow.hw.plan.timing import LOGIT_LATENCY, TALLY_LATENCY, needs_saturation
from iqflow.hw.plan.units import (
    AddUnit,
    ArrayUnit,
    Gain,
    GainKind,
    ReplayUnit,
    RunningUnit,
    ScaleUnit,
    SearchUnit,
    span_of,
)
from iqflow.quant.codes import Ints, bits_for
from iqflow.quant.ops import Conv, Reduction

_SHALLOW_FIFO = 8


class Bill(Counter[str]):
    def __init__(self, family: Family) -> None:
        super().__init__()
        self.family = family

    def add(self, **amounts: float) -> None:
        for name, amount in amounts.items():
            self[name] += round(amount)

    def ram(self, depth: int, bits: int, copies: int = 1) -> None:
        family, storage = self.family, self.family.storage(depth, writable=True)
        if storage is Storage.BLOCK:
            self.add(bram=copies * family.blocks(depth, bits), block_rams=copies)
        elif family.lut_ram_depth:
            banks = ceil_div(depth, family.lut_ram_depth)
            cells = (
                ceil_div(bits * banks, family.lut_ram_width)
                if family.lut_ram_depth > 16
                else ceil_div(bits, 4) * banks
            )
            self.add(
                ram_cells=copies * cells, ram_bits=copies * bits, ram_bank_bits=copies * bits * (banks - 1)
            )
        else:
            self.add(flop_ram_bits=copies * bits * depth)

    def table(self, depth: int, bits: int, entropy: float = 1) -> None:
        """Constants in logic. A shallow table has few different columns, and equal ones are shared."""
        if depth > 1:
            different = 2.0 ** min(depth * entropy, 40)
            columns = -different * math.expm1(-bits / different)
            deep = columns * entropy / 16
            self.add(table_columns=columns, table_over_16=deep * max(depth - 16, 0))
            self.add(table_over_32=deep * max(depth - 32, 0), table_over_64=deep * max(depth - 64, 0))

    def rom(self, depth: int, bits: int, entropy: float = 1) -> None:
        if self.family.storage(depth, writable=False) is Storage.BLOCK:
            self.add(bram=self.family.blocks(depth, bits))
        else:
            self.table(depth, bits, entropy)

    def fifo(self, depth: int, bits: int, slots: int) -> None:
        self.ram(depth, bits)
        self.add(
            fifos=1,
            pointer_bits=(depth - 1).bit_length(),
            packer_bits=bits * (slots > 1),
            packer_slots=slots - 1,
        )


def stage_bill(stage: PlacedStage) -> Bill:
    bill = _datapath(stage.plan)
    if stage.plan.sweep:
        _line_buffer(bill, stage.plan.sweep, stage.buffer_rows, stage.queues[0].link.cutting.lanes)
    for queue in stage.queues:
        _link_reader(bill, queue.link)
    return bill


def placed_bill(stage: PlacedStage) -> Bill:
    """A stage with the FIFOs that it reads."""
    bill = stage_bill(stage)
    for queue in stage.queues:
        bill.fifo(queue.depth, _used_bits(queue.link), queue.link.packing.slots)
        if queue.sender_depth:
            bill.fifo(queue.sender_depth, _used_bits(queue.link), slots=2)
    return bill


def ports_bill(design: Design) -> Bill:
    bill, queue = Bill(design.family), design.logit_queue
    bill.fifo(queue.depth, _used_bits(queue.link), queue.link.packing.slots)
    _link_reader(bill, queue.link)
    logit_bits = queue.link.codes.bits + 1 + (queue.link.codes.channels - 1).bit_length()
    bill.fifo(design.family.free_depth(LOGIT_LATENCY + TALLY_LATENCY), logit_bits, slots=1)
    saturated = design.input_bytes * needs_saturation(design.program.input)
    bill.add(ports=1, input_bytes=design.input_bytes, saturated_bytes=saturated, logit_bits=logit_bits)
    return bill


def nominal_bill(plan: StagePlan) -> Bill:
    """A stage with typical buffers and the FIFO that it writes, as its neighbours are not yet known."""
    bill, out = _datapath(plan), plan.trace[-1]
    if sweep := plan.sweep:
        rows = sweep.rows * min(sweep.window.span + sweep.window.stride, sweep.codes.length + 1)
        lanes = min(sweep.fold.inputs, codes_per_word(sweep.codes))
        _line_buffer(bill, sweep, max(1 << (rows - 1).bit_length(), 2), lanes)
    for feed, row in zip(plan.block.feeds, rows_read(plan), strict=True):
        width = codes_per_word(feed.codes)
        _reader(
            bill, min(row, width) * feed.codes.bits, width * feed.codes.bits, width // math.gcd(width, row)
        )
    width = min(math.lcm(plan.lanes, codes_per_word(out)), out.channels)
    depth = plan.family.free_depth(max(ceil_div(out.channels, width) + 1, _SHALLOW_FIFO))
    bill.fifo(depth, width * out.bits, ceil_div(width, plan.lanes))
    return bill


def _used_bits(link: Link) -> int:
    return min(link.packing.width, link.packing.size) * link.codes.bits


def _link_reader(bill: Bill, link: Link) -> None:
    _reader(
        bill, link.cutting.lanes * link.codes.bits, _used_bits(link), len(np.unique(link.cutting.offsets))
    )


def _reader(bill: Bill, chunk_bits: int, word_bits: int, offsets: int) -> None:
    bill.add(reader_bits=chunk_bits, reader_mux_bits=chunk_bits * (offsets - 1), reader_offsets=offsets - 1)
    bill.add(reader_held_bits=(word_bits - chunk_bits) * (offsets > 1))


def _line_buffer(bill: Bill, sweep: Sweep, rows: int, lanes: int) -> None:
    fold, bits = sweep.fold, sweep.codes.bits
    whole, rest = divmod(fold.inputs, lanes)
    bill.ram(rows, lanes * bits, fold.taps * whole)
    if rest:
        bill.ram(rows, rest * bits, fold.taps)
    bill.add(
        line_buffers=1,
        address_bits=(fold.taps + 2) * (rows - 1).bit_length(),
        tap_bits=fold.taps * fold.inputs * bits,
    )
    if sweep.fill is not None:
        window = sweep.window
        overhang = window.pad_left + max(window.pad_right(sweep.codes.length), 0)
        bill.add(
            padding_bits=(fold.taps + 1) * sweep.codes.length.bit_length(),
            padded_jobs=overhang / window.stride,
        )


def _datapath(plan: StagePlan) -> Bill:
    bill = Bill(plan.family)
    bill.add(stages=1, gates=len(plan.block.feeds) + len(plan.block.edges) // 2)
    bill.add(job_bits=(plan.jobs - 1).bit_length(), step_bits=(plan.steps - 1).bit_length())
    for unit in plan.units:
        lanes, bits, out_bits = unit.lanes, unit.codes.bits, unit.out.bits
        bill.add(units=1, latency=unit.latency, chunk_bits=(unit.chunks - 1).bit_length())
        match unit:
            case ArrayUnit():
                _array(bill, unit)
            case ReplayUnit():
                bill.add(replay_bits=bits * unit.codes.channels)
            case RunningUnit():
                kind = "max" if unit.reduction is Reduction.MAX else "sum"
                bill.add(
                    **{f"running_{kind}_bits": lanes * out_bits}, position_bits=unit.codes.length.bit_length()
                )
                if unit.chunks > 4:
                    bill.ram(unit.chunks - 1, lanes * out_bits)
                else:
                    bill.add(delay_bits=(unit.chunks - 1) * lanes * out_bits)
            case ScaleUnit():
                total = bits + int(np.abs(unit.gain.factors).max()).bit_length() if unit.scaling else out_bits
                _gain(bill, unit.gain, lanes)
                _constants(bill, unit.offset, lanes)
                bill.add(offset_bits=lanes * total, clamp_bits=lanes * out_bits * bool(unit.scaling))
            case SearchUnit():
                for level in range(unit.levels):
                    depth = unit.chunks << level
                    bill.add(**{"search_bits" if depth > 1 else "fixed_search_bits": lanes * bits})
                    if plan.family.storage(depth, writable=False) is Storage.BLOCK:
                        bill.add(bram=lanes * plan.family.blocks(depth, bits))
                    else:
                        # Thresholds are far smaller than the worst case, so their top bits are all alike.
                        bill.add(thresholds=lanes * (depth > 1) * max(depth, 8) * bits / 16)
                        bill.table(depth, max(bits - 3, 1) * lanes)
            case AddUnit():
                _gain(bill, unit.gain, lanes)
                _gain(bill, unit.other_gain, lanes)
                bill.add(offset_bits=lanes * out_bits, delay_bits=lanes * bits)
    return bill


def _array(bill: Bill, unit: ArrayUnit) -> None:
    sweep, total = unit.sweep, unit.out.bits
    outputs, terms = sweep.fold.outputs, sweep.terms * unit.tiles
    weight_bits = bits_for(*unit.weight_span) if unit.multipliers else 0
    bits = sweep.operands.bits + weight_bits
    is_max = not isinstance(sweep.op, Conv) and sweep.op.reduction is Reduction.MAX
    while terms > 1:
        bits = min(bits + 1, total)
        bill.add(**{"running_max_bits" if is_max else "tree_bits": outputs * bits * (terms // 2)})
        bill.add(delay_bits=outputs * bits * (terms % 2))
        terms = ceil_div(terms, 2)
    bill.add(accumulator_bits=outputs * total * sweep.accumulates, result_bits=outputs * total)
    bill.add(shift_bits=(outputs - unit.lanes) * total, dsp=unit.multipliers * unit.tiles)
    if isinstance(sweep.op, Conv):
        depth = sweep.step_count * (sweep.window.count if sweep.is_sliced else 1)
        columns = unit.multipliers * weight_bits
        bill.add(weight_address_bits=(depth - 1).bit_length())
        if shape := unit.family.registered_rom(depth):
            bill.add(bram=ceil_div(columns, shape[1]))
        else:
            bill.rom(depth, columns, _entropy(sweep.op))
            bill.add(weight_bits=min(columns, 2 ** min(depth, 40)) * (depth > 1))


def _gain(bill: Bill, gain: Gain, lanes: int) -> None:
    if gain.kind is GainKind.SHIFTER:
        choices = min(len(np.unique(gain.factors)), ceil_div(len(gain.factors), lanes))
        bill.add(shifter_bits=lanes * gain.codes.bits * (choices - 1), delay_bits=lanes * gain.codes.bits)
    elif gain.kind is GainKind.MULTIPLIER:
        bits = gain.codes.bits + bits_for(*span_of(gain.factors))
        bill.add(dsp=lanes * gain.tiles, tree_bits=lanes * (gain.tiles - 1) * bits)
        if not gain.by_position:
            _constants(bill, gain.factors, lanes)


def _constants(bill: Bill, values: Ints, lanes: int) -> None:
    low, high = span_of(values)
    if (depth := ceil_div(len(values), lanes)) > 1 and low < high:
        bill.table(depth, lanes * bits_for(low, high))
        bill.add(constant_bits=min(lanes * bits_for(low, high), 2 ** min(depth, 40)))


@lru_cache(maxsize=256)
def _entropy(conv: Conv) -> float:
    """Of a bit of the weights. Pruned ones make smaller tables."""
    ones = max(np.count_nonzero(conv.weights) / conv.weights.size / 2, 1e-3)
    return -(ones * math.log2(ones) + (1 - ones) * math.log2(1 - ones))
