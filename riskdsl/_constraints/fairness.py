"""`fair`: a rate, a count or the calibration is alike across groups."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import permutations, starmap
from typing import cast, get_args

import numpy as np

from riskdsl._constraints.affine import affine, divisor
from riskdsl._constraints.context import Evidence, Expansion, Judgement
from riskdsl._constraints.tally import Tally, meets, show
from riskdsl._diagnostics import counted, mistake
from riskdsl._ir import limits
from riskdsl._ir.arrays import Floats, Mask
from riskdsl._ir.expr import CONDITIONS, Expr, spell
from riskdsl._ir.model import Group, Verdict
from riskdsl._ir.problem import GroupLimit, Nonlinear, YesBound
from riskdsl._ir.spec import CALIBRATION, COUNTS, Fair

# Risks are summed in another order by a solver.
_CALIBRATION_ROUNDING = Fraction(1, 10**9)
_NUMERATORS = {"ppv": "tp", "npv": "tn"}


def _spelled(across: Sequence[Expr]) -> str:
    return ", ".join(map(str, across))


def ungrouped(across: Sequence[Expr], evidence: Evidence) -> Mask:
    return np.asarray(np.any([evidence.rows.values(expr).missing for expr in across], axis=0))


def groups(across: Sequence[Expr], evidence: Evidence, among: Mask) -> dict[str, Mask]:
    """The rows of each mix of values that occurs. A row that misses one of them is in no group."""
    values = [evidence.rows.values(expr) for expr in across]
    numbers = np.array([value.numbers for value in values]).T
    known = numbers[among & ~ungrouped(across, evidence)]
    found = np.unique(known, axis=0) if len(across) > 1 else np.unique(known)[:, None]
    if len(found) > limits.GROUPS:
        message = f"`{_spelled(across)}` makes {len(found):,} groups, and at most {limits.GROUPS} can be compared"
        raise mistake("limit", message, hint="group by a condition, such as `age >= 65`")

    def name(place: int, number: float) -> str:
        value = values[place].scalar(number)
        if across[place].op in CONDITIONS:
            return "true" if value else "false"
        if isinstance(value, str):
            return spell(value) if len(across) > 1 and "," in value else value
        return spell(value)

    return {", ".join(starmap(name, enumerate(mix))): among & (numbers == mix).all(axis=1) for mix in found}


def expand(statement: Fair, context: Expansion) -> Iterator[YesBound | GroupLimit]:
    subgroups, among = context.subgroups, context.subgroups.where(statement.when)
    members = groups(statement.across, subgroups, among)
    if len(members) < 2:
        raise mistake(
            "no-rows", f"`{_spelled(statement.across)}` makes {counted(len(members), 'group')} of the training rows"
        )
    if left_out := subgroups.total(among & ungrouped(statement.across, subgroups)):
        message = (
            f"`{_spelled(statement.across)}` is missing in {counted(float(left_out), 'row')}, which no group holds"
        )
        context.findings.warn("ungrouped-rows", message, statement.span)
    for measure in statement.measures:
        if statement.by_ratio:  # a ratio of 0 to 0 fails
            part = {_NUMERATORS.get(measure, measure): Fraction(-1)}
            grouped = among & ~ungrouped(statement.across, subgroups)
            yield affine(part, subgroups, grouped).at_most(Fraction(0), statement, strict=True)
        if measure in get_args(Nonlinear):
            yield from _expand_nonlinear(statement, cast(Nonlinear, measure), subgroups, tuple(members.values()))
            continue
        rates = {
            name: affine({measure: Fraction(1)}, subgroups, rows, f" for the group `{name}`")
            for name, rows in members.items()
        }
        tolerance = 1 - statement.limit if statement.by_ratio else statement.limit
        for name, rows in members.items():
            if measure not in COUNTS and 0 < tolerance < context.lightest_row / divisor(measure, subgroups, rows):
                message = f"the group `{name}` is so small that one row moves its {measure} by more than the tolerance"
                context.findings.warn("small-group", message, statement.span, "merge it, or leave it out with `when`")
        for higher, lower in permutations(rates.values(), 2):
            if statement.by_ratio:
                yield (higher * statement.limit + lower * -1).at_most(Fraction(0), statement)
            else:
                yield (higher + lower * -1).at_most(statement.limit, statement)


def _expand_nonlinear(
    statement: Fair, measure: Nonlinear, subgroups: Evidence, members: tuple[Mask, ...]
) -> Iterator[YesBound | GroupLimit]:
    for rows in () if measure == CALIBRATION else members:  # someone must get the answer that is judged
        judged = affine({"positives" if measure == "ppv" else "negatives": Fraction(-1)}, subgroups, rows)
        yield judged.at_most(Fraction(0), statement, strict=True)
    yield GroupLimit(statement, measure, members, statement.by_ratio, float(statement.limit))


def holds(statement: Fair, context: Judgement) -> Verdict:
    return holds_on(statement, context.evidence, context.yes, context.risk)


def holds_on(statement: Fair, evidence: Evidence, yes: Mask, risk: Floats) -> Verdict:
    members = groups(statement.across, evidence, evidence.where(statement.when))
    tallies = {name: Tally.of(evidence, yes, rows) for name, rows in members.items()}

    def value_of(measure: str, name: str) -> Fraction | None:
        if measure != CALIBRATION:
            return tallies[name].measure(measure)
        excess = float(evidence.weight * (risk - evidence.outcomes.y) @ members[name])
        return Fraction(excess) / tallies[name].size if tallies[name].size else None

    found = {measure: {name: value_of(measure, name) for name in members} for measure in statement.measures}
    listed = tuple(
        Group(name, measure, None if value is None else float(value), float(tallies[name].size))
        for measure, values in found.items()
        for name, value in values.items()
    )
    is_zero_to_zero = statement.by_ratio and not all(any(values.values()) for values in found.values())
    if not listed or is_zero_to_zero or any(group.value is None for group in listed):
        return Verdict(statement.span.line, statement.text, False, None, "undefined", listed, on_rows=True)
    spreads = []
    for measure, values in found.items():
        low, high = (pick(value or Fraction(0) for value in values.values()) for pick in (min, max))
        spreads.append((low / high if statement.by_ratio else high - low, measure))
    met = all(
        spread <= statement.limit + _CALIBRATION_ROUNDING
        if measure == CALIBRATION
        else meets(
            spread, ">=" if statement.by_ratio else "<=", statement.limit, evidence, _is_count(statement, measure)
        )
        for spread, measure in spreads
    )
    worst, measure = min(spreads) if statement.by_ratio else max(spreads)
    shown = f"ratio {show('error', worst)}" if statement.by_ratio else f"{show(measure, worst)} apart"
    return Verdict(statement.span.line, statement.text, met, float(worst), shown, listed, on_rows=True)


def _is_count(statement: Fair, measure: str) -> bool:
    return measure in COUNTS and not statement.by_ratio
