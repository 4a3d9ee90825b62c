"""Turns a monitor's events into rows like the bursts of `classify`."""

import math
from dataclasses import dataclass

from iqflow.model.modulations import UNKNOWN
from iqflow.model.receiver.annotations import BurstRow, as_row
from iqflow.model.receiver.bandwidth import Band
from iqflow.model.receiver.ddc import Ddc
from iqflow.model.receiver.smoothing import Burst
from iqflow.monitoring.samples import SampleSource
from iqflow.quant.monitor.spec import Event
from iqflow.quant.monitor.tracks import BAND, decimation_for


@dataclass
class EventRows:
    """Describes a monitor's events in the order in which they come, and undoes the wrap of their starts."""

    classes: tuple[str, ...]
    sample_rate: float | None
    source: SampleSource | None = None
    _latest: int | None = None

    def start_of(self, event: Event) -> int:
        """Returns the event's first sample, counted from the reset."""
        near = event.start if self._latest is None else self._latest
        self._latest = near + (event.start - near + 2**31) % 2**32 - 2**31
        return self._latest

    def __call__(self, event: Event) -> BurstRow:
        """Returns the columns of a burst, the power in dB of the source's full scale, and the losses."""
        start, band = self.start_of(event), Band(event.centre / 2**16, event.bandwidth / 2**16)
        capture, tuned_to = (self.source.capture, self.source.frequency) if self.source else (None, None)
        burst = Burst(
            start=start,
            stop=start + event.length,
            label=self.classes[event.label] if event.label < len(self.classes) else UNKNOWN,
            confidence=event.confidence / 255,
            frames=0,
            band=band,
            ddc=Ddc(band.centre, 1 << decimation_for(round(band.width * BAND))[0]),
            center_frequency=capture.frequency_at(start) if capture else tuned_to,
        )
        power = -event.attenuation / 2 - 20 * math.log10(self.source.gain if self.source else 1)
        return {
            **as_row(burst, self.sample_rate),
            "frames": None,
            "power_db": round(power, 1),
            "lost": event.lost,
        }
