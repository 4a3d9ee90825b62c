"""Exports a live torch or Brevitas module as QONNX, and checks that the export computes the module."""

import warnings
from collections.abc import Mapping, Sequence

import onnx
import torch
from torch import nn

from iqflow.common.errors import InputError
from iqflow.common.progress import log
from iqflow.common.units import parse_rms

with warnings.catch_warnings(action="ignore"):  # Brevitas misses a package that only language models use.
    from brevitas import config

    from iqflow.model.exporter.comparison import check_export
    from iqflow.model.exporter.live import LiveQuantizer, evaluating, find_quantizers, run_forward
    from iqflow.model.exporter.live import is_quantized as is_quantized
    from iqflow.model.exporter.tracing import trace, untag


def to_qonnx(
    module: nn.Module,
    input_shape: Sequence[int],
    metadata: Mapping[str, str] | None = None,
    *,
    input_rms: float | None = None,
) -> bytes:
    """Returns `module` as QONNX, as it computes in eval mode. `input_shape` includes the batch: (1, 2, 1024).

    The export is compared with the module layer by layer, and refused if it differs. `input_rms` is the RMS
    magnitude of its training frames. By default it is `metadata`'s, or the module's attribute.
    """
    if not isinstance(module, nn.Module):
        raise InputError(f"a {type(module).__name__} is no model; give a QONNX file's path or a torch module")
    entries = _with_level(metadata or {}, input_rms, getattr(module, "input_rms", None))
    quantizers = find_quantizers(module)
    _refuse_unready(quantizers)
    like = next((each for each in module.parameters() if each.is_floating_point()), torch.zeros(()))
    if like.dtype == torch.bfloat16:
        raise InputError("the module computes in bfloat16, which a core cannot follow; give module.float()")
    if like.dtype == torch.float16:
        log.warning(
            "the module rounds every sum to float16, and a core does not; compare with module.float()"
        )
    with evaluating(module):
        try:
            example = run_forward(module, like.new_zeros(tuple(input_shape)), quantizers)
        except (RuntimeError, ValueError, IndexError, TypeError, AssertionError) as error:
            raise InputError(
                f"the module fails on an input of shape {tuple(input_shape)}: {error}; "
                "give the shape that it takes, batch included, such as (1, 2, 1024)"
            ) from error
        model = trace(module, example)
        check_export(module, model, example, quantizers)
    untag(model)
    onnx.helper.set_model_props(model, entries)
    content: bytes = model.SerializeToString()
    return content


def _with_level(metadata: Mapping[str, str], given: float | None, attribute: object) -> dict[str, str]:
    if given is None and "input_rms" not in metadata and isinstance(attribute, int | float):
        given = attribute
    return dict(metadata) if given is None else {**metadata, "input_rms": repr(parse_rms(given))}


def _refuse_unready(quantizers: list[LiveQuantizer]) -> None:
    """Refuses quantizers that cannot be observed, or that still wait: every pass counts their delay down."""
    if quantizers and config.JIT_ENABLED:
        raise InputError(
            "scripted quantizers cannot be compared with their export; save the module's state_dict, "
            "and load it in a process without BREVITAS_JIT=1"
        )
    for quantizer in quantizers:
        if steps := max(getattr(part, "quant_delay_steps", 0) or 0 for part in quantizer.function.modules()):
            raise InputError(
                f"{quantizer.layer} does not quantize its {quantizer.role} yet, as {steps} of its "
                "quant_delay_steps remain; train it on, or make it without the delay and load its state"
            )
