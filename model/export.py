"""A live Brevitas module as QONNX bytes."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence

import onnx
import torch
from torch import nn

from iqflow.common.errors import InputError

with warnings.catch_warnings(action="ignore"):  # It warns of a missing package that only language models use.
    from brevitas.export import QONNXManager, export_qonnx

_OPSET = 17
# Brevitas's inner modules, which say nothing in a node's name.
_WRAPPERS = {"act_quant", "activation_impl", "export_handler", "fused_activation_quant_proxy"}


def to_qonnx(
    module: nn.Module, input_shape: Sequence[int], metadata: Mapping[str, str] | None = None
) -> bytes:
    """Exports `module` as it computes in eval mode. `input_shape` includes the batch: (1, 2, 1024)."""
    modes = {part: part.training for part in module.modules()}
    like = next(module.parameters(), torch.zeros(()))
    try:
        with warnings.catch_warnings(action="ignore"):
            example = like.new_zeros(tuple(input_shape))
            _try_forward(module, example)
            model = _export(module, example)
    finally:
        for part, training in modes.items():
            part.training = training
    _tidy(model)
    onnx.helper.set_model_props(model, dict(metadata or {}))
    content: bytes = model.SerializeToString()
    return content


@torch.no_grad()
def _try_forward(module: nn.Module, example: torch.Tensor) -> None:
    try:
        module.eval()(example)
    except (RuntimeError, ValueError, IndexError) as error:
        raise InputError(
            f"the module fails on an input of shape {tuple(example.shape)}: {error}; "
            "give the shape that it takes, batch included, such as (1, 2, 1024)"
        ) from error


def _export(module: nn.Module, example: torch.Tensor) -> onnx.ModelProto:
    try:
        # The tracing exporter keeps the modules' names, and records no stack traces with their paths.
        model: onnx.ModelProto = export_qonnx(
            module,
            example,
            dynamo=False,
            opset_version=_OPSET,
            input_names=["frames"],
            output_names=["logits"],
        )
    except RuntimeError as error:
        QONNXManager.set_export_mode(module, enabled=False)
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"Brevitas cannot export the module: {reason}; replace that operation, "
            "or export the module yourself and give the QONNX file"
        ) from error
    return model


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
    """From "/conv1/weight_quant/export_handler/Quant", "conv1.weight_quant"."""
    scopes = [scope for scope in node.name.split("/")[:-1] if scope and scope not in _WRAPPERS]
    return ".".join(scopes) or node.op_type.lower()
