"""Gathers element-wise nodes that no unit can compute into formulas, each of which becomes one table."""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

from iqflow.quant import graph as g
from iqflow.quant.graph import Graph, HasOneReader, Node, rewrite

_MOST_TERMS = 256


def gather_formulas(graph: Graph) -> Graph:
    """Replaces each `Function`, and each activation that is written as branches, such as x × sigmoid(x)."""
    order: dict[Node, int] = {}

    def rule(node: Node, _: HasOneReader) -> Node | None:
        order[node] = len(order)
        if not isinstance(node.op, g.Function | g.Branches) or (found := _formula_for(node, order)) is None:
            return None
        order[found] = len(order)
        return found

    return rewrite(graph, rule)


def of_channel(formula: g.Formula, channel: int) -> g.Formula:
    """Returns what `formula` does to one channel, as a formula of a single channel."""

    def narrowed(op: g.Operator) -> Any:
        if isinstance(op, g.Formula):
            return of_channel(op, channel)
        if isinstance(op, g.Function):
            return replace(op, constants=tuple(each and (each[channel],) for each in op.constants))
        tables = {each.name: getattr(op, each.name) for each in fields(op)}
        changes: dict[str, Any] = {k: (v[channel],) for k, v in tables.items() if isinstance(v, tuple)}
        return replace(op, **changes)

    return g.Formula(tuple(g.Term(narrowed(term.op), term.operands) for term in formula.terms))


def operators_in(formula: g.Formula) -> Iterator[g.Operator]:
    """Yields all the operators of a formula, and of the formulas within it."""
    for term in formula.terms:
        yield from operators_in(term.op) if isinstance(term.op, g.Formula) else [term.op]


def is_singular(formula: g.Formula) -> bool:
    """Returns whether a formula divides, or takes a root, a power or a logarithm."""
    return any(isinstance(op, g.Function) and op.kind.is_singular for op in operators_in(formula))


def _is_pointwise(node: Node) -> bool:
    extents = {(each.length, each.channels) for each in (node, *node.inputs)}
    return isinstance(node.op, g.Monotone | g.Function | g.Formula | g.Branches) and len(extents) == 1


def _formula_for(node: Node, order: dict[Node, int]) -> Node | None:
    """Walks back, latest node first, until all paths meet in one value.

    If they never do, a `Function` takes the two earliest values that determine it, as those are the
    quantized ones.
    """
    if not _is_pointwise(node):
        return None
    inside, ends = [node], set(node.inputs)
    best = (list(inside), set(ends)) if len(ends) <= 2 else None
    while len(ends) > 1 and len(inside) < _MOST_TERMS and any(map(_is_pointwise, ends)):
        inside.append(latest := max(filter(_is_pointwise, ends), key=order.__getitem__))
        ends = (ends - {latest}) | set(latest.inputs)
        if len(ends) <= 2:
            best = list(inside), set(ends)
    if best is None:
        return None
    inside, ends = best
    if not isinstance(node.op, g.Function) and (len(ends) > 1 or _has_exact_form(inside)):
        return None
    inputs, inside = sorted(ends, key=order.__getitem__), sorted(inside, key=order.__getitem__)
    numbers = {each: number for number, each in enumerate([*inputs, *inside])}
    terms = tuple(g.Term(each.op, tuple(numbers[source] for source in each.inputs)) for each in inside)
    origins = tuple(dict.fromkeys(name for each in (node, *inside) for name in each.origins))
    return replace(node, op=g.Formula(terms), inputs=tuple(inputs), origins=origins)


def _has_exact_form(nodes: list[Node]) -> bool:
    """Returns whether they make a polynomial, or a sum of straight pieces, which need no table."""
    polynomial, straight = g.ScaleBias | g.BranchSum | g.Product, g.ScaleBias | g.BranchSum | g.Clip | g.Leaky
    return any(all(isinstance(node.op, kinds) for node in nodes) for kinds in (polynomial, straight))
