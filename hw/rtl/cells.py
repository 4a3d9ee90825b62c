"""This module instantiates vendor cells, and modules that are generated once and used many times.

Each function builds plain logic of the same timing unless its `platform` is a `Cells`.
"""

import re
from collections.abc import Callable, Sequence
from importlib import resources
from string import Template
from typing import Any

from amaranth import Cat, ClockSignal, Const, Instance, Module, ResetSignal, Shape, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.memory import Memory

from iqflow.hw.family import Family, Storage, Wrapper
from iqflow.hw.plan.engines.dsp_packing import CASCADE_BITS
from iqflow.hw.rtl.pipeline import delay, fit, register
from iqflow.hw.rtl.vendor.ecp5_memory import block_ram

WEIGHTS = "weights"  # In the name of each module that holds nothing else.

_OPEN_PINS = (
    "// The pins of a vendor's cell that are not in use stay open.\n// verilator lint_off PINMISSING\n"
)


class Cells:
    """This is the platform under which a core becomes Verilog. It collects what is written out with it.

    The names of repeated modules begin with `scope`, by default the prefix.
    """

    def __init__(self, prefix: str, family: Family, scope: str | None = None) -> None:
        self.prefix, self.family, self.scope = prefix, family, scope or prefix
        self.repeated: dict[str, wiring.Component] = {}
        # By its name, all that a module depends on, and the function that makes it.
        self.separate: dict[str, tuple[object, Callable[[], wiring.Component]]] = {}

    def wrappers(self, verilog: str) -> str:
        """Returns the wrappers that `verilog` uses: each a vendor cell beside a plain description of it."""
        if not self.family.wrappers:
            return ""
        text = (resources.files(__package__) / "vendor" / f"{self.family.name}.v").read_text()
        modules = re.finditer(
            r"(?ms).*?^module (\w+).*?^endmodule\n", Template(text).safe_substitute(prefix=self.prefix)
        )
        used = "".join(module[0] for module in modules if f" {module[1]} #(" in verilog)
        return used and f"{_OPEN_PINS}{used}"

    def get_memory(self, memory: Memory) -> Any:
        """Returns what builds `memory`: the family's RAM wrapper if it has one that fits, or else inference.

        Amaranth calls this for every memory.
        """
        if Wrapper.RAM not in self.family.wrappers or not _is_plain_block_ram(memory):
            return memory.elaborate(None)
        shape = self.family.block_shape(memory.depth, Shape.cast(memory.shape).width)
        return block_ram(self, memory.depth, shape, *memory.write_ports, *memory.read_ports)


def _is_plain_block_ram(memory: Memory) -> bool:
    """Says whether it is a block RAM that starts empty, with one port to write words and one to read."""
    if (
        memory.attrs.get("ram_style") != Storage.BLOCK.value
        or len(memory.write_ports) != 1
        or len(memory.read_ports) != 1
    ):
        return False
    (write,), (read,) = memory.write_ports, memory.read_ports
    return len(write.en) == 1 and read.domain != "comb" and not read.transparent_for and not any(memory.init)


def dsp_multiply(m: Module, platform: object, a: Value, b: Value, bits: int, family: Family) -> Value:
    """Returns the low `bits` of a × b from one DSP block, after the family's multiplier latency."""
    if not isinstance(platform, Cells) or Wrapper.MULTIPLIER not in family.wrappers:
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


def dual_multiply(m: Module, platform: object, pairs: Sequence[tuple[Value, Value]]) -> list[Value]:
    """Returns one or two products of bytes from one DSP block that splits in two, two cycles later."""
    (a, b), byte = pairs[0], Shape(8)
    shape = Shape(len(a) + len(b), a.shape().signed or b.shape().signed)
    if not isinstance(platform, Cells):
        return [register(m, register(m, x, "a") * register(m, y, "b"), "product", shape) for x, y in pairs]
    both, products = Signal(32), [Signal(shape, name="product") for _ in pairs]
    m.submodules += Instance(
        f"{platform.prefix}_dual_multiplier",
        p_A_SIGNED=int(a.shape().signed),
        p_B_SIGNED=int(b.shape().signed),
        i_clk=ClockSignal(),
        i_a=Cat(fit(x, byte) for x, _ in (pairs[0], pairs[-1])),
        i_b=Cat(fit(y, byte) for _, y in (pairs[0], pairs[-1])),
        o_p=both,
    )
    m.d.comb += [product.eq(both.word_select(index, 16)) for index, product in enumerate(products)]
    return products


def cascade(
    m: Module, platform: object, terms: Sequence[tuple[Value, Value, Value]], bias: int, bits: int
) -> Value:
    """Returns `bias` plus the sum of (a + d) × b over `terms`, from a systolic column of DSP blocks.

    a and d are signed. Each term comes a cycle after the one before, and the sum `CASCADE_LATENCY` cycles
    after the last.
    """
    total: Value = Const(bias, CASCADE_BITS)
    result = total
    for index, (a, d, b) in enumerate(terms):
        if not isinstance(platform, Cells):
            both = register(m, register(m, a + d, "both", signed(len(a))), "both")
            result = total = register(
                m, total + register(m, both * delay(m, b, 2, "b"), "product"), "sum", signed(bits)
            )
            continue
        before, total, result = total, Signal(CASCADE_BITS, name="cascade"), Signal(CASCADE_BITS, name="sum")
        m.submodules += Instance(
            f"{platform.prefix}_cascaded",
            p_FIRST=int(not index),
            i_clk=ClockSignal(),
            i_a=a,
            i_d=d,
            i_b=fit(b, signed(platform.family.multiplier_bits[1])),
            i_earlier=before,
            o_onward=total,
            o_p=result,
        )
    return result[:bits].as_signed()


def add(m: Module, platform: object, a: Value, b: Value, *, subtract: bool) -> Value:
    """Returns the sum or the difference of two values of one width, in that width, combinationally."""
    if not isinstance(platform, Cells) or Wrapper.ADDER not in platform.family.wrappers or len(a) < 3:
        return (a - b if subtract else a + b)[: len(a)]
    total = Signal(len(a), name="total")
    m.submodules += Instance(
        f"{platform.prefix}_adder", p_W=len(a), p_SUBTRACT=int(subtract), i_a=a, i_b=b, o_y=total
    )
    return total


def copies(
    m: Module, platform: object, make: Callable[[], wiring.Component], count: int, name: str
) -> list[Any]:
    """Returns the interfaces of `count` equal components, of which the Verilog has just one definition."""
    if not isinstance(platform, Cells):
        parts = [make() for _ in range(count)]
        for index, part in enumerate(parts):
            m.submodules[f"{name}{index}"] = part
        return parts
    module = f"{platform.scope}_{name}{len(platform.repeated)}"
    platform.repeated[module] = original = make()
    return [_instance(m, module, original.signature, f"{name}{index}") for index in range(count)]


def weights_module(m: Module, platform: object, component: wiring.Component, name: str) -> Any:
    """Returns the interface of a memory of parameters, which the Verilog keeps apart from the logic."""
    if not isinstance(platform, Cells):
        m.submodules[name] = component
        return component
    platform.repeated[module := f"{platform.scope}_{WEIGHTS}_{len(platform.repeated)}"] = component
    return _instance(m, module, component.signature, name)


def separately(
    m: Module,
    platform: object,
    make: Callable[[], wiring.Component],
    signature: wiring.Signature,
    inputs: object,
    name: str,
    module: str | None = None,
) -> Any:
    """Returns the interface of a component that is elaborated apart, and reused while its `inputs` stay.

    The instance is `name`, and so is its `module` unless that is given.
    """
    if not isinstance(platform, Cells):
        m.submodules[name] = part = make()
        return part
    platform.separate[module := f"{platform.scope}_{module or name}"] = inputs, make
    return _instance(m, module, signature, name)


def _instance(m: Module, module: str, signature: wiring.Signature, name: str) -> Any:
    interface = signature.create(path=(name,))
    ports = [(way, port, value) for port, (value, way) in ports_of(interface, interface).items()]
    m.submodules[name] = Instance(module, ("i", "clk", ClockSignal()), ("i", "rst", ResetSignal()), *ports)
    return interface


def ports_of(component: wiring.Component, interface: Any) -> dict[str, tuple[Value, str]]:
    """Returns each port's value and direction by name. A constant `ready`, or one of no width, is no port."""
    return {
        "__".join(map(str, path)): (Value.cast(value), "i" if member.flow is wiring.In else "o")
        for path, member, value in component.signature.flatten(interface)
        if not isinstance(value, Const) and len(Value.cast(value))
    }
