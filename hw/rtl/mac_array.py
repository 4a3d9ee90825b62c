"""This module holds the array of multiply-accumulators, which also serves pools whose windows overlap."""

import numpy as np
from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from iqflow.hw.plan.engines.adders import AdderProducts
from iqflow.hw.plan.pipeline.units import ArrayUnit
from iqflow.hw.rtl.arithmetic import combine
from iqflow.hw.rtl.cells import copies
from iqflow.hw.rtl.engines.step import Step
from iqflow.hw.rtl.engines.table import sums_of
from iqflow.hw.rtl.line_buffer import operands
from iqflow.hw.rtl.pipeline import chunks, delay_pulse, pack, register, shape_of
from iqflow.hw.rtl.sequence import SequenceGenerator
from iqflow.hw.rtl.weight_ram import WeightRams, load_port
from iqflow.quant.ops import Pool, Reduction


class Accumulator(wiring.Component):
    """The accumulator adds up one output's steps, or keeps their maximum, and holds the result.

    For a digit-serial engine it shifts its total up by a digit at each step.

    Ports:
        `sum`: one step's sum.
        `add`: takes `sum` into the total.
        `clear`: starts a new total after this step. It must be high once before the first.
        `load`: puts the total, with this step's `sum`, into `result`.
        `shift_in`: what `result` takes while `load` is low, so that a column of these is a shift register. It
            is used only if the array has more outputs than lanes.
        `result`: the output register.

    Throughput: one step per cycle. Latency: one cycle from `sum` to `result`.
    """

    def __init__(self, unit: ArrayUnit) -> None:
        self._unit, total = unit, shape_of(unit.out)
        controls = dict.fromkeys(["add", "clear", "load"], In(1))
        super().__init__({"sum": In(total), **controls, "shift_in": In(total), "result": Out(total)})

    def elaborate(self, platform: object) -> Module:
        m, unit, nest = Module(), self._unit, self._unit.nest
        reduction = nest.op.reduction if isinstance(nest.op, Pool) else Reduction.SUM
        total = self.sum
        if nest.accumulates:
            # Clearing after a group, not selecting before the next, keeps multiplexers off the adder.
            so_far = Signal.like(self.result, reset_less=True)
            place = unit.products.digit_bits if isinstance(unit.products, AdderProducts) else 0
            total = combine(reduction, so_far.shift_left(place), total)
            with m.If(self.clear):
                m.d.sync += so_far.eq(0 if reduction is Reduction.SUM else unit.out.span[0])
            with m.Elif(self.add):
                m.d.sync += so_far.eq(total)
        if nest.fold.outputs > unit.lanes:
            total = Mux(self.load, total, self.shift_in)
        m.d.comb += self.result.eq(register(m, total, "held", self.result.shape()))
        return m


class MacArray(wiring.Component):
    """The MAC array computes `fold.outputs` channels (its PEs) of a bundle at a time, with the fold's engine.

    Ports:
        `i`: each step's operands, from a line buffer or a replay buffer.
        `o`: the sums, `fold.lanes` channels of each position per cycle.
        `load`: writes the weights, if they are loadable.

    Throughput: one step per cycle. Latency: `unit.latency` cycles from a group's last `i.step` to its first
    chunk.
    """

    def __init__(self, unit: ArrayUnit) -> None:
        self._unit = unit
        results = chunks(shape_of(unit.out), unit.positions * unit.lanes)
        super().__init__({"i": In(operands(unit.nest)), "o": Out(results), **load_port(unit.memories)})

    def elaborate(self, platform: object) -> Module:
        m, unit, nest = Module(), self._unit, self._unit.nest
        rams = (
            WeightRams(m, platform, self.load, unit.memories, unit.products.family) if unit.memories else None
        )
        sums = sums_of(
            Step(m, platform, unit.products, self.i.step, list(self.i.values), shape_of(unit.out), rams)
        )
        if not unit.holds:
            m.d.comb += self.o.valid.eq(delay_pulse(m, self.i.step, unit.latency, "step"))
            m.d.comb += self.o.payload.eq(pack((value for row in sums for value in row), shape_of(unit.out)))
            return m

        nearly = delay_pulse(m, self.i.step, unit.latency - 2, "step")
        closes = nearly & SequenceGenerator(m, nearly, nest.step_count, "step").output(
            nest.steps.closes, "closes"
        )
        add, load, clear = Signal(), Signal(), Signal(init=1)
        m.d.sync += [add.eq(nearly), load.eq(closes), clear.eq(closes)]

        cells, results = copies(m, platform, lambda: Accumulator(unit), unit.products.sums, "accumulator"), []
        for position, row in enumerate(sums):
            column = cells[position * len(row) :][: len(row)]
            for index, (cell, value) in enumerate(zip(column, row, strict=True)):
                behind = column[index + unit.lanes :]
                m.d.comb += [cell.sum.eq(value), cell.add.eq(add), cell.clear.eq(clear)]
                m.d.comb += [
                    cell.load.eq(load | (not behind)),
                    cell.shift_in.eq(behind[0].result if behind else 0),
                ]
            results += [cell.result for cell in column[: unit.lanes]]

        per_group = nest.fold.outputs // unit.lanes
        leaving = np.minimum(unit.chunks - np.arange(nest.groups) * per_group, per_group)
        left = Signal(range(-per_group, 1))
        m.d.sync += left.eq(
            Mux(
                load,
                SequenceGenerator(m, load, nest.groups, "group").output(-leaving, "size"),
                left + left[-1],
            )
        )
        m.d.comb += [self.o.valid.eq(left[-1]), self.o.payload.eq(Cat(results))]
        return m
