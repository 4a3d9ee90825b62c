"""This module holds what every engine is built from: a step's operands, and the weights for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from amaranth import Cat, Const, Module, Shape, Signal, Value

from iqflow.hw.plan.engines.base import Products
from iqflow.hw.rtl.memory import read_weights
from iqflow.hw.rtl.pipeline import delay
from iqflow.hw.rtl.sequence import count_up
from iqflow.hw.rtl.weight_ram import WeightRams
from iqflow.quant.codes import Ints

Sums = list[list[Value]]  # By position, then by output.


def weight_shape(products: Products) -> Shape:
    """Returns the shape of one weight."""
    return Shape(products.weight_bits, products.weight_span[0] < 0)


@dataclass(frozen=True, eq=False)
class Step:
    """A step gives an engine its module, its operands and its weight ROMs.

    `announced` pulses `OPERAND_LEAD` cycles ahead of each step's `values`. Sums wrap around in `total`.
    """

    m: Module
    platform: object
    products: Products
    announced: Value
    values: Sequence[Value]
    total: Shape
    rams: WeightRams | None = None  # If the weights are loadable.

    @cached_property
    def table(self) -> Ints:
        """Returns the weights, as (steps, outputs, terms)."""
        return self.products.nest.weights_by_step()

    @cached_property
    def _addresses(self) -> list[Value]:
        return [count_up(self.m, self.announced, len(self.table), "weights_at")]

    def weights(self, fields: Ints, bits: Sequence[int], late: int = 0) -> Value:
        """Returns this step's row of `fields`, `late` cycles after its values. `bits` repeats along it."""
        rows = fields.reshape(len(fields), -1)
        widths = np.resize(bits, rows.shape[1])
        if len(rows) == 1 and not self.rams:
            return Cat(
                Const(*pair) for pair in zip((rows[0] % (1 << widths)).tolist(), widths.tolist(), strict=True)
            )
        while len(self._addresses) <= late:
            self._addresses.append(delay(self.m, self._addresses[-1], 1, "weights_at"))
        name = f"weights{late}"
        if self.rams:
            return self.rams.read(name, self._addresses[late])
        return read_weights(
            self.m, self.platform, rows, widths, self._addresses[late], self.products.family, name
        )

    def bundle(self, values: Sequence[Value]) -> Signal:
        """Returns `values` as one wire, so that the Verilog need not spell them out for each reader."""
        wire = Signal(sum(map(len, values)), name="values")
        self.m.d.comb += wire.eq(Cat(values))
        return wire

    def by_output(self, position: int) -> list[tuple[int, ...]]:
        """Returns which of `values` each output takes. Outputs of one group take the same."""
        return list(map(tuple, self.products.nest.wiring[position].tolist()))
