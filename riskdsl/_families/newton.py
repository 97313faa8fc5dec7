"""Newton's method for any likelihood, with each coefficient in a range."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from riskdsl._families.likelihood import Likelihood
from riskdsl._ir.arrays import Floats

_MOST_STEPS = 60
_MOST_HALVINGS = 40
# Keeps the Newton system solvable when columns are collinear, as a share of its diagonal.
_RIDGE = 1e-10
# What rounding may add to a loss, or to a gradient for each unit of its column's values.
ROUNDING = 1e-14
# A step that promises less than this share of the loss moves no coefficient in its first nine digits.
_SETTLED = 1e-19
# The arithmetic that one step may spend on finding which coefficients rest at an end.
_MOST_SOLVING = 10**9


class Expansion(NamedTuple):
    """The loss at some coefficients, with its derivatives."""

    at: Floats
    loss: float
    gradient: Floats
    hessian: Floats


def _box_step(hessian: Floats, gradient: Floats, least: Floats, most: Floats) -> Floats:
    """A quadratic's least point from `least` <= 0 to `most` >= 0.

    A step goes as far as the first end that it meets, where that coefficient is held until the gradient frees it.
    """
    size = len(gradient)
    # The second part keeps a step finite where the loss is flat.
    damped = hessian + np.diag(_RIDGE * (np.abs(hessian.diagonal()) + np.abs(gradient)) + np.finfo(float).tiny ** 0.5)
    step, aim, free = np.zeros(size), np.zeros(size), np.where(gradient > 0, least < 0, most > 0)
    for _ in range(min(4 * size, 1 + _MOST_SOLVING // size**3)):
        wanted = np.zeros(size)
        wanted[free] = np.linalg.solve(damped[np.ix_(free, free)], -(gradient + hessian @ step)[free])
        ends, aim = np.where(wanted > 0, most, least), np.clip(step + wanted, least, most)
        is_blocked = np.abs(wanted) > np.abs(ends - step)
        shares = np.divide(ends - step, wanted, out=np.ones(size), where=is_blocked)
        stops = is_blocked & (shares == shares.min())
        step = np.where(stops, ends, step + shares.min() * wanted)
        pull = gradient + hessian @ step
        is_freed = (
            ~free & (shares.min() == 1) & np.where(pull > 0, step > least, step < most) & (np.abs(pull) > ROUNDING)
        )
        if not (stops | is_freed).any():
            break
        free = free & ~stops | is_freed
    return aim


def descent(likelihood: Likelihood, x: Floats, low: Floats, high: Floats, start: Floats) -> Iterator[Expansion]:
    """Ever better fits on the columns x. The caller may stop at any of them."""
    at = np.clip(start, low, high)
    loss = float(likelihood.value(linear := at @ x))
    for _ in range(_MOST_STEPS):
        fit = Expansion(at, loss, x @ likelihood.gradient(linear), likelihood.hessian(linear, x))
        yield fit
        step = _box_step(fit.hessian, fit.gradient, low - at, high - at)
        if abs(step @ fit.gradient) <= _SETTLED * abs(loss):
            return
        for halvings in range(_MOST_HALVINGS):
            at = np.clip(fit.at + step / 2**halvings, low, high)
            loss = float(likelihood.value(linear := at @ x))
            # The last steps shrink the gradient, and so raise a bound, by less than shows in the loss.
            if loss <= fit.loss + ROUNDING * (1 + abs(fit.loss)):
                break


def best_line(likelihood: Likelihood, score: Floats, slopes: tuple[float, float], slope: float = 0.0) -> Expansion:
    """The best slope in this range for a score by row, from this one, and then the nuisance parameters beside it."""
    x, start = likelihood.columns(score[None]), np.append(slope, likelihood.nuisance_start)
    low, high = np.full((2, len(start)), [[-np.inf], [np.inf]])
    low[0], high[0] = slopes
    *_, fit = descent(likelihood, x, low, high, start)
    return fit
