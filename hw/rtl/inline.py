"""What the units after a MAC array share: a chunk in and a chunk out, a fixed time later."""

from typing import Generic, TypeVar

from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from iqflow.hw.plan.units import Unit
from iqflow.hw.rtl.bus import chunks, shape_of

Spec = TypeVar("Spec", bound=Unit)


class Inline(wiring.Component, Generic[Spec]):
    """Throughput: one chunk per cycle. Latency: `unit.latency`."""

    def __init__(self, unit: Spec, **more: wiring.Member) -> None:
        self.unit = unit
        ports = {
            "i": In(chunks(shape_of(unit.codes), unit.lanes)),
            "o": Out(chunks(shape_of(unit.out), unit.lanes)),
        }
        super().__init__(ports | more)
