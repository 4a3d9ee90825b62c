"""A loadable core's components on their own, with the contents that they start with."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from amaranth.sim import Simulator

from iqflow.hw.family import ECP5, ICE40
from iqflow.hw.plan.pipeline.links import DownsizerSpec
from iqflow.hw.plan.pipeline.loadable import (
    LoadedAddUnit,
    LoadedAffineUnit,
    LoadedScaleUnit,
    LoadedSearchUnit,
    LoadedTableUnit,
)
from iqflow.hw.plan.pipeline.side_input import SideInput
from iqflow.hw.plan.weight_memory import WeightMemory
from iqflow.hw.registers import ADDRESSES, MAGIC, PEAK_MARGIN
from iqflow.hw.rtl.axi_lite import OKAY, SLVERR, AxiLiteSubordinate
from iqflow.hw.rtl.loaded_gains import LoadedAdder, LoadedAffine, LoadedScaler
from iqflow.hw.rtl.loaded_tables import LoadedSearch, LoadedTable
from iqflow.hw.rtl.memory import WeightRom
from iqflow.hw.rtl.register_core import RegisterCore
from iqflow.hw.rtl.register_file import RegisterFile
from iqflow.hw.rtl.weight_ram import WeightRam
from iqflow.quant.capacity import SIGNS, Capacity, Method
from iqflow.quant.codes import Codes
from iqflow.quant.lowering.curves import Line, RoundToInteger
from iqflow.quant.lowering.thresholds import find_thresholds
from iqflow.quant.ops import Add, Affine, Source, Table
from iqflow.quant.rounding import Rounding
from tests.hw.rtl.layers import check_datapath, golden, small_design

CODES = Codes.uniform(400, 4, -200, 199)
EVERY = np.tile(np.arange(-200, 200)[None, :, None], (1, 1, 4))


def run(component, bench):
    simulator = Simulator(component)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()


def requantizer(slopes, method, low=-32):
    curves = [
        (Line(Fraction(slope), Fraction(n, 4)), RoundToInteger(Rounding.HALF_EVEN))
        for n, slope in enumerate(slopes)
    ]
    op = find_thresholds(curves, CODES, low, low + 63)
    return replace(op, capacity=Capacity(low, low + 63, method=method), reach=((-200, 199),) * 4)


@pytest.mark.parametrize(
    ("method", "slopes"),
    [
        (Method.MULTIPLY, [1 / 8, Fraction(1, 6), -0.1234567, 0]),
        (Method.MULTIPLY, [3.3, 100, 1e-3, -1 / 2]),
        (Method.SHIFT, [1 / 2, 4, 2**-7, 0]),
    ],
)
@pytest.mark.parametrize("low", [-32, 0])
def test_the_scaler_and_the_search_on_every_input(method, slopes, low):
    op = requantizer(slopes, method, low)
    check_datapath(LoadedScaler(LoadedScaleUnit(CODES, op.stream(CODES), 2, op, ECP5)), op, EVERY, idle=0.2)
    check_datapath(LoadedSearch(LoadedSearchUnit(CODES, op.stream(CODES), 2, op), ECP5), op, EVERY, idle=0.2)


@pytest.mark.parametrize(
    "op",
    [
        Affine(np.array([1, -1, -1, 1]), np.zeros(4, np.int64), capacity=SIGNS),
        Affine(
            np.array([3, -(1 << 27), 0, 77]),
            np.arange(4) << 20,
            shift=5,
            capacity=Capacity.of_logits(Method.MULTIPLY),
        ),
    ],
)
def test_gains_and_offsets(op):
    check_datapath(LoadedAffine(LoadedAffineUnit(CODES, op.stream(CODES), 2, op, ECP5)), op, EVERY, idle=0.2)


@pytest.mark.parametrize("rows", [1, 4])
def test_a_table(rows):
    op = Table(
        np.random.default_rng(0).integers(-8, 8, (rows, 400)),
        -200,
        capacity=Capacity(-8, 7, shared=rows == 1),
    )
    check_datapath(LoadedTable(LoadedTableUnit(CODES, op.stream(CODES), 2, op), ICE40), op, EVERY, idle=0.2)


def test_the_adder():
    gains = np.array([1, -3, 5, 0]), np.array([7, 2, -9, 1])
    op = Add(Source(0, 0, 4), *gains, capacity=Capacity.of_gains(*gains))
    unit = LoadedAddUnit(CODES, op.stream(CODES, CODES), 4, op, SideInput(CODES, CODES, 4, 1), ECP5)
    adder, sums = LoadedAdder(unit, DownsizerSpec(4, 4, np.zeros(1, np.int64), np.full(1, 4))), []

    async def bench(ctx):
        ctx.set(adder.other.valid, 1)
        ctx.set(adder.i.valid, 1)
        for ours, theirs in zip(EVERY[0].tolist(), EVERY[0, ::-1].tolist(), strict=True):
            ctx.set(adder.i.payload, ours)
            ctx.set(adder.other.payload, theirs)
            sums.extend([list(ctx.get(adder.o.payload))] * ctx.get(adder.o.valid))
            await ctx.tick()

    run(adder, bench)
    assert sums == golden(op, EVERY, EVERY[:, ::-1].copy())[0, : -unit.latency].tolist()


@pytest.mark.parametrize("depth", [1, 5, 200])
def test_a_ram_starts_as_the_rom_does_and_is_written_a_column_at_a_time(depth):
    fields = np.random.default_rng(0).integers(-512, 512, (depth, 4))
    ram, rom = (
        WeightRam(WeightMemory("weights", depth, 40, lambda: (fields, [10])), ECP5),
        WeightRom(fields, np.array([10]), ECP5),
    )
    last, rows = sum(int(value) % 1024 << 10 * n for n, value in enumerate(fields[-1])), []

    def reader(memory):
        async def bench(ctx):
            ctx.set(memory.address, depth - 1)
            await ctx.tick().repeat(2)
            rows.append(ctx.get(memory.row))
            if memory is ram:
                ctx.set(ram.load, {"data": 0xAB, "row": depth - 1, "write": 0b10})
                await ctx.tick().repeat(3)
                rows.append(ctx.get(ram.row))

        return bench

    for memory in rom, ram:
        run(memory, reader(memory))
    assert rows == [last, last, 0xAB << 32 | last % 2**32]


async def access(ctx, bus, address, value=None):
    """Returns the response to a write, or that to a read with its data."""
    channels = (
        {"araddr": address, "arvalid": 1}
        if value is None
        else {"awaddr": address, "awvalid": 1, "wdata": value, "wvalid": 1}
    )
    for name, level in (channels | {"wstrb": 15, "bready": 1, "rready": 1}).items():
        ctx.set(getattr(bus, f"s_axil_{name}"), level)
    await ctx.tick().until(bus.s_axil_awready | bus.s_axil_arready)
    for name in channels:
        ctx.set(getattr(bus, f"s_axil_{name}"), 0)
    if value is None:
        return await ctx.tick().sample(bus.s_axil_rresp, bus.s_axil_rdata).until(bus.s_axil_rvalid)
    return await ctx.tick().sample(bus.s_axil_bresp).until(bus.s_axil_bvalid)


def test_a_monitors_settings_keep_only_their_fields():
    registers = RegisterFile(replace(small_design(), registers=True), "0123456789abcdef", is_monitor=True)

    async def bench(ctx):
        assert await access(ctx, registers, ADDRESSES["threshold"]) == (OKAY, PEAK_MARGIN)
        assert await access(ctx, registers, ADDRESSES["ignore3"], 2**32 - 1) == (OKAY,)
        assert await access(ctx, registers, ADDRESSES["ignore3"]) == (OKAY, 0x83FF03FF)
        assert await access(ctx, registers, ADDRESSES["features"]) == (OKAY, 0x102)
        assert (ctx.get(registers.ignore3), ctx.get(registers.ignore2)) == (0x83FF03FF, 0)

    run(registers, bench)


def test_a_core_with_fixed_weights_names_its_model_and_refuses_a_load():
    core = RegisterCore(replace(small_design(), registers=True), "0123456789abcdef")

    async def bench(ctx):
        assert await access(ctx, core, ADDRESSES["id"]) == (OKAY, MAGIC)
        for name in "model_hash_low", "load_begin":
            assert await access(ctx, core, ADDRESSES[name], 0) == (SLVERR,)
        assert await access(ctx, core, ADDRESSES["model_hash_low"]) == (OKAY, 0x89ABCDEF)

    run(core, bench)


def test_the_subordinate_waits_for_its_registers():
    bus = AxiLiteSubordinate(8)

    async def bench(ctx):
        for name, level in {"awaddr": 12, "awvalid": 1, "wdata": 7, "wvalid": 1}.items():
            ctx.set(getattr(bus, f"s_axil_{name}"), level)
        await ctx.tick().repeat(9)
        assert [ctx.get(wire) for wire in (bus.address, bus.data, bus.is_whole, bus.s_axil_bvalid)] == [
            12,
            7,
            0,
            0,
        ]

    run(bus, bench)
