"""Completes a card from its points: the best scale, intercept and cut."""

import math

import numpy as np

from riskdsl._convex.design import Design
from riskdsl._families.newton import best_line
from riskdsl._ir.arrays import Floats, Ints
from riskdsl._ir.model import SCORE_TOLERANCE
from riskdsl._ir.problem import SLOPE_RANGE, Problem, ScoreBound
from riskdsl._search.ranking import Draft, no_card
from riskdsl._search.tolerances import EQUAL_LOSS, SHARE_ROUNDING


def completed(design: Design, support: Ints, points: Floats) -> Draft:
    """Its objective is the loss, or infinite if a limit on the risk is broken. It has no rank yet."""
    problem, likelihood, draft = design.problem, design.likelihood, no_card(len(support))
    score, card = points @ problem.values(support), draft.summary[0]
    centre = problem.outcomes.mean(score)
    fixed = 1 / (problem.scale or 1.0)
    fit = best_line(
        likelihood, score - centre, SLOPE_RANGE if problem.scale is None and len(support) else (fixed, fixed)
    )
    loss, card.slope = float(fit.loss), fit.at[0]
    if problem.has_intercept:
        card.intercept = fit.at[1] / card.slope - centre
        if problem.scale:
            loss, card.intercept = _whole_intercept(design, score, card.intercept)
        by_risk = problem.decision_logit / card.slope + problem.decision_margin - card.intercept
        card.cut = _cut_with_fewest_errors(problem, score) if problem.free_cut else by_risk
    if all(_meets(design, each, support, points, card.slope * score, card.slope) for each in problem.each(ScoreBound)):
        card.objective = loss
    return draft


def _whole_intercept(design: Design, score: Floats, ideal: float) -> tuple[float, float]:
    """The loss is convex in the intercept, so the best is next to the real one."""
    problem, shift = design.problem, design.problem.intercept_shift
    near = np.clip([math.floor(ideal - shift), math.ceil(ideal - shift)], *problem.intercept_range()) + shift
    losses = design.likelihood.value((score + near[:, None]) / (problem.scale or 1.0))
    best = int(losses[1] < losses[0] - EQUAL_LOSS)
    return float(losses[best]), float(near[best])


def _cut_with_fewest_errors(problem: Problem, score: Floats) -> float:
    """The highest of those."""
    scores, level = np.unique(score, return_inverse=True)
    errors = (
        np.bincount(level, problem.weight * (1 - 2 * problem.outcomes.y))[::-1].cumsum()[::-1] / problem.weight.sum()
    )
    errors[1:][np.diff(scores) <= 4 * SCORE_TOLERANCE] = np.inf
    errors, cuts = np.append(errors, 0.0), np.append(scores, math.floor(scores[-1]) + 1)
    return float(cuts[errors <= errors.min() + SHARE_ROUNDING][-1] - SCORE_TOLERANCE)


def _meets(design: Design, bound: ScoreBound, support: Ints, points: Floats, linear: Floats, slope: float) -> bool:
    worst = bound.side * sum(float((bound.side * block[:, support] @ points).min()) for block in bound.blocks)
    limit = design.family.link.of_mean(1 / (1 + math.exp(-bound.logit)))
    baseline = design.family.baseline(design.problem.outcomes, linear)
    return bound.side * (slope * worst + baseline - limit) >= bound.margin
