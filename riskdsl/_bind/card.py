"""Builds the optimisation problem of a card."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from itertools import accumulate, pairwise

import numpy as np

from riskdsl import _constraints
from riskdsl._bind.terms import offered_terms
from riskdsl._bind.training import Prepared
from riskdsl._constraints import bins
from riskdsl._constraints.affine import affine
from riskdsl._constraints.context import Evidence, Expansion, Offer
from riskdsl._constraints.fairness import groups
from riskdsl._constraints.points import domain_for
from riskdsl._constraints.rates import top_bounds
from riskdsl._data.table import factorize
from riskdsl._diagnostics import Findings, listing, mistake
from riskdsl._ir import limits
from riskdsl._ir.arrays import Array, Floats, Ints
from riskdsl._ir.decision import Decision
from riskdsl._ir.expr import Expr
from riskdsl._ir.lines import stated_lines, stated_value_lines
from riskdsl._ir.model import Feature, Term
from riskdsl._ir.problem import Block, Primitive, Problem
from riskdsl._ir.spec import Fair, Points, PointsAcross, RateLimit, RiskLimit
from riskdsl._ir.values import Values
from riskdsl._scoring.cases import Observed, observe, quantities
from riskdsl._scoring.evaluate import Rows
from riskdsl._scoring.neutral import regressors

_LARGEST_AMOUNT = 1e12


@dataclass(frozen=True, eq=False)
class LoweredCard:
    problem: Problem
    expansion: Expansion
    merged: Ints  # by training row, its row of the problem
    target: Floats | None = None  # by training row

    def with_target(self, target: Floats, weight: Floats) -> "LoweredCard":
        """The loss is linear in the target, so merged rows have the mean of theirs."""
        mean = np.bincount(self.merged, weight * target) / np.bincount(self.merged, weight)
        outcomes = replace(self.problem.outcomes, target=mean)
        return replace(self, problem=replace(self.problem, outcomes=outcomes), target=target)


class _Merger:
    """Tells rows apart by one array after another, in linear time."""

    def __init__(self, size: int) -> None:
        self._key: Ints = np.zeros(size, dtype=np.int64)
        self._count = 1

    def split(self, values: Array) -> None:
        if values.dtype == np.bool_:
            codes, count = values, 2
        else:
            codes, distinct = factorize(np.nan_to_num(values, nan=np.inf) + 0.0)
            count = len(distinct)
        if self._count * count >= 2**62:
            self.classes()
        self._key *= count
        self._key += codes
        self._count *= count

    def classes(self) -> tuple[Ints, Ints]:
        """Each row's class, and one row of each class."""
        codes, distinct = factorize(self._key)
        self._key, self._count = codes.astype(np.int64), len(distinct)
        example = np.zeros(len(distinct), dtype=np.int64)
        example[codes] = np.arange(len(codes))
        return self._key.copy(), example


def build_problem(prepared: Prepared, findings: Findings) -> LoweredCard:
    spec, evidence = prepared.spec, prepared.fitted
    merger = _Merger(evidence.rows.size)
    conditions = _split_by_conditions(prepared, merger, findings)
    subgroup, subgroups = _subgroups(evidence, conditions, merger)
    terms, packed = _terms(prepared, merger, findings)
    for detail in evidence.outcomes.details:
        merger.split(detail)
    merged, examples = merger.classes()

    offer = offer_of(prepared, terms, list(conditions))
    expansion = Expansion(offer, subgroups, float(evidence.weight.min()), findings)
    primitives: list[Primitive] = [*top_bounds(spec, subgroups), *bins.built_in_rows(offer)]
    for statement in prepared.constraints:
        with findings.catching(statement.span):
            primitives += _constraints.expand(statement, expansion)
    findings.raise_if_failed()

    flags = np.zeros((len(terms), len(examples)), dtype=np.uint8)
    amounts, slot = list[Array](), np.full(len(terms), -1, dtype=np.int64)
    for index, values in enumerate(packed):
        if values.dtype == np.uint8:
            flags[index] = np.unpackbits(values)[examples]
        else:
            slot[index] = len(amounts)
            amounts.append(values[examples])
    outcomes = (
        replace(evidence.outcomes, cluster=None, share=None).take(examples).weighted(_sums(merged, evidence.weight))
    )
    decision = Decision.of(spec)
    yes_cost, base_cost = _objective(prepared, subgroups)
    problem = Problem(
        family=None if spec.kind.only_decides else prepared.family,
        outcomes=outcomes,
        terms=tuple(terms),
        blocks=_blocks(terms, list(offer.features)),
        default_domains=tuple(domain_for(term, spec.default_points, offer) for term in terms),
        flags=flags,
        amounts=np.array(amounts, dtype=np.float64).reshape(len(amounts), len(examples)),
        slot=slot,
        subgroup=subgroup[examples],
        positive=subgroups.positive,
        primitives=tuple(primitives),
        yes_cost=yes_cost,
        base_cost=base_cost,
        penalty=spec.penalty,
        scale=spec.scale,
        intercept_shift=spec.intercept_shift,
        free_cut=decision.is_free,
        stated_cut=decision.stated_cut,
        moves_intercept=spec.moves_intercept,
        decision_logit=decision.logit,
        decision_margin=decision.margin,
        is_scorecard=spec.scaling is not None,
    )
    return LoweredCard(problem, expansion, merged)


def offer_of(prepared: Prepared, terms: list[Term], conditions: list[Expr]) -> Offer:
    evidence = prepared.fitted
    features = {
        learned.feature.name: learned.feature
        for learned in sorted(prepared.learned, key=lambda declared: declared.feature.name)
    }
    exprs = [*(feature.expr for feature in features.values()), *conditions]
    observed = cache(lambda: _observed(exprs, prepared))
    layouts = {learned.feature.name: learned.layout for learned in prepared.learned}
    shares = cache(lambda test: evidence.outcomes.mean(evidence.rows.amounts(test)))
    return Offer(terms, features, prepared.constraints, observed, prepared.spec.default_points, layouts, shares)


def _observed(exprs: list[Expr], prepared: Prepared) -> dict[Expr, Observed]:
    """A missing value whose points are stated is a possible case, even if training had none."""
    seen = observe(exprs, prepared.fitted.rows, prepared.columns)
    for feature in (learned.feature for learned in prepared.learned):
        if feature.is_missing in stated_lines(prepared.constraints, feature):
            seen |= {part: replace(seen[part], had_missing=True) for part, _ in quantities(feature.raw)}
    return seen


def _subgroups(evidence: Evidence, conditions: dict[Expr, Values], merger: _Merger) -> tuple[Ints, Evidence]:
    subgroup, examples = merger.classes()
    given = {expr: values.take(examples) for expr, values in conditions.items()}
    outcomes = replace(evidence.outcomes, share=None).take(examples).weighted(_sums(subgroup, evidence.weight))
    return subgroup, Evidence(Rows(len(examples), given), outcomes)


def limits_on_rows(prepared: Prepared, findings: Findings) -> tuple[Ints, list[Primitive]]:
    """For a model without terms: each row's subgroup, and what the limits on rates and counts ask of them."""
    merger = _Merger(prepared.fitted.rows.size)
    subgroup, subgroups = _subgroups(prepared.fitted, _split_by_conditions(prepared, merger, findings), merger)
    expansion = Expansion(
        Offer((), {}, prepared.constraints, dict), subgroups, float(prepared.fitted.weight.min()), findings
    )
    found = list[Primitive](top_bounds(prepared.spec, subgroups)[1:])  # a GAM's cut is put at the share itself
    for statement in (stated for stated in prepared.constraints if isinstance(stated, RateLimit | Fair)):
        with findings.catching(statement.span):
            found += _constraints.expand(statement, expansion)
    findings.raise_if_failed()
    return subgroup, found


def _blocks(terms: list[Term], features: list[str]) -> tuple[Block, ...]:
    sizes = Counter(term.feature for term in terms)
    ends = pairwise(accumulate((sizes[name] for name in features), initial=0))
    return tuple(Block(name, range(start, stop)) for name, (start, stop) in zip(features, ends, strict=True))


def _sums(classes: Ints, weight: Floats) -> Floats:
    # Adding many decimal weights one by one would drift off their grid.
    scaled = np.round(weight * 1e4)
    if np.allclose(weight * 1e4, scaled, rtol=1e-13, atol=0):
        return np.bincount(classes, scaled) / 1e4
    return np.bincount(classes, weight).astype(np.float64)


def _split_by_conditions(prepared: Prepared, merger: _Merger, findings: Findings) -> dict[Expr, Values]:
    evidence = prepared.fitted
    merger.split(evidence.positive)
    conditions = {}
    for statement in prepared.constraints:
        if isinstance(statement, RateLimit | RiskLimit | Fair) and statement.when:
            conditions[statement.when] = evidence.rows.values(statement.when)
            merger.split(conditions[statement.when].true)
        if isinstance(statement, Fair):
            with findings.catching(statement.span):
                among = evidence.where(statement.when)
                groups(statement.across, evidence, among)
                for across in statement.across:
                    conditions[across] = evidence.rows.values(across)
                    merger.split(np.where(among, conditions[across].numbers, np.nan))
    findings.raise_if_failed()
    return conditions


def _terms(prepared: Prepared, merger: _Merger, findings: Findings) -> tuple[list[Term], list[Array]]:
    """The terms in an order that no column order changes, and their values: yes/no ones as packed bits."""
    ranges = [statement for statement in prepared.constraints if isinstance(statement, Points)]
    pinned = {name.value for statement in ranges if 0 not in statement.values for name in statement.features}
    pinned |= {
        name.value
        for statement in prepared.constraints
        if isinstance(statement, PointsAcross)
        for name in statement.features
    }
    pinned |= {
        declared.feature.name for declared in prepared.learned if declared.feature.cuts and declared.layout == "each"
    }
    pinned |= {
        declared.feature.name
        for declared in prepared.learned
        if stated_value_lines(prepared.constraints, declared.feature)
    }
    stated = {
        declared.feature.name: stated_lines(prepared.constraints, declared.feature) for declared in prepared.learned
    }
    offered = {
        declared: list(offered_terms(declared, prepared.fitted))
        for declared in sorted(prepared.learned, key=lambda own: own.feature.name)
    }
    if (count := sum(len(terms) + len(declared.rare_levels) for declared, terms in offered.items())) > limits.TERMS:
        message = f"the features offer {count:,} terms, and a model may have at most {limits.TERMS:,}"
        raise mistake("limit", message, prepared.spec.header, "leave features out, or lower `thresholds(max = ...)`")
    kept: dict[str, tuple[Term, Array]] = {}
    for learned, terms in offered.items():
        feature, dropped = learned.feature, [] if terms or learned.rare_levels else [learned.feature.name]
        rows = prepared.fitted.rows
        known = Rows(
            rows.size,
            {expr: rows.values(expr) for expr in {feature.raw, feature.expr, *filter(None, [feature.neutral])}},
        )
        for term, values in _term_values(terms, feature, known):
            is_needed = term.role == "base" or (feature.name in pinned and term.role == "value")
            if values.min() == values.max() and not (is_needed or term.expr in stated[feature.name]):
                dropped.append(term.name)
            elif term.name in kept:
                findings.error("stated-twice", f"two features offer a term called `{term.name}`", learned.span)
            elif values.dtype != np.bool_ and np.abs(values).max() > _LARGEST_AMOUNT:
                message = f"`{term.name}` is too large for points a unit"
                findings.error("limit", message, learned.span, "use `thresholds`, or divide it")
            else:
                merger.split(values)
                kept[term.name] = term, np.packbits(values) if values.dtype == np.bool_ else values
        if learned.rare_levels:
            levels = listing(map(str, learned.rare_levels), 6)
            message = f"levels of `{feature.name}` with too few training rows to estimate are neutral: {levels}"
            findings.note("rare-level", message, learned.span, "`categories(least = 1%)` pools them with others")
        if dropped:
            message = f"dropped as constant in the training rows: {listing(f'`{name}`' for name in dropped)}"
            findings.note("constant-term", message, learned.span)
    if not kept:
        enough = " enough" if any(declared.rare_levels for declared in prepared.learned) else ""
        findings.error("incomplete", f"no feature varies{enough} in the training rows", prepared.spec.header)
    findings.raise_if_failed()
    return [term for term, _ in kept.values()], [values for _, values in kept.values()]


def _term_values(terms: list[Term], feature: Feature, rows: Rows) -> Iterator[tuple[Term, Array]]:
    """Those of a yes/no term as booleans."""
    for term, values in zip(terms, regressors(terms, {feature.name: feature}, rows), strict=True):
        is_flag = term.name != term.feature or ((values == 0) | (values == 1)).all()
        yield term, values.astype(np.bool_) if is_flag else values


def _objective(prepared: Prepared, subgroups: Evidence) -> tuple[Floats, float]:
    """A rule's loss. What is maximised is measured by how far it falls short of the best conceivable."""
    goal = prepared.spec.goal
    total = affine(goal.factors if goal else {"error": Fraction(1)}, subgroups, subgroups.where(None))
    factors = np.array([float(factor) for factor in total.factors])
    if goal and goal.maximize:
        return -factors, float(np.maximum(factors, 0) @ subgroups.weight)
    return factors, float(total.offset + (goal.offset if goal else 0))
