"""Completes a card from its points: the best intercept, scale and cut that meet every limit."""

import math

import numpy as np

from riskdsl._ir.arrays import Floats, Ints
from riskdsl._ir.model import SCORE_TOLERANCE
from riskdsl._ir.problem import LOGIT_CLEARANCE
from riskdsl._jit import inner_kernel, kernel
from riskdsl._search import ranking
from riskdsl._search.logistic import WORK_ROWS, dot, loss_at, relax
from riskdsl._search.ranking import CUT, INTERCEPT, MISTAKES, OBJECTIVE, SLOPE
from riskdsl._search.table import Table, sort_by
from riskdsl._search.task import COST, ERRORS, FIRST_BOUND, NEGATIVE, POSITIVE, Goal

# Columns of a list of cuts: the highest score told no and the lowest told yes, then COST and ERRORS.
_BELOW, _ABOVE = 0, 1


@kernel
def _allowed_cuts(goal: Goal, sums: Floats, score: Floats, order: Ints) -> Floats:
    """The cuts that meet the bounds on yeses, from the highest down."""
    cells, bounds = len(score), len(goal.yes_limits)
    sort_by(score, order, 0, cells)
    cuts, count = np.zeros((cells + 2, max(4, FIRST_BOUND + bounds))), 0
    totals = cuts[cells + 1]
    for place in range(cells, -1, -1):
        above = score[order[place]] if place < cells else math.inf
        below = score[order[place - 1]] if place else -math.inf
        for channel in range(COST, FIRST_BOUND + bounds if place < cells else 0):
            totals[channel] += sums[channel, order[place]]
        allowed = above - below > 4 * SCORE_TOLERANCE
        for bound in range(bounds if allowed else 0):
            allowed &= totals[FIRST_BOUND + bound] <= goal.yes_limits[bound]
        if allowed:
            cuts[count, _BELOW], cuts[count, _ABOVE] = below, above
            cuts[count, COST], cuts[count, ERRORS] = totals[COST], totals[ERRORS]
            count += 1
    return cuts[:count]


@inner_kernel
def _intercepts(goal: Goal, cut: Floats, low: float, high: float) -> tuple[float, float]:
    """The range of whole intercepts that put the decision at this cut."""
    needed = goal.decision_logit / goal.least_slope + goal.decision_margin
    return max(low, np.ceil(needed - cut[_ABOVE])), min(high, np.ceil(needed - cut[_BELOW]) - 1)


@inner_kernel
def _rank(goal: Goal, points: Floats, card: Floats) -> None:
    card[ranking.SIZE] = card[ranking.MAGNITUDE] = 0.0
    for place in range(len(points)):
        card[ranking.POINTS + place] = points[place]
        card[ranking.SIZE] += points[place] != 0
        card[ranking.MAGNITUDE] += ranking.magnitude_of(points[place])
    card[OBJECTIVE] += goal.penalty * card[ranking.SIZE]
    card[ranking.QUANTA] = np.floor(card[OBJECTIVE] / goal.quantum + 0.5)


@kernel
def complete_rule(goal: Goal, table: Table, points: Floats, score: Floats, order: Ints, card: Floats) -> None:
    """Fills `card`. Its objective is infinite if no intercept will do. `order` is any order of the cells."""
    cuts = _allowed_cuts(goal, table.sums, score, order)
    card[OBJECTIVE], least = math.inf, (math.inf, 0.0, 0.0)
    for index in range(len(cuts)):
        low, high = _intercepts(goal, cuts[index], goal.least_intercept, goal.most_intercept)
        intercept, cost = min(max(0.0, low), high), goal.base_cost + cuts[index, COST]
        rank = (
            np.floor(cost / goal.quantum + 0.5),
            np.floor(cuts[index, ERRORS] * (math.pi * 1e10) + 0.5),
            abs(intercept),
        )
        if low <= high and rank < least:
            least, card[OBJECTIVE], card[MISTAKES], card[INTERCEPT] = rank, cost, rank[1], intercept
    card[SLOPE], card[CUT] = 1.0, goal.decision_margin - card[INTERCEPT]
    _rank(goal, points, card)


@kernel
def _risk_lines(goal: Goal, support: Ints, points: Floats) -> Floats:
    """Rows of (side, logit, margin, worst score): one for each bound on scores, and two to spare."""
    lines = np.zeros((len(goal.score_limits) + 2, 4))
    for bound in range(len(goal.score_limits)):
        for part in range(3):
            lines[bound, part] = goal.score_limits[bound, part]
        side = lines[bound, 0]
        for block in range(goal.block_starts[bound], goal.block_starts[bound + 1]):
            worst = math.inf
            for case in range(goal.case_starts[block], goal.case_starts[block + 1]):
                total = 0.0
                for place in range(len(support)):
                    total += points[place] * goal.cases[case, support[place]]
                worst = min(worst, side * total)
            lines[bound, 3] += side * worst
    return lines


@kernel
def _fit_line(sums: Floats, score: Floats, pivot: float, box: Floats, stop: Ints) -> tuple[float, float, float]:
    """The least loss of height + slope * (score - pivot) in the box, its intercept and its slope."""
    x, theta = np.empty((2, len(score))), np.zeros(2)
    for cell in range(len(score)):
        x[0, cell], x[1, cell] = 1.0, score[cell] - pivot
    if box[0, 1] == box[1, 1]:
        theta[0] = box[0, 1] * (pivot - dot(score, sums[POSITIVE]) - dot(score, sums[NEGATIVE]))
    loss = relax(x, sums[POSITIVE], sums[NEGATIVE], box, theta, math.inf, 0.0, stop)[1]
    return loss, theta[0] - theta[1] * pivot, theta[1]


@kernel
def _whole_intercept(
    goal: Goal, sums: Floats, score: Floats, cuts: Floats, lines: Floats, card: Floats, stop: Ints
) -> None:
    """The loss is convex in the intercept, so the best is the nearest allowed on one side of the real optimum."""
    slope, low, high = goal.least_slope, goal.least_intercept, goal.most_intercept
    for index in range(len(lines) - 2):
        edge = lines[index, 1] / slope - lines[index, 3] + lines[index, 0] * lines[index, 2]
        low, high = (max(low, np.ceil(edge)), high) if lines[index, 0] > 0 else (low, min(high, np.floor(edge)))
    if low > high:
        return
    box = np.empty((2, 2))
    box[0, 0], box[1, 0], box[0, 1], box[1, 1] = low * slope, high * slope, slope, slope
    ideal = _fit_line(sums, score, 0.0, box, stop)[1] / slope
    under, over = -math.inf, math.inf
    for index in range(len(cuts)):
        first, last = _intercepts(goal, cuts[index], low, high)
        for rounded in (np.floor(ideal), np.ceil(ideal)):
            nearest = min(max(rounded, first), last)
            if first <= last:
                under, over = (max(under, nearest), over) if nearest <= ideal else (under, min(over, nearest))
    x, theta, work = np.empty((2, len(score))), np.empty(2), np.empty((WORK_ROWS, len(score)))
    for cell in range(len(score)):
        x[0, cell], x[1, cell] = 1.0, score[cell]
    for intercept in (under, over):
        if abs(intercept) < math.inf:
            theta[0], theta[1] = intercept * slope, slope
            loss = loss_at(x, sums[POSITIVE], sums[NEGATIVE], theta, work)
            if loss < card[OBJECTIVE] - 1e-14:
                card[OBJECTIVE], card[INTERCEPT], card[SLOPE] = loss, intercept, slope


@inner_kernel
def _slopes_along(goal: Goal, lines: Floats, pivot: float, height: float, box: Floats) -> bool:
    """Sets the box to the lines through (pivot, height) that meet every limit, and says if there are any."""
    low, high = goal.least_slope, goal.most_slope
    for index in range(len(lines)):
        side = lines[index, 0]
        run, rise = (
            side * (lines[index, 3] - pivot),
            side * (lines[index, 1] - height) + abs(side) * LOGIT_CLEARANCE,
        )
        if run > 0:
            low = max(low, rise / run)
        elif run < 0:
            high = min(high, rise / run)
        elif rise > 1e-13:
            return False
    box[0, 0], box[1, 0], box[0, 1], box[1, 1] = height, height, low, high
    return low <= high


@kernel
def _real_line(goal: Goal, sums: Floats, score: Floats, cuts: Floats, lines: Floats, card: Floats, stop: Ints) -> None:
    """The best line is the free one, or else rests on one of the limits."""
    box = np.empty((2, 2))
    box[0, 0], box[1, 0] = goal.least_intercept * goal.most_slope, goal.most_intercept * goal.most_slope
    box[0, 1], box[1, 1] = goal.least_slope, goal.most_slope
    # About the mean score the two coefficients are well conditioned, however large the scores are.
    free = _fit_line(sums, score, dot(score, sums[POSITIVE]) + dot(score, sums[NEGATIVE]), box, stop)
    last, index = len(lines) - 1, 0
    while index < len(cuts):
        above = cuts[index, _ABOVE]
        while index + 1 < len(cuts) and cuts[index + 1, _ABOVE] == cuts[index, _BELOW]:
            index += 1
        for line, side, edge in ((last, 1.0, above), (last - 1, -1.0, cuts[index, _BELOW])):
            lines[line, 1] = goal.decision_logit
            lines[line, 0], lines[line, 3] = (side, edge) if abs(edge) < math.inf else (0.0, 0.0)
        index += 1
        for line in range(-1, len(lines)):
            if line < 0:
                if not _slopes_along(goal, lines, 0.0, free[1], box) or not box[0, 1] <= free[2] <= box[1, 1]:
                    continue
                loss, height, slope = free
            else:
                pivot, height = lines[line, 3], lines[line, 1] + lines[line, 0] * LOGIT_CLEARANCE
                if not lines[line, 0] or not _slopes_along(goal, lines, pivot, height, box):
                    continue
                loss, height, slope = _fit_line(sums, score, pivot, box, stop)
            if loss < card[OBJECTIVE]:
                card[OBJECTIVE], card[INTERCEPT], card[SLOPE] = loss, height / slope, slope
            if line < 0:
                return


@kernel
def complete_score(
    goal: Goal,
    table: Table,
    support: Ints,
    points: Floats,
    score: Floats,
    order: Ints,
    card: Floats,
    stop: Ints,
) -> None:
    """Fills `card`. Its objective is infinite if nothing will do. `order` is any order of the cells."""
    card[OBJECTIVE] = card[ranking.QUANTA] = math.inf
    chosen_cut = np.nan
    if len(goal.yes_limits) or goal.free_cut:
        cuts = _allowed_cuts(goal, table.sums, score, order)
        if not len(cuts):
            return
        fewest = math.inf
        for index in range(len(cuts) if goal.free_cut else 0):
            if cuts[index, ERRORS] < fewest - 1e-13:
                fewest, above = cuts[index, ERRORS], cuts[index, _ABOVE]
                chosen_cut = (above if above < math.inf else np.floor(cuts[index, _BELOW]) + 1) - SCORE_TOLERANCE
    if goal.free_cut or not len(goal.yes_limits):
        cuts = np.zeros((1, 4))  # one stretch that holds every cut
        cuts[0, _BELOW], cuts[0, _ABOVE] = -math.inf, math.inf
    lines = _risk_lines(goal, support, points)
    if goal.least_slope == goal.most_slope:
        _whole_intercept(goal, table.sums, score, cuts, lines, card, stop)
    else:
        _real_line(goal, table.sums, score, cuts, lines, card, stop)
    if card[OBJECTIVE] < math.inf:
        by_risk = goal.decision_logit / card[SLOPE] + goal.decision_margin - card[INTERCEPT]
        card[CUT], card[MISTAKES] = chosen_cut if goal.free_cut else by_risk, 0.0
        _rank(goal, points, card)
