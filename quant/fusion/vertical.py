"""Fuses vertically: each operation joins the stage of its post-dominator, if their kinds allow.

A stage is a chain with one output, so only an operation that every use of a stream goes through, its
post-dominator, can take that stream inside. Where paths fork and meet again, the longer path takes the
meeting point and the shorter waits in a FIFO.
"""

from collections import Counter
from dataclasses import dataclass, replace

from iqflow.quant.fusion.rules import fusion_obstacle
from iqflow.quant.fusion.wiring import merged_nodes, readers_of, rebuilt
from iqflow.quant.ops import Add, FusionKind, Op, Source
from iqflow.quant.program import Program, Stage


@dataclass(frozen=True)
class FusionGroup:
    """Records which kinds of operation one stage fused, and why it ends."""

    name: str
    kinds: tuple[FusionKind, ...]
    boundary: str  # Why it ends where it does.


def post_dominators(readers: list[list[int]]) -> list[int]:
    """Returns, for each stream, the first later one that all its paths to the last stream go through."""
    after = list(range(len(readers)))
    for stream in reversed(range(len(readers) - 1)):
        meeting, *others = readers[stream]
        for other in others:
            while meeting != other:
                meeting, other = (after[meeting], other) if meeting < other else (meeting, after[other])
        after[stream] = meeting
    return after


def fuse(program: Program) -> tuple[Program, tuple[FusionGroup, ...]]:
    """Takes stages of one operation, and gives fused, named ones."""
    readers, streams = readers_of(program), program.streams
    after, stages = post_dominators(readers), dict(enumerate(program.stages, 1))
    joined = {stream: [stream] for stream in stages}  # Those in the same group, in order.

    def ops_of(stream: int) -> tuple[Op, ...]:
        return tuple(op for member in joined[stream] for op in stages[member].ops)

    def boundary(stream: int) -> str | None:
        """Returns why `stream` must leave its stage, with {} for the stage of its post-dominator."""
        reader = stages[after[stream]]
        if after[stream] == stream:
            return "it gives the logits"
        if len(readers[stream]) > 1:
            return f"it is read {len(readers[stream])} times, by paths that meet in {{}}"
        if all(source.stream != stream for source in reader.inputs):
            return (
                "it is the skip that {} adds"
                if isinstance(reader.ops[0], Add)
                else "{} takes it as a side input"
            )
        if reader.inputs != (Source(stream, 0, streams[stream].channels),):
            return (
                "{} concatenates it with other streams"
                if len(reader.inputs) > 1
                else "{} reads a slice of it"
            )
        reason = fusion_obstacle(ops_of(stream), next(iter(reader.ops), None), streams[stream].length)
        return reason and f"{{}} comes next, and {reason}"

    ends = {}
    for stream in stages:
        if (reason := boundary(stream)) is None:
            group = sorted({*joined[stream], *joined[after[stream]]})
            joined |= dict.fromkeys(group, group)
        else:
            ends[stream] = reason

    fused, counts = {}, Counter[str]()
    for end in ends:
        members = [stages[member] for member in joined[end]]
        stage = Stage("", members[0].inputs, ops_of(end), merged_nodes(members))
        prefix = _name_prefix(stage, streams[stage.inputs[0].stream].length)
        counts[prefix] += 1
        fused[end] = replace(stage, name=f"{prefix}{counts[prefix]}")
    names = {member: stage.name for end, stage in fused.items() for member in joined[end]}
    result = rebuilt(program, fused, {})
    groups = tuple(
        FusionGroup(
            stage.name,
            _kinds(stage, [codes.length for codes in trace]),
            reason.format(names[after[end]]),
        )
        for (end, reason), stage, trace in zip(ends.items(), result.stages, result.traces, strict=True)
    )
    return result, groups


def _kinds(stage: Stage, lengths: list[int]) -> tuple[FusionKind, ...]:
    moves = (FusionKind.INJECTIVE,) if len(stage.inputs) > 1 or not stage.ops else ()
    return moves + tuple(op.kind(length) for op, length in zip(stage.ops, lengths, strict=False))


def _name_prefix(stage: Stage, length: int) -> str:
    concatenates = len(stage.inputs) > 1
    if not stage.ops:
        return "concat" if concatenates else "copy"
    first = stage.ops[0]
    is_minor = first.kind(length) in (FusionKind.ELEMENTWISE, FusionKind.BROADCAST) and not first.side_inputs
    return "concat" if concatenates and is_minor else first.stage_prefix
