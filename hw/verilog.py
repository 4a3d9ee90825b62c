"""Writes a design as one self-contained Verilog file."""

import gc
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, partial
from importlib import resources

from amaranth.back import rtlil
from amaranth.hdl._ir import PortDirection  # No public name; pyproject.toml pins the version.
from amaranth.lib import wiring

from iqflow.common.errors import InputError
from iqflow.common.tools import run_builtin_yosys
from iqflow.hw.family import PORTABLE, Family
from iqflow.hw.plan.monitor.design import MonitorPlan
from iqflow.hw.plan.pipeline.design import Design
from iqflow.hw.rtl.cells import WEIGHTS, Cells, ports_of
from iqflow.hw.rtl.core import Core
from iqflow.hw.rtl.register_core import RegisterCore
from iqflow.hw.rtl.system import System
from iqflow.hw.stage_cache import cached_rtlil
from iqflow.hw.verilog_comments import core_header, kind_comment, monitor_header, stage_comments
from iqflow.hw.verilog_lint import match_widths, tidy, with_waivers
from iqflow.hw.verilog_style import naturally_sorted, restyled

TOP, MONITOR_TOP = "iqflow_top", "iqflow_monitor"

_LONGEST_NAME = 64
_NO_HASH = "0" * 64
_RESERVED = frozenset((resources.files(__package__) / "reserved_words.txt").read_text().split())


def core_verilog(design: Design, name: str = TOP, model_sha256: str = "") -> str:
    """Returns the core as module `name`. For several devices, that joins the modules of `part_verilog`.

    `model_sha256` is the hash of the ONNX file, for the header and the registers.
    """
    header = core_header(design, name, model_sha256)
    if not design.splits:
        core = RegisterCore(design, model_sha256 or _NO_HASH) if design.address_bits else Core(design)
        return header + _reviewable(core, name, design.family, stage_comments(design, [name]))
    parts = part_verilog(design, name)
    return header + _reviewable(System(design, list(parts)), name, PORTABLE, {}) + "".join(parts.values())


def monitor_verilog(plan: MonitorPlan, name: str = MONITOR_TOP, model_sha256: str = "") -> str:
    """Returns the whole spectrum monitor, classifier included, as module `name`."""
    from iqflow.hw.rtl.monitor.top import Monitor  # Most builds have none.

    monitor, comments = Monitor(plan, model_sha256 or _NO_HASH), stage_comments(plan.classifier, [name])
    return monitor_header(plan, name, model_sha256) + _reviewable(
        monitor, name, plan.receiver.family, comments
    )


@lru_cache(maxsize=1)
def part_verilog(design: Design, name: str) -> dict[str, str]:
    """Returns each device's self-contained core by its module's name, or nothing if there is one device."""
    names = [f"{name}_part{part}" for part in range(len(design.splits) + 1)] if design.splits else []
    comments = stage_comments(design, names)
    return {
        module: _reviewable(Core(design, part), module, design.family, comments)
        for part, module in enumerate(names)
    }


def check_name(name: str) -> None:
    """Raises `InputError`, with the cause, unless `name` can be a core's name and its modules' prefix."""
    if not re.fullmatch(r"[A-Za-z0-9_]+", name):
        advice = "use letters, digits and _, as in modem_core"
    elif not name[0].isalpha():
        advice = "begin it with a letter"
    elif "__" in name or name.endswith("_"):
        advice = "put each _ alone between letters or digits, as Verilator rewrites names with two in a row"
    elif len(name) > _LONGEST_NAME:
        advice = f"it has {len(name)} characters, so shorten it to {_LONGEST_NAME} or fewer"
    elif name in _RESERVED:
        advice = f"it is a reserved word of Verilog or SystemVerilog, so choose another, such as {name}_core"
    else:
        return
    raise InputError(f"{name!r} cannot name a Verilog module; {advice}")


def to_verilog(component: wiring.Component, name: str, family: Family) -> str:
    """Returns module `name`, and all that it needs under that prefix. Equal inputs give equal text."""
    verilog, cells = _modules(component, name, family)
    return with_waivers(f"{verilog}\n{cells.wrappers(verilog)}")


def reviewable_verilog(component: wiring.Component, name: str, family: Family) -> str:
    """Returns what `to_verilog` does, with grouped ports, plain names and comments."""
    return _reviewable(component, name, family, {})


def _reviewable(component: wiring.Component, name: str, family: Family, comments: Mapping[str, str]) -> str:
    verilog, cells = _modules(component, name, family)
    modules = restyled(verilog, _RESERVED)
    sections = {"Logic": "", "Weights": ""}
    for module in naturally_sorted(modules):
        comment = "" if module == name else comments.get(module) or kind_comment(module)
        sections["Weights" if re.search(rf"_{WEIGHTS}_\d+$", module) else "Logic"] += (
            f"\n{comment}{modules[module]}"
        )
    sections["Vendor cells, each beside a plain description"] = cells.wrappers(verilog)
    return with_waivers(
        "".join(f"\n// ==== {title} ====\n{text}" for title, text in sections.items() if text)
    )


def _modules(component: wiring.Component, name: str, family: Family) -> tuple[str, Cells]:
    cells = Cells(name, family)
    modules = [_rtlil(component, cells)]
    modules += cached_rtlil(
        [
            ((name, module, inputs), partial(_separate_rtlil, make, Cells(name, family, module)))
            for module, (inputs, make) in cells.separate.items()
        ]
    )
    return tidy(_write("".join(modules))), cells


def _separate_rtlil(make: Callable[[], wiring.Component], cells: Cells) -> str:
    return _rtlil(make(), cells)


def _rtlil(component: wiring.Component, cells: Cells) -> str:
    """Returns the module `cells.scope`, and those that it repeats."""
    modules = [_convert(component, cells.scope, cells)]
    while waiting := list(cells.repeated.items())[len(modules) - 1 :]:  # These may bring further ones.
        modules += [_convert(part, module, cells) for module, part in waiting]
    netlist = re.sub(
        rf"(?m)^(\s*(?:module|cell) \\{cells.prefix})(\S*)",
        lambda found: found[1] + re.sub(r"[.$]", "_", found[2]),  # A signal's namesake has a $.
        "".join(modules),
    )
    return match_widths(netlist)


@contextmanager
def _without_collection() -> Iterator[None]:
    """Pauses the garbage collector, which would only walk Amaranth's growing netlist again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collection()
def _convert(component: wiring.Component, name: str, cells: Cells) -> str:
    found = ports_of(component, component).items()
    ports = [(port, wire, PortDirection("input" if way == "i" else "output")) for port, (wire, way) in found]
    return str(rtlil.convert(component, name, cells, ports=ports, emit_src=False))


def _write(netlist: str) -> str:
    """Converts RTLIL to Verilog. Amaranth's own back end would start Yosys once for each module."""
    unwanted = (
        "-remove generator -remove top -remove src -remove amaranth.hierarchy -remove amaranth.decoding"
    )
    script = f"""read_rtlil <<netlist\n{netlist}\nnetlist
        proc -nomux -norom -noopt
        memory_collect
        attrmap {unwanted}
        attrmap -modattr {unwanted}
        write_verilog"""
    return re.sub(r"\A/\* Generated by .*\n", "", run_builtin_yosys(script))  # It names the build of Yosys.
