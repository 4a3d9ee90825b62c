"""The board's side of the serial protocol."""

from functools import partial

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.crc.catalog import CRC32_ISO_HDLC
from amaranth.lib.wiring import In, Out

from iqflow.boards.protocol import CRC_BYTES, HEADER_BYTES, REPLY, VERSION, PacketKind
from iqflow.boards.shell.packets import Escaper, Unescaper, send_word
from iqflow.boards.shell.register_bridge import BRIDGE, MOST_PAYLOAD_BYTES
from iqflow.boards.shell.runner import RunnerMode, control, synchronized
from iqflow.boards.shell.spec import ShellSpec
from iqflow.boards.shell.uart import UartReceiver, UartTransmitter


class HostLink(wiring.Component):
    """The protocol's state machine: it takes a request from the UART, has the runner serve it, and replies.

    It serves one at a time, so one CRC unit does for both directions. Whatever comes during a reply is
    passed over, up to the next flag. A byte that comes while it waits for a result ends the wait, so a
    silent radio cannot lock the host out. After reset it runs the self-test, for the LEDs alone.
    """

    def __init__(self, spec: ShellSpec) -> None:
        self._spec = spec
        super().__init__(
            {
                "rx": In(1, init=1),
                "tx": Out(1, init=1),
                "control": Out(control(spec)),
                "passed": Out(1),
                "failed": Out(1),
                "activity": Out(1),  # Changes with each good request.
                **({"bridge": Out(BRIDGE)} if spec.address_bits else {}),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, spec, runner = Module(), self._spec, self.control
        m.submodules.receiver = receiver = UartReceiver(spec.cycles_per_bit)
        m.submodules.transmitter = transmitter = UartTransmitter(spec.cycles_per_bit)
        m.submodules.unescaper = unescaper = Unescaper()
        m.submodules.escaper = escaper = Escaper()
        m.submodules.crc = crc = CRC32_ISO_HDLC(data_width=8).create()
        m.d.comb += [receiver.rx.eq(self.rx), self.tx.eq(transmitter.tx)]
        wiring.connect(m, receiver.o, unescaper.i)
        wiring.connect(m, escaper.o, transmitter.i)
        received, sent = unescaper.o, escaper.i
        offered, tested = synchronized(m, runner.offered, "offered"), synchronized(m, runner.tested, "tested")
        job, restart, is_settled = self._restarter(m)

        frame_bytes = spec.identity.frame_bytes
        bridge = self.bridge if spec.address_bits else None
        too_long = max(frame_bytes, MOST_PAYLOAD_BYTES if bridge else 0) + CRC_BYTES + 1
        count = Signal(signed(too_long.bit_length() + 1))  # Of the payload, so the header's is negative.
        kind, tag, is_known, is_storing = (
            Signal(4 if bridge else 3),
            Signal(8, reset_less=True),
            Signal(),
            Signal(),
        )
        replies = self._reply_fields()
        index, was_last = Signal(range(max(len(fields) for fields in replies.values()) // 8)), Signal()
        m.d.comb += [runner.address.eq(count), runner.byte.eq(received.payload.byte)]
        m.d.comb += crc.data.eq(sent.payload.byte)
        if bridge:
            m.d.comb += [bridge.byte.eq(received.payload.byte)]

        def start(new: RunnerMode) -> None:
            m.d.sync += [job.eq(new), restart.eq(1)]

        def go_idle() -> None:
            """Waits for the next flag. Between requests the core is the radio's."""
            m.d.sync += [runner.wanted.eq(0), runner.taken.eq(0)]
            if spec.radio:
                with m.If(job != RunnerMode.RADIO):
                    start(RunnerMode.RADIO)
            m.next = "hunt"

        send = partial(send_word, m, sent, crc.valid, index)

        def abort_on_a_byte() -> None:
            with m.Elif(received.valid):
                go_idle()
                # The restart clears what is left of the result.
                start(RunnerMode.RADIO if spec.radio else RunnerMode.FRAME)

        with m.FSM() as fsm:
            with m.State("boot"), m.If(is_settled & tested):
                go_idle()

            with m.State("hunt"):
                m.d.comb += crc.start.eq(1)
                m.d.sync += [count.eq(-HEADER_BYTES), is_storing.eq(0)]
                with m.If(received.valid & received.payload.is_flag):
                    m.next = "receive"

            with m.State("receive"):
                byte = received.payload.byte
                m.d.comb += crc.data.eq(byte)
                with m.If(received.valid & received.payload.is_flag):
                    with m.If(count < 0):
                        m.d.comb += crc.start.eq(1)
                        m.d.sync += count.eq(-HEADER_BYTES)
                    with m.Else():
                        m.next = "check"
                with m.Elif(received.valid & (count != too_long)):
                    m.d.comb += [crc.valid.eq(1), runner.store.eq(is_storing)]
                    m.d.sync += count.eq(count + 1)
                    with m.If(count == -3):
                        m.d.sync += is_known.eq(byte == VERSION)
                    with m.Elif(count == -2):
                        served = byte.matches(PacketKind.CLASSIFY, *replies)
                        m.d.sync += [kind.eq(byte), is_known.eq(is_known & served)]
                    with m.Elif(count == -1):
                        m.d.sync += [tag.eq(byte), is_storing.eq(1)]
                    with m.Elif(count == frame_bytes - 1):
                        m.d.sync += is_storing.eq(0)

            with m.State("check"):
                is_whole = Mux(
                    kind == PacketKind.CLASSIFY, count == frame_bytes + CRC_BYTES, count == CRC_BYTES
                )
                if bridge:
                    is_whole = Mux(kind == PacketKind.REGISTERS, bridge.is_whole, is_whole)
                m.next = "open"
                with m.If(is_known & is_whole & crc.match_detected):
                    m.d.sync += self.activity.eq(~self.activity)
                    with m.Switch(kind):
                        with m.Case(PacketKind.SELF_TEST):
                            start(RunnerMode.SELF_TEST)
                            m.next = "test"
                        with m.Case(PacketKind.CLASSIFY):
                            start(RunnerMode.FRAME)
                            m.next = "compute"
                        with m.Case(PacketKind.LISTEN):
                            m.d.sync += runner.wanted.eq(1)
                            m.next = "compute"
                        if bridge:
                            with m.Case(PacketKind.REGISTERS):
                                m.next = "access"
                    if bridge:
                        m.d.comb += bridge.forget.eq(kind != PacketKind.REGISTERS)
                with m.Else():
                    m.d.sync += kind.eq(PacketKind.REJECTED)

            if bridge:
                with m.State("access"):
                    m.d.comb += bridge.serve.eq(is_settled)
                    with m.If(bridge.done):
                        m.next = "open"

            with m.State("test"), m.If(is_settled & tested):
                m.next = "open"

            with m.State("compute"):
                with m.If(is_settled & offered):
                    m.next = "open"
                abort_on_a_byte()

            with m.State("open"):
                m.d.comb += [crc.start.eq(1), sent.valid.eq(1), sent.payload.is_flag.eq(1)]
                with m.If(sent.ready):
                    m.next = "header"

            with m.State("header"):
                send(Cat(Const(VERSION, 8), (kind | REPLY)[:8], tag), then="payload")

            with m.State("payload"):
                m.next = "fields"
                with m.If(kind.matches(PacketKind.CLASSIFY, PacketKind.LISTEN)):
                    m.next = "logit"

            with m.State("logit"):
                m.d.sync += was_last.eq(runner.is_last)
                send(runner.logit, then="take")

            with m.State("take"):
                m.d.sync += runner.taken.eq(offered)
                with m.If(~offered):
                    m.next = "await"

            with m.State("await"):
                with m.If(was_last):
                    m.next = "fields"
                with m.Elif(offered):
                    m.next = "logit"
                abort_on_a_byte()

            with m.State("fields"), m.Switch(kind):
                for asked, fields in replies.items():
                    with m.Case(asked):
                        send(fields, then="crc")
                with m.Default():
                    m.next = "crc"

            with m.State("crc"):
                send(crc.crc, then="close", checked=False)

            with m.State("close"):
                m.d.comb += [sent.valid.eq(1), sent.payload.is_flag.eq(1)]
                with m.If(sent.ready):
                    go_idle()

        if bridge:
            m.d.comb += [bridge.begins.eq(crc.start), bridge.valid.eq(crc.valid & fsm.ongoing("receive"))]
        with m.If(is_settled & tested & (job == RunnerMode.SELF_TEST)):
            m.d.sync += [self.passed.eq(runner.passed), self.failed.eq(~runner.passed)]
        return m

    def _reply_fields(self) -> dict[PacketKind, Value]:
        """Returns each reply's fixed fields, as the protocol's `ReplyFields` lay them out."""
        spec, runner = self._spec, self.control
        identity = spec.identity.pack()
        verdict = Cat(self.passed, Const(0, 7), Const(spec.self_test.frames, 16))
        return {
            PacketKind.IDENTIFY: Const(int.from_bytes(identity, "little"), 8 * len(identity)),
            PacketKind.SELF_TEST: Cat(verdict, runner.cycles, runner.interval),
            **({PacketKind.LISTEN: runner.stamp.as_value()} if spec.radio else {}),
            **({PacketKind.REGISTERS: self.bridge.reply} if spec.address_bits else {}),
        }

    def _restarter(self, m: Module) -> tuple[Signal, Signal, Signal]:
        """Adds the four-phase handshake by which `restart` takes the runner through reset into `job`."""
        runner, job, restart, is_settled = self.control, Signal(RunnerMode), Signal(), Signal()
        running = synchronized(m, runner.running, "running")
        with m.If(~runner.run):
            with m.If(~running):
                m.d.sync += [runner.job.eq(job), runner.run.eq(1), restart.eq(0)]
        with m.Elif(running):
            m.d.comb += is_settled.eq(~restart)
            m.d.sync += runner.run.eq(~restart)
        return job, restart, is_settled
