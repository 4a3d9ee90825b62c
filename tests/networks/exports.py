"""Brevitas modules, and the files that its exporters really write for them.

`EXPORTS` maps a name to a function that returns the model's ONNX bytes.
"""

import tempfile
import warnings
from functools import cache, partial
from pathlib import Path

import onnx
import torch
from brevitas import nn as qnn
from brevitas.export import export_onnx_qcdq, export_qonnx
from brevitas.quant import Int8ActPerTensorFloat, Int8WeightPerChannelFloat, Int32Bias
from torch import nn


class Residual(nn.Module):
    """A causal stem, an identity and a projected residual block, an average pool and a dense head."""

    shape = 2, 32
    bias_quant = Int32Bias

    def __init__(self):
        super().__init__()
        self.entry = qnn.QuantIdentity(bit_width=8)
        self.stem = nn.Sequential(nn.ConstantPad1d((4, 0), 0), *_unit(2, 6, 5, padding=0), nn.MaxPool1d(2))
        self.body = _unit(6, 6, 3, padding=1)
        self.joined = qnn.QuantReLU(bit_width=6)
        self.down, self.projection = _unit(6, 8, 3, padding=1, stride=2), _unit(6, 8, 1, stride=2)
        self.pool = nn.Sequential(qnn.QuantReLU(bit_width=6), nn.AdaptiveAvgPool1d(1))
        self.head = qnn.QuantLinear(8, 4, input_quant=Int8ActPerTensorFloat, bias_quant=self.bias_quant)

    def forward(self, x):
        x = self.stem(self.entry(x))
        x = self.joined(self.body(x) + x)
        x = self.pool(self.down(x) + self.projection(x))
        return self.head(x.view(x.size(0), -1))


class FloatBiasResidual(Residual):
    """Brevitas cannot write a quantized bias as QCDQ through dynamo."""

    bias_quant = None


class Classic(nn.Module):
    """2-D convolutions over I and Q, two branches, a truncating average pool and a log-softmax."""

    shape = 2, 16

    def __init__(self):
        super().__init__()
        self.entry = qnn.QuantHardTanh(bit_width=8, min_val=-2.0, max_val=2.0)
        self.rows = nn.Sequential(qnn.QuantConv2d(1, 4, (1, 3), padding=(0, 1)), qnn.QuantReLU(bit_width=4))
        self.short = qnn.QuantConv2d(4, 3, (2, 1), weight_bit_width=2)
        self.long = qnn.QuantConv2d(4, 2, (2, 5), padding=(0, 2), weight_bit_width=4)
        self.joined = qnn.QuantReLU(bit_width=6, return_quant_tensor=True)
        self.pool = qnn.TruncAvgPool2d((1, 4), stride=(1, 4), bit_width=6, return_quant_tensor=False)
        self.head = nn.Sequential(nn.Flatten(), nn.Dropout(), qnn.QuantLinear(20, 3), nn.LogSoftmax(1))

    def forward(self, x):
        x = self.rows(self.entry(x).unsqueeze(1))
        return self.head(self.pool(self.joined(torch.cat([self.short(x), self.long(x)], 1))))


def _unit(inputs, outputs, kernel, **options):
    conv = qnn.QuantConv1d(
        inputs, outputs, kernel, weight_quant=Int8WeightPerChannelFloat, weight_bit_width=4, **options
    )
    return nn.Sequential(conv, nn.BatchNorm1d(outputs), qnn.QuantReLU(bit_width=4))


def calibrated(kind):
    """A module of seeded weights whose scales and batch norms have seen some noise."""
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        module = kind()
        for _ in range(8):
            module(torch.randn(16, *kind.shape))
    return module.eval()


@cache
def export(kind, *, dynamo=False, qcdq=False, batch=1, dynamic=False):
    options = {"input_names": ["iq"], "dynamic_axes": {"iq": {0: "batch"}}} if dynamic else {}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        path, example = Path(folder) / "model.onnx", torch.zeros(batch, *kind.shape)
        exporter = export_onnx_qcdq if qcdq else export_qonnx
        exporter(calibrated(kind), args=example, export_path=str(path), dynamo=dynamo, **options)
        return onnx.load(path).SerializeToString()


EXPORTS = {
    "residual_traced": partial(export, Residual),
    "residual_dynamo": partial(export, Residual, dynamo=True),
    "residual_batch_8": partial(export, Residual, batch=8),
    "residual_dynamo_batch_8": partial(export, Residual, dynamo=True, batch=8),
    "residual_dynamic_batch": partial(export, Residual, dynamic=True),
    "residual_qcdq": partial(export, Residual, qcdq=True),
    "residual_qcdq_dynamo": partial(export, FloatBiasResidual, qcdq=True, dynamo=True),
    "classic_traced": partial(export, Classic),
    "classic_dynamo": partial(export, Classic, dynamo=True),
    "classic_qcdq": partial(export, Classic, qcdq=True),
}
