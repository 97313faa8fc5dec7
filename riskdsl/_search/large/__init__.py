"""Finds a good large card: it chooses terms by their fit with real points, then rounds and polishes.

It proves nothing. The pool judges each card that it offers, so nothing here need be exact.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

import numpy as np

from riskdsl._ir.arrays import Floats, Mask
from riskdsl._ir.problem import SMALL_CARD, Card, GroupLimit, ScoreBound, YesBound
from riskdsl._search.large.expansion import NO_GAIN, Loss, ProfiledLoss, Quadratic, StoppedError
from riskdsl._search.large.rates import PenalisedLoss, Penalty
from riskdsl._search.large.repair import Repair
from riskdsl._search.large.rounding import whole_points
from riskdsl._search.large.selection import Selection
from riskdsl._search.pool import Pool

# Beyond this many values for one term, the beam search is slow to reach a good card.
WIDE_RANGE = 50
# The Hessian of all terms is dense. Of more than the second number, only the most promising enter it.
_MOST_TERMS, _MOST_EXPANDED = 6_000, 1_000
# Each round expands the loss anew, and the first is far from the fit.
_MOST_ROUNDS = 4
# With `scale auto`, terms are chosen where the most points stand for these log odds, which few effects pass.
_WIDEST_EFFECT = 8.0
# The largest effect is then rounded to these multiples of the most points, the larger ones clipping it.
_STRETCHES = (1.0, 0.7, 1.4, 2.0, 3.0)
# The widths of a smoothed yes, as shares of the spread of the log odds. A wide one sees far, and a narrow one is true.
_CHOOSING_WIDTHS = (0.3, 0.3, 0.2, 0.12, 0.12)
_ROUNDING_WIDTHS = (0.08, 0.04, 0.02)
_REPRICINGS = 2
# The search over whole points mostly ends within these nodes, on so few terms.
_FEW_TERMS, _MOST_NODES = 8, 2_000


def has_wide_ranges(pool: Pool) -> bool:
    return max(map(len, pool.problem.domains)) > WIDE_RANGE


def suits(pool: Pool) -> bool:
    """The beam search knows no loss with a baseline."""
    is_large = pool.sizes.stop - len(pool.forced) > SMALL_CARD + 1 or has_wide_ranges(pool) or pool.profiles is not None
    return is_large and bool(pool.optional) and not pool.problem.is_rule and len(pool.problem.terms) <= _MOST_TERMS


def offer_large_cards(pool: Pool, polish: bool) -> None:
    """`polish` is for limits on risks, predictive values and calibration, which only the pool knows of."""
    problem = pool.problem
    polish &= bool(problem.each(GroupLimit) or problem.each(ScoreBound))
    with suppress(StoppedError, np.linalg.LinAlgError):
        search = _Search(pool)
        search.offer_free_cards(polish)
        if problem.each(YesBound) and not search.has_met_the_rates:
            search.offer_cards_under_rates(polish)


def swaps(pool: Pool) -> Iterator[bool]:
    """Each turn fits one set of terms near the incumbent's, on the loss itself. They end when none is better."""
    with suppress(StoppedError, np.linalg.LinAlgError):
        search, centre = _Search(pool), None
        while (best := pool.best) and best is not centre:
            centre = best
            for chosen in search.rivals_of(centre):
                search.offer_cards_on(chosen, centre.objective)
                yield True
                if pool.best is not centre:
                    break


class _Search:
    """Holds real points on the chosen terms, at the scale of `_loss`."""

    def __init__(self, pool: Pool) -> None:
        problem, limits = pool.problem, pool.limits
        self._pool, self._problem, self._limits = pool, problem, limits
        self._reach = max(float(np.maximum(-limits.low, limits.high)[:-1].max()), 1.0)
        self._loss = self._loss_at(problem.scale or self._reach / _WIDEST_EFFECT)
        self._points, self._chosen = self._loss.without_terms(), limits.forced
        self._least_rounded = math.inf
        self._offer_once = cache(pool.offer)  # roundings often agree, and each offer passes over all rows

    @property
    def has_met_the_rates(self) -> bool:
        """Whether they cost nothing: the pool has a card as good as any that was rounded without them in view."""
        cards = self._pool.cards
        return len(cards) > 0 and cards[0].objective <= self._least_rounded + NO_GAIN

    def _loss_at(self, scale: float) -> Loss:
        pool, arguments = self._pool, (self._problem, self._pool.task.stop, scale)
        return ProfiledLoss(pool.profiles, *arguments) if pool.profiles else Loss(*arguments)

    def _expanded(self, chosen: Mask) -> Quadratic:
        among = (
            chosen | self._loss.promising(self._points, _MOST_EXPANDED) if len(chosen) > 2 * _MOST_EXPANDED else None
        )
        return self._loss.expanded(self._points, among)

    def _scales(self, points: Floats, stretches: tuple[float, ...]) -> list[float]:
        if self._problem.scale or not points[:-1].any():
            return [self._loss.scale]
        return [self._loss.scale * stretch * self._reach / np.abs(points[:-1]).max() for stretch in stretches]

    def _at_scale(self, scaled: Loss, points: Floats, chosen: Mask) -> Floats:
        if self._problem.scale:
            return points
        return scaled.fitted(points * scaled.scale / self._loss.scale, chosen, self._limits)[0]

    def _offer(self, whole: Floats, polish: bool = False) -> Card | None:
        return self._offer_once(tuple(whole[:-1].round().astype(np.int64).tolist()), polish)

    def offer_free_cards(self, polish: bool) -> None:
        """Ever better cards, without regard to the limits on rates."""
        problem, loss, least = self._problem, self._loss, math.inf
        for round_ in range(_MOST_ROUNDS):
            selection = Selection(self._expanded(self._chosen), self._limits, problem, self._chosen, self._points)
            if not round_:
                self._limits = selection.with_turns_settled()
            chosen = selection.best()
            points, reached = loss.fitted(np.where(chosen, self._points, 0.0), chosen, self._limits)
            reached += problem.penalty * chosen.sum()
            if reached >= least:
                return
            least, self._points, self._chosen = reached, points, chosen
            self._offer_rounded(points, chosen, _STRETCHES if round_ else _STRETCHES[:1], polish and round_ > 0)

    def _offer_rounded(self, points: Floats, chosen: Mask, stretches: tuple[float, ...], polish: bool) -> None:
        pool, terms = self._pool, np.flatnonzero(chosen[:-1])
        if pool.profiles and pool.best and len(terms) <= _FEW_TERMS and len(stretches) > 1:
            # Planes find the best points with fewer passes over the rows than rounding at each stretch takes.
            pool.solve(terms, True, _MOST_NODES, start=points[terms] / self._loss.scale)
            stretches = stretches[:1]
        for scaled in map(self._loss_at, self._scales(points, stretches)):
            for whole in whole_points(scaled, self._limits, chosen, self._at_scale(scaled, points, chosen)):
                self._offer(whole, polish)
                if self._problem.each(YesBound):
                    objective = scaled.value(whole) + self._problem.penalty * np.count_nonzero(whole[:-1])
                    self._least_rounded = min(self._least_rounded, objective)

    def rivals_of(self, card: Card) -> Iterator[Mask]:
        loss, limits = self._loss, self._pool.limits
        chosen = limits.with_companions(limits.forced | np.append(card.points, 0).astype(bool))
        self._points, _ = loss.fitted(loss.without_terms(), chosen, limits)
        selection = Selection(self._expanded(chosen), limits, self._problem, chosen, self._points)
        self._limits = selection.with_turns_settled()
        return selection.rivals()

    def offer_cards_on(self, chosen: Mask, objective: float) -> None:
        """Only if their real points do better than this."""
        points, reached = self._loss.fitted(np.where(chosen, self._points, 0.0), chosen, self._limits)
        if reached + self._problem.penalty * chosen[:-1].sum() < objective:
            self._offer_rounded(points, chosen, _STRETCHES, polish=False)

    def offer_cards_under_rates(self, polish: bool) -> None:
        """Chooses the terms anew as the prices of the limits settle. Then sharpens the rates, rounds and repairs."""
        pool = self._pool
        loss = PenalisedLoss(self._problem, pool.task.stop, self._loss.scale, Penalty.of(self._problem))
        for width in _CHOOSING_WIDTHS:
            loss = self._settled(loss.sharpened(self._points, width), 1)
            self._choose_anew(loss)
        stretches: tuple[float, ...] = _STRETCHES
        for width in _ROUNDING_WIDTHS:
            loss = self._settled(loss.sharpened(self._points, width), _REPRICINGS)
            reached = [
                self._round_and_repair(loss.with_scale(scale)) for scale in self._scales(self._points, stretches)
            ]
            if min(reached) < math.inf:  # the sharper fits are rounded only at the scale that did best
                stretches = (stretches[int(np.argmin(reached))],)
        if polish and pool.best:
            pool.offer(pool.best.points, polish=True)

    def _settled(self, loss: PenalisedLoss, repricings: int) -> PenalisedLoss:
        for _ in range(repricings):
            self._points, _ = loss.improved(self._points, self._chosen, self._limits)
            loss = loss.repriced(self._points)
        return loss

    def _choose_anew(self, loss: PenalisedLoss) -> None:
        """The expansion of a smoothed rate holds only nearby, so other terms are taken only if their fit is better."""
        problem, limits = self._problem, self._limits
        self._points, now = loss.improved(self._points, self._chosen, limits)
        quadratic = loss.expanded(self._points)
        chosen = Selection(quadratic, limits, problem, self._chosen, self._points).best()
        if not np.array_equal(chosen, self._chosen):
            points, reached = loss.improved(quadratic.least(limits, chosen, self._points).points, chosen, limits)
            if reached + problem.penalty * chosen.sum() < now + problem.penalty * self._chosen.sum():
                self._points, self._chosen = points, chosen

    def _round_and_repair(self, loss: PenalisedLoss) -> float:
        """The least objective of the cards that the pool accepts."""
        limits, chosen = self._limits, self._chosen
        start = min(whole_points(loss, limits, chosen, self._at_scale(loss, self._points, chosen)), key=loss.value)
        cut, price = loss.cut(loss.linear(start)) * loss.scale - start[-1], float(loss.penalty.multipliers.max())
        cards = map(self._offer, Repair(self._loss_at(loss.scale), limits, chosen, start, cut, price).cards())
        return min((card.objective for card in cards if card), default=math.inf)
