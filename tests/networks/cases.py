"""Named networks: the known pitfalls, and the architectures that people train.

`CASES` maps a name to a function that returns the model's ONNX bytes.
"""

from functools import partial

import numpy as np

from tests.networks.builder import Net

CASES = {}


def case(**variants):
    """Registers a function under its name, or once for each value of its one parameter."""

    def register(function):
        if not variants:
            CASES[function.__name__] = function
        for key, values in variants.items():
            for value in values:
                label = "_".join(map(str, value)) if isinstance(value, tuple) else value
                CASES[f"{function.__name__}_{label}"] = partial(function, **{key: value})
        return function

    return register


def start(channels=2, length=24, *, bits=8, scale=0.02, **options):
    net = Net(channels, length, **options)
    return net, net.quant(net.input, bits, scale, signed=True)


def finish(net, x, classes=4):
    """A dense layer over every position, so that no error can hide."""
    return net.export(net.dense(x, classes, bits=8))


# The pitfalls.


@case(step=(1, 2, 4))
def dilation(step):
    net, x = start(1)
    return finish(net, net.quant(net.conv(x, 2, 3, dilation=step, levels=[[[1, 2, 3]], [[-3, 1, 5]]])))


@case(form=("flatten", "view", "reshape"))
def flatten_order(form):
    net, x = start(3, 5)
    flat = {
        "flatten": lambda: net.node("Flatten", x),
        "view": lambda: net.view_flat(x),
        "reshape": lambda: net.node("Reshape", x, np.array([-1, 15])),
    }[form]()
    return net.export(net.dense(flat, 2, bits=8, levels=np.arange(30).reshape(2, 15) - 11))


@case(mode=(("max", "floor"), ("max", "ceil"), ("average", "floor"), ("average", "ceil")))
def pool_7_by_2(mode):
    net, x = start(2, 7)
    return finish(net, net.pool(x, 2, kind=mode[0].title(), ceil_mode=int(mode[1] == "ceil")))


@case()
def pool_padded_on_negative_data():
    net, x = start(2, 9)
    negative = net.quant(net.node("Sub", x, 3), 8, 0.05)
    return finish(net, net.pool(negative, 3, 2, pads=[1, 1]))


@case()
def pool_peak_in_last_sample():
    net, x = start(2, 13)
    return finish(net, net.node("GlobalMaxPool", x))


@case(padding=("counted", "left_out"))
def average_with_padding(padding):
    net = Net(2, 10)
    x = net.quant(net.input, 8, 0.02, signed=False, zero_point=120)
    options = {"pads": [1, 1], "ceil_mode": 1, "count_include_pad": int(padding == "counted")}
    return finish(net, net.quant(net.pool(x, 3, 2, kind="Average", **options)))


@case(form=("causal", "explicit", "chomped", "same_k4"))
def padding(form):
    net, x = start()
    for _ in range(2):
        if form == "same_k4":
            y = net.node("Conv", x, net.weights((3, x.channels, 4)), auto_pad="SAME_UPPER")
        elif form == "chomped":
            y = net.slice(net.conv(x, 3, 4, pads=(3, 3)), 2, 0, -3)
        else:
            y = (
                net.conv(x, 3, 4, pads=(3, 0))
                if form == "causal"
                else net.conv(net.pad(x, 3), 3, 4, pads=(0, 0))
            )
        x = net.quant(net.relu(net.batch_norm(y)), 6)
    return finish(net, x)


@case()
def one_output_position():
    net, x = start(2, 3)
    return finish(net, net.block(x, 4, 3, stride=3, pads=(0, 0), act_bits=8))


@case(pool=("before", "between", "after"))
def falling_scale(pool):
    net, x = start()
    y = net.conv(x, 4)
    y = net.batch_norm(net.pool(y, 2) if pool == "before" else y, gamma=[1, -1, 0, 1e-9])
    y = net.quant(net.relu(net.pool(y, 2) if pool == "between" else y), 6)
    return finish(net, net.pool(y, 2) if pool == "after" else y)


@case(scale=(0.1, 0.5))
def exact_ties(scale):
    """Every odd accumulator lies halfway between two codes."""
    net, x = start(1, 16, scale=scale)
    y = net.conv(x, 2, 1, levels=[[[1]], [[-3]]], scale=0.5)
    return finish(net, net.quant(y, 8, scale, signed=True))


@case()
def average_over_six():
    net, x = start(2, 18, scale=0.1)
    return finish(net, net.quant(net.pool(x, 6, kind="Average"), 8, 0.1))


@case()
def sums_above_2_to_24():
    net = Net(2, 320)
    x = net.quant(net.input, 8, 0.02, signed=False, zero_point=0)
    y = net.dense(x, 4, bits=8, levels=net.rng.integers(110, 128, (4, 640)))
    peak = y.sample.mean() / x.sample.mean() * 255 * 0.02
    return finish(net, net.quant(y, 8, peak / 250))


@case()
def thresholds_out_of_range():
    net, x = start()
    return finish(net, net.quant(net.relu(net.conv(x, 4, bias=[1e6, -1e6, 0, 0.3])), 8, 0.02))


@case(bits=(4, 8))
def per_class_scales(bits):
    net, x = start(2, 64)
    return net.export(net.dense(x, 3, bits=bits, scale=[0.013, 0.7, 0.0009]))


@case(after=("quantized", "bare", "bare_relu", "pooled"))
def unequal_residual(after):
    net, x = start(3, 16, scale=0.1)
    total = net.node("Add", net.quant(net.conv(x, 3), 8, 0.037), x)
    total = {
        "quantized": lambda: net.quant(total),
        "bare": lambda: total,
        "bare_relu": lambda: net.relu(total),
        "pooled": lambda: net.quant(net.node("GlobalAveragePool", total)),
    }[after]()
    return finish(net, net.block(total, 4, act_bits=8))


@case()
def skip_around_two_k9():
    net, x = start(2, 40)
    x = net.block(x, 4)
    return finish(net, net.quant(net.node("Add", net.block(net.block(x, 4, 9), 4, 9), x)))


@case()
def three_consumers():
    net, x = start()
    x = net.block(x, 4)
    parts = net.block(x, 3, 5, stride=2), net.pool(x, 2), net.block(x, 4, 3, stride=2, groups=4)
    return finish(net, net.quant(net.node("Concat", *parts, axis=1), 6))


@case(operand=("plain", "clipped"))
def x_plus_x(operand):
    net, x = start()
    other = x if operand == "plain" else net.relu(x)
    return finish(net, net.block(net.quant(net.node("Add", x, other)), 3))


@case(scales=("equal", "unequal"))
def concat_3_and_5(scales):
    net, x = start()
    a = net.quant(net.relu(net.conv(x, 3)), 4, 0.2)
    b = net.quant(net.relu(net.conv(net.block(x, 2), 5)), 4, 0.2 if scales == "equal" else 0.13)
    return finish(net, net.block(net.node("Concat", a, b, axis=1), 4))


@case(shape=[(bits, fan_in) for bits in (8, 4) for fan_in in (1, 7, 8, 9, 512)])
def extreme_products(shape):
    """−128 × −128 on the lowest input, or −8 × 15 on the highest."""
    bits, fan_in = shape
    net = Net(fan_in, 2)
    x = net.quant(net.input, bits, 2.0 ** (2 - bits), signed=bits == 8)
    return net.export(net.conv(x, 4, 1, bits=bits, levels=-(2 ** (bits - 1)), scale=2.0**-bits))


# Architectures.


@case(skips=("quantized", "accumulators"))
def resnet(skips):
    net, x = start(2, 64)
    x = net.block(x, 8, 5, act_bits=8, bits=8)
    for outputs, stride in (8, 1), (12, 2), (12, 1):
        end = net.quant if skips == "quantized" else lambda y: y
        body = net.block(x, outputs, stride=stride, act_bits=6, per_channel=True)
        body = end(net.batch_norm(net.conv(body, outputs)))
        skip = x if stride == 1 else end(net.batch_norm(net.conv(x, outputs, 1, stride=stride)))
        x = net.quant(net.relu(net.node("Add", body, skip)), 6)
    return finish(net, net.quant(net.node("GlobalAveragePool", x)), 5)


@case()
def inception():
    net, x = start(2, 48)
    x = net.block(x, 6)
    for _ in range(2):
        branches = [
            net.batch_norm(net.conv(x, outputs, kernel)) for outputs, kernel in ((3, 1), (4, 3), (2, 7))
        ]
        x = net.pool(net.quant(net.relu(net.node("Concat", *branches, axis=1)), 6), 2)
    return finish(net, x)


@case()
def inception_with_own_scales():
    net, x = start(2, 32)
    branches = [net.block(x, 3, kernel, act_bits=8, bits=8) for kernel in (1, 3, 5)]
    branches.append(net.block(net.pool(x, 3, 1, pads=[1, 1]), 2, 1, act_bits=8))
    return finish(net, net.node("GlobalAveragePool", net.node("Concat", *branches, axis=1)))


@case()
def depthwise_separable():
    net, x = start(2, 64)
    for outputs, kernel, stride in (8, 9, 2), (12, 5, 1), (6, 3, 2):
        x = net.block(x, x.channels, kernel, stride=stride, groups=x.channels, act_bits=6)
        x = net.block(x, outputs, 1, act_bits=6)
    return finish(net, net.node("GlobalMaxPool", x))


@case()
def inverted_residual():
    """MobileNetV2's blocks: no quantizer after the bottleneck or the sum."""
    net, x = start(2, 24)
    for index in range(3):
        y = net.block(net.block(x, 6, 1, act_bits=6), 6, 3, groups=6, act_bits=6)
        y = net.batch_norm(net.conv(y, 3, 1))
        x = net.node("Add", x, y) if index else y
    return finish(net, net.block(x, 4, 1, act_bits=6))


@case()
def classic_2_by_k():
    """The first RadioML network: 1×3 on I and Q alike, then 2×3 across them."""
    net = Net(1, 2, 32)
    x = net.quant(net.input, 8, 0.02)
    for shape in (6, 1, 1, 3), (4, 6, 2, 3):
        y = net.node("Conv", x, net.weights(shape), net.rng.normal(0, 0.1, shape[0]), pads=[0, 2, 0, 2])
        x = net.quant(net.relu(y), 6)
    x = net.quant(net.relu(net.dense(x, 10)), 6)
    return net.export(net.node("Softmax", net.dense(x, 5), axis=1))


@case()
def rows_kept_to_the_end():
    net = Net(1, 2, 16)
    x = net.quant(net.input, 8, 0.02)
    x = net.node("Conv", x, net.weights((3, 1, 2, 3)), auto_pad="SAME_UPPER")
    x = net.node("MaxPool", net.quant(net.relu(net.batch_norm(x)), 5), kernel_shape=[1, 2], strides=[1, 2])
    return finish(net, net.node("GlobalAveragePool", x))


@case()
def powers_of_two():
    """As iqflow's own networks are: causal, with per-channel power-of-two scales and integer biases."""
    net, x = start(2, 48, scale=2**-5)
    for outputs in 6, 8:
        scales = 2.0 ** net.rng.integers(-9, -6, outputs)
        bias = net.quant(net.rng.normal(0, 0.2, outputs), 32, scales * 2**-5, signed=True)
        y = net.conv(x, outputs, pads=(2, 0), bits=8, scale=scales, bias=bias)
        x = (
            net.pool(net.quant(net.relu(y), 8, 2**-5), 2)
            if outputs == 6
            else net.quant(net.relu(y), 8, 2**-5)
        )
    x = net.quant(net.node("GlobalAveragePool", net.slice(x, 2, 0, 16)), 8, 2**-6)
    bias = net.quant(net.rng.normal(0, 0.2, 4), 32, 2**-13, signed=True)
    return net.export(net.dense(x, 4, bits=8, scale=2**-7, bias=bias))


@case()
def binary_mlp():
    net = Net(40)
    x = net.quant(net.input, 1, 1.0)
    for _ in range(2):
        x = net.quant(net.batch_norm(net.dense(x, 16, bits=1)), 1, 1.0)
    return net.export(net.dense(x, 3, bits=1))


@case()
def finn_cleaned():
    """Annotated float weights, and activations as thresholds."""
    net, x = start()
    weights = net.constant(net.rng.integers(-7, 8, (4, 2, 3)) * net.rng.uniform(0.03, 0.1, (4, 1, 1)))
    net.annotations[weights.name] = "SCALEDINT<4>"
    thresholds = np.sort(net.rng.normal(0, 0.7, (4, 7)))
    x = net.node("MultiThreshold", net.node("Conv", x, weights), thresholds, out_dtype="INT3", out_bias=-4.0)
    return finish(net, net.node("Mul", x, 0.3))


@case(version=(1, 2))
def truncated_average(version):
    net, x = start(2, 16, scale=0.125)
    total = net.node("Mul", net.pool(x, 4, kind="Average"), 4)
    widths = (10, 8) if version == 1 else (10, 0.5, 8)
    return finish(net, net.node("Trunc", total, 0.125, 0, *widths, rounding_mode="FLOOR"))


@case(order=("planar", "interleaved"))
def flat_input(order):
    net = Net(24)
    x = net.quant(net.input, 8, 0.02)
    if order == "planar":
        x = net.node("Reshape", x, np.array([-1, 2, 12]))
    else:
        x = net.node("Transpose", net.node("Reshape", x, np.array([-1, 12, 2])), perm=[0, 2, 1])
    return finish(net, net.block(x, 3))


@case()
def channel_shuffle():
    net, x = start()
    x = net.node("Reshape", net.block(x, 6), np.array([-1, 2, 3, 24]))
    x = net.node("Reshape", net.node("Transpose", x, perm=[0, 2, 1, 3]), np.array([-1, 6, 24]))
    return finish(net, net.block(net.block(x, 6, groups=6), 4, groups=2))


@case()
def two_heads_flattened_together():
    net, x = start()
    parts = net.block(x, 2, stride=4), net.node("GlobalMaxPool", net.block(x, 3))
    flat = net.node("Concat", *(net.node("Flatten", part) for part in parts), axis=1)
    return finish(net, net.quant(net.batch_norm(flat)))
