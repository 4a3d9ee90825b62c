"""Gives each RAM of a loadable core its addresses, and lists the writes that fill them."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from iqflow.hw.plan.pipeline.stage import StagePlan
from iqflow.hw.registers import PAGE_BITS, Write

WORD_BYTES = 4


@dataclass(frozen=True)
class LoadBus:
    """These are the widths of a word's address: a RAM's number above a row. RAM 0 is the registers."""

    row_bits: int = PAGE_BITS - 2
    ram_bits: int = 0

    @property
    def address_bits(self) -> int:
        """Returns the width of a byte's address."""
        return 2 + self.row_bits + self.ram_bits


@dataclass(frozen=True, eq=False)
class WeightMap:
    """The map numbers the columns of all stages' memories in turn, from 1."""

    plans: Sequence[StagePlan]

    @cached_property
    def first_rams(self) -> list[int]:
        """Returns the number of each stage's first RAM, and at last that which would come next."""
        return list(
            accumulate((sum(len(it.columns) for it in plan.memories) for plan in self.plans), initial=1)
        )

    @cached_property
    def bus(self) -> LoadBus:
        """Returns the widths that reach every word."""
        rows = [(memory.depth - 1).bit_length() for plan in self.plans for memory in plan.memories]
        return LoadBus(max([LoadBus.row_bits, *rows]), (self.first_rams[-1] - 1).bit_length())

    @property
    def words(self) -> int:
        """Returns how many words a model has."""
        return sum(memory.depth * len(memory.columns) for plan in self.plans for memory in plan.memories)

    @cached_property
    def layout(self) -> int:
        """Returns 32 bits that differ between cores which take different lists of writes."""
        stages = [
            (
                [str(fold) for fold in plan.folds],
                [(codes.length, codes.channels, codes.span) for codes in plan.trace],
                [(nest.window.describe(), nest.fill) for nest in plan.nests.values()],
                [(memory.depth, memory.bits) for memory in plan.memories],
            )
            for plan in self.plans
        ]
        return int.from_bytes(hashlib.sha256(f"{self.plans[0].family.name} {stages}".encode()).digest()[:4])

    def writes(self) -> Iterator[Write]:
        """Yields each word of each RAM."""
        columns = (words for plan in self.plans for memory in plan.memories for words in memory.words())
        for ram, words in enumerate(columns, 1):
            for row, word in enumerate(words):
                yield Write((ram << self.bus.row_bits | row) * WORD_BYTES, word)
