"""This module holds the reader of a unit's second stream."""

import numpy as np
from amaranth import Module, Mux, Signal, Value
from amaranth.lib import wiring

from iqflow.common.integers import ceil_div
from iqflow.hw.family import Family
from iqflow.hw.plan.pipeline.links import DownsizerSpec
from iqflow.hw.plan.pipeline.side_input import SideInput
from iqflow.hw.rtl.memory import delay_line
from iqflow.hw.rtl.pipeline import delay_pulse, register, shape_of, unpack
from iqflow.hw.rtl.sequence import SequenceGenerator
from iqflow.hw.rtl.width_converter import Downsizer


def read_side_input(
    m: Module, side: SideInput, words: wiring.PureInterface, spec: DownsizerSpec, valid: Value, family: Family
) -> tuple[list[Value], Value]:
    """Returns a value for each lane of the chunk that is `valid`, and that pulse, `side.latency` later.

    A stream that is broadcast is read only for the first chunks that use it, and then kept.
    """
    shape = shape_of(side.codes)
    m.submodules.reader = reader = Downsizer(spec, shape)
    wiring.connect(m, wiring.flipped(words), reader.i)
    if not side.held:
        m.d.comb += reader.step.eq(valid)
        return list(reader.o.payload), reader.o.valid

    chunks, bundles = ceil_div(side.own.channels, side.lanes), ceil_div(side.own.length, side.positions)
    chunk = SequenceGenerator(m, valid, chunks, "chunk")
    is_new = chunk.output((np.arange(chunks) == 0) | (not side.serves_channels), "is_new")
    if side.serves_frame:
        bundle = SequenceGenerator(m, valid & chunk.last, bundles, "bundle")
        is_new &= bundle.output(np.arange(bundles) == 0, "is_new")
    m.d.comb += reader.step.eq(valid & is_new)
    arrived, chosen = delay_pulse(m, valid, 1, "arrived"), Signal(len(reader.o.payload.as_value()))
    kept = delay_line(m, chosen, arrived, side.held, family, "kept")
    m.d.comb += chosen.eq(Mux(reader.o.valid, reader.o.payload.as_value(), kept))
    values, (lanes, positions) = unpack(register(m, chosen, "other"), shape), side.chunk
    places = (
        p % positions * lanes + lane % lanes for p in range(side.positions) for lane in range(side.lanes)
    )
    return [values[place] for place in places], delay_pulse(m, arrived, 1, "chosen")
