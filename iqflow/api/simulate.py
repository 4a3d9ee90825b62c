"""The `sim` command, which verifies that a built core is bit-exact, and measures it."""

from functools import partial
from pathlib import Path

from iqflow.artifacts.schemas import Absence, Waterfall
from iqflow.common.files import PathLike
from iqflow.flow.load import Model
from iqflow.flow.simulation import simulate_build
from iqflow.monitoring.simulation import simulate_monitor
from iqflow.monitoring.weights import load_into
from iqflow.text.result import Result
from iqflow.text.simulation import simulation_text


def simulate(
    folder: PathLike,
    *,
    input: PathLike | None = None,
    frames: int | None = None,
    format: str | None = None,
    level: str = "auto",
    netlist: bool = False,
    waves: bool = False,
    weights: "Model | None" = None,
) -> Result:
    """Verifies the Verilog in `folder` against the golden model. Writes sim.json there, and returns it.

    It plays the first `frames` frames of the file `input`, by default all. Without a file it generates
    them, by default 100 and at most a million, of which the last four are full-scale and all-zero.
    See `classify` for `format` and `level`. A mismatch raises no error: look at the result's "mismatches".
    With `netlist`, the core is synthesized, and its netlist gets the first and last few frames too.
    With `waves`, waves.fst gets three frames, from the first wrong one if there is one.
    With `weights`, a loadable build first gets that model over AXI4-Lite, and is held to its golden model.

    In a monitor's folder, the whole monitor gets `input`, or else a reference scene, and "monitor" has its
    results. The other options are then for its classifier alone, which gets generated frames.
    """
    capture = None if input is None else Path(input)
    built, simulation = simulate_build(
        Path(folder),
        capture=capture,
        frames=frames,
        format=format,
        level=level,
        netlist=netlist,
        waves=waves,
        simulate_monitor=simulate_monitor,
        load=None if weights is None else partial(load_into, weights=weights),
    )
    text, waterfall = simulation_text(simulation, built, has_waves=waves), built.load(Waterfall)
    return Result(simulation.to_dict(), text, None if isinstance(waterfall, Absence) else waterfall)
