"""This is the table from each unit of the plan to its component. A new unit is one line here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from iqflow.hw.family import Family
from iqflow.hw.plan.pipeline.links import DownsizerSpec
from iqflow.hw.plan.pipeline.loadable import (
    LoadedAddUnit,
    LoadedAffineUnit,
    LoadedScaleUnit,
    LoadedSearchUnit,
    LoadedTableUnit,
)
from iqflow.hw.plan.pipeline.lookup import LookupUnit
from iqflow.hw.plan.pipeline.memories import PickUnit, ReverseUnit, TableUnit
from iqflow.hw.plan.pipeline.pairs import MaximumUnit, MultiplyUnit
from iqflow.hw.plan.pipeline.recurrent import RecurrentUnit
from iqflow.hw.plan.pipeline.units import (
    AddUnit,
    ArrayUnit,
    LanePoolUnit,
    ReplayUnit,
    RunningUnit,
    ScaleUnit,
    SearchUnit,
    ShiftUnit,
    Unit,
)
from iqflow.hw.rtl.loaded_gains import LoadedAdder, LoadedAffine, LoadedScaler
from iqflow.hw.rtl.loaded_tables import LoadedSearch, LoadedTable
from iqflow.hw.rtl.lookup import Lookup
from iqflow.hw.rtl.mac_array import MacArray
from iqflow.hw.rtl.pairs import StreamMaximum, StreamMultiplier
from iqflow.hw.rtl.pool import LanePool, RunningPool
from iqflow.hw.rtl.recurrent import RecurrentCell
from iqflow.hw.rtl.reorder import Picker, Reverser
from iqflow.hw.rtl.replay import Replay
from iqflow.hw.rtl.requantize import Scaler, Shifter, ThresholdSearch
from iqflow.hw.rtl.residual import ResidualAdder
from iqflow.hw.rtl.table import FunctionTable
from iqflow.hw.rtl.unit import Replicated


@dataclass(frozen=True)
class ComponentBuilder:
    """A builder says how a stage makes a unit's component and connects it.

    The constructor takes the unit, then a `DownsizerSpec` for each side input, then the family if it asks.
    """

    component: Callable[..., Any]
    instance: str  # The name in the Verilog, before the unit's number.
    takes_family: bool = False
    one_position: bool = False  # Whether it handles one position, and so is replicated for a bundle.
    side_ports: tuple[str, ...] = ()  # The port for each of the unit's side inputs.
    has_parts: bool = False  # Whether it is made of other units. Its side ports are then numbered.

    def ports_for(self, unit: Unit) -> list[str]:
        """Returns the port for each of the unit's side inputs."""
        count = len(unit.side_inputs)
        return [f"operand{n}" for n in range(count)] if self.has_parts else list(self.side_ports[:count])

    def build(self, unit: Unit, family: Family, side_inputs: Sequence[DownsizerSpec] = ()) -> Any:
        """Returns the component for `unit`."""
        if self.one_position and unit.positions > 1:
            return Replicated(unit, lambda single: self.build(single, family))
        if self.has_parts:
            return self.component(unit, side_inputs, partial(_part, family))
        return self.component(unit, *side_inputs, *([family] if self.takes_family else []))


COMPONENTS: dict[type[Unit], ComponentBuilder] = {
    ArrayUnit: ComponentBuilder(MacArray, "array"),
    ReplayUnit: ComponentBuilder(Replay, "replay"),
    RunningUnit: ComponentBuilder(RunningPool, "running", takes_family=True),
    LanePoolUnit: ComponentBuilder(LanePool, "lanepool"),
    ScaleUnit: ComponentBuilder(Scaler, "scale", one_position=True),
    ShiftUnit: ComponentBuilder(Shifter, "shift", one_position=True),
    LookupUnit: ComponentBuilder(Lookup, "lookup", takes_family=True, one_position=True),
    SearchUnit: ComponentBuilder(ThresholdSearch, "search", takes_family=True, one_position=True),
    AddUnit: ComponentBuilder(ResidualAdder, "add", side_ports=("other",)),
    MultiplyUnit: ComponentBuilder(StreamMultiplier, "multiply", side_ports=("other",)),
    MaximumUnit: ComponentBuilder(StreamMaximum, "maximum", takes_family=True, side_ports=("other",)),
    TableUnit: ComponentBuilder(FunctionTable, "table"),
    PickUnit: ComponentBuilder(Picker, "pick"),
    ReverseUnit: ComponentBuilder(Reverser, "reverse", takes_family=True),
    RecurrentUnit: ComponentBuilder(RecurrentCell, "cell", has_parts=True),
    LoadedScaleUnit: ComponentBuilder(LoadedScaler, "scale"),
    LoadedAffineUnit: ComponentBuilder(LoadedAffine, "affine"),
    LoadedAddUnit: ComponentBuilder(LoadedAdder, "add", side_ports=("other",)),
    LoadedSearchUnit: ComponentBuilder(LoadedSearch, "search", takes_family=True),
    LoadedTableUnit: ComponentBuilder(LoadedTable, "table", takes_family=True),
}


def builder_for(unit: Unit) -> ComponentBuilder:
    """Returns the builder for exactly this class of unit. A subclass does not pass as its base."""
    if type(unit) not in COMPONENTS:
        raise NotImplementedError(f"{type(unit).__name__} has no line in COMPONENTS of {__name__}")
    return COMPONENTS[type(unit)]


def _part(family: Family, unit: Unit, side_inputs: Sequence[DownsizerSpec]) -> tuple[Any, str]:
    builder = builder_for(unit)
    return builder.build(unit, family, side_inputs), builder.instance
