"""What holds for all components together: each is documented, tested, and found in its table."""

import inspect
import pkgutil
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from amaranth.lib.wiring import Component

import iqflow.hw.rtl
from iqflow.hw.plan.folding import Engine
from iqflow.hw.plan.pipeline import units
from iqflow.hw.rtl.components import COMPONENTS, builder_for
from iqflow.hw.rtl.core import Core
from iqflow.hw.rtl.engines.step import Step
from iqflow.hw.rtl.engines.table import ENGINE_RTL, sums_of
from tests.hw.rtl.layers import small_design


def components():
    """Returns every public component of the classifier's core. The spectrum monitor has tests of its own."""
    names = [found.name for found in pkgutil.walk_packages(iqflow.hw.rtl.__path__, "iqflow.hw.rtl.")]
    return [
        cls
        for module in names
        if ".monitor" not in module
        for name, cls in inspect.getmembers(import_module(module), inspect.isclass)
        if cls.__module__ == module and issubclass(cls, Component) and hasattr(cls, "elaborate")
        if not name.startswith("_")
    ]


def test_each_component_has_a_test_of_its_own():
    others = set(Path(__file__).parent.rglob("test_*.py")) - {Path(__file__)}
    built = set(re.findall(r"\b(\w+)\(", "".join(path.read_text() for path in others)))
    assert Core in components()
    assert [cls.__name__ for cls in components() if cls.__name__ not in built] == []


@pytest.mark.parametrize("heading", ["Ports:", "Throughput:", "Latency:"])
def test_each_component_states_its_ports_and_timing(heading):
    assert [cls.__name__ for cls in components() if heading not in cls.__doc__] == []


def test_components_load_neither_torch_nor_onnx():
    code = "import sys, iqflow.hw.verilog, iqflow.hw.plan.dse.solver\n"
    code += "print({'torch', 'onnx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_tables_have_every_unit_and_engine():
    kinds = [kind for cls in units.Unit.__subclasses__() for kind in (cls, *cls.__subclasses__())]
    planned = {cls for cls in kinds if cls.__module__.startswith("iqflow.") and cls.__name__[0] != "_"}
    assert set(COMPONENTS) == planned
    assert set(ENGINE_RTL) == set(Engine)


def test_a_new_unit_does_not_pass_as_its_base():
    class NovelUnit(units.RunningUnit):
        pass

    pool = small_design().plans[0].units[-1]
    with pytest.raises(NotImplementedError, match="NovelUnit has no line in COMPONENTS"):
        builder_for(NovelUnit(pool.codes, pool.out, pool.lanes, pool.reduction, pool.window))


def test_an_engine_without_rtl_fails_loudly(monkeypatch):
    monkeypatch.delitem(ENGINE_RTL, Engine.DSP)
    with pytest.raises(NotImplementedError, match="dsp has no line in ENGINE_RTL"):
        sums_of(Step(None, None, small_design().plans[0].products[0], None, [], None))
