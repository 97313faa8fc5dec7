"""The tree's columns in their order, and reference fits on some of them."""

import math
from collections.abc import Sequence

import numpy as np

from riskdsl._ir.arrays import Array, Floats, Ints
from riskdsl._search.ordering import by_forward_selection
from riskdsl._search.pool import Pool
from riskdsl._search.profiles import NO_PROFILE, anchors_for
from riskdsl._search.structure import Chosen
from riskdsl._search.tolerances import GRADIENT_ROUNDING, LOSS_ROUNDING
from riskdsl._search.tree.design import design_of
from riskdsl._search.tree.fits import Fitter, ReferenceFit
from riskdsl._search.tree.nodes import Layout
from riskdsl._search.tree.quadratic import Reference

# In log odds: an amount whose one point has this standard deviation is tested for being of any use.
_WIDE_AMOUNT = 3.0


class Columns:
    """Column 0 is the intercept's, which a loss with a baseline holds at 0."""

    def __init__(self, pool: Pool, fitter: Fitter, optional: Sequence[int], start: Floats) -> None:
        """`start` is by term, with the intercept last."""
        self._pool, self._fitter, problem = pool, fitter, pool.problem
        terms = np.array([-1, *pool.forced, *optional])
        terms = terms[
            [place <= len(pool.forced) or self._may_be_used(terms, place, start) for place in range(len(terms))]
        ]
        first_optional, everything = 1 + len(pool.forced), np.arange(len(terms))
        self.least_loss, fit = fitter.fit(everything, terms, start[terms], math.inf)
        assert fit
        pull, feature_of = fit.hessian @ fit.coefficients - fit.gradient, problem.feature_of[terms[first_optional:]]
        features = by_forward_selection(fit.hessian, pull, feature_of, pool.task.stop)
        order = np.concatenate([everything[:first_optional], *features])
        self._term_of = terms = terms[order]
        self.root = self.fit(everything, fit.coefficients[order], math.inf)[1] or fit
        self.design, self.box = (
            design_of(problem, terms[1:], fitter.rows, fitter.risk_rows),
            np.ascontiguousarray(fitter.box[:, terms]),
        )
        self._spreads, largest = np.zeros(len(terms)), np.ones(len(terms))
        for column in 1 + np.flatnonzero(problem.slot[terms[1:]] >= 0):
            values = problem.amounts[problem.slot[terms[column]]]
            self._spreads[column], largest[column] = np.ptp(values), np.abs(values).max()
        sizes = [first_optional, *map(len, features)]
        self._reach = np.zeros(0) if pool.profiles else self._reaches()
        self.layout = Layout(
            term_of=terms,
            feature_end=np.repeat(np.cumsum(sizes), sizes),
            first_optional=first_optional,
            forced=Chosen(terms[1:first_optional].copy(), np.full(len(pool.forced), np.nan), False),
            rounding=LOSS_ROUNDING + GRADIENT_ROUNDING * float(np.ptp(self.box, axis=0) @ largest),
            has_passes=not pool.profiles or len(fitter.risk_rows.weight) > 0,
        )

    def _may_be_used(self, terms: Ints, place: int, start: Floats) -> bool:
        """One point of a wide amount may be too much for any good card, though a fraction of it would help."""
        pool, problem, term = self._pool, self._pool.problem, terms[place]
        if not problem.scale or problem.slot[term] < 0 or problem.values([term]).std() < _WIDE_AMOUNT * problem.scale:
            return True
        points = np.array(problem.domains[term]) / problem.scale
        for side in (side for side in (points[points < 0], points[points > 0]) if len(side)):
            box = self._fitter.box.copy()
            box[:, term] = side.min(), side.max()
            if self._fitter.fit(terms, terms, start[terms], pool.ceiling(0), box)[1]:
                return True
        return False

    def _reaches(self) -> Floats:
        """By Jensen's inequality, a card with a loss under U has a mean η above -U / share among the positive rows,
        and below U / share among the negative ones. A row differs from either mean by at most its largest terms.
        """
        terms, most, reaches = self._term_of[1:], self._pool.problem.most_terms, []
        x, largest = self._fitter.x[terms].T, np.abs(self.box[:, 1:]).max(axis=0)
        for shares in self._fitter.shares:
            moves = np.sort(np.abs(x - shares @ x / shares.sum()) * largest, axis=1)
            reaches.append(self._pool.ceiling(0) / shares.sum() + moves[:, ::-1][:, :most].sum(axis=1))
        return np.asarray(np.maximum(*reaches))

    def in_runs(self, runs: Array) -> Ints:
        """A node's columns."""
        return np.concatenate([np.arange(self.layout.first_optional), *map(np.arange, runs["start"], runs["stop"])])

    def fit(self, columns: Ints, start: Floats, ceiling: float) -> tuple[float, ReferenceFit | None]:
        return self._fitter.fit(columns, self._term_of[columns], start, ceiling)

    def reference(self, fit: ReferenceFit) -> Reference:
        width, anchors = len(self._term_of), NO_PROFILE.anchors
        hessian = np.zeros((width, width))
        hessian[np.ix_(fit.columns, fit.columns)] = fit.hessian
        if own := fit.anchors:
            anchors, places = anchors_for(1, width, own.probes.shape[1]), fit.columns[1:]
            anchors.about[:], anchors.hessian[0][np.ix_(places, places)] = own.about, own.hessian[0]
            for name in ("at", "gradient", "settle", "probes"):
                getattr(anchors, name)[..., places] = getattr(own, name)
        return Reference(hessian, fit.curvature, self.box, self._reach, anchors, self._spreads)
