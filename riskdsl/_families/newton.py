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
    """The loss at some coefficients, with its derivatives. A leading axis may hold many."""

    at: Floats
    loss: Floats
    gradient: Floats
    hessian: Floats


def predictors(coefficients: Floats, x: Floats) -> Floats:
    return np.asarray((coefficients[..., None, :] @ x)[..., 0, :])


def times(matrix: Floats, vector: Floats) -> Floats:
    return np.asarray((matrix @ vector[..., None])[..., 0])


def box_steps(hessian: Floats, gradient: Floats, least: Floats, most: Floats) -> Floats:
    """For each of many quadratics, its least point from `least` <= 0 to `most` >= 0.

    A step goes as far as the first end that it meets, where that coefficient is held until the gradient frees it.
    """
    size, waiting = gradient.shape[1], np.arange(len(gradient))
    # The second part keeps a step finite where the loss is flat.
    damping = _RIDGE * (np.abs(hessian.diagonal(axis1=1, axis2=2)) + np.abs(gradient)) + np.finfo(float).tiny ** 0.5
    steps, step = np.zeros((2, *gradient.shape))
    free = np.where(gradient > 0, least < 0, most > 0)
    for _ in range(min(4 * size, 1 + _MOST_SOLVING // size**3)):
        system = hessian * (free[:, :, None] & free[:, None, :])
        system.reshape(len(system), -1)[:, :: size + 1] += np.where(free, damping, 1.0)
        wanted = np.linalg.solve(system, (free * -(gradient + times(hessian, step)))[..., None])[..., 0]
        ends = np.where(wanted > 0, most, least)
        is_blocked = np.abs(wanted) > np.abs(ends - step)
        shares = np.divide(ends - step, wanted, out=np.ones_like(step), where=is_blocked)
        share = shares.min(axis=1, keepdims=True)
        stops = is_blocked & (shares == share)
        steps[waiting] = np.clip(step + wanted, least, most)
        step = np.where(stops, ends, step + share * wanted)
        pull = gradient + times(hessian, step)
        is_freed = ~free & (share == 1) & np.where(pull > 0, step > least, step < most) & (np.abs(pull) > ROUNDING)
        goes_on = (stops | is_freed).any(axis=1)
        if not goes_on.any():
            break
        waiting, hessian, gradient, damping, least, most, step, free = (
            each[goes_on] for each in (waiting, hessian, gradient, damping, least, most, step, free & ~stops | is_freed)
        )
    return np.asarray(steps)


def downhill(likelihood: Likelihood, x: Floats, start: Floats, aim: Floats) -> Expansion:
    """For each of many fits, the expansion at the aim, or as far toward it as the loss does not rise."""
    at, linear, move = aim.copy(), predictors(start, x), predictors(aim - start, x)
    before, loss = likelihood.value(linear), likelihood.value(linear + move)
    for _ in range(_MOST_HALVINGS):
        # The last steps shrink the gradient, and so raise a bound, by less than shows in the loss.
        if not (is_worse := ~(loss <= before + ROUNDING * (1 + np.abs(before)))).any():
            break
        at[is_worse], move[is_worse] = (at + start)[is_worse] / 2, move[is_worse] / 2
        loss[is_worse] = likelihood.value(linear[is_worse] + move[is_worse])
    linear += move
    return Expansion(at, loss, times(x, likelihood.gradient(linear)), likelihood.hessian(linear, x))


def descent(likelihood: Likelihood, x: Floats, low: Floats, high: Floats, start: Floats) -> Iterator[Expansion]:
    """Ever better fits on the columns x. The caller may stop at any of them."""
    at = np.clip(start, low, high)[None]
    fit = downhill(likelihood, x, at, at)
    for _ in range(_MOST_STEPS):
        yield Expansion._make(each[0] for each in fit)
        step = box_steps(fit.hessian, fit.gradient, low - fit.at, high - fit.at)
        if abs(np.vdot(step, fit.gradient)) <= _SETTLED * abs(fit.loss[0]):
            return
        fit = downhill(likelihood, x, fit.at, np.clip(fit.at + step, low, high))


def best_line(likelihood: Likelihood, score: Floats, slopes: tuple[float, float]) -> Expansion:
    """The best slope in this range for a score by row, and then the nuisance parameters beside it."""
    x, start = likelihood.columns(score[None]), np.append(0.0, likelihood.nuisance_start)
    low, high = np.full((2, len(start)), [[-np.inf], [np.inf]])
    low[0], high[0] = slopes
    *_, fit = descent(likelihood, x, low, high, start)
    return fit
