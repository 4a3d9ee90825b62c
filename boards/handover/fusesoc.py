"""The core's description for FuseSoC (CAPI2)."""

from collections.abc import Iterable
from pathlib import PurePath
from typing import Literal

import yaml

from iqflow.boards.handover.testbench import vector_names

_CONSTRAINT_TYPES = {".sdc": "SDC", ".xdc": "xdc", ".lpf": "LPF", ".pcf": "PCF"}
_FLOW_OPTIONS = {"Icarus": {"tool": "icarus"}, "Verilator": {"tool": "verilator", "mode": "binary"}}

SimulatorName = Literal["Icarus", "Verilator"]


def core_name(top: str) -> str:
    """Returns FuseSoC's name for the core, without its version."""
    return f"iqflow:cores:{top}"


def core_file(
    top: str,
    description: str,
    constraints: Iterable[str],
    simulator: SimulatorName,
    sources: Iterable[str] = (),
) -> str:
    """Returns the text of the .core file.

    A design that depends on the core gets its Verilog and further `sources` alone:
    the constraints name the core's own port.
    """
    vectors = [{name: {"file_type": "user", "copyto": name}} for name in vector_names(top)]
    content = {
        "name": f"{core_name(top)}:1.0.0",
        "description": description,
        "filesets": {
            "rtl": {"files": [f"{top}.v", *sources], "file_type": "verilogSource"},
            "testbench": {"files": [f"{top}_tb.v", *vectors], "file_type": "verilogSource"},
            "constraints": {
                "files": [
                    {name: {"file_type": _CONSTRAINT_TYPES[PurePath(name).suffix]}} for name in constraints
                ]
            },
        },
        "targets": {
            "default": {"filesets": ["rtl"]},
            "lint": {
                "description": "Verilator's lint",
                "filesets": ["rtl"],
                "toplevel": top,
                "flow": "lint",
                "flow_options": {"tool": "verilator"},
            },
            "sim": {
                "description": f"The self-checking testbench, in {simulator}",
                "filesets": ["rtl", "testbench"],
                "toplevel": f"{top}_tb",
                "flow": "sim",
                "flow_options": _FLOW_OPTIONS[simulator],
            },
        },
    }
    return "CAPI=2:\n" + yaml.safe_dump(content, sort_keys=False, width=110)
