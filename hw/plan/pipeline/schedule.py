"""Computes the static schedule: the cycle in which every word moves, without simulating.

Control never depends on data. The times here are those of one frame in the steady state, with the input
arriving evenly, as from a radio, and its first transfer at cycle 0. They assume that no writer ever waits
for room, and the buffers are then made just deep enough for that to be true. As that schedule exists, no
pattern of stalls can deadlock the pipeline, and input that is always valid goes through at the same
initiation interval.
"""

from dataclasses import dataclass

import numpy as np

from iqflow.common.integers import ceil_div
from iqflow.hw.plan.loop_nest import LoopNest
from iqflow.hw.plan.pipeline.links import Chunk, Link
from iqflow.hw.plan.pipeline.stage import StagePlan
from iqflow.quant.codes import Ints
from iqflow.quant.program import InputFormat

_ALWAYS = -(1 << 60)
FIFO_LATENCY = 2  # From a write to the word being valid.
CREDIT_LATENCY = 2  # From an event, through its registered pulse, to a step that waited for it.
TALLY_LATENCY = CREDIT_LATENCY  # Its released name.
CROSSING_LATENCY = FIFO_LATENCY + 1  # Through the sender's FIFO and the receiver's register.
LOGIT_LATENCY = 2 + FIFO_LATENCY  # From reading a logit to its transfer.


@dataclass(frozen=True, eq=False)
class StreamTiming:
    """This gives the cycles in which a stream is written. Both arrays are (bundles, chunks)."""

    chunk: Chunk
    times: Ints
    promised: Ints  # When the writer took the credit for each chunk.


@dataclass(frozen=True, eq=False)
class LinkTiming:
    """This gives the cycles of three events in the life of each word of a link."""

    promised: Ints  # The writer takes the credit for it.
    written: Ints
    popped: Ints

    def depths(self, link: Link, interval: int, credit_delay: int = 0) -> tuple[int, int]:
        """Returns the depths that the reader's FIFO needs, and the sender's if the link crosses devices."""
        if link.direct:
            return 1, 0
        if not link.crosses:
            return peak(self.promised, self.popped + CREDIT_LATENCY + credit_delay, interval), 0
        sent = self.written - 1
        return peak(sent, self.popped + CREDIT_LATENCY, interval), peak(
            self.promised, sent + CREDIT_LATENCY, interval
        )

    def most_held(self, interval: int) -> int:
        """Returns the FIFO's peak occupancy."""
        return peak(self.written, self.popped, interval)


@dataclass(frozen=True, eq=False)
class StageTiming:
    """This is one stage's part of the static schedule."""

    out: StreamTiming
    links: tuple[LinkTiming, ...]
    rows_begun: Ints  # In the line buffer.
    rows_freed: Ints
    first_step: int
    last_step: int


def serve(ready: Ints, offsets: Ints, busy: int, interval: int) -> Ints:
    """Returns when steps start that go in order, each once it is `ready`, frame after frame.

    `offsets` are their starts if none had to wait, and `busy` is the frame's length in that case. This is
    Lindley's recursion for a single server, start[n] = max(ready[n], start[n − 1] + gap[n]). Less the
    offsets, it becomes a running maximum of each step's lateness. The previous frame was the same,
    `interval` cycles earlier, so all of its last step's lateness that the idle `interval − busy` cycles do
    not absorb carries over. One pass is enough, as `busy` never exceeds `interval`.
    """
    lateness = np.maximum.accumulate((ready - offsets).ravel())
    waits: Ints = np.maximum(lateness, lateness[-1] + busy - interval)
    return offsets + waits.reshape(offsets.shape)


def peak(taken: Ints, returned: Ints, interval: int) -> int:
    """Returns the most slots in use at once, given when each is taken and when it can be taken again.

    Both repeat every `interval`, so the slots that other frames still hold count too.
    """
    frames, within = np.divmod(taken - returned[0], interval)
    free = frames * len(returned) + np.searchsorted(returned - returned[0], within, side="right")
    return max(int((np.arange(1, len(taken) + 1) - free).max()), 1)


def transfers_per_frame(source: InputFormat, input_bytes: int) -> int:
    """Returns the input transfers that make a frame."""
    return ceil_div(source.frame_bytes, input_bytes)


def needs_saturation(source: InputFormat) -> bool:
    """Returns whether an input code can lie outside the input quantizer's range."""
    return source.high - source.low < (1 << 8 * source.code_bytes) - 1


def time_input(source: InputFormat, input_bytes: int, interval: int) -> StreamTiming:
    """Returns the timing of the framer's output, for transfers that are spread evenly over `interval`."""
    transfers = transfers_per_frame(source, input_bytes)
    due = (np.arange(transfers) * interval // transfers)[None]
    return StreamTiming(
        Chunk(input_bytes // source.code_bytes), due + 1 + needs_saturation(source), promised=due
    )


def time_stage(
    plan: StagePlan, links: tuple[Link, ...], streams: dict[int, StreamTiming], interval: int
) -> StageTiming:
    """Returns a stage's as-soon-as-possible schedule, given the timing of the streams that it reads.

    It follows the hardware from front to back, each step for a whole frame at once:

    1. A word is written to a link's FIFO once the upsizer has its last chunk (`_arrive`).
    2. A line buffer copies words from the first FIFO as they come, a chunk per cycle.
    3. A step is ready once its rows are in the line buffer. A job's first step also waits for all the
       words that the job will take from other FIFOs, because the datapath cannot stall later.
    4. The sequencer fires the steps in order, at most one per cycle (`serve`).
    5. Each unit delays the results by its latency, and takes its side inputs as a chunk passes.

    Each time is a maximum of earlier ones plus constants. So a later input never gives an earlier output,
    which the dynamic program relies on.
    """
    arrivals = [_arrive(link, streams[link.source.stream]) for link in links]
    if links[0].direct:
        return _time_follower(plan, *arrivals[0])
    popped: list[Ints] = []
    rows_begun = rows_freed = np.zeros(0, np.int64)

    if (nest := plan.nest) and plan.has_line_buffer:
        reads = _read_on_arrival(links[0], arrivals[0][1], interval)
        popped.append(reads[links[0].pops])
        reads = reads.reshape(nest.slots * nest.rows, -1)
        rows_begun = reads[:, 0]
        keys, ready = _ready_by_rows(nest, reads[:, -1] + CREDIT_LATENCY)
    else:
        keys, ready = np.arange(plan.steps), np.full((plan.jobs, plan.steps), _ALWAYS)
    for (_, written), words in zip(arrivals, words_by_job(plan, links), strict=True):
        if words is not None:
            ready[:, 0] = np.maximum(ready[:, 0], _when(written + 1, words))

    pitch = plan.steps + plan.rest
    fired = serve(ready, np.arange(plan.jobs)[:, None] * pitch + keys, plan.jobs * pitch, interval)

    if nest and nest.fold.tapped:
        popped.append((fired[: nest.slots, :1] + 1)[links[0].pops])
        times = fired[:, -1:] + 1
    elif nest:
        rows_freed = np.repeat(fired[:, -1] + CREDIT_LATENCY, nest.row_dependencies.rows_freed)
        times = fired[:, nest.steps.closes[keys]] + 1
    else:
        for link, steps in zip(links, merge_steps(plan), strict=False):
            popped.append((fired[:, steps] + 1)[link.pops])
        times = fired + 2 + (len(plan.stage.inputs) > 1)
    for unit in plan.units:
        for _ in unit.side_inputs:
            pops = links[len(popped)].pops  # A stream that is broadcast is read with the first chunks.
            popped.append(times[: len(pops), : pops.shape[1]][pops])
        times = unit.retime(times)

    chunk = Chunk(plan.lanes, plan.positions[-1])
    out = StreamTiming(chunk, times, np.broadcast_to(fired[plan.jobs_at[-1], :1], times.shape))
    timings = tuple(LinkTiming(*arrival, pops) for arrival, pops in zip(arrivals, popped, strict=True))
    return StageTiming(out, timings, rows_begun, rows_freed, int(fired[0, 0]), int(fired[-1, -1]))


def _time_follower(plan: StagePlan, promised: Ints, written: Ints) -> StageTiming:
    """Returns the schedule of a stage behind a direct link, whose writer takes the credits for it."""
    times = written[:, None] + (not plan.nest)
    for unit in plan.units:
        times = unit.retime(times)
    taken = np.broadcast_to(promised[plan.jobs_at[-1], None], times.shape)
    out, no_rows = StreamTiming(Chunk(plan.lanes, plan.positions[-1]), times, taken), np.zeros(0, np.int64)
    link = LinkTiming(promised, written, written + 1)
    return StageTiming(out, (link,), no_rows, no_rows, int(written[0]), int(written[-1]))


def _ready_by_rows(nest: LoopNest, rows_filled: Ints) -> tuple[Ints, Ints]:
    """Returns the key steps, and when each has its rows, as (jobs, key steps).

    Only the steps that may wait, or that close a group, need a time of their own.
    """
    needs = nest.row_dependencies
    is_key = (needs.rows_per_step > 0) | nest.steps.closes
    is_key[0] = True
    keys = np.flatnonzero(is_key)
    wanted = needs.waits_mid_job[:, None] * needs.rows_per_step[keys]
    wanted[:, 0] = needs.rows_to_start
    return keys, _when(rows_filled, wanted)


def time_logits(link: Link, stream: StreamTiming, interval: int) -> tuple[LinkTiming, int]:
    """Returns the timing of the last link, and the cycle in which the last logit is transferred."""
    promised, written = _arrive(link, stream)
    reads = _read_on_arrival(link, written, interval)
    return LinkTiming(promised, written, reads[link.pops]), int(reads[-1, -1]) + LOGIT_LATENCY


def merge_steps(plan: StagePlan) -> list[slice]:
    """Returns the steps of a job in which each input is read, for a stage with no line buffer."""
    if plan.steps == 1:
        return [slice(0, 1)] * len(plan.stage.inputs)
    ends = np.cumsum([0, *(ceil_div(s.stop - s.start, plan.lanes) for s in plan.stage.inputs)]).tolist()
    return [slice(*ends[index : index + 2]) for index in range(len(plan.stage.inputs))]


def words_by_job(plan: StagePlan, links: tuple[Link, ...]) -> list[Ints | None]:
    """Returns the words that each job needs in each link's FIFO, or None where a line buffer reads it."""
    readers = [plan.jobs_at[0]] * len(plan.stage.inputs)
    readers += [jobs for jobs, unit in zip(plan.jobs_at, plan.units, strict=False) for _ in unit.side_inputs]
    if plan.context.awaits_frame:
        readers = [np.zeros_like(jobs) for jobs in readers]
    return [
        None
        if plan.has_line_buffer and not index
        else np.bincount(jobs[: link.bundles], link.pops.sum(1), plan.jobs).astype(np.int64)
        for index, (link, jobs) in enumerate(zip(links, readers, strict=True))
    ]


def _arrive(link: Link, stream: StreamTiming) -> tuple[Ints, Ints]:
    """Returns when each word's credit is taken, and when the word is written."""
    upsizer = link.upsizer
    times, promised = (each.reshape(upsizer.packets, -1) for each in (stream.times, stream.promised))
    written = times[:, upsizer.closing].ravel() + (upsizer.latency + link.crosses * CROSSING_LATENCY)
    return promised[:, upsizer.opening].ravel(), written


def _read_on_arrival(link: Link, written: Ints, interval: int) -> Ints:
    ready = _when(written + FIFO_LATENCY, link.pops.astype(np.int64))
    return serve(ready, np.arange(ready.size).reshape(ready.shape), ready.size, interval)


def _when(available: Ints, wanted: Ints) -> Ints:
    """Returns when each step has its items, given how many more it wants than the one before."""
    return np.append(_ALWAYS, available)[np.cumsum(wanted).reshape(wanted.shape)]
