"""Plans a requantizer that has a small table for each channel, and no multiplier.

A channel's input range is cut into buckets of 2^shift values, as wide as they can be with at most one
threshold inside each. A bucket's word is its first code above the threshold's distance from the bucket's
end. Adding the input's low bits to it carries into the code just where the threshold is reached.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from iqflow.common.integers import ceil_div
from iqflow.hw.family import Family
from iqflow.hw.plan.cost_features import CostFeatures
from iqflow.hw.plan.pipeline.units import Unit
from iqflow.quant.codes import Codes, Ints, bits_for
from iqflow.quant.ops import Requantize

_MOST_BUCKETS = 256
_MOST_TABLE_BITS = 2048  # In the mean channel. Beyond that a multiplier is smaller.
_LEAST_BLOCK_BITS = 512  # Less is not worth a whole block RAM.


@dataclass(frozen=True, eq=False)
class ChannelTable:
    """This is one channel's step function. A falling channel looks up ~x, so that its steps rise too."""

    falls: bool
    span: tuple[int, int]  # Of what is looked up.
    thresholds: Ints  # Those within the span.
    least: int  # The code below them all.
    shift: int
    first: int  # The first bucket in the table.
    buckets: int
    clamps: bool  # Whether inputs can lie beyond the table, which then has a constant bucket at each end.
    in_block: bool = False

    @classmethod
    def of(cls, op: Requantize, codes: Codes, channel: int) -> "ChannelTable":
        """Returns the table with the widest buckets."""
        sign = int(op.sign[channel])
        falls, row = sign < 0, op.thresholds[channel] - (sign < 0)
        low, high = sorted(sign * int(end[channel]) - falls for end in (codes.low, codes.high))
        inside, least = row[(row > low) & (row <= high)], op.base + int((row <= low).sum())
        if not len(inside):
            return cls(falls, (low, high), inside, least, 0, 0, 0, clamps=False)
        shift = next(it for it in range((high - low).bit_length(), -1, -1) if _one_to_a_bucket(inside, it))
        return cls(falls, (low, high), inside, least, 0, 0, 0, clamps=False)._cut(shift)

    def _cut(self, shift: int) -> "ChannelTable":
        low, high = (end >> shift for end in self.span)
        first, last = (int(self.thresholds[0]) >> shift) - 1, (int(self.thresholds[-1]) - 1 >> shift) + 1
        clamps = bits_for(0, high - low) > bits_for(0, last - first)
        first, last = (first, last) if clamps else (low, high)
        return replace(self, shift=shift, first=first, buckets=last - first + 1, clamps=clamps)

    def for_block(self, family: Family) -> "ChannelTable":
        """Returns the table in its share of a block RAM, if that pays, with the narrowest buckets that fit.

        With room for every value it needs no adder.
        """
        sharers, (depth, width) = family.tables_per_block, family.block_shapes[0]
        shapes = family.block_shapes if sharers == 1 else ((depth, width // sharers),)
        if self.table_bits * sharers >= _LEAST_BLOCK_BITS:
            for table in map(self._cut, range(self.shift + 1)):
                if any(
                    table.buckets <= rows and table.code_bits + table.shift <= bits for rows, bits in shapes
                ):
                    return replace(table, in_block=True)
        return self

    @property
    def address_bits(self) -> int:
        """Returns the width of a bucket's number."""
        return bits_for(0, self.buckets - 1)

    @property
    def code_bits(self) -> int:
        """Returns the bits in which this channel's codes differ."""
        return bits_for(self.least, self.least + len(self.thresholds))

    @property
    def table_bits(self) -> int:
        """Returns the bits of the table, less the top bits of its codes, which change rarely."""
        changing = min(self.buckets, len(self.thresholds) * 2)
        return changing * (self.shift + max(self.code_bits - 2, 1))

    def words(self) -> Ints:
        """Returns the word of each bucket from `first` on, for every address."""
        size = 1 << self.shift
        starts = (self.first + np.arange(1 << self.address_bits)) * size
        reached = np.searchsorted(self.thresholds, starts, "right")
        following = np.append(self.thresholds, starts[-1] + size)[reached]
        words: Ints = (self.least + reached) * size + (starts + size - following).clip(0)
        return words


def _one_to_a_bucket(thresholds: Ints, shift: int) -> bool:
    return bool(np.diff(thresholds[thresholds % (1 << shift) > 0] >> shift).all())


@lru_cache(maxsize=256)
def tables_of(op: Requantize, codes: Codes) -> tuple[ChannelTable, ...] | None:
    """Returns each channel's table, or None if they would be too large."""
    tables = []
    for channel in range(codes.channels):
        tables.append(ChannelTable.of(op, codes, channel))
        if tables[-1].buckets > _MOST_BUCKETS:
            return None
    return tuple(tables) if sum(it.table_bits for it in tables) <= _MOST_TABLE_BITS * len(tables) else None


@lru_cache(maxsize=256)
def tables_in_blocks(tables: tuple[ChannelTable, ...], family: Family) -> tuple[ChannelTable, ...]:
    """Returns the same tables, each in a block RAM where that pays."""
    return tuple(table.for_block(family) for table in tables)


@dataclass(frozen=True, eq=False)
class LookupUnit(Unit):
    """This unit requantizes with a lane and a table for each channel. A constant channel costs nothing."""

    tables: tuple[ChannelTable, ...]

    @property
    def reads(self) -> int:
        """Returns the cycles in which a table is read. A block RAM's slow output gets one of its own."""
        return 1 + any(table.in_block for table in self.tables)

    @property
    def clamps(self) -> bool:
        """Returns whether it has the two steps that bring an input into its table's range."""
        return any(table.clamps for table in self.tables)

    @property
    def adds(self) -> bool:
        """Returns whether it has the step that adds the low bits."""
        return any(table.shift for table in self.tables)

    @property
    def latency(self) -> int:
        return 2 * self.clamps + self.reads + self.adds

    def count(self, features: CostFeatures) -> None:
        logic = held = tabled = 0
        for table in self.tables:
            if table.buckets:
                looked_up, added = table.address_bits + table.shift, table.code_bits + table.shift
                upper = bits_for(*table.span) - table.shift
                logic += (upper + table.address_bits + 2) * table.clamps + (added + 2) * bool(table.shift)
                held += (2 * looked_up + (upper - table.address_bits + 1) * table.clamps) * self.clamps
                held += (
                    added * (not table.in_block) + table.shift
                ) * self.reads + table.code_bits * self.adds
                tabled += table.table_bits * (not table.in_block)
        lanes = self.positions
        features.add(
            bram=lanes * ceil_div(sum(it.in_block for it in self.tables), features.family.tables_per_block)
        )
        features.add(lut_bits=lanes * logic, register_bits=lanes * held, lookup_bits=lanes * tabled)
