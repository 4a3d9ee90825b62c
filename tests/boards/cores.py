"""A small network, built for a board."""

import iqflow
from tests.networks.builder import Net

CLASSES = ("a", "b", "c")


def small_model(length=32, seed=0):
    net = Net(2, length, seed=seed)
    x = net.block(net.quant(net.input, 8, 1 / 32), 2, 3, stride=2)
    return net.export(net.dense(x, len(CLASSES), bias=None), input_rms="1")


def build_small(folder, board, *, length=32, seed=0, rate="1/8", **options):
    folder.mkdir(exist_ok=True)
    (folder / "small.onnx").write_bytes(small_model(length, seed))
    iqflow.build(folder / "small.onnx", folder, board=board, rate=rate, classes=CLASSES, **options)
    return folder
