"""Plans a recurrent cell: a small graph of units, which runs once for each position.

Each of the cell's streams passes as chunks of `lanes` channels, at fixed cycles after the position's first
chunk. All matrices that read the same vector share one MAC array, which gives every gate's chunk at once.
Where two streams meet, the earlier waits in a FIFO. A position begins only once the one before has ended, so
the cell's latency is the loop that bounds the rate.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from iqflow.common.integers import ceil_div
from iqflow.common.lazy import lazy
from iqflow.hw.family import Family
from iqflow.hw.plan.cost_features import CostFeatures
from iqflow.hw.plan.engines.products import Products, products_of
from iqflow.hw.plan.folding import Fold
from iqflow.hw.plan.loop_nest import LoopNest
from iqflow.hw.plan.pipeline.units import ArrayUnit, ReplayUnit, Unit
from iqflow.hw.plan.weight_memory import WeightMemory
from iqflow.quant.capacity import Capacity
from iqflow.quant.codes import Codes, Ints
from iqflow.quant.ops import Add, Conv, Op, Recurrence, Source, Window

# The units of an element-wise operation, given the codes of what it reads.
UnitsOf = Callable[[Op, list[Codes]], list[Unit]]

STORE_LATENCY = 2  # From a chunk's write into a FIFO to its being there to read.


@dataclass(frozen=True, eq=False)
class CellPart:
    """A part is a chain of units from one of the cell's streams to one or, for a MAC array, several."""

    source: int
    units: tuple[Unit, ...]
    results: tuple[int, ...]
    side: int | None = None  # The stream that waits in a FIFO for its first unit.
    delay: int = 0  # The registers ahead of it, which let that stream arrive.


@lru_cache(maxsize=256)
def gate_matrices(op: Recurrence, lanes: int) -> dict[int, tuple[Conv, tuple[int, ...]]]:
    """Returns, for each vector that matrices read, their rows merged chunk by chunk, and their streams."""
    readers: dict[int, dict[int, Conv]] = {}
    for stream, step in enumerate(op.steps, op.given):
        if isinstance(step.op, Conv):
            readers.setdefault(step.source, {})[stream] = step.op
    merged = {}
    for source, convs in readers.items():
        size = next(iter(convs.values())).weights.shape[2]
        rows = np.stack([conv.weights.reshape(-1, lanes, size) for conv in convs.values()], axis=1)
        ends = [
            end for conv in convs.values() if conv.capacity for end in (conv.capacity.low, conv.capacity.high)
        ]
        capacity = Capacity(min(ends), max(ends)) if ends else None
        merged[source] = Conv(rows.reshape(-1, 1, size), Window(1, 1), capacity=capacity), tuple(convs)
    return merged


@dataclass(frozen=True, eq=False)
class Cell:
    """A cell is a recurrence's body at one fold, whose `inputs` and `engine` are those of its MAC arrays."""

    op: Recurrence
    streams: list[Codes]
    fold: Fold
    family: Family

    @lazy
    def products(self) -> dict[int, Products]:
        """Returns the engine of each MAC array, by the stream that it reads."""
        found = {}
        for source, (conv, results) in gate_matrices(self.op, self.fold.lanes).items():
            width = len(results) * self.fold.lanes
            fold = replace(self.fold, outputs=width, lanes=width)
            found[source] = products_of(LoopNest(conv, self.streams[source], fold), self.family)
        return found

    @property
    def chunks(self) -> int:
        """Returns the chunks in one of its streams."""
        return ceil_div(self.streams[0].channels, self.fold.lanes)

    @property
    def store_depth(self) -> int:
        """Returns the depth of a FIFO that holds one vector."""
        return self.family.free_depth(max(self.chunks, 2))

    def state_of(self, stream: int) -> int | None:
        """Returns which state a stream is, if it is one."""
        first = self.op.given - len(self.op.states)
        return stream - first if first <= stream < self.op.given else None


@dataclass(frozen=True, eq=False)
class RecurrentUnit(Unit):
    """This unit runs a cell on each position. The next position must come `period` cycles later or more."""

    cell: Cell
    units_of: UnitsOf

    @property
    def parts(self) -> list[CellPart]:
        """Returns the cell's parts, each after those that it reads."""
        return self._schedule[0]

    @lazy
    def period(self) -> int:
        """Returns the cycles of one pass round the loop."""
        return max(int(times[-1]) for times in self._schedule[1].values()) + STORE_LATENCY

    @property
    def latency(self) -> int:
        return int(self._offsets[0])

    @property
    def side_inputs(self) -> tuple[Source, ...]:
        return self.cell.op.side_inputs

    @lazy
    def memories(self) -> tuple[WeightMemory, ...]:
        return tuple(memory for part in self.parts for unit in part.units for memory in unit.memories)

    @property
    def played_states(self) -> list[int]:
        """Returns the states that are read chunk by chunk, and not only by a MAC array."""
        read = {
            n for it in self.parts if not isinstance(it.units[0], ReplayUnit) for n in (it.source, it.side)
        }
        return sorted(n for n in read if n is not None and self.cell.state_of(n) is not None)

    def retime(self, times: Ints) -> Ints:
        return times[:, :1] + self._offsets

    def count(self, features: CostFeatures) -> None:
        cell = self.cell
        for stream in [*self.played_states, *(part.side for part in self.parts if part.side is not None)]:
            features.fifo(cell.store_depth, self.lanes * cell.streams[stream].bits, slots=1)
            features.add(register_bits=self.lanes * cell.streams[stream].bits)
        for part in self.parts:
            features.add(register_bits=part.delay * self.lanes * cell.streams[part.source].bits)
            for unit in part.units:
                features.add(units=1, latency=unit.latency, chunk_bits=(unit.chunks - 1).bit_length())
                unit.count(features)

    @property
    def _offsets(self) -> Ints:
        op = self.cell.op
        return self._schedule[1][op.states[op.result].update]

    @lazy
    def _schedule(self) -> tuple[list[CellPart], dict[int, Ints]]:
        """Returns the parts, and the cycles of each stream's chunks."""
        cell, parts = self.cell, []
        # All but the first of the given streams come through a reader's register.
        times = {stream: np.arange(cell.chunks) + (stream > 0) for stream in range(cell.op.given)}
        for stream, step in enumerate(cell.op.steps, cell.op.given):
            if stream in times:
                continue
            if isinstance(step.op, Conv):
                part = self._array(step.source)
                # A state is complete before the position begins.
                start = times[step.source] if cell.state_of(step.source) is None else np.zeros(1, np.int64)
            else:
                part = min(
                    self._orders(step.op, step.reads, stream, times),
                    key=lambda it: times[it.source][-1] + it.delay,
                )
                start = times[part.source] + part.delay
            passing = start[None]
            for unit in part.units:
                passing = unit.retime(passing)
            parts.append(part)
            times |= dict.fromkeys(part.results, passing[0])
        return parts, times

    def _array(self, source: int) -> CellPart:
        cell = self.cell
        products, codes, state = cell.products[source], cell.streams[source], cell.state_of(source)
        initial = None if state is None else cell.op.states[state].initial
        replay = ReplayUnit(codes, codes, self.lanes, products.nest, initial)
        array = ArrayUnit(codes, products.conv.stream(codes), products.nest.fold.lanes, products)
        return CellPart(source, (replay, array), gate_matrices(cell.op, self.lanes)[source][1])

    def _orders(
        self, op: Op, reads: tuple[int, ...], result: int, times: dict[int, Ints]
    ) -> Iterator[CellPart]:
        """Yields an element-wise step as a part. Of two operands, either may be the one that waits."""
        streams = self.cell.streams
        if len(reads) == 1:
            yield CellPart(reads[0], tuple(self.units_of(op, [streams[reads[0]]])), (result,))
            return
        swapped = op
        if isinstance(op, Add):
            room = op.capacity
            room = room and replace(room, gain_bits=room.second_bits, second_bits=room.gain_bits)
            swapped = replace(op, gain=op.other_gain, other_gain=op.gain, capacity=room)
        for each, (source, side) in (op, reads), (swapped, reads[::-1]):
            delay = max(int((times[side] - times[source]).max()) + STORE_LATENCY, 0)
            units = self.units_of(each, [streams[source], streams[side]])
            yield CellPart(source, tuple(units), (result,), side, delay)
