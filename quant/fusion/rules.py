"""Decides from their fusion kinds which operation may follow which within one stage."""

from collections.abc import Sequence

from iqflow.quant.ops import Conv, FusionKind, Op, Recurrence


def fusion_obstacle(group: Sequence[Op], op: Op | None, length: int) -> str | None:
    """Returns why `op` cannot run behind the operations `group` in their stage, or None if it can."""
    kind = FusionKind.INJECTIVE if op is None else op.kind(length)
    if isinstance(op, Recurrence):
        return "its loop needs a sequencer of its own"
    if kind is FusionKind.OPAQUE or (isinstance(op, Conv) and not op.is_pointwise(length)):
        return "its window needs a line buffer"
    if kind is not FusionKind.COMPLEX:
        return None
    opens_grouped = (
        bool(group) and isinstance(group[0], Conv) and group[0].groups > 1 and not group[0].moves_only
    )
    if opens_grouped and all(each.kind(length) is FusionKind.ELEMENTWISE for each in group[1:]):
        return None  # Depthwise, then pointwise: one position of the intermediate stays in registers.
    return "it has a MAC array of its own"
