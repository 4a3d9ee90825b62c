"""This module states all that the planner and the generator need to know of an FPGA family.

Nothing in `hw` asks which family it has: it asks for one of these properties. A new family is one more
`Family` here, its cell wrappers in `rtl/vendor/NAME.v`, and its coefficients in the cost model.
"""

from dataclasses import dataclass
from enum import Enum

from iqflow.common.integers import ceil_div


class Storage(Enum):
    """This names the primitive that a memory is built from, as the `ram_style` attribute does."""

    LOGIC = "logic"
    DISTRIBUTED = "distributed"
    BLOCK = "block"


class Wrapper(Enum):
    """A wrapper is a module of `rtl/vendor/NAME.v` that is used in place of what Yosys would infer."""

    MULTIPLIER = "multiplier"
    ADDER = "adder"
    DP16KD_ROM = "rom"  # Its contents are laid out as that cell of Lattice's takes them.
    RAM = "block_ram"


_18_KBIT = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))
_4_KBIT = ((256, 16), (512, 8), (1024, 4), (2048, 2))
_DEEPEST_FAST_ROM = 32  # A deeper table of weights in LUT4s sets the clock.


@dataclass(frozen=True, eq=False)
class Family:
    """A family describes its DSP blocks and memories, and the vendor cells that the Verilog instantiates."""

    name: str
    multiplier_bits: tuple[int, int]  # Both signed; the wider first.
    multiplier_latency: int
    lut_ram_depth: int | None  # None where LUTs cannot be RAM.
    deepest_ram: int  # Deeper ones go to block RAM.
    deepest_rom: int
    lut_ram_width: int = 4
    block_shapes: tuple[tuple[int, int], ...] = _18_KBIT  # (depth, width), the widest first.
    packs: bool = True  # Whether it is known to have DSP blocks, and so worth saving them with logic.
    cascades: bool = False  # Whether those have a pre-adder and a cascade input: the wrapper `cascaded`.
    splits: bool = False  # Whether each can work as two 8×8 multipliers: the wrapper `dual_multiplier`.
    wrappers: frozenset[Wrapper] = frozenset({Wrapper.MULTIPLIER})
    costed_as: str | None = None  # The family whose cost coefficients it borrows, if it has none.

    @property
    def cost_model(self) -> str:
        """Returns the name under which the cost model has this family's coefficients."""
        return self.costed_as or self.name

    @property
    def deepest_byte_wide_block(self) -> int:
        """The depth of the deepest block shape that is a byte wide or more, and so wastes few bits."""
        return max(depth for depth, width in self.block_shapes if width >= 8)

    def storage(self, depth: int, *, writable: bool) -> Storage:
        """Returns the primitive for a RAM, or a ROM, of `depth` words."""
        if depth > (self.deepest_ram if writable else self.deepest_rom):
            return Storage.BLOCK
        return Storage.DISTRIBUTED if writable and self.lut_ram_depth else Storage.LOGIC

    def free_depth(self, depth: int) -> int:
        """Returns a RAM's `depth`, rounded up as far as the memory primitive makes free."""
        step = self.block_shapes[0][0] if depth > self.deepest_ram else self.lut_ram_depth or 2
        return ceil_div(depth, step) * step

    def registered_rom(self, depth: int) -> tuple[int, int] | None:
        """Returns the block shape for a weight ROM that uses the blocks' output registers, or else None."""
        if Wrapper.DP16KD_ROM not in self.wrappers or depth <= _DEEPEST_FAST_ROM:
            return None
        return next((shape for shape in self.block_shapes if depth <= shape[0]), None)

    @property
    def tables_per_block(self) -> int:
        """Returns the ROMs with addresses of their own that a block holds: one for each port, if it can."""
        return 2 if Wrapper.DP16KD_ROM in self.wrappers else 1

    def block_shape(self, depth: int, bits: int) -> tuple[int, int]:
        """Returns the shape that holds a memory in the fewest blocks, and then in the fewest banks."""

        def cost(shape: tuple[int, int]) -> tuple[int, int]:
            banks = ceil_div(depth, shape[0])
            return banks * ceil_div(bits, shape[1]), banks

        return min(self.block_shapes, key=cost)

    def blocks(self, depth: int, bits: int) -> int:
        """Returns the number of block RAMs that a memory takes."""
        return min(ceil_div(depth, rows) * ceil_div(bits, width) for rows, width in self.block_shapes)


ECP5 = Family(
    "ecp5",
    multiplier_bits=(18, 18),
    multiplier_latency=2,
    lut_ram_depth=16,
    deepest_ram=128,
    deepest_rom=64,
    wrappers=frozenset({Wrapper.MULTIPLIER, Wrapper.ADDER, Wrapper.DP16KD_ROM, Wrapper.RAM}),
)
ICE40 = Family(
    "ice40",
    multiplier_bits=(16, 16),
    multiplier_latency=2,
    lut_ram_depth=None,
    deepest_ram=2,
    deepest_rom=32,
    block_shapes=_4_KBIT,
    splits=True,
)
SERIES7 = Family(
    "xc7",
    multiplier_bits=(25, 18),
    multiplier_latency=3,
    lut_ram_depth=32,
    deepest_ram=128,
    deepest_rom=128,
    lut_ram_width=6,
    cascades=True,
)
ULTRASCALE = Family(
    "xcup",
    multiplier_bits=(27, 18),
    multiplier_latency=3,
    lut_ram_depth=32,
    deepest_ram=128,
    deepest_rom=128,
    lut_ram_width=14,
    cascades=True,
)
PORTABLE = Family(
    "portable",
    multiplier_bits=(18, 18),
    multiplier_latency=2,
    lut_ram_depth=16,
    deepest_ram=64,
    deepest_rom=64,
    packs=False,
    wrappers=frozenset(),
    costed_as=ECP5.name,
)

FAMILIES = {family.name: family for family in (ECP5, ICE40, SERIES7, ULTRASCALE)}
