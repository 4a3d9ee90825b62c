"""Small random networks, for the property that graph = golden model = RTL."""

import numpy as np

from iqflow.quant.compiler import compile_model
from iqflow.quant.refusal import ConstantOutputError
from tests.networks.builder import Net

_REDRAW = 1_000_003
_ROUNDINGS = "FLOOR", "CEIL", "UP", "DOWN", "HALF_UP", "HALF_DOWN"


def random_network(seed: int, *, chain_only: bool = False, draw=None) -> bytes:
    """A QONNX model of up to 4 channels × 48 positions, one to four blocks and a head.

    Inputs: (N, C, L), (N, L, C) with a transpose, (N, 1, 2, L) with 1×k and 2×k convolutions,
    (N, C, 1, L), (N, C, L, 1) and flat ones; a batch of 1, of 3, or dynamic.
    Layers: convolutions with stride, dilation, groups, and valid, same, causal, uneven, automatic,
    explicit or chomped padding; depthwise-separable pairs; linear bottlenecks; max and average pools
    with overlap, padding and ceil mode, before or after the quantizer; batch norm with negative and
    zero γ; ReLU, ReLU6, leaky, PReLU, ELU, tanh, sigmoid and hard sigmoid.
    Branches, unless `chain_only`: residual blocks with identity or projected skips, quantized or bare
    operands, and with or without a quantizer after the sum; concats and sums of parallel branches;
    splits; `x + x`.
    Numbers: 1 to 8 bits, bipolar, ternary, narrow, signed or not, zero points, every rounding mode,
    per-tensor or per-channel scales, powers of two (with their ties) or not, float or quantized biases;
    as Quant nodes, as QCDQ, or as FINN's annotated floats.
    Heads: flatten, view, global average or max, the last position, or none; Gemm or MatMul; a hidden
    layer; a final quantizer, softmax, log-softmax or argmax.
    """
    drawn = (draw or NetworkDraw)(seed, chain_only)
    content = drawn.network()
    if drawn.varies or not is_constant(content):
        return content
    return random_network(seed + _REDRAW, chain_only=chain_only, draw=draw)


def is_constant(content):
    """Whether the compiler refuses the model for giving the same logits whatever its input is."""
    try:
        compile_model(content)
    except ConstantOutputError:
        return True
    return False


class NetworkDraw:
    def __init__(self, seed, chain_only):
        self.rng, self.seed, self.chain_only = np.random.default_rng([seed, 1]), seed, chain_only
        self.dyadic = self.chance(0.3)  # All scales are powers of two, so that ties are common.
        self.dialect = self.pick("quant", "quant", "quant", "qcdq", "finn")

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def blocks(self):
        blocks = [
            self.plain,
            self.plain,
            self.plain,
            self.separable,
            self.bottleneck,
            self.pooled,
            self.pooled,
        ]
        if not self.chain_only:
            blocks += [self.residual, self.residual, self.residual, self.parallel, self.parallel, self.split]
        return blocks

    def network(self):
        x, blocks = self.entry(), self.blocks()
        for _ in range(self.between(1, 4) if x.sample.ndim == 3 else 0):
            x = self.pick(*blocks)(x)
        output = self.head(x)
        self.varies = output.sample.shape[0] > 1 and np.ptp(output.sample, axis=0).max() > 1e-9
        return self.net.export(output)

    def entry(self):
        form = self.pick(*["plain"] * 7, "last", "iq", "wide", "tall", "flat")
        channels, length = self.pick(1, 2, 2, 2, 3, 4), self.between(6, 48)
        shape = {
            "plain": (channels, length),
            "last": (length, channels),
            "iq": (1, 2, length),
            "wide": (channels, 1, length),
            "tall": (channels, length, 1),
            "flat": (length,),
        }[form]
        net = self.net = Net(*shape, seed=self.seed, batch=self.pick(1, 1, 3, "batch"))
        x = self.quant(net.input, bits=self.pick(8, 8, 8, 6, 4, 2, 1), is_input=True)
        if form == "last":
            return net.node("Transpose", x, perm=[0, 2, 1])
        if form in ("plain", "flat"):
            return x
        k = self.between(1, 4)
        kernels = [(k, 1)] if form == "tall" else [(1, k)] * (form == "wide" or self.chance(0.6))
        for kernel in kernels + [(2, 3)] * (form == "iq"):
            pads = [1, 0, 1, 0] if form == "tall" else [0, 1, 0, 1]
            x = self.finish(
                net.node("Conv", x, self.weights((self.between(1, 5), x.channels, *kernel)), pads=pads)
            )
        return net.node("Squeeze", x, np.array([3 if form == "tall" else 2]))

    def scale(self, value):
        return 2.0 ** np.round(np.log2(value)) if self.dyadic else value

    def quant(self, x, bits=None, *, is_input=False):
        net, bits = self.net, bits or self.pick(1, 2, 3, 4, 4, 5, 6, 8, 8)
        signed = bool(x.sample.min() < 0) or (bits > 1 and self.chance(0.1))
        scale, zero_point = self.scale(net.scale_for(x, bits, signed)), 0
        if bits > 2 and self.chance(0.15):
            zero_point, signed = (
                (self.between(2 ** (bits - 2), 2 ** (bits - 1)), False) if signed else (1, False)
            )
        if self.dialect == "qcdq" and bits > 1:
            return net.qcdq(x, bits, scale, signed=signed, zero_point=zero_point)
        if not is_input and self.chance(0.1):
            scale = self.scale(scale * self.rng.uniform(0.5, 2, (x.channels, *[1] * (x.sample.ndim - 2))))
        rounding = self.pick(*_ROUNDINGS) if not is_input and self.chance(0.2) else "ROUND"
        narrow = bits > 1 and self.chance(0.2)
        return net.quant(
            x, bits, scale, signed=signed, zero_point=zero_point, narrow=narrow, rounding=rounding
        )

    def weights(self, shape):
        net, bits = self.net, self.pick(1, 2, 2, 3, 4, 4, 6, 8, 8)
        top, rows = max(2 ** (bits - 1) - 1, 1), (shape[0], *[1] * (len(shape) - 1))
        scale = self.rng.uniform(0.7, 2.5, self.pick((), rows)) / top / np.sqrt(np.prod(shape[1:]))
        scale = np.float32(self.scale(scale))
        levels = self.rng.choice([-1, 1], shape) if bits == 1 else self.rng.integers(-top, top + 1, shape)
        if self.dialect == "qcdq":
            return net.node("DequantizeLinear", levels.astype(np.int8), np.ravel(scale), axis=0)
        if self.dialect == "finn":
            rounded = net.constant(levels * scale)
            net.annotations[rounded.name] = "BIPOLAR" if bits == 1 else f"SCALEDINT{bits}"
            return rounded
        if bits > 2 and self.chance(0.1):
            return net.quant(levels * scale, bits, scale, signed=False, zero_point=top - 1)
        return net.quant(levels * scale, bits, scale, signed=True, narrow=self.chance(0.5))

    def bias(self, outputs):
        values = self.rng.normal(0, 0.3, outputs)
        if self.dyadic or self.chance(0.3):
            return self.pick(
                [], [self.net.quant(values, 16, self.scale(self.rng.uniform(0.002, 0.02)), signed=True)]
            )
        return self.pick([], [values])

    def conv(self, x, outputs=None, *, kernel=None, groups=None, stride=None):
        """With a stride given, the length comes out as ⌈length ÷ stride⌉."""
        net, outputs = self.net, outputs or self.between(1, 8)
        groups = groups or self.pick(
            1, 1, self.pick(*(n for n in range(1, 9) if x.channels % n == outputs % n == 0))
        )
        kernel, dilation = kernel or self.pick(1, 2, 3, 3, 4, 5, 7), self.pick(1, 1, 1, 2, 3)
        reach, styles = (kernel - 1) * dilation, ["same", "causal", "explicit", "auto"]
        if stride is None:
            stride, styles = (
                self.pick(1, 1, 1, 2, 3),
                [*styles, "uneven", "valid" if reach < x.length else "same"],
            )
        style = self.pick(*styles, *["chomp"] * (stride == 1))
        edges = {
            "same": (reach // 2, reach - reach // 2),
            "causal": (reach, 0),
            "uneven": (self.between(0, 3), self.between(max(reach + 1 - x.length, 0), reach + 1)),
            "chomp": (reach, reach),
        }.get(style, (0, 0))
        padding = (
            {"auto_pad": self.pick("SAME_UPPER", "SAME_LOWER")} if style == "auto" else {"pads": list(edges)}
        )
        source = net.pad(x, reach) if style == "explicit" else x
        w = self.weights((outputs, x.channels // groups, kernel))
        y = net.node(
            "Conv",
            source,
            w,
            *self.bias(outputs),
            strides=[stride],
            dilations=[dilation],
            group=groups,
            **padding,
        )
        return net.slice(y, 2, 0, x.length) if style == "chomp" else y

    def norm(self, x):
        gamma = self.rng.uniform(0.5, 1.5, x.channels)
        if self.chance(0.3):
            gamma *= self.rng.choice([1, 1, 1, -1, -1, 0], x.channels)
        if not self.dyadic and self.chance(0.7):
            return self.net.batch_norm(x, gamma)
        return self.net.scaled(x, np.sign(gamma) / 2) if self.chance(0.2) else x

    def activate(self, x):
        net = self.net
        slopes = self.scale(self.rng.uniform(0.05, 0.5, (x.channels, *[1] * (x.sample.ndim - 2))))
        return self.pick(
            *[net.relu] * 10,
            lambda x: x,
            lambda x: x,
            lambda x: net.node("Clip", x, 0, 6),
            lambda x: net.node("Clip", x, -1, 1),
            lambda x: net.node("LeakyRelu", x, alpha=float(np.float32(slopes.flat[0]))),
            lambda x: net.node("PRelu", x, slopes),
            lambda x: net.node("HardSigmoid", x, alpha=0.25),
            lambda x: x if self.dyadic else net.node(self.pick("Tanh", "Sigmoid", "Elu"), x),
        )(x)

    def finish(self, x):
        return self.quant(self.activate(self.norm(x)))

    def plain(self, x):
        return self.finish(self.conv(x))

    def separable(self, x):
        x = self.finish(self.conv(x, x.channels * self.pick(1, 1, 2), groups=x.channels))
        return self.finish(self.conv(x, kernel=1, groups=1, stride=1))

    def bottleneck(self, x):
        return self.plain(self.norm(self.conv(x, self.between(1, 3), kernel=1)))

    def pool(self, x, kind):
        kernel = min(self.pick(2, 2, 3, 4, 6), x.length)
        stride, pad = self.pick(kernel, kernel, 1, 2), self.pick(0, 0, kernel // 2)
        options = {"pads": [pad, pad], "ceil_mode": self.pick(0, 1)}
        if kind == "Average":
            options["count_include_pad"] = self.pick(0, 1)
        return self.net.pool(x, kernel, stride, kind=kind, **options)

    def pooled(self, x):
        return self.pick(
            lambda: self.pool(self.plain(x), "Max"),
            lambda: self.finish(self.pool(self.conv(x), "Max")),
            lambda: self.quant(self.pool(self.activate(self.norm(self.conv(x))), "Max")),
            lambda: self.quant(self.pool(x, "Average")),
            lambda: self.pool(self.plain(x), "Average"),
        )()

    def residual(self, x):
        net, projects = self.net, self.chance(0.4)
        outputs, stride = (self.between(2, 6), self.pick(1, 2)) if projects else (x.channels, 1)
        end = self.pick(self.finish, self.finish, self.norm)
        body = self.finish(self.conv(x, stride=stride)) if self.chance(0.6) else None
        body = end(self.conv(body or x, outputs, stride=1 if body else stride))
        skip = self.pick(self.finish, end)(self.conv(x, outputs, kernel=1, stride=stride)) if projects else x
        total = net.node(self.pick("Add", "Add", "Add", "Sub"), *self.pick((body, skip), (skip, body)))
        return self.pick(
            lambda: self.quant(net.relu(total)),
            lambda: self.quant(total),
            lambda: self.finish(total),
            lambda: self.quant(self.pool(net.relu(total), "Max")),
            lambda: self.pick(total, net.relu(total)),
        )()

    def parallel(self, x):
        net, stride, adds = self.net, self.pick(1, 1, 2), self.chance(0.3)
        outputs, late = self.between(2, 5) if adds else None, self.chance(0.3)
        end = self.norm if late else self.finish
        branches = [end(self.conv(x, outputs, stride=stride)) for _ in range(self.between(2, 3))]
        if adds:
            total = branches[0]
            for branch in branches[1:]:
                total = net.node("Add", total, branch)
            return self.quant(total)
        if stride == 1 and self.chance(0.4):
            branches.insert(self.between(0, 2), self.pick(x, net.pool(x, 3, 1, pads=[1, 1])))
        joined = net.node("Concat", *branches, axis=1)
        return self.finish(joined) if late or self.chance(0.3) else joined

    def split(self, x):
        net, cut = self.net, x.channels // 2
        if not cut or self.chance(0.3):
            return self.plain(net.node("Add", x, x))
        kept, changed = net.slice(x, 1, 0, cut), net.slice(x, 1, cut, x.channels)
        return net.node("Concat", self.finish(self.conv(changed, stride=1)), kept, axis=1)

    def dense(self, x, outputs):
        net, w = self.net, self.weights((outputs, x.channels))
        if self.chance(0.5):
            return net.node("Gemm", x, w, *self.bias(outputs), transB=1)
        y = net.node("MatMul", x, net.node("Transpose", w, perm=[1, 0]))
        return net.node("Add", *bias, y) if (bias := self.bias(outputs)) else y

    def head(self, x):
        net, classes = self.net, self.between(1, 6)
        if x.sample.ndim == 3 and self.chance(0.1):
            y = self.norm(self.conv(x, classes))
            return y if y.length < 4 else net.node("Flatten", net.node("GlobalAveragePool", y))
        if x.sample.ndim == 3:
            x = self.pick(
                lambda: net.node("Flatten", x),
                lambda: net.view_flat(x),
                lambda: net.view_flat(net.node("Transpose", x, perm=[0, 2, 1])),
                lambda: self.quant(net.node("Flatten", net.node("GlobalAveragePool", x))),
                lambda: net.node("ReduceMean", x, np.array([2]), keepdims=0),
                lambda: net.node("Flatten", net.node("GlobalMaxPool", x)),
                lambda: net.node("Gather", x, np.array(-1), axis=2),
            )()
        for _ in range(self.pick(0, 0, 1, 2)):
            x = self.finish(self.dense(x, self.between(2, 12)))
        y = self.dense(x, classes)
        return self.pick(
            *[lambda: y] * 4,
            lambda: self.norm(y),
            lambda: self.quant(y, bits=8),
            lambda: net.node(self.pick("Softmax", "LogSoftmax", "ArgMax"), y, axis=1),
        )()
