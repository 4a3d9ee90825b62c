"""The whole monitor's golden model: samples in, events out, in constant memory."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from iqflow.quant.codes import Ints
from iqflow.quant.monitor import spec
from iqflow.quant.monitor.cfar import GoldenCfar, noise_floor, plateau
from iqflow.quant.monitor.ddc import agc, capture, channel_filter, votes_of
from iqflow.quant.monitor.spec import BLOCK, Detection, DetectorSettings, Event, MonitorSpec, Tuning, Verdict
from iqflow.quant.monitor.spectrum import GoldenDcBlocker, VideoAverage, block_levels
from iqflow.quant.monitor.tracker import GoldenTracker, Orders

_BATCH_BLOCKS = 8  # Their FFTs are done at once, within the processor's cache.


@dataclass
class MonitorTrace:
    """What passed between the monitor's blocks, for comparing with the RTL or for drawing."""

    samples: list[Ints] = field(default_factory=list)  # Each block's, without DC.
    averages: list[Ints] = field(default_factory=list)
    detections: list[list[Detection]] = field(default_factory=list)
    plateaus: list[tuple[int, int]] = field(default_factory=list)
    orders: list[Orders] = field(default_factory=list)
    frames: list[Ints] = field(default_factory=list)  # The classifier's input codes.
    logits: list[Ints] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)


class GoldenMonitor:
    """The monitor, bit for bit. `classify` turns input codes, (frames, length, 2), into logits."""

    def __init__(
        self,
        monitor: MonitorSpec,
        classify: Callable[[Ints], Ints],
        trace: MonitorTrace | None = None,
        origin: int = 0,
        settings: DetectorSettings | None = None,
    ) -> None:
        self._settings = settings
        self._monitor, self._classify, self.trace = monitor, classify, trace
        self._begin(origin, 0)

    def _begin(self, origin: int, lost: int) -> None:
        self._origin, self._count, self._held = origin, 0, np.zeros((2, 0), np.int64)
        self._dc, self._average, self._cfar = GoldenDcBlocker(), VideoAverage(), GoldenCfar(self._settings)
        self._tracker = GoldenTracker(self._monitor, origin, lost)
        self._captures: dict[int, tuple[Tuning, list[Ints]]] = {}
        self._frames: list[tuple[Ints, int]] = []
        self._verdicts: deque[Verdict] = deque()

    def feed(self, samples: np.typing.NDArray[np.integer]) -> list[Event]:
        """Takes (n, 2) samples of 16 bits, and returns the events that they complete."""
        self._count += len(samples)
        self._held = np.concatenate([self._held, samples.T.astype(np.int64) >> 16 - spec.SAMPLE_BITS], axis=1)
        # A block waits for the next sample, as it may turn out to be the recording's last.
        ready = max(self._held.shape[1] - 1, 0) // BLOCK * BLOCK
        blocks, self._held = self._held[:, :ready], self._held[:, ready:]
        batch = _BATCH_BLOCKS * BLOCK
        return [
            event
            for at in range(0, ready, batch)
            for event in self._run(self._dc(blocks[:, at : at + batch]))
        ]

    def finish(self) -> list[Event]:
        """Ends the recording, as `tlast` does. Returns the open events, and then the record of length 0."""
        self._tracker.end_at(self._count)
        last = self._dc(np.pad(self._held, ((0, 0), (0, BLOCK - self._held.shape[1]))))
        last[:, self._held.shape[1] :] = 0
        events = self._run(last)
        while not self._tracker.is_idle:
            events += self._step(np.zeros_like(last), [], (0, 0))
        end, lost = (self._origin + self._count) % 2**32, self._tracker.lost % 2**16
        self._begin(end, lost)
        return [*events, Event(end, 0, 0, 0, spec.UNKNOWN, 0, 0, lost)]

    def _run(self, samples: Ints) -> list[Event]:
        events = []
        for block, levels in zip(
            np.hsplit(samples, samples.shape[1] // BLOCK), block_levels(samples), strict=True
        ):
            average = self._average(levels)
            floor = noise_floor(average)
            detections, top = self._cfar(average, floor), plateau(floor)
            if self.trace:
                self.trace.samples.append(block)
                self.trace.averages.append(average)
                self.trace.detections.append(detections)
                self.trace.plateaus.append(top)
            events += self._step(block, detections, top)
        return events

    def _step(self, block: Ints, detections: list[Detection], top: tuple[int, int]) -> list[Event]:
        orders = self._tracker.step(detections, top, self._next_verdict)
        if orders.read is not None:
            tuning, blocks = self._captures.pop(orders.read)
            captured = capture(np.concatenate(blocks, axis=1), tuning, self._monitor.frame)
            self._frames.append(agc(channel_filter(captured, tuning), self._monitor))
        self._captures |= {index: (tuning, []) for index, tuning in orders.start.items()}
        for tuning, blocks in self._captures.values():
            if len(blocks) < self._monitor.capture_blocks(tuning.octaves):
                blocks.append(block)
        if self.trace:
            self.trace.orders.append(orders)
        return orders.events

    def _next_verdict(self) -> Verdict:
        """Classifies all frames that have been read only when one is needed, as batches are quicker."""
        if not self._verdicts:
            frames, levels = zip(*self._frames, strict=True)
            logits, self._frames = self._classify(np.stack(frames)), []
            self._verdicts += (
                Verdict(votes_of(row, self._monitor), level)
                for row, level in zip(logits, levels, strict=True)
            )
            if self.trace:
                self.trace.frames += frames
                self.trace.logits += list(logits)
                self.trace.verdicts += self._verdicts
        return self._verdicts.popleft()
