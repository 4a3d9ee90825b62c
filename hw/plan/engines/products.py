"""Holds the table of engines. A new engine is a module beside this one, a line here and one in `Engine`."""

from functools import lru_cache

from iqflow.hw.family import Family
from iqflow.hw.plan.engines.adders import AdderProducts
from iqflow.hw.plan.engines.base import ConvProducts, Products
from iqflow.hw.plan.engines.distributed import DistributedProducts
from iqflow.hw.plan.engines.dsp import DspProducts
from iqflow.hw.plan.engines.dual import DualProducts
from iqflow.hw.plan.engines.gauss import GaussProducts
from iqflow.hw.plan.engines.lut import LutProducts
from iqflow.hw.plan.engines.packed import CASCADE_LATENCY, PackedProducts
from iqflow.hw.plan.engines.winograd import WinogradProducts
from iqflow.hw.plan.folding import Engine
from iqflow.hw.plan.loop_nest import LoopNest
from iqflow.quant.ops import Pool

__all__ = [
    "CASCADE_LATENCY",
    "ENGINES",
    "AdderProducts",
    "DspProducts",
    "DualProducts",
    "LutProducts",
    "PackedProducts",
    "Products",
    "WinogradProducts",
    "engine_class",
    "products_of",
]

# Of engines that tie for a fold, the earlier gets it.
ENGINES: dict[Engine, type[ConvProducts]] = {
    Engine.DSP: DspProducts,
    Engine.PACKED: PackedProducts,
    Engine.DUAL: DualProducts,
    Engine.WINOGRAD: WinogradProducts,
    Engine.GAUSS: GaussProducts,
    Engine.LUT: LutProducts,
    Engine.ADDERS: AdderProducts,
    Engine.ROM: DistributedProducts,
}


def engine_class(engine: Engine) -> type[ConvProducts]:
    """Returns the class that models `engine`."""
    if engine not in ENGINES:
        raise NotImplementedError(f"the {engine} engine has no line in ENGINES of {__name__}")
    return ENGINES[engine]


@lru_cache(maxsize=1 << 15)
def products_of(sweep: LoopNest, family: Family) -> Products:
    """Returns the engine of a loop nest's fold, or the bare reduction tree of a pool."""
    return (Products if isinstance(sweep.op, Pool) else engine_class(sweep.fold.engine))(sweep, family)
