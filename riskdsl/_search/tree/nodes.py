"""Goes depth first through nodes of the tree, until each is pruned, is one set of terms, or is handed back.

A node is some disjoint runs of columns, each with the number of terms that it must give. No card in it beats the real
fit on all its columns. A run is split between features or, inside one feature, in half. The children share out its
count, and a child that gives a part nothing loses those columns.
"""

from typing import NamedTuple

import numpy as np

from riskdsl._ir.arrays import Array, Ints, Record
from riskdsl._jit import inner_kernel, kernel
from riskdsl._lanes import DOUBLE_LANES
from riskdsl._search.structure import RUN, Chosen, excess
from riskdsl._search.task import Choices
from riskdsl._search.tree.batch import NO_FIT, Batch
from riskdsl._search.tree.design import Design
from riskdsl._search.tree.duals import plane_bound, put_on_trial, try_all
from riskdsl._search.tree.quadratic import Fits, Reference, Workspace, cost_of_dropping, drop

NODE = np.dtype([("runs", np.int64), ("fit", np.int64), ("is_tried", np.bool_)], align=True)
# A node is put on trial once its quadratic has covered this share of the way from its anchor to the ceiling.
_WORTH_A_TRIAL = 0.85
# Nor is it trusted once it has risen by this share of the loss, or misjudges a curvature by this factor.
_TRUSTED_RISE = 0.04
_LARGEST_MISFIT = 1.5
_MOST_ROUNDS = 3
# A run of several features is split where its first part would give about this many terms, were they spread evenly.
_TERMS_IN_FIRST_PART = 1.5
# A reference fit on m columns costs about as much as going through m² / this many sets, and some more for its start.
_SQUARED_COLUMNS_A_SET = 50
_SETS_A_START, _SETS_A_START_BY_PLANES = 4, 20


class Layout(NamedTuple):
    """The tree's columns: the intercept's, the forced terms', and from `first_optional` on the others by feature."""

    term_of: Ints
    feature_end: Ints  # by column: just past the last of its feature
    first_optional: int
    forced: Chosen
    rounding: float  # of a dual value
    has_passes: bool  # over the rows; or else only planes bound its nodes


class Nodes(NamedTuple):
    """A stack."""

    about: Array
    runs: Array  # by node and run, in the order of their columns
    height: Ints


class Dive(NamedTuple):
    """One thread's state, which lasts from call to call."""

    waiting: Nodes
    on_trial: Nodes  # by lane
    leaves: Nodes
    handed_back: Nodes
    current: Nodes  # one node
    fits: Fits
    batch: Batch
    work: Workspace
    wrong_prunes: Ints  # one count


class Witness(NamedTuple):
    """A known card, against which tests check every prune. Without one, the loss is infinite."""

    uses: Array  # by column
    loss: float


def nodes_for(capacity: int, most_runs: int) -> Nodes:
    return Nodes(np.zeros(capacity, dtype=NODE), np.zeros((capacity, most_runs), dtype=RUN), np.zeros(1, np.int64))


@inner_kernel
def _copy(source: Nodes, node: int, target: Nodes, place: int) -> None:
    target.about[place] = source.about[node]
    for run in range(source.about[node].runs):
        target.runs[place, run] = source.runs[node, run]


@inner_kernel
def _push(source: Nodes, node: int, target: Nodes) -> None:
    _copy(source, node, target, target.height[0])
    target.height[0] += 1


@inner_kernel
def _is_worth_a_fit(layout: Layout, runs: Array, width: int) -> bool:
    """Whether going through all of a node's sets of terms would cost more."""
    sets = 1.0
    for run in runs:
        for taken in range(run.count):
            sets *= (run.stop - run.start - taken) / (taken + 1)
    return sets >= (_SETS_A_START if layout.has_passes else _SETS_A_START_BY_PLANES) + width**2 / _SQUARED_COLUMNS_A_SET


@kernel
def check_prune(runs: Array, bound: float, witness: Witness, wrong_prunes: Ints) -> None:
    if bound > witness.loss:
        holds_witness, unplaced = True, 0
        for uses in witness.uses:
            unplaced += uses
        for run in runs:
            inside = 0
            for column in range(run.start, run.stop):
                inside += witness.uses[column]
            holds_witness &= inside == run.count
            unplaced -= inside
        wrong_prunes[0] += holds_witness and not unplaced


@inner_kernel
def _middle(layout: Layout, run: Record) -> int:
    """Where a run is split: between features if it has several."""
    middle = layout.feature_end[run.start]
    if middle >= run.stop:
        return int(run.start + run.stop) // 2
    wanted = run.start + (run.stop - run.start) * min(_TERMS_IN_FIRST_PART / (run.count + 1), 0.5)
    while layout.feature_end[middle] <= wanted:
        middle = layout.feature_end[middle]
    return int(middle)


@inner_kernel
def _costliest_run(layout: Layout, reference: Reference, dive: Dive, runs: Array, fit: int) -> tuple[int, int]:
    """The run whose two parts cost most in sum to drop, and its place among the fit's columns. -1 for a leaf."""
    chosen, chosen_place, most, place = -1, 0, -np.inf, layout.first_optional
    for index in range(len(runs)):
        length = runs[index].stop - runs[index].start
        if runs[index].count < length:
            middle = place + _middle(layout, runs[index]) - runs[index].start
            cost = cost_of_dropping(reference, dive.fits, fit, place, middle, dive.work)
            cost += cost_of_dropping(reference, dive.fits, fit, middle, place + length, dive.work)
            if cost > most or chosen < 0:
                chosen, chosen_place, most = index, place, cost
        place += length
    return chosen, chosen_place


@inner_kernel
def _unused_fit(fits: Fits) -> int:
    for fit in range(len(fits.about)):
        if not fits.about[fit].users:
            return fit
    return NO_FIT


@inner_kernel
def _write_child(runs: Array, split: int, middle: int, first_count: int, child: Array) -> int:
    """Returns its number of runs."""
    count = 0
    for index in range(len(runs)):
        for part in range(2 if index == split else 1):
            child[count] = runs[index]
            if index == split and part == 0:
                child[count].stop = middle
                child[count].count = first_count
            elif index == split:
                child[count].start = middle
                child[count].count -= first_count
            count += child[count].count > 0
    return count


@inner_kernel
def _branch(layout: Layout, choices: Choices, reference: Reference, witness: Witness, dive: Dive) -> None:
    """Puts the current node's children on the stack, or the node among the leaves."""
    node, waiting, fits = dive.current.about[0], dive.waiting, dive.fits
    runs = dive.current.runs[0][: node.runs]
    split, place = _costliest_run(layout, reference, dive, runs, node.fit)
    if split < 0:
        _push(dive.current, 0, dive.leaves)
        return
    start, stop, count = runs[split].start, runs[split].stop, runs[split].count
    middle = _middle(layout, runs[split])
    for first_count in range(min(count, middle - start), max(0, count - (stop - middle)) - 1, -1):
        child, child_runs = waiting.about[waiting.height[0]], waiting.runs[waiting.height[0]]
        child.runs = _write_child(runs, split, middle, first_count, child_runs)
        if excess(choices, layout.forced, layout.term_of, child_runs[: child.runs]) > 0:
            check_prune(child_runs[: child.runs], np.inf, witness, dive.wrong_prunes)
            continue
        child.is_tried = 0 < first_count < count
        child.fit = node.fit if child.is_tried else _unused_fit(fits)
        if child.fit == NO_FIT or waiting.height[0] + DOUBLE_LANES + 1 >= len(waiting.about):
            _push(waiting, waiting.height[0], dive.handed_back)
            continue
        if not child.is_tried:
            first, last = (middle, stop) if first_count else (start, middle)
            drop(reference, fits, node.fit, place + first - start, place + last - start, child.fit, dive.work)
        fits.about[child.fit].users += 1
        waiting.height[0] += 1


@inner_kernel
def _judge(layout: Layout, ceiling: float, witness: Witness, dive: Dive, lane: int) -> None:
    """Prunes a node on trial, leaves it for another round, hands it back for an exact fit, or lets it branch."""
    trial, node = dive.batch.trials[lane], dive.on_trial.about[lane]
    quadratic, runs = dive.fits.about[trial.fit], dive.on_trial.runs[lane][: node.runs]
    bound, estimate = trial.bound - layout.rounding, quadratic.loss + quadratic.raised_by
    check_prune(runs, bound, witness, dive.wrong_prunes)
    seems_prunable = estimate >= ceiling
    step_failed = not trial.loss < trial.loss_before + quadratic.raised_by or not estimate > 0
    quadratic_misleads = seems_prunable or step_failed or trial.misfit > _LARGEST_MISFIT
    if bound >= ceiling:
        quadratic.users -= 1
    elif seems_prunable and not step_failed and trial.rounds < _MOST_ROUNDS:
        return
    elif quadratic_misleads and _is_worth_a_fit(layout, runs, quadratic.width):
        quadratic.users -= 1
        _push(dive.on_trial, lane, dive.handed_back)
    else:
        quadratic.anchor = min(estimate, ceiling)
        node.is_tried = True
        _push(dive.on_trial, lane, dive.waiting)
    trial.fit = NO_FIT


@inner_kernel
def _free_lane(batch: Batch) -> tuple[int, int]:
    """One, or -1, and how many there are."""
    found, count = -1, 0
    for lane in range(DOUBLE_LANES):
        if batch.trials[lane].fit == NO_FIT:
            found = lane
            count += 1
    return found, count


@kernel
def advance(
    layout: Layout,
    design: Design,
    choices: Choices,
    reference: Reference,
    ceiling: float,
    witness: Witness,
    dive: Dive,
    budget: int,
) -> bool:
    """Visits at most `budget` nodes, or until there is no room for more results. True when none is left."""
    waiting, fits, room = dive.waiting, dive.fits, dive.waiting.runs.shape[1] + DOUBLE_LANES
    while budget > 0 and max(dive.leaves.height[0], dive.handed_back.height[0]) + room < len(dive.leaves.about):
        lane, free_lanes = _free_lane(dive.batch)
        if not waiting.height[0] and free_lanes == DOUBLE_LANES:
            return True
        budget -= 1
        if not waiting.height[0] or not free_lanes:
            try_all(design, reference, fits, dive.batch)
            for lane in range(DOUBLE_LANES):
                if dive.batch.trials[lane].fit != NO_FIT:
                    _judge(layout, ceiling, witness, dive, lane)
            continue
        waiting.height[0] -= 1
        _copy(waiting, waiting.height[0], dive.current, 0)
        node = dive.current.about[0]
        about = fits.about[node.fit]
        rise = abs(about.loss + about.raised_by - about.anchor)
        is_trusted = rise < min(_WORTH_A_TRIAL * (ceiling - about.anchor), _TRUSTED_RISE * about.anchor)
        is_in_doubt, runs = not node.is_tried and not is_trusted, dive.current.runs[0][: node.runs]
        bound = -np.inf
        if is_in_doubt and len(reference.anchors.about):
            bound = plane_bound(design, reference, fits, node.fit, dive.batch) - layout.rounding
            check_prune(runs, bound, witness, dive.wrong_prunes)
        if is_in_doubt and not bound >= ceiling and layout.has_passes:
            _copy(dive.current, 0, dive.on_trial, lane)
            put_on_trial(fits, node.fit, dive.batch, lane)
            continue
        if is_in_doubt and not bound >= ceiling and _is_worth_a_fit(layout, runs, about.width):
            _push(dive.current, 0, dive.handed_back)
        elif not bound >= ceiling:
            _branch(layout, choices, reference, witness, dive)
        about.users -= 1
    return False
