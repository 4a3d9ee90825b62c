"""Counts the cost features of whole stages and ports: their units, line buffers, FIFOs and gearboxes."""

import math

import numpy as np

from iqflow.common.integers import ceil_div
from iqflow.hw.plan.cost_features import CostFeatures
from iqflow.hw.plan.folding import Engine
from iqflow.hw.plan.loop_nest import LoopNest
from iqflow.hw.plan.pipeline.design import Design, PlacedStage
from iqflow.hw.plan.pipeline.links import Link, codes_per_word, rows_read
from iqflow.hw.plan.pipeline.schedule import CREDIT_LATENCY, LOGIT_LATENCY, needs_saturation
from iqflow.hw.plan.pipeline.stage import StagePlan
from iqflow.hw.plan.pipeline.units import OPERAND_LEAD

_SHALLOW_FIFO = 8
_REGISTER_FILE, _LOADER = (200, 220), (250, 180)  # LUTs and flip-flops.
_LOAD_BUS_BITS = 50


def stage_features(stage: PlacedStage) -> CostFeatures:
    """Returns the features of a stage's own module, without its FIFOs."""
    features = _datapath(stage.plan)
    if stage.follows:
        _tap_line(features, stage.plan)
        return features
    if stage.plan.nest and stage.plan.nest.fold.tapped:
        _tap_line(features, stage.plan, lead=1)
    elif stage.plan.nest:
        _line_buffer(features, stage.plan.nest, stage.buffer_rows, stage.queues[0].link.downsizer.lanes)
    for queue in stage.queues:
        _link_reader(features, queue.link)
    return features


def placed_features(stage: PlacedStage) -> CostFeatures:
    """Returns the features of a stage with the FIFOs that it reads."""
    features = stage_features(stage)
    for queue in stage.queues:
        if queue.link.direct:
            features.add(register_bits=_used_bits(queue.link) * queue.link.upsizer.latency)
            continue
        features.fifo(queue.depth, _used_bits(queue.link), queue.link.upsizer.slots)
        if not queue.is_registered(features.family):
            features.add(register_bits=-_used_bits(queue.link))
        if queue.sender_depth:
            features.fifo(queue.sender_depth, _used_bits(queue.link), slots=2)
    return features


def port_features(design: Design) -> CostFeatures:
    """Returns the features of the framer and the output port."""
    features, queue = CostFeatures(design.family), design.logit_queue
    features.fifo(queue.depth, _used_bits(queue.link), queue.link.upsizer.slots)
    _link_reader(features, queue.link)
    logit_bits = queue.link.codes.bits + 1 + (queue.link.codes.channels - 1).bit_length()
    features.fifo(design.family.free_depth(LOGIT_LATENCY + CREDIT_LATENCY), logit_bits, slots=1)
    saturated = design.input_bytes * needs_saturation(design.program.input)
    features.add(ports=1, input_bytes=design.input_bytes, saturated_bytes=saturated, logit_bits=logit_bits)
    if design.address_bits:
        features.add(lut_bits=_REGISTER_FILE[0], register_bits=_REGISTER_FILE[1])
    if design.program.is_loadable:
        features.add(lut_bits=_LOADER[0], register_bits=_LOADER[1])
        features.fifo(design.family.free_depth(2 * queue.link.codes.channels + 8), logit_bits, slots=1)
    return features


def nominal_features(plan: StagePlan) -> CostFeatures:
    """Returns the features of a candidate whose neighbours are not yet known.

    It is given a typical line buffer and the FIFO that it writes, so that the costs of stages simply add
    up.
    """
    features, out = _datapath(plan), plan.trace[-1]
    if plan.can_follow:
        _tap_line(features, plan)
    else:
        _nominal_input(features, plan)
    if plan.can_follow and plan.positions[-1] > 1:  # Its reader most likely follows too.
        return features
    width = min(math.lcm(plan.lanes, codes_per_word(out)), out.channels)
    depth = plan.family.free_depth(max(ceil_div(out.channels, width) + 1, _SHALLOW_FIFO))
    width = out.channels if plan.positions[-1] > 1 else width
    features.fifo(depth, plan.positions[-1] * width * out.bits, ceil_div(width, plan.lanes))
    return features


def _nominal_input(features: CostFeatures, plan: StagePlan) -> None:
    if (nest := plan.nest) and nest.fold.tapped:
        _tap_line(features, plan, lead=1)
    elif nest:
        rows = nest.rows * min(nest.walk.span + nest.walk.stride, nest.slots + 1)
        row = nest.gathered * nest.fold.inputs
        lanes = row if nest.fold.wide else min(row, codes_per_word(nest.codes))
        _line_buffer(features, nest, max(1 << (rows - 1).bit_length(), 2), lanes)
    for feed, chunk in zip(plan.context.feeds, rows_read(plan), strict=True):
        row = chunk.lanes * chunk.positions
        width = row if chunk.positions > 1 else codes_per_word(feed.codes)
        _reader(
            features,
            min(row, width) * feed.codes.bits,
            width * feed.codes.bits,
            width // math.gcd(width, row),
        )


def _tap_line(features: CostFeatures, plan: StagePlan, lead: int = OPERAND_LEAD) -> None:
    """Adds the registers of the newest slot, `lead` times, and of the older positions that are read later."""
    row, codes = rows_read(plan)[0], plan.trace[0]
    if not (nest := plan.nest):
        features.add(register_bits=row.positions * row.lanes * codes.bits)
        return
    used = nest.used_inputs
    is_read = used.any(0)
    newest_slot = (nest.walk.span - 1 - nest.walk.pad_left) * nest.gathered
    oldest = used.argmax(0)[is_read] * nest.window.dilation - nest.window.pad_left
    positions = lead * row.positions * is_read.sum() + (newest_slot - oldest).clip(0).sum()
    features.add(register_bits=int(positions) * codes.bits)


def _used_bits(link: Link) -> int:
    return min(link.upsizer.width, link.upsizer.size) * link.codes.bits


def _link_reader(features: CostFeatures, link: Link) -> None:
    _reader(
        features,
        link.downsizer.lanes * link.codes.bits,
        _used_bits(link),
        len(np.unique(link.downsizer.offsets)),
    )


def _reader(features: CostFeatures, chunk_bits: int, word_bits: int, offsets: int) -> None:
    features.add(
        reader_bits=chunk_bits, reader_mux_bits=chunk_bits * (offsets - 1), reader_offsets=offsets - 1
    )
    features.add(reader_held_bits=(word_bits - chunk_bits) * (offsets > 1))


def _line_buffer(features: CostFeatures, nest: LoopNest, rows: int, lanes: int) -> None:
    reads, row, bits = len(nest.reads), nest.gathered * nest.fold.inputs, nest.codes.bits
    whole, rest = divmod(row, lanes)
    # Of a wide stage's outer slots, only some positions are used, and synthesis drops the rest.
    used = min(len(np.unique(nest.wiring[:, 0] // nest.fold.inputs)) / nest.gathered, reads)
    # It also drops what meets only zeros, but a RAM cell at a time.
    if nest.fold.engine is Engine.ADDERS:
        used *= float(np.sqrt(nest.used_inputs.mean()))
    features.ram(rows, max(round(lanes * bits * used / reads), 1), reads * whole)
    if rest:
        features.ram(rows, rest * bits, reads)
    features.add(
        line_buffers=1,
        address_bits=(reads + 2) * (rows - 1).bit_length(),
        tap_bits=used * row * bits,
    )
    if nest.fill is not None:
        window = nest.walk
        overhang = window.pad_left + max(window.pad_right(nest.slots), 0)
        features.add(
            padding_bits=(reads + 1) * nest.slots.bit_length(),
            padded_jobs=overhang / window.stride,
        )


def _datapath(plan: StagePlan) -> CostFeatures:
    features = CostFeatures(plan.family)
    features.add(stages=1, gates=len(plan.context.feeds) + len(plan.context.edges) // 2)
    features.add(job_bits=(plan.jobs - 1).bit_length(), step_bits=(plan.steps - 1).bit_length())
    if plan.memories:
        features.add(register_bits=_LOAD_BUS_BITS)
    for unit in plan.units:
        features.add(units=1, latency=unit.latency, chunk_bits=(unit.chunks - 1).bit_length())
        unit.count(features)
    return features
