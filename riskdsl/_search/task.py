"""A problem as plain arrays, which compiled code can take."""

from typing import NamedTuple

import numpy as np

from riskdsl._ir.arrays import Array, Floats, Ints, Mask, record_type
from riskdsl._ir.problem import SLOPE_RANGE, GroupLimit, LinearRow, Problem, ScoreBound, Turn, YesBound
from riskdsl._search.tolerances import OBJECTIVE_QUANTUM, PROPORTIONAL, ROW_ROUNDING

# What a cell of a table sums: shares of all weight by class, and what predicting it positive adds to the objective
# and to the errors. Then one channel for each limit on predicted positives, one for each limit on the risk, and
# two for each group of a limit on groups: the weight of its positive rows, and of its negative ones.
POSITIVE, NEGATIVE, COST, ERRORS, FIRST_LIMIT = range(5)
# What a linear row charges for each of a term's points, for using the term, and for using its feature.
FACTORS = record_type("per_point", "for_use", "for_feature")
# side * (score + intercept - scale * logit) >= margin, over the cases in the blocks from `first_block` on.
RISK_LIMIT = record_type("side", "logit", "margin", whole=("first_block", "blocks"))
PPV, NPV, CALIBRATION = range(3)
_MEASURES = {"ppv": PPV, "npv": NPV, "calibration": CALIBRATION}
GROUP_LIMIT = record_type("limit", whole=("measure", "by_ratio", "first_channel", "groups"))


class Rows(NamedTuple):
    flags: Array
    amounts: Floats
    slot: Ints
    weight: Floats
    positive: Floats  # the row's share of all weight that its loss takes as positive
    negative: Floats
    subgroup: Ints
    channels: Floats  # by subgroup; those of the classes are 0


class Choices(NamedTuple):
    """Which points a card may have. Term t takes `values[starts[t]:starts[t + 1]]`."""

    values: Floats
    starts: Ints
    feature_of: Ints
    has_neutral: Mask  # the term's feature has neutral points, which its other terms settle
    factors: Array  # by linear row and term
    limits: Floats
    turn_starts: Ints  # a turn has two rows without a limit for each step: its rise, and its fall


class Goal(NamedTuple):
    """The objective, and the limits on what a card says. The slope is 1 / scale."""

    is_rule: bool
    free_cut: bool
    stated_cut: float  # NaN if there is none
    moves_intercept: bool
    takes_the_top: bool  # only the highest cut that meets the first limit on predicted positives counts
    size_breaks_ties: bool
    penalty: float
    quantum: float
    base_cost: float
    worst_cost: float
    least_slope: float
    most_slope: float
    least_intercept: float
    most_intercept: float
    intercept_shift: float
    decision_logit: float
    decision_margin: float
    positives_limits: Floats
    risk_limits: Array
    group_limits: Array
    cases: Floats  # by case and term
    case_starts: Ints  # of each block of cases


class Task(NamedTuple):
    rows: Rows
    choices: Choices
    goal: Goal
    stop: Ints  # one flag, which any thread may set


def _starts(sizes: list[int]) -> Ints:
    return np.cumsum([0, *sizes], dtype=np.int64)


def task_of(problem: Problem) -> Task:
    weight, positive = problem.subgroup_weight, problem.positive
    positives_rows = [problem.unit_row(bound) for bound in problem.each(YesBound)]
    score_bounds = problem.each(ScoreBound)
    cost = problem.yes_cost * problem.is_rule
    errors = np.where(positive, -1.0, 1.0) / weight.sum()
    channels = [0 * weight, 0 * weight, cost, errors]
    channels += [factors for factors, _ in positives_rows] + [bound.subgroups * 1.0 for bound in score_bounds]
    group_limits = []
    for stated in problem.each(GroupLimit):
        group_limits.append(
            (stated.limit, _MEASURES[stated.measure], stated.by_ratio, len(channels), len(stated.members))
        )
        channels += [1.0 * (group & side) for group in stated.members for side in (positive, ~positive)]
    blocks = [block for bound in score_bounds for block in bound.blocks]
    first_blocks = _starts([len(bound.blocks) for bound in score_bounds])
    span = float(np.abs(cost) @ weight)
    counts_errors = span > 0 and np.allclose(cost / span, errors, rtol=PROPORTIONAL, atol=0)
    least_slope, most_slope = SLOPE_RANGE if problem.scale is None else (1 / problem.scale,) * 2
    least_intercept, most_intercept = map(float, problem.intercept_range())
    base_cost = float(problem.base_cost * problem.is_rule)
    goal = Goal(
        is_rule=problem.is_rule,
        free_cut=problem.free_cut,
        stated_cut=np.nan if problem.stated_cut is None else problem.stated_cut,
        moves_intercept=problem.moves_intercept,
        takes_the_top=problem.top_share is not None,
        size_breaks_ties=not problem.is_rule or bool(counts_errors and not problem.penalty),
        penalty=float(problem.penalty),
        quantum=OBJECTIVE_QUANTUM * (span or 1.0),
        base_cost=base_cost,
        worst_cost=base_cost + float(np.maximum(cost, 0) @ weight),
        least_slope=float(least_slope),
        most_slope=float(most_slope),
        least_intercept=least_intercept + problem.intercept_shift,
        most_intercept=most_intercept + problem.intercept_shift,
        intercept_shift=problem.intercept_shift,
        decision_logit=problem.decision_logit,
        decision_margin=problem.decision_margin,
        positives_limits=np.array([limit for _, limit in positives_rows], dtype=np.float64),
        risk_limits=np.array(
            [
                (bound.side, bound.logit, bound.margin, first, len(bound.blocks))
                for bound, first in zip(score_bounds, first_blocks, strict=False)
            ],
            dtype=RISK_LIMIT,
        ),
        group_limits=np.array(group_limits, dtype=GROUP_LIMIT),
        cases=np.concatenate([np.zeros((0, len(problem.terms))), *blocks]),
        case_starts=_starts([len(block) for block in blocks]),
    )
    arrays: tuple[Array, ...] = (
        problem.flags,
        problem.amounts,
        problem.slot,
        problem.weight,
        problem.weight * problem.outcomes.aim / weight.sum(),
        problem.weight * (1 - problem.outcomes.aim) / weight.sum(),
        problem.subgroup,
        np.array(channels).T,
    )
    rows = Rows(*(np.require(array, requirements=["C", "W"]) for array in arrays))
    return Task(rows, choices_of(problem, problem.domains), goal, np.zeros(1, dtype=np.int64))


def choices_of(problem: Problem, domains: list[tuple[int, ...]]) -> Choices:
    joint, turns = problem.joint_rows, problem.each(Turn)
    turn_starts = len(joint) + _starts([2 * len(turn.steps) for turn in turns])
    joint += [
        LinearRow(turn.origin, np.inf, points={term: side * factor for term, factor in step.items()})
        for turn in turns
        for step in turn.steps
        for side in (1, -1)
    ]
    factors = np.zeros((len(joint), len(domains)), dtype=FACTORS)
    for row, by_term in zip(joint, factors, strict=True):
        by_term["per_point"][list(row.points)] = list(row.points.values())
        by_term["for_use"][list(row.used)] = list(row.used.values())
        if row.features:
            by_term["for_feature"] = [row.features.get(feature, 0.0) for feature in problem.feature_of]
    values = np.array([value for domain in domains for value in sorted(domain)], dtype=np.float64)
    limits = np.array([row.limit + ROW_ROUNDING for row in joint], dtype=np.float64)
    has_neutral = np.isin(problem.feature_of, problem.feature_of[[term.role == "rare" for term in problem.terms]])
    starts = _starts(list(map(len, domains)))
    return Choices(values, starts, problem.feature_of, has_neutral, factors, limits, turn_starts)
