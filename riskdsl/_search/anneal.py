"""Simulated annealing for a small card whose decisions matter: a rule, or a risk score under limits on rates.

Good cards under such limits lie far from good free ones, with few feasible cards between. So a chain may pass through
cards that break the limits, each with the merit

    its loss or cost  +  price * (by how much its best cut misses the limits).

A step takes one term off the card, and draws what takes its place, among a few terms at all their points, with a chance
in proportion to exp(-merit / temperature). It proves nothing, and the pool judges the points that a chain ends with.
"""

import math
from typing import NamedTuple

import numpy as np

from riskdsl._ir.arrays import Floats, Ints
from riskdsl._jit import inner_kernel, inner_vector_kernel, kernel
from riskdsl._search.logistic import cell_loss
from riskdsl._search.pool import Pool
from riskdsl._search.structure import Chosen, may_hold
from riskdsl._search.table import counting
from riskdsl._search.task import COST, FIRST_LIMIT, NEGATIVE, POSITIVE, Choices, Goal, Rows, Task
from riskdsl._search.tolerances import NO_ROWS

_MOST_TERMS = 16
_MOST_POINTS = 12
# Of the terms that a step tries: the one that it took off, one next to that, and others at random.
_TRIED_TERMS = 4
_STEPS_A_TERM = 250
# Rows visited by one chain: a fraction of a second.
_MOST_WORK = 1.5e8
# In the range of the objective. Chains draw their price and their first temperature between these, to suit any problem.
_PRICES = (1.0, 6.0)
_TEMPERATURES = (0.001, 0.006)
# A card that meets the limits may cost far more than any that misses. So a fresh chain starts at no less than this
# share of what the best card lies above the floor, or of the objective's range until there is one.
_HEAT_TO_CROSS = 0.1
_LAST_HEAT = 0.015  # as a share of the first
_LINE_STEPS = 3


class _Scores(NamedTuple):
    """Sums by channel, over the rows with each score or a higher one. A score's place is itself plus a constant."""

    off: Floats  # where the tried term is off, without that term's points
    on: Floats
    by_subgroup: Floats  # by place: each subgroup's weight, and then the positive share
    miss: Floats  # by place of the cut, as is the next
    cost: Floats


def suits(pool: Pool) -> bool:
    problem = pool.problem
    is_small = problem.most_terms <= _MOST_TERMS and max(abs(pool.task.choices.values)) <= _MOST_POINTS
    has_choice = any(problem.slot[term] < 0 for term in pool.optional) and (problem.slot[list(pool.forced)] < 0).all()
    return bool(is_small and has_choice and (problem.is_rule or len(pool.task.goal.positives_limits)))


def offer_a_chain(pool: Pool, number: int, floor: float) -> None:
    """Every other chain starts from the best card."""
    problem, random, goal = pool.problem, np.random.default_rng(number), pool.task.goal
    flags = np.array([term for term in pool.optional if problem.slot[term] < 0], dtype=np.int64)
    known = np.array(
        pool.best.points if pool.best and number % 2 else [min(domain, key=abs) for domain in problem.domains]
    )
    used = [term for term in np.flatnonzero(known) if problem.slot[term] < 0]
    terms = np.array([*used, *random.permutation(np.setdiff1d(flags, used))][: problem.most_terms], dtype=np.int64)
    points = known[terms].astype(np.float64)
    rate = problem.outcomes.mean(problem.outcomes.aim)
    unit = goal.worst_cost - problem.least_cost if problem.is_rule else 2 * rate * (1 - rate)
    price, heat = (unit * math.exp(random.uniform(*np.log(ends))) for ends in (_PRICES, _TEMPERATURES))
    if not (problem.is_rule or number % 2):
        heat = max(heat, _HEAT_TO_CROSS * min(pool.best.objective - floor if pool.best else unit, unit))
    steps = int(min(_STEPS_A_TERM * len(terms), _MOST_WORK / (_TRIED_TERMS + 2) / len(problem.weight)))
    heats = heat * (np.linspace(1, 0, steps) ** 2 + _LAST_HEAT)
    if chain(pool.task, flags, Chosen(terms, points, True), price, heats, floor, number):
        pool.offer(np.bincount(terms, points, len(problem.terms)).astype(np.int64).tolist(), polish=True)


@inner_vector_kernel
def _sum_from_above(rows: Rows, score: Ints, among: Ints, low: int, high: int, at: _Scores, out: Floats) -> None:
    """Of these rows, whose scores have the places from `low` to `high`."""
    subgroups, table = len(rows.channels), at.by_subgroup
    for place in range(low, high + 1):
        for column in range(subgroups + 1):
            table[place, column] = 0.0
    for row in among:
        table[score[row], rows.subgroup[row]] += rows.weight[row]
        table[score[row], subgroups] += rows.positive[row]
    unit = (rows.positive[0] + rows.negative[0]) / rows.weight[0]
    for channel in range(len(out)):
        total = 0.0
        for place in range(min(high + 2 * _MOST_POINTS + 1, out.shape[1] - 1), max(low - 2 * _MOST_POINTS, 0) - 1, -1):
            if low <= place <= high:
                for subgroup in range(subgroups):
                    total += table[place, subgroup] * (
                        unit if channel == NEGATIVE else rows.channels[subgroup, channel]
                    )
                total += table[place, subgroups] * (int(channel == POSITIVE) - int(channel == NEGATIVE))
            out[channel, place] = total


@inner_vector_kernel
def _judge_cuts(goal: Goal, at: _Scores, points: int, low: int, high: int) -> None:
    """By how much each cut misses the limits, and what it costs, when the tried term has these points."""
    miss, cost = at.miss[low : high + 1], at.cost[low : high + 1]
    off, on = at.off[COST][low:], at.on[COST][low - points :]
    for cut in range(len(miss)):
        miss[cut], cost[cut] = 0.0, goal.base_cost + off[cut] + on[cut]
    for limit in range(len(goal.positives_limits)):
        off, on, end = (
            at.off[FIRST_LIMIT + limit][low:],
            at.on[FIRST_LIMIT + limit][low - points :],
            goal.positives_limits[limit],
        )
        for cut in range(len(miss)):
            excess = off[cut] + on[cut] - end
            miss[cut] += excess if excess > 0 else 0.0
    if not np.isnan(goal.stated_cut):  # the place of the score 0 is the middle one
        for cut in range(len(miss)):
            miss[cut] += low + cut != len(at.miss) // 2 + math.ceil(goal.stated_cut)
    if goal.takes_the_top:  # the first limit is its share, and only the highest cut that reaches it counts
        off, on, end = at.off[FIRST_LIMIT][low:], at.on[FIRST_LIMIT][low - points :], goal.positives_limits[0]
        for cut in range(len(miss) - 1):
            if (off[cut] + on[cut] > end) or (off[cut + 1] + on[cut + 1] <= end):
                miss[cut] = 1.0
        miss[-1] = 1.0


@inner_vector_kernel
def _share_at(at: _Scores, channel: int, place: int, points: int) -> float:
    off, on = at.off[channel], at.on[channel]
    return float(off[place] - off[place + 1] + on[place - points] - on[place - points + 1])


@inner_vector_kernel
def _best_line(goal: Goal, at: _Scores, points: int, low: int, high: int) -> tuple[float, float, float, float]:
    """Roughly: the least loss, the log odds at the place 0, their slope, and the loss's curvature in their height."""
    events = at.off[POSITIVE, low] + at.on[POSITIVE, low - points]
    centre = 0.0
    for place in range(low, high):
        centre += place * (_share_at(at, POSITIVE, place, points) + _share_at(at, NEGATIVE, place, points))
    height, slope = math.log(events / (1 - events)), goal.least_slope
    loss = flat = 0.0
    for _ in range(_LINE_STEPS):
        loss = by_height = by_slope = flat = mixed = steep = 0.0
        for place in range(low, high):
            x = place - centre
            positive, negative = _share_at(at, POSITIVE, place, points), _share_at(at, NEGATIVE, place, points)
            own, gradient, curvature, _risk = cell_loss(positive, negative, height + slope * x)
            loss, by_height, by_slope = loss + own, by_height + gradient, by_slope + gradient * x
            flat, mixed, steep = flat + curvature, mixed + curvature * x, steep + curvature * x * x
        flat += NO_ROWS
        turn = (mixed * by_height / flat - by_slope) / (abs(steep - mixed * mixed / flat) + 1e-9)
        turn = min(max(slope + turn, goal.least_slope), goal.most_slope) - slope
        rise = min(max(-(by_height + mixed * turn) / flat, -2.0), 2.0)
        loss += rise * (by_height + (flat * rise + mixed * turn) / 2) + turn * (
            by_slope + (mixed * rise + steep * turn) / 2
        )
        height, slope = height + rise, slope + turn
    return loss, height - slope * centre, slope, flat


@inner_kernel
def _merit(
    goal: Goal, at: _Scores, points: int, low: int, high: int, price: float, limit: float
) -> tuple[float, float]:
    """The merit at the best cut, and the objective at the best that misses nothing. Neither matters past `limit`."""
    _judge_cuts(goal, at, points, low, high)
    if not goal.is_rule:
        least_miss = math.inf
        for cut in range(low, high + 1):
            least_miss = min(least_miss, at.miss[cut])
        if price * least_miss > limit and least_miss > 0:
            return math.inf, math.inf
        loss, at_zero, slope, curvature = _best_line(goal, at, points, low, high)
        for cut in range(low, high + 1):  # a stated risk must fall between the cut's score and the one below
            shift = max(abs(at_zero + slope * (cut - 0.5) - goal.decision_logit) - slope / 2, 0.0)
            at.cost[cut] = loss + (0.0 if goal.free_cut else curvature * shift**2 / 2)
            if not (goal.free_cut or goal.moves_intercept):
                at.miss[cut] += curvature * shift  # about the share of rows that the shift would take across
    merit = objective = math.inf
    for cut in range(low, high + 1):
        merit = min(merit, at.cost[cut] + price * at.miss[cut])
        objective = min(objective, at.cost[cut]) if at.miss[cut] == 0 else objective
    return merit, objective


@inner_kernel
def _tried_term(flags: Ints, card: Chosen, slot: int, attempt: int) -> int:
    """Or -1, if it is on the card already."""
    term = card.terms[slot]
    if attempt == 1:
        place = 0
        while place < len(flags) and flags[place] < term:
            place += 1
        term = flags[min(max(place + 2 * int(2 * np.random.random()) - 1, 0), len(flags) - 1)]
    elif attempt:
        term = flags[int(len(flags) * np.random.random())]
    for other in card.terms:
        if attempt and other == term:
            return -1
    return int(term)


@inner_kernel
def _is_forced(choices: Choices, term: int) -> bool:
    place, end = choices.starts[term], choices.starts[term + 1]
    while place < end and choices.values[place] != 0:
        place += 1
    return bool(place == end)


@inner_vector_kernel
def _add(score: Ints, flags: Ints, points: int) -> None:
    for row in range(len(score)):
        score[row] += points * flags[row]


@inner_kernel
def _copy(card: Chosen, into: Chosen) -> None:
    for slot in range(len(card.terms)):
        into.terms[slot], into.points[slot] = card.terms[slot], card.points[slot]


@inner_vector_kernel
def _ends(score: Ints) -> tuple[int, int]:
    low = high = score[0]
    for row in range(len(score)):
        low, high = min(low, score[row]), max(high, score[row])
    return low, high


@kernel
def chain(task: Task, flags: Ints, best: Chosen, price: float, heats: Floats, floor: float, seed: int) -> bool:
    """Starts from `best`, and leaves there the best card that met the limits. False if none did.

    No loss is below `floor`.
    """
    rows, choices, goal, size = task.rows, task.choices, task.goal, len(best.terms)
    np.random.seed(seed)
    zero = (size + 3) * _MOST_POINTS
    sums = np.zeros((3, rows.channels.shape[1], 2 * zero))
    at = _Scores(sums[0], sums[1], np.zeros((2 * zero, len(rows.channels) + 1)), np.zeros(2 * zero), np.zeros(2 * zero))
    card, count = Chosen(counting(size), np.zeros(size), True), len(rows.weight)
    _copy(best, card)
    score, every_row, on_rows = np.zeros(count, dtype=np.int64), counting(count), counting(count + 1)
    for row in range(count):
        score[row] = zero
    for slot in range(size):
        _add(score, rows.flags[card.terms[slot]], int(card.points[slot]))
    least_objective, is_allowed = math.inf, may_hold(choices, card)
    for heat in heats:
        if task.stop[0]:
            break
        slot = int(size * np.random.random())
        drawn_term, drawn_points, drawn_merit = card.terms[slot], card.points[slot], math.inf
        _add(score, rows.flags[drawn_term], -int(drawn_points))
        (low, high), others = _ends(score), 0
        for other in range(size):
            others += other != slot and card.points[other] != 0
        _sum_from_above(rows, score, every_row, low, high, at, sums[2])
        first_term = drawn_term
        for attempt in range(1 if _is_forced(choices, first_term) else _TRIED_TERMS):
            card.terms[slot] = first_term
            card.terms[slot] = term = _tried_term(flags, card, slot, attempt)
            if term < 0:
                continue
            among = 0
            for row in range(count):
                on_rows[among] = row
                among += rows.flags[term, row]
            _sum_from_above(rows, score, on_rows[:among], low, high, at, at.on)
            for channel in range(len(at.off)):
                for place in range(low - 2 * _MOST_POINTS, high + 2 * _MOST_POINTS + 2):
                    at.off[channel, place] = sums[2, channel, place] - at.on[channel, place]
            for value in choices.values[choices.starts[term] : choices.starts[term + 1]]:
                if attempt and not value:
                    continue
                card.points[slot], points = value, int(value)
                charge = goal.penalty * (others + (value != 0))
                luck = charge + heat * math.log(
                    -math.log(np.random.random() + NO_ROWS)
                )  # Gumbel's noise makes the draw
                first, last = low + min(points, 0), high + max(points, 0) + 1
                merit, objective = _merit(goal, at, points, first, last, price, drawn_merit - luck - floor)
                is_drawn, is_best = merit + luck < drawn_merit, objective + charge < least_objective
                holds = (is_drawn or is_best) and may_hold(choices, card)
                if is_drawn and (holds or not is_allowed):
                    drawn_term, drawn_points, drawn_merit = term, value, merit + luck
                if is_best and holds:
                    least_objective = objective + charge
                    _copy(card, best)
        card.terms[slot], card.points[slot] = drawn_term, drawn_points
        _add(score, rows.flags[drawn_term], int(drawn_points))
        is_allowed = is_allowed or may_hold(choices, card)
    return least_objective < math.inf
