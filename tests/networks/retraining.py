"""Other models of the same shape as a given one, as training again would give, or at their extremes."""

import numpy as np
import onnx
from onnx import numpy_helper


def _nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.GRAPH:
                yield from _nodes(attribute.g)


def retrained(content, seed=0, *, drift=0.2, levels=None):
    """Returns the model with new weights and biases, and with its inner scales moved by up to `drift`.

    `levels(rng, shape)` gives the weights in place of random ones, as −1 for the least to 1 for the greatest.
    """
    model, rng = onnx.load_from_string(content), np.random.default_rng(seed)
    tensors = {each.name: each for each in model.graph.initializer}
    old = {name: numpy_helper.to_array(each) for name, each in tensors.items()}

    def put(name, values):
        tensors[name].CopyFrom(numpy_helper.from_array(np.asarray(values, np.float32), name))

    for node in _nodes(model.graph):
        if node.op_type == "Quant" and node.input[0] in old:
            values, scale, bits = old[node.input[0]], old[node.input[1]], float(old[node.input[3]])
            if levels is None or bits > 8:
                put(
                    node.input[0],
                    rng.permutation(np.broadcast_to(values / scale, values.shape).ravel()).reshape(
                        values.shape
                    )
                    * scale,
                )
            else:
                put(node.input[0], levels(rng, values.shape) * 2 ** (bits - 1) * scale)
        elif node.op_type == "Quant" and drift and node.input[0] != model.graph.input[0].name:
            put(node.input[1], old[node.input[1]] * rng.uniform(1 - drift, 1 + drift))
        elif (
            node.op_type in ("Conv", "Gemm", "BatchNormalization") and node.input[2:] and node.input[2] in old
        ):
            put(node.input[2], rng.permutation(old[node.input[2]]))
    return model.SerializeToString()


EXTREMES = {
    "least": lambda _, shape: -np.ones(shape),
    "greatest": lambda _, shape: np.ones(shape),
    "either": lambda rng, shape: rng.choice([-1, 1], shape),
    "zero": lambda _, shape: np.zeros(shape),
}
