"""Brevitas networks with gates and loops equal their live modules at every quantizer, and in RTL."""

import numpy as np
import onnx
import pytest
import torch
from brevitas import nn as qnn
from torch import nn
from torch.nn import functional

from iqflow.model.export import to_qonnx
from iqflow.model.exporter.live import find_quantizers, run_forward
from iqflow.quant.golden import run_logits
from tests.networks.checks import check_network, input_codes
from tests.networks.reference import run_model
from tests.rtl import check_design, design_at

LENGTH = 24


class Gated(nn.Module):
    """SiLU on accumulators, squeeze-and-excitation, a GLU, hard-swish on codes, and the mean square."""

    def __init__(self):
        super().__init__()
        self.entry, self.stem = qnn.QuantIdentity(bit_width=12), qnn.QuantConv1d(2, 6, 3)
        self.squeeze = nn.Sequential(qnn.QuantIdentity(), qnn.QuantLinear(6, 3), qnn.QuantReLU())
        self.excite = nn.Sequential(qnn.QuantLinear(3, 6), qnn.QuantSigmoid())
        self.wide, self.gate = qnn.QuantConv1d(6, 8, 3, weight_bit_width=4), qnn.QuantSigmoid(bit_width=4)
        self.quant = nn.ModuleList(qnn.QuantIdentity(bit_width=bits) for bits in (8, 6, 6, 6, 5, 8))
        self.head = qnn.QuantLinear(4, 5)

    def forward(self, x):
        x = self.quant[0](functional.silu(self.stem(self.entry(x))))
        value, gate = self.wide(self.quant[1](x * self.excite(self.squeeze(x.mean(2)))[:, :, None])).chunk(
            2, 1
        )
        x = self.quant[4](functional.hardswish(self.quant[3](self.quant[2](value) * self.gate(gate))))
        return self.head(self.quant[5]((x * x).mean(2)))


class Recurrent(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.lstm = qnn.QuantLSTM(2, 3, batch_first=True, **options)
        self.head = qnn.QuantLinear(3 * (1 + options.get("bidirectional", False)), 4)

    def forward(self, x):
        return self.head(self.lstm(x.transpose(1, 2))[0].mean(1))


def calibrated(make):
    torch.manual_seed(0)
    module = make()
    with torch.no_grad():
        for _ in range(2):
            module(torch.randn(8, 2, LENGTH))
    return module.eval()


def frames_for(program, count):
    codes = input_codes(program.input, count + 3)[:count]
    return codes, (codes.swapaxes(1, 2) - program.input.zero_point) * program.input.scale


def test_every_quantizer_equals_the_live_module():
    """In float64, the module rounds as exact arithmetic does. `check_network` ties the file to the core."""
    module = calibrated(Gated)
    content = to_qonnx(module, (1, 2, LENGTH))
    compiled, model = check_network(content), onnx.load_from_string(content)
    assert compiled.onnx == content
    stored = {each.name for each in model.graph.initializer}
    names = [it.output[0] for it in model.graph.node if it.op_type == "Quant" and it.input[0] not in stored]
    for frame in frames_for(compiled.program, 8)[1]:
        calls = run_forward(
            module.double(), torch.tensor(frame[None]), find_quantizers(module)
        ).calls.values()
        live, exported = (
            [call for call in calls if not call.quantizer.is_constant],
            run_model(model, frame[None]),
        )
        assert len(live) == len(names) == 11
        for call, name in zip(live, names, strict=True):
            scale = call.scale.item()
            assert np.array_equal((call.output.detach() / scale).round(), np.rint(exported[name] / scale)), (
                name
            )


@pytest.mark.parametrize("rate", ["1/16", pytest.param("1", marks=pytest.mark.full)])
def test_and_so_does_the_rtl(rate):
    program = check_network(to_qonnx(calibrated(Gated), (1, 2, LENGTH))).program
    design = design_at(program, rate)
    assert design.interval <= LENGTH * (16 if rate == "1/16" else 1)
    check_design(design)


OPTIONS = [{}, {"bidirectional": True, "num_layers": 2}, {"coupled_input_forget_gates": True}]


@pytest.mark.parametrize("options", [pytest.param(it, marks=[pytest.mark.full] * bool(it)) for it in OPTIONS])
def test_a_quantized_lstm_equals_the_live_module(options):
    module = calibrated(lambda: Recurrent(**options))
    compiled = check_network(to_qonnx(module, (1, 2, LENGTH)), frames=4)
    written = {node.op_type for node in onnx.load_from_string(compiled.onnx).graph.node}
    assert "Scan" in written
    assert "QuantLSTMCell" not in written
    program = compiled.program
    codes, frames = frames_for(program, 6)
    live = module.double()(torch.tensor(frames)).detach().numpy()
    np.testing.assert_allclose(
        run_logits(program, codes) * program.output_scale, live, atol=1e-4 * np.abs(live).max()
    )


@pytest.mark.full
def test_and_so_does_its_rtl():
    check_design(design_at(check_network(to_qonnx(calibrated(Recurrent), (1, 2, LENGTH))).program, "1/64"))
