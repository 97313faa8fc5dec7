"""The rows that a model is trained or judged on, with their outcome and weight."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from riskdsl._bind import cuts, endings
from riskdsl._bind.events import event_among, which_event
from riskdsl._bind.grade_order import MOST_GRADES, in_order
from riskdsl._bind.preparations import Preparations
from riskdsl._bind.resolve import Resolver
from riskdsl._bind.uses import EQUALITIES, expressions
from riskdsl._constraints.context import Evidence
from riskdsl._data.table import Table
from riskdsl._diagnostics import Findings, counted, listing, mistake
from riskdsl._families import family_for
from riskdsl._ir import limits
from riskdsl._ir.arrays import Floats, Ints, Mask
from riskdsl._ir.expr import CONDITIONS, Expr, column, constant, spell
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.spec import Constraint, Fair, FamilyPlan, Located, RateLimit, RiskLimit, Spec
from riskdsl._ir.values import Values
from riskdsl._scoring.amounts import lengths

# A horizon may be this many times the median follow-up, to be round.
_HORIZON_LEEWAY = 1.25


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


def select(resolver: Resolver, outcome: Located, two_valued: bool | None) -> tuple[Evidence, Ints]:
    """The rows that count, and where they are in the table. `two_valued` may be left to the outcome."""
    spec, findings, rows = resolver.spec, resolver.findings, resolver.rows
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
    picked, grade = np.flatnonzero(keep), None
    with problems.catching(outcome.span):
        if spec.grades:
            grade = endings.grades(resolver, outcome.expr, spec.grades, values.take(picked), picked)
            y = np.asarray(grade == len(spec.grades.values) - 1, dtype=np.float64)
        else:
            y = _outcome(outcome.expr, values.take(picked), two_valued, is_event=bool(spec.time))
    amounts: dict[str, Floats] = {}
    for keyword, stated in (("time", spec.time), ("exposure", spec.exposure)):
        if stated:
            with problems.catching(stated.span):
                if resolver.type(stated.expr) == "text":
                    hint = "of dates, write the last less the first, as in `time last_seen - diagnosed`"
                    raise mistake("type", f"`{stated.expr}` is text, so it cannot be the {keyword}", hint=hint)
                amounts[keyword] = lengths(rows, resolver.resolve(stated.expr), keyword, keep)[picked]
    problems.raise_if_failed()
    cluster = _clusters(resolver, spec.cluster, picked) if spec.cluster else None
    competing = endings.competing_events(resolver, spec.competing, y == 1, picked) if spec.competing else None
    time, exposure = amounts.get("time"), amounts.get("exposure")
    is_amount = two_valued is False or not is_two_valued(y)
    outcomes = Outcomes(y, weight[picked], time, exposure, cluster, None, competing, grade, is_amount)
    return Evidence(rows if keep.all() else rows.take(picked), outcomes), picked


def _clusters(resolver: Resolver, stated: Located, picked: Ints) -> Ints:
    values = resolver.rows.values(resolver.resolve(stated.expr, stated.span)).take(picked)
    if values.missing.any():
        place = resolver.table.place_in(picked[values.missing.argmax()])
        raise mistake("bad-cell", f"`{stated.expr}` is missing in {place}, which then is in no cluster", stated.span)
    return np.unique(values.position(tuple(values.distinct())), return_inverse=True)[1]


def horizons(spec: Spec, outcomes: Outcomes, findings: Findings) -> tuple[float, ...]:
    """Those that are stated, or else a round time near the median follow-up."""
    if not spec.time or outcomes.time is None:
        return ()
    if not outcomes.positive.any():
        raise mistake("outcome", "no training row had the event", spec.outcome.span if spec.outcome else None)
    first, last = float(outcomes.time[outcomes.positive].min()), float(outcomes.time.max())
    if not spec.horizons:
        middle = max(cuts.median(outcomes.time, outcomes.weight), first)
        time = cuts.roundest(middle, min(last, _HORIZON_LEEWAY * middle), middle) if 0 < middle < last else last
        findings.note(
            "default-horizon", f"risks are given by time {spell(time)}", spec.time.span, "choose it with `horizon`"
        )
        return (time,)
    stated, hint = spec.horizons.times, f"is it in the unit of `{spec.time.expr}`?"
    if stated[-1] > last:
        message = f"the horizon {spell(stated[-1])} is beyond the longest follow-up, {spell(last)}"
        raise mistake("bad-value", message, spec.horizons.span, hint)
    if stated[-1] < first:
        message = f"the horizon {spell(stated[-1])} is before the first event, at {spell(first)}"
        raise mistake("bad-value", message, spec.horizons.span, hint)
    return stated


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


def is_two_valued(y: Floats) -> bool:
    return bool(((y == 0) | (y == 1)).all())


def _outcome(expr: Expr, values: Values, two_valued: bool | None, is_event: bool) -> Floats:
    y = values.numbers
    if values.levels is None:
        if is_two_valued(y) or (two_valued is not False and (np.abs(y) == 1).all()):
            return np.asarray(y == 1, dtype=np.float64)
        if two_valued is False or (two_valued is None and len(np.unique(y)) != 2):
            if np.abs(y).max() > limits.MAGNITUDE:
                raise mistake("limit", f"`{expr}` has values too large to fit")
            return y
    if is_event:
        raise which_event(expr, values.distinct(), lambda condition: f"predict {condition}")
    found = [spell(values.scalar(each)) for each in np.unique(y)]
    hint = f"say what counts as yes: `predict {likely_condition(expr, values)}`"
    if len(found) > MOST_GRADES and values.levels is None:
        hint = f"predict a condition, such as `predict {likely_condition(expr, values)}`, or fit a `gam`"
    elif 2 < len(found) <= MOST_GRADES:
        hint += f"; or, if these are grades, list them from best to worst: `predict {as_grades(expr, values)}`"
    raise mistake("outcome", f"`{expr}` has {counted(len(found), 'value')}: {listing(found, 6)}", hint=hint)


def as_grades(expr: Expr, values: Values) -> str:
    return f"{expr}: ordered({', '.join(map(spell, in_order(values.distinct()) or values.distinct()))})"


def likely_condition(expr: Expr, values: Values) -> Expr:
    """A way to make yes or no of an outcome: the event by its name, or else its rarest value; any grade above the
    lowest; or its upper half.
    """
    known = values.numbers[~values.missing]
    numbers, counts = np.unique(known, return_counts=True)
    if values.levels is not None or len(numbers) <= 2:
        named = 1.0 if set(numbers) == {-1, 1} else event_among(values.distinct())
        rarest = values.scalar(numbers[::-1][counts[::-1].argmin()])
        return Expr("==", (expr, constant(rarest if named is None else named)))
    if len(numbers) <= MOST_GRADES or np.median(known) == numbers[0]:
        return Expr(">", (expr, constant(numbers[0])))
    return Expr(">=", (expr, constant(float(f"{np.median(known):.3g}"))))


def require_learnable(spec: Spec, outcomes: Outcomes, findings: Findings) -> tuple[float, ...]:
    """Refuses rows whose outcomes can teach nothing. Returns the horizons."""
    assert spec.outcome
    endings.require_grades(spec, outcomes, findings)
    if not (times := horizons(spec, outcomes, findings)):
        require_variation(spec.outcome, outcomes.y)
    return times


def require_variation(outcome: Located, y: Floats) -> None:
    if y.min() == y.max():
        value = ("false", "true")[int(y[0])] if outcome.expr.op in CONDITIONS else spell(y[0])
        raise mistake("outcome", f"`{outcome.expr}` is {value} in every training row", outcome.span,
                      "there is nothing to learn from one class")  # fmt: skip


def resolve_constraint(statement: Constraint, resolver: Resolver) -> Constraint:
    if isinstance(statement, RateLimit | RiskLimit | Fair) and statement.when:
        when = Preparations(resolver).wrap(resolver.condition(statement.when, statement.span))
        statement = replace(statement, when=when)
    if isinstance(statement, Fair):
        statement = replace(
            statement, across=tuple(resolver.resolve(each, statement.span) for each in statement.across)
        )
        for each in statement.across:
            resolver.refuse_lookalikes(each, "group by a condition that lists the spellings")
    return statement


def wants_two_values(spec: Spec) -> bool | None:
    return spec.stated_family.gives_risk if spec.stated_family else None


def require_possible(resolver: Resolver, plan: FamilyPlan, y: Floats, picked: Ints) -> None:
    """Refuses an outcome that the family cannot give."""
    spec, family = resolver.spec, family_for(plan)
    if not (possible := family.is_possible(y)).all():
        row, stated = int(possible.argmin()), spec.family or spec.link
        statement = f"family {plan.name}" if spec.family else f"link {plan.link}"
        place = resolver.table.place_in(picked[row])
        message = f"`{statement}` needs an outcome of {family.needs}, and {place} has {y[row]:g}"
        hint = "use `link identity`" if y[row] < 0 else "`family tweedie` takes zeros"
        raise mistake("outcome", message, stated.span if stated else None, hint)
