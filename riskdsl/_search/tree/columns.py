"""The tree's columns in their order, and reference fits on some of them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from riskdsl._convex.design import Design
from riskdsl._convex.relaxation import newton_steps
from riskdsl._ir.arrays import Array, Floats, Ints
from riskdsl._search.logistic import HIGH, LOW, relax
from riskdsl._search.ordering import by_forward_selection, ridged
from riskdsl._search.pool import Pool
from riskdsl._search.structure import Chosen
from riskdsl._search.tolerances import (
    GRADIENT_ROUNDING,
    LEAST_CURVATURE,
    LOSS_ROUNDING,
    NO_ROWS,
    REFERENCE_SETTLED,
)
from riskdsl._search.tree.design import design_of
from riskdsl._search.tree.nodes import Layout
from riskdsl._search.tree.quadratic import Reference

# In log odds: an amount whose one point has this standard deviation is tested for being of any use.
_WIDE_AMOUNT = 3.0


@dataclass(frozen=True, eq=False)
class ReferenceFit:
    """Arrays are by place among `columns`."""

    columns: Ints
    coefficients: Floats
    gradient: Floats
    hessian: Floats
    curvature: Floats  # by row of the design
    loss: float

    def minimum_on(self, places: Ints) -> Floats:
        """Of its quadratic."""
        pull = self.hessian @ self.coefficients - self.gradient
        return np.asarray(np.linalg.solve(ridged(self.hessian[np.ix_(places, places)]), pull[places]), np.float64)


class Columns:
    """Column 0 is the intercept's. Its term is -1, since `Design` has it last."""

    def __init__(self, pool: Pool, start: Floats) -> None:
        """`start` is the relaxation on all terms."""
        self._pool, problem = pool, pool.problem
        self._dense = dense = Design(problem)
        # Like rows in a run would each wait for the one before to add to the same sum.
        self._rows = np.random.default_rng(0).permutation(len(problem.weight))
        self._x, self._family = dense.x[:, self._rows], dense.family
        self._outcomes = problem.outcomes.weighted(problem.weight / problem.weight.sum()).take(self._rows)
        self._shares = self._outcomes.weight * self._outcomes.aim, self._outcomes.weight * (1 - self._outcomes.aim)
        self._low, self._high = dense.box()
        self._term_of = np.array(
            [-1, *pool.forced, *filter(lambda term: self._may_be_used(term, start), pool.optional)]
        )
        first_optional = 1 + len(pool.forced)
        everything = np.arange(len(self._term_of))
        _, unordered = self.fit(everything, start[self._term_of], math.inf)
        assert unordered
        feature_of = problem.feature_of[self._term_of[first_optional:]]
        features = by_forward_selection(
            unordered.hessian,
            unordered.hessian @ unordered.coefficients - unordered.gradient,
            feature_of,
            pool.task.stop,
        )
        order = np.concatenate([everything[:first_optional], *features])
        self._term_of = self._term_of[order]
        self.root = replace(
            unordered,
            coefficients=unordered.coefficients[order],
            gradient=unordered.gradient[order],
            hessian=unordered.hessian[np.ix_(order, order)],
        )
        self.design = design_of(problem, self._term_of[1:], self._rows)
        self.box = np.empty((2, len(order)))
        self.box[LOW], self.box[HIGH] = self._low[self._term_of], self._high[self._term_of]
        reaches = np.ptp(self.box, axis=0) * dense.largest_values[self._term_of]
        sizes = [first_optional, *map(len, features)]
        self._reach = self._reaches()
        self.layout = Layout(
            term_of=self._term_of,
            feature_end=np.repeat(np.cumsum(sizes), sizes),
            first_optional=first_optional,
            forced=Chosen(self._term_of[1:first_optional].copy(), np.full(len(pool.forced), np.nan), False),
            rounding=LOSS_ROUNDING + GRADIENT_ROUNDING * float(reaches.sum()),
        )

    def _may_be_used(self, term: int, start: Floats) -> bool:
        """One point of a wide amount may be too much for any good card, though a fraction of it would help."""
        pool, domain = self._pool, self._pool.problem.domains[term]
        if not pool.problem.scale or self._x[term].std() < _WIDE_AMOUNT * pool.problem.scale:
            return True
        for side in filter(None, ([each for each in domain if each < 0], [each for each in domain if each > 0])):
            low, high = self._low.copy(), self._high.copy()
            low[term], high[term] = min(side) / pool.problem.scale, max(side) / pool.problem.scale
            for step in newton_steps(self._dense, low, high, start):
                if step.bound >= pool.ceiling(0) or step.loss < pool.ceiling(0) or pool.stopped:
                    break
            if step.bound < pool.ceiling(0):
                return True
        self._low[term] = self._high[term] = 0.0
        return False

    def _reaches(self) -> Floats:
        """By Jensen's inequality, a card with a loss under U has a mean η above -U / share among the positive rows,
        and below U / share among the negative ones. A row differs from either mean by at most its largest terms.
        """
        terms, most, reaches = self._term_of[1:], self._pool.problem.most_terms, []
        x, largest = self._x[terms].T, np.maximum(-self._low, self._high)[terms]
        for shares in self._shares:
            moves = np.sort(np.abs(x - shares @ x / shares.sum()) * largest, axis=1)
            reaches.append(self._pool.ceiling(0) / shares.sum() + moves[:, ::-1][:, :most].sum(axis=1))
        return np.asarray(np.maximum(*reaches))

    def in_runs(self, runs: Array) -> Ints:
        """A node's columns."""
        return np.concatenate([np.arange(self.layout.first_optional), *map(np.arange, runs["start"], runs["stop"])])

    def fit(self, columns: Ints, start: Floats, ceiling: float) -> tuple[float, ReferenceFit | None]:
        """Newton's method, until the bound reaches the ceiling or the loss settles below it. Returns both."""
        x, terms, (positive, negative) = self._x[self._term_of[columns]], self._term_of[columns], self._shares
        box, coefficients = np.array([self._low[terms], self._high[terms]]), start.copy()
        if self._family.loss(self._outcomes, np.clip(start, *box) @ x) > math.log(2):  # worse than no model at all
            coefficients[:] = 0
        bound, loss = relax(x, positive, negative, box, coefficients, ceiling, REFERENCE_SETTLED, self._pool.task.stop)
        if bound >= ceiling:
            return bound, None
        gradient, curvature = self._family.derivatives(self._outcomes, coefficients @ x)
        curvature = np.maximum(curvature, LEAST_CURVATURE * self._outcomes.weight)
        scaled = x * np.sqrt(curvature)
        hessian = scaled @ scaled.T + NO_ROWS * np.eye(len(columns))
        return bound, ReferenceFit(
            columns, coefficients, x @ gradient, hessian, curvature / self._outcomes.weight, loss
        )

    def reference(self, fit: ReferenceFit) -> Reference:
        hessian = np.zeros((len(self._term_of),) * 2)
        hessian[np.ix_(fit.columns, fit.columns)] = fit.hessian
        return Reference(hessian, fit.curvature, self.box, self._reach)
