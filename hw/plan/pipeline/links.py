"""Plans links. A link takes a stream to one reader, through an upsizer, a FIFO and a downsizer.

A direct link has only the upsizer: its reader takes each word as it comes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from math import gcd, lcm
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iqflow.common.integers import ceil_div
from iqflow.common.lazy import lazy
from iqflow.hw.plan.pipeline.context import Feed
from iqflow.hw.plan.pipeline.side_input import SideInput
from iqflow.hw.plan.pipeline.stage import StagePlan
from iqflow.hw.plan.released import released_names
from iqflow.quant.codes import Codes, Ints
from iqflow.quant.ops import Source

WORD_BITS = 32
BYTES_PER_WORD = 4


class Chunk(NamedTuple):
    """A chunk is what is written or read in one cycle: `lanes` channels of each of `positions`."""

    lanes: int
    positions: int = 1


@dataclass(frozen=True, eq=False)
class UpsizerSpec:
    """An upsizer gathers the writer's chunks into a FIFO's words.

    A packet is a run of codes that is padded to whole words. That is one position, except for the input
    stream, which is packed a whole frame at a time.
    """

    packets: int  # Per frame.
    offered: int  # The codes in one of the writer's packets.
    start: int  # The range of those that is taken.
    stop: int
    lanes: int  # Of the writer.
    width: int  # Codes per word.

    @property
    def size(self) -> int:
        """Returns the codes in a packet."""
        return self.stop - self.start

    @property
    def words(self) -> int:
        """Returns the words in a packet."""
        return ceil_div(self.size, self.width)

    @property
    def taken(self) -> int:
        """Returns the codes that a chunk adds to a word."""
        return self.size if self.lanes >= self.offered else self.lanes

    @property
    def slots(self) -> int:
        """Returns the chunks in a word."""
        return ceil_div(min(self.width, self.size), self.taken)

    @property
    def chunks(self) -> range:
        """Returns the chunks of a packet that hold codes for this reader."""
        return range(self.start // self.lanes, ceil_div(self.stop, self.lanes))

    @lazy
    def closing(self) -> Ints:
        """Returns the chunks that complete a word."""
        ends = self.chunks.start + np.arange(1, self.words + 1) * self.slots
        return np.minimum(ends, self.chunks.stop) - 1

    @property
    def opening(self) -> Ints:
        """Returns the chunks that begin a word."""
        return np.arange(self.chunks.start, self.chunks.stop, self.slots)

    @property
    def words_begun(self) -> Ints:
        """Returns how many words each of the writer's bundles begins, and so needs credits for."""
        return np.full(self.packets, self.words)

    @property
    def latency(self) -> int:
        """Returns the cycles from a word's last chunk to its write."""
        return int(self.slots > 1)


@dataclass(frozen=True, eq=False)
class MultiPositionUpsizerSpec:
    """This is the upsizer of a link at which either end moves several positions at once.

    A word holds the channels `start` to `stop` of `together` whole positions, and a frame is one packet.
    """

    whole: Codes
    start: int
    stop: int
    chunk: Chunk
    together: int
    packets: int = 1

    @property
    def size(self) -> int:
        """Returns the codes in a packet."""
        return self.whole.length * (self.stop - self.start)

    @property
    def width(self) -> int:
        """Returns the codes in a word."""
        return self.together * (self.stop - self.start)

    @property
    def bundles(self) -> int:
        """Returns the writer's bundles in a frame."""
        return ceil_div(self.whole.length, self.chunk.positions)

    @property
    def bundle_chunks(self) -> int:
        """Returns the chunks in one of the writer's bundles."""
        return ceil_div(self.whole.channels, self.chunk.lanes)

    @property
    def slots(self) -> int:
        """Returns the chunks in a word."""
        return self.together // self.chunk.positions * self.bundle_chunks

    @property
    def opening(self) -> Ints:
        """Returns the chunks that begin a word."""
        return np.arange(0, self.bundles * self.bundle_chunks, self.slots)

    @property
    def closing(self) -> Ints:
        """Returns the chunks that complete a word."""
        return np.minimum(self.opening + self.slots, self.bundles * self.bundle_chunks) - 1

    @property
    def words_begun(self) -> Ints:
        """Returns how many words each of the writer's bundles begins, and so needs credits for."""
        return np.bincount(self.opening // self.bundle_chunks, minlength=self.bundles)

    @property
    def latency(self) -> int:
        """Returns the cycles from a word's last chunk to its write."""
        return int(self.slots > 1)

    def origins(self) -> Iterator[tuple[int, int]]:
        """Yields for each code of a word the slot of the chunk that brings it, and its place in that
        chunk.
        """
        lanes, positions = self.chunk
        for position in range(self.together):
            for channel in range(self.start, self.stop):
                slot = position // positions * self.bundle_chunks + channel // lanes
                yield slot, position % positions * lanes + channel % lanes


@dataclass(frozen=True, eq=False)
class DownsizerSpec:
    """A downsizer cuts words up for the reader: in each step of a packet, `sizes` codes from `starts` on."""

    width: int
    lanes: int
    starts: Ints
    sizes: Ints

    @lazy
    def words_read(self) -> Ints:
        """Returns the words read after each step. A word leaves the FIFO when its first code is needed."""
        reach = np.where(self.sizes > 0, self.starts + self.sizes, 0)
        return ceil_div(np.maximum.accumulate(reach), self.width)

    @lazy
    def pops(self) -> NDArray[np.bool_]:
        """Returns whether each step takes a word from the FIFO."""
        return np.diff(self.words_read, prepend=0) > 0

    @lazy
    def offsets(self) -> Ints:
        """Returns where each step's codes begin, in the word that left last followed by the FIFO's head."""
        offsets = self.starts - (self.words_read - self.pops - 1) * self.width
        return np.where(self.sizes > 0, offsets, offsets[0])


@released_names(packing="upsizer", cutting="downsizer")
@dataclass(frozen=True, eq=False)
class Link:
    """A link carries one source to one reader."""

    source: Source
    codes: Codes
    upsizer: UpsizerSpec | MultiPositionUpsizerSpec
    downsizer: DownsizerSpec
    bundles: int  # Of the reader, per frame.
    crosses: bool = False  # From one device to another.
    direct: bool = False

    @lazy
    def pops(self) -> NDArray[np.bool_]:
        """Returns whether each step of a frame takes a word from the FIFO, as (bundles, steps)."""
        return np.tile(self.downsizer.pops, self.upsizer.packets).reshape(self.bundles, -1)

    @property
    def word_bits(self) -> int:
        """Returns the FIFO's width."""
        return self.upsizer.width * self.codes.bits


def codes_per_word(codes: Codes) -> int:
    """Returns the codes that fit a 32-bit word, as a power of two."""
    return max(WORD_BITS >> (codes.bits - 1).bit_length(), 1)


def rows_read(plan: StagePlan) -> list[Chunk]:
    """Returns what the stage takes at a time from each source."""
    if plan.nest:
        wanted = [Chunk(plan.nest.fold.inputs, plan.nest.gathered)]
    else:
        widths = (source.stop - source.start for source in plan.stage.inputs)
        wanted = [Chunk(min(plan.lanes, width), plan.positions[0]) for width in widths]
    return wanted + [
        Chunk(*SideInput(feed.codes, codes, plan.lanes, positions).chunk)
        for op, codes, positions in zip(plan.stage.ops, plan.trace, plan.positions, strict=False)
        for feed in plan.context.side_feeds(op)
    ]


def links_into(
    plan: StagePlan, chunks: Sequence[Chunk], interval: int, *, may_be_direct: bool = True
) -> tuple[Link, ...]:
    """Returns a link for each of the stage's sources. `chunks` says how each of them is written."""
    if may_be_direct and plan.can_follow:
        (feed,), (written,), (row,) = plan.context.feeds, chunks, rows_read(plan)
        link = link_for(feed, written, row, per_word=1)
        if link.upsizer.width == row.lanes * row.positions:
            return (replace(link, direct=True),)
    return tuple(
        link_for(feed, written, row, interval if plan.has_line_buffer and not index else None)
        for index, (feed, written, row) in enumerate(
            zip(plan.context.feeds, chunks, rows_read(plan), strict=True)
        )
    )


def link_for(
    feed: Feed, written: Chunk, row: Chunk, interval: int | None = None, *, per_word: int | None = None
) -> Link:
    """Returns the narrowest link that gives its reader a `row` at a time.

    With an `interval`, a row may take several cycles, as long as a frame takes no more than that. A word's
    codes are a multiple of `per_word`, which by default fills 32 bits.
    """
    source, codes, whole = feed.source, feed.codes, feed.whole
    bundles, bundle_size = ceil_div(codes.length, row.positions), row.positions * codes.channels
    row_size = row.lanes * row.positions
    rows = ceil_div(bundle_size, row_size)
    for upsizer in _upsizers(feed, written, row.positions, per_word or codes_per_word(codes)):
        parts = ceil_div(min(row_size, bundle_size, upsizer.size), upsizer.width)
        if parts == 1 or (interval and parts * rows * bundles <= interval):
            break
    cut = min(row_size, upsizer.width)
    within = np.arange(parts) * cut
    starts = (np.arange(rows)[:, None] * row_size + within).ravel()
    sizes = np.minimum(np.tile(np.minimum(row_size - within, cut), rows), bundle_size - starts).clip(0)
    if upsizer.packets < whole.length:
        starts = (np.arange(bundles)[:, None] * bundle_size + starts).ravel()
        sizes = np.tile(sizes, bundles)
    sizes = np.minimum(sizes, upsizer.size - starts).clip(0)
    return Link(source, codes, upsizer, DownsizerSpec(upsizer.width, cut, starts, sizes), bundles)


def _upsizers(
    feed: Feed, written: Chunk, positions_read: int, per_word: int
) -> Iterator[UpsizerSpec | MultiPositionUpsizerSpec]:
    """Yields the upsizers that could serve, ever wider."""
    source, whole, lanes = feed.source, feed.whole, written.lanes
    size = source.stop - source.start
    if source.stream == 0:
        if size != whole.channels:
            raise ValueError("the input is packed across positions, so it can only be read whole")
        size *= whole.length
        yield from (
            UpsizerSpec(1, size, 0, size, lanes, it)
            for it in _widths(min(lanes, size), min(lanes, BYTES_PER_WORD), size)
        )
    elif written.positions > 1 or positions_read > 1:
        together = lcm(written.positions, positions_read, per_word // gcd(per_word, size))
        yield MultiPositionUpsizerSpec(whole, source.start, source.stop, written, together)
    else:
        for width in _widths(size if lanes >= whole.channels else lanes, per_word, size):
            yield UpsizerSpec(whole.length, whole.channels, source.start, source.stop, lanes, width)


def _widths(lanes: int, per_word: int, size: int) -> Iterator[int]:
    for multiple in count(1):
        yield min(multiple * lcm(lanes, per_word), ceil_div(size, per_word) * per_word)
