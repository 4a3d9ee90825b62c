"""This is the engine for Winograd's F(2, 3): two positions of three taps from four products, exactly.

With inputs a, b, c, d and taps g0, g1, g2, the products are m0 = (a − c) g0, m1 = (b + c)(g0 + g1 + g2), m2 =
(c − b)(g0 − g1 + g2) and m3 = (b − d) g2. The results are m0 + (m1 + m2) / 2 and (m1 − m2) / 2 − m3. Both
halved sums are even, so nothing is rounded.
"""

from itertools import accumulate, pairwise

from amaranth import Cat, Module, Shape, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from iqflow.hw.plan.engines.winograd import WinogradProducts
from iqflow.hw.rtl.arithmetic import tree
from iqflow.hw.rtl.cells import copies, dsp_multiply
from iqflow.hw.rtl.engines.step import Step, Sums
from iqflow.hw.rtl.pipeline import fit, register
from iqflow.quant.codes import bits_for


def _transformed_shape(products: WinogradProducts) -> Shape:
    operands = products.nest.operands
    return signed(operands.bits + 1 + (not operands.signed))


class WinogradDot(wiring.Component):
    """This component is one PE: it computes one output at two positions.

    Ports:
        `values`, `weights`: the four transformed inputs and the four transformed weights of each channel.
        `sums`: the output at each position, wrapped around in `total`.

    Throughput: two sums per cycle. Latency: `products.latency` − 1 cycles; the shared input transform takes
    the other.
    """

    def __init__(self, products: WinogradProducts, total: Shape) -> None:
        self._products, channels = products, products.nest.fold.inputs
        self._bits = [bits_for(*span) for span in products.field_spans]
        super().__init__(
            {
                "values": In(data.ArrayLayout(data.ArrayLayout(_transformed_shape(products), 4), channels)),
                "weights": In(data.ArrayLayout(sum(self._bits), channels)),
                "sums": Out(data.ArrayLayout(total, 2)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, products, bits = Module(), self._products, len(self.sums[0]) + 1
        value_bits, parts = products.nest.operands.bits + 1, []
        for index, (start, stop) in enumerate(pairwise([0, *accumulate(self._bits)])):
            made = []
            for values, word in zip(self.values, self.weights, strict=True):
                is_signed = products.field_spans[index][0] < 0
                weight = word[start:stop].as_signed() if is_signed else word[start:stop]
                width = value_bits + len(weight) + (not is_signed)
                made.append(dsp_multiply(m, platform, values[index], weight, width, products.family))
            parts.append(tree(m, made, bits))
        first, rising, falling, last = parts
        for result, twice, outer, sign in zip(
            self.sums, (rising + falling, rising - falling), (first, last), (1, -1), strict=True
        ):
            half = register(m, twice, "twice", signed(min(len(twice), bits)))[1:].as_signed()
            held = register(m, outer, "outer")
            m.d.comb += result.eq(
                register(m, half + held if sign > 0 else half - held, "sum", result.shape())
            )
        return m


def winograd_sums(step: Step) -> Sums:
    """Returns the sums from the input transform, which all outputs share, and one `WinogradDot` for each."""
    m, products = step.m, step.products
    assert isinstance(products, WinogradProducts)
    fold, shape = products.nest.fold, _transformed_shape(products)
    transformed = []
    for channel in range(fold.inputs):
        a, b, c, d = step.values[channel :: fold.inputs]
        transformed += [
            fit(register(m, value, "transformed"), shape) for value in (a - c, b + c, c - b, b - d)
        ]
    values = step.bundle(transformed)

    dots = copies(m, step.platform, lambda: WinogradDot(products, step.total), fold.outputs, "dot")
    weights = step.weights(*products.weight_fields(1), late=1)
    m.d.comb += [dot.values.eq(values) for dot in dots]
    m.d.comb += Cat(dot.weights for dot in dots).eq(weights)
    return [[dot.sums[position] for dot in dots] for position in range(2)]
