"""The rows that a model is trained or judged on, with their outcome and weight."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from riskdsl._bind.outcomes import kind_of, kind_of_values
from riskdsl._bind.preparations import Preparations
from riskdsl._bind.resolve import Resolver
from riskdsl._bind.uses import EQUALITIES, expressions
from riskdsl._constraints.context import Evidence
from riskdsl._data.table import Table
from riskdsl._diagnostics import Findings, counted, mistake
from riskdsl._families import family_for
from riskdsl._ir.arrays import Floats, Ints, Mask
from riskdsl._ir.expr import Expr, column, spell
from riskdsl._ir.outcome_kind import Outcome
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.spec import Constraint, Fair, FamilyPlan, Located, RateLimit, RiskLimit


def check_names(resolver: Resolver) -> None:
    """Every column that the model names exists, and no definition hides one."""
    spec, table, findings = resolver.spec, resolver.table, resolver.findings
    if not table.size:
        raise mistake("empty-data", f"{table.label} has no rows")
    reported = set()
    for use in spec.column_uses:
        if use.value not in reported:
            reported.add(use.value)
            with findings.catching(use.span):
                require_column(table, use.value, expressions(spec))
    for name in spec.definitions:
        if name.value in table.columns:
            findings.error("shadowing", f"`{name.value}` is already a column", name.span, "choose another name")


def require_column(table: Table, name: str, exprs: Iterable[Expr]) -> None:
    """A name that is no column, but a level of one that it is compared with, has lost its quotes."""
    if table.find(name) is None:
        tests = (part for expr in exprs for part in expr.walk() if part.op in EQUALITIES and column(name) in part.args)
        for other in (other for test in tests for other in test.columns() if table.find(other)):
            if name in table.cells(other).distinct.texts():
                hint = f"it is a value of `{other}`, and text goes in double quotes: {spell(name)}"
                raise mistake("unknown-column", f"{table.label} has no column `{name}`", hint=hint)
    table.cells(name)


def select(resolver: Resolver, family: FamilyPlan | None) -> tuple[Evidence, Ints, type[Outcome]]:
    """The rows that count, where they are in the table, and their kind of outcome. No `family` leaves that to them."""
    spec, findings, rows, outcome = resolver.spec, resolver.findings, resolver.rows, resolver.spec.predicted
    keep: Mask = np.ones(rows.size, dtype=np.bool_)
    problems = Findings()
    if spec.rows:
        with problems.catching(spec.rows.span):
            keep = rows.values(resolver.condition(spec.rows.expr, spec.rows.span)).true
            if not keep.any():
                raise mistake("no-rows", f"no row of {resolver.table.label} meets `{spec.rows.expr}`")
    with problems.catching(outcome.span):
        values = rows.values(resolver.resolve(outcome.expr, outcome.span))
        if unknown := int((keep & values.missing).sum()):
            if unknown == keep.sum():
                raise mistake("outcome", f"`{outcome.expr}` is missing in every row")
            findings.warn("no-outcome", f"left out {counted(unknown, 'row')} without an outcome", outcome.span)
        keep = keep & ~values.missing
    weight = np.ones(rows.size)
    if spec.weight:
        with problems.catching(spec.weight.span):
            weight = weights(resolver, spec.weight.expr, keep)
            keep = keep & (weight > 0)
    problems.raise_if_failed()
    picked = np.flatnonzero(keep)
    values, cluster = values.take(picked), _clusters(resolver, spec.cluster, picked) if spec.cluster else None
    kind = kind_of(family) if family else kind_of_values(values)
    with problems.catching(outcome.span):
        outcomes = kind.read(resolver, values, picked, Outcomes(values.numbers, weight[picked], cluster=cluster))
    problems.raise_if_failed()
    if family:
        _require_possible(resolver, family, outcomes.y, picked)
    return Evidence(rows if keep.all() else rows.take(picked), outcomes), picked, kind


def _clusters(resolver: Resolver, stated: Located, picked: Ints) -> Ints:
    values = resolver.rows.values(resolver.resolve(stated.expr, stated.span)).take(picked)
    if values.missing.any():
        place = resolver.table.place_in(picked[values.missing.argmax()])
        raise mistake("bad-cell", f"`{stated.expr}` is missing in {place}, which then is in no cluster", stated.span)
    return np.unique(values.position(tuple(values.distinct())), return_inverse=True)[1]


def weights(resolver: Resolver, expr: Expr, keep: Mask) -> Floats:
    if resolver.type(expr) == "text":
        raise mistake("type", f"`{expr}` is text, so it cannot be a weight")
    weight = resolver.rows.values(resolver.resolve(expr)).numbers
    for bad, cause, cure in (
        (np.isnan(weight), "missing", f"rows where {expr} is not missing"),
        (weight < 0, "negative", f"rows where {expr} >= 0"),
        (weight > 1e15, "too large", f"weight {expr} / 1e15"),
    ):
        if (bad & keep).any():
            place = resolver.table.place_in((bad & keep).argmax())
            raise mistake("weight", f"the weight is {cause} in {place}", hint=f"correct the file, or write `{cure}`")
    if keep.any() and not weight[keep].any():
        raise mistake("weight", "every weight is zero")
    return weight


def reference_risks(resolver: Resolver, picked: Ints) -> Expr | None:
    """What a `reference` states, once it is known to be a risk in every training row."""
    if not (stated := resolver.spec.reference) or not stated.expr:
        return None
    if resolver.type(stated.expr) == "text":
        raise mistake("type", f"`{stated.expr}` is text, so it cannot be a risk", stated.span)
    expr = resolver.resolve(stated.expr, stated.span)
    risks = resolver.rows.values(expr).numbers[picked]
    for bad, cause, hint in (
        (np.isnan(risks), "missing", f"correct the file, or write `rows where {stated.expr} is not missing`"),
        ((risks < 0) | (risks > 1), "not between 0 and 1", "it must be a risk: not a percentage, a score or log odds"),
    ):
        if bad.any():
            place = resolver.table.place_in(picked[bad.argmax()])
            raise mistake("bad-cell", f"the reference `{stated.expr}` is {cause} in {place}", stated.span, hint)
    return expr


def resolve_constraint(statement: Constraint, resolver: Resolver) -> Constraint:
    if isinstance(statement, RateLimit | RiskLimit | Fair) and statement.when:
        when = Preparations(resolver).wrap(resolver.condition(statement.when, statement.span))
        statement = replace(statement, when=when)
    if isinstance(statement, Fair):
        statement = replace(
            statement, across=tuple(resolver.resolve(expr, statement.span) for expr in statement.across)
        )
        for across in statement.across:
            resolver.refuse_lookalikes(across, "group by a condition that lists the spellings")
    return statement


def _require_possible(resolver: Resolver, plan: FamilyPlan, y: Floats, picked: Ints) -> None:
    """Refuses an outcome that the family cannot give."""
    spec, family = resolver.spec, family_for(plan)
    if not (possible := family.is_possible(y)).all():
        row, stated = int(possible.argmin()), spec.family or spec.link
        statement = f"family {plan.name}" if spec.family else f"link {plan.link}"
        place = resolver.table.place_in(picked[row])
        message = f"`{statement}` needs an outcome of {family.needs}, and {place} has {y[row]:g}"
        hint = "use `link identity`" if y[row] < 0 else "`family tweedie` takes zeros"
        raise mistake("outcome", message, stated.span if stated else None, hint)
