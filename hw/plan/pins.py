"""Folds that the user fixes by hand, written as the plan prints them: conv2=4x8x3/2."""

import re
from collections.abc import Sequence
from dataclasses import astuple
from math import log

from iqflow.common.errors import InputError
from iqflow.hw.plan.block import Block, blocks_of
from iqflow.hw.plan.options import legal_folds
from iqflow.hw.plan.sweep import Fold
from iqflow.quant.program import Program

_FOLD = re.compile(r"([1-9]\d{0,8})[x×]([1-9]\d{0,8})[x×]([1-9]\d{0,8})(?:/([1-9]\d{0,8}))?")


def parse_pins(pins: Sequence[str], program: Program) -> dict[int, tuple[Fold, ...]]:
    """By the stage's index."""
    blocks = {block.stage.name: block for block in blocks_of(program)}
    parsed = {}
    for pin in pins:
        name, _, folds = pin.replace(" ", "").partition("=")
        if name not in blocks:
            raise InputError(f"cannot pin {name!r}, as there is no such stage; there are {', '.join(blocks)}")
        parsed[blocks[name].stream - 1] = _folds(blocks[name], folds.lower().split("+"))
    return parsed


def _folds(block: Block, texts: list[str]) -> tuple[Fold, ...]:
    name, legal = block.stage.name, legal_folds(block)
    matches = [found for text in texts if (found := _FOLD.fullmatch(text))]
    if not len(matches) == len(texts) == len(legal):
        form = "+".join(["OUTPUTSxINPUTSxTAPS[/LANES]"] * len(legal))
        example = "+".join(str(folds[len(folds) // 2]) for folds in legal).replace("×", "x")
        raise InputError(f"cannot read the pin for {name}; write {name}={form}, such as {name}={example}")
    return tuple(_fold(name, found, folds) for found, folds in zip(matches, legal, strict=True))


def _fold(name: str, found: re.Match[str], legal: list[Fold]) -> Fold:
    wanted = tuple(int(part) for part in found.groups() if part)
    nearest = min(
        legal, key=lambda fold: sum(abs(log(a / b)) for a, b in zip(astuple(fold), wanted, strict=False))
    )
    if astuple(nearest)[: len(wanted)] != wanted:
        raise InputError(
            f"{name} cannot be built as {found[0]}, which does not fit its shape; the nearest is {nearest}"
        )
    return nearest
