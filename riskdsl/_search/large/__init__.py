"""Finds a good large card: it chooses terms by their fit with real points, then rounds and polishes.

It proves nothing. The pool judges each card that it offers, so nothing here need be exact.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from riskdsl._search.large.expansion import Loss, StoppedError
from riskdsl._search.large.rounding import whole_points
from riskdsl._search.large.selection import Selection
from riskdsl._search.pool import Pool

# Beyond this many terms, or this many values for one, the beam search is slow to reach a good card.
SMALL_CARD = 12
WIDE_RANGE = 50
# The Hessian of all terms is dense.
_MOST_TERMS = 2_000
# Each round expands the loss anew, and the first is far from the fit.
_MOST_ROUNDS = 4
# With `scale auto`, terms are chosen where the most points stand for these log odds, which few effects pass.
_WIDEST_EFFECT = 8.0
# The largest effect is then rounded to these multiples of the most points, the larger ones clipping it.
_STRETCHES = (1.0, 0.7, 1.4, 2.0, 3.0)


def has_wide_ranges(pool: Pool) -> bool:
    return max(map(len, pool.problem.domains)) > WIDE_RANGE


def suits(pool: Pool) -> bool:
    is_large = pool.sizes.stop - len(pool.forced) > SMALL_CARD + 1 or has_wide_ranges(pool)
    return is_large and bool(pool.optional) and not pool.problem.is_rule and len(pool.problem.terms) <= _MOST_TERMS


def offer_large_cards(pool: Pool, polish: bool) -> None:
    """`polish` is for limits on rates and risks, which only the pool knows of."""
    for points, is_late in _rounded_cards(pool):
        pool.offer(points, polish and is_late)


def _rounded_cards(pool: Pool) -> Iterator[tuple[list[int], bool]]:
    """Ever better points, and whether they come after the first, rough round."""
    problem, limits, loss_at = pool.problem, pool.limits, partial(Loss, pool.problem, pool.task.stop)
    reach = max(float(np.maximum(-limits.low, limits.high)[:-1].max()), 1.0)
    loss = loss_at(problem.scale or reach / _WIDEST_EFFECT)
    points, chosen, least = loss.without_terms(), limits.forced, math.inf
    with suppress(StoppedError, np.linalg.LinAlgError):
        for round_ in range(_MOST_ROUNDS):
            selection = Selection(loss.expanded(points), limits, problem, chosen, points)
            if not round_:
                limits = selection.with_turns_settled()
            chosen = selection.best()
            points, reached = loss.fitted(np.where(chosen, points, 0.0), chosen, limits)
            reached += problem.penalty * chosen.sum()
            if reached >= least:
                return
            least, scales = reached, [loss.scale]
            if problem.scale is None and points[:-1].any():
                stretches = _STRETCHES if round_ else _STRETCHES[:1]
                scales = [loss.scale * each * reach / np.abs(points[:-1]).max() for each in stretches]
            for scaled in map(loss_at, scales):
                real = points if problem.scale else scaled.fitted(points * scaled.scale / loss.scale, chosen, limits)[0]
                for whole in whole_points(scaled, limits, chosen, real):
                    yield whole[:-1].round().astype(np.int64).tolist(), round_ > 0
