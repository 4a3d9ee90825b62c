"""Describes graphs and fused stages, as data and as text."""

from collections.abc import Sequence
from typing import Any

from iqflow.quant import graph as g
from iqflow.quant import ops
from iqflow.quant.fusion.vertical import FusionGroup
from iqflow.quant.program import Program


def describe_graph(graph: g.Graph) -> list[dict[str, Any]]:
    """Returns one JSON object for each node."""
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


def describe_stages(program: Program, groups: Sequence[FusionGroup]) -> list[dict[str, Any]]:
    """Returns one JSON object for each fused stage."""
    names = ["input", *(stage.name for stage in program.stages)]

    def name_of(source: ops.Source) -> str:
        whole = source.stop - source.start == program.streams[source.stream].channels
        return names[source.stream] + ("" if whole else f"[{source.start}:{source.stop}]")

    return [
        {
            "name": stage.name,
            "inputs": [name_of(source) for source in stage.inputs],
            "ops": [" ".join([op.describe(), *map(name_of, op.side_inputs)]) for op in stage.ops],
            "kinds": [kind.value for kind in group.kinds],
            "output": str(trace[-1]),
            "nodes": list(stage.nodes),
            "boundary": group.boundary,
        }
        for stage, group, trace in zip(program.stages, groups, program.traces, strict=True)
    ]


def render(explanation: dict[str, Any]) -> str:
    """Returns the text form of `Compiled.explanation()`."""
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


def _graph_op(op: g.Operator) -> str:
    name = g.name_of(op)
    match op:
        case g.Convolution() if op.groups > 1:
            return f"{name} {op.window.describe()} g{op.groups}"
        case g.Convolution() | g.MaxPool() | g.AveragePool() | g.Gather():
            return f"{name} {op.window.describe()}"
        case g.Quantize():
            return f"{name} {op.low}..{op.high}"
        case g.Clip() if set(op.low) == {0} and set(op.high) == {None}:
            return "Relu"
        case g.Smooth():
            return op.activation.name.capitalize()
        case g.Slice():
            return f"{name} {op.start}:{op.stop}"
        case g.BranchSum(subtracts=True):
            return "Sub"
        case g.Function():
            return op.kind.value
        case g.Formula():
            return f"{name} of {len(op.terms)} terms"
        case g.Pick():
            return f"{name} {op.position}"
    return name
