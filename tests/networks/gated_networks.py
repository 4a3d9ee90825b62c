"""Small random networks of the layers that papers add to a CNN."""

import numpy as np

from tests.networks.builder import Net
from tests.networks.random_networks import NetworkDraw, random_network


def gated_network(seed: int) -> bytes:
    """A QONNX model as `random_network` draws it, but of other blocks, and with inputs of up to 16 bits.

    Products: gates over channels, over time and over both; GLU; squares; variance pooling.
    Functions: SiLU, GELU, hard-swish, Mish, a negative PReLU, abs and sine, of codes or of accumulators;
    the quotient of two streams; their maximum and minimum.
    Loops: LSTM, both kinds of GRU and a plain cell, forwards or backwards, one-way or two-way.
    Shapes: concats along time, reversal, pools across rows and channels, and complex convolutions.
    """
    return random_network(seed, draw=GatedDraw)


class GatedDraw(NetworkDraw):
    def __init__(self, seed, chain_only):
        super().__init__(seed, chain_only)
        self.dialect = self.pick("quant", "quant", "qcdq")

    def entry(self):
        net = self.net = Net(2, self.between(6, 24), seed=self.seed, batch=self.pick(1, 1, 3, "batch"))
        bits = self.pick(8, 8, 9, 12, 16)
        zero_point = self.pick(0, 0, 2 ** (bits - 1))
        x = net.quant(
            net.input, bits, self.scale(3 / 2 ** (bits - 1)), signed=not zero_point, zero_point=zero_point
        )
        return self.plain(x) if bits > 8 or self.chance(0.7) else x

    def blocks(self):
        products = [self.channel_gate, self.time_gate, self.glu, self.centred, self.extreme]
        shapes = [self.joined_in_time, self.rows, self.complex]
        return [
            *products,
            self.curved,
            self.curved,
            self.quotient,
            *[self.recurrent] * 3,
            *shapes,
            self.plain,
        ]

    def mean(self, x, axis=2):
        return self.net.node("ReduceMean", x, np.array([axis]))

    def backwards(self, x):
        return self.net.slice(x, 2, -1, -(2**31), -1)

    def gate(self, x):
        x = self.quant(x, 6) if self.chance(0.5) else x
        return self.quant(self.net.node(self.pick("Sigmoid", "Tanh"), x), self.pick(4, 6, 8))

    def product(self, x, gate):
        return self.quant(self.net.node("Mul", *self.pick((x, gate), (gate, x))), 6)

    def channel_gate(self, x):
        summary = self.pick(self.mean, lambda x: self.net.node("GlobalMaxPool", x))(x)
        return self.product(
            x, self.gate(self.conv(summary, self.pick(x.channels, x.channels, 1), kernel=1, stride=1))
        )

    def time_gate(self, x):
        summary = self.pick(
            lambda: x, lambda: self.mean(x, 1), lambda: self.net.node("ReduceMax", x, np.array([1]))
        )()
        return self.product(x, self.gate(self.conv(summary, 1, stride=1)))

    def glu(self, x):
        half = self.between(1, 4)
        y = self.conv(x, 2 * half)
        return self.product(
            self.quant(self.net.slice(y, 1, 0, half)), self.gate(self.net.slice(y, 1, half, 2 * half))
        )

    def centred(self, x):
        """Each value less its channel's mean, or the square of that over the variance's own."""
        net = self.net
        y = net.node("Sub", *self.pick((x, self.mean(x)), (self.mean(x), x)))
        if self.chance(0.5):
            square = self.pick(lambda: net.node("Mul", y, y), lambda: net.node("Pow", y, 2))()
            y = net.node("Add", self.quant(square, 6), self.quant(self.mean(square), 6))
        return self.quant(y, 6)

    def extreme(self, x):
        y, kind = self.conv(x, x.channels, stride=1), self.pick("Max", "Min")
        return self.quant(self.net.node(kind, x, self.quant(y, 6) if self.chance(0.7) else self.mean(x)), 6)

    def curved(self, x):
        net = self.net
        x = self.pick(lambda: x, lambda: self.norm(self.conv(x)))()
        for _ in range(self.pick(1, 1, 2)):
            y = self.pick(
                lambda x: net.node("Mul", x, net.node("Sigmoid", x)),
                lambda x: net.node(self.pick("Gelu", "HardSwish", "Mish", "Abs", "Sin"), x),
                lambda x: net.node(self.pick("Gelu", "HardSwish", "Mish", "Cos"), x),
                lambda x: net.node("PRelu", x, self.rng.normal(0, 0.4, (x.channels, 1))),
                lambda x: net.node("Div", x, net.node("Add", net.node("Abs", x), 1)),
            )(x)
            x = self.quant(self.pool(y, "Max") if self.chance(0.2) else y, self.pick(3, 6, 8))
        return x

    def quotient(self, x):
        net, (a, b) = self.net, (self.quant(self.conv(x, 2, stride=1), 5) for _ in range(2))
        return self.quant(net.node("Atan", net.node("Div", a, net.node("Add", net.node("Abs", b), 0.3))), 6)

    def joined_in_time(self, x):
        parts = self.pick(x, self.backwards(x)), self.finish(self.conv(x, x.channels))
        return self.plain(self.quant(self.net.node("Concat", *parts, axis=2), 6))

    def rows(self, x):
        net, filters = self.net, self.between(1, 3)
        y = net.node("Reshape", self.finish(self.conv(x, 2 * filters)), np.array([0, filters, 2, -1]))
        kind = self.pick("Max", "Average")
        options = {"count_include_pad": self.pick(0, 1)} if kind == "Average" else {}
        kernel, pads = self.pick(([3, 3], [1] * 4), ([2, 1], [0] * 4), ([2, 2], [1, 0, 0, 1]))
        y = net.node(
            f"{kind}Pool", y, kernel_shape=kernel, pads=pads, strides=[1, self.pick(1, 2)], **options
        )
        return self.quant(net.node("Reshape", y, np.array([0, -1, y.length])), 6)

    def complex(self, x):
        net, half, shape = self.net, self.between(1, 2), (self.between(1, 3),)
        x = net.quant(self.conv(x, 2 * half), 6)
        i, q = net.slice(x, 1, 0, half), net.slice(x, 1, half, 2 * half)
        a, b = (net.weights((*shape, half, 3), 5, scale=2**-5) for _ in range(2))
        ii, qq, iq, qi = (net.node("Conv", *pair, pads=[1, 1]) for pair in ((i, a), (q, b), (i, b), (q, a)))
        return self.finish(net.node("Concat", net.node("Sub", ii, qq), net.node("Add", iq, qi), axis=1))

    def recurrent(self, x):
        size, kind = self.between(1, 4), self.pick("lstm", "gru", "gru_reset_first", "plain")
        ways = self.pick([False], [False], [True], [False, True])
        parts = [
            self.backwards(self.loop(self.backwards(x), size, kind)) if way else self.loop(x, size, kind)
            for way in ways
        ]
        return self.net.node("Concat", *parts, axis=1)

    def loop(self, x, size, kind):
        net, gates = self.net, {"lstm": 4, "plain": 1}.get(kind, 3)
        operands = [self.conv(x, size, kernel=1, groups=1, stride=1) for _ in range(gates)]

        def rounded(x, bits, reach):
            return net.quant(x, bits, self.scale(reach / 2 ** (bits - 1)), signed=True)

        def cell(states, inputs):
            def recalled(x):
                return net.node("Gemm", x, self.weights((size, size)), transB=1)

            def gate(function, index, term=None):
                total = net.node("Add", inputs[index], term or recalled(states[0]))
                return rounded(net.node(function, rounded(total, 6, 3.3)), 6, 1.1)

            if kind == "plain":
                return [gate("Tanh", 0)]
            first, second = gate("Sigmoid", 0), gate("Sigmoid", 1)
            if kind == "lstm":
                terms = net.node("Mul", first, states[1]), net.node("Mul", second, gate("Tanh", 2))
                memory = rounded(net.node("Add", *terms), 8, 2.7)
                shown = rounded(net.node("Tanh", memory), 6, 1.1)
                return [rounded(net.node("Mul", gate("Sigmoid", 3), shown), 6, 0.9), memory]
            if kind == "gru":
                term = net.node("Mul", second, rounded(recalled(states[0]), 6, 2.1))
            else:
                term = recalled(rounded(net.node("Mul", second, states[0]), 6, 0.9))
            fresh = gate("Tanh", 2, term)
            change = net.node("Mul", first, rounded(net.node("Sub", states[0], fresh), 7, 2.2))
            return [rounded(net.node("Add", fresh, change), 7, 1.1)]

        return net.scan(operands, 1 + (kind == "lstm"), cell)
