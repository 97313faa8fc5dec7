"""`monotone` and `shape` on a card. Features that read the same column are held to `monotone` together."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from riskdsl._constraints.context import Expansion, Judgement, Offer
from riskdsl._constraints.points import value_points
from riskdsl._diagnostics import mistake
from riskdsl._ir.arrays import Array
from riskdsl._ir.model import Feature, Model, Term, Verdict
from riskdsl._ir.problem import LinearRow, Turn
from riskdsl._ir.spec import Monotone, Name, Shaped, Sign
from riskdsl._scoring.cases import Block, possible_cases
from riskdsl._scoring.neutral import regressors

_NOISE = 1e-9
_WAYS: dict[tuple[int, ...], str] = {(1,): "increasing", (-1,): "decreasing", (1, -1): "flat"}


def _moving_with(feature: Feature, terms: Sequence[Term]) -> dict[int, Term]:
    """Another feature's `is missing` counts too: `age >= 60 and smoker` can turn missing as age rises."""
    columns = set(feature.expr.columns())
    return {
        index: term
        for index, term in enumerate(terms)
        if (term.role == "value" or term.feature != feature.name)
        and term.role != "shared"  # it is off wherever the column holds an amount
        and columns & set(term.expr.columns())
    }


def _paths(feature: Feature, terms: Sequence[Term], offer: Offer) -> tuple[Block, Array] | None:
    """Cases, and their indices in lines along which only the feature rises. `None` for a condition."""
    (block,) = possible_cases(terms, offer.features, offer.observed(), [feature.expr], any_input=True)
    if feature.expr.bare not in block.quantities:
        return None
    axis = block.quantities.index(feature.expr.bare)
    lines = np.moveaxis(np.arange(block.rows.size).reshape(block.shape), axis, -1).reshape(-1, block.shape[axis])
    value = block.rows.values(feature.expr.bare).take(lines[0])
    return block, lines[:, ~value.missing & ~np.isin(value.numbers, feature.specials)]


def directed(statement: Sign | Monotone) -> list[tuple[Name, int]]:
    return [(name, direction) for name in statement.features for direction in statement.directions_of(name.value)]


def expand(statement: Monotone, context: Expansion) -> Iterator[LinearRow | Turn]:
    yield from (Turn(statement, turn.steps) for shaped in statement.turns for turn in expand_turn(shaped, context))
    for name, direction in directed(statement):
        feature = context.offer.features[name.value]
        moving = _moving_with(feature, context.offer.terms)
        others = sorted({term.feature for term in moving.values()} - {feature.name})
        if not others:
            for rise in _steps_along(feature, context.offer):
                yield LinearRow(statement, 0, points={term: -direction * x for term, x in rise.items()})
            continue
        paths = _paths(feature, list(moving.values()), context.offer)
        if paths is None:
            message = f"`{others[0]}` reads the same column as `{name.value}`, which is a condition"
            raise mistake("entangled", message, name.span, "use `sign` for its points alone")
        block, lines = paths
        values = np.array(list(regressors(moving.values(), context.offer.features, block.rows))).T
        steps = np.diff(values[lines], axis=1).reshape(-1, len(moving))
        steps[np.abs(steps) <= _NOISE * np.maximum(np.abs(values).max(axis=0), 1) * 1e-3] = 0
        steps = steps[steps.any(axis=1)]
        for step in np.unique(steps / np.abs(steps).max(axis=1, keepdims=True), axis=0):
            factors = {index: -direction * float(factor) for index, factor in zip(moving, step, strict=True) if factor}
            yield LinearRow(statement, 0, points=factors)


def _steps_along(feature: Feature, offer: Offer) -> list[dict[int, float]]:
    """What each step from one bin or level to the next adds, by term."""
    terms = offer.of_feature(feature.name, "value")
    if feature.kind in ("bins", "ordered") and offer.layouts[feature.name] == "each":
        return [{lower: -1.0, upper: 1.0} for lower, upper in pairwise(terms)]
    is_turned = [feature.kind == "thresholds" and offer.terms[term].expr.op in ("<", "<=") for term in terms]
    return [{term: -1.0 if turned else 1.0} for term, turned in zip(terms, is_turned, strict=True)]


def expand_turn(statement: Shaped, context: Expansion) -> Iterator[Turn]:
    for name in statement.features:
        feature = context.offer.features[name.value]
        if others := sorted(
            {term.feature for term in _moving_with(feature, context.offer.terms).values()} - {feature.name}
        ):
            message = f"`{others[0]}` reads the same column as `{name.value}`, and could undo this"
            raise mistake("entangled", message, name.span, "keep one of the two")
        steps = _steps_along(feature, context.offer)
        yield Turn(statement, tuple({term: statement.side * x for term, x in step.items()} for step in steps))


def falls_then_rises(steps: Array, noise: float = 0.0) -> bool:
    return not (np.maximum.accumulate(steps > noise) & (steps < -noise)).any()


def turn_holds(statement: Shaped, context: Judgement) -> Verdict:
    steps = (np.diff(value_points(name.value, context.model)) for name in statement.features)
    return Verdict(statement.span.line, statement.text, all(falls_then_rises(statement.side * step) for step in steps))


def holds(statement: Monotone, context: Judgement) -> Verdict:
    features = context.offer.features
    met = all(_never_turns(features[name.value], direction, context) for name, direction in directed(statement))
    met &= all(turn_holds(turn, context).holds for turn in statement.turns)
    return verdict_on_directions(statement, met, context.model)


def verdict_on_directions(statement: Sign | Monotone, met: bool, model: Model) -> Verdict:
    """It says which way `auto` found each of the model's features to go. Levels that it ranked itself always rise."""
    words: dict[str, str] = {}
    if isinstance(statement, Monotone):
        words = {name: _WAYS[directions] for name, directions in statement.found.items()}
        words |= {turn.features[0].value: turn.curve for turn in statement.turns}
    listed = [feature.name for feature in model.features if not feature.groups]
    ways = {word: [name for name in listed if words.get(name) == word] for word in (*_WAYS.values(), "valley", "peak")}
    shown = "; ".join(f"{word}: {', '.join(names)}" for word, names in ways.items() if names)
    return Verdict(statement.span.line, statement.text, met, shown=shown)


def _never_turns(feature: Feature, direction: int, context: Judgement) -> bool:
    terms = list(_moving_with(feature, context.model.terms).values())
    if not terms:
        return True
    if feature.kind == "binary" and {term.feature for term in terms} == {feature.name}:
        return direction * terms[0].points > 0
    if feature.kind in ("bins", "ordered") and {term.feature for term in terms} == {feature.name}:
        return bool((direction * np.diff(value_points(feature.name, context.model)) >= 0).all())
    paths = _paths(feature, terms, context.offer)
    if paths is None:
        return direction * sum(term.points * (-1 if term.expr.op in ("<", "<=") else 1) for term in terms) >= 0
    block, lines = paths
    score = np.sum([term.points * block.rows.amounts(term.expr) for term in terms], axis=0)
    return bool((direction * np.diff(score[lines], axis=1) >= -_NOISE * max(1, np.abs(score).max())).all())
