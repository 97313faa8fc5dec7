"""Fits with real coefficients on some of the terms. The first coefficient is the intercept's, whose term is -1."""

import math
from dataclasses import dataclass

import numpy as np

from riskdsl._convex.design import Design
from riskdsl._convex.ranges import Ranges
from riskdsl._ir.arrays import Floats, Ints
from riskdsl._search.logistic import relax
from riskdsl._search.ordering import ridged
from riskdsl._search.planes import Anchors, fit_by_planes
from riskdsl._search.pool import Pool
from riskdsl._search.profiles import Profiles
from riskdsl._search.risk_pass import NO_RISK_ROWS
from riskdsl._search.tolerances import FLAT_CURVATURE, LEAST_CURVATURE, NO_ROWS, REFERENCE_SETTLED
from riskdsl._series import EXPONENT_LIMIT


@dataclass(frozen=True, eq=False)
class ReferenceFit:
    """Arrays are by place among `columns`."""

    columns: Ints
    coefficients: Floats
    gradient: Floats
    hessian: Floats
    loss: float
    curvature: Floats  # by row of the design; in risk sets, its exp(η)
    anchors: Anchors | None = None  # of a loss with a baseline, without the intercept

    def minimum_on(self, places: Ints) -> Floats:
        """Of its quadratic."""
        pull = self.hessian @ self.coefficients - self.gradient
        return np.asarray(np.linalg.solve(ridged(self.hessian[np.ix_(places, places)]), pull[places]), np.float64)


class Fitter:
    def __init__(self, pool: Pool) -> None:
        self._pool, problem = pool, pool.problem
        self.box = np.array(Ranges.of(problem).box(problem.scale))  # by term
        # Like rows in a run would each wait for the one before to add to the same sum.
        self.rows = np.random.default_rng(0).permutation(len(problem.weight))
        self.risk_rows = NO_RISK_ROWS  # the tree's own passes know no periods
        if pool.profiles and len(pool.profiles.order) and not pool.profiles.risk_rows.in_periods:
            self.risk_rows, self.rows = pool.profiles.risk_rows, pool.profiles.order
        elif not pool.profiles:
            design = Design(problem)
            self.x, self._family = design.x[:, self.rows], design.family
            self._outcomes = outcomes = problem.outcomes.weighted(problem.weight / problem.weight.sum()).take(self.rows)
            self.shares = outcomes.weight * outcomes.aim, outcomes.weight * (1 - outcomes.aim)

    def fit(
        self, columns: Ints, terms: Ints, start: Floats, ceiling: float, box: Floats | None = None
    ) -> tuple[float, ReferenceFit | None]:
        """Newton's method, until the bound reaches the ceiling or the loss settles below it. Returns both."""
        box, coefficients = np.ascontiguousarray((self.box if box is None else box)[:, terms]), start.copy()
        if self._pool.profiles:
            return self._by_planes(self._pool.profiles, columns, terms, box, coefficients, ceiling)
        x = self.x[terms]
        if self._family.loss(self._outcomes, np.clip(start, *box) @ x) > math.log(2):  # worse than no model at all
            coefficients[:] = 0
        bound, loss = relax(x, *self.shares, box, coefficients, ceiling, REFERENCE_SETTLED, self._pool.task.stop)
        if bound >= ceiling:
            return bound, None
        gradient, curvature = self._family.derivatives(self._outcomes, coefficients @ x)
        curvature = np.maximum(curvature, LEAST_CURVATURE * self._outcomes.weight)
        scaled = x * np.sqrt(curvature)
        hessian = scaled @ scaled.T + NO_ROWS * np.eye(len(columns))
        return bound, ReferenceFit(
            columns, coefficients, x @ gradient, hessian, loss, curvature / self._outcomes.weight
        )

    def _by_planes(
        self, profiles: Profiles, columns: Ints, terms: Ints, box: Floats, start: Floats, ceiling: float
    ) -> tuple[float, ReferenceFit | None]:
        with profiles.on(terms[1:]) as profile:
            x = np.eye(len(terms), len(terms) - 1, -1)
            bound = fit_by_planes(profile, 0, x, box, start, ceiling, False, self._pool.task.stop)
        if bound >= ceiling:
            return bound, None
        anchors, hessian = profile.anchors, np.eye(len(terms))
        hessian[1:, 1:] = anchors.hessian[0] + FLAT_CURVATURE * np.eye(len(terms) - 1)
        at, gradient, loss = np.append(0.0, anchors.at), np.append(0.0, anchors.gradient), anchors.about[0]["loss"]
        linear = profile.x @ anchors.at[0]
        ratios = np.exp(np.maximum(linear - linear.max(), -EXPONENT_LIMIT))[profile.cell_of]
        return bound, ReferenceFit(columns, at, gradient, hessian, float(loss), ratios, anchors)
