"""This module holds the table, which computes any function of narrow codes."""

import numpy as np
from amaranth import Cat, Module, Value, unsigned

from iqflow.hw.plan.pipeline.memories import TableUnit
from iqflow.hw.rtl.arithmetic import by_lane
from iqflow.hw.rtl.memory import read_tables, read_weights
from iqflow.hw.rtl.pipeline import delay_pulse, fit
from iqflow.hw.rtl.sequence import count_up
from iqflow.hw.rtl.unit import DatapathComponent


class FunctionTable(DatapathComponent[TableUnit]):
    """The function table looks each code up in a ROM.

    Ports:
        `i`: chunks.
        `o`: their entries.

    Throughput: one chunk per cycle. Latency: two cycles.
    """

    def elaborate(self, platform: object) -> Module:
        m, unit, op, bits = Module(), self.unit, self.unit.op, self.unit.out.bits
        # The low bits tell an input from all others in range, so nothing need be subtracted.
        low, size = unit.codes.span[0], 1 << unit.address_bits
        rows = op.values[:, op.columns_by_low_bits(low, unit.address_bits)]
        chunk = count_up(m, self.i.valid, unit.depth // size, "chunk")
        by_lanes = by_lane(rows, unit.lanes).reshape(unit.lanes, -1)
        tables = [
            (by_lanes[index % unit.lanes], bits, Cat(fit(value, unsigned(unit.address_bits)), chunk))
            for index, value in enumerate(self.i.payload)
        ]
        found: list[Value] = []
        if unit.shares_blocks:
            for start in range(0, len(tables), sharers := unit.family.tables_per_block):
                found += read_tables(
                    m, platform, tables[start : start + sharers], unit.family, f"table{start}"
                )
        else:
            for index, (words, _, address) in enumerate(tables):
                widths = np.array([bits])
                found.append(
                    read_weights(m, platform, words[:, None], widths, address, unit.family, f"table{index}")
                )
        m.d.comb += [self.o.payload.eq(Cat(found)), self.o.valid.eq(delay_pulse(m, self.i.valid, 2, "valid"))]
        return m
