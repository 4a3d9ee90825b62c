"""Describes a RAM of a loadable core, which is written 32 bits at a time and read a whole row at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iqflow.common.integers import ceil_div
from iqflow.hw.family import Family, Storage
from iqflow.hw.plan.cost_features import CostFeatures

WORD_BITS = 32
READ_LATENCY = 2

_MOST_LUT_RAM_ROWS = 32  # Times the depth of one LUT, this many bits are smaller in LUTs than in a block.


@dataclass(frozen=True, eq=False)
class WeightMemory:
    """A weight memory has `depth` rows of `bits`, cut into columns of one word that each are a RAM.

    `fields` gives its contents, as (depth, fields), and the fields' widths, which repeat along a row.
    It is built `readers` times, and all copies are written together.
    """

    name: str
    depth: int
    bits: int
    fields: Callable[[], tuple[NDArray[Any], Sequence[int]]]
    readers: int = 1

    @property
    def columns(self) -> list[int]:
        """Returns the width of each column."""
        return [min(WORD_BITS, self.bits - start) for start in range(0, self.bits, WORD_BITS)]

    def words(self) -> list[list[int]]:
        """Returns each column's words."""
        fields, bits = self.fields()
        rows = fields.reshape(self.depth, -1)
        widths = np.resize(bits, rows.shape[1]).tolist()
        assert sum(widths) == self.bits, f"{self.name} was planned with {self.bits} bits, not {sum(widths)}"
        places = list(zip(widths, accumulate(widths, initial=0), strict=False))
        packed = [
            sum(value % (1 << width) << start for value, (width, start) in zip(row, places, strict=True))
            for row in rows.tolist()
        ]
        return [
            [row >> start & (1 << WORD_BITS) - 1 for row in packed]
            for start in range(0, self.bits, WORD_BITS)
        ]

    def count(self, features: CostFeatures) -> None:
        """Adds its cost features."""
        family, copies = features.family, self.readers if self.depth > 1 else 1
        features.add(lut_bits=3 * len(self.columns), register_bits=len(self.columns))  # The write enables.
        for bits in self.columns:
            if (storage := column_storage(self.depth, bits, family)) is Storage.BLOCK:
                features.add(bram=copies * family.blocks(self.depth, bits))
            elif self.depth == 1:
                features.add(register_bits=bits)
            elif storage is Storage.LOGIC:
                features.add(flop_ram_bits=copies * bits * self.depth)
            else:
                features.ram(self.depth, bits, copies)


def column_storage(depth: int, bits: int, family: Family) -> Storage:
    """Returns the primitive for one column. That of a single row is a register."""
    storage, lut_depth = family.storage(depth, writable=True), family.lut_ram_depth
    if depth == 1 or storage is not Storage.DISTRIBUTED or not lut_depth:
        return Storage.LOGIC if depth == 1 else storage
    return storage if ceil_div(depth, lut_depth) * bits <= _MOST_LUT_RAM_ROWS else Storage.BLOCK


def by_lane(values: NDArray[Any], lanes: int) -> NDArray[Any]:
    """Returns per-channel values as (lanes, chunks, values). Lanes past the last channel repeat it."""
    count = ceil_div(len(values), lanes)
    return (
        values[np.minimum(np.arange(count * lanes), len(values) - 1)].reshape(count, lanes, -1).swapaxes(0, 1)
    )
