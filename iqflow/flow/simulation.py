"""Simulation of a build folder: verifies the frames batch by batch, and stores sim.json and trace.json."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from iqflow.artifacts.build_dir import WAVES, BuildFolder
from iqflow.artifacts.schemas import ExampleFrame, MonitorSimulation, Simulation, Trace, Waterfall
from iqflow.common.errors import InputError
from iqflow.common.integers import ceil_div
from iqflow.common.progress import log
from iqflow.flow.connection import board_of
from iqflow.flow.stimulus import CaptureCodes, generated_for
from iqflow.quant.codes import Ints
from iqflow.quant.host.running import WholeModel
from iqflow.sim.netlist.verify import synthesize_netlist, verify_netlist
from iqflow.sim.verify import Verification, verify
from iqflow.sim.waves import load_writer, write_waves

DEFAULT_FRAMES = 100
MOST_GENERATED_FRAMES = 1_000_000  # Half a day for `default`, so a larger number is more likely a slip.

_CODES_PER_BATCH = 1 << 22
_LEAST_BATCH_FRAMES = 16  # Each batch also has a few short runs under stalls, which would outweigh fewer.
_MONITOR_FRAMES = 16
_NETLIST_FRAMES = 2  # From each end. Gates simulate a hundred times slower.
_MOST_EXAMPLES = 24
_EXAMPLE_SAMPLES = 1024


def simulate_build(
    folder: Path,
    *,
    capture: Path | None,
    frames: int | None,
    format: str | None,
    level: str,
    netlist: bool,
    waves: bool,
    simulate_monitor: Callable[[BuildFolder, Path | None, str | None], tuple[MonitorSimulation, Waterfall]],
    load: Callable[[BuildFolder], BuildFolder] | None = None,
) -> tuple[BuildFolder, Simulation]:
    """Verifies the build in `folder`, and writes the results there. See `iqflow.simulate`."""
    if frames is not None and frames < 1:
        raise InputError(f"cannot simulate {frames} frames; give 1 or more")
    if capture is None and frames and frames > MOST_GENERATED_FRAMES:
        raise InputError(
            f"cannot simulate {frames:,} generated frames; give --frames {MOST_GENERATED_FRAMES} or fewer"
        )
    if waves:
        load_writer()  # Its absence should not come to light only after the simulation.
    if load and netlist:
        raise InputError("--netlist simulates the weights that were built in; leave it or --weights out")
    built = load(BuildFolder.open(folder)) if load else BuildFolder.open(folder)
    model = WholeModel.of(built.program) if level == "codes" else built.whole_model()
    monitor, waterfall = simulate_monitor(built, capture, format) if built.build.monitor else (None, None)
    if monitor:  # Its own frames have been through the classifier too.
        batches = _generated_batches(built, model, frames or _MONITOR_FRAMES)
    elif capture is None:
        batches = _generated_batches(built, model, frames or DEFAULT_FRAMES)
    else:
        batches = _recorded_batches(built, model, capture, frames, format, level)
    gates = synthesize_netlist(built.verilog, built.sheet.top, board_of(built).family) if netlist else None

    total = _Totals(max(built.program.input.codes.bits - 8, 0))
    winners = Counter[str]()
    for codes in batches:
        if total.verification:
            log.info("%s frames simulated", f"{total.verification.frames:,}")
        total.add(
            codes,
            batch := verify(
                built.verilog, built.sheet, built.program, codes, waves=waves, writes=built.writes
            ),
        )
        winners.update(model.program.classes[winner] for winner in model.finish(batch.logits).argmax(1))
    found = total.verification
    assert found, "a capture that holds no frame is refused when it is opened"
    of_netlist = verify_netlist(gates, built.sheet, built.program, total.ends) if gates else None

    figures = found.figures
    simulation = Simulation(
        input=capture.name if capture else None,
        frames=found.frames,
        exact_frames=found.exact_frames,
        mismatches=found.mismatches + sum(part.mismatches for part in (of_netlist, monitor) if part),
        monitor=monitor,
        weights_sha256=built.loaded.model_sha256 if built.loaded else None,
        winners=dict(winners.most_common()),
        netlist=of_netlist,
        first_mismatch=found.first_mismatch,
        faults=list(found.faults),
        interval_cycles=figures.interval_cycles if figures else None,
        latency_cycles=figures.latency_cycles if figures else None,
        mac_utilization=figures.mac_utilization if figures else None,
        stages=figures.stages if figures else None,
        fifo_peaks=figures.fifo_peaks if figures else None,
    )
    trace = Trace(timeline=found.timeline, samples=total.examples)
    simulation = built.save(
        simulation, trace, *filter(None, [waterfall]), files={WAVES: None}
    )  # Earlier waves are of another run.
    if found.waves:
        write_waves(built.path / WAVES, found.waves, built.sheet)
    if (synthesis := built.synthesis) and synthesis.clock_warning:  # The times are given at that clock.
        log.warning("%s", synthesis.clock_warning)
    return built, simulation


def _batch_frames(built: BuildFolder) -> int:
    source = built.program.input
    return max(_CODES_PER_BATCH // (source.length * source.channels), _LEAST_BATCH_FRAMES)


def _generated_batches(built: BuildFolder, model: WholeModel, frames: int) -> Iterator[Ints]:
    """Yields batches of nearly equal size, each from a seed of its own."""
    batches = ceil_div(frames, _batch_frames(built))
    for batch in range(batches):
        yield generated_for(model, (frames + batch) // batches, batch)


def _recorded_batches(
    built: BuildFolder, model: WholeModel, path: Path, frames: int | None, format: str | None, level: str
) -> Iterator[Ints]:
    capture = CaptureCodes.open(path, model.program, format=format, level=level)
    return capture.batches(_batch_frames(built), limit=frames)


@dataclass
class _Totals:
    """What is kept of the batches so far. Its size does not grow with their number."""

    dropped_bits: int = 0  # Of a wide input's codes, so that each takes a byte in an example.
    verification: Verification | None = None  # Its logits, figures and timeline are the first batch's.
    _head: list[Ints] = field(default_factory=list)
    _tail: list[Ints] = field(default_factory=list)
    _examples: dict[int, tuple[tuple[bool, int], ExampleFrame]] = field(default_factory=dict)

    @property
    def ends(self) -> Ints:
        """Returns the first and the last few frames."""
        return np.array(self._head + self._tail, np.int64)

    @property
    def examples(self) -> tuple[ExampleFrame, ...]:
        """Returns, for each class that the core named, the frame of I and Q that won it by the most."""
        ranked = [self._examples[winner] for winner in sorted(self._examples)]
        any_signal = any(is_signal for (is_signal, _), _ in ranked)
        return tuple(frame for (is_signal, _), frame in ranked if is_signal == any_signal)[:_MOST_EXAMPLES]

    def add(self, codes: Ints, batch: Verification) -> None:
        """Takes in the next batch of frames, and what its simulation found."""
        so_far = self.verification
        offset = so_far.frames if so_far else 0
        self._note_examples(codes, batch.logits, offset)
        room = _NETLIST_FRAMES - len(self._head)
        self._head += list(codes[:room].copy())
        self._tail = (self._tail + list(codes[room:][-_NETLIST_FRAMES:].copy()))[-_NETLIST_FRAMES:]
        if so_far is None:
            self.verification = batch
            return
        first, waves = so_far.first_mismatch, so_far.waves
        if first is None and batch.first_mismatch:
            first = replace(batch.first_mismatch, frame=offset + batch.first_mismatch.frame)
            waves = batch.waves
        self.verification = replace(
            so_far,
            frames=offset + batch.frames,
            exact_frames=so_far.exact_frames + batch.exact_frames,
            mismatches=so_far.mismatches + batch.mismatches,
            first_mismatch=first,
            faults=tuple(sorted({*so_far.faults, *batch.faults})),
            waves=waves,
        )

    def _note_examples(self, codes: Ints, logits: Ints, offset: int) -> None:
        if codes.shape[2] != 2:
            return
        for index in np.flatnonzero(logits.any(1)).tolist():  # The others got no answer.
            winner, best_two = int(logits[index].argmax()), np.sort(logits[index])[-2:]
            # Constant and clipped frames win by much and show nothing, so they rank below all others.
            rank = len(np.unique(codes[index])) > 2, int(best_two[-1] - best_two[0])
            if winner not in self._examples or rank > self._examples[winner][0]:
                top_bits = codes[index, :_EXAMPLE_SAMPLES] >> self.dropped_bits
                shown = top_bits.astype(np.uint8).tobytes().hex()
                self._examples[winner] = rank, ExampleFrame(winner, offset + index, shown)
