"""Expands ONNX's LSTM, GRU and RNN, and Brevitas's QuantLSTMCell, each into a Scan.

The products with the input need no state, so they go ahead of the Scan, one layer for each gate. All
tensors have the batch first: (batch, time, size) outside the Scan, and (batch, size) in its body.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper

from iqflow.quant.importer.rewriting import Expansion

# From the states and one position of each gate's operand to the next states. The first is the output.
Cell = Callable[[list[str], list[str]], list[str]]

_SWAP = [1, 0, 2]
_PLAIN_ACTIVATIONS = "Sigmoid", "Tanh", "Relu", "HardSigmoid", "Softsign", "Softplus"
_DEFAULT_ACTIVATIONS = {"LSTM": ["Sigmoid", "Tanh", "Tanh"], "GRU": ["Sigmoid", "Tanh"], "RNN": ["Tanh"]}
_GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
_QUANTIZERS = (
    *("output", "cell_state", "input_acc", "forget_acc", "cell_acc", "output_acc"),
    *("input_sigmoid", "forget_sigmoid", "cell_tanh", "output_sigmoid", "hidden_state_tanh"),
)


def _backwards(new: Expansion, x: str) -> str:
    return new.add("Slice", x, *(new.constant([n], np.int64) for n in (-1, np.iinfo(np.int64).min, 1, -1)))


def _scan(
    new: Expansion, starts: Sequence[str], operands: Sequence[str], cell: Cell
) -> tuple[str, list[str]]:
    """Appends a Scan, and returns the sequence of its first state, and its last states."""
    states, inputs = [new.fresh() for _ in starts], [new.fresh() for _ in operands]
    with new.body() as nodes:
        updates = cell(states, inputs)
        results = [*updates, new.add("Identity", updates[0])]
    ends = (
        [helper.make_tensor_value_info(it, TensorProto.FLOAT, None) for it in names]
        for names in ([*states, *inputs], results)
    )
    body = helper.make_graph(nodes, "cell", *ends)  # type: ignore[arg-type]
    axes = {"scan_input_axes": [1] * len(operands), "scan_output_axes": [1]}
    new.add("Scan", *starts, *operands, body=body, num_scan_inputs=len(operands), **axes)
    new.nodes[-1].output.extend(new.fresh() for _ in starts)
    *last, sequence = new.nodes[-1].output
    return sequence, last


@dataclass(frozen=True)
class _Direction:
    """Holds the parameters of one direction of a standard layer, each cut into its gates."""

    new: Expansion
    index: int

    def part(self, slot: int, gate: int) -> str | None:
        """Returns one gate's rows of input `slot`, or None if that is not given."""
        new, size = self.new, self.new.attributes["hidden_size"]
        if not "".join(new.inputs[slot : slot + 1]):
            return None
        own = new.add("Gather", new.inputs[slot], new.constant(self.index, np.int64), axis=0)
        return new.add("Gather", own, new.constant(np.arange(size) + gate * size, np.int64), axis=0)

    def matrix(self, slot: int, gate: int) -> str:
        return self.new.add("Transpose", self.part(slot, gate) or "", perm=[1, 0])

    def plus(self, x: str, term: str | None) -> str:
        return self.new.add("Add", x, term) if term else x

    def activate(self, which: int, x: str) -> str:
        new, usual = self.new, _DEFAULT_ACTIVATIONS[self.new.op_type]
        names = [name.decode() for name in new.attributes.get("activations", [])] or usual * 2
        name = {each.lower(): each for each in _PLAIN_ACTIVATIONS}[
            names[self.index * len(usual) + which].lower()
        ]
        if (limit := new.attributes.get("clip")) and which < 2:
            x = new.add("Min", new.add("Max", x, new.constant(-limit)), new.constant(limit))
        return new.add(name, x)


def _lstm(own: _Direction, matrices: list[str]) -> Cell:
    """Returns ONNX's LSTM cell, whose gates come in the order input, output, forget and cell."""
    new, peepholes = own.new, [own.part(7, gate) for gate in range(3)]

    def cell(states: list[str], operands: list[str]) -> list[str]:
        hidden, memory = states

        def total(gate: int, peeps_at: str | None = None) -> str:
            x = new.add("Add", operands[gate], new.add("MatMul", hidden, matrices[gate]))
            weights = peepholes[gate] if peeps_at else None
            return own.plus(x, peeps_at and weights and new.add("Mul", peeps_at, weights))

        taken = own.activate(0, total(0, memory))
        is_coupled = new.attributes.get("input_forget")
        kept = new.add("Sub", new.constant(1), taken) if is_coupled else own.activate(0, total(2, memory))
        added = new.add("Mul", taken, own.activate(1, total(3)))
        memory = new.add("Add", new.add("Mul", kept, memory), added)
        return [new.add("Mul", own.activate(0, total(1, memory)), own.activate(2, memory)), memory]

    return cell


def _gru(own: _Direction, matrices: list[str]) -> Cell:
    """Returns ONNX's GRU cell. (1 − z) n + z h is written n + z (h − n), which saves a product."""
    new, bias = own.new, own.part(3, 5)

    def cell(states: list[str], operands: list[str]) -> list[str]:
        (hidden,) = states
        update, reset = (
            own.activate(0, new.add("Add", operands[gate], new.add("MatMul", hidden, matrices[gate])))
            for gate in range(2)
        )
        if new.attributes.get("linear_before_reset"):
            recalled = new.add("Mul", reset, own.plus(new.add("MatMul", hidden, matrices[2]), bias))
        else:
            recalled = own.plus(new.add("MatMul", new.add("Mul", reset, hidden), matrices[2]), bias)
        fresh = own.activate(1, new.add("Add", operands[2], recalled))
        return [new.add("Add", fresh, new.add("Mul", update, new.add("Sub", hidden, fresh)))]

    return cell


def _rnn(own: _Direction, matrices: list[str]) -> Cell:
    """Returns ONNX's plain recurrent cell."""
    new = own.new
    return lambda states, operands: [
        own.activate(0, new.add("Add", operands[0], new.add("MatMul", states[0], matrices[0])))
    ]


def _standard(new: Expansion) -> None:
    """Expands LSTM, GRU or RNN."""
    x, _, _, _, lengths, *starts = [*new.inputs, *[""] * 4][: 7 if new.op_type == "LSTM" else 6]
    if lengths or {"activation_alpha", "activation_beta"} & set(new.attributes):
        raise ValueError("it is not understood")
    gates, time_first = _GATES[new.op_type], not new.attributes.get("layout")
    x = new.add("Transpose", x, perm=_SWAP) if time_first else x
    reversals = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
    results = []
    for index, is_reversed in enumerate(reversals[new.attributes.get("direction", "forward")]):
        own, source, operands = _Direction(new, index), _backwards(new, x) if is_reversed else x, []
        for gate in range(gates):
            operand = own.plus(new.add("MatMul", source, own.matrix(1, gate)), own.part(3, gate))
            is_in_cell = (new.op_type, gate) == ("GRU", 2)
            operands.append(operand if is_in_cell else own.plus(operand, own.part(3, gates + gate)))
        shape = new.add("Gather", new.add("Shape", operands[0]), new.constant([0, 2], np.int64), axis=0)
        first = [
            new.add("Gather", start, new.constant(index, np.int64), axis=int(not time_first))
            if start
            else new.add("Expand", new.constant(0), shape)
            for start in starts
        ]
        cell = {"LSTM": _lstm, "GRU": _gru, "RNN": _rnn}[new.op_type](
            own, [own.matrix(2, it) for it in range(gates)]
        )
        sequence, last = _scan(new, first, operands, cell)
        results.append([_backwards(new, sequence) if is_reversed else sequence, *last])
    for number, parts in enumerate(zip(*results, strict=True)):
        axis = 1 if number else 2  # Where the directions go.
        joined = new.add("Concat", *(new.along("Unsqueeze", part, axis) for part in parts), axis=axis)
        order = _SWAP if number else [1, 2, 0, 3]
        new.results.append(new.add("Transpose", joined, perm=order) if time_first else joined)


def _quantized_lstm(new: Expansion) -> None:
    """Expands QuantLSTMCell as Brevitas computes it. Its gates are input, forget, cell and output."""
    x, *starts = new.inputs[:3]
    ahead, within, biases = (new.inputs[start : start + 4] for start in (3, 7, 11))
    time_first, is_reversed = not new.attributes["batch_first"], new.attributes["reverse_input"]
    x = new.add("Transpose", x, perm=_SWAP) if time_first else x
    x = _backwards(new, x) if is_reversed else x
    operands = [
        new.add("Add", new.add("MatMul", x, new.add("Transpose", weights, perm=[1, 0])), bias)
        for weights, bias in zip(ahead, biases, strict=True)
    ]
    matrices = [new.add("Transpose", weights, perm=[1, 0]) for weights in within]

    def rounded(name: str, value: str) -> str:
        given, start = new.attributes, 15 + 3 * _QUANTIZERS.index(name)
        narrow = given.get(f"{name}_narrow", given.get(f"{name}_narrow_range"))
        options = {"signed": given[f"{name}_signed"], "rounding_mode": given[f"{name}_rounding_mode"]}
        return new.add("Quant", value, *new.inputs[start : start + 3], narrow=narrow, **options)

    def cell(states: list[str], inputs: list[str]) -> list[str]:
        hidden, memory = states

        def gate(index: int, name: str, function: str) -> str:
            total = new.add("Add", inputs[index], new.add("MatMul", hidden, matrices[index]))
            return rounded(f"{name}_{function.lower()}", new.add(function, rounded(f"{name}_acc", total)))

        taken = gate(0, "input", "Sigmoid")
        if new.attributes["cifg"]:
            kept = new.add("Sub", rounded("input_sigmoid", new.constant(1)), taken)
        else:
            kept = gate(1, "forget", "Sigmoid")
        pairs = (kept, memory), (taken, gate(2, "cell", "Tanh"))
        terms = (rounded("cell_state", new.add("Mul", *pair)) for pair in pairs)
        memory = rounded("cell_state", new.add("Add", *terms))
        shown = rounded("hidden_state_tanh", new.add("Tanh", memory))
        return [rounded("output", new.add("Mul", gate(3, "output", "Sigmoid"), shown)), memory]

    sequence, last = _scan(new, starts, operands, cell)
    sequence = _backwards(new, sequence) if is_reversed else sequence
    new.results += [new.add("Transpose", sequence, perm=_SWAP) if time_first else sequence, *last]


RECURRENT: dict[str, Callable[[Expansion], None]] = {
    **dict.fromkeys(_GATES, _standard),
    "QuantLSTMCell": _quantized_lstm,
}
