"""Small float networks in the shapes that papers use, written as their authors would in PyTorch."""

import io
import warnings

import torch
from torch import nn
from torch.nn import functional

CLASSES = 11


def exported(module, shape=(1, 2, 128), *, dynamo=False, opset=17):
    """The module as PyTorch's own exporter writes it."""
    with warnings.catch_warnings(action="ignore"):
        arguments = module.eval(), (torch.randn(shape),)
        if dynamo:
            return torch.onnx.export(*arguments, verbose=False).model_proto.SerializeToString()
        torch.onnx.export(*arguments, file := io.BytesIO(), dynamo=False, opset_version=opset)
    return file.getvalue()


def lively(module, gain=2.0):
    """Default weights shrink the signal from layer to layer, until the biases alone decide."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter *= gain if parameter.dim() > 1 else 1
    return module


class Mcldnn(nn.Module):
    """After Xu et al., 2020: I, Q and both in three branches, two LSTMs and dense layers."""

    def __init__(self, filters=4, hidden=8):
        super().__init__()
        self.both = nn.Conv2d(1, filters, (2, 8), padding="same")
        self.i, self.q = nn.Conv1d(1, filters, 8), nn.Conv1d(1, filters, 8)
        self.rows = nn.Conv2d(filters, filters, (1, 8), padding="same")
        self.merge = nn.Conv2d(2 * filters, 2 * filters, (2, 5))
        self.lstm = nn.LSTM(2 * filters, hidden, num_layers=2, batch_first=True)
        self.head = nn.Sequential(nn.Linear(hidden, 16), nn.SELU(), nn.Linear(16, CLASSES))

    def forward(self, x):
        i, q = (
            conv(functional.pad(x[:, n : n + 1], (7, 0))).relu() for n, conv in enumerate((self.i, self.q))
        )
        apart = self.rows(torch.stack([i, q], 2)).relu()
        y = self.merge(torch.cat([self.both(x[:, None]).relu(), apart], 1)).relu()
        return self.head(self.lstm(y.squeeze(2).transpose(1, 2))[0][:, -1])


class AmplitudePhaseLstm(nn.Module):
    """After Rajendran et al., 2018: two LSTMs on the amplitude and the phase."""

    def __init__(self, hidden=8):
        super().__init__()
        self.lstm, self.head = nn.LSTM(2, hidden, num_layers=2, batch_first=True), nn.Linear(hidden, CLASSES)

    def forward(self, x):
        i, q = x[:, 0], x[:, 1]
        polar = torch.stack([(i**2 + q**2).sqrt(), torch.atan2(q, i) / torch.pi], 2)
        return self.head(self.lstm(polar)[1][0][-1])


class SqueezeExcite(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.gate = nn.Sequential(nn.Linear(channels, 4), nn.ReLU(), nn.Linear(4, channels), nn.Sigmoid())

    def forward(self, x):
        return x * self.gate(functional.adaptive_avg_pool1d(x, 1).flatten(1))[:, :, None].expand_as(x)


class SeResNet(nn.Module):
    """Residual blocks with squeeze-and-excitation and SiLU, and then mean and variance pooling."""

    def __init__(self, width=8):
        super().__init__()

        def conv():
            return nn.Conv1d(width, width, 3, padding=1), nn.BatchNorm1d(width)

        self.stem = nn.Conv1d(2, width, 5, padding=2)
        self.blocks = nn.ModuleList(
            nn.Sequential(*conv(), nn.SiLU(), *conv(), SqueezeExcite(width)) for _ in range(2)
        )
        self.head = nn.Linear(2 * width, CLASSES)

    def forward(self, x):
        x = self.stem(x).relu()
        for block in self.blocks:
            x = functional.max_pool1d((x + block(x)).relu(), 2)
        return self.head(torch.cat([x.mean(2), x.var(2)], 1))


class Headed(nn.Module):
    """A strided convolution, then `body(self, x)` with any further `parts`, then a dense layer."""

    def __init__(self, body, width=6, **parts):
        super().__init__()
        self.stem, self.body, self.head = nn.Conv1d(2, width, 5, 4), body, nn.LazyLinear(CLASSES)
        for name, part in parts.items():
            self.add_module(name, part)
        self(torch.zeros(1, 2, 128))

    def forward(self, x):
        return self.head(self.body(self, self.stem(x)))


def _time_first(x):
    return x.relu().permute(2, 0, 1)


def _attend(own, x):
    y = own.rnn(x.relu().transpose(1, 2))[0]
    return (own.score(y).tanh().softmax(1).transpose(1, 2) @ y).squeeze(1)


def _spatial(own, x):
    x = x.relu()
    return (x * own.gate(torch.cat([x.mean(1, True), x.amax(1, True)], 1)).sigmoid()).mean(2)


def _complex(own, x):
    a, b = x.relu().chunk(2, 1)
    return own.norm(torch.cat([own.re(a) - own.im(b), own.re(b) + own.im(a)], 1)).relu().mean(2)


NETWORKS = {
    "mcldnn": Mcldnn,
    "amplitude_phase_lstm": AmplitudePhaseLstm,
    "se_resnet": SeResNet,
    "two_way_gru": lambda: Headed(
        lambda own, x: own.rnn(_time_first(x))[0].mean(0), rnn=nn.GRU(6, 4, 2, bidirectional=True)
    ),
    "two_way_lstm_last": lambda: Headed(
        lambda own, x: own.rnn(_time_first(x))[0][-1], rnn=nn.LSTM(6, 4, bidirectional=True)
    ),
    "two_way_states": lambda: Headed(
        lambda own, x: own.rnn(_time_first(x))[1].transpose(0, 1).flatten(1),
        rnn=nn.RNN(6, 4, bidirectional=True),
    ),
    "time_attention": lambda: Headed(_attend, rnn=nn.GRU(6, 4, batch_first=True), score=nn.Linear(4, 1)),
    "spatial_attention": lambda: Headed(_spatial, width=10, gate=nn.Conv1d(2, 1, 7, padding=3)),
    "glu": lambda: Headed(lambda _, x: functional.glu(x, 1).amax(2)),
    "standard_deviation": lambda: Headed(lambda _, x: functional.gelu(x).std(2)),
    "activations": lambda: Headed(
        lambda _, x: torch.cat(
            [f(x).mean(2) for f in (functional.hardswish, functional.mish, torch.abs, nn.GELU("tanh"))], 1
        )
    ),
    "complex": lambda: Headed(_complex, re=nn.Conv1d(3, 4, 3), im=nn.Conv1d(3, 4, 3), norm=nn.BatchNorm1d(8)),
}


def module(name):
    torch.manual_seed(0)
    return lively(NETWORKS[name]())


def network(name, **options):
    return exported(module(name), **options)
