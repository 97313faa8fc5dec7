"""The terms that a feature offers to a card."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Literal, assert_never

import numpy as np

from riskdsl._bind import cuts
from riskdsl._bind.binning import offered_cuts
from riskdsl._bind.bounds import settled_terms
from riskdsl._bind.features import Learned
from riskdsl._bind.lines import commonest_line
from riskdsl._constraints.context import Evidence
from riskdsl._ir.expr import Comparison, Expr, Scalar, column, constant, spell
from riskdsl._ir.kinds import listed_thresholds
from riskdsl._ir.lines import value_lines
from riskdsl._ir.model import Feature, Term

_SIGNS = {">=": "≥", "<=": "≤", "==": "="}


def thresholds(learned: Learned, evidence: Evidence) -> list[cuts.Cut]:
    kind = learned.kind
    if kind.values:
        return listed_thresholds(kind)
    (test,) = kind.options.get("test", (">=",))
    expr, most = learned.feature.expr, kind.options.get("max", cuts.DEFAULT_MOST)
    values = evidence.rows.values(expr).numbers
    measured = evidence.rows.values(expr.rewritten(lambda part: part.args[0] if part.op == "fill" else part)).numbers
    # A fill among the measured values is no common value of theirs, and draws no cut.
    known = measured[~np.isnan(measured)]
    if len(known) and len(known) < len(values):
        values = np.where((values > known.min()) & (values < known.max()), measured, values)
    return cuts.automatic(values, evidence.counts, evidence.outcomes.severity, most, test)


def _shown(value: Scalar) -> str:
    return value if isinstance(value, str) else spell(value)


@lru_cache(maxsize=1)  # each level of a feature asks, and there may be thousands
def _read_after_a_sign(levels: tuple[Scalar, ...]) -> bool:
    """`stage ≥ II` can be read, and `size ≥ >50` or `age ≥ 20-50` cannot."""
    return not any(isinstance(level, str) and re.search(r"[<>≤≥=+]|[0-9]\s*[-–—,]\s*[0-9]", level) for level in levels)


def _tested(feature: Feature, op: Comparison, *levels: Scalar) -> tuple[str, str, str]:
    """The name, label and feature of a test against the first of the levels that meet it."""
    if _read_after_a_sign(feature.levels):
        test = f"{_SIGNS.get(op, op)} {_shown(levels[0])}"
    else:
        test = f"is {' or '.join(map(_shown, levels))}"
    named = feature.label_of(levels[0]) if op == "==" else None
    label = f"{feature.label}: {named}" if named else f"{feature.label} {test}"
    return f"{feature.name} {op} {spell(levels[0])}", label, feature.name


def _threshold(feature: Feature, op: Comparison, cut: float) -> Term:
    return Term(*_tested(feature, op, cut), Expr(op, (feature.expr, constant(cut))))


def _among(feature: Feature, levels: tuple[Scalar, ...]) -> Term:
    test = Expr("in", (feature.expr, *map(constant, levels)))
    if len(levels) == 1:
        return Term(*_tested(feature, "==", *levels), test)
    shown = " or ".join(feature.label_of(level) or _shown(level) for level in levels)
    return Term(
        f"{feature.name} in ({', '.join(map(spell, levels))})", f"{feature.label} is {shown}", feature.name, test
    )


def _bin_terms(learned: Learned, evidence: Evidence) -> Iterator[Term]:
    feature, name = learned.feature, learned.feature.name
    found = offered_cuts(feature, learned.kind, evidence)
    if learned.layout == "each":
        yield _threshold(feature, "<", found[0])
        for low, high in pairwise(found):
            above, below = _threshold(feature, ">=", low), _threshold(feature, "<", high)
            label = f"{spell(low)} ≤ {below.label}"
            yield Term(f"{above.name} and {below.name}", label, name, Expr("and", (above.expr, below.expr)))
        found = found[-1:]
    elif learned.layout == "on a base":
        test = f"not in ({', '.join(map(spell, feature.specials))})" if feature.specials else "is not missing"
        has_a_value = Expr("not", (Expr("missing", (feature.expr,)),))
        yield Term(f"{name} {test}", f"{feature.label} has a value", name, has_a_value, "base")
    yield from (_threshold(feature, ">=", cut) for cut in found)


def _value_terms(learned: Learned, evidence: Evidence) -> Iterator[Term]:
    feature, expr = learned.feature, learned.feature.expr
    match feature.kind:
        case "binary" | "number":
            yield Term(feature.name, feature.label, feature.name, expr, "shared" if learned.is_shared_code else "value")
        case "thresholds":
            yield from (_threshold(feature, op, cut) for op, cut in thresholds(learned, evidence))
        case "bins":
            yield from _bin_terms(learned, evidence)
        case "ordered" if learned.layout == "steps":
            for place in accumulate(map(len, feature.level_groups[:-1])):
                upper = feature.levels[place:]
                step = Term(*_tested(feature, ">=", *upper), Expr("in", (expr, *map(constant, upper))))
                yield _among(feature, upper) if feature.groups else step
        case "categories" | "ordered":
            terms = [_among(feature, group) for group in feature.level_groups]
            if terms and learned.layout == "steps":
                del terms[value_lines(feature).index(commonest_line(feature, evidence))]
            yield from terms
        case "trees" | "spline":
            pass  # a shape is no term
        case _:
            assert_never(feature.kind)


def offered_terms(learned: Learned, evidence: Evidence) -> Iterator[Term]:
    feature, name = learned.feature, learned.feature.name
    terms = list(_value_terms(learned, evidence))
    if feature.kind in ("thresholds", "bins") and not learned.kind.values:
        terms = settled_terms(terms, feature.expr, evidence.rows)
    terms += [Term(*_tested(feature, "==", code), feature.has_code(code), "special") for code in feature.specials]
    if feature.had_missing:
        terms.append(Term(f"{name} is missing", f"{feature.label} is missing", name, feature.is_missing, "missing"))
    unestimated = set(learned.unestimated)
    yield from (term for term in terms if term.expr not in unestimated)
    if feature.neutral and feature.typical is None and evidence.where(feature.neutral).any():
        yield neutral_term(feature, "rare")


def neutral_term(feature: Feature, role: Literal["rare", "unseen"], points: float = 0) -> Term:
    assert feature.neutral
    name = str(feature.neutral.rewritten(lambda part: column(feature.name) if part == feature.raw else part))
    label = f"{feature.label} is a rare code, level or missing value"
    if feature.typical is not None:  # its missing value may have a term of that name too
        name, label = f"{feature.name} is neutral", f"{feature.label} has its neutral points"
    return Term(name, label, feature.name, feature.neutral, role, points)
