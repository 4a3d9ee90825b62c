"""Compiles quantized RF modulation classifiers into streaming FPGA pipelines.

Each command of the command line is one function here. They load on first use, as torch is slow to import.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from iqflow.api.build import build
    from iqflow.api.classify import classify
    from iqflow.api.explain import explain
    from iqflow.api.plan import plan
    from iqflow.api.quantize import quantize
    from iqflow.api.result import Result
    from iqflow.api.run import run
    from iqflow.api.simulate import simulate
    from iqflow.api.synthesize import synthesize
    from iqflow.api.train import train

from iqflow.common.errors import InputError, IqflowError, ToolError

__all__ = [
    "InputError",
    "IqflowError",
    "Result",
    "ToolError",
    "build",
    "classify",
    "explain",
    "plan",
    "quantize",
    "run",
    "simulate",
    "synthesize",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'iqflow' has no attribute {name!r}")
    return getattr(import_module(f"iqflow.api.{name.lower()}"), name)


def __dir__() -> list[str]:
    return __all__
