"""Vendor cells, and modules that are generated once and used many times."""

from collections.abc import Callable
from importlib import resources
from string import Template
from typing import Any

from amaranth import Cat, ClockSignal, Instance, Module, ResetSignal, Signal, Value, signed
from amaranth.lib import wiring

from iqflow.hw.family import PORTABLE, Family
from iqflow.hw.rtl.bus import delay, register


class Cells:
    """The platform under which a core becomes Verilog. It collects what must be written out with it."""

    def __init__(self, prefix: str, family: Family) -> None:
        self.prefix, self.family = prefix, family
        self.repeated: dict[str, wiring.Component] = {}

    def wrappers(self) -> str:
        """Each vendor cell, beside a plain description with the same timing."""
        if self.family is PORTABLE:
            return ""
        text = (resources.files(__package__) / "vendor" / f"{self.family.name}.v").read_text()
        return Template(text).safe_substitute(prefix=self.prefix)


def dsp_multiply(m: Module, platform: object, a: Value, b: Value, bits: int, family: Family) -> Value:
    """The low `bits` of the product, from one DSP block with its own registers in use."""
    if not isinstance(platform, Cells) or family is PORTABLE:
        product = register(m, register(m, a, "a") * register(m, b, "b"), "product", signed(bits))
        return delay(m, product, family.multiplier_latency - 2, "product")
    # The cell is signed, and its first port is the wider one.
    a, b = sorted((x if x.shape().signed else Cat(x, 0) for x in (a, b)), key=len, reverse=True)
    product = Signal(signed(bits))
    m.submodules += Instance(
        f"{platform.prefix}_multiplier",
        p_A=len(a),
        p_B=len(b),
        p_P=bits,
        i_clk=ClockSignal(),
        i_a=a,
        i_b=b,
        o_p=product,
    )
    return product


def copies(
    m: Module, platform: object, make: Callable[[], wiring.Component], count: int, name: str
) -> list[Any]:
    """The interfaces of `count` equal components, of which the Verilog then has just one definition."""
    if not isinstance(platform, Cells):
        parts = [make() for _ in range(count)]
        for index, part in enumerate(parts):
            m.submodules[f"{name}{index}"] = part
        return parts
    module = f"{platform.prefix}_{name}{len(platform.repeated)}"
    platform.repeated[module] = original = make()
    interfaces = [original.signature.create(path=(f"{name}{index}",)) for index in range(count)]
    for index, interface in enumerate(interfaces):
        ports = [
            ("i" if member.flow is wiring.In else "o", "__".join(map(str, path)), Value.cast(value))
            for path, member, value in original.signature.flatten(interface)
        ]
        clocking = ("i", "clk", ClockSignal()), ("i", "rst", ResetSignal())
        m.submodules[f"{name}{index}"] = Instance(module, *clocking, *ports)
    return interfaces
