"""A `Characteristic` for each possible reason, with an `Attribute` for each of its lines on the card.

An engine takes the first attribute that is true, and ranks the reason codes by their distance from the baselines.
Equal ones keep the order of the characteristics, as in `predict`.
"""

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from riskdsl._analysis.card_table import alone, variable
from riskdsl._analysis.reasons import NO_LOSS, Reason, ranked_reasons, told_reasons
from riskdsl._diagnostics import mistake
from riskdsl._export.pmml.fields import Fields
from riskdsl._export.pmml.syntax import apply, element, field
from riskdsl._ir.expr import Expr, Scalar, column, constant, spell
from riskdsl._ir.model import Feature, Model, sharing
from riskdsl._ir.values import Values
from riskdsl._scoring import predict
from riskdsl._scoring.bins import MISSING, UNSEEN, Bin
from riskdsl._scoring.evaluate import LARGEST_AMOUNT, Rows

# Some engines list a line that loses nothing among the reasons, so such a line has an empty code.
_NO_REASON = ""
_NEITHER_YES_NOR_NO = 2.0


class _Line(NamedTuple):
    """`points` rise with the risk. Text names the field that holds them, and `None` gives the row no score."""

    predicate: Element
    points: float | str | None
    reason: str = _NO_REASON


def _test(name: str, operator: str, value: Scalar) -> Element:
    return element("SimplePredicate", field=name, operator=operator, value=value)


def _joined(operator: str, tests: list[Element]) -> Element:
    return element("CompoundPredicate", *tests, booleanOperator=operator) if len(tests) > 1 else tests[0]


def _predicate(line: Bin, name: str) -> Element:
    if line == MISSING:
        return element("SimplePredicate", field=name, operator="isMissing")
    if levels := line.levels or (() if line.level is None else (line.level,)):
        return _joined("or", [_test(name, "equal", level) for level in levels])
    tests = []
    if line.low is not None:
        tests.append(_test(name, "greaterOrEqual" if line.closed in ("low", "both") else "greaterThan", line.low))
    if line.high is not None:
        tests.append(_test(name, "lessOrEqual" if line.closed in ("high", "both") else "lessThan", line.high))
    return _joined("and", tests) if tests else element("True")


def _like(card: Model, subject: Expr, value: float, predicate: Element) -> _Line:
    """For values that have no line on the card: the points and the reason that `predict` gives to one of them."""
    example = Rows(1, {subject: Values(np.array([value]))})
    ((place,),), labels, _ = ranked_reasons(card, example, 1)
    score = float(predict.scores(card, example)[0])
    return _Line(predicate, None if np.isnan(score) else score, labels[place])


def _amount_lines(card: Model, lowest: float, fields: Fields) -> Iterator[_Line]:
    """For the points of each unit: where they are above the lowest, and where they are not."""
    (feature,), term = card.features, next(filter(card.is_amount, card.terms), None)
    if term is None:
        yield _like(card, feature.raw, LARGEST_AMOUNT, element("True"))
        return
    held = Expr("max", (Expr("min", (feature.raw, constant(LARGEST_AMOUNT))), constant(-LARGEST_AMOUNT)))
    points = fields.name_of(Expr("*", (constant(term.points), held)), f"points of {feature.name}")
    loses = _test(points, "greaterThan", lowest + NO_LOSS)
    yield _like(card, feature.raw, np.sign(term.points) * LARGEST_AMOUNT, loses)._replace(points=points)
    yield _Line(element("True"), points)


def _feature_lines(model: Model, feature: Feature, lowest: float, fields: Fields) -> Iterator[_Line]:
    subject, card = feature.unfilled.without_truth, alone(model, feature)
    name, lines = fields.name_of(subject, feature.name), variable(model, feature).lines
    # A code may lie inside an interval, so the missing value and the codes come first.
    for line in sorted(lines, key=lambda line: (line.bin.unmarked != MISSING, _is_wide(line.bin.unmarked))):
        if not line.is_per_unit:
            points = None if line.bin.is_unscored else model.card_scale.shown_points(line.points)
            yield _Line(_predicate(line.bin.unmarked, name), points, line.reason)
    if feature.kind == "binary":
        yield _like(card, subject, _NEITHER_YES_NOR_NO, element("True"))
    elif feature.kind == "number":
        yield from _amount_lines(card, lowest, fields)


def _is_wide(line: Bin) -> bool:
    return line == UNSEEN or line.closed is not None


def _shared_lines(model: Model, reason: Reason, code: float, fields: Fields) -> Iterator[_Line]:
    """Where all its columns have a shared code, they score their baselines, and this line holds what they lose."""
    (whole,) = reason.features
    example = Rows(1, {column(name): Values(np.array([code])) for name in whole.expr.columns()})
    added = list(predict.contributions(model, example))
    lost = float(sum(added[part][0] for part in reason.parts)) - reason.lowest
    has_code = _test(fields.name_of(whole.expr, whole.name), "equal", 1.0)
    yield _Line(has_code, lost, whole.label if lost > NO_LOSS else _NO_REASON)
    yield _Line(element("True"), 0.0)


def _attribute(line: _Line, sign: int) -> Element:
    if line.points is None:
        return element(
            "Attribute",
            line.predicate,
            element("ComplexPartialScore", element("Constant", missing="true")),
            reasonCode=line.reason,
        )
    if not isinstance(line.points, str):
        return element("Attribute", line.predicate, partialScore=sign * line.points, reasonCode=line.reason)
    points = field(line.points) if sign == 1 else apply("*", sign, field(line.points))
    return element("Attribute", line.predicate, element("ComplexPartialScore", points), reasonCode=line.reason)


def characteristics(model: Model, fields: Fields) -> Element:
    codes = {code.line: code.code for code in sharing(model.features)}
    found, owners = [], dict[str, str]()
    for reason in told_reasons(model):
        (feature,), lowest = reason.features, reason.lowest
        if reason.when == feature.expr and feature.name in codes:
            lowest, lines = 0.0, list(_shared_lines(model, reason, codes[feature.name], fields))
        elif reason.when and feature.name in codes:
            continue  # its points are among those of the whole code
        else:
            lines = [_Line(_test(fields.name_of(reason.when), "equal", 0.0), lowest)] if reason.when else []
            lines += _feature_lines(model, feature, lowest, fields)
        for code in filter(None, (line.reason for line in lines)):
            if owners.setdefault(code, feature.name) != feature.name:
                message = f"`{owners[code]}` and `{feature.name}` both give the reason {spell(code)}"
                raise mistake("inexpressible", f"{message}, which PMML would rank as one", hint="label them apart")
        attributes = (_attribute(line, model.card_scale.sign) for line in lines)
        baseline = model.card_scale.shown_points(lowest)
        found.append(element("Characteristic", *attributes, name=feature.name, baselineScore=baseline))
    # A scorecard must have a characteristic.
    nothing = element("Characteristic", _attribute(_Line(element("True"), 0.0), 1), name="everyone", baselineScore=0)
    return element("Characteristics", *(found or [nothing]))
