"""This is the engine that packs several products into each DSP block, as `dsp_packing` lays them out."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
from amaranth import Cat, Const, Module, Shape, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from iqflow.common.integers import ceil_div
from iqflow.hw.plan.engines.dsp_packing import Lanes
from iqflow.hw.plan.engines.packed import PackedProducts
from iqflow.hw.plan.engines.packed import stored as stored
from iqflow.hw.plan.widths import tree_depth
from iqflow.hw.rtl.arithmetic import tree
from iqflow.hw.rtl.cells import cascade, copies, dsp_multiply
from iqflow.hw.rtl.engines.step import Step, Sums
from iqflow.hw.rtl.pipeline import delay, fit, shape_of


class PackedDot(wiring.Component):
    """This component computes the dot products of `lanes.weights` outputs at `lanes.activations` positions.

    Each term takes one DSP block, whose wide product has a lane for every output and position. Up to
    `lanes.chain` such products are added, in a cascade if the family has one, before the lanes are split and
    each goes into its own tree.

    Ports:
        `values`: each term's activation at each position, `products.skews` cycles late.
        `weights`: each term's weights as `stored` gives them, equally late.
        `sums`: by output and then position, wrapped around in `total`.

    Throughput: one set of dot products per cycle. Latency: `products.latency` cycles.
    """

    def __init__(self, products: PackedProducts, total: Shape) -> None:
        self._products, lanes, terms = products, products.lanes, products.nest.terms
        together = data.ArrayLayout(shape_of(products.nest.operands), lanes.activations)
        super().__init__(
            {
                "values": In(data.ArrayLayout(together, terms)),
                "weights": In(data.ArrayLayout(sum(products.field_bits), terms)),
                "sums": Out(data.ArrayLayout(total, lanes.count)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, lanes = Module(), self._products.lanes
        terms = list(zip(self.values, self.weights, strict=True))
        chains = [terms[max(stop - lanes.chain, 0) : stop] for stop in range(len(terms), 0, -lanes.chain)]
        split = [_split(self._chain(m, platform, chain), lanes) for chain in chains]
        for result, parts in zip(self.sums, zip(*split, strict=True), strict=True):
            m.d.comb += result.eq(tree(m, parts, len(result)))
        return m

    def _chain(self, m: Module, platform: object, terms: Sequence[tuple[Value, Value]]) -> Value:
        """Returns the sum of the terms' wide products, plus the bias that keeps lanes from borrowing."""
        lanes, family = self._products.lanes, self._products.family
        values = [_side_by_side(list(together), lanes.spacing) for together, _ in terms]
        weights = [self._fields(word) for _, word in terms]
        apart, port = lanes.weight_spacing, signed(family.multiplier_bits[0])
        if family.cascades:
            lower = [fit(_side_by_side(fields[:-1], apart), port) for fields in weights]
            top = [fit(fields[-1].shift_left(apart * (lanes.weights - 1)), port) for fields in weights]
            return cascade(m, platform, list(zip(lower, top, values, strict=True)), lanes.bias, lanes.bits)
        made = [
            dsp_multiply(
                m,
                platform,
                _within(_side_by_side(fields, apart), port),
                value,
                min(lanes.bits, sum(family.multiplier_bits)),
                family,
            )
            for fields, value in zip(weights, values, strict=True)
        ]
        total = tree(m, [*made, Const(lanes.bias)], lanes.bits)
        return delay(m, total, tree_depth(lanes.chain + 1) - tree_depth(len(made) + 1), "short")

    def _fields(self, word: Value) -> list[Value]:
        fields = [word[start:stop] for start, stop in pairwise([0, *accumulate(self._products.field_bits)])]
        return [field.as_signed() for field in fields] if self._products.weight_span[0] < 0 else fields


def _side_by_side(fields: Sequence[Value], spacing: int) -> Value:
    word = Cat(*(fit(field, signed(spacing)) for field in fields[:-1]), fields[-1])
    return word.as_signed() if fields[-1].shape().signed else word


def _within(value: Value, port: Shape) -> Value:
    """Returns `value` cut to `port`. A field's spare bit may stand out of a port that the value fits."""
    return value[: port.width].as_signed() if len(value) >= port.width else value


def _split(total: Value, lanes: Lanes) -> list[Value]:
    """Returns the lanes of a wide sum. Flipping a lane's top bit takes its bias off again."""
    whole = fit(total, signed(lanes.bits))
    lower = (whole.word_select(lane, lanes.spacing) for lane in range(lanes.count - 1))
    return [*(Cat(lane[:-1], ~lane[-1]).as_signed() for lane in lower), whole[-lanes.spacing :].as_signed()]


def packed_sums(step: Step) -> Sums:
    """Returns the sums from one `PackedDot` for each pack of outputs and of positions."""
    m, products = step.m, step.products
    assert isinstance(products, PackedProducts)
    lanes, fold, skews = products.lanes, products.nest.fold, np.array(products.skews)
    packs, width = ceil_div(fold.outputs, lanes.weights), sum(products.field_bits)

    words: dict[tuple[int, int], Value] = {}
    for skew in np.unique(skews).tolist():
        terms = np.flatnonzero(skews == skew).tolist()
        bank = step.weights(*products.weight_fields(skew), late=skew)
        places = ((pack, term) for pack in range(packs) for term in terms)
        words |= {place: bank.word_select(index, width) for index, place in enumerate(places)}
    weights = [step.bundle([words[pack, term] for term in range(len(skews))]) for pack in range(packs)]

    count = packs * fold.positions // lanes.activations
    dots = iter(copies(m, step.platform, lambda: PackedDot(products, step.total), count, "dot"))
    sums: Sums = []
    for together in products.nest.wiring[:, 0].reshape(-1, lanes.activations, len(skews)):
        by_term = zip(together.T.tolist(), products.skews, strict=True)
        values = step.bundle(
            [delay(m, Cat(step.values[n] for n in wires), skew, "skewed") for wires, skew in by_term]
        )
        made: list[Value] = []
        for word, dot in zip(weights, dots, strict=False):
            m.d.comb += [dot.values.eq(values), dot.weights.eq(word)]
            made.extend(dot.sums)
        sums += [made[position :: lanes.activations][: fold.outputs] for position in range(lanes.activations)]
    return sums
