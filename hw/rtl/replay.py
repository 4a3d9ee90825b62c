"""This module holds the replay buffer, which lets a pointwise convolution follow another in one stage."""

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from iqflow.hw.plan.pipeline.units import ReplayUnit
from iqflow.hw.rtl.line_buffer import operands
from iqflow.hw.rtl.pipeline import chunks, delay_pulse, register, shape_of
from iqflow.hw.rtl.sequence import SequenceGenerator


class Replay(wiring.Component):
    """The replay buffer repeats a position, row after row, once for each group of a MAC array's outputs.

    It is double-buffered in registers: it collects the next position meanwhile. A bundle of several positions
    must come as one chunk, and leave in one step.

    Ports:
        `i`: the chunks of each position.
        `o`: the operands of each step.
        `start`, `afresh`: only for a recurrent state. A pulse of `start` stands for the last chunk, and with
            `afresh` high the initial code is used, not the chunks.

    Throughput: one position every `nest.step_count` cycles; their last chunks must be no closer. Latency: one
    cycle from a position's last chunk to its first `o.step`.
    """

    def __init__(self, unit: ReplayUnit) -> None:
        self._unit = unit
        arriving = chunks(shape_of(unit.codes), unit.positions * unit.lanes)
        controls = {} if unit.initial is None else {"start": In(1), "afresh": In(1)}
        super().__init__({"i": In(arriving), "o": Out(operands(unit.nest)), **controls})

    def elaborate(self, platform: object) -> Module:
        m, unit, nest = Module(), self._unit, self._unit.nest
        chunk, row = self.i.payload.as_value(), self.o.values.as_value()
        gathered = Signal(unit.chunks * len(chunk), reset_less=True)
        with m.If(self.i.valid):
            m.d.sync += gathered.eq(Cat(gathered[len(chunk) :], chunk))

        if unit.initial is None:
            completes = self.i.valid & SequenceGenerator(m, self.i.valid, unit.chunks, "chunk").last
        else:
            completes, initial = self.start, Const(unit.initial, shape_of(unit.codes))
            with m.If(self.start & self.afresh):
                m.d.sync += gathered.eq(initial.replicate(unit.chunks * unit.lanes))
        left = Signal(range(-nest.step_count, 1))
        m.d.sync += left.eq(Mux(completes, -nest.step_count, left + left[-1]))

        held = Signal(nest.rows * len(row), reset_less=True)
        m.d.sync += held.eq(
            Mux(delay_pulse(m, completes, 1, "complete"), gathered, held.rotate_right(len(row)))
        )
        m.d.comb += [self.o.step.eq(left[-1]), row.eq(register(m, held[: len(row)], "row"))]
        return m
