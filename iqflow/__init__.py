"""Compiles quantized RF modulation classifiers into streaming FPGA pipelines.

Each command of the command line is one function here. They load on first use, as torch is slow to import.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from iqflow.api.build import build
    from iqflow.api.classify import classify
    from iqflow.api.data_info import data_info
    from iqflow.api.data_synth import data_synth
    from iqflow.api.doctor import doctor
    from iqflow.api.emulate import emulate
    from iqflow.api.evaluate import evaluate
    from iqflow.api.explain import explain
    from iqflow.api.export import export
    from iqflow.api.list_boards import list_boards
    from iqflow.api.listen import listen
    from iqflow.api.monitor import monitor
    from iqflow.api.plan import plan
    from iqflow.api.probe import probe
    from iqflow.api.program import program
    from iqflow.api.quantize import quantize
    from iqflow.api.report import report
    from iqflow.api.run import run
    from iqflow.api.search import search
    from iqflow.api.signals import signals
    from iqflow.api.simulate import simulate
    from iqflow.api.synthesize import synthesize
    from iqflow.api.train import train
    from iqflow.api.tune import tune
    from iqflow.api.weights import weights

from iqflow.common.aliases import install_aliases
from iqflow.common.errors import InputError, IqflowError, ToolError
from iqflow.text.result import Result

install_aliases()

__all__ = [
    "InputError",
    "IqflowError",
    "Result",
    "ToolError",
    "build",
    "classify",
    "data_info",
    "data_synth",
    "doctor",
    "emulate",
    "evaluate",
    "explain",
    "export",
    "list_boards",
    "listen",
    "monitor",
    "plan",
    "probe",
    "program",
    "quantize",
    "report",
    "run",
    "search",
    "signals",
    "simulate",
    "synthesize",
    "train",
    "tune",
    "weights",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'iqflow' has no attribute {name!r}")
    return getattr(import_module(f"iqflow.api.{name}"), name)


def __dir__() -> list[str]:
    return __all__
