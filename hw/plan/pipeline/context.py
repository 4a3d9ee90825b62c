"""Describes a stage together with what planning must know of its neighbours, and cuts stages into pieces."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from iqflow.hw.plan.released import released_names
from iqflow.quant.codes import Codes
from iqflow.quant.ops import Op, Pick, Pool, Recurrence, Reverse, Reweight, Source, Window
from iqflow.quant.program import Program, Stage


@dataclass(frozen=True, eq=False)
class Feed:
    """A feed is a range of channels that a stage reads, and the whole stream that it is part of."""

    source: Source
    whole: Codes

    @cached_property
    def codes(self) -> Codes:
        """Returns the codes of the channels that are read."""
        channels = slice(self.source.start, self.source.stop)
        return Codes(self.whole.length, self.whole.low[channels], self.whole.high[channels])


@released_names(swept="windowed")
@dataclass(frozen=True, eq=False)
class StageContext:
    """A context is one stage of a program, with the streams that it reads and how its own is read."""

    stage: Stage
    trace: tuple[Codes, ...]  # What enters it, and what leaves each operation.
    feeds: tuple[Feed, ...]  # One for each of the stage's sources.
    stream: int  # The one that it writes.
    edges: frozenset[int] = frozenset()  # The channels at which its readers' ranges begin or end.
    awaits_frame: bool = False  # Whether it starts only once a whole frame is in, as in the unfused baseline.

    @cached_property
    def windowed(self) -> list[int]:
        """Returns the indices of the operations that have a fold. A stage with none has one for its lanes."""
        ops = zip(self.stage.ops, self.trace, strict=False)
        return [index for index, (op, codes) in enumerate(ops) if op.is_windowed(codes.length)]

    @cached_property
    def recurrence(self) -> tuple[Recurrence, list[Codes]] | None:
        """Returns the recurrence that opens it, if one does, with the range of each of its cell's streams."""
        if not isinstance(op := next(iter(self.stage.ops), None), Recurrence):
            return None
        return op, op.streams(self.trace[0], *(feed.codes for feed in self.side_feeds(op)))

    def may_write(self, lanes: int) -> bool:
        """Returns whether every reader's range of channels falls on whole chunks of `lanes`."""
        channels = self.trace[-1].channels
        return lanes >= channels or not any(edge % lanes for edge in self.edges - {channels})

    def positions_along(self, positions: int, lanes: int) -> list[int] | None:
        """Returns the size of a bundle at each operation and at the end, or None if one cannot take it."""
        along = [positions]
        for index, op in enumerate(self.stage.ops):
            if positions > 1 and index not in self.windowed:
                if isinstance(op, Reweight | Reverse | Recurrence) or (
                    op.side_inputs and lanes != self.trace[index].channels
                ):
                    return None
                if isinstance(op, Pool):
                    if not (together := pooled_together(op.window, positions)):
                        return None
                    positions //= together
                if isinstance(op, Pick):
                    positions = 1
            along.append(positions)
        return along

    def side_feeds(self, op: Op) -> tuple[Feed, ...]:
        """Returns the feed of each of an operation's side inputs."""
        return tuple(next(it for it in self.feeds if it.source == source) for source in op.side_inputs)

    def feed_of(self, add: Op) -> Feed:
        """Returns the feed of an operation that has just one side input."""
        (feed,) = self.side_feeds(add)
        return feed

    def piece(self, start: int, stop: int) -> "StageContext":
        """Returns operations `start` to `stop` as a stage.

        The stream between two pieces is numbered with the index of its cut, negated.
        """
        ops = self.stage.ops[start:stop]
        if len(ops) == len(self.stage.ops):
            return self
        inputs = self.feeds[: len(self.stage.inputs)]
        if start:
            inputs = (Feed(Source(-start, 0, self.trace[start].channels), self.trace[start]),)
        feeds = inputs + tuple(feed for op in ops for feed in self.side_feeds(op))
        stage = Stage(self.stage.name, tuple(feed.source for feed in inputs), ops)
        piece = StageContext(stage, self.trace[start : stop + 1], feeds, -stop)
        return replace(piece, stream=self.stream, edges=self.edges) if stop == len(self.stage.ops) else piece


def pooled_together(window: Window, positions: int) -> int:
    """Returns how many of a bundle's positions go into one result of a running pool, or 0 if that varies."""
    if window.count == 1 or window.kernel % positions == 0:
        return positions
    return 0 if positions % window.kernel else window.kernel


def contexts_of(program: Program, *, awaits_frame: bool = False) -> list[StageContext]:
    """Returns the context of each stage."""
    streams, edges = program.streams, [set[int]() for _ in program.streams]
    for stage in program.stages:
        for source in stage.sources:
            edges[source.stream] |= {source.start, source.stop}
    return [
        StageContext(stage, trace, feeds, stream, frozenset(edges[stream]), awaits_frame)
        for stream, (stage, trace) in enumerate(zip(program.stages, program.traces, strict=True), 1)
        for feeds in [tuple(Feed(source, streams[source.stream]) for source in stage.sources)]
    ]


def uncut_name(name: str) -> str:
    """Returns the name of the compiler's stage that a piece is from. Pieces are name, name.2, name.3."""
    return name.partition(".")[0]


def cut_program(program: Program, cuts: Sequence[Sequence[int]]) -> Program:
    """Returns the same function, with each stage cut ahead of the operations that `cuts` gives for it."""
    if not any(cuts):
        return program
    stages: list[Stage] = []
    moved = [0]  # Each old stream's new number.

    def follow(source: Source) -> Source:
        return replace(source, stream=moved[source.stream])

    for stage, trace, places in zip(program.stages, program.traces, cuts, strict=True):
        ops = [op.rewired(follow) for op in stage.ops]
        for number, (start, stop) in enumerate(pairwise([0, *places, len(ops)])):
            if number:
                name, inputs = f"{stage.name}.{number + 1}", (Source(len(stages), 0, trace[start].channels),)
                stages.append(Stage(name, inputs, tuple(ops[start:stop])))
            else:
                stages.append(replace(stage, inputs=tuple(map(follow, stage.inputs)), ops=tuple(ops[:stop])))
        moved.append(len(stages))
    return replace(program, stages=tuple(stages))
