"""Float models for the tests, and a way to run them that shares nothing with the quantizer."""

import numpy as np
import onnx

from tests.networks.builder import Net
from tests.networks.random_networks import NetworkDraw
from tests.networks.reference import logits_name, model_input, run_model


class _FloatDraw(NetworkDraw):
    """The compiler's random networks, without their quantizers."""

    def quant(self, x, bits=None, *, is_input=False):
        return x

    def weights(self, shape):
        return self.net.constant(self.rng.normal(0, 1.4 / np.sqrt(np.prod(shape[1:])), shape))

    def bias(self, outputs):
        return self.pick([], [self.rng.normal(0, 0.3, outputs)])


def random_float_network(seed):
    return _FloatDraw(seed, chain_only=False).network()


def conv(net, x, outputs, kernel, *, groups=1, gains=1.0, bias=0.0):
    """`gains` scale the filters, and their biases with them."""
    shape, gains = (outputs, x.channels // groups, kernel), np.broadcast_to(gains, outputs)
    weights = net.rng.normal(0, 1 / np.sqrt(np.prod(shape[1:])), shape) * gains[:, None, None]
    biases = (net.rng.normal(0, 0.2, outputs) + bias) * gains
    return net.node("Conv", x, weights, biases, pads=[kernel // 2] * 2, group=groups)


def head(net, x, classes=4):
    pooled = net.node("Flatten", net.node("GlobalAveragePool", x))
    return net.node("Gemm", pooled, net.rng.normal(size=(classes, x.channels)), np.zeros(classes), transB=1)


def uneven_separable_network(**metadata):
    """Its depthwise filters span a factor of 1,000, which the next layer undoes."""
    net, gains = Net(2, 32), np.geomspace(0.01, 10, 8)
    x = net.relu(conv(net, net.input, 8, 5))
    x = net.relu(conv(net, x, 8, 3, groups=8, gains=gains))
    x = net.relu(net.node("Conv", x, net.rng.normal(0, 0.4, (8, 8, 1)) / gains[:, None]))
    return net.export(head(net, x), **metadata)


def noise(network, count=48, seed=0):
    source = network.graph.nodes[0]
    return np.random.default_rng(seed).normal(size=(count, source.length, source.channels))


def reference_logits(content, network, frames):
    """Runs the ONNX model `content` on `frames`, which are laid out as the graph of `network` takes them."""
    proto = onnx.load_from_string(content)
    batches = frames.reshape(len(frames), -1)[:, network.input_layout.ravel()].reshape(
        -1, *model_input(proto)[1]
    )
    return np.stack([run_model(proto, batch)[logits_name(proto)] for batch in batches]).reshape(
        len(frames), -1
    )


def relative_error(found, wanted):
    return np.linalg.norm(found - wanted) / (np.linalg.norm(wanted) or 1)
