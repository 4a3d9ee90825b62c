"""What the generator needs to know of an FPGA family."""

from dataclasses import dataclass
from enum import Enum


class Storage(Enum):
    """Where a memory goes. The values are those of the `ram_style` attribute."""

    LOGIC = "logic"
    DISTRIBUTED = "distributed"
    BLOCK = "block"


_18_KBIT = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))
_DEEPEST_FAST_ROM = 32  # A deeper table of weights in LUT4s sets the clock.
_4_KBIT = ((256, 16), (512, 8), (1024, 4), (2048, 2))


@dataclass(frozen=True, eq=False)
class Family:
    name: str
    multiplier_bits: tuple[int, int]  # Both signed; the wider first.
    multiplier_latency: int
    lut_ram_depth: int | None  # None where LUTs cannot be RAM.
    deepest_ram: int  # Deeper ones go to block RAM.
    deepest_rom: int
    lut_ram_width: int = 4
    block_shapes: tuple[tuple[int, int], ...] = _18_KBIT  # (depth, width), the widest first.
    packs: bool = True  # Whether it is known to have DSP blocks, and so worth saving them with logic.
    cascades: bool = False  # Whether those have a pre-adder, and an adder that takes their neighbour's sum.
    splits: bool = False  # Whether each can work as two 8×8 multipliers.

    def storage(self, depth: int, *, writable: bool) -> Storage:
        if depth > (self.deepest_ram if writable else self.deepest_rom):
            return Storage.BLOCK
        return Storage.DISTRIBUTED if writable and self.lut_ram_depth else Storage.LOGIC

    def free_depth(self, depth: int) -> int:
        """A RAM's `depth`, rounded up as far as the memory primitive makes free."""
        step = self.block_shapes[0][0] if depth > self.deepest_ram else self.lut_ram_depth or 2
        return -(-depth // step) * step

    def registered_rom(self, depth: int) -> tuple[int, int] | None:
        """The shape of the blocks in which weights are read through a block's own register, if they are."""
        if self.name != "ecp5" or depth <= _DEEPEST_FAST_ROM:
            return None
        return next((shape for shape in self.block_shapes if depth <= shape[0]), None)

    def blocks(self, depth: int, bits: int) -> int:
        return min(-(-depth // rows) * -(-bits // width) for rows, width in self.block_shapes)


ECP5 = Family("ecp5", (18, 18), multiplier_latency=2, lut_ram_depth=16, deepest_ram=128, deepest_rom=64)
ICE40 = Family(
    "ice40", (16, 16), 2, lut_ram_depth=None, deepest_ram=2, deepest_rom=32, block_shapes=_4_KBIT, splits=True
)
SERIES7 = Family(
    "xc7", (25, 18), 3, lut_ram_depth=32, deepest_ram=128, deepest_rom=128, lut_ram_width=6, cascades=True
)
ULTRASCALE = Family(
    "xcup", (27, 18), 3, lut_ram_depth=32, deepest_ram=128, deepest_rom=128, lut_ram_width=14, cascades=True
)
PORTABLE = Family(
    "portable", (18, 18), multiplier_latency=2, lut_ram_depth=16, deepest_ram=64, deepest_rom=64, packs=False
)

FAMILIES = {family.name: family for family in (ECP5, ICE40, SERIES7, ULTRASCALE)}
