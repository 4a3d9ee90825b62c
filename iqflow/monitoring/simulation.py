"""Simulation of a monitor's build folder: verifies every block and event, and stores what was seen."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from iqflow.artifacts.build_dir import BuildFolder
from iqflow.artifacts.schemas import MonitorSimulation, Waterfall
from iqflow.common.progress import waiting
from iqflow.model.generator.scenes import Emission, receive, reference_scene
from iqflow.monitoring.events import EventRows
from iqflow.monitoring.samples import SampleSource
from iqflow.monitoring.scoring import score_scene
from iqflow.monitoring.waterfall import traced_waterfall
from iqflow.quant.golden import run_logits
from iqflow.quant.monitor.spec import BLOCK
from iqflow.sim.monitor.harness import MonitorTraffic
from iqflow.sim.monitor.verify import MonitorBench

_SCENE_SEED, _SCENE_SIGNALS = 2**31 - 1, 6  # Nothing was trained or tuned on it.
_BATCH = 512 * BLOCK  # A longer file is played as several recordings, so that memory does not grow.
_BURST = Emission("QPSK", 0.2, 1 / 8, 3 * BLOCK - 200, 2 * BLOCK, 25)  # It begins at the worst moment.
_BURST_RECORDING = 6 * BLOCK


def simulate_monitor(
    built: BuildFolder, capture: Path | None, format: str | None
) -> tuple[MonitorSimulation, Waterfall]:
    """Verifies the monitor on a recording, or on a reference scene. Returns the results, and the picture."""
    sheet, classes = built.build.monitor, built.program.classes
    assert sheet
    assert built.monitor_verilog
    source = SampleSource.open(str(capture), format) if capture else None
    truth: list[Emission] = []
    batches: Iterable[NDArray[np.int16]]
    if source:
        batches = source.pieces(_BATCH)
    else:
        scene, truth = reference_scene(_SCENE_SEED, _SCENE_SIGNALS)
        batches = [scene]
    bench = MonitorBench(built.monitor_verilog, sheet, partial(run_logits, built.program), built.writes)
    sample_rate = source.capture.sample_rate if source and source.capture else None

    with waiting("simulating the monitor"):
        burst = receive(np.random.default_rng(0), [_BURST], _BURST_RECORDING)
        total, latency = bench.class_latency(burst, _BURST.start)
        samples = events = lost = refusals = 0
        for batch in batches:
            found, run, (trace,) = bench.check([batch], MonitorTraffic(rate=sheet.samples_per_clock))
            seen = [event for event in run.events if event.length]
            if not samples:
                found += bench.stress(batch)
                rows = list(map(EventRows(classes, sample_rate, source), seen))
                waterfall = traced_waterfall(trace.averages, len(batch), sample_rate, rows)
                score = score_scene(truth, seen, classes) if truth and not found.mismatches else None
            total, samples, events = total + found, samples + len(batch), events + len(seen)
            lost, refusals = lost + sum(event.lost for event in run.events[-1:]), refusals + run.refusals
    simulation = MonitorSimulation(
        input=capture.name if capture else None,
        samples=samples,
        events=events,
        lost=lost,
        mismatches=total.mismatches,
        streams=list(total.streams),
        faults=list(total.faults),
        tready_low_cycles=refusals,
        class_latency_cycles=latency,
        score=vars(score) if score else None,
    )
    return simulation, waterfall
