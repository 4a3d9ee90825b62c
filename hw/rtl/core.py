"""This module builds the whole pipeline behind its two AXI4-Stream ports, or one device's share of it."""

from collections.abc import Iterable
from typing import Any

from amaranth import Module, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from iqflow.hw.plan.pipeline.design import Design, Queue
from iqflow.hw.plan.pipeline.links import MultiPositionUpsizerSpec
from iqflow.hw.rtl.fifo import CreditFifo
from iqflow.hw.rtl.flow_control import has_credit
from iqflow.hw.rtl.framer import Framer
from iqflow.hw.rtl.logits import LogitPort
from iqflow.hw.rtl.pipeline import delay_pulse, register, shape_of
from iqflow.hw.rtl.stage import add_stage
from iqflow.hw.rtl.weight_ram import load_bus
from iqflow.hw.rtl.width_converter import MultiPositionUpsizer, Upsizer

Ports = dict[str, wiring.Member]


def input_ports(design: Design) -> Ports:
    """Returns the signature members of the AXI4-Stream input."""
    return _flipped(_stream_ports("s_axis", tdata=8 * design.input_bytes, tlast=1))


def output_ports() -> Ports:
    """Returns the signature members of the AXI4-Stream output."""
    return _stream_ports("m_axis", tdata=32, tlast=1, tuser=16)


def core_ports(design: Design, part: int) -> Ports:
    """Returns the ports of one device's core.

    A FIFO that is fed from another device has a stream port `linkN` on both, N being its number.
    """
    ports = input_ports(design) if part == 0 else {}
    for number, (queue, reader) in enumerate(_readers(design)):
        if queue.link.crosses:
            sending = _stream_ports(f"link{number}", tdata=queue.link.word_bits)
            if design.part_of(queue.link.source.stream - 1) == part:
                ports |= sending
            elif design.part_of(reader) == part:
                ports |= _flipped(sending)
    return ports | output_ports() if part == len(design.splits) else ports


def _stream_ports(prefix: str, **widths: int) -> Ports:
    payload = {f"{prefix}_{name}": Out(width) for name, width in widths.items()}
    return payload | {f"{prefix}_tvalid": Out(1), f"{prefix}_tready": In(1)}


def _flipped(ports: Ports) -> Ports:
    return {name: member.flip() for name, member in ports.items()}


def _readers(design: Design) -> Iterable[tuple[Queue, int]]:
    """Yields each of `design.queues`, with the index of the stage that reads it."""
    yield from ((queue, index) for index, stage in enumerate(design.stages) for queue in stage.queues)
    yield design.logit_queue, len(design.stages)


class Core(wiring.Component):
    """The core is a design's framer, stages, FIFOs and output port, or those that lie on the device `part`.

    Ports:
        `s_axis_tdata`, `s_axis_tvalid`, `s_axis_tready`, `s_axis_tlast`: the samples, on the first device.
        `m_axis_tdata`, `m_axis_tvalid`, `m_axis_tready`, `m_axis_tlast`, `m_axis_tuser`: the logits and the
            winning class, on the last device.
        `linkN_tdata`, `linkN_tvalid`, `linkN_tready`: the words for FIFO N, if it is fed from another device.
        `load`: the writes to a loadable design's RAMs. `RegisterCore` puts AXI4-Lite in its place.

    Throughput: one frame every `design.interval` cycles. Latency: `design.latency` cycles.

    For testbenches, the wires `probe_fifoN_written`, `probe_fifoN_word`, `probe_fifoN_read` and
    `probe_stageN_fires` show what moves inside. FIFOs are numbered as in `design.queues`. Simulation and
    synthesis find those wires, and this component's submodules, by name.
    """

    def __init__(self, design: Design, part: int = 0) -> None:
        self._design, self._part = design, part
        super().__init__(core_ports(design, part) | self._control_ports())

    def _control_ports(self) -> Ports:
        return {"load": In(load_bus(self._design.weight_map.bus))} if self._design.program.is_loadable else {}

    def _control(self, m: Module, framer: Any, logits: LogitPort) -> Any:
        """Connects the output port, and returns the bus that writes the weights, if they are loadable."""
        self._attach(m, "m_axis", logits)
        return getattr(self, "load", None)

    def elaborate(self, platform: object) -> Module:
        m, design = Module(), self._design
        here = [index for index in range(len(design.stages)) if design.part_of(index) == self._part]
        last_of_turn = {turn[0]: turn[-1] for turn in design.turns}
        writers: dict[int, Any] = {}
        if self._part == 0:
            m.submodules.framer = writers[0] = Framer(
                design.program.input,
                design.input_bytes,
                design.credited(0),
                tells_beginnings=design.program.is_loadable,
            )
            self._attach(m, "s_axis", writers[0])
        for index in here:
            writers[index + 1] = stage = add_stage(m, platform, design, index)
            _probe(m, f"stage{index}_fires", stage.fire)
        for head, tail in last_of_turn.items():
            m.d.comb += writers[head + 1].turn.eq(writers[tail + 1].finished)

        freed = {
            queue.link: writer.freed[index]
            for stream, writer in writers.items()
            for index, queue in enumerate(design.credited(stream))
        }
        for number, (queue, reader) in enumerate(_readers(design)):
            writer = writers.get(queue.link.source.stream)
            if design.part_of(reader) != self._part:
                if writer is not None:
                    m.d.comb += freed[queue.link].eq(self._send(m, number, queue, writer).freed)
                continue
            if queue.link.direct:
                _join(m, number, _packed(m, number, queue, writer), writers[reader + 1].i0)
                continue
            m.submodules[f"fifo{number}"] = fifo = CreditFifo(
                _word(queue), queue.depth, design.family, registered=queue.is_registered(design.family)
            )
            if writer is None:
                self._receive(m, number, queue, fifo)
            else:
                wiring.connect(m, _packed(m, number, queue, writer), fifo.i)
                m.d.comb += freed[queue.link].eq(
                    delay_pulse(m, fifo.freed, queue.credit_delay, f"freed{number}")
                )
            _probe_words(m, number, fifo.i, fifo.o.valid & fifo.o.ready)
            if queue is design.logit_queue:
                m.submodules.logits = logits = LogitPort(queue.link, design.family)
                wiring.connect(m, fifo.o, logits.i)
                load = self._control(m, writers.get(0), logits)
                for index in (index for index in here if design.plans[index].memories):
                    m.d.comb += writers[index + 1].load.eq(load)
                    load = writers[index + 1].load_onward
            else:
                port = design.stages[reader].queues.index(queue)
                wiring.connect(m, fifo.o, getattr(writers[reader + 1], f"i{port}"))
                m.d.comb += writers[reader + 1].written[port].eq(fifo.i.valid)
        return m

    def _attach(self, m: Module, prefix: str, component: wiring.Component) -> None:
        """Connects the core's ports that begin with `prefix` to those of `component`."""
        for name, member in self.signature.members.items():
            if name.startswith(prefix):
                outer, inner = getattr(self, name), getattr(component, name.removeprefix(f"{prefix}_"))
                m.d.comb += inner.eq(outer) if member.flow is In else outer.eq(inner)

    def _send(self, m: Module, number: int, queue: Queue, writer: Any) -> CreditFifo:
        """Builds the sending end of a link between devices, where a FIFO turns credits into a handshake."""
        m.submodules[f"sender{number}"] = fifo = CreditFifo(
            _word(queue), queue.sender_depth, self._design.family
        )
        wiring.connect(m, _packed(m, number, queue, writer), fifo.i)
        word, valid, ready = self._link(number)
        m.d.comb += [word.eq(fifo.o.payload), valid.eq(fifo.o.valid), fifo.o.ready.eq(ready)]
        return fifo

    def _receive(self, m: Module, number: int, queue: Queue, fifo: CreditFifo) -> None:
        """Builds the receiving end of a link between devices, which is ready while its FIFO has room."""
        word, valid, ready = self._link(number)
        m.d.comb += ready.eq(has_credit(m, valid & ready, fifo.freed, queue.depth, f"link{number}_credits"))
        m.d.comb += fifo.i.payload.eq(register(m, word, f"link{number}_word"))
        m.d.sync += fifo.i.valid.eq(valid & ready)

    def _link(self, number: int) -> list[Signal]:
        return [getattr(self, f"link{number}_{name}") for name in ("tdata", "tvalid", "tready")]


def _packed(m: Module, number: int, queue: Queue, writer: Any) -> Any:
    """Puts an upsizer behind a writer, and returns its words."""
    spec = queue.link.upsizer
    shapes = (writer.o.payload.shape().elem_shape, shape_of(queue.link.codes))
    upsizer = (
        MultiPositionUpsizer(spec, *shapes)
        if isinstance(spec, MultiPositionUpsizerSpec)
        else Upsizer(spec, *shapes)
    )
    m.submodules[f"packer{number}"] = upsizer
    m.d.comb += [upsizer.i.valid.eq(writer.o.valid), upsizer.i.payload.eq(writer.o.payload)]
    return upsizer.o


def _join(m: Module, number: int, words: Any, reader: Any) -> None:
    """Builds a direct link. To a testbench it is a FIFO that holds each word for one cycle."""
    m.d.comb += [reader.valid.eq(words.valid), reader.payload.eq(words.payload)]
    _probe_words(m, number, words, delay_pulse(m, words.valid, 1, f"link{number}_taken"))


def _probe_words(m: Module, number: int, words: Any, read: Value) -> None:
    _probe(m, f"fifo{number}_written", words.valid)
    _probe(m, f"fifo{number}_word", words.payload.as_value())
    _probe(m, f"fifo{number}_read", read)


def _word(queue: Queue) -> data.ArrayLayout:
    return data.ArrayLayout(shape_of(queue.link.codes), queue.link.upsizer.width)


def _probe(m: Module, name: str, value: Value) -> None:
    m.d.comb += Signal(len(value), name=f"probe_{name}").eq(value)
