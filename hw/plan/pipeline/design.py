"""Defines a design: every stage's folding, and the links, buffers and cycles that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from iqflow.common.integers import ceil_div
from iqflow.hw.family import Family, Storage
from iqflow.hw.plan.folding import Fold
from iqflow.hw.plan.pipeline.context import Feed, contexts_of
from iqflow.hw.plan.pipeline.links import Chunk, Link, UpsizerSpec, link_for, links_into
from iqflow.hw.plan.pipeline.schedule import (
    CREDIT_LATENCY,
    LinkTiming,
    StageTiming,
    StreamTiming,
    peak,
    time_input,
    time_logits,
    time_stage,
    transfers_per_frame,
)
from iqflow.hw.plan.pipeline.stage import StagePlan
from iqflow.hw.plan.weight_map import WeightMap
from iqflow.quant.codes import Ints
from iqflow.quant.ops import Source
from iqflow.quant.program import Program

# Behind direct links, the writer that spends a FIFO's credits may be at the other end of the chip.
_FAR_CREDIT_DELAY = 2
GATE_LATENCY = 2  # From a loadable core's last logit to the first that it gives out, less one.


@dataclass(frozen=True, eq=False)
class Queue:
    """A queue is a link with its FIFO sized. Between devices it has a second FIFO, at the sender."""

    link: Link
    needed: int
    depth: int
    sender_depth: int
    most_held: int  # In the steady state, with evenly spread input.
    begun_upstream: Ints | None = None  # `words_begun`, for a writer that is ahead of direct links.
    credit_delay: int = 0  # Further registers on a credit's way back.

    @property
    def words_begun(self) -> Ints:
        """Returns the credits that each of the writer's bundles takes, or each of the input's transfers."""
        upsizer = self.link.upsizer
        if self.begun_upstream is not None:
            return self.begun_upstream
        if self.link.source.stream == 0 and isinstance(upsizer, UpsizerSpec):
            transfers = np.arange(ceil_div(upsizer.offered, upsizer.lanes))
            return np.asarray(transfers % upsizer.slots == 0, np.int64)
        return upsizer.words_begun

    def is_registered(self, family: Family) -> bool:
        """Returns whether the FIFO has an output register. A reader of whole words has one in its place."""
        in_luts = family.storage(self.depth, writable=True) is Storage.DISTRIBUTED
        return not in_luts or len(np.unique(self.link.downsizer.offsets)) > 1

    @property
    def credits(self) -> int:
        """Returns the credits that the writer starts with."""
        return self.sender_depth or self.depth


@dataclass(frozen=True, eq=False)
class PlacedStage:
    """A placed stage is a stage plan among its neighbours, with its schedule and buffer sizes."""

    plan: StagePlan
    queues: tuple[Queue, ...]  # One for each source.
    needed_rows: int  # Of the line buffer; 0 if there is none.
    timing: StageTiming

    @property
    def follows(self) -> bool:
        """Returns whether it is behind a direct link, and so has no FIFO, line buffer or sequencer."""
        return self.queues[0].link.direct

    @property
    def buffer_rows(self) -> int:
        """Returns the line buffer's depth, a power of two, or 0 if there is none."""
        return self.needed_rows and max(1 << (self.needed_rows - 1).bit_length(), 2)


def least_interval(program: Program, input_bytes: int) -> int:
    """Returns the least initiation interval that the two ports allow."""
    return max(transfers_per_frame(program.input, input_bytes), len(program.classes))


def logit_link(program: Program, written: Chunk) -> Link:
    """Returns the link from the last stage to the output port."""
    source = Source(len(program.stages), 0, len(program.classes))
    return link_for(Feed(source, program.traces[-1][-1]), written, Chunk(1))


def latency_of(program: Program, logits: StreamTiming, input_bytes: int, interval: int) -> int:
    """Returns the cycles from when a frame's last transfer is due to the transfer of its last logit."""
    _, last_logit = time_logits(logit_link(program, logits.chunk), logits, interval)
    transfers = transfers_per_frame(program.input, input_bytes)
    if program.is_loadable:  # A frame's logits wait until it is known that no load has met it.
        last_logit += len(program.classes) + GATE_LATENCY
    return last_logit - (transfers - 1) * interval // transfers


@dataclass(frozen=True, eq=False)
class Design:
    """A design is a whole core, from which the RTL is generated with no further choices."""

    program: Program
    plans: tuple[StagePlan, ...]
    input_bytes: int
    splits: tuple[int, ...] = ()  # The stages with which a further device begins.
    turns: tuple[range, ...] = ()  # Runs of stages of which only one works at a time.
    registers: bool = False  # Whether it has an AXI4-Lite port even if its weights are fixed.

    @classmethod
    def of(
        cls, program: Program, folds: Sequence[tuple[Fold, ...]], family: Family, input_bytes: int
    ) -> "Design":
        """Returns the design with these folds for each stage."""
        plans = (
            StagePlan(context, fold, family)
            for context, fold in zip(contexts_of(program), folds, strict=True)
        )
        return cls(program, tuple(plans), input_bytes)

    @property
    def family(self) -> Family:
        """Returns the FPGA family that it is for."""
        return self.plans[0].family

    @cached_property
    def weight_map(self) -> WeightMap:
        """Returns the addresses of its loadable parameters."""
        return WeightMap(self.plans)

    @property
    def address_bits(self) -> int:
        """Returns the width of an address on its AXI4-Lite port, or 0 if it has none."""
        return self.weight_map.bus.address_bits if self.registers or self.program.is_loadable else 0

    @property
    def multipliers(self) -> int:
        """Returns the dense MACs that it can do per cycle."""
        return sum(plan.multipliers for plan in self.plans)

    @cached_property
    def interval(self) -> int:
        """Returns its initiation interval, in cycles per frame."""
        if not self.turns:
            return self._busiest
        apart = self._place(sum(plan.cycles for plan in self.plans) * 4 + self._busiest)
        rounds = (apart[turn[-1]].timing.last_step - apart[turn[0]].timing.first_step for turn in self.turns)
        return max(self._busiest, max(rounds) + CREDIT_LATENCY)

    @cached_property
    def latency(self) -> int:
        """Returns the cycles from a frame's last input transfer to its last logit."""
        return latency_of(self.program, self.stages[-1].timing.out, self.input_bytes, self.interval)

    @cached_property
    def stages(self) -> tuple[PlacedStage, ...]:
        """Returns the stages, scheduled at the design's own interval."""
        return self._place(self.interval)

    @cached_property
    def earliest_steps(self) -> list[int]:
        """Returns the fewest cycles from a reset to each stage's first step, however fast the input is."""
        source, apart = self.program.input, 1 << 40  # No earlier frame is in the way.
        streams = {0: time_input(source, self.input_bytes, transfers_per_frame(source, self.input_bytes))}
        steps = []
        for index, stage in enumerate(self.stages):
            timing = time_stage(stage.plan, tuple(queue.link for queue in stage.queues), streams, apart)
            streams[index + 1] = timing.out
            steps.append(timing.first_step)
        return steps

    @cached_property
    def logit_queue(self) -> Queue:
        """Returns the queue ahead of the output port."""
        logits = self.stages[-1].timing.out
        link = logit_link(self.program, logits.chunk)
        return self._queue(link, time_logits(link, logits, self.interval)[0], self.interval, self.stages)

    @property
    def queues(self) -> list[Queue]:
        """Returns all queues, in the order of their readers."""
        return [*(queue for stage in self.stages for queue in stage.queues), self.logit_queue]

    def outlets(self, stream: int) -> list[Queue]:
        """Returns the queues that `stream` is written to."""
        return [queue for queue in self.queues if queue.link.source.stream == stream]

    def credited(self, stream: int) -> list[Queue]:
        """Returns the queues whose credits the writer of `stream` spends.

        A stage behind a direct link cannot wait, so the nearest writer that can does that for it.
        """
        return [] if stream and self.stages[stream - 1].follows else self._buffered(stream)

    def _buffered(self, stream: int) -> list[Queue]:
        found = [queue for queue in self.outlets(stream) if not queue.link.direct]
        for index, stage in enumerate(self.stages):
            if stage.follows and stage.queues[0].link.source.stream == stream:
                begun, plan = stage.queues[0].words_begun, stage.plan
                bundles = np.repeat(np.arange(len(begun)), begun)[plan.jobs_at[-1]]
                for queue in self._buffered(index + 1):
                    upstream = np.bincount(bundles, queue.words_begun, len(begun)).astype(np.int64)
                    found.append(replace(queue, begun_upstream=upstream))
        return found

    def part_of(self, stage: int) -> int:
        """Returns the device that a stage is on. The framer is stage −1, and the output port is last."""
        return sum(split <= stage for split in self.splits)

    @cached_property
    def _busiest(self) -> int:
        return max(least_interval(self.program, self.input_bytes), *(plan.cycles for plan in self.plans))

    def _place(self, interval: int) -> tuple[PlacedStage, ...]:
        streams = {0: time_input(self.program.input, self.input_bytes, interval)}
        stages: list[PlacedStage] = []
        for index, plan in enumerate(self.plans):
            chunks = [streams[source.stream].chunk for source in plan.stage.sources]
            crosses = [self.part_of(it.stream - 1) != self.part_of(index) for it in plan.stage.sources]
            local = links_into(plan, chunks, self._busiest, may_be_direct=not any(crosses))
            links = tuple(replace(link, crosses=each) for link, each in zip(local, crosses, strict=True))
            timing = time_stage(plan, links, streams, interval)
            streams[index + 1] = timing.out
            rows = peak(timing.rows_begun, timing.rows_freed, interval) if len(timing.rows_begun) else 0
            queues = tuple(
                self._queue(*pair, interval, stages) for pair in zip(links, timing.links, strict=True)
            )
            stages.append(PlacedStage(plan, queues, rows, timing))
        return tuple(stages)

    def _queue(self, link: Link, timing: LinkTiming, interval: int, stages: Sequence[PlacedStage]) -> Queue:
        is_far = link.source.stream and stages[link.source.stream - 1].follows and not link.crosses
        delay = _FAR_CREDIT_DELAY if is_far else 0
        needed, at_sender = timing.depths(link, interval, delay)
        depth, sender_depth = (1, 0) if link.direct else map(self.family.free_depth, (needed, at_sender))
        return Queue(link, needed, depth, sender_depth, timing.most_held(interval), credit_delay=delay)
