"""Every form of `use`."""

from collections.abc import Iterator, Sequence

from riskdsl._constraints.context import COMPARE, SIDES, Expansion, Judgement
from riskdsl._ir.model import Model, Verdict
from riskdsl._ir.problem import LinearRow, SizeLimit
from riskdsl._ir.spec import Constraint, Size, Use


def expand_size(statement: Size, context: Expansion) -> Iterator[LinearRow]:
    offer = context.offer
    terms = offer.indices(statement.features) if statement.features else range(len(offer.terms))
    blocks = frozenset(offer.feature_index(offer.terms[term].feature) for term in terms)
    for side in SIDES[statement.op]:
        limit = float(side * statement.limit)
        used = dict.fromkeys(terms, float(side)) if statement.unit == "term" else {}
        features = dict.fromkeys(sorted(blocks), float(side)) if statement.unit == "feature" else {}
        if side > 0:
            yield SizeLimit(statement, limit, used=used, features=features, unit=statement.unit, blocks=blocks)
        else:
            yield LinearRow(statement, limit, used=used, features=features)


def _uses(model: Model) -> list[str]:
    """A feature's name for each term, or each axis of a shape."""
    return [term.feature for term in model.chosen_terms] + [
        axis.feature for shape in model.shapes for axis in shape.axes
    ]


def size_holds(statement: Size, context: Judgement) -> Verdict:
    among = {name.value for name in statement.features}
    used = [name for name in _uses(context.model) if not among or name in among]
    count = len(used) if statement.unit == "term" else len(set(used))
    met = COMPARE[statement.op](count, statement.limit)
    return Verdict(statement.span.line, statement.text, met, count, str(count))


def expand_use(statement: Use, context: Expansion) -> Iterator[LinearRow]:
    offer = context.offer
    for name in statement.features:
        wanted = dict.fromkeys(offer.indices([name]), -1.0)
        if not statement.triggers:
            yield LinearRow(statement, -1, used=wanted)
        for trigger in statement.triggers:
            if trigger.value != name.value:
                yield LinearRow(statement, 0, used=wanted, features={offer.feature_index(trigger.value): 1.0})


def use_holds(statement: Use, context: Judgement) -> Verdict:
    used = set(_uses(context.model))
    applies = not statement.triggers or any(name.value in used for name in statement.triggers)
    met = not applies or all(name.value in used for name in statement.features)
    return Verdict(statement.span.line, statement.text, met)


def _count(statement: Size, kept: set[str]) -> int:
    return len(kept & {name.value for name in statement.features} if statement.features else kept)


def excess_features(statements: Sequence[Constraint], kept: set[str]) -> int:
    limits = (statement for statement in statements if isinstance(statement, Size) and statement.op != ">=")
    return sum(max(_count(statement, kept) - int(statement.limit), 0) for statement in limits)


def without_feature(statements: Sequence[Constraint], kept: set[str], feature: str) -> set[str] | None:
    """What is left once it and all that needs it are gone, or `None` if a statement asks for more."""
    left, uses = kept - {feature}, [statement for statement in statements if isinstance(statement, Use)]
    while lacking := [
        statement
        for statement in uses
        if not left >= {name.value for name in statement.features}
        and (not statement.triggers or left & {name.value for name in statement.triggers})
    ]:
        if not all(statement.triggers for statement in lacking):
            return None
        left -= {name.value for statement in lacking for name in statement.triggers}
    floors = (statement for statement in statements if isinstance(statement, Size) and statement.op != "<=")
    return left if all(_count(statement, left) >= statement.limit for statement in floors) else None
