"""One thread's way through the subtrees that it is given."""

import math
from dataclasses import dataclass

import numpy as np

from riskdsl._ir.arrays import Array, Floats, Ints
from riskdsl._search.ordering import ridged
from riskdsl._search.pool import Pool, as_support
from riskdsl._search.tree import nodes
from riskdsl._search.tree.batch import NO_FIT, batch_for
from riskdsl._search.tree.columns import Columns
from riskdsl._search.tree.fits import ReferenceFit
from riskdsl._search.tree.nodes import Dive, Nodes, Witness, nodes_for
from riskdsl._search.tree.quadratic import FIT, Fits, Workspace

# A path seldom holds this many quadratics. Past that, or this much memory, nodes are handed back.
_MOST_FITS = 128
_MOST_FIT_BYTES = 200_000_000
_STACK = 1024
_RESULTS = 256
# Rows times nodes between two looks at the clock and at the other threads: some hundredths of a second.
_WORK_A_SLICE = 10_000_000
_MOST_NODES_A_SLICE = 2_000


@dataclass(frozen=True, eq=False)
class Subtree:
    """The cards of `size` terms in a node. `near` is a fit on columns that include the node's."""

    runs: Array
    size: int
    near: ReferenceFit


class WrongPruneError(AssertionError):
    """A node that holds the witness was given a bound above its loss."""


class Diver:
    def __init__(self, pool: Pool, columns: Columns, witness: Witness) -> None:
        self._pool, self._columns, self._witness = pool, columns, witness
        width = len(columns.layout.term_of)
        runs = 1 + min(len(pool.sizes), width - 1)
        fits = max(2, min(_MOST_FITS, _MOST_FIT_BYTES // (8 * width**2)))
        batch = batch_for(columns.design)
        self._dive = Dive(
            waiting=nodes_for(_STACK, runs),
            on_trial=nodes_for(len(batch.trials), runs),
            leaves=nodes_for(_RESULTS + runs, runs),
            handed_back=nodes_for(_RESULTS + runs, runs),
            current=nodes_for(1, runs),
            fits=Fits(
                about=np.zeros(fits, dtype=FIT),
                columns=np.zeros((fits, width), dtype=np.int64),
                inverse=np.zeros((fits, width, width)),
                free=np.zeros((fits, width)),
                boxed=np.zeros((fits, width)),
                multipliers=np.zeros((fits, width)),
            ),
            batch=batch,
            work=Workspace(np.zeros((width + 2, width)), np.zeros(width)),
            wrong_prunes=np.zeros(1, dtype=np.int64),
        )
        rows_a_node = len(pool.problem.weight) if columns.layout.has_passes else 1
        self._budget = max(8, min(_MOST_NODES_A_SLICE, _WORK_A_SLICE // rows_a_node))
        self.subtree: Subtree | None = None

    def _ceiling(self, size: int, target: float) -> float:
        return min(self._pool.ceiling(size), target - self._pool.problem.penalty * size)

    def begin(self, subtree: Subtree, target: float) -> None:
        """Fits the subtree's own reference, unless that already prunes it."""
        columns, ceiling = self._columns.in_runs(subtree.runs), self._ceiling(subtree.size, target)
        fit: ReferenceFit | None = subtree.near
        if len(columns) < len(subtree.near.columns):
            start = subtree.near.minimum_on(np.searchsorted(subtree.near.columns, columns))
            bound, fit = self._columns.fit(columns, start, ceiling)
            nodes.check_prune(subtree.runs, bound, self._witness, self._dive.wrong_prunes)
        if fit:
            self.subtree = Subtree(subtree.runs, subtree.size, fit)
            self._reference = self._columns.reference(fit)
            self._seed(subtree.runs, fit)

    def _seed(self, runs: Array, fit: ReferenceFit) -> None:
        fits, waiting, width = self._dive.fits, self._dive.waiting, len(fit.columns)
        inverse = np.linalg.inv(ridged(fit.hessian))
        newton: Floats = inverse @ fit.gradient
        gain = float(newton @ fit.gradient) / 2
        fits.about["users"] = 0
        fits.about[0] = (width, 1, fit.loss - gain, gain, fit.loss)
        fits.columns[0, :width] = fit.columns
        fits.inverse[0, :width, :width] = (inverse + inverse.T) / 2
        fits.free[0, :width] = fit.coefficients - newton
        is_held = (fit.coefficients == self._columns.box[:, fit.columns]).any(axis=0)
        fits.multipliers[0, :width] = fit.gradient * is_held
        waiting.about[0] = (len(runs), 0, True)
        waiting.runs[0, : len(runs)] = runs
        waiting.height[0] = 1
        self._dive.batch.trials["fit"] = NO_FIT

    def advance(self, target: float, spares_one: bool) -> list[Subtree]:
        """Goes on for a moment, and solves the leaves that it met. Returns nodes for any thread to take."""
        pool, columns, dive, subtree = self._pool, self._columns, self._dive, self.subtree
        found: list[Array] = []
        if subtree:
            ceiling = self._ceiling(subtree.size, target)
            is_over = nodes.advance(
                columns.layout,
                columns.design,
                pool.task.choices,
                self._reference,
                ceiling,
                self._witness,
                dive,
                self._budget,
            )
            for runs in _emptied(dive.leaves):
                if not pool.stopped:
                    self._solve(columns.in_runs(runs), subtree.near)
            found = _emptied(dive.handed_back)
            if spares_one and dive.waiting.height[0] > 1:
                found.append(self._largest_waiting())
            self.subtree = None if is_over else subtree
        if dive.wrong_prunes[0]:
            raise WrongPruneError
        return [Subtree(runs, subtree.size, subtree.near) for runs in found if subtree]

    def _solve(self, leaf: Ints, near: ReferenceFit) -> None:
        terms = self._columns.layout.term_of[leaf[1:]]
        if self._pool.profiles:
            start = near.minimum_on(np.searchsorted(near.columns, leaf))[1:]
            self._pool.solve(as_support(terms), start=start[np.argsort(terms)])
        else:
            self._pool.solve_each(as_support(terms)[None])

    def _largest_waiting(self) -> Array:
        """Takes it off the stack."""
        waiting, height = self._dive.waiting, self._dive.waiting.height[0]
        runs_of = [waiting.runs[node, : waiting.about["runs"][node]].copy() for node in range(height)]
        sets = [math.prod(math.comb(stop - start, count) for start, stop, count in runs.tolist()) for runs in runs_of]
        node = sets.index(max(sets))
        self._dive.fits.about["users"][waiting.about["fit"][node]] -= 1
        for stack in (waiting.about, waiting.runs):
            stack[node : height - 1] = stack[node + 1 : height]
        waiting.height[0] -= 1
        return runs_of[node]


def _emptied(stack: Nodes) -> list[Array]:
    taken = [stack.runs[node, : stack.about["runs"][node]].copy() for node in range(stack.height[0])]
    stack.height[0] = 0
    return taken
