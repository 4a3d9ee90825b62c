import numpy as np
import pytest

from iqflow.hw.family import ECP5
from iqflow.hw.plan.pipeline.links import DownsizerSpec
from iqflow.hw.plan.pipeline.pairs import MaximumUnit, MultiplyUnit
from iqflow.hw.plan.pipeline.side_input import SideInput
from iqflow.hw.rtl.pairs import StreamMaximum, StreamMultiplier
from iqflow.quant.codes import Codes
from iqflow.quant.ops import Maximum, Multiply
from iqflow.quant.ops import Source as Channels
from tests.hw.drive import Sink, Source, drive, later
from tests.hw.rtl.layers import check_datapath, golden, random_frames

CODES = Codes.uniform(5, 2, -128, 127)
WHOLE_WORDS = DownsizerSpec(2, 2, np.array([0]), np.array([2]))


@pytest.mark.parametrize("length", [5, 1], ids=["in step", "as a gate"])
@pytest.mark.parametrize(
    "op", [Multiply(Channels(0, 0, 2)), Maximum(Channels(0, 0, 2))], ids=lambda op: op.name
)
def test_each_value_meets_its_own_of_the_second_stream(op, length):
    side = SideInput(Codes.uniform(length, 2, -128, 127), CODES, 2, 1)
    ours, other, out = (
        random_frames(CODES),
        random_frames(CODES)[::-1, :length].copy(),
        op.output(CODES, side.codes),
    )
    if isinstance(op, Multiply):
        component = StreamMultiplier(MultiplyUnit(CODES, out, 2, op, side, ECP5), WHOLE_WORDS)
    else:
        component = StreamMaximum(MaximumUnit(CODES, out, 2, op, side), WHOLE_WORDS)
    words, sink = Source.of(component.other, other.reshape(-1, 2)), Sink.of(component.o)

    def may_send(ctx, _):
        return (length == 1 and len(source.cycles) % 5) or ctx.get(component.other.valid)

    source = Source.of(component.i, ours.reshape(-1, 2), when=may_send)
    drive(component, words, source, sink, idle=0.4)
    assert sink.items == golden(op, ours, other).reshape(-1, 2).tolist()
    assert sink.cycles == later(source.cycles, component.unit.latency)


def test_a_square():
    op = Multiply(None)
    unit = MultiplyUnit(CODES, op.output(CODES), 1, op, None, ECP5)
    check_datapath(StreamMultiplier(unit), op, random_frames(CODES), idle=0.3)
