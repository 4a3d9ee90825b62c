"""This module holds the components that choose among a frame's positions, or turn their order round."""

import numpy as np
from amaranth import Module, Mux, Signal, Value

from iqflow.common.integers import ceil_div
from iqflow.hw.family import PORTABLE, Family
from iqflow.hw.plan.pipeline.memories import PickUnit, ReverseUnit
from iqflow.hw.rtl.memory import ram
from iqflow.hw.rtl.pipeline import delay_pulse, register
from iqflow.hw.rtl.sequence import SequenceGenerator
from iqflow.hw.rtl.unit import DatapathComponent


class Picker(DatapathComponent[PickUnit]):
    """The picker passes on one position of each frame.

    Ports:
        `i`: chunks of `unit.positions` positions.
        `o`: the chunks of the position `unit.position`.

    Throughput: one chunk per cycle. Latency: one cycle.
    """

    def elaborate(self, platform: object) -> Module:
        m, unit, valid = Module(), self.unit, self.i.valid
        bundles, (bundle, place) = (
            ceil_div(unit.codes.length, unit.positions),
            divmod(unit.position, unit.positions),
        )
        ends_bundle = valid & SequenceGenerator(m, valid, unit.chunks, "chunk").last
        is_due = SequenceGenerator(m, ends_bundle, bundles, "bundle").output(
            np.arange(bundles) == bundle, "due"
        )
        m.d.sync += self.o.valid.eq(valid & is_due)
        chosen = self.i.payload.as_value().word_select(place, len(self.o.payload.as_value()))
        m.d.comb += self.o.payload.eq(register(m, chosen, "picked"))
        return m


class Reverser(DatapathComponent[ReverseUnit]):
    """The reverser writes frames into one RAM upwards and downwards in turn, and reads each the other way.

    The next frame is written just behind the reader, so one frame of memory is enough.

    Ports:
        `i`: chunks of one position.
        `o`: the same chunks, last position first, one in every cycle.

    Throughput: one chunk per cycle. Latency: three cycles from a frame's last chunk to its first result.
    """

    def __init__(self, unit: ReverseUnit, family: Family = PORTABLE) -> None:
        self._family = family
        super().__init__(unit)

    def elaborate(self, platform: object) -> Module:
        m, unit = Module(), self.unit
        m.submodules.frame = frame = ram(len(self.i.payload.as_value()), unit.depth, self._family)
        write, read, reading = frame.write_port(), frame.read_port(), Signal()
        write_at, is_written = self._walk(m, self.i.valid, "write", is_reader=False)
        read_at, is_read = self._walk(m, reading, "read", is_reader=True)
        m.d.sync += reading.eq(is_written | reading & ~is_read)
        m.d.comb += [write.addr.eq(write_at), write.data.eq(self.i.payload), write.en.eq(self.i.valid)]
        m.d.comb += [read.addr.eq(read_at), self.o.payload.eq(register(m, read.data, "chunk"))]
        m.d.comb += self.o.valid.eq(delay_pulse(m, reading, 2, "valid"))
        return m

    def _walk(self, m: Module, step: Value, name: str, *, is_reader: bool) -> tuple[Value, Value]:
        """Returns an address, and a pulse with a frame's last step.

        After a frame the writer goes one position further and then turns, and the reader turns at once.
        """
        length, chunks = self.unit.codes.length, self.unit.chunks
        ends_position = SequenceGenerator(m, step, chunks, f"{name}_chunk").last
        ends_frame = (
            ends_position & SequenceGenerator(m, step & ends_position, length, f"{name}_position").last
        )
        address = Signal(range(self.unit.depth), name=f"{name}_at", init=(length - 1) * chunks * is_reader)
        falls = Signal(name=f"{name}_falls", init=is_reader)
        goes_back = ends_position & (falls ^ ends_frame if is_reader else falls)
        with m.If(step):
            m.d.sync += [
                address.eq(address + Mux(goes_back, 1 - 2 * chunks, 1)),
                falls.eq(falls ^ ends_frame),
            ]
        return address, step & ends_frame
