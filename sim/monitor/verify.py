"""Holds a monitor's Verilog to its golden model: at the radio's pace, and under stalls and a reset."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from iqflow.hw.monitor_sheet import MonitorSheet
from iqflow.hw.registers import Write
from iqflow.quant.codes import Ints
from iqflow.quant.monitor.golden import GoldenMonitor, MonitorTrace
from iqflow.quant.monitor.spec import BLOCK, DetectorSettings, Event
from iqflow.sim.monitor.compare import StreamCheck, compare_events, compare_streams
from iqflow.sim.monitor.harness import MonitorHarness, MonitorRun, MonitorTraffic

_STRESS_BLOCKS = 14


@dataclass(frozen=True, eq=False)
class MonitorVerification:
    """What one or more runs found."""

    streams: tuple[StreamCheck, ...]
    faults: tuple[str, ...]  # Hangs, breaches of the stream protocol, and samples that had to wait.

    @property
    def mismatches(self) -> int:
        """Returns the words that differ, plus one for each fault."""
        return sum(stream.mismatches for stream in self.streams) + len(self.faults)

    def __add__(self, other: "MonitorVerification") -> "MonitorVerification":
        streams = tuple(mine + theirs for mine, theirs in zip(self.streams, other.streams, strict=True))
        return MonitorVerification(streams, tuple(dict.fromkeys(self.faults + other.faults)))


class MonitorBench:
    """A monitor's Verilog beside its golden model. `classify` gives the classifier's logits.

    The Verilog first gets `writes`, and the golden model has the `settings` that these make.
    """

    def __init__(
        self,
        verilog: str,
        sheet: MonitorSheet,
        classify: Callable[[Ints], Ints],
        writes: Sequence[Write] = (),
        settings: DetectorSettings | None = None,
    ) -> None:
        self._settings = settings
        self.sheet, self.harness, self._classify = sheet, MonitorHarness(verilog, sheet, writes), classify

    def check(
        self, recordings: Sequence[NDArray[np.int16]], traffic: MonitorTraffic
    ) -> tuple[MonitorVerification, MonitorRun, list[MonitorTrace]]:
        """Plays the recordings into both. Returns how they compare, the RTL's trace and the golden ones."""
        run = self.harness.play([[each] for each in recordings], traffic)
        golden = GoldenMonitor(
            self.sheet.spec, self._classify, origin=traffic.origin, settings=self._settings
        )
        traces, checks, events = [], [], list[Event]()
        for number, samples in enumerate(recordings):
            golden.trace = trace = MonitorTrace()
            events += golden.feed(samples) + golden.finish()
            checks.append(compare_streams(run, number, trace, self.sheet.spec))
            traces.append(trace)
        streams = (reduce(StreamCheck.__add__, each) for each in zip(*checks, strict=True))
        faults = {
            "the monitor hung": run.hung,
            "a stalled word at the output changed or was withdrawn": run.broke_protocol,
            "tready fell, though the samples kept to the rate": traffic.rate and run.refusals,
        }
        found = tuple(fault for fault, is_there in faults.items() if is_there)
        return MonitorVerification((*streams, compare_events(run, events)), found), run, traces

    def stress(self, samples: NDArray[np.int16]) -> MonitorVerification:
        """Checks the start of `samples` and then extreme input, with gaps, stalls, a reset and a wrap."""
        rng, length = np.random.default_rng(0), _STRESS_BLOCKS * BLOCK
        clipped = rng.choice(np.array([-32768, 32767], np.int16), (2 * BLOCK // 16, 2)).repeat(16, axis=0)
        extreme = np.concatenate(
            [clipped, np.zeros((BLOCK, 2), np.int16), np.full((777, 2), -32768, np.int16)]
        )
        reset_at = int(min(len(samples), length) * 2 // 3 / self.sheet.samples_per_clock) + 1
        traffic = MonitorTraffic(idle=0.2, stall=0.7, reset_at=reset_at, origin=2**32 - length // 2)
        return self.check([samples[:length], extreme], traffic)[0]

    def class_latency(self, burst: NDArray[np.int16], start: int) -> tuple[MonitorVerification, int | None]:
        """Checks a lone burst, and returns the cycles from its first sample to its first verdict's count."""
        rate, monitor = self.sheet.samples_per_clock, self.sheet.spec
        found, run, (trace,) = self.check([burst], MonitorTraffic(rate=rate))
        begun, frames = dict[int, int](), list[int]()  # The block at which each frame's capture began.
        for block, orders in enumerate(trace.orders):
            frames += [] if orders.read is None else [begun[orders.read]]
            begun |= dict.fromkeys(orders.start, block)
        named = [
            number
            for number, (block, verdict) in enumerate(zip(frames, trace.verdicts, strict=True))
            if block >= start // BLOCK and int(np.argmax(verdict.votes)) != monitor.noise_class
        ]
        if found.mismatches or not named:
            return found, None
        return found, int(run.streams["votes"][(named[0] + 1) * monitor.candidates - 1, 0]) - int(
            start / rate
        )
