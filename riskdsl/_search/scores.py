"""The best points of a risk score on given terms, by branch and bound on their table.

Terms get their points one by one. A node's bound is the dual bound of its relaxation

    log odds = offset + slope * (the score of the terms that have points) + Σ coefficient * (each open term)

with real coefficients. That least loss is quasi-convex in the next term's points, so each way out from the real optimum
ends at the first value whose bound reaches the incumbent.

A loss with a baseline of its own has a `Profile`, and is bounded by planes. Its table has a cell for each term, so that
a column holds the terms' coefficients.
"""

import math
from typing import NamedTuple

import numpy as np

from riskdsl._ir.arrays import Floats, Ints, Records, record_type
from riskdsl._jit import inner_kernel, kernel
from riskdsl._search.complete import allowed_cuts, complete_by_planes, complete_score, mean_of
from riskdsl._search.logistic import HIGH, LOW, relax
from riskdsl._search.planes import Profile, relax_by_planes
from riskdsl._search.prices import Blocks, blocks_by_depth, bound_by_blocks
from riskdsl._search.ranking import Draft, ceiling_for, keep_if_better, magnitude_of, no_card
from riskdsl._search.structure import (
    CURSOR,
    Chosen,
    may_hold,
    next_points,
    open_points,
    points_range,
    skip_beyond,
    start_at,
)
from riskdsl._search.table import Table, counting, sort_by
from riskdsl._search.task import FIRST_LIMIT, NEGATIVE, POSITIVE, Choices, Goal
from riskdsl._search.tolerances import RISK_LIMIT_ROUNDING, ROW_ROUNDING, STEERING_SLACK

# The columns of a relaxation: the offset's, the score so far, and then the open terms.
OFFSET, SCORE_SO_FAR, FIRST_OPEN = range(3)
# `terms` and `magnitude` are the least that a card below the node has.
_NODE = record_type("bound", "loss", "terms", "magnitude")
# With `scale auto` the first points only set the unit, and the largest give the finest steps.
_AS_LARGE_AS_ALLOWED = 1e9
# Among more values than this, a term's points are better ruled out by their loss, a whole side at a time.
_FEW_VALUES = 25


@kernel
def box_for(goal: Goal, choices: Choices, support: Ints) -> Floats:
    """The ranges of the coefficients, in log odds."""
    box = np.empty((2, FIRST_OPEN + len(support)))
    box[LOW, OFFSET] = goal.least_intercept * goal.most_slope
    box[HIGH, OFFSET] = goal.most_intercept * goal.most_slope
    box[LOW, SCORE_SO_FAR] = goal.least_slope
    box[HIGH, SCORE_SO_FAR] = goal.most_slope
    for place in range(len(support)):
        low, high = points_range(choices, support[place])
        box[LOW, FIRST_OPEN + place] = min(low * goal.least_slope, low * goal.most_slope)
        box[HIGH, FIRST_OPEN + place] = max(high * goal.least_slope, high * goal.most_slope)
    return box


@kernel
def columns_for(values: Floats, order: Ints) -> Floats:
    x = np.zeros((FIRST_OPEN + len(order), values.shape[1]))
    for cell in range(values.shape[1]):
        x[OFFSET, cell] = 1.0
    for place in range(len(order)):
        for cell in range(values.shape[1]):
            x[FIRST_OPEN + place, cell] = values[order[place], cell]
    return x


@kernel
def _with_pseudo_rows(goal: Goal, sums: Floats) -> tuple[Floats, float]:
    """Class weights with made-up rows that pull each cell to its risk limit, and the most that they add.

    A card that meets the limits pays no more for those rows than that, so bounds stay valid.
    """
    weights, added = np.empty((2, sums.shape[1])), 0.0
    for cell in range(sums.shape[1]):
        weights[POSITIVE, cell] = sums[POSITIVE, cell]
        weights[NEGATIVE, cell] = sums[NEGATIVE, cell]
    for index in range(len(goal.risk_limits)):
        limit, is_case = goal.risk_limits[index], sums[FIRST_LIMIT + len(goal.positives_limits) + index]
        wanted, other = (POSITIVE, NEGATIVE) if limit.side > 0 else (NEGATIVE, POSITIVE)
        for cell in range(sums.shape[1]):
            lack = weights[other, cell] * math.exp(limit.side * limit.logit) - weights[wanted, cell]
            if lack > 0 and is_case[cell] > 0:
                weights[wanted, cell] += lack
                added += lack * math.log1p(math.exp(RISK_LIMIT_ROUNDING - limit.side * limit.logit))
    return weights, added


@kernel
def _branching_order(goal: Goal, choices: Choices, table: Table, support: Ints, theta: Floats) -> Ints:
    """Places in the support. The last is fixed first: the largest coefficient or, at a fixed scale, the surest.

    There, features with neutral points come before all others. The relaxation leaves those points free, and on a
    scorecard's fine scale, countless cards fit into what that gains.
    """
    count = len(table.x)
    keys, order = np.zeros(count), counting(count)
    for place in range(count):
        values = table.x[place]
        mean, variance = mean_of(values, table.sums), 0.0
        for cell in range(len(values)):
            variance += (values[cell] - mean) ** 2 * (table.sums[POSITIVE, cell] + table.sums[NEGATIVE, cell])
        if goal.least_slope == goal.most_slope:
            precedence = choices.has_neutral[support[place]] * (1 + choices.feature_of[support[place]])
            keys[place] = precedence + variance / (1 + variance)
        else:
            keys[place] = abs(theta[FIRST_OPEN + place]) * (1 + variance)
    sort_by(keys, order, 0, count)
    return order


class _Path(NamedTuple):
    """From the root to the present node. Each array but the last three is by depth: the number of terms still open."""

    nodes: Records
    cursors: Records  # through the points of the next term
    thetas: Floats  # the relaxation's coefficients
    scores: Floats  # by cell, of the terms that have points
    order: Ints  # of places in the support: the next term at a depth is the one before it here
    x: Floats  # the columns and the box of the relaxations, with the terms in that order
    box: Floats


@kernel
def _path_from(goal: Goal, choices: Choices, table: Table, support: Ints, at_root: Floats) -> _Path:
    count, cells = table.x.shape
    order, terms = _branching_order(goal, choices, table, support, at_root), counting(count)
    thetas = np.zeros((count + 1, FIRST_OPEN + count))
    thetas[count, OFFSET] = at_root[OFFSET]
    thetas[count, SCORE_SO_FAR] = at_root[SCORE_SO_FAR]
    for place in range(count):
        terms[place] = support[order[place]]
        thetas[count, FIRST_OPEN + place] = at_root[FIRST_OPEN + order[place]]
    nodes, cursors, scores = np.zeros(count + 1, _NODE), np.zeros(count + 1, CURSOR), np.zeros((count + 1, cells))
    return _Path(nodes, cursors, thetas, scores, order, columns_for(table.x, order), box_for(goal, choices, terms))


@inner_kernel
def _ideal_points(path: _Path, depth: int, has_unit: bool) -> float:
    """The next term's, as a real number."""
    coefficient, slope = path.thetas[depth, FIRST_OPEN + depth - 1], path.thetas[depth, SCORE_SO_FAR]
    return float(coefficient / slope) if has_unit else math.copysign(_AS_LARGE_AS_ALLOWED, coefficient)


@inner_kernel
def _give_points(goal: Goal, sums: Floats, path: _Path, depth: int, points: float, has_unit: bool) -> None:
    """Moves the next term into the score so far, and sets the start of the child's relaxation."""
    column, theta = FIRST_OPEN + depth - 1, path.thetas[depth]
    before, after, values = path.scores[depth], path.scores[depth - 1], path.x[column]
    for cell in range(len(values)):
        path.x[SCORE_SO_FAR, cell] = after[cell] = before[cell] + points * values[cell]
    start = path.thetas[depth - 1]
    for index in range(column):
        start[index] = theta[index]
    if not has_unit and points:
        start[SCORE_SO_FAR] = min(max(theta[column] / points, goal.least_slope), goal.most_slope)
    start[OFFSET] += (theta[column] - start[SCORE_SO_FAR] * points) * mean_of(values, sums)  # keeps the mean log odds


@inner_kernel
def _add_up(table: Table, points: Floats, score: Floats) -> None:
    """In the order in which `predict` adds."""
    for cell in range(len(score)):
        score[cell] = 0.0
        for place in range(len(points)):
            score[cell] += points[place] * table.x[place, cell]


@kernel
def _misses_limits(goal: Goal, sums: Floats, blocks: Blocks, depth: int, score: Floats) -> bool:
    """Whether no cut can meet the limits on predicted positives, whatever points the open terms get."""
    if depth == 0:
        return not len(allowed_cuts(goal, sums, score, blocks.members[0]))
    return bound_by_blocks(goal, sums, blocks, depth, score, ROW_ROUNDING) >= ROW_ROUNDING


@kernel
def _relaxed(
    profile: Profile, x: Floats, weights: Floats, box: Floats, theta: Floats, ceiling: float, stop: Ints
) -> tuple[float, float]:
    """A bound, and a loss that the node reaches, if that is known."""
    if len(profile.anchors.about):
        return relax_by_planes(profile, len(theta) - FIRST_OPEN, x, box, theta, ceiling, stop), math.inf
    return relax(x, weights[POSITIVE], weights[NEGATIVE], box, theta, ceiling, STEERING_SLACK, stop)


@kernel
def best_score(
    goal: Goal,
    choices: Choices,
    table: Table,
    profile: Profile,
    support: Ints,
    start: Floats,
    with_zeros: bool,
    budget: int,
    incumbent: Draft,
    stop: Ints,
) -> None:
    """Improves the incumbent in place, from any coefficients in `start`. It ends after `budget` nodes, or a stop."""
    count, cells = table.x.shape
    weights, added = _with_pseudo_rows(goal, table.sums)
    fewest, at_root = 0.0 if with_zeros else float(count), np.zeros(FIRST_OPEN + count)
    ceiling = ceiling_for(goal, incumbent, fewest, fewest) + added
    x, box = columns_for(table.x, counting(count)), box_for(goal, choices, support)
    for place in range(len(start)):
        at_root[FIRST_OPEN + place] = start[place]
    bound, loss = _relaxed(profile, x, weights, box, at_root, ceiling, stop)
    if bound >= ceiling:
        return
    path = _path_from(goal, choices, table, support, at_root)
    has_limits = len(goal.positives_limits) > 0
    blocks = blocks_by_depth(
        table if has_limits else Table(table.x[:0], table.sums), path.order, np.zeros(len(goal.positives_limits))
    )
    root = path.nodes[count]
    root.bound, root.loss, root.terms, root.magnitude = bound, loss, fewest, fewest
    chosen, card, by_score = Chosen(support, open_points(count), with_zeros), no_card(count), counting(cells)

    depth, is_new_node = count, True
    while depth <= count and budget > 0 and not stop[0]:
        budget -= 1
        if depth == 0:  # a leaf, which has all its points
            _add_up(table, chosen.points, path.scores[0])
            ceiling = ceiling_for(goal, incumbent, 0.0, 0.0)
            if len(profile.anchors.about):
                complete_by_planes(goal, profile, chosen.points, path.thetas[0, SCORE_SO_FAR], ceiling, card, stop)
            else:
                complete_score(goal, table, support, chosen.points, path.scores[0], by_score, ceiling, card, stop)
            keep_if_better(card, incumbent)
            depth, is_new_node = 1, False
            continue

        # Take the next term's next points, or go back up if it has none that can help.
        node, child, cursor, place = (
            path.nodes[depth],
            path.nodes[depth - 1],
            path.cursors[depth],
            path.order[depth - 1],
        )
        has_unit = goal.least_slope == goal.most_slope or (node.terms > 0 if with_zeros else depth < count)
        if is_new_node:
            start_at(choices, support[place], _ideal_points(path, depth, has_unit), cursor)
            is_new_node = False
        ceiling = ceiling_for(goal, incumbent, node.terms, node.magnitude) + added
        points = next_points(choices, support[place], cursor, with_zeros) if node.bound < ceiling else np.nan
        chosen.points[place] = points
        if np.isnan(points):
            depth += 1
            continue
        child.terms = node.terms + (with_zeros and points != 0)
        child.magnitude = node.magnitude + magnitude_of(points) - (not with_zeros)
        child_ceiling = ceiling_for(goal, incumbent, child.terms, child.magnitude) + added
        if node.bound >= child_ceiling or not may_hold(choices, chosen):
            continue

        # Bound the child, and go down to it if it may rival the incumbent.
        _give_points(goal, table.sums, path, depth, points, has_unit)
        is_narrow = choices.starts[support[place] + 1] - choices.starts[support[place]] <= _FEW_VALUES
        if has_limits and is_narrow and _misses_limits(goal, table.sums, blocks, depth - 1, path.scores[depth - 1]):
            continue
        theta = path.thetas[depth - 1][: FIRST_OPEN + depth - 1]
        child.bound, child.loss = _relaxed(profile, path.x, weights, path.box, theta, ceiling, stop)
        if child.bound < child_ceiling:
            depth, is_new_node = depth - 1, True
        elif has_unit and node.loss < ceiling <= child.bound:
            skip_beyond(choices, support[place], points, cursor)
