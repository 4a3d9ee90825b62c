"""This module generates the sequences, known at build time, from which all static control is made."""

from collections import defaultdict

import numpy as np
from amaranth import Const, Module, Shape, Signal, Value
from amaranth.lib.memory import Memory
from numpy.typing import ArrayLike

from iqflow.common.aliases import with_released_names
from iqflow.quant.codes import Ints, bits_for

_MOST_PERIODS_TRIED = 48


def count_up(m: Module, advance: Value, length: int, name: str) -> Signal:
    """Returns a counter from 0 to `length` − 1, which wraps, and moves on whenever `advance` is high."""
    count = Signal(range(length), name=name)
    if length > 1:
        with m.If(advance):
            m.d.sync += count.eq(count + 1)
            if length & (length - 1):
                with m.If(count == length - 1):
                    m.d.sync += count.eq(0)
    return count


@with_released_names
class SequenceGenerator:
    """A sequence generator steps through `length` items, over and over, whenever `advance` is high.

    `output` turns one value per item into a register that holds the current item's value. The register is
    loaded where a counter matches one of the places at which the value changes, or from a small ROM if those
    are many. The sequences of a pipeline are periodic but for the edges of a frame, so each is first tried as
    a short cycle XOR a few corrections. Outputs of equal period share a counter.
    """

    def __init__(self, m: Module, advance: Value, length: int, name: str) -> None:
        self._m, self._advance, self._length, self._name = m, advance, length, name
        self._counters: dict[tuple[int, int], Signal] = {}
        self._last: Value | None = None

    @property
    def last(self) -> Value:
        """Returns whether the current item is the last."""
        if self._last is None:
            self._last = self.output(np.arange(self._length) == self._length - 1, "last")
        return self._last

    def output(self, sequence: ArrayLike, name: str) -> Value:
        """Returns the current item's entry of `sequence`, from a register unless all are equal."""
        values = np.broadcast_to(np.asarray(sequence, np.int64), self._length)
        low, high = int(values.min()), int(values.max())
        shape, name = Shape(bits_for(low, high), low < 0), f"{self._name}_{name}"
        if low == high:
            return Const(low, shape)
        values = values[: _exact_period(values)]
        # The two parts of a split run one item ahead, so that their combination can be registered.
        if split := _split(np.roll(values, -1)):
            cycle, edges = split
            current = Signal(shape, name=name, init=int(values[0]))
            parts = self._follow(cycle, shape, f"{name}_cycle", len(values)), self._follow(edges, shape, name)
            with self._m.If(self._advance):
                self._m.d.sync += current.eq(parts[0] ^ parts[1])
            return current
        return self._follow(values, shape, name)

    def _follow(self, values: Ints, shape: Shape, name: str, restart: int | None = None) -> Signal:
        """Returns a register that repeats `values`, and begins them afresh every `restart` items."""
        m, current = self._m, Signal(shape, name=name, init=int(values[0]))
        upcoming = self._counter(len(values), restart or len(values))
        changes = sorted({0, *_changes(values).tolist()})
        # A short table takes one LUT for each bit. Comparisons that hold the last value take several levels.
        if len(changes) > (3 if len(values) <= 16 else max(8, len(values) // 3)):
            table = Memory(shape=shape, depth=len(values), init=values.tolist(), attrs={"rom_style": "logic"})
            m.submodules[f"{name}_table"] = table
            port = table.read_port(domain="comb")
            m.d.comb += port.addr.eq(upcoming)
            with m.If(self._advance):
                m.d.sync += current.eq(port.data)
            return current
        places = defaultdict(list)
        for place in changes:
            places[int(values[place])].append(place)
        with m.If(self._advance), m.Switch(upcoming):
            for value, indices in places.items():
                with m.Case(*indices):
                    m.d.sync += current.eq(value)
        return current

    def _counter(self, period: int, restart: int) -> Signal:
        """Returns the next item's index modulo `period`, counted afresh every `restart` items."""
        m, is_cut_short = self._m, restart % period != 0
        key = period, restart if is_cut_short else period
        if key not in self._counters:
            counter = Signal(range(period), name=f"{self._name}_of_{period}", init=1 % period)
            wraps = Signal(name=f"{counter.name}_wraps", init=1 % period == period - 1)
            wraps_next = counter == period - 2
            if is_cut_short:
                whole = self._counter(restart, restart)
                wraps_next = wraps_next & (whole != restart - 1) | (whole == restart - 2)
            with m.If(self._advance):
                m.d.sync += [counter.eq(counter + 1), wraps.eq(wraps_next)]
                with m.If(wraps):
                    m.d.sync += counter.eq(0)
            self._counters[key] = counter
        return self._counters[key]


def _changes(values: Ints) -> Ints:
    return np.flatnonzero(values[1:] != values[:-1]) + 1


def _exact_period(values: Ints) -> int:
    sizes = np.arange(1, len(values) + 1)
    return int(next(n for n in sizes[len(values) % sizes == 0] if np.array_equal(values[n:], values[:-n])))


def _split(values: Ints) -> tuple[Ints, Ints] | None:
    """Returns a short cycle and what must be XORed onto its repetitions, if that takes fewer comparisons."""
    changes = _changes(values)
    later = changes[len(changes) // 2 :][:_MOST_PERIODS_TRIED]
    best, least = None, len(changes) - 4
    for period in (later[1:] - later[0]).tolist():
        if 2 <= period <= len(values) // 2:
            start = len(values) // 2 // period * period
            cycle = values[start : start + period]
            edges = values ^ np.resize(cycle, len(values))
            if (cost := len(_changes(cycle)) + len(_changes(edges))) < least:
                best, least = (cycle, edges), cost
    return best
