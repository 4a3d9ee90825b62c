"""This module builds one stage from its plan."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from amaranth import Cat, Module, Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from iqflow.hw.plan.pipeline.design import Design, PlacedStage, Queue
from iqflow.hw.plan.pipeline.schedule import merge_steps, words_by_job
from iqflow.hw.plan.weight_map import LoadBus
from iqflow.hw.rtl.cells import separately
from iqflow.hw.rtl.components import builder_for
from iqflow.hw.rtl.flow_control import MidJobWaits, Sequencer
from iqflow.hw.rtl.line_buffer import LineBuffer
from iqflow.hw.rtl.pipeline import chunks, delay_pulse, pack, register, shape_of, words
from iqflow.hw.rtl.tap_line import TapLine
from iqflow.hw.rtl.weight_ram import decode_load, load_bus, share_load
from iqflow.hw.rtl.width_converter import Downsizer
from iqflow.quant.program import Stage

_LONGEST_NAME = 40


def stage_signature(
    placed: PlacedStage, outlets: Sequence[Queue], bus: LoadBus | None = None
) -> wiring.Signature:
    """Returns the ports of a `FusedStage`."""
    plan, links = placed.plan, [queue.link for queue in placed.queues]
    return wiring.Signature(
        {
            **{f"i{n}": In(words(shape_of(link.codes), link.upsizer.width)) for n, link in enumerate(links)},
            "written": In(len(links)),
            "o": Out(chunks(shape_of(plan.trace[-1]), plan.positions[-1] * plan.lanes)),
            "freed": In(len(outlets)),
            "fire": Out(1),
            "turn": In(1),
            "finished": Out(1),
            **({"load": In(load_bus(bus)), "load_onward": Out(load_bus(bus))} if bus else {}),
        }
    )


def add_stage(m: Module, platform: object, design: Design, index: int) -> Any:
    """Adds one of a design's stages, to be elaborated apart, and returns its interface."""
    placed, outlets, nest = design.stages[index], design.credited(index + 1), design.plans[index].nest
    takes_turns = any(turn[0] == index for turn in design.turns)
    # Priming must never hold up the first frame.
    primes = bool(nest and nest.fold.tapped and nest.walk.pad_left <= design.earliest_steps[index])
    bus, first_ram = None, 0
    if placed.plan.memories:
        bus, first_ram = design.weight_map.bus, design.weight_map.first_rams[index]
    make = partial(
        FusedStage, placed, outlets, takes_turns=takes_turns, primes=primes, bus=bus, first_ram=first_ram
    )
    # All that the stage reads. Its times are left out, since they move with every stage before it.
    queues = [(queue.link, queue.depth) for queue in placed.queues]
    credits = [(outlet.words_begun, outlet.credits) for outlet in outlets]
    inputs = placed.plan, placed.buffer_rows, queues, credits, takes_turns, primes, bus, first_ram
    signature, module = stage_signature(placed, outlets, bus), stage_module(index, placed.plan.stage)
    return separately(m, platform, make, signature, inputs, f"stage{index}", module)


def stage_module(index: int, stage: Stage) -> str:
    """Returns the name of a stage's module, after the core's prefix: its number, and its layers'."""
    layers = re.findall(r"[A-Za-z0-9]+", stage.nodes[0] if stage.nodes else stage.name)
    return "_".join([f"stage{index}", *layers])[:_LONGEST_NAME].rstrip("_")


class FusedStage(wiring.Component):
    """A stage is a sequencer, a sliding window or a merge of inputs, and a datapath that never stalls.

    Behind a direct link it is only the datapath, with a tap line for its window. `primes` is the
    tap line's.

    Ports:
        `i0`, `i1`, …: words from the FIFO of each source: the stage's inputs, then its side inputs.
        `written`: a bit for each source, which pulses as a word enters its FIFO.
        `o`: chunks, towards the FIFOs of `outlets`.
        `freed`: a bit for each outlet, which returns a credit of that FIFO.
        `fire`: high in the cycles in which the stage does a step.
        `finished`: pulses after a frame's last step.
        `turn`: with `takes_turns`, each frame but the first waits for a pulse of it.
        `load`, `load_onward`: with a `bus`, the writes to its RAMs from `first_ram` on, and all writes a
            cycle later, for the next stage.

    Throughput: one frame every `placed.plan.cycles` cycles. Latency: that of the line buffer or the merge,
    plus each unit's; `placed.timing` has the cycle of every chunk.
    """

    def __init__(
        self,
        placed: PlacedStage,
        outlets: Sequence[Queue],
        *,
        takes_turns: bool = False,
        primes: bool = False,
        bus: LoadBus | None = None,
        first_ram: int = 0,
    ) -> None:
        self._bus, self._first_ram = bus, first_ram
        self._placed, self._outlets, self._takes_turns, self._primes = placed, outlets, takes_turns, primes
        self._links = tuple(queue.link for queue in placed.queues)
        super().__init__(stage_signature(placed, outlets, bus))

    def source(self, index: int) -> Any:
        """Returns the port of the source `index`."""
        return getattr(self, f"i{index}")

    def elaborate(self, platform: object) -> Module:
        m, plan = Module(), self._placed.plan
        upstream = self._follow(m) if self._placed.follows else self._sequence(m)
        side_sources = iter(range(len(plan.stage.inputs), len(self._links)))
        parts = []
        for index, unit in enumerate(plan.units):
            builder, sources = builder_for(unit), [next(side_sources) for _ in unit.side_inputs]
            part = builder.build(unit, plan.family, [self._links[source].downsizer for source in sources])
            for source, port in zip(sources, builder.ports_for(unit), strict=True):
                wiring.connect(m, wiring.flipped(self.source(source)), getattr(part, port))
            m.submodules[f"{builder.instance}{index}"] = part
            wiring.connect(m, upstream, part.i)
            upstream = part.o
            parts.append(part)
        if self._bus:
            share_load(m, decode_load(m, self.load, self.load_onward, self._first_ram, plan.memories), parts)
        wiring.connect(m, upstream, wiring.flipped(self.o))
        return m

    def _follow(self, m: Module) -> Any:
        """Does a step for each word as it comes, and returns its operands or its chunk."""
        plan, word = self._placed.plan, self.i0
        m.d.comb += [word.ready.eq(1), self.fire.eq(word.valid)]
        if plan.nest:
            m.submodules.tap_line = line = TapLine(plan.nest)
            m.d.comb += [line.i.valid.eq(word.valid), line.i.payload.eq(word.payload)]
            return line.o
        taken = chunks(shape_of(plan.trace[0]), len(word.payload)).create(path=("taken",))
        m.d.comb += taken.payload.eq(register(m, word.payload.as_value(), "chunk"))
        m.d.sync += taken.valid.eq(word.valid)
        return taken

    def _sequence(self, m: Module) -> Any:
        """Does each step once its inputs and credits are there, and returns its operands or its chunk."""
        plan = self._placed.plan
        # The simulation's probes find the counters `wordsN` and `rows` by name.
        sequencer = Sequencer(m, plan.jobs, plan.steps, plan.rest)
        for index, needed in enumerate(words_by_job(plan, self._links)):
            if needed is not None:
                depth = self._placed.queues[index].depth
                sequencer.wait_for(self.written[index], needed, start=0, most=depth, name=f"words{index}")
        for index, outlet in enumerate(self._outlets):
            begun, depth = outlet.words_begun, outlet.credits
            needed = np.bincount(plan.jobs_at[-1], begun, plan.jobs).astype(np.int64)
            sequencer.wait_for(self.freed[index], needed, start=depth, most=depth, name=f"credits{index}")
        if self._takes_turns:
            sequencer.wait_for(
                self.turn, np.eye(1, plan.jobs, dtype=np.int64)[0], start=1, most=1, name="turns"
            )
        m.d.sync += self.finished.eq(sequencer.ends_job & sequencer.job.last)
        read = self._buffer if plan.has_line_buffer else self._tap if plan.nest else self._merge
        upstream = read(m, sequencer)
        sequencer.finish()
        m.d.comb += self.fire.eq(sequencer.fire)
        return upstream

    def _buffer(self, m: Module, sequencer: Sequencer) -> Any:
        """Builds the line buffer, makes each step wait for its rows, and returns its operands."""
        plan, depth = self._placed.plan, self._placed.buffer_rows
        assert plan.nest
        m.submodules.line_buffer = buffer = LineBuffer(
            plan.nest, self._links[0].downsizer, depth, plan.family
        )
        wiring.connect(m, wiring.flipped(self.i0), buffer.i)
        needs = plan.nest.row_dependencies
        mid_job = MidJobWaits(needs.waits_mid_job.astype(np.int64), needs.rows_per_step)
        sequencer.wait_for(
            buffer.filled, needs.rows_to_start, start=0, most=depth, name="rows", mid_job=mid_job
        )
        m.d.comb += buffer.fire.eq(sequencer.fire)
        return buffer.o

    def _tap(self, m: Module, sequencer: Sequencer) -> Any:
        """Shifts a slot into the tap line with each job, and returns its operands."""
        nest, link = self._placed.plan.nest, self._links[0]
        assert nest
        m.submodules.reader0 = reader = Downsizer(link.downsizer, shape_of(link.codes))
        m.submodules.tap_line = line = TapLine(nest, late=True, primes=self._primes)
        sequencer.require(~line.priming)
        wiring.connect(m, wiring.flipped(self.i0), reader.i)
        begins_job = sequencer.step.output(np.arange(nest.step_count) == 0, "first")
        has_slot = sequencer.job.output(np.arange(nest.jobs) < nest.slots, "has_slot")
        m.d.sync += [reader.step.eq(sequencer.fire & begins_job & has_slot), line.i.valid.eq(sequencer.fire)]
        m.d.comb += line.i.payload.eq(reader.o.payload)
        return line.o

    def _merge(self, m: Module, sequencer: Sequencer) -> Any:
        """Returns the inputs concatenated: read in turn, or all at once if a chunk is a whole position."""
        plan, shape = self._placed.plan, shape_of(self._placed.plan.trace[0])
        readers = []
        for index, steps in enumerate(merge_steps(plan)):
            link = self._links[index]
            m.submodules[f"reader{index}"] = reader = Downsizer(link.downsizer, shape_of(link.codes))
            wiring.connect(m, wiring.flipped(self.source(index)), reader.i)
            its_turn = sequencer.step.output(
                np.isin(np.arange(plan.steps), range(plan.steps)[steps]), f"turn{index}"
            )
            m.d.sync += reader.step.eq(sequencer.fire & its_turn)
            readers.append(reader)
        if len(readers) == 1:
            return readers[0].o
        parts = [pack(reader.o.payload, shape) for reader in readers]
        positions = plan.positions[0]
        chunk = Cat(part.word_select(n, len(part) // positions) for n in range(positions) for part in parts)
        if plan.steps > 1:
            chunk = parts[0]
            for reader, part in zip(readers[1:], parts[1:], strict=True):
                chunk = Mux(reader.o.valid, part, chunk)
        merged = chunks(shape, positions * plan.lanes).create(path=("merged",))
        m.d.comb += merged.payload.eq(register(m, chunk, "chunk"))
        m.d.comb += merged.valid.eq(delay_pulse(m, sequencer.fire, 3, "valid"))
        return merged
