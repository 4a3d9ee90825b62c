"""The array of multiply-accumulators, which also serves pools whose windows overlap."""

import numpy as np
from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from iqflow.hw.plan.units import ArrayUnit
from iqflow.hw.rtl.arithmetic import combine, partial_products, tree
from iqflow.hw.rtl.bus import chunks, delay_pulse, register, shape_of
from iqflow.hw.rtl.cells import copies
from iqflow.hw.rtl.line_buffer import operands
from iqflow.hw.rtl.memory import count_up, read_weights
from iqflow.hw.rtl.player import Player
from iqflow.quant.codes import bits_for
from iqflow.quant.ops import Pool, Reduction


def _weight_shape(unit: ArrayUnit) -> Shape:
    return Shape(bits_for(*unit.weight_span), unit.weight_span[0] < 0)


class Dot(wiring.Component):
    """One output channel: products, their tree, the accumulator, and a register for the result.

    `add`, `clear` and `load` act on what leaves the tree. While `load` is low, the result takes
    `shift_in`, so that a column of these passes its results down to the requantizer.
    """

    def __init__(self, unit: ArrayUnit) -> None:
        self._unit = unit
        terms, total = unit.sweep.terms, shape_of(unit.out)
        weights = {"weights": In(data.ArrayLayout(_weight_shape(unit), terms))} if unit.multipliers else {}
        super().__init__(
            {
                "values": In(data.ArrayLayout(shape_of(unit.sweep.operands), terms)),
                **weights,
                "add": In(1),
                "clear": In(1),
                "load": In(1),
                "shift_in": In(total),
                "result": Out(total),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, unit, sweep = Module(), self._unit, self._unit.sweep
        reduction = sweep.op.reduction if isinstance(sweep.op, Pool) else Reduction.SUM
        terms = list(self.values)
        if unit.multipliers:
            terms = [
                term
                for value, weight in zip(self.values, self.weights, strict=True)
                for term in partial_products(
                    m, platform, (value, sweep.operands.span), (weight, unit.weight_span), unit.family
                )
            ]
        total = tree(m, terms, len(self.result), reduction)
        if sweep.accumulates:
            # Clearing after a group, not selecting before the next, keeps multiplexers off the adder.
            so_far = Signal.like(self.result, reset_less=True)
            total = combine(reduction, so_far, total)
            with m.If(self.clear):
                m.d.sync += so_far.eq(0 if reduction is Reduction.SUM else unit.out.span[0])
            with m.Elif(self.add):
                m.d.sync += so_far.eq(total)
        if sweep.fold.outputs > unit.lanes:
            total = Mux(self.load, total, self.shift_in)
        m.d.comb += self.result.eq(register(m, total, "held", self.result.shape()))
        return m


class MacArray(wiring.Component):
    """Works out `fold.outputs` channels at a time, and passes them on `fold.lanes` per cycle.

    Throughput: one step per cycle. Latency: `unit.latency` from a group's last step to its first chunk.
    """

    def __init__(self, unit: ArrayUnit) -> None:
        self._unit = unit
        super().__init__({"i": In(operands(unit.sweep)), "o": Out(chunks(shape_of(unit.out), unit.lanes))})

    def elaborate(self, platform: object) -> Module:
        m, unit, sweep = Module(), self._unit, self._unit.sweep
        dots = copies(m, platform, lambda: Dot(unit), sweep.fold.outputs, "dot")

        nearly = delay_pulse(m, self.i.step, unit.latency - 2, "step")
        closes = nearly & Player(m, nearly, sweep.step_count, "step").play(sweep.steps.closes, "closes")
        add, load, clear = Signal(), Signal(), Signal(init=1)
        m.d.sync += [add.eq(nearly), load.eq(closes), clear.eq(closes)]

        gathered: dict[int, Value] = {}
        for index, (dot, wires) in enumerate(zip(dots, sweep.wiring.tolist(), strict=True)):
            if wires[0] not in gathered:
                gathered[wires[0]] = Signal(len(dot.values.as_value()), name="values")
                m.d.comb += gathered[wires[0]].eq(Cat(self.i.values[wire] for wire in wires))
            m.d.comb += [dot.values.eq(gathered[wires[0]]), dot.add.eq(add), dot.clear.eq(clear)]
            behind = dots[index + unit.lanes :]
            m.d.comb += [dot.load.eq(load | (not behind)), dot.shift_in.eq(behind[0].result if behind else 0)]
        if unit.multipliers:
            m.d.comb += Cat(dot.weights for dot in dots).eq(self._weights(m, platform))

        per_group = sweep.fold.outputs // unit.lanes
        leaving = np.minimum(unit.chunks - np.arange(sweep.groups) * per_group, per_group)
        left = Signal(range(-per_group, 1))
        m.d.sync += left.eq(
            Mux(load, Player(m, load, sweep.groups, "group").play(-leaving, "size"), left + left[-1])
        )
        m.d.comb += [
            self.o.valid.eq(left[-1]),
            self.o.payload.eq(Cat(dot.result for dot in dots[: unit.lanes])),
        ]
        return m

    def _weights(self, m: Module, platform: object) -> Value:
        shape, rows = _weight_shape(self._unit), self._unit.sweep.weights_by_step()
        if len(rows) == 1:
            return Cat(Const(weight, shape) for weight in rows.ravel().tolist())
        address = count_up(m, self.i.step, len(rows), "weights_at")
        rows = rows.reshape(len(rows), -1)
        return read_weights(m, platform, rows, shape.width, address, self._unit.family)
