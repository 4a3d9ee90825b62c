"""A whole core: every stage's parallelism, and the links, buffers and cycles that follow from it."""

from dataclasses import dataclass
from functools import cached_property

from iqflow.hw.family import Family
from iqflow.hw.plan.link import Link, link_for, links_into
from iqflow.hw.plan.stage import StagePlan
from iqflow.hw.plan.timing import (
    Emission,
    LinkTiming,
    StageTiming,
    peak,
    time_input,
    time_logits,
    time_stage,
    transfers_per_frame,
)
from iqflow.quant.ops import Source
from iqflow.quant.program import Program


@dataclass(frozen=True, eq=False)
class Queue:
    """A link with its FIFO sized."""

    link: Link
    depth: int
    most_held: int  # At the paced input's steady state.


@dataclass(frozen=True, eq=False)
class PlacedStage:
    plan: StagePlan
    queues: tuple[Queue, ...]  # One for each source.
    buffer_rows: int  # Of the line buffer; a power of two, or 0 if there is none.
    timing: StageTiming


def least_interval(program: Program, input_bytes: int) -> int:
    """What the two ports allow."""
    return max(transfers_per_frame(program.input, input_bytes), len(program.classes))


def logit_link(program: Program, lanes: int) -> Link:
    return link_for(program, Source(len(program.stages), 0, len(program.classes)), lanes, row=1)


def latency_of(program: Program, streams: dict[int, Emission], input_bytes: int, interval: int) -> int:
    logits = streams[len(program.stages)]
    _, last_logit = time_logits(logit_link(program, logits.lanes), logits, interval)
    transfers = transfers_per_frame(program.input, input_bytes)
    return last_logit - (transfers - 1) * interval // transfers


@dataclass(frozen=True, eq=False)
class Design:
    plans: tuple[StagePlan, ...]
    input_bytes: int

    @property
    def program(self) -> Program:
        return self.plans[0].program

    @property
    def family(self) -> Family:
        return self.plans[0].family

    @cached_property
    def interval(self) -> int:
        return max(least_interval(self.program, self.input_bytes), *(plan.cycles for plan in self.plans))

    @cached_property
    def latency(self) -> int:
        return latency_of(self.program, self._streams, self.input_bytes, self.interval)

    @property
    def multipliers(self) -> int:
        return sum(plan.multipliers for plan in self.plans)

    @cached_property
    def stages(self) -> tuple[PlacedStage, ...]:
        streams = {0: time_input(self.program.input, self.input_bytes, self.interval)}
        stages = []
        for plan in self.plans:
            links = links_into(plan, {index: s.lanes for index, s in streams.items()}, self.interval)
            timing = time_stage(plan, links, streams, self.interval)
            streams[plan.index + 1] = timing.out
            rows = peak(timing.rows_begun, timing.rows_freed, self.interval) if plan.sweep else 0
            queues = tuple(map(self._queue, links, timing.links))
            stages.append(PlacedStage(plan, queues, rows and max(1 << (rows - 1).bit_length(), 2), timing))
        return tuple(stages)

    @cached_property
    def logit_queue(self) -> Queue:
        logits = self.stages[-1].timing.out
        link = logit_link(self.program, logits.lanes)
        return self._queue(link, time_logits(link, logits, self.interval)[0])

    @property
    def queues(self) -> list[Queue]:
        return [*(queue for stage in self.stages for queue in stage.queues), self.logit_queue]

    @property
    def _streams(self) -> dict[int, Emission]:
        return {stage.plan.index + 1: stage.timing.out for stage in self.stages}

    def _queue(self, link: Link, timing: LinkTiming) -> Queue:
        depth = self.family.free_depth(timing.depth(self.interval))
        return Queue(link, depth, timing.most_held(self.interval))
