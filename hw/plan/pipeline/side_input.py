"""Plans how a unit reads a second stream in step with its own chunks."""

from dataclasses import dataclass

from iqflow.common.integers import ceil_div
from iqflow.hw.plan.cost_features import CostFeatures
from iqflow.quant.codes import Codes


@dataclass(frozen=True, eq=False)
class SideInput:
    """A side input has the extent of the unit's own stream, or is broadcast along time or the channels."""

    codes: Codes
    own: Codes
    lanes: int  # Of the unit's own chunks.
    positions: int

    @property
    def serves_frame(self) -> bool:
        """Returns whether its one position serves a whole frame, as a channel gate's does."""
        return self.codes.length < self.own.length

    @property
    def serves_channels(self) -> bool:
        """Returns whether its one channel serves them all, as a time gate's does."""
        return self.codes.channels < self.own.channels

    @property
    def chunk(self) -> tuple[int, int]:
        """Returns the lanes and the positions that are read at a time."""
        return 1 if self.serves_channels else self.lanes, 1 if self.serves_frame else self.positions

    @property
    def held(self) -> int:
        """Returns the chunks that it keeps, to use them again."""
        if self.serves_channels:
            return 1
        return ceil_div(self.codes.channels, self.lanes) if self.serves_frame else 0

    @property
    def latency(self) -> int:
        """Returns the cycles from one of the unit's chunks to the values that go with it."""
        return 1 + bool(self.held)

    def count(self, features: CostFeatures) -> None:
        """Adds the cost features of what a broadcast needs. The link counts the reader."""
        if self.held:
            bits = self.chunk[0] * self.chunk[1] * self.codes.bits
            own_bits = self.lanes * self.positions * self.own.bits
            features.add(lut_bits=bits + 2 * self.own.length.bit_length(), register_bits=bits + own_bits)
            features.delay_line(self.held, bits)
