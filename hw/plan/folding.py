"""Defines a stage's folding: its PE × SIMD parallelism, and the engine that makes its products."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto


class Engine(StrEnum):
    """An engine is a way to build a MAC array. Each has a module in `engines/`."""

    DSP = "dsp"  # One product in each DSP block.
    PACKED = "packed"  # Several, side by side in one wide product.
    DUAL = "dual"  # Two, in a block that splits into two 8×8 multipliers.
    WINOGRAD = "winograd"  # Four products for two positions of three taps.
    GAUSS = "gauss"  # Three products for a complex one.
    LUT = "lut"
    ADDERS = "adders"  # Constant weights as a CSD adder graph.
    ROM = "rom"  # Distributed arithmetic in block RAM.

    @property
    def is_unrolled(self) -> bool:
        """Returns whether it takes a whole window at once, with its weights built in."""
        return self in (Engine.ADDERS, Engine.ROM)

    @property
    def is_logic(self) -> bool:
        """Returns whether it multiplies in the fabric, not in DSP blocks."""
        from iqflow.hw.plan.engines.products import engine_class  # The engines import this module.

        return engine_class(self).in_logic


class FoldingKind(Enum):
    """A stage's candidate foldings are listed a kind at a time, and only the kinds that a request needs."""

    DSP = auto()  # Products in DSP blocks; or in an adder graph, if the stage is unrolled.
    LOGIC = auto()  # In LUTs or digit-serial adders, for when the DSP blocks run out.
    WIDE = auto()  # Unrolled, with several input positions per cycle.


@dataclass(frozen=True, order=True)
class Fold:
    """A fold is the work of one step: `outputs` × `inputs` × `taps` products for each of `positions`.

    In FINN's terms, PE is `outputs`, SIMD is `inputs` × `taps`, and MMV is `positions`. The results leave
    `lanes` channels at a time.
    """

    outputs: int
    inputs: int
    taps: int
    lanes: int
    positions: int = 1
    wide: bool = False  # Whether all of a bundle's new input arrives in one cycle, not a position at a time.
    engine: Engine = Engine.DSP
    digits: int = 1  # The steps over which digit-serial adders take each operand.
    tapped: bool = False  # Whether the window is a shift register, and not a line buffer in RAM.
    block_tables: bool = False  # Whether the stage's requantizers keep their larger tables in block RAM.

    @property
    def variant(self) -> str:
        """Returns the part of the printed form that follows the lanes, such as "@2:packed"."""
        marks = "w" * self.wide + "t" * self.tapped + "b" * self.block_tables
        bundle = f"@{self.positions}{marks}" if self.positions > 1 or marks else ""
        engine = f":{self.engine}" if self.engine is not Engine.DSP else ""
        return f"{bundle}{engine}{self.digits if self.digits > 1 else ''}"

    def __str__(self) -> str:
        return f"{self.outputs}×{self.inputs}×{self.taps}/{self.lanes}{self.variant}"
