"""`fair`: a rate or count is alike across groups."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import permutations

import numpy as np

from riskdsl._constraints.affine import affine, divisor
from riskdsl._constraints.context import Evidence, Expansion, Judgement
from riskdsl._constraints.tally import Tally, meets, show
from riskdsl._diagnostics import counted, mistake
from riskdsl._ir import limits
from riskdsl._ir.arrays import Mask
from riskdsl._ir.expr import CONDITIONS, Expr, spell_number
from riskdsl._ir.model import Group, Verdict
from riskdsl._ir.problem import YesBound
from riskdsl._ir.spec import COUNTS, Fair


def groups(across: Expr, evidence: Evidence, among: Mask) -> dict[str, Mask]:
    """The rows of each group. A row whose group is missing is in none."""
    values = evidence.rows.values(across)
    found = np.unique(values.numbers[among & ~values.missing])
    if len(found) > limits.GROUPS:
        message = f"`{across}` makes {len(found):,} groups, and at most {limits.GROUPS} can be compared"
        raise mistake("limit", message, hint="group by a condition, such as `age >= 65`")

    def name(number: float) -> str:
        value = values.scalar(number)
        if across.op in CONDITIONS:
            return "true" if value else "false"
        return value if isinstance(value, str) else spell_number(value)

    return {name(each): among & (values.numbers == each) for each in found}


def expand(statement: Fair, context: Expansion) -> Iterator[YesBound]:
    strata, among = context.strata, context.strata.where(statement.when)
    members = groups(statement.across, strata, among)
    if len(members) < 2:
        raise mistake("no-rows", f"`{statement.across}` makes {counted(len(members), 'group')} of the training rows")
    if ungrouped := strata.total(among & strata.rows.values(statement.across).missing):
        message = f"`{statement.across}` is missing in {counted(float(ungrouped), 'row')}, which no group holds"
        context.findings.warn("ungrouped-rows", message, statement.span)
    for measure in statement.measures:
        rates = {
            name: affine({measure: Fraction(1)}, strata, rows, f" for the group `{name}`")
            for name, rows in members.items()
        }
        tolerance = 1 - statement.limit if statement.by_ratio else statement.limit
        for name, rows in members.items():
            if measure not in COUNTS and 0 < tolerance < context.lightest_row / divisor(measure, strata, rows):
                message = f"the group `{name}` is so small that one row moves its {measure} by more than the tolerance"
                context.findings.warn("small-group", message, statement.span, "merge it, or leave it out with `when`")
        for higher, lower in permutations(rates.values(), 2):
            if statement.by_ratio:
                yield (higher * statement.limit + lower * -1).at_most(Fraction(0), statement)
            else:
                yield (higher + lower * -1).at_most(statement.limit, statement)


def holds(statement: Fair, context: Judgement) -> Verdict:
    return holds_on(statement, context.evidence, context.yes)


def holds_on(statement: Fair, evidence: Evidence, yes: Mask) -> Verdict:
    members = groups(statement.across, evidence, evidence.where(statement.when))
    tallies = {name: Tally.of(evidence, yes, rows) for name, rows in members.items()}
    found = {
        measure: {name: tally.measure(measure) for name, tally in tallies.items()} for measure in statement.measures
    }
    listed = tuple(
        Group(name, measure, None if value is None else float(value), float(tallies[name].size))
        for measure, values in found.items()
        for name, value in values.items()
    )
    if not listed or any(group.value is None for group in listed):
        return Verdict(statement.span.line, statement.text, False, None, "undefined", listed, on_rows=True)
    spreads = []
    for measure, values in found.items():
        low, high = (pick(value or Fraction(0) for value in values.values()) for pick in (min, max))
        spreads.append(((low / high if high else Fraction(1)) if statement.by_ratio else high - low, measure))
    worst, measure = min(spreads) if statement.by_ratio else max(spreads)
    is_count = measure in COUNTS and not statement.by_ratio
    met = meets(worst, ">=" if statement.by_ratio else "<=", statement.limit, evidence, is_count)
    shown = f"ratio {show('error', worst)}" if statement.by_ratio else f"{show(measure, worst)} apart"
    return Verdict(statement.span.line, statement.text, met, float(worst), shown, listed, on_rows=True)
