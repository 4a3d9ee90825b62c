"""The datasheet of a generated core: its stages, FIFOs and predicted cycles.

It is stored in build.json, so testbenches and the report need no plan. The field names of `StageSheet` and
`FifoSheet` are keys of that file, and their annotations are the ranges that it is checked against.
"""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from iqflow.common.bounds import Count, Positive
from iqflow.hw.plan.pipeline.design import Design, PlacedStage, Queue
from iqflow.quant.ops import Source
from iqflow.quant.program import Program


def mac_utilization(macs: int, interval: int, multipliers: int) -> float:
    """Returns the share of the multipliers' cycles in one interval that `macs` fill, or 0 without any."""
    return macs / (interval * multipliers) if multipliers else 0.0


@dataclass(frozen=True)
class FifoSheet:
    """A FIFO that carries channels `start` to `stop` of `stream`.

    A frame passes as `packets` packets, each padded to whole words. Depths are in words.
    """

    stream: Count  # 0 is the input, and n the output of stage n − 1.
    start: Count
    stop: Count
    packets: Positive
    codes_per_word: Annotated[int, Meta(ge=1, le=1 << 20)]
    code_bits: Annotated[int, Meta(ge=1, le=64)]
    signed: bool
    depth: Count
    predicted_peak: Count
    part: Count = 0  # The device that it is on.

    @property
    def word_bits(self) -> int:
        """Returns the FIFO's width."""
        return self.codes_per_word * self.code_bits


@dataclass(frozen=True)
class StageSheet:
    """A pipeline stage: what was fused into it, its folding, and its work per frame."""

    name: str
    nodes: list[str]  # The model's nodes that it replaces.
    ops: list[str]
    output: str
    fold: str  # PE × SIMD × taps per cycle / output lanes.
    macs: Count
    multipliers: Count
    busy_cycles: Count
    line_buffer_rows: Count
    part: Count = 0  # The device that it is on.
    loop_cycles: Count = 0  # Of a recurrent stage: what its loop takes for a frame, waiting included.

    def utilization_at(self, interval: int) -> float | None:
        """Returns the stage's MAC utilization, or None if it has no multipliers."""
        return mac_utilization(self.macs, interval, self.multipliers) if self.multipliers else None


@dataclass(frozen=True)
class Datasheet:
    """The figures of one core. `interval` and `latency` are the predicted ones, in cycles."""

    top: str
    input_bytes: int
    interval: int
    latency: int
    stages: tuple[StageSheet, ...]
    fifos: tuple[FifoSheet, ...]  # Each stage's inputs in turn, and then the logits'.
    address_bits: int = 0  # Of the AXI4-Lite port, if there is one.

    @property
    def multipliers(self) -> int:
        """Returns the dense MACs per cycle that all stages together can do."""
        return sum(stage.multipliers for stage in self.stages)

    @property
    def stream_names(self) -> list[str]:
        """Returns the name of what writes each stream."""
        return ["input", *(stage.name for stage in self.stages)]

    @property
    def parts(self) -> list[str]:
        """Returns the Verilog module for each device, or nothing if there is only one."""
        last = self.stages[-1].part
        return [f"{self.top}_part{part}" for part in range(last + 1)] if last else []

    @classmethod
    def of(cls, design: Design, top: str) -> "Datasheet":
        """Returns the datasheet of `design`, generated as module `top`."""
        placed = [(stage, design.part_of(index)) for index, stage in enumerate(design.stages)]
        stages = tuple(_stage_sheet(stage, part) for stage, part in placed)
        fifos = [_fifo_sheet(queue, part) for stage, part in placed for queue in stage.queues]
        fifos.append(_fifo_sheet(design.logit_queue, len(design.splits)))
        return cls(
            top,
            design.input_bytes,
            design.interval,
            design.latency,
            stages,
            tuple(fifos),
            design.address_bits,
        )

    def check(self, program: Program) -> None:
        """Raises ValueError unless this could be the datasheet of a core for `program`."""
        if [stage.name for stage in self.stages] != [stage.name for stage in program.stages]:
            raise ValueError("its stages are not those of its model")
        sources = [source for stage in program.stages for source in stage.sources]
        sources.append(Source(len(program.stages), 0, len(program.classes)))
        if [Source(fifo.stream, fifo.start, fifo.stop) for fifo in self.fifos] != sources:
            raise ValueError("its FIFOs are not those of its stages")
        if any(program.streams[f.stream].length * (f.stop - f.start) % f.packets for f in self.fifos):
            raise ValueError("its FIFOs do not suit their streams")
        parts = [stage.part for stage in self.stages] + [fifo.part for fifo in self.fifos]
        if not max(parts) == self.stages[-1].part < len(self.stages):
            raise ValueError("its devices are impossible")
        # A simulation waits an interval and a latency for surplus words, so absurd ones would hang it.
        work = sum(
            stage.macs + stage.multipliers + stage.busy_cycles + stage.loop_cycles for stage in self.stages
        )
        work += sum(fifo.depth + fifo.predicted_peak for fifo in self.fifos)
        work += sum(codes.length * codes.channels for trace in program.traces for codes in trace)
        if max(self.interval, abs(self.latency)) > 64 * work + 2**16:
            raise ValueError("its cycles are impossible")


def _stage_sheet(placed: PlacedStage, part: int) -> StageSheet:
    plan = placed.plan
    return StageSheet(
        name=plan.stage.name,
        nodes=list(plan.stage.nodes),
        ops=[op.name for op in plan.stage.ops],
        output=str(plan.trace[-1]),
        fold="+".join(map(str, plan.folds)),
        macs=plan.macs,
        multipliers=plan.multipliers,
        busy_cycles=plan.jobs * plan.steps,
        line_buffer_rows=placed.buffer_rows,
        part=part,
        loop_cycles=plan.cycles if plan.cell else 0,
    )


def _fifo_sheet(queue: Queue, part: int) -> FifoSheet:
    source, upsizer, codes = queue.link.source, queue.link.upsizer, queue.link.codes
    return FifoSheet(
        source.stream,
        source.start,
        source.stop,
        upsizer.packets,
        upsizer.width,
        codes.bits,
        codes.signed,
        queue.depth,
        queue.most_held,
        part,
    )
