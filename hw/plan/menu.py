"""The ways in which one of the compiler's stages can be built: fused or cut, each at many parallelisms."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise

from iqflow.hw.family import Family
from iqflow.hw.plan.block import Block
from iqflow.hw.plan.options import stage_options
from iqflow.hw.plan.resources import Resources
from iqflow.hw.plan.stage import StagePlan
from iqflow.hw.plan.sweep import Fold

Pricing = Callable[[StagePlan], Resources]

_MOST_CUTS = 2


@dataclass(frozen=True, eq=False)
class Option:
    cuts: tuple[int, ...]  # The operations that begin a piece of their own.
    plans: tuple[StagePlan, ...]  # One for each piece.
    cost: Resources
    area: float

    @cached_property
    def cycles(self) -> int:
        return max(plan.cycles for plan in self.plans)


class Menu:
    """With `pinned` folds, the stage stays fused and has that one option."""

    def __init__(
        self,
        block: Block,
        family: Family,
        pricing: Pricing,
        device: Resources,
        pinned: tuple[Fold, ...] | None,
    ) -> None:
        self.block, self._family, self._pricing, self._device = block, family, pricing, device
        self.is_pinned = pinned is not None
        plans = [StagePlan(block, pinned, family)] if pinned else stage_options(block, family)
        self._pieces = {(0, len(block.stage.ops)): sorted(plans, key=lambda plan: plan.multipliers)}
        self._priced: dict[StagePlan, Option] = {}

    @property
    def fused(self) -> list[StagePlan]:
        return self._pieces[0, len(self.block.stage.ops)]

    def options(self, interval: int, margin: float = 0) -> list[Option]:
        """Those that keep to `interval` with at most `margin` more area than the first, the smallest."""
        options = list(self._near_smallest(self.fused, interval, margin))
        # Where there is area to spend, faster pieces may be worth it for latency.
        for pace in (interval, interval // 2, interval // 4) if margin else (interval,):
            options += filter(None, (self.cut(cuts, pace) for cuts in self._cut_sets()))
        distinct = sorted(
            {option.plans: option for option in options}.values(), key=lambda option: option.area
        )
        return [option for option in distinct if option.area <= distinct[0].area + margin]

    def cut(self, cuts: tuple[int, ...], interval: int) -> Option | None:
        """The smallest option with just these cuts."""
        parts = []
        for piece in pairwise([0, *cuts, len(self.block.stage.ops)]):
            if piece not in self._pieces:
                plans = stage_options(self.block.piece(*piece), self._family)
                self._pieces[piece] = sorted(plans, key=lambda plan: plan.multipliers)
            able = self._near_smallest(self._pieces[piece], interval, 0)
            if (smallest := min(able, key=lambda option: option.area, default=None)) is None:
                return None
            parts.append(smallest)
        cost = sum((part.cost for part in parts), Resources())
        return Option(cuts, tuple(part.plans[0] for part in parts), cost, cost.area(self._device))

    def _cut_sets(self) -> Iterator[tuple[int, ...]]:
        places = () if self.is_pinned else range(1, len(self.block.stage.ops))
        return (cuts for count in range(1, _MOST_CUTS + 1) for cuts in combinations(places, count))

    def _near_smallest(self, plans: list[StagePlan], interval: int, margin: float) -> Iterator[Option]:
        """`plans` come by their multipliers, whose area alone rules the later ones out unpriced."""
        least = float("inf")
        for plan in plans:
            if plan.multipliers / self._device.dsp > least + margin:
                return
            if plan.cycles <= interval:
                if plan not in self._priced:
                    cost = self._pricing(plan)
                    self._priced[plan] = Option((), (plan,), cost, cost.area(self._device))
                least = min(least, self._priced[plan].area)
                yield self._priced[plan]
