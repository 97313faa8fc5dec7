"""Types the columns that a model reads, and fits its expressions to those types."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from riskdsl._bind import bounds
from riskdsl._bind.uses import EQUALITIES as EQUALITIES
from riskdsl._bind.uses import LEVEL_KINDS, column_uses, conditions_and_amounts, expressions
from riskdsl._data.columns import infer_column, spellings_of_one_number
from riskdsl._data.table import Table
from riskdsl._diagnostics import Findings, Span, did_you_mean, listing, mistake
from riskdsl._ir.dates import days_of
from riskdsl._ir.expr import CONSTANTS, Expr, Scalar, constant, spell, spell_name, spell_number
from riskdsl._ir.model import Column
from riskdsl._ir.spec import Spec
from riskdsl._ir.types import type_of, with_dates
from riskdsl._ir.values import FLAG_WORDS, MISSING_WORDS, aliases
from riskdsl._scoring.evaluate import TableRows


def _as_number(text: str) -> float | None:
    try:
        return float(text) if text.isascii() and not text.isalpha() else FLAG_WORDS.get(text.lower())
    except ValueError:
        return None


def _lookalike_key(level: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", level).casefold().split()).removesuffix(".")


class Resolver:
    """Infers each column's type when it is first needed. Types in `known` stand as they are.

    Without rows, a column's type follows from how the model uses it.
    """

    def __init__(self, spec: Spec, table: Table, findings: Findings, known: Mapping[str, Column] | None = None) -> None:
        self.spec, self.table, self.findings = spec, table, findings
        self.columns = dict(known or {})
        self.rows = TableRows(table, self.columns)
        self._uses = column_uses(spec, table)
        self._named_levels: dict[str, set[str]] = defaultdict(set)
        parts = [with_dates(part) for expr in expressions(spec) for part in expr.walk()]
        dated = (part for part in parts if any(argument.op == "date" for argument in part.args))
        self._beside_dates = {argument.value for part in dated for argument in part.args if argument.op == "column"}
        for part in (part for part in parts if part.op in EQUALITIES):
            for name in (str(argument.value) for argument in part.args if argument.op == "column"):
                self._named_levels[name].update(str(argument.value) for argument in part.args if argument.op == "text")
        listing_levels = [(feature.expr, feature.kind) for feature in spec.features]
        for expr, kind in [*listing_levels, (spec.outcome.expr if spec.outcome else None, spec.grades)]:
            if expr and expr.op == "column" and kind:
                self._named_levels[str(expr.value)].update(value for value in kind.values if isinstance(value, str))

    def column(self, name: str) -> Column:
        if name not in self.columns:
            header = self.table.find(name)
            missing = [
                value
                for values, names in self.spec.missing
                if not names or any(self.table.find(name.value) == header for name in names)
                for value in values
            ]
            found = self._inferred(name, tuple(dict.fromkeys(missing)))
            tests = [*conditions_and_amounts(self.spec), *bounds.of_features(self.spec, name)]
            alike = bounds.alike_beyond(name, tests) if found.type == "number" else None
            self.columns[name] = replace(found, alike_beyond=alike)
        self.rows.distinct(name)
        return self.columns[name]

    def _inferred(self, name: str, missing: tuple[Scalar, ...]) -> Column:
        named, uses = self._named_levels[name], self._uses[self.table.find(name)]
        spec = self.spec
        of_levels = [feature.expr for feature in spec.features if feature.kind and feature.kind.name in LEVEL_KINDS]
        of_levels += [spec.outcome.expr] if spec.outcome and spec.grades else []
        may_be_text = any(_as_number(level) is None for level in named) or any(
            level.value == name for level in of_levels
        )
        if self.table.size:
            return infer_column(self.table, name, missing, uses, named, may_be_text)
        if name in self._beside_dates:
            return Column("date", missing)
        if "levels" in uses and not (named and all(level.lower() in FLAG_WORDS for level in named)):
            return Column("text", missing, levels=tuple(sorted(named)))
        return Column("number" if "amount" in uses and "condition" not in uses else "flag", missing)

    def type(self, expr: Expr) -> str | None:
        return type_of(expr.bare, {name: self.column(name).type for name in expr.columns()})

    def resolve(self, expr: Expr, span: Span | None = None, may_be_a_date: bool = False) -> Expr:
        def fit(part: Expr) -> Expr:
            part = with_dates(part)
            if part.op in EQUALITIES:
                part = self._with_matching_constants(part, span)
            self.type(part)
            if part.op in ("and", "or", "not"):
                return Expr(part.op, tuple(map(as_condition, part.args)))
            return part

        resolved = expr.rewritten(fit)
        if not may_be_a_date and self.type(resolved) == "date":
            raise mistake("type", f"`{expr}` is a date", span, "take another date from it, which gives days")
        return resolved

    def condition(self, expr: Expr, span: Span | None = None) -> Expr:
        resolved = self.resolve(expr, span)
        if self.type(resolved) != "flag":
            raise mistake("type", f"`{expr}` is not a condition", hint="compare it with something")
        return as_condition(resolved)

    def matching(self, subject: Expr, value: Scalar) -> Expr:
        """The constant as the subject's type spells it: "yes" is 1 to a flag, and 2 is "2" to text."""
        if self.type(subject) == "text":
            level = value if isinstance(value, str) else spell_number(value)
            levels = self.column(str(subject.bare.value)).levels if subject.bare.op == "column" else ()
            return constant(level if level in levels else aliases(levels).get(level.lower(), level))
        if self.type(subject) == "date":
            if math.isnan(days := days_of(str(value))):
                raise mistake("type", f"`{subject}` is a date, but {spell(value)} is not", hint='write "2020-12-31"')
            return Expr("date", value=days)
        number = _as_number(value) if isinstance(value, str) else value
        if number is None:
            cause = "is empty in every row" if self.rows.values(subject).missing.all() else "holds no text"
            raise mistake("type", f"`{subject}` {cause}, so it is never {spell(value)}")
        return constant(number)

    def _with_matching_constants(self, test: Expr, span: Span | None) -> Expr:
        subjects = [side for side in test.args if side.op not in CONSTANTS]
        if len(subjects) != 1:
            return test
        for argument in test.args:
            if argument.op == "text" and str(argument.value).lower() in MISSING_WORDS:
                hint = f"write `{subjects[0]} is missing` or `{subjects[0]} is not missing`"
                raise mistake("type", f"{argument} is read as a missing value, which equals nothing", hint=hint)
        arguments = tuple(side if side in subjects else self.matching(subjects[0], side.value) for side in test.args)
        if subjects[0].op == "column":
            for operand in arguments:
                if operand.op == "text":
                    self._check_level(str(subjects[0].value), str(operand.value), span)
        return Expr(test.op, arguments)

    def _check_level(self, name: str, level: str, span: Span | None) -> None:
        levels = self.rows.distinct(name)[1].levels or ()
        alike = [other for other in levels if _lookalike_key(other) == _lookalike_key(level)]
        if unnamed := [other for other in alike if other != level and other not in self._named_levels[name]]:
            spellings = listing(map(spell, dict.fromkeys([level, *alike])))
            cure = f"correct the file, or write `{spell_name(name)} in ({spellings})`"
            raise mistake(
                "lookalike-levels",
                f"{self._place(name, unnamed[0])} has {spell(unnamed[0])} for `{name}`, not {spell(level)}: "
                "they all but agree in their spelling",
                hint=cure if level in levels else f"did you mean {spell(unnamed[0])}? If not, {cure}",
            )
        if level not in levels and not alike and self.table.size:
            self.findings.warn("absent-level", f"`{name}` is never {spell(level)}", span, did_you_mean(level, levels))

    def refuse_lookalikes(self, expr: Expr, cure: str) -> None:
        """For a column whose every level makes a term or a group."""
        if expr.op != "column":
            return
        name, seen = str(expr.value), dict[str, str]()
        for level in self.rows.distinct(name)[1].levels or ():
            if (other := seen.setdefault(_lookalike_key(level), level)) != level:
                places = [f"{spell(spelling)} in {self._place(name, spelling)}" for spelling in (other, level)]
                message = f"`{name}` has levels that all but agree in their spelling: {' and '.join(places)}"
                raise mistake("lookalike-levels", message, hint=f"correct the file, or {cure}")

    def warn_of_merged_codes(self, expr: Expr, span: Span) -> None:
        """Codes such as 250.1 and 250.10 may differ, though not in a column that the model also reckons with."""
        if expr.op != "column" or self.column(name := str(expr.value)).type == "text":
            return
        if alike := spellings_of_one_number(self.table, name):
            message = f"`{name}` is also used as a number, so {' and '.join(map(spell, alike[:2]))} are one level"
            hint = "if they are different codes, write every value of it in quotes, and do no arithmetic on it"
            self.findings.warn("merged-levels", message, span, hint)

    def _place(self, name: str, level: str) -> str:
        row = int((self.rows.column(name).position((level,)) == 0).argmax())
        return f"{self.table.place(row)} of {self.table.label}"


def as_condition(expr: Expr) -> Expr:
    """A yes/no column may hold other numbers in new data; those count as missing."""
    return Expr("true", (expr,)) if expr.bare.op == "column" else expr
