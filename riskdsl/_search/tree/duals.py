"""Dual values, which alone prune the tree: by a plane, or by two passes over the rows. These are the logistic loss's.

The passes serve four nodes at once. At a node's coefficients β, the rows have risks p, the loss L and the gradient g.
Take any step s, and with the reference's curvatures W move the risks to q = p - W X s. By convex duality, every β* on
the node's columns has

    loss(β*) >= L - Σ KL(q, p) + r·(β* - β),    where r = g - H s is the gradient that q leaves.

With s = C (g - multipliers), r is the box's multipliers but for rounding, and r·β* is least at a corner of the box.
Each KL(q, p) is at most (q - p)² / max(p (1 - p), 2 min(p (1 - p), q (1 - q))). Where q must be held
within [0, 1], each unit held back costs at most the largest |η*| that a good card can give the row.
"""

import numpy as np

from riskdsl._ir.arrays import Array, Floats
from riskdsl._jit import inner_vector_kernel
from riskdsl._lanes import DOUBLE_LANES, if_above, load, store
from riskdsl._lanes import same_double as same
from riskdsl._search.logistic import HIGH, LOW, cell_loss, dot
from riskdsl._search.planes import plane
from riskdsl._search.tolerances import TINY
from riskdsl._search.tree.batch import NO_FIT, ROWS_AT_ONCE, Batch
from riskdsl._search.tree.design import Design, empty_patterns, fill_lookup, gather, multiply
from riskdsl._search.tree.quadratic import Fits, Reference, hold_in_box
from riskdsl._search.tree.risk_duals import diverge_risk_sets, measure_risk_sets

_BEYOND_ANY_REACH = 1e100
_LONGEST_STEP = 2.0


@inner_vector_kernel
def _groups_read(design: Design, fits: Fits, batch: Batch) -> int:
    for lane in range(DOUBLE_LANES):
        fit = batch.trials[lane].fit
        for place in range(0 if fit == NO_FIT else fits.about[fit].width):
            group = design.group_of[fits.columns[fit, place]]
            if group >= 0:
                batch.is_read[group] = 1
    count = 0
    for group in range(len(batch.is_read)):
        if batch.is_read[group]:
            batch.groups[count] = group
            batch.is_read[group] = 0
            count += 1
    return count


@inner_vector_kernel
def _unweighted_losses(linear: Floats, loss_if_no: Floats, risk: Floats) -> None:
    for index in range(len(linear)):
        loss_if_no[index], _, _, risk[index] = cell_loss(0.0, 1.0, linear[index])


@inner_vector_kernel
def _measure(design: Design, groups: Array, batch: Batch) -> None:
    """The first pass: L, p and g."""
    for column in range(len(batch.gradient)):
        store(batch.gradient, column, same(0))
    fill_lookup(design, groups, batch.coefficients, batch.lookup)
    loss = same(0)
    for first in range(0, len(batch.risk), ROWS_AT_ONCE):
        risk = batch.risk[first : first + ROWS_AT_ONCE]
        linear, positive, negative = batch.linear[: len(risk)], design.positive[first:], design.negative[first:]
        multiply(design, groups, batch.coefficients, batch.lookup, first, linear)
        _unweighted_losses(linear.reshape(-1), batch.loss_if_no.reshape(-1), risk.reshape(-1))
        residual = linear  # each takes the place of its linear predictor
        for row in range(len(risk)):
            yes, share = same(positive[row]), same(positive[row] + negative[row])
            loss = loss + (share * load(batch.loss_if_no, row) - yes * load(linear, row))
            store(residual, row, share * load(risk, row) - yes)
        gather(design, groups, residual, first, batch.by_pattern, batch.gradient)
    empty_patterns(design, groups, batch.by_pattern, batch.gradient)
    store(batch.loss, 0, loss)


@inner_vector_kernel
def _diverge(design: Design, groups: Array, reference: Reference, batch: Batch) -> None:
    """The second pass: Σ KL(q, p). Where q would leave [0, 1], it is held there and the excess is charged."""
    fill_lookup(design, groups, batch.step, batch.lookup)
    zero = divergence = assumed_bend = true_bend = same(0)
    one = same(1)
    for first in range(0, len(batch.risk), ROWS_AT_ONCE):
        risk, curvature = batch.risk[first : first + ROWS_AT_ONCE], reference.curvature[first:]
        reaches = reference.reach[first:]
        moves, positive, negative = batch.linear[: len(risk)], design.positive[first:], design.negative[first:]
        multiply(design, groups, batch.step, batch.lookup, first, moves)
        for row in range(len(risk)):
            p, move, share = load(risk, row), load(moves, row), same(positive[row] + negative[row])
            wanted_change = same(curvature[row]) * move
            wanted = p - wanted_change
            q = if_above(wanted, one, one, if_above(wanted, zero, wanted, zero))
            excess = if_above(wanted, q, wanted - q, q - wanted)
            # The row's own η is on the side that it leaves by, and so only helps, unless q has moved by over a half.
            reach = if_above(wanted_change * wanted_change, same(0.25), same(_BEYOND_ANY_REACH), same(reaches[row]))
            at_p, at_q = p * (one - p), q * (one - q)
            least = if_above(at_p, at_q, at_q, at_p)
            variance = if_above(least + least, at_p, least + least, at_p) + same(TINY)
            divergence = divergence + share * ((q - p) * (q - p) / variance + excess * reach)
            assumed_bend = assumed_bend + share * move * wanted_change
            true_bend = true_bend + share * move * move * at_p
    store(batch.divergence, 0, divergence)
    store(batch.assumed_bend, 0, assumed_bend)
    store(batch.true_bend, 0, true_bend)


@inner_vector_kernel
def _choose_step(reference: Reference, fits: Fits, batch: Batch, lane: int) -> float:
    """Centres the node's quadratic on what was measured, and sets s. Returns the least of r·(β* - β)."""
    fit = batch.trials[lane].fit
    about, columns, gradient, step = fits.about[fit], fits.columns[fit], batch.own, batch.spread
    for place in range(about.width):
        gradient[place] = batch.gradient[columns[place], lane]
    about.loss = batch.loss[0, lane]
    for place in range(about.width):
        newton = dot(gradient[: about.width], fits.inverse[fit, place])
        fits.free[fit, place] = batch.coefficients[columns[place], lane] - newton
        about.loss -= newton * gradient[place] / 2
    hold_in_box(reference, fits, fit)
    for column in range(len(step)):
        step[column] = 0.0
    for place in range(about.width):
        step[columns[place]] = batch.coefficients[columns[place], lane] - fits.boxed[fit, place]
    for column in range(len(step)):
        batch.step[column, lane] = step[column]
    least = 0.0
    for place in range(about.width):
        column = columns[place]
        left = gradient[place] - dot(step[: columns[about.width - 1] + 1], reference.hessian[column])
        least += left * (reference.box[LOW if left > 0 else HIGH, column] - batch.coefficients[column, lane])
    return least


@inner_vector_kernel
def put_on_trial(fits: Fits, fit: int, batch: Batch, lane: int) -> None:
    trial = batch.trials[lane]
    trial.fit = fit
    trial.rounds = 0
    trial.loss = np.inf
    for column in range(len(batch.coefficients)):
        batch.coefficients[column, lane] = 0.0
    for place in range(fits.about[fit].width):
        batch.coefficients[fits.columns[fit, place], lane] = fits.boxed[fit, place]


@inner_vector_kernel
def try_all(design: Design, reference: Reference, fits: Fits, batch: Batch) -> None:
    """Gives each trial its loss and bound, and moves its coefficients on by the step, for another round."""
    groups = batch.groups[: _groups_read(design, fits, batch)]
    has_risk_sets = len(design.risk_rows.weight) > 0
    if has_risk_sets:
        measure_risk_sets(design, groups, batch)
    else:
        _measure(design, groups, batch)
    for lane in range(DOUBLE_LANES):
        trial = batch.trials[lane]
        if trial.fit != NO_FIT:
            trial.rounds += 1
            trial.loss_before = trial.loss
            trial.loss = batch.loss[0, lane]
            trial.bound = trial.loss + _choose_step(reference, fits, batch, lane)
    if has_risk_sets:
        diverge_risk_sets(design, groups, reference, batch)
    else:
        _diverge(design, groups, reference, batch)
    for lane in range(DOUBLE_LANES):
        if batch.trials[lane].fit != NO_FIT:
            batch.trials[lane].bound -= batch.divergence[0, lane]
            ratio = (batch.assumed_bend[0, lane] + TINY) / (batch.true_bend[0, lane] + TINY)
            batch.trials[lane].misfit = max(ratio, 1 / ratio)
            length = min(ratio, _LONGEST_STEP)
            for column in range(len(batch.step)):
                batch.coefficients[column, lane] -= length * batch.step[column, lane]


@inner_vector_kernel
def plane_bound(design: Design, reference: Reference, fits: Fits, fit: int, batch: Batch) -> float:
    """From the reference's anchor. The move's range over the rows is at most the sum of its ranges over the groups."""
    move, tilt, columns, patterns = batch.spread, batch.own, fits.columns[fit], design.patterns
    for column in range(len(move)):
        move[column] = -reference.anchors.at[0, column] - reference.anchors.settle[0, column]
    for place in range(fits.about[fit].width):
        move[columns[place]] += fits.boxed[fit, place]
    spread = 0.0
    for column in range(len(move)):
        spread += abs(move[column]) * reference.spreads[column]
    for group in range(len(design.pattern_of)):
        low, high = np.inf, -np.inf
        for pattern in range(design.group_starts[group], design.group_starts[group + 1]):
            moved = 0.0
            for column in patterns.columns[patterns.starts[pattern] : patterns.starts[pattern + 1]]:
                moved += move[column]
            low, high = min(low, moved), max(high, moved)
        spread += high - low
    bound, _ = plane(reference.anchors, 0, move, spread, False, tilt)
    for column in columns[: fits.about[fit].width]:
        bound += tilt[column] * reference.box[LOW if tilt[column] > 0 else HIGH, column]
    return bound
