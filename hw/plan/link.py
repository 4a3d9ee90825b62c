"""A link takes a stream to one reader: it packs chunks into words, queues them, and cuts them up again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from math import lcm

import numpy as np
from numpy.typing import NDArray

from iqflow.hw.plan.block import Feed
from iqflow.hw.plan.stage import StagePlan
from iqflow.hw.plan.sweep import ceil_div
from iqflow.quant.codes import Codes, Ints
from iqflow.quant.ops import Source

WORD_BITS = 32
BYTES_PER_WORD = 4


@dataclass(frozen=True, eq=False)
class Packing:
    """The writing side. A packet is a run of codes that is padded to whole words.

    That is one position, except for the input stream, which is packed a whole frame at a time.
    """

    packets: int  # Per frame.
    offered: int  # The codes in one of the writer's packets.
    start: int  # The range of those that is taken.
    stop: int
    lanes: int  # Of the writer.
    width: int  # Codes per word.

    @property
    def size(self) -> int:
        return self.stop - self.start

    @property
    def words(self) -> int:
        """Per packet."""
        return ceil_div(self.size, self.width)

    @property
    def taken(self) -> int:
        """The codes that a chunk adds to a word."""
        return self.size if self.lanes >= self.offered else self.lanes

    @property
    def slots(self) -> int:
        """Chunks per word."""
        return ceil_div(min(self.width, self.size), self.taken)

    @property
    def chunks(self) -> range:
        return range(self.start // self.lanes, ceil_div(self.stop, self.lanes))

    @cached_property
    def closing(self) -> Ints:
        """The chunks that complete a word."""
        ends = self.chunks.start + np.arange(1, self.words + 1) * self.slots
        return np.minimum(ends, self.chunks.stop) - 1

    @property
    def latency(self) -> int:
        return int(self.slots > 1)


@dataclass(frozen=True, eq=False)
class Cutting:
    """The reading side: in each step of a packet, `sizes` codes leave, starting at `starts`."""

    width: int
    lanes: int
    starts: Ints
    sizes: Ints

    @cached_property
    def words_read(self) -> Ints:
        """After each step. A word leaves the FIFO in the step that needs its first code."""
        reach = np.where(self.sizes > 0, self.starts + self.sizes, 0)
        return -(-np.maximum.accumulate(reach) // self.width)

    @cached_property
    def pops(self) -> NDArray[np.bool_]:
        return np.diff(self.words_read, prepend=0) > 0

    @cached_property
    def offsets(self) -> Ints:
        """Where each step's codes begin, in the word that left last followed by the FIFO's head."""
        offsets = self.starts - (self.words_read - self.pops - 1) * self.width
        return np.where(self.sizes > 0, offsets, offsets[0])


@dataclass(frozen=True, eq=False)
class Link:
    source: Source
    codes: Codes
    packing: Packing
    cutting: Cutting
    crosses: bool = False  # From one device to another.

    @cached_property
    def pops(self) -> NDArray[np.bool_]:
        """For a whole frame, as (positions, steps)."""
        return np.tile(self.cutting.pops, self.packing.packets).reshape(self.codes.length, -1)

    @property
    def word_bits(self) -> int:
        return self.packing.width * self.codes.bits


def codes_per_word(codes: Codes) -> int:
    return max(WORD_BITS >> (codes.bits - 1).bit_length(), 1)


def rows_read(plan: StagePlan) -> list[int]:
    """How many channels the stage takes at a time from each source."""
    if plan.sweep:
        wanted = [plan.sweep.fold.inputs]
    else:
        wanted = [min(plan.lanes, source.stop - source.start) for source in plan.stage.inputs]
    return wanted + [plan.lanes] * (len(plan.block.feeds) - len(wanted))


def links_into(plan: StagePlan, lanes: Sequence[int], interval: int) -> tuple[Link, ...]:
    """A link for each of the stage's sources. `lanes` says how wide each of them is written."""
    return tuple(
        link_for(feed, written, row, interval if plan.sweep and not index else None)
        for index, (feed, written, row) in enumerate(
            zip(plan.block.feeds, lanes, rows_read(plan), strict=True)
        )
    )


def link_for(feed: Feed, lanes: int, row: int, interval: int | None = None) -> Link:
    """The narrowest link that gives its reader `row` channels at a time.

    With an `interval`, a row may take several cycles, as long as a frame takes no more than that.
    """
    source, codes, whole = feed.source, feed.codes, feed.whole
    if source.stream == 0:
        if codes.channels != whole.channels:
            raise ValueError("the input is packed across positions, so it can only be read whole")
        packets, offered, per_word = 1, whole.length * whole.channels, BYTES_PER_WORD
        start, stop = 0, offered
    else:
        packets, offered, per_word = whole.length, whole.channels, codes_per_word(codes)
        start, stop = source.start, source.stop
    rows = ceil_div(codes.channels, row)
    for width in _widths(stop - start if lanes >= offered else lanes, per_word, stop - start):
        parts = ceil_div(min(row, codes.channels), width)
        if parts == 1 or (interval and parts * rows * codes.length <= interval):
            break
    cut = min(row, width)
    within = np.arange(parts) * cut
    starts = (np.arange(rows)[:, None] * row + within).ravel()
    sizes = np.minimum(np.tile(np.minimum(row - within, cut), rows), codes.channels - starts).clip(0)
    if source.stream == 0:
        starts = (np.arange(whole.length)[:, None] * whole.channels + starts).ravel()
        sizes = np.tile(sizes, whole.length)
    packing = Packing(packets, offered, start, stop, lanes, width)
    return Link(source, codes, packing, Cutting(width, cut, starts, sizes))


def _widths(lanes: int, per_word: int, size: int) -> Iterator[int]:
    for multiple in count(1):
        yield min(multiple * lcm(lanes, per_word), ceil_div(size, per_word) * per_word)
