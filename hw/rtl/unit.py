"""This module holds what the components after a MAC array share: a chunk in, and a chunk out later."""

from collections.abc import Callable
from dataclasses import replace
from typing import Generic, TypeVar

from amaranth import Cat, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from iqflow.hw.plan.pipeline.units import Unit
from iqflow.hw.rtl.cells import copies
from iqflow.hw.rtl.pipeline import chunks, shape_of
from iqflow.hw.rtl.weight_ram import load_port

Spec = TypeVar("Spec", bound=Unit)


class DatapathComponent(wiring.Component, Generic[Spec]):
    """This is the base class of the components that turn a unit's chunks into others, and never stall.

    Ports:
        `i`: chunks of `unit.codes`.
        `o`: chunks of `unit.out`.
        `load`: writes `unit.memories`, if there are any.

    Throughput: one chunk per cycle. Latency: `unit.latency` cycles.
    """

    def __init__(self, unit: Spec, **more: wiring.Member) -> None:
        self.unit = unit
        ports = {
            "i": In(chunks(shape_of(unit.codes), unit.positions * unit.lanes)),
            "o": Out(chunks(shape_of(unit.out), unit.positions_out * unit.lanes)),
        }
        super().__init__(ports | load_port(unit.memories) | more)


class Replicated(DatapathComponent[Unit]):
    """This component repeats another, which `make` builds for one position, for each position of a bundle.

    Ports:
        `i`: chunks of `unit.positions` positions.
        `o`: their results.

    Throughput: one chunk per cycle. Latency: `unit.latency` cycles.
    """

    def __init__(self, unit: Unit, make: Callable[[Unit], wiring.Component]) -> None:
        self._make = make
        super().__init__(unit)

    def elaborate(self, platform: object) -> Module:
        m, unit = Module(), self.unit
        parts = copies(
            m, platform, lambda: self._make(replace(unit, positions=1)), unit.positions, "position"
        )
        m.d.comb += [part.i.valid.eq(self.i.valid) for part in parts]
        m.d.comb += [
            Cat(part.i.payload for part in parts).eq(self.i.payload),
            self.o.payload.eq(Cat(part.o.payload for part in parts)),
            self.o.valid.eq(parts[0].o.valid),
        ]
        return m
