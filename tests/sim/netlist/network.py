"""A small network whose core has DSPs, block ROM, block RAM and LUT RAM in every family that has them."""

from functools import cache

from iqflow.hw.plan.solver import Solver
from iqflow.quant.compiler import compile_model
from tests.networks.builder import Net


@cache
def program():
    net = Net(2, 150)
    trunk = net.block(net.quant(net.input, 8, 0.02, signed=True), 4, act_bits=8, bits=8)
    # The dilation makes the line buffer and the FIFO of the skip too deep for LUTs.
    branch = net.conv(trunk, 4, dilation=70, bits=8)
    both = net.quant(
        net.node("Add", net.quant(branch, 8, 0.03), net.quant(trunk, 8, 0.03, signed=True)), 8, 0.06
    )
    return compile_model(net.export(net.dense(both, 4, bits=8))).program


def design(family):
    solver = Solver(program(), family, None)
    return solver.smallest(solver.intervals[-1])
