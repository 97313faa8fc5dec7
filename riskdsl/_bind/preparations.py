"""Puts `fill` and `special` around the columns and definitions that they name."""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from riskdsl._bind import cuts
from riskdsl._bind.resolve import EQUALITIES, Resolver
from riskdsl._bind.uses import LEVEL_KINDS
from riskdsl._constraints.context import Evidence
from riskdsl._diagnostics import closest, mistake
from riskdsl._ir.expr import Expr, column, constant, spell
from riskdsl._ir.spec import Name

_Setting = TypeVar("_Setting")


class Preparations:
    """Knows the special codes from the start, and the fills once they are learned."""

    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._defined = {name.value: expr for name, expr in resolver.spec.definitions.items()}
        self._fills: dict[Expr, Expr] = {}
        self._specials: dict[Expr, tuple[Expr, ...]] = {}
        for name, codes in resolver.spec.specials.items():
            with resolver.findings.catching(name.span):
                _set_once(self._specials, resolver.resolve(self._written(name)), tuple(map(constant, codes)), "special")

    def learn_fills(self, evidence: Evidence, features: list[Expr]) -> None:
        resolver, fills = self._resolver, self._resolver.spec.fills
        scored = {part for expr in features for part in _parts_read_for_their_value(expr)}
        # Inner parts first, since a median is taken after their fills.
        for name in sorted(fills, key=lambda name: len(list(self._written(name).walk()))):
            with resolver.findings.catching(name.span):
                if self._written(name) not in scored:
                    hint = "if it is left out on purpose, take it out of this `fill` too"
                    raise mistake("unknown-feature", f"no feature reads the value of `{name.value}`", hint=hint)
                subject, value = resolver.resolve(self._written(name), may_be_a_date=True), fills[name]
                given = resolver.matching(subject, value.value if value else self._median(name, subject, evidence))
                _set_once(self._fills, subject, given, "fill")
                levels = evidence.rows.occurring(subject).levels or ()
                if (meant := closest(str(given.value), levels)) and given.value not in levels:
                    message = f"`{name.value}` is never {given}, so this makes a new level"
                    resolver.findings.warn("absent-level", message, name.span, f"did you mean {spell(meant)}?")

    def wrap(self, expr: Expr, parent: Expr | None = None) -> Expr:
        """`is missing` sees the value as it stands, and a test that names a special code sees the codes."""
        wrapped = Expr(expr.op, tuple(self.wrap(argument, expr) for argument in expr.args), expr.value)
        if parent and parent.op == "missing":
            return wrapped
        if expr in self._fills:
            wrapped = Expr("fill", (wrapped, self._fills[expr]))
        codes = self._codes(expr)
        if codes and not (parent and parent.op in EQUALITIES and set(codes) & set(parent.args)):
            wrapped = Expr("unless", (wrapped, *codes))
        return wrapped

    def _codes(self, expr: Expr) -> tuple[Expr, ...]:
        own, general = self._specials.get(expr, ()), self._resolver.spec.general_specials
        if not general or not self._is_number_column(expr):
            return own
        return tuple(map(constant, sorted({*general, *(float(value.value) for value in own)})))

    def _is_number_column(self, expr: Expr) -> bool:
        """Not one of yes and no, nor one whose numbers are levels."""
        resolver = self._resolver
        kinds = [feature.kind for feature in resolver.spec.features if feature.expr == expr]
        return (
            expr.op == "column"
            and resolver.type(expr) == "number"
            and not any(kind and kind.name in (*LEVEL_KINDS, "binary") for kind in kinds)
            and not np.isin(np.nan_to_num(resolver.rows.occurring(expr).numbers), (0, 1)).all()
        )

    def _written(self, name: Name) -> Expr:
        return self._defined.get(name.value, column(name.value))

    def _median(self, name: Name, subject: Expr, evidence: Evidence) -> float:
        values = evidence.rows.values(self.wrap(subject))
        if self._resolver.type(subject) in ("text", "date") or values.missing.all():
            message = f"`{name.value}` has no numbers to take a median of"
            raise mistake("type", message, hint="give the value to fill with")
        middle = cuts.median(values.numbers, evidence.weight)
        return float(round(middle)) if set(values.distinct()) <= {0, 1} else middle


def _set_once(settings: dict[Expr, _Setting], subject: Expr, setting: _Setting, keyword: str) -> None:
    if settings.setdefault(subject, setting) != setting:
        raise mistake("stated-twice", f"`{subject}` already has another `{keyword}`, under another name")


def _parts_read_for_their_value(expr: Expr, is_read: bool = True) -> Iterator[Expr]:
    if is_read:
        yield expr
    for argument in expr.args:
        yield from _parts_read_for_their_value(argument, expr.op != "missing")


def refuse_unfit_fills(expr: Expr) -> None:
    for part in (part.args[0] for part in expr.walk() if part.op == "true"):
        if part.op == "fill" and part.args[1].value not in (0, 1):
            message = f"`{part}` is yes or no, so it cannot be filled with {part.args[1]}"
            raise mistake("type", message, hint="fill it with 0 or 1, or make it a `number`")
