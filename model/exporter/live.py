"""Runs a user's module in eval mode, records what its quantizers do, and leaves it as it was."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from brevitas.nn.mixin.base import QuantRecurrentLayerMixin
from brevitas.proxy import (
    ActQuantProxyFromInjector,
    BiasQuantProxyFromInjector,
    TruncQuantProxyFromInjector,
    WeightQuantProxyFromInjector,
)
from brevitas.quant_tensor import QuantTensor
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_ROLES = {
    ActQuantProxyFromInjector: "activations",
    TruncQuantProxyFromInjector: "averages",
    WeightQuantProxyFromInjector: "weights",
    BiasQuantProxyFromInjector: "bias",
}
# What an export leaves behind in Brevitas's proxies, where it would go stale as training goes on.
_CACHES = "_cached_act", "_cached_bias", "_cached_weight"
_PYTHON_READS = {"__bool__", "__float__", "__int__", "__index__", "__array__", "item", "tolist", "numpy"}
_PYTHON_READS |= {"equal", "allclose", "is_nonzero"}


@dataclass(frozen=True, eq=False)
class LiveQuantizer:
    """Describes an enabled integer quantizer of a module: Brevitas's proxy, and where it is."""

    name: str
    proxy: Any
    role: str  # What it quantizes, in a word.
    layer: str  # The layer that has it, as messages name it.

    @property
    def is_constant(self) -> bool:
        """Returns whether it quantizes a parameter, and not the signal."""
        return self.role in ("weights", "bias")

    @property
    def function(self) -> Any:
        """Returns the inner module that rounds, which an export replaces by one node."""
        fused = self.proxy.fused_activation_quant_proxy if self.role == "activations" else self.proxy
        return fused.tensor_quant


@dataclass(frozen=True, eq=False)
class QuantizerCall:
    """Records one call of a quantizer, whose output is (code − zero_point) × scale."""

    quantizer: LiveQuantizer
    input: Tensor
    arguments: tuple[Any, ...]  # Those after the input.
    output: Tensor
    scale: Tensor
    zero_point: Tensor
    bits: Tensor
    is_parameter: bool  # Whether the input is a stored parameter or a view of one, and not computed from one.

    def agrees_with(self, values: Tensor, expected: Tensor | None = None) -> Tensor:
        """Returns where `values` equal `expected`, by default its output, but for a float's last bits."""
        expected = self.output if expected is None else expected
        size = expected.abs() + (self.zero_point * self.scale).abs()
        return (values - expected).abs() <= 4 * torch.finfo(expected.dtype).eps * size


@dataclass(frozen=True, eq=False)
class ForwardPass:
    """Records what a module made of one frame. A call's key is its quantizer's name and call count."""

    frame: Tensor
    calls: dict[str, QuantizerCall]
    outputs: list[Tensor]


def call_key(quantizer: LiveQuantizer, earlier_calls: int) -> str:
    """Returns the key that a quantizer's call has in a `ForwardPass`, and its node in the export."""
    return f"{quantizer.name}#{earlier_calls}"


def describe_layer(root: nn.Module, name: str) -> str:
    """Returns how a message names the submodule `name`."""
    kind = type(root.get_submodule(name)).__name__
    return f"layer {name!r} ({kind})" if name else f"the module ({kind})"


def is_quantized(module: nn.Module) -> bool:
    """Returns whether any of a module's layers is Brevitas's."""
    return any(type(part).__module__.startswith("brevitas.") for part in module.modules())


def find_quantizers(module: nn.Module) -> list[LiveQuantizer]:
    """Returns the module's integer quantizers, but for those of recurrent layers, which export as a whole."""
    recurrent = (part for part in module.modules() if isinstance(part, QuantRecurrentLayerMixin))
    skipped = {inner for part in recurrent for inner in part.modules()}
    return [
        LiveQuantizer(name, part, role, describe_layer(module, name.rpartition(".")[0]))
        for name, part in module.named_modules()
        for kind, role in _ROLES.items()
        if isinstance(part, kind) and part.is_quant_enabled and part not in skipped
    ]


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Holds `module` in eval mode, with plain tensors for outputs. Then restores it, and torch's RNG."""
    modes = {part: part.training for part in module.modules()}
    caches = [(part, name, vars(part)[name]) for part in modes for name in _CACHES if name in vars(part)]
    unwrap = module.register_forward_hook(
        lambda _module, _inputs, output: output.value if isinstance(output, QuantTensor) else None
    )
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            torch.no_grad(),
            torch.random.fork_rng(devices=[]),
            torch.backends.cudnn.flags(enabled=False),  # Its convolutions round to ten bits.
        ):
            module.eval()
            yield
    finally:
        unwrap.remove()
        for part, training in modes.items():
            part.training = training
        for part, name, value in caches:
            setattr(part, name, value)


def run_forward(module: nn.Module, frame: Tensor, quantizers: list[LiveQuantizer]) -> ForwardPass:
    """Returns the module's outputs for `frame`, and every call of `quantizers` on the way."""
    calls: dict[str, QuantizerCall] = {}
    counts = dict.fromkeys(quantizers, 0)

    def record(quantizer: LiveQuantizer, _function: nn.Module, inputs: Any, results: Any) -> None:
        values, (output, scale, zero_point, bits) = inputs[0], results[:4]
        if values.dim():  # Brevitas passes a scalar through a quantizer to learn its scale.
            calls[call_key(quantizer, counts[quantizer])] = QuantizerCall(
                quantizer,
                values.clone(),  # Later layers may work in place.
                inputs[1:],
                output.clone(),
                scale,
                zero_point,
                bits,
                isinstance(values if values._base is None else values._base, nn.Parameter),
            )
            counts[quantizer] += 1

    with ExitStack() as hooks:
        for quantizer in quantizers:
            hooks.enter_context(quantizer.function.register_forward_hook(partial(record, quantizer)))
        outputs = list(_tensors_in(module(frame.clone())))
    return ForwardPass(frame, calls, outputs)


def find_python_reads(module: nn.Module, frame: Tensor) -> list[str]:
    """Returns the places where the module's own code turns the signal into Python values.

    A trace cannot follow those: it keeps the number, or the branch, that it met.
    """
    frame = frame.clone()
    with _SignalWatcher(module, frame) as watcher:
        module(frame)
    return list(watcher.places)


class _SignalWatcher(TorchFunctionMode):
    """Follows which tensors depend on the input, and notes where one is read by Python."""

    def __init__(self, module: nn.Module, frame: Tensor) -> None:
        super().__init__()
        self.places: dict[str, None] = {}
        self._module = module
        self._signal = {id(frame): frame}  # Holding the tensors keeps their ids from being used again.

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result, name = func(*args, **(kwargs or {})), getattr(func, "__name__", "")
        if any(id(tensor) in self._signal for tensor in _tensors_in((args, kwargs))):
            written = args[0] if name == "__setitem__" else result
            self._signal |= {id(tensor): tensor for tensor in _tensors_in(written)}
            if name in _PYTHON_READS:
                self._note_caller()
        return result

    def _note_caller(self) -> None:
        stack, frame = [], inspect.currentframe()
        while frame := frame and frame.f_back:
            home = str(frame.f_globals.get("__name__"))
            if home != __name__ and home.partition(".")[0] not in ("torch", "numpy"):
                stack.append(frame)
        if str(stack[0].f_globals.get("__name__")).startswith("brevitas."):
            return
        names = {id(part): name for name, part in self._module.named_modules()}
        owners = (names[key] for each in stack if (key := id(each.f_locals.get("self"))) in names)
        line = f"line {stack[0].f_lineno} of {Path(stack[0].f_code.co_filename).name}"
        self.places[f"{describe_layer(self._module, next(owners, ''))}, at {line}"] = None


def _tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for member in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors_in(member)
