"""The receiving half of a monitor's link: it checks a request, and keeps its samples."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.crc.catalog import CRC32_ISO_HDLC
from amaranth.lib.wiring import In, Out

from iqflow.boards.protocol import CRC_BYTES, HEADER_BYTES, MOST_SAMPLES, SAMPLE_BYTES, VERSION, PacketKind
from iqflow.boards.shell.packets import SYMBOL
from iqflow.hw.family import Family
from iqflow.hw.rtl.memory import ram

# A packet is read in words of a sample's size. Its header is one, and its CRC one and a bit.
assert HEADER_BYTES == SAMPLE_BYTES == CRC_BYTES - 1
_OTHER_WORDS = 2


class RequestParser(wiring.Component):
    """Takes one request while `enable` is high, from a flag to the next, and then raises `done`.

    Its `kind` is REJECTED unless it is whole, and one of `bare` with no payload or of `with_samples` with
    some. The outputs hold until `enable` has been low and the next request begins.
    With `registers`, it says when a packet `begins` and when it `takes` a byte, and a request for them is
    whole if it `fits_registers`.

    Throughput: a byte in every other cycle. Latency: `sample` comes a cycle after its `address`.
    """

    def __init__(
        self,
        bare: list[PacketKind],
        with_samples: list[PacketKind],
        family: Family,
        *,
        registers: bool = False,
    ) -> None:
        self._registers = registers
        self._bare, self._with_samples, self._family = bare, with_samples, family
        ports = {"i": In(stream.Signature(SYMBOL, always_ready=True)), "enable": In(1), "done": Out(1)}
        ports |= {"kind": Out(8), "tag": Out(8), "samples": Out(range(MOST_SAMPLES + 1))}
        if registers:
            ports |= {"begins": Out(1), "takes": Out(1), "fits_registers": In(1)}
        super().__init__(ports | {"address": In(range(MOST_SAMPLES)), "sample": Out(8 * SAMPLE_BYTES)})

    def elaborate(self, platform: object) -> Module:
        m, symbol = Module(), self.i.payload
        m.submodules.crc = crc = CRC32_ISO_HDLC(data_width=8).create()
        too_many = MOST_SAMPLES + _OTHER_WORDS + 1
        m.submodules.payload = payload = ram(len(self.sample), 1 << too_many.bit_length(), self._family)
        write, read = payload.write_port(), payload.read_port()
        words, place, is_known = Signal(range(too_many + 1)), Signal(range(SAMPLE_BYTES)), Signal()
        earlier = Signal(8 * (SAMPLE_BYTES - 1), reset_less=True)
        m.d.comb += [
            crc.data.eq(symbol.byte),
            write.addr.eq(words - 1),
            write.data.eq(Cat(earlier, symbol.byte)),
            read.addr.eq(self.address),
            self.sample.eq(read.data),
            self.samples.eq(words - _OTHER_WORDS),
        ]
        if self._registers:
            m.d.comb += [self.begins.eq(crc.start), self.takes.eq(crc.valid)]
        with m.FSM():
            with m.State("hunt"), m.If(self.enable & self.i.valid & symbol.is_flag):
                m.next = "begin"

            with m.State("begin"):
                m.d.comb += crc.start.eq(1)
                m.d.sync += [words.eq(0), place.eq(0)]
                m.next = "receive"

            with m.State("receive"):
                with m.If(self.i.valid & symbol.is_flag):
                    m.next = "check"
                    with m.If(words == 0):
                        m.next = "begin"
                with m.Elif(self.i.valid & (words != too_many)):
                    m.d.comb += crc.valid.eq(1)
                    m.d.sync += [earlier.eq(write.data[8:]), place.eq(place + 1)]
                    with m.If(place == SAMPLE_BYTES - 1):
                        m.d.comb += write.en.eq(1)
                        m.d.sync += [words.eq(words + 1), place.eq(0)]
                        with m.If(words == 0):
                            m.d.sync += is_known.eq(earlier[:8] == VERSION)
                            m.d.sync += Cat(self.kind, self.tag).eq(write.data[8:])

            with m.State("check"):
                is_served = Mux(
                    words == _OTHER_WORDS,
                    self.kind.matches(*self._bare),
                    self.kind.matches(*self._with_samples) & (words > _OTHER_WORDS),
                )
                is_served &= place == 1
                if self._registers:
                    is_served |= (self.kind == PacketKind.REGISTERS) & self.fits_registers
                with m.If(~(is_known & is_served & crc.match_detected)):
                    m.d.sync += self.kind.eq(PacketKind.REJECTED)
                m.next = "done"

            with m.State("done"):
                m.d.comb += self.done.eq(1)
                with m.If(~self.enable):
                    m.next = "hunt"
        return m
