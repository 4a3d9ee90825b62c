"""This module builds pipelined multipliers, reduction trees and constant gains."""

from collections.abc import Sequence

import numpy as np
from amaranth import Const, Module, Mux, Shape, Signal, Value, signed

from iqflow.common.integers import ceil_div
from iqflow.hw.family import Family
from iqflow.hw.plan.pipeline.units import Gain, GainKind
from iqflow.hw.plan.weight_memory import by_lane as by_lane
from iqflow.hw.plan.widths import Span, limbs, signed_bits, span_of, tile_limits
from iqflow.hw.rtl.cells import dsp_multiply
from iqflow.hw.rtl.pipeline import register
from iqflow.hw.rtl.sequence import SequenceGenerator
from iqflow.quant.codes import Ints, bits_for
from iqflow.quant.ops import Reduction


def partial_products(
    m: Module, platform: object, a: tuple[Value, Span], b: tuple[Value, Span], family: Family
) -> list[Value]:
    """Returns terms that add up to a × b, one from each DSP block, after the family's multiplier latency.

    An operand that is wider than the block's port is cut into limbs, as in long multiplication.
    """
    a_limit, b_limit = tile_limits(signed_bits(*a[1]), signed_bits(*b[1]), family)
    return [
        dsp_multiply(m, platform, x, y, _product_bits(x, y), family).shift_left(x_weight + y_weight)
        for x, x_weight in _limbs(*a, a_limit)
        for y, y_weight in _limbs(*b, b_limit)
    ]


def _limbs(value: Value, span: Span, limit: int) -> list[tuple[Value, int]]:
    """Returns each limb of `value` with its shift. Only the top one is signed."""
    starts = [index * (limit - 1) for index in range(limbs(signed_bits(*span), limit))]
    top = value[starts[-1] : bits_for(*span)]
    lower = [(value[start : start + limit - 1], start) for start in starts[:-1]]
    return [*lower, (top.as_signed() if span[0] < 0 else top, starts[-1])]


def _product_bits(a: Value, b: Value) -> int:
    return len(a) + len(b) + (not a.shape().signed and not b.shape().signed)


def is_less(a: Value, b: Value) -> Value:
    """Returns a < b as a difference's sign. Yosys gives a comparison an equality and a carry out as well."""
    return (a - b)[-1]


def combine(reduction: Reduction, a: Value, b: Value) -> Value:
    """Returns the sum or the maximum of two values, combinationally."""
    return a + b if reduction is Reduction.SUM else Mux(is_less(b, a), a, b)


def tree(m: Module, terms: Sequence[Value], most_bits: int, reduction: Reduction = Reduction.SUM) -> Value:
    """Returns the sum or the maximum of `terms`, from a binary tree with a register after each level.

    Sums wrap around at `most_bits`. Latency: `tree_depth(len(terms))` cycles.
    """
    level = list(terms)
    while len(level) > 1:
        pairs = [combine(reduction, *level[index : index + 2]) for index in range(0, len(level) - 1, 2)]
        level = [
            register(m, value, "partial", Shape(min(len(value), most_bits), value.shape().signed))
            for value in [*pairs, *level[2 * len(pairs) :]]
        ]
    return level[0]


def constants(m: Module, values: Ints, lanes: int, valid: Value, name: str) -> list[Value]:
    """Returns each lane's per-channel constant, for the chunk that passes when `valid` is high."""
    table = by_lane(values, lanes)[:, :, 0]
    generator = SequenceGenerator(m, valid, table.shape[1], name)
    return [generator.output(row, f"lane{lane}") for lane, row in enumerate(table)]


def apply_gain(
    m: Module, platform: object, gain: Gain, values: Sequence[Value], valid: Value, name: str
) -> list[Value]:
    """Returns each lane times its factor, after `gain.latency` cycles: by wiring, a shifter or DSP blocks."""
    if gain.kind is GainKind.WIRES:
        factor = int(gain.factors[0])
        return [value.shift_left(factor.bit_length() - 1) if factor else Const(0) for value in values]

    distinct, choices = np.unique(gain.factors, return_inverse=True)
    sequence = choices if gain.kind is GainKind.SHIFTER else gain.factors
    if gain.by_position:
        chunk = SequenceGenerator(m, valid, ceil_div(gain.codes.channels, len(values)), f"{name}_chunk")
        factors = [
            SequenceGenerator(m, valid & chunk.last, len(sequence), name).output(sequence, "factor")
        ] * len(values)
    else:
        factors = constants(m, sequence, len(values), valid, name)
    span = span_of(gain.factors)
    bits = signed_bits(*gain.codes.span) + signed_bits(*span)
    products = []
    for value, factor in zip(values, factors, strict=True):
        if gain.kind is GainKind.MULTIPLIER:
            wide = Signal(Shape(bits_for(*span), span[0] < 0), name=name)
            m.d.comb += wide.eq(factor)
            terms = partial_products(m, platform, (value, gain.codes.span), (wide, span), gain.family)
            products.append(tree(m, terms, bits))
            continue
        products.append(shifted := Signal(signed(bits), name=f"{name}_shifted", reset_less=True))
        with m.Switch(factor):
            options = distinct.tolist()[: 1 << len(factor)]
            for index, option in enumerate(options):
                with m.Case(index) if index < len(options) - 1 else m.Default():
                    m.d.sync += shifted.eq(value.shift_left(option.bit_length() - 1) if option else 0)
    return products
