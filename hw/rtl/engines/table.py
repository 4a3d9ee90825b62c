"""This table takes each engine to its RTL. A new engine is a module beside this one, and a line here."""

from collections.abc import Callable

from iqflow.hw.plan.folding import Engine
from iqflow.hw.rtl.engines.adders import adder_sums
from iqflow.hw.rtl.engines.distributed import distributed_sums
from iqflow.hw.rtl.engines.dsp import dsp_sums, pooled_sums
from iqflow.hw.rtl.engines.dual import dual_sums
from iqflow.hw.rtl.engines.gauss import gauss_sums
from iqflow.hw.rtl.engines.lut import lut_sums
from iqflow.hw.rtl.engines.packed import packed_sums
from iqflow.hw.rtl.engines.step import Step, Sums
from iqflow.hw.rtl.engines.winograd import winograd_sums
from iqflow.quant.ops import Pool

ENGINE_RTL: dict[Engine, Callable[[Step], Sums]] = {
    Engine.DSP: dsp_sums,
    Engine.PACKED: packed_sums,
    Engine.DUAL: dual_sums,
    Engine.WINOGRAD: winograd_sums,
    Engine.GAUSS: gauss_sums,
    Engine.LUT: lut_sums,
    Engine.ADDERS: adder_sums,
    Engine.ROM: distributed_sums,
}


def sums_of(step: Step) -> Sums:
    """Builds the fold's engine, and returns its sums, `products.latency` cycles after the values."""
    nest = step.products.nest
    if isinstance(nest.op, Pool):
        return pooled_sums(step)
    if nest.fold.engine not in ENGINE_RTL:
        raise NotImplementedError(f"the engine {nest.fold.engine} has no line in ENGINE_RTL of {__name__}")
    return ENGINE_RTL[nest.fold.engine](step)
