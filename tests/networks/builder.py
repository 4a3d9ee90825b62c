"""Writes small QONNX models by hand.

Each tensor carries its values on a few noise frames, so that scales and batch norms can be
calibrated as they are added, and a network of random weights neither dies nor saturates.
"""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.networks.reference import OPERATORS, scan, widened

QONNX_DOMAIN = "qonnx.custom_op.general"
_QONNX_OPS = {
    "Quant",
    "BipolarQuant",
    "Trunc",
    "MultiThreshold",
    "Im2Col",
    "MaxPoolNHWC",
    "XnorPopcountMatMul",
}
_FRAMES = 8


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    sample: np.ndarray

    @property
    def channels(self):
        return self.sample.shape[1]

    @property
    def length(self):
        return self.sample.shape[-1]


def _per_channel(values, x):
    return np.reshape(values, (-1, *[1] * (x.sample.ndim - 2)))


class Net:
    """`shape` leaves out the batch, which may be a number, or a name to make it dynamic."""

    def __init__(self, *shape, seed=0, batch=1):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.initializers, self.annotations = [], [], {}
        self._outside = 0  # Keeps the names in a Scan's body apart from all others.
        self.input = Tensor("iq", self.rng.normal(size=(_FRAMES, *shape)))
        self.input_shape = [batch, *shape]

    def constant(self, values):
        """Python and float64 numbers become float32; NumPy integers keep their type."""
        is_integer = isinstance(values, np.ndarray) and values.dtype.kind in "iu"
        array = values if is_integer else np.asarray(values, np.float32)
        name = f"c{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(array, name))
        return Tensor(name, array if is_integer else array.astype(np.float64))

    def node(self, op_type, *inputs, **attributes):
        """Any operator. One that the reference does not know is taken to keep its input's shape."""
        tensors = [each if isinstance(each, Tensor) else self.constant(each) for each in inputs]
        name = f"{op_type}_{self._outside + len(self.nodes)}"
        domain = QONNX_DOMAIN if op_type in _QONNX_OPS else None
        outputs = [f"{name}_values"] * (op_type == "TopK") + [f"{name}_out"]
        self.nodes.append(
            helper.make_node(op_type, [t.name for t in tensors], outputs, name, None, domain, **attributes)
        )
        evaluate = OPERATORS.get(op_type, lambda x, *_, **__: x)
        return Tensor(f"{name}_out", np.asarray(evaluate(*(t.sample for t in tensors), **attributes)))

    def quant(self, x, bits=8, scale=None, *, signed=None, zero_point=0, narrow=False, rounding="ROUND"):
        """By default signed only if need be, and scaled so that the largest values just clip."""
        x = x if isinstance(x, Tensor) else self.constant(x)
        signed = x.sample.min() < 0 if signed is None else signed
        scale = self.scale_for(x, bits, signed) if scale is None else scale
        if bits == 1 and signed:
            return self.node("BipolarQuant", x, scale)
        return self.node(
            "Quant",
            x,
            scale,
            zero_point,
            bits,
            signed=int(signed),
            narrow=int(narrow),
            rounding_mode=rounding,
        )

    def scale_for(self, x, bits, signed):
        # The jitter keeps scales from standing in simple ratios by accident.
        return (
            (np.quantile(np.abs(x.sample), 0.98) or 1)
            / max(2 ** (bits - signed) - 1, 1)
            * self.rng.uniform(0.9, 1.1)
        )

    def qcdq(self, x, bits, scale, *, signed, zero_point=0):
        kind = np.int8 if signed else np.uint8
        zero, low = np.array(zero_point, kind), -(2 ** (bits - 1)) * signed
        codes = self.node("QuantizeLinear", x, scale, zero)
        if bits < 8:
            codes = self.node("Clip", codes, np.array(low, kind), np.array(low + 2**bits - 1, kind))
        return self.node("DequantizeLinear", codes, scale, zero)

    def weights(self, shape, bits=4, *, levels=None, scale=None, per_channel=False):
        """Quantized weights, output channels first: random ones, or `levels` × `scale`."""
        top = max(2 ** (bits - 1) - 1, 1)
        if levels is None:
            levels = self.rng.choice([-1, 1], shape) if bits == 1 else self.rng.integers(-top, top + 1, shape)
        if scale is None:
            scale = (
                self.rng.uniform(0.7, 2.5, shape[0] if per_channel else ())
                / top
                / np.sqrt(np.prod(shape[1:]))
            )
        if np.ndim(scale):
            scale = np.reshape(scale, (-1, *[1] * (len(shape) - 1)))
        return self.quant(np.broadcast_to(levels, shape) * scale, bits, scale, signed=True)

    def conv(self, x, outputs, kernel=3, *, stride=1, dilation=1, pads=None, groups=1, bias=None, **weights):
        """Pads to keep the length unless told otherwise. `bias` may be True for a random one."""
        span = (kernel - 1) * dilation
        pads = [span // 2, span - span // 2] if pads is None else list(pads)
        w = self.weights((outputs, x.channels // groups, kernel), **weights)
        return self.node(
            "Conv",
            x,
            w,
            *self._bias(bias, outputs),
            strides=[stride],
            dilations=[dilation],
            pads=pads,
            group=groups,
        )

    def dense(self, x, outputs, *, bias=True, **weights):
        x = self.node("Flatten", x) if x.sample.ndim > 2 else x
        return self.node(
            "Gemm", x, self.weights((outputs, x.channels), **weights), *self._bias(bias, outputs), transB=1
        )

    def _bias(self, bias, outputs):
        return [] if bias is None else [self.rng.normal(0, 0.2, outputs) if bias is True else bias]

    def batch_norm(self, x, gamma=None):
        axes = (0, *range(2, x.sample.ndim))
        gamma = self.rng.uniform(0.5, 1.5, x.channels) if gamma is None else gamma
        mean = x.sample.mean(axes) + self.rng.normal(0, 0.01, x.channels)
        return self.node(
            "BatchNormalization",
            x,
            gamma,
            self.rng.normal(0.1, 0.3, x.channels),
            mean,
            x.sample.var(axes) + 0.01,
        )

    def scaled(self, x, gains):
        return self.node("Mul", x, _per_channel(gains, x))

    def relu(self, x):
        return self.node("Relu", x)

    def block(self, x, outputs, kernel=3, *, act_bits=4, **conv):
        """Conv, batch norm, ReLU and a quantizer."""
        return self.quant(self.relu(self.batch_norm(self.conv(x, outputs, kernel, **conv))), act_bits)

    def pool(self, x, kernel, stride=None, *, kind="Max", **attributes):
        return self.node(f"{kind}Pool", x, kernel_shape=[kernel], strides=[stride or kernel], **attributes)

    def pad(self, x, left, right=0):
        zeros = [0] * (x.sample.ndim - 1)
        return self.node("Pad", x, np.array([*zeros, left, *zeros, right]))

    def slice(self, x, axis, start, stop, step=1):
        return self.node("Slice", x, *(np.array([each]) for each in (start, stop, axis, step)))

    def scan(self, operands, states, cell):
        """A Scan along time from zeros that gives its first state. `cell(states, inputs)` gives the next."""
        outer, self.nodes, label = self.nodes, [], f"scan{len(self.nodes)}"
        self._outside += len(outer)
        samples = [operands[0].sample[:, :, 0].clip(-1, 1)] * states + [x.sample[:, :, 0] for x in operands]
        given = [Tensor(f"{label}_{n}", sample) for n, sample in enumerate(samples)]
        updates = cell(given[:states], given[states:])
        results = [*updates, self.node("Identity", updates[0])]
        ends = ([helper.make_tensor_value_info(it.name, 1, None) for it in each] for each in (given, results))
        body, self._outside = helper.make_graph(self.nodes, label, *ends), self._outside + len(self.nodes)
        self.nodes = outer
        shape = self.node("Gather", self.node("Shape", operands[0]), np.array([0, 1]), axis=0)
        inputs = [self.node("Expand", 0.0, shape)] * states + list(operands)
        axes = {"scan_input_axes": [2] * len(operands), "scan_output_axes": [2]}
        attributes = {"body": body, "num_scan_inputs": len(operands), **axes}
        outputs = [f"{label}_out{n}" for n in range(states + 1)]
        self.nodes.append(helper.make_node("Scan", [it.name for it in inputs], outputs, label, **attributes))
        constants = {each.name: widened(numpy_helper.to_array(each)) for each in self.initializers}
        return Tensor(outputs[-1], scan(constants, *(it.sample for it in inputs), **attributes)[-1])

    def view_flat(self, x):
        """`x.view(x.size(0), -1)`, as the tracing exporter writes it."""
        batch = self.node("Gather", self.node("Shape", x), np.array(0), axis=0)
        shape = self.node("Concat", self.node("Unsqueeze", batch, np.array([0])), np.array([-1]), axis=0)
        return self.node("Reshape", x, shape)

    def model(self, output, **metadata):
        floats = onnx.TensorProto.FLOAT
        graph = helper.make_graph(
            self.nodes,
            "test",
            [helper.make_tensor_value_info(self.input.name, floats, self.input_shape)],
            [helper.make_tensor_value_info(output.name, floats, None)],
            self.initializers,
        )
        for name, datatype in self.annotations.items():
            annotation = graph.quantization_annotation.add(tensor_name=name)
            annotation.quant_parameter_tensor_names.add(key="finn_datatype", value=datatype)
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", 18), helper.make_opsetid(QONNX_DOMAIN, 1)]
        )
        helper.set_model_props(model, metadata)
        return model

    def export(self, output, **metadata):
        return self.model(output, **metadata).SerializeToString()
