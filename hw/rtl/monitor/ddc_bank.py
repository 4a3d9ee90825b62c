"""The monitor's tuning path, from the tracker's orders to the classifier's frames."""

from fractions import Fraction

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from iqflow.hw.family import Family
from iqflow.hw.plan.monitor.ddc import ddc_groups, filter_lanes, queue_words
from iqflow.hw.rtl.monitor import streams
from iqflow.hw.rtl.monitor.agc import FrameAgc
from iqflow.hw.rtl.monitor.channel_filter import ChannelFilter
from iqflow.hw.rtl.monitor.ddc import SharedDdc
from iqflow.hw.rtl.monitor.interleaving import any_of, select_one_hot
from iqflow.hw.rtl.pipeline import delay_pulse, register
from iqflow.hw.rtl.sequence import count_up
from iqflow.quant.monitor import spec
from iqflow.quant.monitor.spec import MonitorSpec


class DdcBank(wiring.Component):
    """All of a monitor's down-converters, with the channel filter and the AGC that they share.

    - `orders` takes one word for each block, up to a block ahead. It acts with the block's first sample.
      No word both reads and starts the same down-converter.
    - `samples` takes the blocks. A block waits if it reads while the filter is busy, or if it starts the
      down-converter that is being read. It never has to, as long as `frames` takes a frame in every slot.
    - `frames` and `levels` give a frame and its level for each read, as `FrameAgc` does.

    Throughput: one sample in ⌊1 ÷ `rate`⌋ cycles, with no pause between blocks. The filter needs less than a
    block's time for a frame. Latency: see `ddc_bank_plan`.
    """

    def __init__(
        self, monitor: MonitorSpec, rate: Fraction, family: Family, *, loadable: bool = False
    ) -> None:
        self._monitor, self._spacing, self._groups = monitor, int(1 / rate), ddc_groups(monitor, rate)
        self.ddcs = [SharedDdc(monitor, family, len(group)) for group in self._groups]
        self.channel_filter = ChannelFilter(monitor, family, filter_lanes(monitor, rate, family))
        self.agc = FrameAgc(monitor, family, queue_words(monitor, rate, family), loadable=loadable)
        super().__init__(
            {
                "orders": In(stream.Signature(streams.orders(monitor))),
                "samples": In(stream.Signature(streams.iq(spec.SAMPLE_BITS))),
                "frames": Out(stream.Signature(streams.WORD)),
                "levels": Out(stream.Signature(streams.FRAME_LEVEL_BITS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, signals = Module(), self._monitor.signals
        m.submodules.channel_filter, m.submodules.agc = fir, agc = self.channel_filter, self.agc
        orders = Signal.like(self.orders.payload, name="held_orders", reset_less=True)
        has_orders, may_begin, reading, start = Signal(), Signal(), Signal(signals), Signal(signals)
        takes, begins = self._pace(m, may_begin)
        has_begun = delay_pulse(m, begins, 1, "has_begun")
        clashes = (orders.read.any() & reading.any()) | (orders.start & reading).any()
        m.d.comb += self.orders.ready.eq(~has_orders)
        m.d.sync += [
            has_orders.eq(Mux(has_orders, ~has_begun, self.orders.valid)),
            may_begin.eq(has_orders & ~clashes),
            start.eq(Mux(begins, orders.start, 0)),
            reading.eq(Mux(fir.done, 0, reading) | Mux(has_begun, orders.read, 0)),
        ]
        with m.If(~has_orders):
            m.d.sync += orders.eq(self.orders.payload)

        valid, sample = (
            delay_pulse(m, takes, 1, "valid"),
            register(m, self.samples.payload.as_value(), "sample"),
        )
        for index, (ddc, group) in enumerate(zip(self.ddcs, self._groups, strict=True)):
            m.submodules[f"ddc_{index}"] = ddc
            m.d.comb += [
                ddc.i.valid.eq(valid),
                ddc.i.payload.eq(sample),
                ddc.start.eq(start[group.start : group.stop]),
                ddc.tunings.eq(orders.tunings[group.start : group.stop]),
                ddc.read_channel.eq(reading[group.start : group.stop]),
                ddc.read_address.eq(fir.read_address),
            ]

        # The filter waits until the last samples of the block before are in the buffer.
        reads = delay_pulse(m, has_begun & orders.read.any(), self.ddcs[0].latency, "reads")
        tuning = select_one_hot(reading, [each.as_value() for ddc in self.ddcs for each in ddc.tuned])
        m.d.comb += [
            fir.tunings.valid.eq(reads),
            fir.tunings.payload.eq(register(m, tuning, "tuning")),
            fir.read_data.eq(register(m, any_of([ddc.read_data.as_value() for ddc in self.ddcs]), "word")),
            fir.freed.eq(agc.freed),
        ]
        wiring.connect(m, fir.o, agc.i)
        wiring.connect(m, agc.o, wiring.flipped(self.frames))
        wiring.connect(m, agc.levels, wiring.flipped(self.levels))
        return m

    def _pace(self, m: Module, may_begin: Value) -> tuple[Value, Value]:
        """Drives `samples.ready`. Returns the pulses of a sample that is taken, and of a block's first."""
        is_rested, is_between = Signal(init=1), Signal(init=1)
        m.d.comb += self.samples.ready.eq(is_rested & (may_begin | ~is_between))
        takes = self.samples.valid & self.samples.ready
        index = count_up(m, takes, spec.BLOCK, "index")
        with m.If(takes):
            m.d.sync += is_between.eq(index == spec.BLOCK - 1)
        if self._spacing > 1:
            rest = Signal(range(self._spacing), reset_less=True)
            m.d.sync += rest.eq(Mux(is_rested, self._spacing - 2, rest - 1))
            m.d.sync += is_rested.eq(Mux(is_rested, ~takes, rest == 0))
        return takes, takes & is_between
