"""cocotb tests of the bare core through cocotbext-axi, which shares nothing with our own harness."""

import itertools
import os

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, with_timeout
from cocotbext.axi import AxiStreamBus, AxiStreamFrame, AxiStreamSink, AxiStreamSource

CASE = dict(np.load(os.environ["IQFLOW_CASE"])) if "IQFLOW_CASE" in os.environ else {}


async def start(dut, paused=0.0):
    Clock(dut.clk, 10, "ns", impl="gpi").start()
    source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), dut.clk, dut.rst)
    sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), dut.clk, dut.rst, byte_lanes=1)
    rng = np.random.default_rng(0)
    for side in source, sink:
        side.log.setLevel("ERROR")
        side.set_pause_generator(rng.random() < paused for _ in itertools.count())
    await reset(dut)
    return source, sink


async def reset(dut):
    dut.rst.value = 1
    await ClockCycles(dut.clk, 4)
    dut.rst.value = 0


def frame(codes):
    return AxiStreamFrame(codes.astype(np.uint8).tobytes())


async def expect(dut, sink, all_logits):
    for logits in all_logits:
        got = await with_timeout(sink.recv(compact=False), 200, "us")
        assert np.array(got.tdata, np.uint32).view(np.int32).tolist() == logits.tolist()
        assert got.tuser[-1] == logits.argmax()
    await ClockCycles(dut.clk, 300)
    assert sink.empty()


@cocotb.test()
@cocotb.parametrize(paused=[0, 0.6])
async def frames_back_to_back(dut, paused):
    source, sink = await start(dut, paused)
    for codes in CASE["codes"]:
        source.send_nowait(frame(codes))
    await expect(dut, sink, CASE["logits"])


@cocotb.test()
@cocotb.parametrize(paused=[0, 0.6])
async def early_and_late_tlast(dut, paused):
    source, sink = await start(dut, paused)
    first, second, third = (codes.ravel() for codes in CASE["codes"][:3])
    for codes in first[:4], first[:20], second, np.concatenate([third, first, first[:7]]), second:
        source.send_nowait(frame(codes))
    await expect(dut, sink, [*CASE["padded_logits"], *CASE["logits"][[1, 2, 1]]])


@cocotb.test()
async def reset_at_any_cycle(dut):
    source, sink = await start(dut)
    for cycles in range(1, int(CASE["cycles"])):
        source.send_nowait(frame(CASE["codes"][0]))
        await ClockCycles(dut.clk, cycles)
        await reset(dut)
        source.clear()
        sink.clear()
        source.send_nowait(frame(CASE["codes"][1]))
        got = await with_timeout(sink.recv(), 200, "us")
        assert np.array(got.tdata, np.uint32).view(np.int32).tolist() == CASE["logits"][1].tolist(), cycles
    await expect(dut, sink, [])
