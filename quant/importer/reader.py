"""Walks an ONNX graph and builds ours, gathering every refusal into one error."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import onnx

from iqflow.common.errors import InputError
from iqflow.quant import graph as g
from iqflow.quant.codes import Ints
from iqflow.quant.importer import files, folding, functions, layers, layout
from iqflow.quant.importer.call import (
    MALFORMED,
    Call,
    ChannelsFirstError,
    Constant,
    LayoutError,
    Operand,
    ReadOptions,
    StreamOrderError,
    UnsupportedError,
    View,
)
from iqflow.quant.importer.decisions import Ending, find_ending, pass_through
from iqflow.quant.importer.diagnosis import SLIDING, find_culprit, stand_ins
from iqflow.quant.importer.expansion import expanded
from iqflow.quant.importer.model_input import find_input, input_views
from iqflow.quant.importer.operators import OPERATORS, QUANTIZERS, advice_for, read_attributes
from iqflow.quant.importer.quantizers import INTEGER_RANGES
from iqflow.quant.importer.scan import read_scan
from iqflow.quant.importer.weight_scales import find_steps
from iqflow.quant.refusal import ConstantOutputError, Fault, RefusalError
from iqflow.quant.rounding import Float64s

_MAX_HELD_VALUES = 1 << 27
_CHANNELS_FIRST_NOTE = (
    "MultiThreshold nodes with no data_layout are read along axis 1, as early versions of QONNX wrote them: "
    "they do not fit the last axis"
)


@dataclass(frozen=True, eq=False)
class UnquantizedWeights:
    """Describes weights that no quantizer rounds, and that are not exactly on a grid."""

    name: str
    label: str
    layer: str  # The layer's output tensor.
    steps: Float64s | None  # The grid that they stand for, or None if they are true floats.


@dataclass(frozen=True, eq=False)
class Imported:
    """Holds a model's graph, and what else the importer learned of it."""

    model: onnx.ModelProto  # With its compound operators expanded.
    logits: str
    graph: g.Graph
    notes: tuple[str, ...]
    declared_input: str | None  # The input's integer type, if an annotation or its element type gives one.
    unquantized_weights: tuple[UnquantizedWeights, ...]
    layouts: dict[str, Ints]  # For each ONNX tensor of the signal, its elements' places in its node's frame.


def import_model(model: onnx.ModelProto, *, refuse_floats: bool = False) -> Imported:
    """Returns the model as a graph. Raises RefusalError, naming every node that cannot be read.

    With `refuse_floats`, those include the layers whose weights are true floats.
    """
    files.producers_of(model.graph)  # Refuses a broken graph in the user's own names.
    walk = _plan_walk(expanded(model))
    options = ReadOptions(files.opset_of(model))
    try:
        reader = _best_reading(walk, options)
    except ChannelsFirstError:
        reader = _best_reading(walk, replace(options, thresholds_channels_first=True))
    faults = reader.faults | (reader.float_faults() if refuse_floats else {})
    if faults or reader.output is None:
        # The parts of one expanded node may all be at fault.
        by_node = {
            faults[index].text.partition(": ")[0]: faults[index] for index in sorted(faults, reverse=True)
        }
        raise RefusalError(list(reversed(by_node.values())))

    views = {name: each for name, each in reader.tensors.items() if isinstance(each, View)}
    layouts = {name: view.index if view.batch == 1 else view.index[:1] for name, view in views.items()}
    notes = (
        *walk.ending.notes,
        *([_CHANNELS_FIRST_NOTE] if reader.options.thresholds_channels_first else []),
    )
    weights, declared = tuple(reader.unquantized_weights.values()), declared_type(model.graph, walk.source)
    return Imported(walk.model, walk.ending.logits, g.Graph(reader.output), notes, declared, weights, layouts)


def declared_type(graph: onnx.GraphProto, source: onnx.ValueInfoProto) -> str | None:
    """Returns the integer type that a FINN annotation or its element type gives an input, or None."""
    kind = source.type.tensor_type.elem_type
    own = onnx.TensorProto.DataType.Name(kind) if kind in INTEGER_RANGES else None
    return _integer_annotations(graph).get(source.name, own)


@dataclass(frozen=True, eq=False)
class _Walk:
    """Holds what every attempt at reading a model shares."""

    model: onnx.ModelProto
    producers: dict[str, int]
    ending: Ending
    source: onnx.ValueInfoProto
    body: list[int]  # The nodes that the logits depend on, in order.
    tail: list[int]  # Those that only the final decisions depend on.


def _plan_walk(model: onnx.ModelProto) -> _Walk:
    graph = model.graph
    producers = files.producers_of(graph)
    ending = find_ending(graph, producers)
    body = files.live_nodes(graph, producers, ending.logits)
    every = dict.fromkeys(
        [*body, *(n for name in ending.scores for n in files.live_nodes(graph, producers, name))]
    )
    source = find_input(graph, [graph.node[index] for index in every])
    return _Walk(model, producers, ending, source, body, list(every)[len(body) :])


def _best_reading(walk: _Walk, options: ReadOptions) -> "_Reader":
    """Returns the first attempt that succeeds, or else the one whose time axis suits the most nodes.

    A dense layer along time fits almost any choice, so it is allowed only once all have failed without it.
    So is a concat that makes a longer stream, since dense layers read the branches better side by side.
    """
    nodes = [walk.model.graph.node[index] for index in walk.body]
    views, best = input_views(walk.source, nodes), None
    for dense, joins in (False, False), (False, True), (True, False):
        if joins and all(node.op_type != "Concat" for node in nodes):
            continue
        for view in views:
            reader = _Reader(walk, view, replace(options, dense_along_time=dense, joins_along_time=joins))
            reader.read()
            if not reader.faults:
                return reader
            best = reader if best is None or reader.misfit < best.misfit else best
        if best is not None and not best.layout_errors:
            break
    assert best is not None
    return best


def _integer_annotations(graph: onnx.GraphProto) -> dict[str, str]:
    return {
        annotation.tensor_name: entry.value
        for annotation in graph.quantization_annotation
        for entry in annotation.quant_parameter_tensor_names
        if entry.key == "finn_datatype" and not entry.value.startswith("FLOAT")
    }


class _Reader:
    """Reads the nodes in order, for one choice of the input's time axis.

    A refused node's outputs get stand-ins of the right shape, so that the nodes after it are checked too.
    """

    def __init__(self, walk: _Walk, view: View, options: ReadOptions) -> None:
        self.walk, self.graph, self.options = walk, walk.model.graph, options
        self.tensors: dict[str, Operand] = {walk.source.name: view}
        self.initializers = {tensor.name: tensor for tensor in self.graph.initializer}
        self.declared = {each.name: each.type for each in (*self.graph.value_info, *self.graph.output)}
        self.annotations = _integer_annotations(self.graph)
        self.unquantized_weights: dict[int, UnquantizedWeights] = {}
        self.faults: dict[int, Fault] = {}  # By the node's index.
        self.layout_errors = 0
        self.on_signal = {walk.source.name}  # What depends on the signal's values, refused or not.
        self.guessed: set[str] = set()  # The tensors whose layout goes back to a stand-in's guess.
        self.held = 0
        self.output: g.Node | None = None

    @property
    def misfit(self) -> tuple[int, int]:
        return len(self.faults), self.layout_errors

    def read(self) -> None:
        logits = self.walk.ending.logits
        with np.errstate(all="ignore"):
            for index in (*self.walk.body, *self.walk.tail):
                self._try(index)
                if self.held > _MAX_HELD_VALUES:
                    raise InputError(
                        f"the model's tensors hold more than {_MAX_HELD_VALUES:,} values; "
                        "export it with a batch of 1, or use a smaller network"
                    )
        if logits not in self.on_signal:
            raise ConstantOutputError("it uses only the input's shape; export the model from its input")
        if self.faults:
            return
        try:
            call = Call(logits, "", (self.tensors[logits],), {}, ())
            self.output = layout.arrange(call, call.view().node, layout.frame_of(call.view()).reshape(1, -1))
        except (UnsupportedError, *MALFORMED) as error:
            self.faults[len(self.graph.node)] = Fault("", f"output {logits!r}: {error}")

    def float_faults(self) -> dict[int, Fault]:
        if any(node.op_type in QUANTIZERS for node in self.graph.node):
            advice = "quantize this layer too, or export with no quantizers at all and use `iqflow quantize`"
        else:
            advice = "train it with Brevitas, or convert the model with `iqflow quantize`"
        return {
            index: Fault(each.name, f"{each.label}: its weights are floats; {advice}")
            for index, each in self.unquantized_weights.items()
            if each.steps is None and index not in self.faults
        }

    def _try(self, index: int) -> None:
        node = self.graph.node[index]
        is_guessed = not self.guessed.isdisjoint(node.input)
        if is_guessed and node.op_type not in SLIDING:
            self.guessed.update(filter(None, node.output))
        try:
            self._visit(index)
            return
        except LayoutError as error:
            if not is_guessed:
                self.layout_errors += 1
                is_order = isinstance(error, StreamOrderError)
                culprit = is_order and find_culprit(self.graph, self.walk.producers, self.tensors, index)
                self._blame(*(culprit or (index, str(error))))
        except UnsupportedError as error:
            self._blame(index, str(error))
        except MALFORMED as error:
            self._blame(index, f"it is malformed ({error}); export the model again", is_damage=True)
            return
        self._stand_in(node)

    def _blame(self, index: int, reason: str, *, is_damage: bool = False) -> None:
        name, op_type = files.origin_of(self.graph, index)
        self.faults.setdefault(index, Fault(name, f"node {name!r} ({op_type}): {reason}", is_damage))

    def _stand_in(self, node: onnx.NodeProto) -> None:
        operands = {name: self.tensors[name] for name in node.input if name in self.tensors}
        if any(name and name not in operands for name in node.input):
            return
        shapes = {each.shape for each in operands.values() if isinstance(each, View)}
        for name, operand in stand_ins(node, operands, self.declared, self.options.opset).items():
            self.tensors[name] = self._named(operand, name)
            if isinstance(operand, Constant):
                self.on_signal.discard(name)
            elif operand.shape not in shapes and node.op_type not in SLIDING:
                self.guessed.add(name)

    def _visit(self, index: int) -> None:
        self._read(self.graph.node[index], index, self.tensors)

    def _read(self, node: onnx.NodeProto, index: int, tensors: dict[str, Operand]) -> None:
        """Reads node `index`, or a node of its body, and adds the results to `tensors`."""
        signals = sum(name in self.on_signal for name in node.input)
        on_signal = signals > 0 and node.op_type not in ("Shape", "Size")
        if on_signal:
            self.on_signal.update(filter(None, node.output))
        for each in files.inputs_of(node):
            if each in self.initializers and each not in tensors:
                tensors[each] = Constant.read(self.initializers[each], each in self.annotations)
        is_dropped = index in self.walk.ending.dropped
        attributes = files.attributes_of(node) if is_dropped else read_attributes(node)
        handler = pass_through if is_dropped else OPERATORS[node.op_type].handler
        if node.op_type == "Scan":
            handler = partial(read_scan, read_body=partial(self._read_body, index, tensors))
        elif node.op_type == "MatMul" and signals > 1:
            handler = functions.weighted_sum
        if handler is None and on_signal:
            raise UnsupportedError(advice_for(node.op_type))
        if any(each and each not in tensors for each in files.inputs_of(node)):
            return  # It follows a refused node whose shape is unknown.
        if is_dropped and not on_signal:
            return
        operands = tuple(tensors[each] if each else None for each in node.input)
        name, shown_type = files.origin_of(self.graph, index)
        call = Call(name, node.op_type, operands, attributes, tuple(node.output), self.options, shown_type)
        foldable = node.op_type in folding.FUNCTIONS or node.op_type in folding.REDUCTIONS
        if handler is None or (foldable and not any(isinstance(each, View) for each in operands)):
            handler = folding.fold
        elif handler in (layers.conv, layers.dense):
            call = self._with_weight_steps(call, index, may_amend=tensors is self.tensors)
        results = handler(call)
        results = results if isinstance(results, list) else [results]
        tensors.update(zip(node.output, map(self._named, results, node.output), strict=False))
        unread = set(filter(None, node.output[len(results) :]))
        if unread and not is_dropped and any(not unread.isdisjoint(other.input) for other in self.graph.node):
            raise UnsupportedError("only its first output is supported; do not use the others")

    def _read_body(
        self, index: int, outer: dict[str, Operand], body: onnx.GraphProto, inputs: list[View]
    ) -> list[Operand]:
        """Returns the outputs of a subgraph, which sees only constants outside itself."""
        tensors: dict[str, Operand] = {
            name: each for name, each in outer.items() if isinstance(each, Constant)
        }
        tensors |= {each.name: Constant.read(each) for each in body.initializer}
        tensors |= {each.name: view for each, view in zip(body.input, inputs, strict=True)}
        self.on_signal.update(each.name for each in body.input)
        for node in body.node:
            if any(isinstance(outer.get(name), View) and name not in tensors for name in node.input):
                raise UnsupportedError("its body reads the signal from outside; pass that as a scan input")
            self._read(node, index, tensors)
        return [tensors[each.name] for each in body.output]

    def _named(self, tensor: Operand, name: str) -> Operand:
        """Marks a new node with the tensor that it computes."""
        array = tensor.index if isinstance(tensor, View) else tensor.values
        self.held += array.size if array.flags.owndata or isinstance(tensor, Constant) else 0
        if isinstance(tensor, Constant):
            return replace(tensor, annotated=tensor.annotated or name in self.annotations)
        return tensor if tensor.node.tensor else replace(tensor, node=replace(tensor.node, tensor=name))

    def _with_weight_steps(self, call: Call, index: int, *, may_amend: bool) -> Call:
        """Finds the grid of weights that come with none."""
        call.view()
        weights = call.constant(1)
        if weights.steps is not None:
            return call
        values = weights.values.astype(np.float64)
        steps = find_steps(values, layers.weight_output_axis(call))
        if steps is not None and (np.rint(values / steps) * steps == values).all():
            weights = Constant(values, np.broadcast_to(steps, values.shape))
            return replace(call, operands=(call.operands[0], weights, *call.operands[2:]))
        if steps is None and weights.annotated:
            steps = np.array(2 ** np.ceil(np.log2(np.abs(values).max() / 32767)))
        label = f"node {call.name!r} ({call.shown_type})"
        self.unquantized_weights[index] = UnquantizedWeights(
            call.name, label, call.outputs[0], steps if may_amend else None
        )
        return call
