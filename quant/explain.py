"""Describes graphs and fused stages, as data and as text."""

from collections.abc import Sequence
from typing import Any

from iqflow.quant import graph as g
from iqflow.quant import ops
from iqflow.quant.codes import bits_for
from iqflow.quant.fusion.groups import Group
from iqflow.quant.program import Program


def describe_graph(graph: g.Graph) -> list[dict[str, Any]]:
    numbers = {node: number for number, node in enumerate(graph.nodes)}
    return [
        {
            "id": number,
            "op": _graph_op(node.op),
            "inputs": [numbers[source] for source in node.inputs],
            "length": node.length,
            "channels": node.channels,
            "nodes": list(node.origins),
        }
        for node, number in numbers.items()
    ]


def describe_stages(program: Program, groups: Sequence[Group]) -> list[dict[str, Any]]:
    names = ["input", *(stage.name for stage in program.stages)]

    def name_of(source: ops.Source) -> str:
        whole = source.stop - source.start == program.streams[source.stream].channels
        return names[source.stream] + ("" if whole else f"[{source.start}:{source.stop}]")

    return [
        {
            "name": stage.name,
            "inputs": [name_of(source) for source in stage.inputs],
            "ops": [
                f"add {name_of(op.other)}" if isinstance(op, ops.Add) else _stage_op(op) for op in stage.ops
            ],
            "kinds": [kind.value for kind in group.kinds],
            "output": str(trace[-1]),
            "nodes": list(stage.nodes),
            "boundary": group.boundary,
        }
        for stage, group, trace in zip(program.stages, groups, program.traces, strict=True)
    ]


def render(explanation: dict[str, Any]) -> str:
    lines = []
    for title, key in ("Graph as imported", "before"), ("Graph after the passes", "after"):
        lines.append(f"{title} (positions×channels)")
        for node in explanation[key]:
            call = f"{node['op']} {' '.join(f'%{source}' for source in node['inputs'])}"
            extent = f"{node['length']}×{node['channels']}"
            lines.append(f"  %{node['id']:<4}{call:<44} {extent:<10} {', '.join(node['nodes'])}".rstrip())
        lines.append("")
    lines.append("Fused stages")
    for stage in explanation["stages"]:
        lines += [
            f"  {stage['name']}: {' → '.join([', '.join(stage['inputs']), *stage['ops'], stage['output']])}",
            f"    kinds: {', '.join(stage['kinds'])}",
            f"    nodes: {', '.join(stage['nodes']) or 'none'}",
            f"    ends:  {stage['boundary']}",
        ]
    if explanation["notes"]:
        lines += ["", "Notes", *(f"  {note}" for note in explanation["notes"])]
    return "\n".join(lines)


def _window(window: ops.Window) -> str:
    extras = ("s", window.stride, 1), ("d", window.dilation, 1), ("p", window.pad_left, 0)
    return " ".join([f"k{window.kernel}", *(f"{letter}{n}" for letter, n, usual in extras if n != usual)])


def _graph_op(op: g.Operator) -> str:
    name = type(op).__name__
    match op:
        case g.Conv() if op.groups > 1:
            return f"{name} {_window(op.window)} g{op.groups}"
        case g.Conv() | g.MaxPool() | g.AveragePool() | g.Gather():
            return f"{name} {_window(op.window)}"
        case g.Quantize():
            return f"{name} {op.low}..{op.high}"
        case g.Clip() if set(op.low) == {0} and set(op.high) == {None}:
            return "Relu"
        case g.Smooth():
            return op.activation.name.capitalize()
        case g.Slice():
            return f"{name} {op.start}:{op.stop}"
        case g.Add(subtracts=True):
            return "Sub"
    return name


def _stage_op(op: ops.Op) -> str:
    match op:
        case ops.Conv(moves_only=True):
            return f"reorder {_window(op.window)}"
        case ops.Conv():
            bits = bits_for(int(op.weights.min()), int(op.weights.max()))
            return f"conv {_window(op.window)}{f' g{op.groups}' * (op.groups > 1)} w{bits}"
        case ops.Pool():
            return f"{op.reduction.value} pool {_window(op.window)}"
        case ops.Requantize(scaling=None):
            return "requantize (thresholds)"
        case ops.Requantize(scaling=ops.Scaling(gain=gains)):
            shifts = all(gain >= 0 and gain.bit_count() <= 1 for gain in gains.tolist())
            return f"requantize ({'shift' if shifts else f'{int(abs(gains).max()).bit_length()}-bit gain'})"
    return type(op).__name__.lower()
