"""Plans the element-wise units of a loadable core, which read their parameters from RAM."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iqflow.common.lazy import lazy
from iqflow.hw.family import Family
from iqflow.hw.plan.cost_features import CostFeatures
from iqflow.hw.plan.pipeline.side_input import SideInput
from iqflow.hw.plan.pipeline.units import Unit
from iqflow.hw.plan.weight_memory import READ_LATENCY, WeightMemory, by_lane
from iqflow.hw.plan.widths import signed_bits, tiles, tree_depth
from iqflow.quant.codes import Codes, Ints, bits_for, code_range
from iqflow.quant.loadable.scaler import ScalerFormat, settings_of
from iqflow.quant.ops import Add, Affine, Requantize, Source, Table

ROUNDING_LATENCY = 4  # To test for each shift, choose one, compare with the ends, and clamp.
SEARCH_LEVEL_LATENCY = READ_LATENCY + 1


@dataclass(frozen=True, eq=False)
class LoadedGain:
    """This multiplies by a signed factor of `bits`. With two it is a sign, and with none it is 1."""

    codes: Codes
    bits: int
    family: Family

    @property
    def span(self) -> tuple[int, int]:
        """Returns the factor's range."""
        return code_range(self.bits, signed=True)

    @lazy
    def tiles(self) -> int:
        """Returns the DSP blocks that one lane takes."""
        return tiles(self.codes.span, self.span, self.family) if self.bits > 2 else 0

    @property
    def latency(self) -> int:
        """Returns the cycles from a value and its factor to their product."""
        return self.family.multiplier_latency + tree_depth(self.tiles) if self.tiles else int(self.bits > 0)

    def count(self, features: CostFeatures, width: int) -> None:
        """Adds the cost features of `width` lanes, with the registers in which values wait for factors."""
        bits = self.codes.bits
        features.add(dsp=width * self.tiles, register_bits=width * bits * READ_LATENCY)
        added = (bits + self.bits) * 2 // 3 * (self.tiles - 1) if self.tiles else bits * (self.bits > 0)
        features.add(tree_bits=width * added)


@dataclass(frozen=True, eq=False)
class _LoadedUnit(Unit):
    def _by_chunk(self, name: str, values: Callable[[], NDArray[Any]], bits: Sequence[int]) -> WeightMemory:
        """Returns a memory with a row for each chunk, which holds each lane's `values`."""

        def fields() -> tuple[NDArray[Any], Sequence[int]]:
            return by_lane(values(), self.lanes).swapaxes(0, 1), bits

        return WeightMemory(name, self.chunks, self.lanes * sum(bits), fields)

    def _count_memories(self, features: CostFeatures) -> None:
        for memory in self.memories:
            memory.count(features)


@dataclass(frozen=True, eq=False)
class LoadedScaleUnit(_LoadedUnit):
    """This unit requantizes by a gain, an offset, one of a few shifts and a clamp, all per channel."""

    op: Requantize
    family: Family

    @lazy
    def form(self) -> ScalerFormat:
        """Returns its widths and shifts."""
        return ScalerFormat.of(self.codes, self.op)

    @lazy
    def gain(self) -> LoadedGain:
        """Returns its multiplier."""
        return LoadedGain(self.codes, self.form.gain_bits, self.family)

    @property
    def latency(self) -> int:
        return READ_LATENCY + self.gain.latency + 1 + ROUNDING_LATENCY

    @property
    def rest_bits(self) -> list[int]:
        """Returns the widths of a setting's fields after its gain."""
        form = self.form
        return [form.sum_bits, bits_for(0, len(form.shifts) - 1), 1, self.out.bits, self.out.bits]

    @lazy
    def memories(self) -> tuple[WeightMemory, ...]:
        def settings(columns: slice) -> NDArray[Any]:
            return np.array(settings_of(self.op, self.form), object)[:, columns]

        gains = self._by_chunk("gains", partial(settings, slice(1)), [self.form.gain_bits])
        rest = self._by_chunk("offsets", partial(settings, slice(1, None)), self.rest_bits)
        return (gains, rest) if self.form.gain_bits else (rest,)

    def count(self, features: CostFeatures) -> None:
        form, bits = self.form, self.out.bits
        self.gain.count(features, self.width)
        self._count_memories(features)
        choosing = len(form.shifts) * (bits + 4) * 3 // 4 + form.sum_bits // 2
        kept = min(len(form.shifts) * (bits + 4), form.sum_bits + 2 * len(form.shifts))
        features.add(tree_bits=self.width * form.sum_bits, lut_bits=self.width * (choosing + 5 * bits))
        features.add(register_bits=self.width * (kept + 4 * bits) + self.lanes * 8 * bits)


@dataclass(frozen=True, eq=False)
class LoadedAffineUnit(_LoadedUnit):
    """This unit applies a gain and an offset per channel."""

    op: Affine
    family: Family

    @lazy
    def gain(self) -> LoadedGain:
        """Returns its multiplier."""
        assert self.op.capacity
        return LoadedGain(self.codes, self.op.capacity.gain_bits + self.fraction_bits, self.family)

    @property
    def fraction_bits(self) -> int:
        """Returns its fixed shift. A shorter one is made by larger gains and offsets."""
        assert self.op.capacity
        return self.op.capacity.fraction_bits(self.codes)

    @property
    def latency(self) -> int:
        return READ_LATENCY + self.gain.latency + (len(self.memories) > 1)

    @lazy
    def memories(self) -> tuple[WeightMemory, ...]:
        assert self.op.capacity
        op, scale, offset_bits = (
            self.op,
            1 << self.fraction_bits - self.op.shift,
            self.op.capacity.second_bits,
        )
        gains = self._by_chunk("gains", lambda: op.gain.astype(object) * scale, [self.gain.bits])
        offsets = self._by_chunk(
            "offsets", lambda: op.offset.astype(object) * scale, [offset_bits + self.fraction_bits]
        )
        return (gains, offsets) if offsets.bits else (gains,)

    def count(self, features: CostFeatures) -> None:
        self.gain.count(features, self.width)
        self._count_memories(features)
        features.add(tree_bits=self.width * (self.out.bits + self.fraction_bits) * (len(self.memories) > 1))


@dataclass(frozen=True, eq=False)
class LoadedAddUnit(_LoadedUnit):
    """This unit adds a second stream, each side with its gain per channel."""

    op: Add
    other: SideInput
    family: Family

    @lazy
    def gains(self) -> tuple[LoadedGain, LoadedGain]:
        """Returns the multipliers of its own stream and of the second."""
        capacity = self.op.capacity
        assert capacity
        return (
            LoadedGain(self.codes, capacity.gain_bits, self.family),
            LoadedGain(self.other.codes, capacity.second_bits, self.family),
        )

    @property
    def latency(self) -> int:
        return max(self.other.latency, READ_LATENCY) + max(gain.latency for gain in self.gains) + 1

    @property
    def side_inputs(self) -> tuple[Source, ...]:
        return self.op.side_inputs

    @lazy
    def memories(self) -> tuple[WeightMemory, ...]:
        both = partial(np.stack, [self.op.gain, self.op.other_gain], axis=1)
        return (self._by_chunk("gains", both, [gain.bits for gain in self.gains]),)

    def count(self, features: CostFeatures) -> None:
        for gain in self.gains:
            gain.count(features, self.width)
        self.other.count(features)
        self._count_memories(features)
        features.add(tree_bits=self.width * self.out.bits)


@dataclass(frozen=True, eq=False)
class LoadedSearchUnit(_LoadedUnit):
    """This unit requantizes by a binary search, with a RAM of thresholds for each level and lane."""

    op: Requantize

    @property
    def levels(self) -> int:
        """Returns the number of comparisons, each of which gives one bit."""
        return bits_for(0, self.out.span[1] - self.out.span[0])

    @lazy
    def threshold_bits(self) -> int:
        """Returns the width that holds an input, its complement, and a threshold that neither reaches."""
        low, high = self.codes.span
        return signed_bits(min(low, ~high), max(high, ~low) + 1)

    @property
    def latency(self) -> int:
        return READ_LATENCY + 1 + SEARCH_LEVEL_LATENCY * (self.levels - 1) + 1 + (self.out.span[0] != 0)

    @lazy
    def memories(self) -> tuple[WeightMemory, ...]:
        """The first has each channel's direction and middle threshold. Then come each lane's later levels."""
        bits = self.threshold_bits

        def first() -> Ints:
            return np.column_stack([self.op.sign < 0, self._thresholds[:, (1 << self.levels - 1) - 1]])

        def later(level: int, lane: int) -> tuple[Ints, Sequence[int]]:
            stride = 1 << self.levels - level
            return by_lane(self._thresholds[:, stride // 2 - 1 :: stride], self.lanes)[lane], [bits]

        return self._by_chunk("middles", first, [1, bits]), *(
            WeightMemory(
                f"level{level}_lane{lane}",
                self.chunks << level,
                bits,
                partial(later, level, lane),
                self.positions,
            )
            for level in range(1, self.levels)
            for lane in range(self.lanes)
        )

    @lazy
    def _thresholds(self) -> Ints:
        """Returns one for each code above the least. A falling channel compares ~x, which is −x − 1."""
        op, (least, most) = self.op, code_range(self.threshold_bits, signed=True)
        codes = self.out.span[0] + np.arange(1, 1 << self.levels)
        own = (op.thresholds - (op.sign < 0)[:, None]).clip(least, most)
        padded = np.pad(own, ((0, 0), (1, 1)), constant_values=(least, most))
        return padded[:, (codes - op.base).clip(0, own.shape[1] + 1)]

    def count(self, features: CostFeatures) -> None:
        bits = self.width * self.levels * self.threshold_bits
        self._count_memories(features)
        features.add(
            lut_bits=bits + self.width * self.threshold_bits, register_bits=SEARCH_LEVEL_LATENCY * bits
        )


@dataclass(frozen=True, eq=False)
class LoadedTableUnit(_LoadedUnit):
    """This unit looks each code up in a RAM, by its low bits and, if channels may differ, the chunk."""

    op: Table

    @property
    def latency(self) -> int:
        return READ_LATENCY

    @property
    def address_bits(self) -> int:
        """Returns the low bits that tell all inputs apart."""
        return bits_for(0, self.codes.span[1] - self.codes.span[0])

    @property
    def is_shared(self) -> bool:
        """Returns whether all channels have one table."""
        return bool(self.op.capacity and self.op.capacity.shared)

    @lazy
    def memories(self) -> tuple[WeightMemory, ...]:
        op, low, size = self.op, self.codes.span[0], 1 << self.address_bits

        def entries(lane: int) -> tuple[Ints, Sequence[int]]:
            rows = op.rows(self.codes.channels)[:, op.columns_by_low_bits(low, self.address_bits)]
            rows = rows.clip(*self.out.span)
            return rows[0] if self.is_shared else by_lane(rows, self.lanes)[lane], [self.out.bits]

        if self.is_shared:
            return (WeightMemory("table", size, self.out.bits, partial(entries, 0), self.width),)
        return tuple(
            WeightMemory(
                f"table{lane}", self.chunks * size, self.out.bits, partial(entries, lane), self.positions
            )
            for lane in range(self.lanes)
        )

    def count(self, features: CostFeatures) -> None:
        self._count_memories(features)
