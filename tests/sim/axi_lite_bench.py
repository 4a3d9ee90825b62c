"""cocotb tests of a loadable core's registers through cocotbext-axi. Each leaves the first model loaded."""

import itertools

import cocotb
import numpy as np
from cocotb.triggers import ClockCycles, with_timeout
from cocotbext.axi import AxiLiteBus, AxiLiteMaster, AxiResp

from iqflow.hw.registers import ADDRESSES
from tests.sim import axi_bench
from tests.sim.axi_bench import CASE, expect, frame, reset


async def start(dut, paused=0.0):
    bus = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axil"), dut.clk, dut.rst)
    rng, writing, reading = np.random.default_rng(1), bus.write_if, bus.read_if
    for channel in (
        writing.aw_channel,
        writing.w_channel,
        writing.b_channel,
        reading.ar_channel,
        reading.r_channel,
    ):
        channel.set_pause_generator(rng.random() < paused for _ in itertools.count())
    for side in writing, reading:
        side.log.setLevel("ERROR")
    return bus, *await axi_bench.start(dut, paused)


async def write(bus, address, value):
    return (await with_timeout(bus.write(int(address), int(value).to_bytes(4, "little")), 10, "us")).resp


async def read(bus, name):
    return await with_timeout(bus.read_dword(ADDRESSES[name]), 10, "us")


async def load(bus, writes):
    assert {await write(bus, *each) for each in writes} == {AxiResp.OKAY}


async def expect_model(dut, source, sink, number):
    for codes in CASE["codes"]:
        source.send_nowait(frame(codes))
    await expect(dut, sink, CASE["logits"][number])


@cocotb.test()
async def registers(dut):
    bus, source, sink = await start(dut, 0.5)
    await expect_model(dut, source, sink, 0)
    names = "id", "features", "model_hash_high", "frames_done", "frames_dropped", "status", "layout"
    assert [await read(bus, name) for name in names] == [
        0x4951464C,
        0x101,
        0x12121212,
        4,
        0,
        0,
        CASE["writes"][0, 0, 1],
    ]
    for address in ADDRESSES["load_end"], ADDRESSES["threshold"], 0x1000:
        assert (await bus.read(address, 4)).resp == AxiResp.SLVERR
    for address in ADDRESSES["id"], ADDRESSES["model_hash_high"], ADDRESSES["load_begin"], 0x1000:
        assert await write(bus, address, 0x7F7F7F7F) == AxiResp.SLVERR
    await expect_model(dut, source, sink, 0)


@cocotb.test()
@cocotb.parametrize(paused=[0, 0.5])
async def loads_under_a_stream_of_frames(dut, paused):
    """Each result is one model's, in order, and every other frame is counted as dropped."""
    bus, source, sink = await start(dut, paused)
    source.queue_occupancy_limit_frames, sent, turns = 1, [], [0]

    async def stream():
        for index in itertools.cycle(range(len(CASE["codes"]))):
            await source.send(frame(CASE["codes"][index]))
            sent.append(index)
            if len(turns) == 4:
                return

    streaming = cocotb.start_soon(stream())
    for model in 1, 0:
        await ClockCycles(dut.clk, 900 + 7 * model)
        await load(bus, CASE["writes"][model])
        turns.append(model)
    await ClockCycles(dut.clk, 900)
    turns.append(None)
    await streaming
    await ClockCycles(dut.clk, 2500)
    results = [np.array(sink.recv_nowait().tdata, np.uint32).view(np.int32) for _ in range(sink.count())]
    models = [np.argwhere((CASE["logits"] == row).all(axis=2))[0, 0] for row in results]
    assert [model for model, _ in itertools.groupby(models)] == [0, 1, 0]
    done, dropped = await read(bus, "frames_done"), await read(bus, "frames_dropped")
    assert (done, done + dropped, dropped > 2) == (len(results), len(sent), True)


@cocotb.test()
async def half_a_load_gives_no_results_even_after_a_reset(dut):
    bus, source, sink = await start(dut)
    writes = CASE["writes"][1]
    await load(bus, writes[: len(writes) // 2])
    await reset(dut)
    assert await write(bus, *writes[-1]) == AxiResp.SLVERR
    assert (await bus.write(int(writes[1, 0]), b"\0")).resp == AxiResp.SLVERR
    source.send_nowait(frame(CASE["codes"][0]))
    await ClockCycles(dut.clk, 1000)
    assert (sink.empty(), await read(bus, "status"), await read(bus, "frames_dropped")) == (True, 1, 1)
    await load(bus, writes)
    await expect_model(dut, source, sink, 1)
    await reset(dut)
    assert await read(bus, "model_hash_low") == 0x34343434
    await load(bus, CASE["writes"][0])


@cocotb.test()
async def a_load_waits_for_neither_stream(dut):
    """The output is stalled in the middle of a frame, which stays whole, and the next frames are dropped."""
    bus, source, sink = await start(dut)
    sink.set_pause_generator(None)
    source.send_nowait(frame(CASE["codes"][0]))
    await dut.m_axis_tvalid.rising_edge
    sink.pause = True
    source.send_nowait(frame(CASE["codes"][1]))
    await ClockCycles(dut.clk, 5)
    await load(bus, CASE["writes"][1])
    source.send_nowait(frame(CASE["codes"][2]))
    sink.pause = False
    await expect(dut, sink, [CASE["logits"][0, 0], CASE["logits"][1, 2]])
    await load(bus, CASE["writes"][0])
