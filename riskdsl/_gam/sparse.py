"""Runs a plan under limits on its features: drops those whose shapes matter least, and fits the rest again."""

from collections.abc import Callable

from msgspec.structs import replace

from riskdsl._gam import Learned
from riskdsl._ir.plan import Plan

# The limits as a function of the features that are kept: by how many features, in all, they are passed.
Excess = Callable[[set[str]], int]


def _keeping(plan: Plan, kept: set[str]) -> Plan:
    return replace(
        plan,
        sides={name: side for name, side in plan.sides.items() if name in kept},
        shapes=tuple(shape for shape in plan.shapes if kept.issuperset(shape.features)),
        pairs=tuple(pair for pair in plan.pairs if kept.issuperset(pair.features)),
        repairs=tuple(repair for repair in plan.repairs if repair.feature in kept),
    )


def within_limits(
    plan: Plan, run: Callable[[Plan], Learned], dropped: Callable[[set[str], str], set[str] | None], excess: Excess
) -> Learned:
    """Each round removes half of the excess, so that a feature can take over from one that it duplicates.

    `dropped` gives the features that remain without one, or `None` where it must stay.
    """
    kept = set(plan.sides) - {repair.feature for repair in plan.repairs if repair.range is None}
    erased = set(plan.sides) - kept
    while before := excess(kept):
        shapes = run(replace(_keeping(plan, kept | erased), pairs=(), pair_search=None)).shapes
        importance = {shape.name: shape.importance for shape in shapes}
        while excess(kept) > before // 2:
            options = [
                fewer
                for name in sorted(kept)
                if (fewer := dropped(kept, name)) is not None and excess(fewer) < excess(kept)
            ]
            if not options:
                break
            kept = max(options, key=lambda fewer: sum(map(importance.__getitem__, sorted(fewer))))
        if excess(kept) == before:
            break
    return run(_keeping(plan, kept | erased))
