"""`require` on rates and counts, and `decide top`."""

from bisect import bisect_left
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from riskdsl._constraints.affine import affine
from riskdsl._constraints.context import SIDES, Evidence, Expansion, Judgement
from riskdsl._constraints.tally import Tally, meets, show
from riskdsl._diagnostics import mistake
from riskdsl._ir.arrays import Floats, Mask
from riskdsl._ir.model import SCORE_TOLERANCE, Verdict
from riskdsl._ir.problem import TopShare, YesBound
from riskdsl._ir.spec import COUNTS, RateLimit, Spec

_RATIOS = {"ppv": ("tp", "positives"), "npv": ("tn", "negatives")}
# Under limits, the most that ties may make of `decide top`'s share. Else a card could meet them by one answer for all.
_WITH_TIES = Fraction(3, 2)


def expand(statement: RateLimit, context: Expansion) -> Iterator[YesBound]:
    subgroups, among = context.subgroups, context.subgroups.where(statement.when)
    if not among.any():
        raise mistake("no-rows", f"no training row meets `{statement.when}`")
    factors, limit = statement.factors, statement.limit
    if ratio := _RATIOS.get(next(iter(factors))):
        part, whole = ratio
        yield affine({whole: Fraction(-1)}, subgroups, among).at_most(Fraction(0), statement, strict=True)
        factors, limit = {part: Fraction(1), whole: -limit}, Fraction(0)
    total = affine(factors, subgroups, among, f" where {statement.when}" if statement.when else "")
    for side in SIDES[statement.op]:
        yield (total * side).at_most(side * limit, statement, strict=statement.op in ("<", ">"))


def top_bounds(spec: Spec, subgroups: Evidence) -> list[YesBound]:
    """What `decide top` asks of the share that is predicted positive. Without limits, its cut cannot matter."""
    if not (spec.decide and spec.decide.top and spec.rate_limits):
        return []
    share = affine({"positive_rate": Fraction(1)}, subgroups, subgroups.where(None))
    at_least = TopShare(spec.decide, (share * -1).factors, -spec.decide.top)
    return [at_least, share.at_most(_WITH_TIES * spec.decide.top, spec.decide)]


def has_few_ties(spec: Spec, tally: Tally, evidence: Evidence) -> bool:
    if not (spec.decide and spec.decide.top and spec.rate_limits):
        return True
    return meets((tally.tp + tally.fp) / tally.size, "<=", _WITH_TIES * spec.decide.top, evidence, False)


def top_cut(share: Fraction, score: Floats, evidence: Evidence) -> float:
    """Just under the highest score that, with those above it, takes in this share of the weight."""
    scores, whole = np.unique(score)[::-1], evidence.total(evidence.where(None))

    def is_enough(place: int) -> bool:
        return meets(evidence.total(score >= scores[place] - SCORE_TOLERANCE) / whole, ">=", share, evidence, False)

    return float(scores[bisect_left(range(len(scores)), True, key=is_enough)] - SCORE_TOLERANCE)


def holds(statement: RateLimit, context: Judgement) -> Verdict:
    return holds_on(statement, context.evidence, context.yes)


def holds_on(statement: RateLimit, evidence: Evidence, yes: Mask) -> Verdict:
    tally = Tally.of(evidence, yes, evidence.where(statement.when))
    total = Fraction(0)
    for name, factor in statement.factors.items():
        value = tally.measure(name)
        if value is None:
            return Verdict(statement.span.line, statement.text, False, None, "undefined", on_rows=True)
        total += factor * value
    unit = next((name for name in statement.factors if name in COUNTS), "error")
    met = meets(total, statement.op, statement.limit, evidence, unit in COUNTS)
    return Verdict(statement.span.line, statement.text, met, float(total), show(unit, total), on_rows=True)
