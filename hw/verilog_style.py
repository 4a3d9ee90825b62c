"""Rewrites the modules that Yosys writes, so that a person can review them. No edit changes the logic.

Ports are declared in the module's head, in groups. Wires that nothing reads are dropped, and each wire that
only has a number is named after the signal that it leads to.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby

_MODULE = re.compile(r"(?ms)^module (\w+)\(.*?\);\n(.*?)^endmodule\n")
_NAME = r"\\\S+ |(?<![\w'$])[A-Za-z_][\w$]*"
_NAMES = re.compile(_NAME)
_DECLARATION = re.compile(rf"  (input|output|wire|reg) (?:signed )?(?:\[\S+\] )?({_NAME})")
# A statement begins at the module's indentation, and has all the lines that belong to it.
_STATEMENT = re.compile(r"(?m)^(?:  \(\*.*\n)*  \S.*\n(?:(?:   |  end|  \)).*\n)*")
_INSTANCE = re.compile(rf"(?s)  (\w+) (?:#\(.*\n  \) )?({_NAME}) \(\n(.*)  \);\n")
_CONNECTION = re.compile(rf"(?m)^    \.({_NAME})\((.*)\),?$")
_ASSIGNED = re.compile(rf"(?m)^ *(?:assign |if \(.*?\) |else )?(\{{.*?\}}|(?:{_NAME})\S*) <?= ")
_NUMBERED = re.compile(r"_\d+_|\\(?:\$|port\$).*")
_LEADING_PORTS = ("clk", "rst", "radio", "s_axis", "i", "m_axis", "o", "s_axil")
_PORT_ENDINGS = ("data", "payload", "addr", "strb", "resp", "valid", "ready", "last", "user")
_AXI_LITE_CHANNELS = ("aw", "w", "b", "ar", "r")


@dataclass
class _Module:
    name: str
    ports: dict[str, str] = field(default_factory=dict)  # The direction of each.
    declarations: dict[str, str] = field(default_factory=dict)  # As a wire or a register.
    statements: list[str] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)


def restyled(verilog: str, reserved: frozenset[str]) -> dict[str, str]:
    """Returns the text of each module, by its name. No signal is given a `reserved` word as its name."""
    modules = {name: _parse(name, body) for name, body in _MODULE.findall(verilog)}
    for module in modules.values():
        _name_signals(module, reserved)
    return {name: _text(module, modules) for name, module in modules.items()}


def _parse(name: str, body: str) -> _Module:
    module = _Module(name)
    for statement in _STATEMENT.findall(body):
        if not (found := _DECLARATION.match(statement, statement.rfind("*)\n") + 3 * ("*)\n" in statement))):
            module.statements.append(statement)
        elif found[1] in ("input", "output"):
            module.ports[found[2]] = found[1]
        else:
            module.declarations[found[2]] = statement
    return module


def _name_signals(module: _Module, reserved: frozenset[str]) -> None:
    """Drops the wires that nothing reads, and chooses a plain name for each signal that lacks one."""
    known, reads = module.declarations, Counter[str]()
    neighbours: dict[str, list[tuple[str, str]]] = defaultdict(list)  # With the ending that each then gets.
    stems = {name: _plain(name) for name in known if not _NUMBERED.fullmatch(name)}
    aliases, backwards = {}, []
    for index, statement in enumerate(module.statements):
        if instance := _INSTANCE.fullmatch(statement):
            for port, value in _CONNECTION.findall(instance[3]):
                reads.update(names := [name for name in _NAMES.findall(value) if name in known])
                stem = _plain(instance[2] if _NUMBERED.fullmatch(port) else f"{instance[2]}_{port}")
                stems |= {
                    name: stem for name in names if name not in stems and not _NUMBERED.fullmatch(instance[2])
                }
            continue
        names = [name for name in dict.fromkeys(_NAMES.findall(statement)) if name in known]
        targets = [
            name for left in _ASSIGNED.findall(statement) for name in _NAMES.findall(left) if name in known
        ]
        is_alias = statement.startswith("  assign ") and len(targets) == 1
        if is_alias:
            aliases[index] = targets[0], names[1:]
        reads.update(names[is_alias:])
        for name in names if targets else ():
            ending = "_next" if f"<= {name};" in statement else "" if name in module.ports else "_term"
            neighbours[targets[0]].append((name, ending))
            backwards.append((name, targets[0]))
    _spread(stems, neighbours)
    for source, target in backwards:
        neighbours[source].append((target, "_term"))
    _spread(stems, neighbours)

    for index, (name, sources) in reversed(aliases.items()):
        # Testbenches look for the probes. A wire that is assigned in pieces has a slice on the left.
        is_whole = module.statements[index].startswith(f"  assign {name} = ")
        if is_whole and not reads[name] and name not in module.ports and not name.startswith("probe_"):
            module.statements[index] = ""
            reads.subtract(sources)
            del known[name]

    instances = (found[2] for it in module.statements if (found := _INSTANCE.fullmatch(it)))
    everything = [*known, *instances]
    taken, counts = {*everything, *reserved}, Counter[str]()
    for name in everything:
        if name.startswith("\\") or _NUMBERED.fullmatch(name):
            new = stem = stems.get(name) or ("part" if _NUMBERED.fullmatch(name) else _plain(name))
            while new in taken:
                counts[stem] += 1
                new = f"{stem}_{counts[stem] + 1}"
            taken.add(new)
            module.renamed[name] = new


def _spread(stems: dict[str, str], neighbours: dict[str, list[tuple[str, str]]]) -> None:
    """Gives each signal without a name that of the nearest one which has one, with an ending."""
    waiting = deque(stems)
    while waiting:
        name = waiting.popleft()
        for other, ending in neighbours.get(name, ()):
            if other not in stems:
                stems[other] = stems[name].removesuffix("_term").removesuffix("_next") + ending
                waiting.append(other)


def _plain(name: str) -> str:
    """Returns a name without its escape, and without the number that tells it from its namesakes."""
    return re.sub(r"\W+", "_", re.sub(r"\$\d+", "", name).replace("__", "_")).strip("_")


def _text(module: _Module, modules: dict[str, _Module]) -> str:
    def own(text: str) -> str:
        return _NAMES.sub(lambda found: module.renamed.get(found[0], found[0]), text)

    def statement(text: str) -> str:
        if not (instance := _INSTANCE.fullmatch(text)):
            return own(text)
        theirs = modules[instance[1]].renamed if instance[1] in modules else {}
        joined = {theirs.get(port, port): own(value) for port, value in _CONNECTION.findall(instance[3])}
        lines = ",\n".join(f"    .{port}({joined[port]})" for port in sorted(joined, key=_port_order))
        return f"{text[: instance.start(2)]}{own(instance[2])} (\n{lines}\n  );\n"

    heads = {
        own(name): f"  {direction} {own(module.declarations[name].splitlines()[-1].strip())[:-1]}"
        for name, direction in module.ports.items()
    }
    groups = groupby(sorted(heads, key=_port_order), key=lambda name: _port_order(name)[:2])
    ports = ",\n\n".join(",\n".join(heads[name] for name in names) for _, names in groups)
    inner = {own(name): own(text) for name, text in module.declarations.items() if name not in module.ports}
    body = (
        "".join(inner[name] for name in naturally_sorted(inner))
        + "\n"
        + "".join(map(statement, module.statements))
    )
    return f"module {module.name}(\n{ports}\n);\n{body}endmodule\n"


def _port_order(name: str) -> tuple[int, str, int, int, str]:
    """Returns a key by which the clock comes first, and the ports of one stream or bus stand together."""
    bus = re.match(r"(radio|s_axis|m_axis|s_axil|link\d+|[io]\d*)_+(.*)", name)
    group, rest = bus.groups() if bus else ("clk" if name in ("clk", "rst") else "", name)
    kind = group.rstrip("0123456789")
    rank = _LEADING_PORTS.index(kind) if kind in _LEADING_PORTS else len(_LEADING_PORTS) + (not kind)
    ending = next((n for n, each in enumerate(_PORT_ENDINGS) if bus and rest.endswith(each)), -1)
    channel = rest.removesuffix(_PORT_ENDINGS[ending])
    return (
        rank,
        group,
        _AXI_LITE_CHANNELS.index(channel) if channel in _AXI_LITE_CHANNELS else 0,
        ending,
        name,
    )


def naturally_sorted(names: Iterable[str]) -> list[str]:
    """Returns the names in an order in which stage10 comes after stage9."""
    return sorted(
        names, key=lambda name: [int(it) if it.isdigit() else it for it in re.split(r"(\d+)", name)]
    )
