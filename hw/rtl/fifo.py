"""This module holds the FIFO between stages."""

from amaranth import Module, Shape, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from iqflow.hw.family import PORTABLE, Family
from iqflow.hw.rtl.flow_control import credit_counter, minus
from iqflow.hw.rtl.memory import ram
from iqflow.hw.rtl.pipeline import delay_pulse
from iqflow.hw.rtl.sequence import count_up


class CreditFifo(wiring.Component):
    """This is a FIFO with credit-based flow control, so that no `ready` has to reach into a datapath.

    Ports:
        `i`: words in. The writer starts with `depth` credits and spends one on each word.
        `o`: words out, first word fall-through, with a valid/ready handshake.
        `freed`: returns one credit, one cycle after a word has left.

    Unless `registered`, a FIFO in LUT RAM has no output register, for a reader that has its own. A wide
    word then has no enable, which would have to cross the chip in the cycle in which it is decided.

    Throughput: one word per cycle. Latency: two cycles.
    """

    def __init__(
        self, shape: Shape, depth: int, family: Family = PORTABLE, *, registered: bool = True
    ) -> None:
        if depth < 2:
            raise ValueError(f"a FIFO needs a depth of 2 or more, not {depth}")
        self._depth, self._family, self._registered = depth, family, registered
        super().__init__(
            {
                "i": In(stream.Signature(shape, always_ready=True)),
                "o": Out(stream.Signature(shape)),
                "freed": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.words = words = ram(len(Value.cast(self.i.payload)), self._depth, self._family)
        write, read = words.write_port(), words.read_port(domain="sync" if self._registered else "comb")
        reads, leaves = Signal(), self.o.valid & self.o.ready
        arrives = delay_pulse(m, self.i.valid, int(not self._registered), "written")
        any_stored = credit_counter(
            m, start=-1, limit=self._depth, change=minus(reads), increment=arrives, name="stored"
        )
        m.d.comb += [
            write.en.eq(self.i.valid),
            write.addr.eq(count_up(m, write.en, self._depth, "write_at")),
            write.data.eq(self.i.payload),
            read.addr.eq(count_up(m, reads, self._depth, "read_at")),
            self.o.payload.eq(read.data),
        ]
        m.d.sync += self.freed.eq(leaves)
        if self._registered:
            may_move = self.o.ready | ~self.o.valid
            m.d.comb += [reads.eq(any_stored & may_move), read.en.eq(reads)]
            m.d.sync += self.o.valid.eq(any_stored | ~may_move)
        else:
            m.d.comb += [reads.eq(leaves), self.o.valid.eq(any_stored)]
        return m
