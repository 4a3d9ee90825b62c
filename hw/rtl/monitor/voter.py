"""The voter, which turns the classifier's logits into votes."""

import numpy as np
from amaranth import Array, Cat, Const, Module, Mux, Signal, Value, unsigned
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from iqflow.hw.family import Family
from iqflow.hw.plan.monitor.ddc import CYCLES_PER_LOGIT, VOTE_STEP_BITS, verdicts_held, voter_latency
from iqflow.hw.registers import UNKNOWN_LOGIT, VOTE_THRESHOLDS
from iqflow.hw.rtl.fifo import CreditFifo
from iqflow.hw.rtl.flow_control import has_credit
from iqflow.hw.rtl.memory import ram, read_rom
from iqflow.hw.rtl.monitor import streams
from iqflow.hw.rtl.monitor.interleaving import subtract_with_borrow
from iqflow.hw.rtl.monitor.tables import TABLE_WRITE, read_table
from iqflow.hw.rtl.pipeline import delay_pulse, register
from iqflow.hw.rtl.register_core import is_void
from iqflow.hw.rtl.sequence import count_up
from iqflow.quant.monitor import spec
from iqflow.quant.monitor.spec import MonitorSpec

_HALF = 16
_MOST_FRAMES_ON_THE_WAY = 4  # Beyond those whose levels the voter holds.
_SIGN = 1 << 2 * _HALF - 1


class Voter(wiring.Component):
    """Gives each class a vote by how far its logit lies behind the best, and adds the frame's level.

    `logits` takes a frame's logits, one for each class, and `levels` its level, in either order. `o` gives
    one word for each class, and one more if the monitor has a logit for "unknown". It can stall for
    `verdict_lag` blocks without holding up either input.

    If it is `loadable`, `table` writes what depends on the logits' scale. A frame that `begins` before
    `loading` has ended, and has no verdict when that starts, gets `void_votes`, with `is_void` set.

    Throughput: a frame's logits at one per cycle, and then none for up to `latency` cycles. Latency: at most
    `latency` cycles from the last logit to the last vote.
    """

    def __init__(self, monitor: MonitorSpec, family: Family, *, loadable: bool = False) -> None:
        self._loadable = loadable
        loading = {"table": In(TABLE_WRITE), "loading": In(1), "begins": In(1), "is_void": Out(1)}
        self._monitor, self._family, self.latency = monitor, family, voter_latency(monitor)
        super().__init__(
            {
                "logits": In(stream.Signature(streams.WORD)),
                "levels": In(stream.Signature(streams.FRAME_LEVEL_BITS)),
                "o": Out(stream.Signature(streams.VOTE)),
                **(loading if loadable else {}),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, candidates, held = Module(), self._monitor.candidates, verdicts_held(self._monitor)
        m.submodules.votes = votes = CreditFifo(unsigned(8), held * candidates, self._family)
        m.submodules.levels = levels = CreditFifo(unsigned(streams.FRAME_LEVEL_BITS), held + 1, self._family)
        is_full, begins = Signal(), Signal()
        # A verdict's level leaves with its last vote, and so frees the room of both.
        has_room = has_credit(m, begins, levels.freed, held, "room")
        takes_level = self.levels.valid & self.levels.ready
        has_level_room = has_credit(m, takes_level, levels.freed, held + 1, "level_room")
        m.d.comb += [
            self.logits.ready.eq(~is_full),
            self.levels.ready.eq(has_level_room),
            levels.i.valid.eq(takes_level),
            levels.i.payload.eq(self.levels.payload),
        ]
        gap, has_gap = self._gaps(m, is_full, has_room, begins)
        vote = read_rom(m, spec.vote_table()[:, None], 8, self._steps(m, gap), self._family, "vote_table")
        m.d.comb += [
            votes.i.valid.eq(delay_pulse(m, has_gap, 2 * VOTE_STEP_BITS + 2, "has_vote")),
            votes.i.payload.eq(vote),
        ]

        may_move = self.o.ready | ~self.o.valid
        may_begin, is_voided = Signal(init=1), Signal()
        moves = may_move & votes.o.valid & levels.o.valid & may_begin
        candidate = count_up(m, moves, candidates, "class_out")
        is_last, given = candidate == candidates - 1, votes.o.payload
        if self._loadable:
            ends = delay_pulse(m, moves & is_last, 1, "verdict_ends")
            met_a_load = is_void(m, self.loading, self.begins, ends, held + _MOST_FRAMES_ON_THE_WAY)
            # It is decided between verdicts, and the next waits for that.
            is_between = delay_pulse(m, ends, 1, "is_between")
            m.d.comb += may_begin.eq(~ends & ~is_between)
            with m.If((candidate == 0) & ~moves):
                m.d.sync += is_voided.eq(met_a_load)
            with m.If(moves):
                m.d.sync += self.is_void.eq(is_voided)
            given = Mux(is_voided, Array(self._monitor.void_votes)[candidate], given)
        verdict = Signal(streams.VOTE, reset_less=True)
        m.d.comb += [votes.o.ready.eq(moves), levels.o.ready.eq(moves & is_last), self.o.payload.eq(verdict)]
        with m.If(may_move):
            m.d.sync += self.o.valid.eq(moves)
            m.d.sync += [verdict.vote.eq(given), verdict.level.eq(levels.o.payload)]
            m.d.sync += verdict.last.eq(is_last)
        return m

    def _gaps(self, m: Module, is_full: Signal, has_room: Value, begins: Signal) -> tuple[Value, Value]:
        """Stores the logits and reads them twice: to find the best, and to return each one's gap to it."""
        classes, candidates = self._monitor.classes, self._monitor.candidates
        m.submodules.logits = logits = ram(unsigned(2 * _HALF), max(candidates, 2), self._family)
        write, read = logits.write_port(), logits.read_port()
        takes = self.logits.valid & ~is_full
        write_at = count_up(m, takes, classes, "write_at")
        # With its sign inverted, a logit compares as an unsigned number.
        m.d.comb += [
            write.en.eq(takes),
            write.addr.eq(write_at),
            write.data.eq(self.logits.payload.data ^ _SIGN),
        ]

        running, is_second, reads = Signal(), Signal(), Signal()
        read_at = count_up(m, reads, candidates, "read_at")
        m.d.comb += [read.en.eq(reads), read.addr.eq(read_at)]
        m.d.sync += [
            begins.eq(is_full & has_room & ~running & ~begins),
            reads.eq(running & (count_up(m, running, CYCLES_PER_LOGIT, "phase") == CYCLES_PER_LOGIT - 2)),
        ]
        with m.If(takes & (write_at == classes - 1)):
            m.d.sync += is_full.eq(1)
        with m.If(begins):
            m.d.sync += running.eq(1)
        with m.If(reads & (read_at == candidates - 1)):
            m.d.sync += [is_second.eq(~is_second), running.eq(~is_second), is_full.eq(~is_second)]

        stored: Value = read.data
        if (unknown := self._monitor.unknown_logit) is not None:
            is_unknown = Signal(reset_less=True)
            with m.If(reads):
                m.d.sync += is_unknown.eq(read_at == classes)
            fixed: Value = Const(unknown + _SIGN, 2 * _HALF)
            if self._loadable:
                rows = range(UNKNOWN_LOGIT, UNKNOWN_LOGIT + 1)
                fixed = (
                    read_table(m, self.table, rows, np.array([unknown % 2**32]), 32, Const(0), "unknown")
                    ^ _SIGN
                )
            stored = Mux(is_unknown, fixed, stored)
        logit, best = register(m, stored, "logit"), Signal(2 * _HALF, reset_less=True)
        low = register(m, best[:_HALF] - logit[:_HALF], "low")
        high = register(m, subtract_with_borrow(best[_HALF:], logit[_HALF:], low[-1]), "high")
        compared = delay_pulse(m, reads & ~is_second, 4, "compared")
        has_gap = delay_pulse(m, reads & is_second, 4, "has_gap")
        with m.If(begins):
            m.d.sync += best.eq(0)
        with m.Elif(compared & high[-1]):
            m.d.sync += best.eq(logit)
        return Cat(low[:-1], high[:-1]), has_gap

    def _steps(self, m: Module, gap: Value) -> Value:
        """Returns `gap` in whole steps, by a binary search of their thresholds, to save a multiplier."""
        thresholds = self._monitor.vote_thresholds
        bits = (
            spec.VOTE_STEPS - 1 << spec.VOTE_SHIFT if self._loadable else int(thresholds[-1])
        ).bit_length()
        gap = register(m, Mux(gap[bits:].any(), 2**bits - 1, gap[:bits]), "gap")
        steps: Value = Const(0, 0)
        for bit in reversed(range(VOTE_STEP_BITS)):
            rows = thresholds[1 << bit :: 2 << bit, None]
            name, threshold = f"thresholds_{bit}", Const(int(rows[0, 0]))
            if self._loadable:
                places = range(VOTE_THRESHOLDS, VOTE_THRESHOLDS + spec.VOTE_STEPS)[1 << bit :: 2 << bit]
                threshold = read_table(m, self.table, places, rows[:, 0], bits, steps, name)
            elif len(steps):
                threshold = read_rom(m, rows, bits, steps, self._family, name)
            gap, steps = register(m, gap, "gap"), register(m, steps, "steps")
            gap, steps = register(m, gap, "gap"), register(m, Cat(gap >= threshold, steps), "steps")
        return steps
