"""Tells which value of an outcome is the event, where its words say so."""

import re
from collections.abc import Callable, Sequence

from riskdsl._bind.identifiers import words_of
from riskdsl._diagnostics import RiskError, counted, listing, mistake
from riskdsl._ir.expr import Expr, Scalar, constant, spell

# These are matched against all the words of a level, so "alive with relapse" is neither.
_EVENT = re.compile(
    r"dead|died|death|deceased|event|fail(ed|ure)|relapsed?|recurr(ed|ence)|progress(ed|ion)|default(ed)?|churned"
    r"|(un|not )censored|bad|malignant|pos(itive)?|present|case|sick|diseased?|abnormal|fraud(ulent)?|charged off"
)
_NO_EVENT = re.compile(
    r"alive|living|surviv(ed|or)|(right )?censor(ed)?|none|(no|not|non) .+|\w+ ?free"
    r"|good|benign|neg(ative)?|absent|control|healthy|normal"
)
_NEGATIONS = ("no", "not", "non")
_DEATH = re.compile(r"\b(dead|died|deaths?|deceased)\b")
_LEFT = re.compile(r"lost( to follow ?up)?|ltfu|withdr(awn|ew)|drop(ped)? ?out|moved|emigrated")
_NAMES_NO_EVENT = re.compile(r"\b(cnsr|cens|censor(ed|ing)?|alive|living|surviv(ed|or))\d*\b")


def _words(level: str) -> str:
    """A level may come with its code, as in "1:DECEASED"."""
    return words_of(level).lstrip("0123456789 ")


def event_among(values: Sequence[Scalar]) -> Scalar | None:
    """Codes say nothing: R's survival data has 2 for a death, and a questionnaire has 1 for yes and 2 for no."""
    words = {value: _words(value) for value in values if isinstance(value, str)}
    events = [word for word in words if _EVENT.fullmatch(words[word])]
    if not events and len(words) == 2:
        negated = {f"{prefix}{word}" for prefix in _NEGATIONS for word in words.values()}
        events = [value for value, said in words.items() if not _NO_EVENT.fullmatch(said) and said not in negated]
    return events[0] if len(events) == 1 else None


def censoring_among(values: Sequence[Scalar]) -> list[Scalar]:
    """Of the ways in which follow-up ends without the event. Among three codes or more, 0 is the field's."""
    words = {value: _words(str(value)) for value in values}
    return [
        value for value in values if value == 0 or _NO_EVENT.fullmatch(words[value]) or _LEFT.fullmatch(words[value])
    ]


def may_compete(others: Sequence[Scalar]) -> list[Scalar]:
    """Of the values beside the event's. One alone is censoring, unless it speaks of a death."""
    doubtful = [other for other in others if other not in censoring_among(others)]
    return doubtful if len(others) > 1 else [value for value in doubtful if _DEATH.search(_words(str(value)))]


def competing_statement(status: Expr, values: Sequence[Scalar]) -> str:
    return f"competing {Expr('in' if values[1:] else '==', (status, *map(constant, values)))}"


def which_event(expr: Expr, found: list[Scalar], as_typed: Callable[[Expr], str]) -> RiskError:
    """The error for an outcome under `time` that is not yes or no. `as_typed` shows how to predict a condition."""
    likely = event_among(found)
    events = [value for value in found if len(found) == 2 or value not in censoring_among(found)]
    choices = (Expr("==", (expr, constant(value))) for value in (events[:3] if likely is None else [likely]))
    ways = " or ".join(f"`{as_typed(choice)}`" for choice in choices)
    hint = f"say which is the event, as in {ways}"
    hint += "; another kind of event can then be named as `competing`" if len(found) > 2 else ""
    if found == [1, 2]:
        hint += ". In R's survival package, the event is 2"
    message = f"`{expr}` has {counted(len(found), 'value')}: {listing(map(spell, found), 6)}"
    return mistake("outcome", message, hint=hint)


def is_named_for_censoring(name: str) -> bool:
    """Such as `CNSR`, whose 1 marks the rows without the event. In some textbooks' `censor`, it marks the others."""
    return bool(_NAMES_NO_EVENT.search(words_of(name)))
