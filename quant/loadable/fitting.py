"""Puts one model's parameters into the stages that were built for another, or says why they do not fit."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, zip_longest

import numpy as np

from iqflow.common.errors import InputError
from iqflow.quant.capacity import Capacity, Method
from iqflow.quant.codes import Codes, Ints, bits_for
from iqflow.quant.loadable.scaler import ScalerFormat, settings_of
from iqflow.quant.ops import Add, Affine, Conv, Op, Parametric, Recurrence, Requantize, Table, capacity_of
from iqflow.quant.program import InputFormat, Program, Stage
from iqflow.quant.storage import dump_op

_AGAIN = "build a core for this model with `iqflow build --loadable`"


class _MisfitError(Exception):
    """Says in a clause why an operation does not fit."""


def without_capacities(program: Program) -> Program:
    """Returns the same function as fixed stages, whose ranges are those that its own parameters give."""
    if not program.is_loadable:
        return program
    return replace(
        program, stages=tuple(replace(it, ops=tuple(map(_fixed, it.ops))) for it in program.stages)
    )


def fit_into(built: Program, model: Program, advice: str = _AGAIN) -> Program:
    """Returns the stages of `built` with the parameters of `model`. Both were compiled as loadable.

    Raises InputError, which names the first layer that does not fit.
    """
    _check_input(built, model)
    # The planner may have cut a stage into pieces, which are named name, name.2, name.3.
    pieces = groupby(enumerate(built.stages), key=lambda pair: pair[1].name.partition(".")[0])
    own, stages, streams = without_capacities(model), list[Stage](), [0]
    for number, (found, new) in enumerate(zip_longest(pieces, model.stages)):
        if found is None or new is None:
            raise InputError(f"the model has {'more' if new else 'fewer'} layers than the core; {_AGAIN}")
        places, olds = zip(*found[1], strict=True)
        moved = [op.rewired(lambda it: replace(it, stream=streams[it.stream])) for op in new.ops]
        inputs = tuple(replace(it, stream=streams[it.stream]) for it in new.inputs)
        old_ops = [op for old in olds for op in old.ops]
        carried = [pair for place in places for pair in _reads(built, place)]
        try:
            if inputs != olds[0].inputs or list(map(type, moved)) != list(map(type, old_ops)):
                raise _MisfitError(f"it has {_outline(new.ops)}, where the core has {_outline(old_ops)}")
            ops = iter(list(map(_fitted, old_ops, moved, carried, _reads(own, number))))
        except _MisfitError as error:
            layer = f"layer {new.nodes[0]!r}" if new.nodes else "a layer"
            raise InputError(f"{layer} (stage {new.name}) does not fit the core: {error}; {advice}") from None
        stages += [replace(old, ops=tuple(next(ops) for _ in old.ops)) for old in olds]
        streams.append(places[-1] + 1)
    return replace(model, stages=tuple(stages))


def _reads(program: Program, index: int) -> list[list[Codes]]:
    """Returns what each operation of a stage reads: its input, and then its side inputs."""
    pairs = zip(program.stages[index].ops, program.traces[index], strict=False)
    return [[codes, *map(program.codes_of, op.side_inputs)] for op, codes in pairs]


def _check_input(built: Program, model: Program) -> None:
    def port(source: InputFormat) -> str:
        codes = "±1" if source.bipolar else f"{source.low} to {source.high}"
        return f"{source.channels} × {source.length:,} codes of {codes}, with {source.silence} for silence"

    if port(model.input) != port(built.input):
        raise InputError(
            f"the model's input does not fit the core: it is {port(model.input)}, where the core takes "
            f"{port(built.input)}; {_AGAIN}"
        )


def _outline(ops: list[Op] | tuple[Op, ...]) -> str:
    return " + ".join(op.name for op in ops) or "a copy"


def _fixed(op: Op) -> Op:
    if isinstance(op, Recurrence):
        return replace(op, steps=tuple(replace(step, op=_fixed(step.op)) for step in op.steps))
    return replace(op, capacity=None) if isinstance(op, Parametric) else op


def _fitted(old: Op, new: Op, carried: list[Codes], own: list[Codes]) -> Op:
    """Returns `new`, which reads `own`, with the capacity of `old`, which reads `carried`."""
    if isinstance(old, Recurrence) and isinstance(new, Recurrence):
        return _fitted_cell(old, new, carried, own)
    if not ((capacity := capacity_of(old)) and capacity_of(new)):
        if dump_op(old) != dump_op(new):
            raise _MisfitError(f"it has {new.describe()}, where the core has a fixed {old.describe()}")
        return new
    assert isinstance(new, Parametric)
    fitted = replace(new, capacity=capacity)
    if cause := next(_misfits(old, fitted, capacity, carried[0], new.output(*own)), None):
        raise _MisfitError(cause)
    return fitted


def _fitted_cell(old: Recurrence, new: Recurrence, carried: list[Codes], own: list[Codes]) -> Recurrence:
    def wiring(op: Recurrence) -> object:
        return op.operands, op.states, op.result, [(type(step.op), step.reads) for step in op.steps]

    if wiring(old) != wiring(new):
        raise _MisfitError("its cell has other gates or states")
    fixed = _fixed(new)
    assert isinstance(fixed, Recurrence)
    wide, narrow = old.streams(*carried), fixed.streams(*own)
    steps = (
        replace(
            step, op=_fitted(was.op, step.op, [wide[n] for n in step.reads], [narrow[n] for n in step.reads])
        )
        for was, step in zip(old.steps, new.steps, strict=True)
    )
    return replace(new, steps=tuple(steps))


def _misfits(old: Op, new: Op, capacity: Capacity, carried: Codes, out: Codes) -> Iterator[str]:
    """Yields each reason why the parameters of `new` do not fit."""
    room = f"{capacity.low} to {capacity.high}"
    if isinstance(old, Conv) and isinstance(new, Conv):
        if _extent(new) != _extent(old):
            yield f"it has {_extent(new)}, where the core has {_extent(old)}"
        low, high = int(new.weights.min()), int(new.weights.max())
        if low < capacity.low or high > capacity.high:
            yield f"its weights run from {low} to {high}, but the core holds {room}"
        return
    if old.side_inputs != new.side_inputs:
        yield "it adds another branch than the core does"
    if out.span[0] < capacity.low or out.span[1] > capacity.high:
        yield "its codes run from {} to {}, but the core's from {} to {}".format(
            *out.span, capacity.low, capacity.high
        )
    if isinstance(new, Affine | Add):
        second = new.offset if isinstance(new, Affine) else new.other_gain
        shift = new.shift if isinstance(new, Affine) else 0
        lacking = max(
            _signed_bits(new.gain) - capacity.gain_bits, _signed_bits(second) - capacity.second_bits
        )
        if not lacking <= shift <= capacity.fraction_bits(carried):
            yield "its scales lie further apart than the core's gains reach"
    if isinstance(new, Table) and capacity.shared and len(new.values) > 1:
        yield "its activation differs from channel to channel, but the core has one table for all"
    if isinstance(new, Requantize) and capacity.method is not Method.SEARCH:
        settings = settings_of(new, ScalerFormat.of(carried, new))
        if None in settings:
            form = "a shift by a power of two" if capacity.method is Method.SHIFT else "a clamped line"
            yield f"its channel {settings.index(None)} is not {form}, as the core's are"


def _extent(conv: Conv) -> str:
    outputs, _, inputs = conv.weights.shape
    groups = f" in {conv.groups} groups" * (conv.groups > 1)
    padding = f", padded with {conv.pad_code}" * bool(conv.pad_code)
    window = f"{conv.window.count} positions, {conv.window.describe()}"
    return f"{outputs} filters of {inputs} channels{groups} at {window}{padding}"


def _signed_bits(values: Ints) -> int:
    return bits_for(min(int(values.min()), -1), int(values.max())) if np.any(values) else 0
