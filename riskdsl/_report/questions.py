"""What a calculator asks of a person: each column that the model reads, once."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from riskdsl._bind.uses import EQUALITIES
from riskdsl._checker import check_model
from riskdsl._diagnostics import Findings
from riskdsl._ir.dates import days_of, spell_date
from riskdsl._ir.expr import CONSTANTS, Expr, Scalar, column, spell_number
from riskdsl._ir.model import Feature, Model

NOT_MEASURED = "not measured"
_ANY_OTHER = "any other"


@dataclass(frozen=True)
class Choice:
    label: str
    value: Scalar | None  # `None` is missing


@dataclass(frozen=True)
class Question:
    """One that `takes_a_number` has its special codes as `choices`. The last choice is always "not measured"."""

    column: str
    label: str
    takes_a_number: bool
    is_date: bool  # which is typed, as a number is
    choices: list[Choice]
    missing_codes: list[float]
    range: tuple[float, float] | None  # in training
    fill: str | None  # what a missing value is taken as
    used_in: list[str]  # the features that are worked out from it
    is_whole: bool  # in every training row
    is_count: bool  # so a phone may offer digits alone


def questions(model: Model) -> list[Question]:
    labels = {name.value: text for name, text in check_model(model.source, Findings(), model.overrides).labels.items()}
    return [_question(model, name, labels) for name in model.needed_columns]


def _question(model: Model, name: str, labels: dict[str, str]) -> Question:
    subject, read = column(name), model.columns[name]
    readers = [feature for feature in model.features if name in feature.expr.columns()]
    own = [feature for feature in readers if _is_itself(feature.expr, subject)]
    exprs = [feature.expr for feature in readers]

    def spelled(value: Scalar) -> str:
        if read.type == "flag" and value in (0, 1):
            return "yes" if value else "no"
        if read.type == "date":
            return spell_date(float(value))
        named = (label for feature in own if (label := feature.label_of(value)))
        return next(named, value if isinstance(value, str) else spell_number(value))

    is_exposure = model.outcome.exposure is not None and name in model.outcome.exposure.columns()
    only_levels = not is_exposure and all(feature in own and feature.levels for feature in readers)
    takes_a_number = read.type in ("number", "date") and not only_levels
    parts = [part for expr in exprs for part in expr.walk() if subject in part.args]
    if parts and not is_exposure and subject not in exprs and all(part.op == "missing" for part in parts):
        takes_a_number, choices = False, [Choice("measured", _another(name, []) if read.type == "text" else 1.0)]
    elif takes_a_number:
        codes = _constants(exprs, subject, ("unless",))
        choices = [Choice(_code_label(float(code), spelled(code)), code) for code in codes]
    else:
        levels: list[Scalar] = [0.0, 1.0] if read.type == "flag" else _levels(model, subject, own, exprs)
        choices = [Choice(spelled(level), level) for level in levels]
        choices += [] if read.type == "flag" else [Choice(_ANY_OTHER, _another(name, levels))]
    # A file of the first format has no ranges of columns.
    span = model.training.ranges.get(name) or next(
        ((feature.low, feature.high) for feature in own if model.training.rows), None
    )
    # An older file says only which features were whole.
    is_whole = name in model.training.whole_columns or bool(own and span and all(feature.whole for feature in own))
    return Question(
        column=name,
        label=labels.get(name, own[0].label if own else name),
        takes_a_number=takes_a_number,
        is_date=read.type == "date",
        choices=[*choices, Choice(NOT_MEASURED, None)],
        missing_codes=list(_numbers(read.missing, days_of if read.type == "date" else float)),
        range=span if takes_a_number else None,
        fill=next(map(spelled, _constants(exprs, subject, ("fill",))), None),
        used_in=[feature.label for feature in readers if feature not in own],
        is_whole=is_whole,
        is_count=bool(is_whole and span and span[0] >= 0),
    )


def _is_itself(expr: Expr, subject: Expr) -> bool:
    bare = expr.bare
    return bare == subject or (bare.op == "true" and bare.args[0].bare == subject)


def _constants(exprs: list[Expr], subject: Expr, operators: tuple[str, ...]) -> list[Scalar]:
    """Those that stand beside the column under one of these operators."""
    parts = (part for expr in exprs for part in expr.walk() if part.op in operators)
    beside = (part for part in parts if any(_is_itself(argument, subject) for argument in part.args))
    return list(dict.fromkeys(argument.value for part in beside for argument in part.args if argument.op in CONSTANTS))


def _levels(model: Model, subject: Expr, own: list[Feature], exprs: list[Expr]) -> list[Scalar]:
    """A note on unseen levels lists those that training had, which the features need not name."""
    seen = _constants([note.when for note in model.notes if note.when.op == "not"], subject, ("in",))
    named = _constants(exprs, subject, (*EQUALITIES, "fill"))
    return list(dict.fromkeys([*(level for feature in own for level in feature.levels), *seen, *named]))


def _another(name: str, levels: list[Scalar]) -> Scalar:
    """A value that is none of the levels. No cell ends in a space, since cells are trimmed."""
    numbers = [level for level in levels if not isinstance(level, str)]
    return 2 * max(map(abs, numbers)) + 1 if numbers else f"{name} "


def _code_label(code: float, spelled: str) -> str:
    return f"code {spelled}" if spelled == spell_number(code) else f"{spelled} ({spell_number(code)})"


def _numbers(values: tuple[Scalar, ...], read: Callable[[str], float]) -> Iterator[float]:
    for value in values:
        with suppress(ValueError):
            if math.isfinite(number := read(str(value))):
                yield number
