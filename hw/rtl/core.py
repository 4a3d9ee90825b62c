"""The whole pipeline behind its two AXI4-Stream ports."""

from typing import Any

from amaranth import Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from iqflow.hw.plan.design import Design, Queue
from iqflow.hw.rtl.bus import shape_of
from iqflow.hw.rtl.fifo import CreditFifo
from iqflow.hw.rtl.framer import Framer
from iqflow.hw.rtl.gearbox import Packer
from iqflow.hw.rtl.logits import LogitPort
from iqflow.hw.rtl.stage import FusedStage


class Core(wiring.Component):
    """Interval: `design.interval`. Latency: `design.latency`.

    For testbenches, the wires `probe_fifoN_written`, `probe_fifoN_word`, `probe_fifoN_read` and
    `probe_stageN_fires` show what moves inside. FIFOs are numbered as in `design.queues`.
    """

    def __init__(self, design: Design) -> None:
        self._design = design
        super().__init__(
            {
                "s_axis_tdata": In(8 * design.input_bytes),
                "s_axis_tvalid": In(1),
                "s_axis_tready": Out(1),
                "s_axis_tlast": In(1),
                "m_axis_tdata": Out(32),
                "m_axis_tvalid": Out(1),
                "m_axis_tready": In(1),
                "m_axis_tlast": Out(1),
                "m_axis_tuser": Out(16),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, design = Module(), self._design
        outlets: list[list[Queue]] = [[] for _ in design.program.streams]
        for queue in design.queues:
            outlets[queue.link.source.stream].append(queue)

        m.submodules.framer = framer = Framer(design.program.input, design.input_bytes, outlets[0])
        m.d.comb += [
            framer.tdata.eq(self.s_axis_tdata),
            framer.tvalid.eq(self.s_axis_tvalid),
            framer.tlast.eq(self.s_axis_tlast),
            self.s_axis_tready.eq(framer.tready),
        ]
        stages = [FusedStage(placed, outlets[index + 1]) for index, placed in enumerate(design.stages)]
        writers = [framer, *stages]
        fifos = {
            queue: self._link(m, index, queue, writers[stream], outlets[stream].index(queue))
            for index, queue in enumerate(design.queues)
            for stream in [queue.link.source.stream]
        }
        for index, (stage, placed) in enumerate(zip(stages, design.stages, strict=True)):
            m.submodules[f"stage{index}"] = stage
            _probe(m, f"stage{index}_fires", stage.fire)
            for port, queue in enumerate(placed.queues):
                wiring.connect(m, fifos[queue].o, stage.source(port))
                m.d.comb += stage.written[port].eq(fifos[queue].i.valid)

        m.submodules.logits = logits = LogitPort(design.logit_queue.link, design.family)
        wiring.connect(m, fifos[design.logit_queue].o, logits.i)
        m.d.comb += [
            self.m_axis_tdata.eq(logits.tdata),
            self.m_axis_tvalid.eq(logits.tvalid),
            self.m_axis_tlast.eq(logits.tlast),
            self.m_axis_tuser.eq(logits.tuser),
            logits.tready.eq(self.m_axis_tready),
        ]
        return m

    def _link(self, m: Module, index: int, queue: Queue, writer: Any, outlet: int) -> CreditFifo:
        packer = Packer(queue.link.packing, writer.o.payload.shape().elem_shape, shape_of(queue.link.codes))
        fifo = CreditFifo(packer.o.payload.shape(), queue.depth, self._design.family)
        m.submodules[f"packer{index}"], m.submodules[f"fifo{index}"] = packer, fifo
        wiring.connect(m, packer.o, fifo.i)
        m.d.comb += [
            packer.i.valid.eq(writer.o.valid),
            packer.i.payload.eq(writer.o.payload),
            writer.freed[outlet].eq(fifo.freed),
        ]
        _probe(m, f"fifo{index}_written", fifo.i.valid)
        _probe(m, f"fifo{index}_word", fifo.i.payload.as_value())
        _probe(m, f"fifo{index}_read", fifo.o.valid & fifo.o.ready)
        return fifo


def _probe(m: Module, name: str, value: Value) -> None:
    m.d.comb += Signal(len(value), name=f"probe_{name}").eq(value)
