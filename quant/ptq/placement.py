"""Decides which values get a quantizer: as few as give every layer narrow integers to read."""

from iqflow.quant import graph as g
from iqflow.quant.formulas import is_singular
from iqflow.quant.graph import Graph, Node

_BYTE = 8
_TABLE_BITS = 9  # Of a table's input. Two such tables fit one block RAM.
WIDE_BITS = 12  # Of gates and of a cell's inner values, which meet only element-wise multipliers.
_KEEPS_GRID = g.MaxPool | g.Slice | g.Gather | g.Pad | g.Reverse | g.Pick
_LINEAR = g.Convolution | g.AveragePool | g.Branches


def place_quantizers(graph: Graph, bits: int, input_bits: int = _BYTE) -> dict[Node, int]:
    """Returns the nodes that a quantizer follows, each with its width."""
    wanted = _wanted_as_codes(graph, bits, in_cell=False)
    places = {graph.nodes[0]: input_bits}
    on_grid = dict(places)
    linear = set(places)  # A scale and an offset away from integers, which is all that logits need.
    for node in graph.nodes[1:]:
        kept = on_grid.get(node.source) if isinstance(node.op, _KEEPS_GRID) else None
        kept = WIDE_BITS if isinstance(node.op, g.Recurrence) else kept
        if kept and (kept <= wanted.get(node, kept) or not _feeds_table(graph, node)):
            on_grid[node] = kept
        elif node in wanted:
            # A global average comes once a frame, so its width costs next to nothing.
            places[node] = on_grid[node] = max(_BYTE if is_global_average(node) else 0, wanted[node])
        passes_on = isinstance(node.op, _KEEPS_GRID | g.ScaleBias | g.Concat) and linear.issuperset(
            node.inputs
        )
        if node in on_grid or passes_on or isinstance(node.op, _LINEAR):
            linear.add(node)
    return places if graph.output in linear else {**places, graph.output: _BYTE}


def place_in_cell(cell: Graph, bits: int) -> dict[Node, int]:
    """Returns the same for the inside of a recurrent cell. A state that matrices alone read is narrow."""
    places = _wanted_as_codes(cell, bits, in_cell=True)
    states = state_nodes(cell)
    for state, update in zip(states, cell.output.inputs, strict=True):
        is_narrow = state and all(isinstance(reader.op, g.Convolution) for reader in cell.readers[state])
        places[update] = bits if is_narrow else WIDE_BITS
    return {node: width for node, width in places.items() if node.inputs and node not in states}


def state_nodes(cell: Graph) -> list[Node | None]:
    """Returns the node that gives each of a cell's states, or None if nothing reads that."""
    given, size = cell.nodes[0], cell.output.inputs[0].channels
    slices = {node.op.start: node for node in cell.readers[given] if isinstance(node.op, g.Slice)}
    return [slices.get(start) for start in range(given.channels - cell.output.channels, given.channels, size)]


def step_of(node: Node) -> float:
    """Returns the scale of the quantizer whose codes `node` gives."""
    while isinstance(node.op, _KEEPS_GRID):
        node = node.source
    if isinstance(node.op, g.Recurrence):
        node = node.op.cell.output.inputs[node.op.output]
    if not isinstance(node.op, g.Quantize):
        raise ValueError(f"{node.label} is not quantized")
    return float(node.op.scale[0])


def is_global_average(node: Node) -> bool:
    """Returns whether `node` averages the whole frame."""
    if not isinstance(node.op, g.AveragePool):
        return False
    window, length = node.op.window, node.source.length
    return window.count == 1 and window.kernel == length and not window.is_padded(length)


def _wanted_as_codes(graph: Graph, bits: int, *, in_cell: bool) -> dict[Node, int]:
    """Returns the nodes that layers read, each with the least width that one asks for.

    A max pool or a concat is quantized after it, on one scale.
    """
    wanted: dict[Node, int] = {}
    gates: set[Node] = set()  # What reaches a product with no layer on the way.
    for node in reversed(graph.nodes):
        if isinstance(node.op, g.Product) or (
            node in gates and isinstance(node.op, _KEEPS_GRID | g.ScaleBias | g.Concat)
        ):
            gates.update(node.inputs)
        for source in node.inputs:
            if isinstance(node.op, g.Smooth | g.Formula):
                width = _table_bits(node, in_cell=in_cell, is_gate=node in gates)
            elif isinstance(node.op, _KEEPS_GRID) and not isinstance(node.op, g.MaxPool | g.Pad):
                width = 0 if source is graph.nodes[0] and in_cell else wanted.get(node, 0)
            else:
                width = _operand_bits(node, source, bits, in_cell=in_cell)
            if width:
                wanted[source] = min(wanted.get(source, width), width)
    return wanted


def _table_bits(node: Node, *, in_cell: bool, is_gate: bool) -> int:
    """Returns the width of the codes that a function looks up, or 0 if it has thresholds for exact values.

    One table serves all channels, and so is far smaller. But a root or a logarithm needs its small inputs.
    """
    if len(node.inputs) > 1:
        return _BYTE
    if isinstance(node.op, g.Formula) and is_singular(node.op):
        return 0
    return (_TABLE_BITS + in_cell) * (in_cell or is_gate or isinstance(node.op, g.Formula))


def _operand_bits(node: Node, source: Node, bits: int, *, in_cell: bool) -> int:
    """Returns the width at which `node` wants one input, or 0 if it takes that exactly as it is."""
    is_sum = isinstance(source.op, g.Convolution | g.Product)
    match node.op:
        case g.Product():
            is_gate = isinstance(source.op, g.Smooth | g.Formula)
            is_difference = source.op == g.BranchSum(subtracts=True)
            return 0 if is_difference else WIDE_BITS if in_cell or is_gate else bits
        case g.BranchSum() | g.BranchMax() if in_cell:
            return 0 if isinstance(source.op, _LINEAR | g.Slice | g.ScaleBias) else WIDE_BITS
        case g.BranchSum() if isinstance(source.op, g.Product):
            return 0
        case g.AveragePool() if is_global_average(node) and is_sum:
            return 0  # Accumulators add up exactly.
        case g.Recurrence():
            return 0 if is_sum else WIDE_BITS
    return bits * isinstance(node.op, _LINEAR | g.Pad)


def _feeds_table(graph: Graph, node: Node) -> bool:
    return any(isinstance(reader.op, g.Formula) and len(reader.inputs) > 1 for reader in graph.readers[node])
