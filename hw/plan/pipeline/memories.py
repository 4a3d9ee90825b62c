"""Plans the units that look values up or move positions, and compute nothing."""

from dataclasses import dataclass

import numpy as np

from iqflow.common.integers import ceil_div
from iqflow.hw.family import Family
from iqflow.hw.plan.cost_features import CostFeatures
from iqflow.hw.plan.pipeline.units import Unit
from iqflow.quant.codes import Ints, bits_for
from iqflow.quant.ops import Table


@dataclass(frozen=True, eq=False)
class TableUnit(Unit):
    """This unit has a ROM for each lane, addressed by the input's low bits and, if rows differ, the chunk."""

    op: Table
    family: Family

    @property
    def latency(self) -> int:
        return 2

    @property
    def address_bits(self) -> int:
        """Returns the low bits that tell all inputs apart."""
        return bits_for(0, self.codes.span[1] - self.codes.span[0])

    @property
    def depth(self) -> int:
        """Returns the words in each ROM."""
        return (self.chunks if len(self.op.values) > 1 else 1) << self.address_bits

    @property
    def shares_blocks(self) -> bool:
        """Returns whether several lanes' tables lie in one block RAM."""
        family, (rows, bits) = self.family, self.family.block_shapes[0]
        fits = family.deepest_rom < self.depth <= rows and self.out.bits * family.tables_per_block <= bits
        return fits and family.tables_per_block > 1

    def count(self, features: CostFeatures) -> None:
        bits = self.out.bits
        if self.shares_blocks:
            features.add(bram=ceil_div(self.width, self.family.tables_per_block))
        elif shape := self.family.registered_rom(self.depth):
            features.add(bram=self.width * ceil_div(bits, shape[1]))
        else:
            for _ in range(self.width):
                features.rom(self.depth, bits)
            features.add(register_bits=self.width * bits)


@dataclass(frozen=True, eq=False)
class PickUnit(Unit):
    """This unit lets one position of each frame pass."""

    position: int

    @property
    def latency(self) -> int:
        return 1

    @property
    def positions_out(self) -> int:
        return 1

    def decimate(self, by_bundle: Ints) -> Ints:
        return by_bundle[[self.position // self.positions]]

    def count(self, features: CostFeatures) -> None:
        counter = self.codes.length.bit_length()
        features.add(lut_bits=2 * counter, register_bits=counter + self.lanes * self.codes.bits)


@dataclass(frozen=True, eq=False)
class ReverseUnit(Unit):
    """This unit stores a frame, and then gives it backwards, a chunk in every cycle."""

    @property
    def latency(self) -> int:
        return 3

    @property
    def depth(self) -> int:
        """Returns its RAM's words: a frame, and one position more for the next to begin in."""
        return (self.codes.length + 1) * self.chunks

    def decimate(self, by_bundle: Ints) -> Ints:
        return by_bundle[-1:].repeat(len(by_bundle), axis=0)

    def retime(self, times: Ints) -> Ints:
        return np.asarray(times[-1, -1] + self.latency + np.arange(times.size).reshape(times.shape))

    def count(self, features: CostFeatures) -> None:
        bits, counters = self.width * self.codes.bits, 4 * self.depth.bit_length()
        features.ram(self.depth, bits)
        features.add(lut_bits=2 * counters, register_bits=counters + bits)
