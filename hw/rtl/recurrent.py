"""This module holds the recurrent cell, whose units are those of any stage."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from amaranth import Const, Module, Mux, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In

from iqflow.hw.plan.pipeline.links import DownsizerSpec
from iqflow.hw.plan.pipeline.recurrent import CellPart, RecurrentUnit
from iqflow.hw.plan.pipeline.units import ReplayUnit, Unit
from iqflow.hw.rtl.fifo import CreditFifo
from iqflow.hw.rtl.pipeline import chunks, delay, delay_pulse, pack, register, shape_of, words
from iqflow.hw.rtl.sequence import SequenceGenerator
from iqflow.hw.rtl.unit import DatapathComponent
from iqflow.hw.rtl.weight_ram import share_load
from iqflow.hw.rtl.width_converter import Downsizer

# Makes a unit's component, given how its side inputs are cut, and names it.
Build = Callable[[Unit, Sequence[DownsizerSpec]], tuple[Any, str]]


class RecurrentCell(DatapathComponent[RecurrentUnit]):
    """The recurrent cell computes the next states from one position of each operand.

    Ports:
        `i`: the first operand. A position's chunks must come in consecutive cycles.
        `operand0`, `operand1`, …: words from the FIFOs of the others, which must be valid with those chunks.
        `o`: the chunks of the state that is the result.

    Throughput: one position every `unit.period` cycles. Latency: `unit.latency` cycles to the first chunk.
    """

    def __init__(self, unit: RecurrentUnit, downsizers: Sequence[DownsizerSpec], build: Build) -> None:
        self._downsizers, self._build = downsizers, build
        ports = {
            f"operand{n}": In(words(shape_of(unit.cell.streams[n + 1]), spec.width))
            for n, spec in enumerate(downsizers)
        }
        super().__init__(unit, **ports)

    def elaborate(self, platform: object) -> Module:
        m, unit, cell, valid = Module(), self.unit, self.unit.cell, self.i.valid
        streams = [
            chunks(shape_of(codes), unit.lanes).create(path=(f"stream{n}",))
            for n, codes in enumerate(cell.streams)
        ]
        _drive(m, streams[0], self.i.payload, valid)
        for n, spec in enumerate(self._downsizers):
            m.submodules[f"reader{n}"] = reader = Downsizer(spec, shape_of(cell.streams[n + 1]))
            wiring.connect(m, wiring.flipped(getattr(self, f"operand{n}")), reader.i)
            m.d.comb += reader.step.eq(valid)
            _drive(m, streams[n + 1], reader.o.payload, reader.o.valid)

        begins, is_first = self._place(m, valid, 0, "input")
        for stream in unit.played_states:
            self._play(m, streams, stream, is_first)
        components = [
            component
            for index, part in enumerate(unit.parts)
            for component in self._add(m, streams, part, f"part{index}", begins, is_first)
        ]
        if unit.memories:
            share_load(m, self.load, components)
        result = streams[cell.op.states[cell.op.result].update]
        _drive(m, self.o, result.payload, result.valid)
        return m

    def _place(self, m: Module, valid: Value, position: int, name: str) -> tuple[Value, Value]:
        """Returns a pulse with each position's first chunk, and whether the chunk is of `position`."""
        length, count = self.unit.codes.length, self.unit.chunks
        chunk = SequenceGenerator(m, valid, count, f"{name}_chunk")
        positions = SequenceGenerator(m, valid & chunk.last, length, f"{name}_position")
        begins = valid & chunk.output(np.arange(count) == 0, "first")
        return begins, positions.output(np.arange(length) == position, "matches")

    def _store(self, m: Module, stream: int, name: str) -> CreditFifo:
        cell = self.unit.cell
        word = data.ArrayLayout(shape_of(cell.streams[stream]), self.unit.lanes)
        m.submodules[name] = fifo = CreditFifo(word, cell.store_depth, cell.family)
        return fifo

    def _play(self, m: Module, streams: list[Any], stream: int, is_first: Value) -> None:
        """Gives a state in step with the operands: its initial code, or what the last position left."""
        cell, valid = self.unit.cell, self.i.valid
        state, shape = cell.op.states[cell.state_of(stream) or 0], shape_of(cell.streams[stream])
        store, update = self._store(m, stream, f"state{stream}"), streams[state.update]
        _, is_last = self._place(m, update.valid, self.unit.codes.length - 1, f"update{stream}")
        _drive(m, store.i, update.payload, update.valid & ~is_last)
        m.d.comb += store.o.ready.eq(valid & ~is_first)
        value = Mux(
            is_first, Const(state.initial, shape).replicate(self.unit.lanes), store.o.payload.as_value()
        )
        m.d.comb += streams[stream].payload.eq(register(m, value, f"state{stream}"))
        m.d.sync += streams[stream].valid.eq(valid)

    def _add(
        self, m: Module, streams: list[Any], part: CellPart, name: str, begins: Value, is_first: Value
    ) -> list[Any]:
        cell, lanes, first = self.unit.cell, self.unit.lanes, part.units[0]
        whole_words = DownsizerSpec(lanes, lanes, np.zeros(1, np.int64), np.full(1, lanes))
        components: list[Any] = []
        for index, unit in enumerate(part.units):
            component, kind = self._build(unit, [whole_words] * len(unit.side_inputs))
            m.submodules[f"{name}_{kind}{index}"] = component
            if components:
                wiring.connect(m, components[-1].o, component.i)
            components.append(component)

        source, head = streams[part.source], components[0]
        if isinstance(first, ReplayUnit) and first.initial is not None:
            source = streams[cell.op.states[cell.state_of(part.source) or 0].update]
            m.d.comb += [head.start.eq(begins), head.afresh.eq(is_first)]
        late = [delay(m, value, part.delay, f"{name}_late") for value in source.payload]
        _drive(m, head.i, late, delay_pulse(m, source.valid, part.delay, f"{name}_due"))
        if part.side is not None:
            store = self._store(m, part.side, f"{name}_side")
            _drive(m, store.i, streams[part.side].payload, streams[part.side].valid)
            wiring.connect(m, store.o, head.other)
        results = list(components[-1].o.payload)
        for index, stream in enumerate(part.results):
            _drive(m, streams[stream], results[index * lanes :][:lanes], components[-1].o.valid)
        return components


def _drive(m: Module, stream: Any, codes: Any, valid: Value) -> None:
    m.d.comb += [stream.payload.eq(pack(codes, stream.payload.shape().elem_shape)), stream.valid.eq(valid)]
