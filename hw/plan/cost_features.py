"""Defines the cost features, which are the inputs of the linear cost model in `cost/`."""

import math
from collections import Counter

from iqflow.common.integers import ceil_div
from iqflow.hw.family import Family, Storage
from iqflow.hw.plan.widths import span_of
from iqflow.quant.codes import Ints, bits_for
from iqflow.quant.ops import Reduction

LONGEST_SHIFT_REGISTER = 3


class CostFeatures(Counter[str]):
    """Cost features count what a part of a design is made of, by name.

    "dsp" and "bram" are exact counts of blocks. All others, such as bits of adder, take logic, and need a
    coefficient for each family in cost/coefficients.json.
    """

    def __init__(self, family: Family) -> None:
        super().__init__()
        self.family = family

    def add(self, **amounts: float) -> None:
        """Adds to the named features, rounding each amount."""
        for name, amount in amounts.items():
            self[name] = self.get(name, 0) + round(amount)

    def ram(self, depth: int, bits: int, copies: int = 1) -> None:
        """Adds `copies` of a RAM, in the primitive that its depth calls for."""
        family, storage = self.family, self.family.storage(depth, writable=True)
        if storage is Storage.BLOCK:
            self.add(bram=copies * family.blocks(depth, bits), block_rams=copies)
        elif family.lut_ram_depth:
            banks = ceil_div(depth, family.lut_ram_depth)
            cells = (
                ceil_div(bits * banks, family.lut_ram_width)
                if family.lut_ram_depth > 16
                else ceil_div(bits, 4) * banks
            )
            self.add(
                ram_cells=copies * cells, ram_bits=copies * bits, ram_bank_bits=copies * bits * (banks - 1)
            )
        else:
            self.add(flop_ram_bits=copies * bits * depth)

    def delay_line(self, length: int, bits: int) -> None:
        """Adds a delay line, in registers or, if it is long, in a RAM."""
        if length > LONGEST_SHIFT_REGISTER:
            self.ram(length, bits)
        else:
            self.add(register_bits=length * bits)

    def table(self, depth: int, bits: int, entropy: float = 1) -> None:
        """Adds constants in logic. A shallow table has few different columns, and equal ones are shared."""
        if depth > 1:
            different = 2.0 ** min(depth * entropy, 40)
            columns = -different * math.expm1(-bits / different)
            deep = columns * entropy / 16
            self.add(table_columns=columns, table_over_16=deep * max(depth - 16, 0))
            self.add(table_over_32=deep * max(depth - 32, 0), table_over_64=deep * max(depth - 64, 0))

    def rom(self, depth: int, bits: int, entropy: float = 1) -> None:
        """Adds a ROM, in block RAM or in logic."""
        if self.family.storage(depth, writable=False) is Storage.BLOCK:
            self.add(bram=self.family.blocks(depth, bits))
        else:
            self.table(depth, bits, entropy)

    def constants(self, values: Ints, lanes: int) -> None:
        """Adds the table from which `lanes` lanes read one of `values` for each channel."""
        low, high = span_of(values)
        if (depth := ceil_div(len(values), lanes)) > 1 and low < high:
            self.table(depth, lanes * bits_for(low, high))
            self.add(constant_bits=min(lanes * bits_for(low, high), 2 ** min(depth, 40)))

    def tree(
        self, count: int, terms: int, bits: int, most_bits: int, reduction: Reduction = Reduction.SUM
    ) -> int:
        """Adds `count` pipelined reduction trees of `terms` each, and returns the width of their results."""
        name = "running_max_bits" if reduction is Reduction.MAX else "tree_bits"
        while terms > 1:
            bits = min(bits + 1, most_bits)
            self.add(**{name: count * bits * (terms // 2)}, delay_bits=count * bits * (terms % 2))
            self.add(adders=count * (terms // 2))
            terms = ceil_div(terms, 2)
        return bits

    def fifo(self, depth: int, bits: int, slots: int) -> None:
        """Adds a FIFO, and the upsizer that fills each of its words from `slots` chunks."""
        self.ram(depth, bits)
        self.add(
            fifos=1,
            pointer_bits=(depth - 1).bit_length(),
            packer_bits=bits * (slots > 1),
            packer_slots=slots - 1,
        )
