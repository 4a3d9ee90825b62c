"""Verifies that a core is bit-exact on a set of frames, at full rate and under stalls, and measures it."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from iqflow.common.errors import InputError, IqflowError
from iqflow.common.integers import ceil_div
from iqflow.common.processes import ToolPool
from iqflow.common.progress import track
from iqflow.hw.datasheet import Datasheet
from iqflow.hw.registers import Write
from iqflow.quant.codes import Ints
from iqflow.quant.program import Program
from iqflow.sim.compare import Comparison, Mismatch, codes_per_frame, compare
from iqflow.sim.harness import Harness, SimTrace, Traffic, record_bytes
from iqflow.sim.measure import Figures, measure, measure_interval
from iqflow.sim.probes import Watch
from iqflow.sim.timeline import Timeline, timeline_of

# A run has at most so many codes and cycles, unless it takes more to reach the steady state.
_CODES_PER_RUN = 4_000_000
_CYCLES_PER_RUN = 2_000_000
_TRACE_BYTES_AT_ONCE = 256 << 20  # Fewer runs go in parallel if theirs would be more.
_MOST_TRACE_BYTES = 2 << 30
_CHANGE_BYTES = 12
_MOST_CYCLES = 2**31 - 1  # The harness records cycles in 32 bits.
_MOST_STALLED_FRAMES = 24
_WAVE_FRAMES = 3


@dataclass(frozen=True, eq=False)
class Verification:
    """A verification is what simulating a core beside the golden model showed."""

    frames: int
    exact_frames: int
    mismatches: int
    first_mismatch: Mismatch | None
    faults: tuple[str, ...]  # Hangs and breaches of the stream protocol.
    logits: Ints  # (frames, classes), from the RTL; zero where none came.
    figures: Figures | None  # None if the core loses or adds words.
    timeline: Timeline | None
    waves: SimTrace | None  # If asked for: a few frames, from the first wrong one if there is one.


@dataclass(frozen=True, eq=False)
class _Outcome:
    frames: Ints
    comparison: Comparison
    trace: SimTrace


def verify(
    verilog: str,
    sheet: Datasheet,
    program: Program,
    codes: Ints,
    *,
    waves: bool = False,
    writes: Sequence[Write] = (),
) -> Verification:
    """Simulates a core on `codes`, (frames, length, channels), and compares every stage's output.

    All frames run at full rate, in batches; the first batch gives the interval. The first few then run
    under random stalls, under one long stall, and paced as from a radio, which gives the latency.
    Each run follows `writes` to the registers.
    """
    logits = np.zeros((len(codes), len(program.classes)), np.int64)
    comparisons, faults = [], set()

    def run(frames: Ints, traffic: Traffic) -> _Outcome:
        trace = harness.play(codes[frames], traffic)
        return _Outcome(frames, compare(trace, program, sheet, codes, frames), trace)

    def note(outcome: _Outcome) -> bool:
        """Notes a run's faults, and tells whether every frame came out."""
        trace = outcome.trace
        comparisons.append(outcome.comparison)
        faults.update(["the core hung"] * trace.hung)
        faults.update(["the core changed or withdrew a stalled output word"] * trace.broke_protocol)
        return bool(trace.last.sum() == len(outcome.frames)) and not trace.hung

    # A backlog can take a frame per stage to reach the output, and FIFOs hold several short frames.
    settling = len(sheet.stages) + 3 + 2048 // sheet.interval
    steady = np.arange(settling) % len(codes)
    _check_size(program, sheet, settling)
    most_stalled = min(len(codes), _MOST_STALLED_FRAMES, _CODES_PER_RUN // codes_per_frame(program))
    stalled = np.arange(max(settling, most_stalled)) % len(codes)
    timed, *others = _batches(program, sheet, len(codes), settling)
    runs = [(timed, Traffic(watch=Watch.STAGES)), *((frames, Traffic()) for frames in others)]
    runs += [
        (stalled, Traffic(idle=0.3, stall=0.5)),
        # A stall long enough to back every FIFO up to the input, and then a drain at full speed.
        (stalled, Traffic(stall=0.1, spell=len(stalled) * sheet.interval)),
    ]
    harness = Harness(
        verilog, sheet, program.input, frames=len(codes) + settling + 4 * len(stalled), writes=writes
    )
    saturated = None
    run_bytes = max(len(frames) for frames, _ in runs) * _trace_bytes(program, sheet)
    for index, outcome in enumerate(_in_parallel(run, runs, _TRACE_BYTES_AT_ONCE // run_bytes)):
        if note(outcome) and outcome.trace.logits.size == logits[outcome.frames].size:
            logits[outcome.frames] = outcome.trace.logits.reshape(len(outcome.frames), -1)
            saturated = replace(outcome.trace, fifos=[]) if index == 0 else saturated

    figures = timeline = None
    interval = measure_interval(saturated) if saturated else sheet.interval
    if saturated:
        paced = run(steady, Traffic(pace=interval, watch=Watch.STAGES))
        if note(paced) and not any(len(fifo.records) % settling for fifo in paced.trace.fifos):
            timeline = timeline_of(paced.trace, saturated, interval, harness.transfers, sheet)
            figures = measure(paced.trace, timeline, interval, harness.transfers, sheet)
    first = next((comparison.first for comparison in comparisons if comparison.first), None)
    shown = codes[first.frame if first else 0 :][:_WAVE_FRAMES]
    bad_frames = frozenset().union(*(comparison.bad_frames for comparison in comparisons))
    return Verification(
        frames=len(codes),
        exact_frames=len(codes) - len(bad_frames),
        mismatches=sum(comparison.mismatches for comparison in comparisons) + len(faults),
        first_mismatch=first,
        faults=tuple(sorted(faults)),
        logits=logits,
        figures=figures,
        timeline=timeline,
        waves=harness.play(shown, Traffic(pace=interval, watch=Watch.EVERYTHING)) if waves else None,
    )


def rtl_logits(harness: Harness, program: Program, codes: Ints) -> Ints:
    """Returns the RTL's logits at full rate, (frames, classes). Every stage must be bit-exact."""
    trace = harness.play(codes, Traffic())
    comparison = compare(trace, program, harness.sheet, codes, np.arange(len(codes)))
    if comparison.first:
        raise IqflowError(f"the RTL differs from the golden model at {comparison.first}; build it again")
    return trace.logits.reshape(len(codes), -1)


def frames_per_run(program: Program, sheet: Datasheet) -> int:
    """Returns how many frames one run of the simulator should take."""
    return max(min(_CODES_PER_RUN // codes_per_frame(program), _CYCLES_PER_RUN // sheet.interval), 1)


def _trace_bytes(program: Program, sheet: Datasheet) -> int:
    """Returns about how large one frame's traces are."""
    # A stage may start and stop for each position that it takes, and each change is a record.
    total = sum(2 * _CHANGE_BYTES * stream.length for stream in program.streams[:-1])
    for fifo in sheet.fifos:
        packet = program.streams[fifo.stream].length * (fifo.stop - fifo.start) // fifo.packets
        total += fifo.packets * ceil_div(packet, fifo.codes_per_word) * record_bytes(fifo)
    return total


def _check_size(program: Program, sheet: Datasheet, frames: int) -> None:
    """Refuses a core whose shortest useful run, of so many `frames`, is beyond the harness."""
    steady = f"the {frames} frames that bring this core to its steady state"
    if (size := frames * _trace_bytes(program, sheet)) > _MOST_TRACE_BYTES:
        raise InputError(
            f"{steady} would leave {size / 2**30:.1f} GiB of traces, and the limit is "
            f"{_MOST_TRACE_BYTES >> 30} GiB; export the model with shorter frames"
        )
    if (cycles := frames * sheet.interval) > _MOST_CYCLES // 2:
        raise InputError(
            f"{steady} take {cycles:,} cycles, and the limit is {_MOST_CYCLES // 2:,}; "
            "build it with a higher --rate"
        )


def _batches(program: Program, sheet: Datasheet, count: int, least: int) -> list[Ints]:
    """Returns each run's frame numbers. The first has at least `least`, repeating frames if it must."""
    total = max(count, least)
    runs = min(ceil_div(total, frames_per_run(program, sheet)), total // least)
    return np.array_split(np.arange(total) % count, runs)


def _in_parallel(
    run: Callable[[Ints, Traffic], _Outcome], runs: Sequence[tuple[Ints, Traffic]], most_workers: int
) -> Iterator[_Outcome]:
    """Yields the runs' outcomes in order, with only a few traces in memory at a time."""
    workers = max(min(os.cpu_count() or 1, 8, most_workers), 1)
    with ToolPool(workers) as pool:
        pending = [pool.submit(run, *arguments) for arguments in runs[:workers]]
        for index in track(range(len(runs)), "simulating"):
            pending += [pool.submit(run, *arguments) for arguments in runs[index + workers :][:1]]
            yield pending.pop(0).result()
