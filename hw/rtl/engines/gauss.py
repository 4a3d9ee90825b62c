"""This is the engine for complex layers, with Gauss's three products in place of four.

With the weight a + jb and the input x + jy, they are p = a (x + y), q = (b − a) x and r = (a + b) y. The real
part is p − r, and the imaginary part p + q.
"""

import numpy as np
from amaranth import Value, signed

from iqflow.hw.plan.engines.gauss import GaussProducts
from iqflow.hw.rtl.arithmetic import tree
from iqflow.hw.rtl.cells import dsp_multiply
from iqflow.hw.rtl.engines.step import Step, Sums
from iqflow.hw.rtl.pipeline import register, unpack


def gauss_sums(step: Step) -> Sums:
    """Returns the real parts and then the imaginary ones, for each position."""
    m, products = step.m, step.products
    assert isinstance(products, GaussProducts)
    fold, terms = products.nest.fold, products.nest.terms // 2
    by_part = step.table.reshape(-1, 2, fold.outputs // 2, fold.taps, 2, fold.inputs // 2)
    a, b = (by_part[:, part, :, :, 0].reshape(-1, fold.outputs // 2, terms) for part in range(2))
    fields = step.weights(np.stack([a, b - a, a + b], axis=2), [products.field_bits], late=1)
    weights = unpack(fields, signed(products.field_bits))
    rows = [weights[start : start + terms] for start in range(0, len(weights), terms)]

    def dot(values: list[Value], row: list[Value]) -> Value:
        made = [
            dsp_multiply(m, step.platform, value, weight, len(value) + len(weight), products.family)
            for value, weight in zip(values, row, strict=True)
        ]
        return tree(m, made, step.total.width)

    sums = []
    for position in range(fold.positions):
        wires = np.reshape(step.by_output(position)[0], (fold.taps, 2, -1))
        x, y = ([step.values[wire] for wire in wires[:, part].ravel().tolist()] for part in range(2))
        both = [register(m, real + imaginary, "both") for real, imaginary in zip(x, y, strict=True)]
        operands = (
            both,
            [register(m, each, "real") for each in x],
            [register(m, each, "imaginary") for each in y],
        )
        made = [dot(operands[index % 3], row) for index, row in enumerate(rows)]
        parts = list(zip(made[::3], made[1::3], made[2::3], strict=True))
        results = [*(p - r for p, _, r in parts), *(p + q for p, q, _ in parts)]
        sums.append([register(m, value, "sum", step.total) for value in results])
    return sums
