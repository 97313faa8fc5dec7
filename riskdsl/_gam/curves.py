"""Gives a fitted shape its stated curve: the nearest valley, peak, convex or concave function, by least squares."""

import numpy as np
from scipy.optimize import isotonic_regression, nnls

from riskdsl._gam.sample import Fitted, Sample
from riskdsl._ir.arrays import Floats

# Of all weight. It makes a slot without rows follow its neighbours.
_LEAST_WEIGHT = 1e-9


def _nearest_valley(values: Floats, weight: Floats) -> Floats:
    def turning_at(turn: int) -> Floats:
        falling = isotonic_regression(values[:turn], weights=weight[:turn], increasing=False).x
        return np.concatenate([falling, isotonic_regression(values[turn:], weights=weight[turn:]).x])

    return min(map(turning_at, range(1, len(values))), key=lambda curve: weight @ (curve - values) ** 2, default=values)


def _nearest_convex(x: Floats, values: Floats, weight: Floats, may_rise: bool, may_fall: bool) -> Floats:
    """A convex function is a constant plus hinges that open to the right and to the left, none of them negative."""
    beyond = (x[:, None] - x) / (x[-1] - x[0])
    hinges = np.hstack([np.maximum(beyond, 0) * may_rise, np.maximum(-beyond, 0) * may_fall])
    hinges, mean, roots = hinges - weight @ hinges, weight @ values, np.sqrt(weight)
    amounts = nnls(roots[:, None] * hinges, roots * (values - mean), maxiter=100 * hinges.shape[1])[0]
    return np.asarray(mean + hinges @ amounts)


def curved(fit: Fitted, sample: Sample) -> Fitted:
    side, regular = fit.part.sides[0], fit.part.regular[0]
    if not side.curve:
        return fit
    sign, stack = 1 if side.curve in ("valley", "convex") else -1, fit.stack.copy()
    weight = fit.part.mass(sample.weight)[:regular] + _LEAST_WEIGHT * sample.weight.sum()
    values, weight = sign * stack[0, :regular], weight / weight.sum()
    if side.curve in ("valley", "peak"):
        stack[0, :regular] = sign * _nearest_valley(values, weight)
    else:
        ways = (side.may_rise, side.may_fall)[::sign]
        stack[0, :regular] = sign * _nearest_convex(np.array(fit.part.axes[0].edges), values, weight, *ways)
    return Fitted(fit.part, stack)
