"""What the generator needs to know of an FPGA family."""

from dataclasses import dataclass
from enum import Enum


class Storage(Enum):
    """Where a memory goes. The values are those of the `ram_style` attribute."""

    LOGIC = "logic"
    DISTRIBUTED = "distributed"
    BLOCK = "block"


BLOCK_DEPTH = 512  # Of an 18-kbit block at its widest.


@dataclass(frozen=True)
class Family:
    name: str
    multiplier_bits: tuple[int, int]  # Both signed.
    multiplier_latency: int
    lut_ram_depth: int
    deepest_in_luts: int  # Deeper memories go to block RAM.

    def storage(self, depth: int, *, writable: bool) -> Storage:
        if depth > self.deepest_in_luts:
            return Storage.BLOCK
        return Storage.DISTRIBUTED if writable else Storage.LOGIC

    def free_depth(self, depth: int) -> int:
        """`depth`, rounded up as far as the memory primitive makes free."""
        step = BLOCK_DEPTH if depth > self.deepest_in_luts else self.lut_ram_depth
        return -(-depth // step) * step


ECP5 = Family("ecp5", (18, 18), multiplier_latency=2, lut_ram_depth=16, deepest_in_luts=64)
ULTRASCALE = Family("xcup", (27, 18), multiplier_latency=3, lut_ram_depth=32, deepest_in_luts=128)
PORTABLE = Family("portable", (18, 18), multiplier_latency=2, lut_ram_depth=16, deepest_in_luts=64)
