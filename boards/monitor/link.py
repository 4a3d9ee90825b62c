"""The board's side of the serial protocol, for a monitor."""

from functools import partial

from amaranth import Cat, Const, Module, ResetInserter, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.crc.catalog import CRC32_ISO_HDLC
from amaranth.lib.wiring import In, Out

from iqflow.boards.monitor.record_buffer import RecordBuffer
from iqflow.boards.monitor.request import RequestParser
from iqflow.boards.monitor.runner import CONTROL
from iqflow.boards.monitor.spec import MonitorShellSpec
from iqflow.boards.protocol import REPLY, VERSION, MonitorInput, PacketKind
from iqflow.boards.shell.packets import Escaper, Unescaper, send_word
from iqflow.boards.shell.register_bridge import BRIDGE
from iqflow.boards.shell.runner import synchronized
from iqflow.boards.shell.uart import UartReceiver, UartTransmitter

_WITH_SAMPLES = [PacketKind.SAMPLES, PacketKind.LAST_SAMPLES]
_WITH_EVENTS = [*_WITH_SAMPLES, PacketKind.EVENTS]


class MonitorLink(wiring.Component):
    """The protocol's state machine: it takes a request from the UART, serves it, and replies.

    A request with the same tag as the one before is a repeat. Its samples are not played again, and its reply
    has the same records. Any other tag says that the host has those. Whatever comes before the reply has
    ended is passed over. The monitor stays in reset until the host starts it.
    """

    def __init__(self, spec: MonitorShellSpec) -> None:
        self._spec = spec
        ports = {"rx": In(1, init=1), "tx": Out(1, init=1), "control": Out(CONTROL)}
        if spec.address_bits:
            ports |= {"bridge": Out(BRIDGE)}
        super().__init__(ports | {"activity": Out(1), "events": Out(4)})

    def elaborate(self, platform: object) -> Module:
        m, spec, runner = Module(), self._spec, self.control
        starts = [PacketKind.START_HOST, *([PacketKind.START_RADIO] if spec.identity.radio_bits else [])]
        bare = [PacketKind.IDENTIFY, PacketKind.EVENTS, *starts]
        m.submodules.receiver = receiver = UartReceiver(spec.cycles_per_bit)
        m.submodules.transmitter = transmitter = UartTransmitter(spec.cycles_per_bit)
        m.submodules.unescaper = unescaper = Unescaper()
        m.submodules.escaper = escaper = Escaper()
        bridge = self.bridge if spec.address_bits else None
        m.submodules.request = request = RequestParser(
            bare, _WITH_SAMPLES, spec.family, registers=bool(bridge)
        )
        if bridge:
            m.d.comb += [bridge.begins.eq(request.begins), bridge.valid.eq(request.takes)]
            m.d.comb += [bridge.byte.eq(unescaper.o.payload.byte), request.fits_registers.eq(bridge.is_whole)]
        m.submodules.crc = crc = CRC32_ISO_HDLC(data_width=8).create()
        m.d.comb += [receiver.rx.eq(self.rx), self.tx.eq(transmitter.tx)]
        wiring.connect(m, receiver.o, unescaper.i)
        wiring.connect(m, unescaper.o, request.i)
        wiring.connect(m, escaper.o, transmitter.i)

        source, kind, sent = Signal(MonitorInput), request.kind, escaper.i
        records, status = self._records(m, source), Signal(48, reset_less=True)
        running, taken = (
            synchronized(m, runner.running, "running"),
            synchronized(m, runner.sample.taken, "taken"),
        )
        identity = spec.identity.pack()
        index, last_tag, played = Signal(range(len(identity))), Signal(8), Signal.like(request.samples)
        m.d.comb += [
            crc.data.eq(sent.payload.byte),
            request.address.eq(played),
            runner.sample.data.eq(request.sample),
            runner.sample.last.eq((kind == PacketKind.LAST_SAMPLES) & (played + 1 == request.samples)),
        ]

        send = partial(send_word, m, sent, crc.valid, index)

        def send_flag(*, then: str) -> None:
            m.d.comb += [sent.valid.eq(1), sent.payload.is_flag.eq(1)]
            with m.If(sent.ready):
                m.next = then

        with m.FSM():
            with m.State("idle"):
                m.d.comb += request.enable.eq(1)
                m.d.sync += played.eq(0)
                with m.If(request.done):
                    m.next = "open"
                    with m.If(kind != PacketKind.REJECTED):
                        m.d.sync += [last_tag.eq(request.tag), self.activity.eq(~self.activity)]
                    with m.If(kind.matches(*starts)):
                        m.next = "stop"
                    with m.Elif(kind.matches(*_WITH_EVENTS) & (request.tag != last_tag)):
                        m.next = "play"
                    if bridge:
                        m.d.comb += bridge.forget.eq(~kind.matches(PacketKind.REGISTERS, PacketKind.REJECTED))
                        with m.If(kind == PacketKind.REGISTERS):
                            m.next = "access"

            if bridge:
                with m.State("access"):
                    m.d.sync += runner.run.eq(1)  # The bus answers only out of reset.
                    m.d.comb += bridge.serve.eq(running)
                    with m.If(bridge.done):
                        m.next = "open"

                with m.State("answer"):
                    send(bridge.reply, then="crc")

            with m.State("stop"):
                m.d.sync += [runner.run.eq(0), source.eq(MonitorInput.NONE)]
                with m.If(~runner.run & ~running):
                    m.d.sync += runner.uses_radio.eq(kind == PacketKind.START_RADIO)
                    m.next = "start"

            with m.State("start"):
                m.d.sync += runner.run.eq(1)
                with m.If(running):
                    m.d.sync += source.eq(MonitorInput.HOST)
                    with m.If(runner.uses_radio):
                        m.d.sync += source.eq(MonitorInput.RADIO)
                    m.next = "open"

            with m.State("play"):
                m.next = "offer"
                with m.If((played == request.samples) | (source != MonitorInput.HOST)):
                    m.d.comb += records.advance.eq(1)
                    m.next = "open"

            with m.State("offer"):
                m.d.sync += runner.sample.offered.eq(~taken)
                with m.If(taken):
                    m.next = "release"

            with m.State("release"), m.If(~taken):
                m.d.sync += played.eq(played + 1)
                m.next = "play"

            with m.State("open"):
                m.d.comb += [crc.start.eq(1), records.rewind.eq(1)]
                m.d.sync += status.eq(self._status(m, source))
                send_flag(then="header")

            with m.State("header"):
                send(Cat(Const(VERSION, 8), kind | REPLY, request.tag), then="payload")

            with m.State("payload"):
                with m.If(kind == PacketKind.IDENTIFY):
                    m.next = "identity"
                with m.Elif(~kind.matches(*_WITH_EVENTS)):
                    m.next = "crc"
                with m.Elif(records.has_word):
                    m.next = "word"
                with m.Else():
                    m.next = "status"
                if bridge:
                    with m.If(kind == PacketKind.REGISTERS):
                        m.next = "answer"

            with m.State("identity"):
                send(Const(int.from_bytes(identity, "little"), 8 * len(identity)), then="crc")

            with m.State("word"):
                send(records.word, then="step")

            with m.State("step"):
                m.d.comb += records.step.eq(1)
                m.next = "payload"

            with m.State("status"):
                send(status, then="crc")

            with m.State("crc"):
                send(crc.crc, then="close", checked=False)

            with m.State("close"):
                send_flag(then="idle")
        return m

    def _records(self, m: Module, source: Signal) -> RecordBuffer:
        """Adds the buffer, and fills it from the runner. It is empty while the monitor has no source."""
        word, is_stopped = self.control.word, source == MonitorInput.NONE
        records = RecordBuffer(self._spec.family)
        m.submodules.records = ResetInserter(is_stopped)(records)
        offered = synchronized(m, word.offered, "offered") & ~is_stopped
        m.d.comb += [
            records.i.valid.eq(offered & ~word.taken),
            records.i.payload.eq(Cat(word.data, word.last)),
        ]
        m.d.sync += word.taken.eq(offered & (word.taken | records.i.ready))
        with m.If(records.i.valid & records.i.ready & word.last):
            m.d.sync += self.events.eq(self.events + 1)
        return records

    def _status(self, m: Module, source: Signal) -> Value:
        """Returns the fields of a `MonitorStatus`."""
        gray = Signal.like(self.control.dropped_pairs)
        m.submodules.dropped_crossing = FFSynchronizer(self.control.dropped_pairs, gray)
        pairs = Cat(gray[place:].xor() for place in range(len(gray)))
        has_samples = synchronized(m, self.control.has_samples, "has_samples")
        return Cat(Const(0, 1), pairs, source, Const(0, 6), has_samples, Const(0, 7))
