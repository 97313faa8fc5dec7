"""`require risk ...`, which holds for every possible case, not only the training rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from riskdsl._constraints.context import Expansion, Judgement, Offer
from riskdsl._diagnostics import mistake
from riskdsl._ir.arrays import Mask
from riskdsl._ir.expr import Expr, percent
from riskdsl._ir.model import SCORE_TOLERANCE, Model, Term, Verdict
from riskdsl._ir.problem import ScoreBound
from riskdsl._ir.spec import RiskLimit
from riskdsl._scoring.cases import Block, possible_cases
from riskdsl._scoring.neutral import regressors
from riskdsl._scoring.predict import expected


def _conjuncts(condition: Expr | None) -> list[Expr]:
    if condition is None:
        return []
    return (
        [part for argument in condition.args for part in _conjuncts(argument)] if condition.op == "and" else [condition]
    )


def _meeting(statement: RiskLimit, terms: Sequence[Term], offer: Offer) -> Iterator[tuple[Block, Mask]]:
    """Each block of cases, and those of them that meet the condition."""
    tests = _conjuncts(statement.when)
    for block in possible_cases(terms, offer.features, offer.observed(), tests):
        met = np.ones(block.rows.size, dtype=np.bool_)
        for test in filter(block.reads, tests):
            met &= block.rows.values(test).true
        yield block, met


def expand(statement: RiskLimit, context: Expansion) -> Iterator[ScoreBound]:
    terms = context.offer.terms
    if not all(test.columns() for test in _conjuncts(statement.when)):
        raise mistake("type", "a part of this condition reads no column")
    blocks = []
    for block, met in _meeting(statement, terms, context.offer):
        if not met.any():
            raise mistake("no-rows", f"no possible case meets `{statement.when}`")
        inside = [index for index, term in enumerate(terms) if block.reads(term.expr)]
        if inside:
            values = regressors((terms[index] for index in inside), context.offer.features, block.rows)
            cases = np.unique(np.array(list(values)).T[met], axis=0)
            blocks.append(np.zeros((len(cases), len(terms))))
            blocks[-1][:, inside] = cases
    side = 1 if statement.op in (">", ">=") else -1
    margin = SCORE_TOLERANCE if statement.op in ("<", ">") else -SCORE_TOLERANCE
    logit = math.log(statement.limit / (1 - statement.limit))
    yield ScoreBound(statement, tuple(blocks), side, logit, margin, context.subgroups.where(statement.when))


def _worst_risk(statement: RiskLimit, model: Model, offer: Offer) -> float:
    worst = 0.0
    for block, met in _meeting(statement, model.terms, offer):
        score = np.zeros(block.rows.size)
        for term in model.terms:
            score += term.points * block.rows.amounts(term.expr) if block.reads(term.expr) else 0
        worst += score[met].min() if statement.op in (">", ">=") else score[met].max()
    return float(expected(model, np.array(worst)))


def holds(statement: RiskLimit, context: Judgement) -> Verdict:
    model, offer, at_least = context.model, context.offer, statement.op in (">", ">=")
    risk = _worst_risk(statement, model, offer)
    room = (risk - float(statement.limit)) * (1 if at_least else -1)
    met_by_all = room > 0 if statement.op in ("<", ">") else room >= -SCORE_TOLERANCE / min(model.scale, 1)
    shown = f"{'at least' if at_least else 'at most'} {percent(risk)} in every possible case"
    with_fractions = {quantity: replace(seen, whole=False) for quantity, seen in offer.observed().items()}
    if _worst_risk(statement, model, replace(offer, observed=lambda: with_fractions)) != risk:
        shown += ", if whole numbers stay whole"
    return Verdict(statement.span.line, statement.text, met_by_all, risk, shown)
