"""Completes a card from its points: the best intercept, scale and cut that meet every limit.

A cut predicts positive from some score on, so the limits on predicted positives leave a list of allowed cuts. They
move no line from score to log odds, unless its intercept is stated. A limit on the risk is a half-plane for that line:

    side * (slope * (worst score + intercept) - logit) >= 0.
"""

import math
from typing import NamedTuple

import numpy as np

from riskdsl._ir.arrays import Array, Floats, Ints, Record, record_type
from riskdsl._ir.model import SCORE_TOLERANCE
from riskdsl._ir.problem import LOGIT_CLEARANCE
from riskdsl._jit import call_back, inner_kernel, kernel
from riskdsl._search.groups import has_fair_calibration, has_fair_predictive_values
from riskdsl._search.logistic import HIGH, LOW, at_cells, dot, loss_at, relax
from riskdsl._search.planes import JUDGE_RISKS, Profile, fit_by_planes
from riskdsl._search.ranking import Draft, set_points
from riskdsl._search.table import Table, sort_by
from riskdsl._search.task import COST, ERRORS, FIRST_LIMIT, NEGATIVE, POSITIVE, Goal
from riskdsl._search.tolerances import EQUAL_LOSS, ERROR_STEPS, SHARE_ROUNDING

# Between the highest score that is predicted negative and the lowest that is predicted positive.
_CUT = record_type("below", "above", "cost", "errors")
_LIMIT = record_type("side", "logit", "margin", "worst_score")
# The coefficients of a line: its log odds at a pivot score, and its slope.
_HEIGHT, _SLOPE = 0, 1


class _Line(NamedTuple):
    loss: float
    at_zero: float
    slope: float


@kernel
def allowed_cuts(goal: Goal, sums: Floats, score: Floats, order: Ints) -> Array:
    """The cuts that meet the limits on predicted positives, from the highest down."""
    cells, limits = len(score), len(goal.positives_limits)
    sort_by(score, order, 0, cells)
    cuts, count = np.empty(cells + 1, _CUT), 0
    totals = np.zeros(len(sums))
    for place in range(cells, -1, -1):
        above = score[order[place]] if place < cells else math.inf
        below = score[order[place - 1]] if place else -math.inf
        for channel in range(COST, len(totals) if place < cells else 0):
            totals[channel] += sums[channel, order[place]]
        is_allowed = above - below > 4 * SCORE_TOLERANCE
        is_allowed &= np.isnan(goal.stated_cut) or below < goal.stated_cut <= above
        is_the_top = goal.takes_the_top and is_allowed and totals[FIRST_LIMIT] <= goal.positives_limits[0]
        for limit in range(limits if is_allowed else 0):
            is_allowed &= totals[FIRST_LIMIT + limit] <= goal.positives_limits[limit]
        if is_allowed and has_fair_predictive_values(goal, sums, totals):
            cut = cuts[count]
            cut.below = below
            cut.above = above
            cut.cost = totals[COST]
            cut.errors = totals[ERRORS]
            count += 1
        if is_the_top:
            break
    return cuts[:count]


@inner_kernel
def _at_least(goal: Goal, intercept: float) -> float:
    """The nearest intercept that a fixed scale allows, upward."""
    return float(np.ceil(intercept - goal.intercept_shift)) + goal.intercept_shift


@inner_kernel
def _at_most(goal: Goal, intercept: float) -> float:
    return float(np.floor(intercept - goal.intercept_shift)) + goal.intercept_shift


@inner_kernel
def _intercepts(goal: Goal, cut: Record, low: float, high: float) -> tuple[float, float]:
    """The range of whole intercepts that put the decision at this cut."""
    needed = goal.decision_logit / goal.least_slope + goal.decision_margin
    below_next = np.ceil(needed - cut.below - goal.intercept_shift) - 1 + goal.intercept_shift
    return max(low, _at_least(goal, needed - cut.above)), min(high, below_next)


@kernel
def complete_rule(goal: Goal, table: Table, points: Floats, score: Floats, order: Ints, draft: Draft) -> None:
    """Fills the draft. Its objective is infinite if no intercept will do. `order` is any order of the cells."""
    card = draft.summary[0]
    card.objective = math.inf
    best_rank = (math.inf, 0.0, 0.0)
    for cut in allowed_cuts(goal, table.sums, score, order):
        low, high = _intercepts(goal, cut, goal.least_intercept, goal.most_intercept)
        intercept = min(max(0.0, low), high)
        cost = goal.base_cost + cut.cost
        mistakes = np.floor(cut.errors * ERROR_STEPS + 0.5)
        rank = (np.floor(cost / goal.quantum + 0.5), mistakes, abs(intercept))
        if low <= high and rank < best_rank:
            best_rank = rank
            card.objective = cost
            card.mistakes = mistakes
            card.intercept = intercept
    card.slope = 1.0
    card.cut = goal.decision_margin - card.intercept
    set_points(goal, points, draft)


@inner_kernel
def _set_worst_scores(goal: Goal, support: Ints, points: Floats, limits: Array) -> None:
    """Blocks of cases vary freely of each other, so the worst score is the sum of each block's worst."""
    for index in range(len(goal.risk_limits)):
        stated, limit = goal.risk_limits[index], limits[index]
        limit.side = stated.side
        limit.logit = stated.logit
        limit.margin = stated.margin
        for block in range(stated.first_block, stated.first_block + stated.blocks):
            worst = math.inf
            for case in range(goal.case_starts[block], goal.case_starts[block + 1]):
                score = 0.0
                for place in range(len(support)):
                    score += points[place] * goal.cases[case, support[place]]
                worst = min(worst, limit.side * score)
            limit.worst_score += limit.side * worst


@inner_kernel
def mean_of(values: Floats, sums: Floats) -> float:
    return dot(values, sums[POSITIVE]) + dot(values, sums[NEGATIVE])


@kernel
def _line_columns(score: Floats, pivot: float) -> Floats:
    x = np.empty((2, len(score)))
    for cell in range(len(score)):
        x[_HEIGHT, cell] = 1.0
        x[_SLOPE, cell] = score[cell] - pivot
    return x


@kernel
def _fit_line(
    sums: Floats, score: Floats, pivot: float, heights: tuple[float, float], slopes: tuple[float, float], stop: Ints
) -> _Line:
    """The best of height + slope * (score - pivot) within these ranges."""
    box, theta = np.empty((2, 2)), np.zeros(2)
    box[LOW, _HEIGHT], box[HIGH, _HEIGHT] = heights
    box[LOW, _SLOPE], box[HIGH, _SLOPE] = slopes
    if slopes[LOW] == slopes[HIGH]:
        theta[_HEIGHT] = slopes[LOW] * (pivot - mean_of(score, sums))
    _, loss = relax(_line_columns(score, pivot), sums[POSITIVE], sums[NEGATIVE], box, theta, math.inf, 0.0, stop)
    return _Line(loss, theta[_HEIGHT] - theta[_SLOPE] * pivot, theta[_SLOPE])


@inner_kernel
def _keep(loss: float, intercept: float, slope: float, card: Record) -> None:
    card.objective = loss
    card.intercept = intercept
    card.slope = slope


@kernel
def _whole_intercept(
    goal: Goal, sums: Floats, score: Floats, cuts: Array, limits: Array, ceiling: float, card: Record, stop: Ints
) -> None:
    """The loss is convex in the intercept, so the best is the nearest allowed on one side of the real optimum."""
    slope, low, high = goal.least_slope, goal.least_intercept, goal.most_intercept
    for limit in limits:
        edge = limit.logit / slope - limit.worst_score + limit.side * limit.margin
        if limit.side > 0:
            low = max(low, _at_least(goal, edge))
        else:
            high = min(high, _at_most(goal, edge))
    if low > high:
        return
    ideal = _fit_line(sums, score, 0.0, (low * slope, high * slope), (slope, slope), stop).at_zero / slope
    under, over = -math.inf, math.inf
    x, theta, at = _line_columns(score, 0.0), np.empty(2), at_cells(len(score))
    theta[_SLOPE] = slope
    if not goal.moves_intercept:
        low, high = max(low, _at_most(goal, ideal)), min(high, _at_least(goal, ideal))
        theta[_HEIGHT] = low * slope
        rise = -loss_at(x, sums[POSITIVE], sums[NEGATIVE], theta, at)
        theta[_HEIGHT] = high * slope
        rise += loss_at(x, sums[POSITIVE], sums[NEGATIVE], theta, at)
        low, high = high if rise < -EQUAL_LOSS else low, low if rise > EQUAL_LOSS else high
    for cut in cuts:
        first, last = _intercepts(goal, cut, low, high)
        for way, rounded in ((-1.0, _at_most(goal, ideal)), (1.0, _at_least(goal, ideal))):
            nearest = min(max(rounded, first), last)
            while first <= nearest <= last and not has_fair_calibration(goal, sums, score, nearest, slope):
                theta[_HEIGHT] = nearest * slope
                may_rival = not stop[0] and loss_at(x, sums[POSITIVE], sums[NEGATIVE], theta, at) < ceiling
                nearest = _at_least(goal, nearest + way - 0.5) if may_rival else np.nan
            if first <= nearest <= min(last, ideal):
                under = max(under, nearest)
            elif first <= nearest <= last:
                over = min(over, nearest)
    for intercept in (under, over):
        if abs(intercept) < math.inf:
            theta[_HEIGHT] = intercept * slope
            loss = loss_at(x, sums[POSITIVE], sums[NEGATIVE], theta, at)
            if loss < card.objective - EQUAL_LOSS:
                _keep(loss, intercept, slope, card)


@inner_kernel
def _slopes_through(goal: Goal, limits: Array, pivot: float, height: float) -> tuple[float, float]:
    """The range of the lines through (pivot, height) that meet every limit. It may be empty."""
    low, high = goal.least_slope, goal.most_slope
    for limit in limits:
        run = limit.side * (limit.worst_score - pivot)
        rise = limit.side * (limit.logit - height) + LOGIT_CLEARANCE
        if run > 0:
            low = max(low, rise / run)
        elif run < 0:
            high = min(high, rise / run)
        elif rise > SHARE_ROUNDING:
            low = math.inf
    return low, high


@kernel
def _real_line(goal: Goal, sums: Floats, score: Floats, limits: Array, card: Record, stop: Ints) -> None:
    """The best line is the free one, or else rests on one of the limits."""
    heights = (goal.least_intercept * goal.most_slope, goal.most_intercept * goal.most_slope)
    # About the mean score the two coefficients are well conditioned, however large the scores are.
    free = _fit_line(sums, score, mean_of(score, sums), heights, (goal.least_slope, goal.most_slope), stop)
    low, high = _slopes_through(goal, limits, 0.0, free.at_zero)
    if low <= free.slope <= high:
        _keep(free.loss, free.at_zero / free.slope, free.slope, card)
        return
    for limit in limits:
        height = limit.logit + limit.side * LOGIT_CLEARANCE
        low, high = _slopes_through(goal, limits, limit.worst_score, height)
        if low <= high:
            line = _fit_line(sums, score, limit.worst_score, (height, height), (low, high), stop)
            if line.loss < card.objective:
                _keep(line.loss, line.at_zero / line.slope, line.slope, card)


@inner_kernel
def _cut_by_risk(goal: Goal, card: Record) -> float:
    return float(goal.decision_logit / card.slope + goal.decision_margin - card.intercept)


@inner_kernel
def _is_among(cuts: Array, at: float) -> bool:
    is_found = False
    for cut in cuts:
        is_found |= cut.below < at <= cut.above
    return is_found


@inner_kernel
def _cut_with_fewest_errors(cuts: Array) -> float:
    fewest, chosen = math.inf, np.nan
    for cut in cuts:
        if cut.errors < fewest - SHARE_ROUNDING:
            fewest = cut.errors
            chosen = cut.above if cut.above < math.inf else np.floor(cut.below) + 1
    return chosen - SCORE_TOLERANCE


@kernel
def complete_score(
    goal: Goal, table: Table, support: Ints, points: Floats, score: Floats, order: Ints, ceiling: float,
    draft: Draft, stop: Ints,
) -> None:  # fmt: skip
    """Fills the draft. Its objective is infinite if nothing will do, and may be if no loss under the ceiling will.

    `order` is any order of the cells.
    """
    card = draft.summary[0]
    card.objective = card.quanta = math.inf
    cuts, free_cut = np.zeros(1, _CUT), np.nan
    cuts[0].below, cuts[0].above = -math.inf, math.inf  # one stretch that holds every cut
    if len(goal.positives_limits) or goal.free_cut:
        allowed = allowed_cuts(goal, table.sums, score, order)
        if not len(allowed):
            return
        if goal.free_cut:
            free_cut = _cut_with_fewest_errors(allowed)
        else:
            cuts = allowed
    limits = np.zeros(len(goal.risk_limits), _LIMIT)
    _set_worst_scores(goal, support, points, limits)
    if goal.least_slope == goal.most_slope:
        _whole_intercept(goal, table.sums, score, cuts, limits, ceiling, card, stop)
    else:
        _real_line(goal, table.sums, score, limits, card, stop)
        if card.objective < math.inf and not (
            _is_among(cuts, _cut_by_risk(goal, card))
            and has_fair_calibration(goal, table.sums, score, card.intercept, card.slope)
        ):
            card.objective = math.inf
    if card.objective < math.inf:
        card.cut = free_cut if goal.free_cut else _cut_by_risk(goal, card)
        card.mistakes = 0.0
        set_points(goal, points, draft)


@kernel
def complete_by_planes(
    goal: Goal, profile: Profile, points: Floats, slope: float, ceiling: float, draft: Draft, stop: Ints
) -> None:
    """The same for a loss with a baseline of its own, from about this slope. Its risks follow from its best slope."""
    card, request = draft.summary[0], profile.request[0]
    card.objective = card.quanta = math.inf
    x, box, theta = np.empty((1, len(points))), np.empty((2, 1)), np.empty(1)
    box[LOW, 0], box[HIGH, 0], theta[0] = goal.least_slope, goal.most_slope, slope
    for place in range(len(points)):
        x[0, place] = points[place]
    if fit_by_planes(profile, 0, x, box, theta, ceiling, True, stop) >= ceiling:
        return
    request.kind, request.slot, request.is_met = JUDGE_RISKS, 0, True
    if len(goal.risk_limits):
        call_back(request.address)
    if request.is_met and not math.isnan(profile.anchors.about[0].loss):
        _keep(profile.anchors.about[0].loss, 0.0, theta[0], card)
        set_points(goal, points, draft)
