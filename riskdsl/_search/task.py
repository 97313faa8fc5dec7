"""A problem as plain arrays, which compiled code can take."""

import math
from typing import NamedTuple

import numpy as np

from riskdsl._ir.arrays import Array, Floats, Ints
from riskdsl._ir.problem import SLOPE_RANGE, Problem, ScoreBound, YesBound

# What a cell of a table sums: shares of all weight by class, and what telling it yes adds to the
# objective and to the errors. Then one channel for each bound on yeses, and one for each bound on scores.
POSITIVE, NEGATIVE, COST, ERRORS, FIRST_BOUND = range(5)
# Objectives are compared in steps of this. It is irrational, so that equal ones do not straddle a step.
_QUANTUM = 1e-11 * math.pi


class Rows(NamedTuple):
    flags: Array
    amounts: Floats
    slot: Ints
    weight: Floats
    stratum: Ints
    channels: Floats


class Choices(NamedTuple):
    """Which points a card may have. Term t takes `values[starts[t]:starts[t + 1]]`."""

    values: Floats
    starts: Ints
    feature_of: Ints
    factors: Floats  # by row, term and (points, used, feature used)
    limits: Floats


class Goal(NamedTuple):
    """The objective, and the limits on what a card says."""

    is_rule: bool
    free_cut: bool
    size_breaks_ties: bool
    penalty: float
    quantum: float
    base_cost: float
    worst_cost: float
    least_slope: float
    most_slope: float
    least_intercept: float
    most_intercept: float
    decision_logit: float
    decision_margin: float
    yes_limits: Floats
    cases: Floats
    case_starts: Ints  # of each block of cases
    block_starts: Ints  # of each bound on scores
    score_limits: Floats  # side, logit, margin


class Task(NamedTuple):
    rows: Rows
    choices: Choices
    goal: Goal
    stop: Ints


def _starts(sizes: list[int]) -> Ints:
    return np.cumsum([0, *sizes], dtype=np.int64)


def task_of(problem: Problem) -> Task:
    weight, positive = problem.stratum_weight, problem.positive
    yes_rows = [problem.unit_row(each) for each in problem.each(YesBound)]
    score_bounds = problem.each(ScoreBound)
    cost = problem.yes_cost * problem.is_rule
    errors = np.where(positive, -1.0, 1.0) / weight.sum()
    channels = [positive / weight.sum(), ~positive / weight.sum(), cost, errors]
    channels += [factors for factors, _ in yes_rows] + [each.strata * 1.0 for each in score_bounds]
    blocks = [block for each in score_bounds for block in each.blocks]
    span = float(np.abs(cost) @ weight)
    counts_errors = span > 0 and np.allclose(cost / span, errors, rtol=1e-12, atol=0)
    slopes = SLOPE_RANGE if problem.scale is None else (1 / problem.scale,) * 2
    base_cost, intercepts = problem.base_cost * problem.is_rule, problem.intercept_range()
    goal = Goal(
        problem.is_rule,
        problem.free_cut,
        not problem.is_rule or bool(counts_errors and not problem.penalty),
        float(problem.penalty),
        _QUANTUM * (span or 1.0),
        float(base_cost),
        float(base_cost + np.maximum(cost, 0) @ weight),
        float(slopes[0]),
        float(slopes[1]),
        float(intercepts[0]),
        float(intercepts[1]),
        problem.decision_logit,
        problem.decision_margin,
        np.array([limit for _, limit in yes_rows], dtype=np.float64),
        np.concatenate([np.zeros((0, len(problem.terms))), *blocks]),
        _starts([len(block) for block in blocks]),
        _starts([len(each.blocks) for each in score_bounds]),
        np.array([(each.side, each.logit, each.margin) for each in score_bounds], dtype=np.float64).reshape(-1, 3),
    )  # fmt: skip
    arrays: tuple[Array, ...] = (
        problem.flags,
        problem.amounts,
        problem.slot,
        problem.weight,
        problem.stratum,
        np.array(channels).T,
    )
    rows = Rows(*(np.require(each, requirements=["C", "W"]) for each in arrays))
    return Task(rows, choices_of(problem, problem.domains), goal, np.zeros(1, dtype=np.int64))


def choices_of(problem: Problem, domains: list[tuple[int, ...]]) -> Choices:
    joint = problem.joint_rows
    factors = np.zeros((len(joint), len(domains), 3))
    for row, table in zip(joint, factors, strict=True):
        table[list(row.points), 0] = list(row.points.values())
        table[list(row.used), 1] = list(row.used.values())
        table[:, 2] = [row.features.get(feature, 0.0) for feature in problem.feature_of]
    values = np.array([value for domain in domains for value in sorted(domain)], dtype=np.float64)
    limits = np.array([row.limit + 1e-9 for row in joint], dtype=np.float64)
    return Choices(values, _starts(list(map(len, domains))), problem.feature_of, factors, limits)
