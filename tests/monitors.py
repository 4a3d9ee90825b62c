"""A classifier and a monitor that are small enough to simulate in every test run."""

from functools import cache

import numpy as np

from iqflow.quant.monitor.spec import BLOCK
from tests.networks.builder import Net


@cache
def small_classifier(length=32, seed=0, scale=1 / 32):
    net = Net(2, length, seed=seed)
    x = net.pool(net.block(net.quant(net.input, 8, scale, signed=True), 2, act_bits=8, bits=8), length // 2)
    return net.export(net.dense(x, 3, bits=8), classes='["BPSK", "2FSK", "=OFDM"]', input_rms="1.0")


def band(blocks, *bursts):
    """Returns noise, and a flat signal 25 dB above it for each (centre, width, first block, blocks)."""
    rng = np.random.default_rng(0)
    samples = rng.normal(size=2 * blocks * BLOCK).view(complex)
    for centre, width, start, count in bursts:
        is_inside = np.abs(np.fft.fftfreq(count * BLOCK) - centre) < width / 2
        spectrum = np.fft.fft(rng.normal(size=2 * count * BLOCK).view(complex)) * is_inside
        samples[start * BLOCK : (start + count) * BLOCK] += 10 ** (25 / 20) * np.fft.ifft(spectrum)
    return 16 * np.rint(10 * samples.view(float).reshape(-1, 2)).astype(np.int16)
