"""What each component promises, stated at its ports. The solver drives every input, and the reset."""

from itertools import product

import numpy as np
from amaranth import Array, Assert, Cat, Const, Cover, Module, Mux, Signal, unsigned
from amaranth.lib import wiring
from amaranth.lib.wiring import In

from iqflow.hw.rtl import axi_lite
from iqflow.hw.rtl.fifo import CreditFifo
from iqflow.hw.rtl.flow_control import Sequencer, has_credit
from iqflow.hw.rtl.framer import Framer
from iqflow.hw.rtl.width_converter import Downsizer, MultiPositionUpsizer, Upsizer

# No control depends on data, so narrow codes lose nothing.
CODE = unsigned(2)


def past(m, value):
    """`value` one cycle ago, or zero after a reset."""
    before = Signal(value.shape())
    m.d.sync += before.eq(value)
    return before


def ever(m, condition):
    seen = Signal()
    m.d.sync += seen.eq(seen | condition)
    return seen


def counter(m, advance, length):
    count = Signal(range(length))
    with m.If(advance):
        m.d.sync += count.eq(Mux(count == length - 1, 0, count + 1))
    return count


def lookup(values, index):
    return Array(Const(int(value), 8) for value in values)[index]


def implies(m, condition, claim):
    with m.If(condition):
        m.d.comb += Assert(claim)


class FifoBench(wiring.Component):
    """A FIFO, and a writer that counts its credits, against a queue that shifts."""

    wants: In(1)
    word: In(CODE)
    ready: In(1)

    def __init__(self, depth, registered=True):
        self.depth, self.registered = depth, registered
        super().__init__()

    def elaborate(self, platform):
        m, depth = Module(), self.depth
        m.submodules.fifo = fifo = CreditFifo(CODE, depth, registered=self.registered)
        write, read = Signal(), fifo.o.valid & self.ready
        credit = has_credit(m, write, fifo.freed, depth, "credits")
        m.d.comb += [write.eq(self.wants & credit), fifo.i.valid.eq(write), fifo.i.payload.eq(self.word)]
        m.d.comb += fifo.o.ready.eq(self.ready)

        queue, held = [Signal(CODE, name=f"queue{n}") for n in range(depth)], Signal(range(depth + 2))
        m.d.sync += held.eq(held + write - read)
        for place, word in enumerate(queue):
            with m.If(write & (held - read == place)):
                m.d.sync += word.eq(self.word)
            with m.Elif(read):
                m.d.sync += word.eq(queue[(place + 1) % depth])

        implies(m, fifo.o.valid, fifo.o.payload == queue[0])
        stalled = past(m, fifo.o.valid & ~self.ready)
        implies(m, stalled, fifo.o.valid & (fifo.o.payload == past(m, fifo.o.payload)))
        was_full = ever(m, held == depth)
        m.d.comb += [
            Assert(held <= depth),
            Assert(fifo.o.valid == (held > past(m, write))),  # Offered after two cycles, and only once.
            Assert(fifo.freed == past(m, read)),
            Assert(credit == (held + fifo.freed < depth)),  # No credit is lost or made up.
            Cover((held == depth) & stalled & self.wants),
            Cover(was_full & (held == 0)),
            Cover(was_full & write & read),
        ]
        return m


class UpsizerBench(wiring.Component):
    """Every code in the range comes out once, in its place in its word."""

    def __init__(self, spec):
        self.spec = spec
        super().__init__({"valid": In(1), "chunk": In(CODE.width * spec.lanes)})

    def elaborate(self, platform):
        m, spec, lanes = Module(), self.spec, self.spec.lanes
        m.submodules.upsizer = upsizer = Upsizer(spec, CODE, CODE)
        m.d.comb += [upsizer.i.valid.eq(self.valid), upsizer.i.payload.eq(self.chunk)]
        chunks = -(-spec.offered // lanes)
        at = counter(m, self.valid, chunks)

        def late(value):
            return past(m, value) if spec.latency else value

        dues = []
        for first in range(spec.start, spec.stop, spec.width):
            channels = range(first, min(first + spec.width, spec.stop))
            dues.append(late(self.valid & (at == channels[-1] // lanes)))
            for place, channel in enumerate(channels):
                kept, passing = Signal(CODE), self.chunk.word_select(channel % lanes, CODE.width)
                code = Mux(self.valid & (at == channel // lanes), passing, kept)
                m.d.sync += kept.eq(code)
                implies(m, dues[-1], upsizer.o.payload[place] == (kept if spec.latency else code))
        has_wrapped, had_gap = ever(m, self.valid & (at == chunks - 1)), ever(m, ~self.valid & (at != 0))
        m.d.comb += [
            Assert(upsizer.o.valid == Cat(dues).any()),
            Cover(has_wrapped & had_gap & dues[0] & ever(m, dues[-1]) & upsizer.o.payload.as_value().any()),
        ]
        return m


class MultiPositionUpsizerBench(wiring.Component):
    """Every code in the range comes out once, position after position, in whatever order it came."""

    def __init__(self, gathering):
        self.gathering, (lanes, positions) = gathering, gathering.chunk
        super().__init__({"valid": In(1), "chunk": In(CODE.width * lanes * positions)})

    def elaborate(self, platform):
        m, plan = Module(), self.gathering
        (lanes, positions), length, channels = plan.chunk, plan.whole.length, range(plan.start, plan.stop)
        m.submodules.upsizer = upsizer = MultiPositionUpsizer(plan, CODE, CODE)
        m.d.comb += [upsizer.i.valid.eq(self.valid), upsizer.i.payload.eq(self.chunk)]
        per_bundle = -(-plan.whole.channels // lanes)
        at = counter(m, self.valid, -(-length // positions) * per_bundle)

        dues = []
        for first in range(0, length, plan.together):
            held = range(first, min(first + plan.together, length))
            dues.append(past(m, self.valid & (at == (held[-1] // positions + 1) * per_bundle - 1)))
            for place, (position, channel) in enumerate(product(held, channels)):
                kept = Signal(CODE)
                with m.If(self.valid & (at == position // positions * per_bundle + channel // lanes)):
                    m.d.sync += kept.eq(
                        self.chunk.word_select(position % positions * lanes + channel % lanes, CODE.width)
                    )
                implies(m, dues[-1], upsizer.o.payload[place] == kept)
        m.d.comb += [Assert(upsizer.o.valid == Cat(dues).any()), Cover(ever(m, dues[-1]) & dues[0])]
        return m


class DownsizerBench(wiring.Component):
    """Every step gives its codes of the packet, and takes a word just when it needs one."""

    def __init__(self, spec):
        self.spec = spec
        super().__init__({"valid": In(1), "word": In(CODE.width * spec.width), "wants": In(1)})

    def elaborate(self, platform):
        m, spec = Module(), self.spec
        m.submodules.downsizer = downsizer = Downsizer(spec, CODE)
        step = self.wants & downsizer.can_step
        m.d.comb += [
            downsizer.i.valid.eq(self.valid),
            downsizer.i.payload.eq(self.word),
            downsizer.step.eq(step),
        ]

        reach = np.maximum.accumulate((spec.starts + spec.sizes) * (spec.sizes > 0))
        needed = -(-reach // spec.width)
        at, taken = counter(m, step, len(reach)), counter(m, downsizer.i.ready, int(needed[-1]))
        packet = Signal(len(self.word) * int(needed[-1]))
        with m.If(downsizer.i.ready):
            m.d.sync += packet.word_select(taken, len(self.word)).eq(self.word)

        stepped, was_at = past(m, step), past(m, at)
        for index, (start, size) in enumerate(zip(spec.starts.tolist(), spec.sizes.tolist(), strict=True)):
            for lane in range(size):
                code = packet.word_select(start + lane, CODE.width)
                implies(m, stepped & (was_at == index), downsizer.o.payload[lane] == code)
        needs_word = lookup(np.diff(needed, prepend=0), at) != 0
        has_wrapped = ever(m, step & (at == len(reach) - 1))
        m.d.comb += [
            Assert(downsizer.o.valid == stepped),
            Assert(downsizer.i.ready == (step & needs_word)),
            Assert(downsizer.can_step == (self.valid | ~needs_word)),
            Cover(has_wrapped & step & past(m, self.wants & ~step)),
            Cover(step & ~self.valid),
        ]
        return m


class SequencerBench(wiring.Component):
    """A step fires when, and only when, its items are there. They may be words, rows or credits."""

    offered: In(1)
    allowed: In(1)

    def __init__(self, by_job, steps, *, start, most, rest=0, mid_job=None):
        self.by_job, self.steps, self.rest = np.array(by_job), steps, rest
        self.start, self.most, self.mid_job = start, most, mid_job
        super().__init__()

    def elaborate(self, platform):
        m, jobs, mid_job = Module(), len(self.by_job), self.mid_job
        items = Signal(range(self.most + 1), init=self.start)
        income = self.offered & (items < self.most)
        sequencer = Sequencer(m, jobs, self.steps, self.rest)
        sequencer.wait_for(
            income, self.by_job, start=self.start, most=self.most, name="items", mid_job=mid_job
        )
        sequencer.require(self.allowed)
        sequencer.finish()

        fire = sequencer.fire
        step = counter(m, fire, self.steps)
        ends_job = fire & (step == self.steps - 1)
        job, rested = counter(m, ends_job, jobs), Signal(range(self.rest + 1), init=self.rest)
        later = lookup(mid_job.enabled, job) * lookup(mid_job.by_step, step) if mid_job else 0
        need = Mux(step == 0, lookup(self.by_job, job), later)
        m.d.sync += items.eq(items + income - Mux(fire, need, 0))
        m.d.sync += rested.eq(Mux(ends_job, 0, rested + (rested < self.rest)))
        has_wrapped = ever(m, ends_job & (job == jobs - 1))
        m.d.comb += [
            Assert(fire == (self.allowed & (items >= need) & (rested == self.rest))),
            Assert(sequencer.ends_job == ends_job),
            Cover(has_wrapped & fire & past(m, items < need)),
            Cover(has_wrapped & (items == self.most)),
            Cover(fire & income & (need > 1)),
        ]
        return m


class FramerBench(wiring.Component):
    """Each frame goes on with exactly `transfers` words, padded or cut, and never without a credit."""

    tdata: In(32)
    tvalid: In(1)
    tlast: In(1)
    frees: In(1)

    def __init__(self, source, outlet):
        assert outlet.link.upsizer.slots == 1
        self.source, self.outlet = source, outlet
        super().__init__()

    def elaborate(self, platform):
        m, credits, transfers = Module(), self.outlet.credits, self.source.length * self.source.channels // 4
        m.submodules.framer = framer = Framer(self.source, 4, [self.outlet])
        owed, sent, has_ended = Signal(range(credits + 1)), Signal(range(transfers + 1)), Signal()
        m.d.comb += [framer.tdata.eq(self.tdata), framer.tvalid.eq(self.tvalid), framer.tlast.eq(self.tlast)]
        m.d.comb += framer.freed.eq(self.frees & (owed > 0))

        has_room, is_whole, accepts = owed < credits, sent == transfers, self.tvalid & framer.tready
        pads = has_ended & has_room
        sends, ends = pads | accepts & ~is_whole, has_ended | accepts & self.tlast
        m.d.sync += [owed.eq(owed + sends - framer.freed), sent.eq(sent + sends), has_ended.eq(ends)]
        with m.If(ends & (sent + sends == transfers)):
            m.d.sync += [sent.eq(0), has_ended.eq(0)]

        silence = Const(self.source.silence, 8).replicate(4)
        implies(m, framer.o.valid, framer.o.payload.as_value() == past(m, Mux(pads, silence, self.tdata)))
        m.d.comb += [
            Assert(framer.o.valid == past(m, sends)),
            Assert(framer.tready == (is_whole | has_room & ~has_ended)),
            Cover(has_ended & ~has_room & self.tvalid),
            Cover(is_whole & accepts & ~has_room),
            Cover(ever(m, pads) & ever(m, is_whole) & accepts & self.tlast & (sent == transfers - 1)),
        ]
        return m


class AxiLiteBench(wiring.Component):
    """The subordinate between any manager that keeps the protocol, and registers that answer at will."""

    offers: In(3)  # On the channels AW, W and AR.
    word: In(CODE)
    bready: In(1)
    rready: In(1)
    answers: In(1)
    refused: In(1)

    def elaborate(self, platform):
        m = Module()
        m.submodules.dut = dut = axi_lite.AxiLiteSubordinate(2)
        bus = {name: getattr(dut, f"s_axil_{name}") for name in axi_lite.axi_lite(2)}
        m.d.comb += [bus["bready"].eq(self.bready), bus["rready"].eq(self.rready), bus["wstrb"].eq(-1)]
        moves = {name: bus[f"{name}valid"] & bus[f"{name}ready"] for name in ("aw", "w", "b", "ar", "r")}
        taken, is_open = {}, {}
        channels = ("aw", "awaddr", "b"), ("w", "wdata", "b"), ("ar", "araddr", "r")
        for offers, (name, payload, response) in zip(self.offers, channels, strict=True):
            with m.If(~bus[f"{name}valid"] | moves[name]):
                m.d.sync += [bus[f"{name}valid"].eq(offers), bus[payload].eq(self.word)]
            taken[name], is_open[name] = Signal(CODE, name=f"taken_{name}"), Signal(name=f"open_{name}")
            with m.If(moves[name]):
                m.d.sync += [taken[name].eq(bus[payload]), is_open[name].eq(1)]
            with m.Elif(moves[response]):
                m.d.sync += is_open[name].eq(0)
            implies(m, moves[name], ~is_open[name])
            implies(m, bus[f"{response}valid"], is_open[name])  # One response to each request, and after it.
        for name, payload in ("b", bus["bresp"]), ("r", Cat(bus["rresp"], bus["rdata"][:2])):
            implies(
                m,
                past(m, bus[f"{name}valid"] & ~moves[name]),
                bus[f"{name}valid"] & (payload == past(m, payload)),
            )

        is_asked, was_refused = Signal(), Signal()
        m.d.comb += [dut.written.eq(is_asked & self.answers), dut.refused.eq(self.refused)]
        m.d.sync += is_asked.eq(dut.write | is_asked & ~dut.written)
        with m.If(dut.written):
            m.d.sync += was_refused.eq(self.refused)
        m.d.comb += Assert(dut.write == (moves["aw"] & moves["w"]))
        implies(m, is_asked, (dut.address == taken["aw"]) & (dut.data == taken["w"]) & dut.is_whole)
        implies(m, bus["bvalid"], ~is_asked & (bus["bresp"] == was_refused * axi_lite.SLVERR))
        implies(m, past(m, dut.written), bus["bvalid"])

        # The register that is read holds its own address, and the last cannot be read.
        late = past(m, past(m, dut.read_address))
        m.d.comb += [dut.read_data.eq(late), dut.unreadable.eq(late == 3)]
        implies(
            m,
            bus["rvalid"],
            (bus["rdata"] == taken["ar"]) & (bus["rresp"] == (taken["ar"] == 3) * axi_lite.SLVERR),
        )
        implies(m, past(m, past(m, past(m, moves["ar"]))), bus["rvalid"])
        # A request that nothing is ahead of is taken in the next cycle.
        implies(m, past(m, bus["arvalid"] & ~moves["ar"] & ~is_open["ar"]), moves["ar"])
        implies(m, past(m, bus["awvalid"] & bus["wvalid"] & ~moves["aw"] & ~is_open["aw"]), moves["aw"])
        m.d.comb += Cover(
            moves["b"] & moves["r"] & bus["awvalid"] & past(m, bus["bvalid"]) & (bus["rdata"] == 2)
        )
        return m
