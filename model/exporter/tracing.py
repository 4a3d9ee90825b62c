"""Traces a module into QONNX through Brevitas, with the fitted node in place of each quantizer."""

import io
from collections import Counter
from collections.abc import Mapping
from typing import Any

import onnx
import torch
from brevitas.export import QONNXManager, export_qonnx
from brevitas.export.onnx.handler import ONNXBaseHandler
from brevitas.proxy import DecoupledWeightQuantProxyFromInjector
from torch import Tensor, nn

from iqflow.common.errors import InputError
from iqflow.model.exporter.fitting import FittedQuantizer, decoded, fit_quantizer
from iqflow.model.exporter.live import ForwardPass, LiveQuantizer, QuantizerCall, call_key, is_quantized
from iqflow.model.exporter.nodes import CALL_ATTRIBUTE, DOMAIN

_OPSET = 17
_ATTRIBUTE_SUFFIXES = {int: "i", float: "f", str: "s"}
# Brevitas's inner modules, which say nothing in a node's name.
_WRAPPERS = {"act_quant", "activation_impl", "export_handler", "fused_activation_quant_proxy"}


def trace(module: nn.Module, example: ForwardPass) -> onnx.ModelProto:
    """Returns the graph of the module's pass over `example`. Its quantizer nodes carry `CALL_ATTRIBUTE`."""
    fitted = {key: (call, fit_quantizer(call)) for key, call in example.calls.items()}
    QONNXManager.set_export_mode(module, enabled=False)  # Drops the handlers of any export that failed.
    try:
        for quantizer in {call.quantizer for call in example.calls.values()}:
            quantizer.proxy.export_handler = _FittedHandler(quantizer, fitted)  # Brevitas keeps it.
        # The tracing exporter keeps the modules' names, and records no stack traces with their paths.
        model: onnx.ModelProto = (export_qonnx if is_quantized(module) else _export_floats)(
            module,
            example.frame.clone(),
            dynamo=False,
            opset_version=_OPSET,
            input_names=["frames"],
            output_names=["logits"],
        )
    except InputError:
        raise
    except Exception as error:  # Brevitas and the tracer raise anything at all for what they lack.
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"Brevitas cannot export the module: {reason}; replace that operation, "
            "or export the module yourself and give the QONNX file"
        ) from error
    finally:
        QONNXManager.set_export_mode(module, enabled=False)
    _tidy(model)
    return model


def _export_floats(module: nn.Module, frame: Tensor, **options: Any) -> onnx.ModelProto:
    """Exports a module without Brevitas, whose exporter would warn that its own operators go unused."""
    torch.onnx.export(module, (frame,), file := io.BytesIO(), **options)  # type: ignore[arg-type]
    return onnx.load_from_string(file.getvalue())


def untag(model: onnx.ModelProto) -> None:
    """Removes `CALL_ATTRIBUTE`, which is no part of QONNX."""
    for node in model.graph.node:
        for attribute in [each for each in node.attribute if each.name == CALL_ATTRIBUTE]:
            node.attribute.remove(attribute)


class _FittedHandler(ONNXBaseHandler):
    """Stands in for a quantizer during the trace, and emits the node that was fitted to each of its calls."""

    def __init__(
        self, quantizer: LiveQuantizer, fitted: Mapping[str, tuple[QuantizerCall, FittedQuantizer]]
    ) -> None:
        super().__init__()
        self._quantizer, self._fitted, self._count = quantizer, fitted, 0

    def prepare_for_export(self, _proxy: nn.Module) -> None:
        """Does nothing, as the nodes are fitted already."""

    def symbolic_execution(self, x: Tensor, *_arguments: Any) -> tuple[Tensor, ...]:
        """Returns what the quantizer would, by way of its traced node."""
        key = call_key(self._quantizer, self._count)
        self._count += 1
        if key not in self._fitted:
            raise InputError(
                f"{self._quantizer.layer} runs more often in an export than otherwise; "
                "make the forward pass the same for both"
            )
        call, fit = self._fitted[key]
        source = x if fit.values is None else fit.values
        result = _TracedNode.apply(source, fit, key, *fit.node.parameters)  # type: ignore[no-untyped-call]
        results = decoded(fit.node, result, call), call.scale, call.zero_point, call.bits
        if isinstance(self._quantizer.proxy, DecoupledWeightQuantProxyFromInjector):
            return *results, call.scale, call.zero_point  # For those before rounding, which nothing reads.
        return results


class _TracedNode(torch.autograd.Function):
    """Shows a quantizer to the tracer as one operation."""

    @staticmethod
    def forward(_context: Any, _x: Tensor, fit: FittedQuantizer, _key: str, *_parameters: Tensor) -> Tensor:
        return fit.result.clone()

    @staticmethod
    def symbolic(graph: Any, x: Any, fit: FittedQuantizer, key: str, *parameters: Any) -> Any:
        attributes = {**fit.node.attributes, CALL_ATTRIBUTE: key}
        typed = {f"{name}_{_ATTRIBUTE_SUFFIXES[type(value)]}": value for name, value in attributes.items()}
        return graph.op(f"{DOMAIN}::{fit.node.op_type}", x, *parameters, **typed).setType(x.type())


def _tidy(model: onnx.ModelProto) -> None:
    """Names nodes after their modules, and leaves the frames as the graph's only input."""
    graph = model.graph
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in constants]
    del graph.input[:]
    graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 4)  # Older versions want constants among the inputs.

    stems = [_module_path(node) for node in graph.node]
    shared, taken = Counter(stems), set()
    for node, stem in zip(graph.node, stems, strict=True):
        base = f"{stem}_quant" if node.op_type == "Quant" and shared[stem] > 1 else stem
        name, repeat = base, 1
        while name in taken:
            repeat += 1
            name = f"{base}_{repeat}"
        taken.add(name)
        node.name = name
        node.ClearField("doc_string")


def _module_path(node: onnx.NodeProto) -> str:
    """Returns "conv1.weight_quant" for the node "/conv1/weight_quant/export_handler/Quant"."""
    scopes = [scope for scope in node.name.split("/")[:-1] if scope and scope not in _WRAPPERS]
    return ".".join(scopes) or node.op_type.lower()
