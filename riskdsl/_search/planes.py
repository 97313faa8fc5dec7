"""Bounds for a loss that has a baseline of its own, from expansions of it. Most need no row.

An **anchor** is an expansion at some coefficients, with the nuisance parameters profiled out. Its `settle` is the
Newton step s of the node that it was made for. Let u be the move to its quadratic's least point in a node below that.
The plane of `_families/likelihood.py` is taken at s + t (u - s), with t where it is highest, and its least value in the
node is the bound. The reach is at most the move's range over the patterns of terms, times the anchor's `steepness`.
"""

import math
from typing import NamedTuple

import numpy as np

from riskdsl._families import likelihood
from riskdsl._ir.arrays import Floats, Ints, Records, record_type
from riskdsl._jit import call_back, for_kernels, inner_vector_kernel, kernel
from riskdsl._search.logistic import HIGH, LOW, Newton, dot, newton_for, newton_step
from riskdsl._search.risk_pass import RiskRows, risk_pass
from riskdsl._search.tolerances import EQUAL_LOSS, FLAT_CURVATURE, GRADIENT_ROUNDING, LOSS_ROUNDING, TINY

plane_drop = for_kernels(likelihood.plane_drop)

ANCHOR = record_type("loss", "steepness", "settle_reach", whole=("owner",))
# What a kernel asks of Python, and of which anchor. The answer to the second is in `is_met`.
EXPAND, JUDGE_RISKS = range(2)
REQUEST = record_type(whole=("address", "kind", "slot", "is_met"))
# A Newton step of no more reach than the first has all but converged. Past the second, a quadratic misleads.
_SETTLED_REACH, _TRUSTED_REACH = 0.5, 2.5
_MOST_EXPANSIONS = 80
# A step stops at a wall of the box, and only the next can free that coefficient again.
_STEPS_ON_A_QUADRATIC = 2


class Anchors(NamedTuple):
    """By slot. A node uses the anchor in the slot that its own `owner` names."""

    about: Records
    at: Floats
    gradient: Floats
    hessian: Floats
    settle: Floats
    probes: Floats  # the reach is also at least each of these times the move


class Profile(NamedTuple):
    """A loss on some terms. For the logistic loss, which needs none of this, it has no anchors."""

    anchors: Anchors
    x: Floats  # by cell and term
    cell_of: Ints  # by row of `rows`
    rows: RiskRows
    request: Records  # one


@inner_vector_kernel
def plane(anchors: Anchors, slot: int, move: Floats, spread: float, is_own: bool, tilt: Floats) -> tuple[float, float]:
    """The loss is at least the first figure plus `tilt` times the coefficients. The second is the reach of `move`.

    That is u - s, with this `spread` over the rows, and is overwritten. A node's own step is taken whole or not at all.
    """
    about, at = anchors.about[slot], anchors.at[slot]
    reach = about.steepness * spread + TINY
    for probe in anchors.probes[slot]:
        reach = max(reach, dot(move, probe))
    length = (1.0 if reach <= 1 else 0.0) if is_own else (1 - about.settle_reach) * -math.expm1(-reach) / reach
    for term in range(len(move)):
        move[term] = anchors.settle[slot, term] + length * move[term]
    height, drop = about.loss - LOSS_ROUNDING, plane_drop(about.settle_reach + length * reach)
    for term in range(len(move)):
        turn = dot(move, anchors.hessian[slot, term])
        tilt[term] = anchors.gradient[slot, term] + turn
        height -= drop * move[term] * turn + tilt[term] * at[term]
    return height, reach


@inner_vector_kernel
def _combine(x: Floats, theta: Floats, origin: Floats, out: Floats) -> None:
    """The terms' coefficients, less the origin."""
    for term in range(len(out)):
        out[term] = -origin[term]
        for column in range(len(theta)):
            out[term] += theta[column] * x[column, term]


@inner_vector_kernel
def _descend(
    anchors: Anchors, slot: int, x: Floats, box: Floats, theta: Floats, newton: Newton, work: Floats, stop: Ints
) -> float:
    """Moves theta to the least point of the anchor's quadratic, and gives its value there. `work[0]` is then u."""
    move, pull, hessian, estimate = work[0], work[1], anchors.hessian[slot], 0.0
    for column in range(len(theta)):
        for term in range(len(pull)):
            pull[term] = 0.0
        for term in range(len(pull)):
            for other in range(len(pull) if x[column, term] else 0):
                pull[other] += x[column, term] * hessian[term, other]
        for other in range(len(theta)):
            newton.hessian[column, other] = dot(pull, x[other])
        newton.hessian[column, column] += FLAT_CURVATURE
    for steps_left in range(_STEPS_ON_A_QUADRATIC, -1, -1):
        _combine(x, theta, anchors.at[slot], move)
        estimate = anchors.about[slot].loss
        for term in range(len(pull)):
            pull[term] = anchors.gradient[slot, term] + dot(move, hessian[term])
            estimate += move[term] * (anchors.gradient[slot, term] + pull[term]) / 2
        if steps_left:
            for column in range(len(theta)):
                newton.gradient[column] = dot(pull, x[column])
            newton_step(box, theta, newton, stop)
            for column in range(len(theta)):
                theta[column] = min(max(theta[column] + newton.step[column], box[LOW, column]), box[HIGH, column])
    return estimate


@inner_vector_kernel
def _bound(
    profile: Profile, slot: int, x: Floats, box: Floats, columns: int, is_own: bool, work: Floats
) -> tuple[float, float]:
    """From the move in `work[0]`. Gives its reach too."""
    move, tilt, low, high = work[2], work[1], math.inf, -math.inf
    for term in range(len(move)):
        move[term] = work[0, term] - profile.anchors.settle[slot, term]
    for cell in profile.x:
        moved = dot(move, cell)
        low, high = min(low, moved), max(high, moved)
    bound, reach = plane(profile.anchors, slot, move, high - low, is_own, tilt)
    for column in range(columns):
        slope, extent = dot(tilt, x[column]), box[HIGH, column] - box[LOW, column]
        bound += slope * box[LOW if slope > 0 else HIGH, column] - GRADIENT_ROUNDING * extent
    return bound, reach


@kernel
def expand(profile: Profile, slot: int) -> float:
    """At the coefficients in the slot. Gives the loss."""
    anchors = profile.anchors
    about = anchors.about[slot]
    about.loss, about.steepness, about.settle_reach, about.owner = math.nan, 1.0, 0.0, slot
    if len(profile.cell_of):
        about.loss, about.steepness = risk_pass(
            profile.rows, profile.cell_of, profile.x, anchors.at[slot], anchors.gradient[slot], anchors.hessian[slot]
        )
    if math.isnan(about.loss):
        profile.request[0].kind, profile.request[0].slot = EXPAND, slot
        call_back(profile.request[0].address)
    for term in range(anchors.settle.shape[1]):
        anchors.settle[slot, term] = 0.0
    return float(about.loss)


@kernel
def fit_by_planes(
    profile: Profile, slot: int, x: Floats, box: Floats, theta: Floats, ceiling: float, converges: bool, stop: Ints
) -> float:
    """Newton's method, which leaves its last expansion in the slot. Each column of x gives the terms' coefficients.

    It ends once the bound that it gives reaches the ceiling or, unless it `converges`, the loss is plainly below that.
    """
    anchors, size = profile.anchors, len(theta)
    newton, work, last = newton_for(size), np.zeros((4, x.shape[1])), np.zeros(size)
    bound, least = -math.inf, math.inf
    for column in range(size):
        theta[column] = min(max(theta[column], box[LOW, column]), box[HIGH, column])
        last[column] = min(max(0.0, box[LOW, column]), box[HIGH, column])
    for rounds_left in range(_MOST_EXPANSIONS, -1, -1):
        _combine(x, theta, work[3], anchors.at[slot])
        loss = expand(profile, slot)
        if not loss <= least + EQUAL_LOSS * (1 + abs(loss)) and rounds_left and not stop[0]:
            for column in range(size):
                theta[column] = (theta[column] + 3 * last[column]) / 4
            continue
        least = loss
        for column in range(size):
            last[column] = theta[column]
        estimate = _descend(anchors, slot, x, box, theta, newton, work, stop)
        found, reach = _bound(profile, slot, x, box, size, True, work)
        bound = found if found > bound else bound
        is_settled = reach <= _SETTLED_REACH and estimate < ceiling and not converges
        if (
            bound >= ceiling
            or is_settled
            or loss - estimate < EQUAL_LOSS
            or not rounds_left
            or (stop[0] and not converges)
        ):
            if reach <= _SETTLED_REACH:
                anchors.about[slot].settle_reach = reach
                for term in range(x.shape[1]):
                    anchors.settle[slot, term] = work[0, term]
            break
    for column in range(size if converges else 0):
        theta[column] = last[column]
    return bound


@kernel
def relax_by_planes(
    profile: Profile, depth: int, x: Floats, box: Floats, theta: Floats, ceiling: float, stop: Ints
) -> float:
    """A bound for a node, by its parent's anchor if that will do. The root's depth is the last slot."""
    about, bound = profile.anchors.about, -math.inf
    if depth + 1 < len(about):
        slot, work = about[depth + 1].owner, np.empty((3, x.shape[1]))
        about[depth].owner = slot
        _descend(profile.anchors, slot, x, box, theta, newton_for(len(theta)), work, stop)
        bound, reach = _bound(profile, slot, x, box, len(theta), False, work)
        if bound >= ceiling or reach <= _TRUSTED_REACH:
            return bound
    found = fit_by_planes(profile, depth, x, box, theta, ceiling, False, stop)
    return bound if bound > found else found
