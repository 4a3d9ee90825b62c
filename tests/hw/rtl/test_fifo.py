import pytest
from amaranth import unsigned

from iqflow.hw.rtl.fifo import CreditFifo
from tests.hw.drive import TRAFFIC, Sink, Source, drive, later


@pytest.mark.parametrize("depth", [2, 6, 16])
@pytest.mark.parametrize(("idle", "stall"), TRAFFIC)
@pytest.mark.parametrize("registered", [True, False])
def test_it_keeps_order_within_its_credits(depth, idle, stall, registered):
    fifo = CreditFifo(unsigned(8), depth, registered=registered)
    freed, sink = Sink(fifo.freed), Sink.of(fifo.o)
    source = Source.of(fifo.i, range(60), when=lambda *_: len(source.cycles) < depth + len(freed.cycles))
    drive(fifo, source, sink, freed, idle=idle, stall=stall)
    assert sink.items == list(range(60))
    assert freed.cycles == later(sink.cycles, 1)
    if not stall:
        assert sink.cycles == later(source.cycles, 2)
    if depth > 2 and idle == stall == 0:
        assert source.cycles == list(range(60))
