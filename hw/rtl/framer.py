"""This module holds the core's input port."""

from collections.abc import Sequence

import numpy as np
from amaranth import Const, Module, Mux, Shape, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from iqflow.hw.plan.pipeline.design import Queue
from iqflow.hw.plan.pipeline.schedule import needs_saturation, transfers_per_frame
from iqflow.hw.rtl.flow_control import Sequencer
from iqflow.hw.rtl.pipeline import chunks, delay_pulse, pack, register, shape_of, unpack
from iqflow.quant.program import InputFormat


class Framer(wiring.Component):
    """The framer passes on frames of exactly the right length, so that the stages behind it only count.

    A frame whose `tlast` comes early is padded with silence, and one whose `tlast` comes late is cut. Codes
    outside the input quantizer's range saturate.

    Ports:
        `tdata`, `tvalid`, `tready`, `tlast`: AXI4-Stream in. `tready` depends on registers alone.
        `o`: a chunk with the codes of each transfer.
        `freed`: a bit for each of `outlets`, which returns a credit of that FIFO.
        `begins`: if it `tells_beginnings`, pulses a cycle after each frame's first transfer.

    Throughput: one transfer per cycle. Latency: one cycle, and one more if codes can saturate.
    """

    def __init__(
        self,
        source: InputFormat,
        input_bytes: int,
        outlets: Sequence[Queue],
        *,
        tells_beginnings: bool = False,
    ) -> None:
        self._source, self._bytes, self._outlets = source, input_bytes, outlets
        super().__init__(
            {
                "tdata": In(8 * input_bytes),
                "tvalid": In(1),
                "tready": Out(1),
                "tlast": In(1),
                "o": Out(chunks(shape_of(source.codes), input_bytes // source.code_bytes)),
                "freed": In(len(outlets)),
                **({"begins": Out(1)} if tells_beginnings else {}),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, source = Module(), self._source
        transfers = transfers_per_frame(source, self._bytes)
        sequencer = Sequencer(m, jobs=transfers, steps=1)
        for index, outlet in enumerate(self._outlets):
            begun, depth = outlet.words_begun, outlet.credits
            sequencer.wait_for(self.freed[index], begun, start=depth, most=depth, name=f"credits{index}")

        padding, cutting, ends_frame = Signal(), Signal(), sequencer.job.last
        m.d.comb += self.tready.eq(cutting | sequencer.can_fire & ~padding)
        sequencer.require(padding | self.tvalid & ~cutting)
        sequencer.finish()
        with m.If(sequencer.fire):
            has_ended = padding | self.tlast
            m.d.sync += [padding.eq(has_ended & ~ends_frame), cutting.eq(ends_frame & ~has_ended)]
        with m.Elif(self.tvalid & self.tlast):
            m.d.sync += cutting.eq(0)

        if "begins" in self.signature.members:
            m.d.sync += self.begins.eq(
                sequencer.fire & sequencer.job.output(np.arange(transfers) == 0, "first")
            )

        field = Shape(8 * source.code_bytes, source.signed)
        silence = Const(source.silence, field).replicate(self._bytes // source.code_bytes)
        codes = unpack(register(m, Mux(padding, silence, self.tdata), "word"), field)
        if needs_saturation(source):
            codes = [register(m, self._saturate(code), "code") for code in codes]
        m.d.comb += self.o.payload.eq(pack(codes, shape_of(source.codes)))
        m.d.comb += self.o.valid.eq(delay_pulse(m, sequencer.fire, 1 + needs_saturation(source), "valid"))
        return m

    def _saturate(self, code: Value) -> Value:
        low, high = self._source.low, self._source.high
        if self._source.bipolar:
            return Mux(code[-1], -1, 1)
        if low == ~high and not high & (high + 1):
            upper = code[high.bit_length() :]
            return Mux(upper.all() | ~upper.any(), code, Mux(code[-1], low, high))
        return Mux(code < low, low, Mux(code > high, high, code))
