"""The bridge from the serial link to a core's AXI4-Lite port."""

from amaranth import Cat, Const, DomainRenamer, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from iqflow.boards.protocol import HEADER_BYTES, MOST_WRITES
from iqflow.hw.family import Family
from iqflow.hw.rtl.axi_lite import axi_lite_ports
from iqflow.hw.rtl.memory import ram

_OTHER_WORDS = 2  # The address, and the CRC.
MOST_PAYLOAD_BYTES = 4 * (MOST_WRITES + 1)

# As a link sees it. The link shows each packet's bytes, and then may `serve` the packet until it is `done`.
BRIDGE = wiring.Signature(
    {
        "begins": Out(1),
        "byte": Out(8),
        "valid": Out(1),
        "is_whole": In(1),  # Whether the bytes have the length of a request for registers.
        "serve": Out(1),
        "done": In(1),
        "forget": Out(1),  # Another request has come, so the next is no repeat.
        "reply": In(40),  # The fields of a `RegisterReply`.
    }
)


class RegisterBridge(wiring.Component):
    """Serves a request for registers: it keeps the payload on the link's clock, and plays it on the core's.

    A request with the tag of the one before is a repeat, and gets the same reply with no access.

    Ports:
        `link`: on the clock of the domain `link`.
        `s_axil_…`: for the core's ports of those names, on `sync`.

    Throughput: a word in about twenty cycles of the slower clock. Latency: that for each word.
    """

    def __init__(self, address_bits: int, family: Family) -> None:
        self._family = family
        manager = {name: member.flip() for name, member in axi_lite_ports(address_bits).items()}
        super().__init__({"link": In(BRIDGE), **manager})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        wanted, is_read, answered, has_failed = Signal(), Signal(), Signal(), Signal(reset_less=True)
        asked, was_asked, seen = Signal(), Signal(), Signal()
        m.submodules.asking = FFSynchronizer(wanted, asked)
        m.submodules.answering = FFSynchronizer(answered, seen, o_domain="link")
        m.submodules.requests = DomainRenamer("link")(self._requests(wanted, is_read, seen, has_failed))

        # A four-phase handshake. The address, the data and the answer stay put throughout.
        m.d.comb += [self.s_axil_wstrb.eq(-1), self.s_axil_bready.eq(1), self.s_axil_rready.eq(1)]
        m.d.comb += self.s_axil_araddr.eq(self.s_axil_awaddr)
        m.d.sync += [
            was_asked.eq(asked),
            answered.eq(asked & (answered | self.s_axil_bvalid | self.s_axil_rvalid)),
        ]
        for channel, starts in ("aw", ~is_read), ("w", ~is_read), ("ar", is_read):
            valid, ready = (getattr(self, f"s_axil_{channel}{name}") for name in ("valid", "ready"))
            m.d.sync += valid.eq(asked & ~was_asked & starts | valid & ~ready)
        with m.If(self.s_axil_bvalid | self.s_axil_rvalid):
            m.d.sync += has_failed.eq(
                self.s_axil_bvalid & self.s_axil_bresp[1] | self.s_axil_rvalid & self.s_axil_rresp[1]
            )
        return m

    def _requests(self, wanted: Signal, is_read: Signal, answered: Value, has_failed: Value) -> Module:
        m, link = Module(), self.link
        most = MOST_WRITES + _OTHER_WORDS
        m.submodules.payload = payload = ram(32, most, self._family)
        write, read = payload.write_port(), payload.read_port()
        count, earlier = Signal(range(-HEADER_BYTES, 4 * most + 2)), Signal(24, reset_less=True)
        tag, last_tag, has_served, refused = Signal(8), Signal(8), Signal(), Signal()
        words, place = count[2:-1], Signal(range(most))
        m.d.comb += [write.addr.eq(words), write.data.eq(Cat(earlier, link.byte)), read.addr.eq(place)]
        m.d.comb += link.is_whole.eq((count[:2] == 0) & (count >= 4 * _OTHER_WORDS))
        with m.If(link.begins):
            m.d.sync += count.eq(-HEADER_BYTES)
        with m.Elif(link.valid & (count != 4 * most + 1)):
            m.d.sync += [count.eq(count + 1), earlier.eq(write.data[8:])]
            m.d.comb += write.en.eq(~count[-1] & count[:2].all())
            with m.If(count == -1):
                m.d.sync += tag.eq(link.byte)
        with m.If(link.forget):
            m.d.sync += has_served.eq(0)

        m.d.comb += link.reply.eq(Cat(self.s_axil_rdata, refused, Const(0, 7)))
        with m.FSM():
            with m.State("idle"), m.If(link.serve):
                m.next = "done"
                with m.If(~has_served | (tag != last_tag)):
                    m.d.sync += [has_served.eq(1), last_tag.eq(tag), refused.eq(0), place.eq(1)]
                    m.d.sync += [self.s_axil_awaddr.eq(read.data), is_read.eq(words == _OTHER_WORDS)]
                    m.next = "fetch"
            with m.State("fetch"):
                m.next = "ask"
            with m.State("ask"):
                m.d.sync += [self.s_axil_wdata.eq(read.data), wanted.eq(1), place.eq(place + 1)]
                m.next = "wait"
            with m.State("wait"), m.If(answered):
                m.d.sync += [wanted.eq(0), refused.eq(has_failed)]
                m.next = "release"
            with m.State("release"), m.If(~answered):
                m.d.sync += self.s_axil_awaddr.eq(self.s_axil_awaddr + 4)
                m.next = "ask"
                with m.If(refused | is_read | (place == words - 1)):
                    m.next = "done"
            with m.State("done"):
                m.d.comb += link.done.eq(1)
                m.d.sync += place.eq(0)
                with m.If(~link.serve):
                    m.next = "idle"
        return m


def core_ports(owner: wiring.Component) -> dict[str, Value]:
    """Returns the arguments that give a core's `Instance` the AXI4-Lite ports of `owner`, if it has any."""
    members = {name: member for name, member in axi_lite_ports(1).items() if name in owner.signature.members}
    return {f"{'i' if it.flow is In else 'o'}_{name}": getattr(owner, name) for name, it in members.items()}
