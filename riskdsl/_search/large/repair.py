"""From rounded points to ones that meet the limits on rates exactly, by a tabu search that counts every yes.

A move takes one or two terms to their next points, and the cut a few steps. It is judged by the quadratic loss, plus a
price on what it passes the limits by. The price rises while they are passed and falls while they are met, so the search
keeps crossing their edge, where the best cards are.
"""

import math
from collections.abc import Iterator

import numpy as np

from riskdsl._ir.arrays import Floats, Mask
from riskdsl._search.large.expansion import NO_GAIN, PIECE, Loss, StoppedError
from riskdsl._search.large.rates import Rates
from riskdsl._search.large.rounding import Lattice
from riskdsl._search.limits import Limits
from riskdsl._search.tolerances import ROW_ROUNDING, SCORE_ROUNDING

# The moves of two terms that are tried: those along which the loss bends least.
_MOST_PAIRS = 100
# The cuts that are tried with each move, in steps from where it takes the rows beside the cut.
_CUT_STEPS = np.arange(-2, 3)
# One row in this many counts as beside the cut.
_BESIDE = 20
# In log odds: the step of a cut that need not be whole.
_FINE_CUT = 0.01
# A term does not turn back for this many moves.
_TENURE = 4
_LEAST_PRICE = 0.01
_PRICE_STEP = 1.3
# After this many moves the loss is expanded anew. The search ends after this many such legs without a better card.
_LEG = 25
_MOST_IDLE_LEGS = 2
# No leg is begun once the search has counted this many rows, over all its moves.
_MOST_WORK = 4e7


class Repair:
    """Its points are those of the chosen terms, without the intercept. Its cut is a score."""

    def __init__(self, loss: Loss, limits: Limits, chosen: Mask, start: Floats, cut: float, price: float) -> None:
        problem = loss.problem
        self._loss, self._limits, self._chosen, self._rates = loss, limits, chosen, Rates.of(problem)
        self._terms, self._lattice = np.flatnonzero(chosen[:-1]), Lattice(loss, limits, chosen)
        self._ranges = np.array([np.ptp(problem.values([term])) for term in self._terms.tolist()])
        self._points, self._intercept = start[self._terms], float(start[-1])
        self._scores = loss.linear(self._spread(self._points, 0.0)) * loss.scale
        self._price, self._work = max(price, _LEAST_PRICE), 0
        # A fixed decision puts the intercept at `_needed` less the cut, so a whole intercept leaves only some cuts.
        self._needed = problem.decision_logit * loss.scale + problem.decision_margin
        is_tied = problem.scale is not None and not problem.free_cut
        self._step = 1.0 if is_tied or problem.whole_scores else _FINE_CUT * loss.scale
        origin = self._needed - problem.intercept_shift if is_tied else 0.0
        self._cut = origin + self._step * math.ceil((cut - origin) / self._step - SCORE_ROUNDING)

    def cards(self) -> Iterator[Floats]:
        """Points for all terms and the intercept that meet the limits, the best of each leg."""
        least, idle = math.inf, 0
        while len(self._terms) and idle < _MOST_IDLE_LEGS * (1 + (least == math.inf)) and self._work < _MOST_WORK:
            idle += 1
            if (found := self._leg()) is not None:
                reached = self._loss.value(found) + self._loss.problem.penalty * np.count_nonzero(found[:-1])
                if reached < least - NO_GAIN:
                    least, idle = reached, 0
                    yield found

    def _spread(self, points: Floats, intercept: float) -> Floats:
        spread = np.zeros(len(self._chosen))
        spread[self._chosen] = np.append(points, intercept)
        return spread

    def _moves(self, hessian: Floats) -> Floats:
        """By move and term. The first moves nothing."""
        steps = np.array([self._lattice.steps(place, value) for place, value in enumerate(self._points.tolist())])
        steps = np.where(steps == 0, -steps[:, ::-1], steps).ravel()  # a term may leave an end, and come back
        places = np.flatnonzero(steps) // 2
        singles = np.eye(len(self._terms))[places] * steps[steps != 0, None]
        beside_intercept = (hessian - np.outer(hessian[-1], hessian[-1]) / hessian[-1, -1])[:-1, :-1]
        bends = singles @ beside_intercept @ singles.T
        first, second = np.nonzero(places[:, None] < places)
        alone = bends.diagonal()[first] + bends.diagonal()[second]
        pairs = np.argsort(bends[first, second] / np.maximum(alone, NO_GAIN), kind="stable")[:_MOST_PAIRS]
        return np.vstack([np.zeros(len(self._terms)), singles, singles[first[pairs]] + singles[second[pairs]]])

    def _are_allowed(self, moves: Floats) -> Mask:
        """By the terms' domains, and the limits on points and on size."""
        limits, terms, after = self._limits, self._terms, self._points + moves
        features = (after != 0) @ np.eye(limits.by_feature.shape[1])[limits.feature_of[terms]] > 0
        used = (after != 0) @ limits.by_term[:, terms].T + features @ limits.by_feature.T - limits.most_used
        over = np.hstack([after @ limits.by_points[:, terms].T - limits.most_points, used])
        return np.asarray(self._lattice.holds(after) & (over <= ROW_ROUNDING).all(axis=1))

    def _excesses(self, moves: Floats, settled: Floats | None) -> tuple[Floats, Floats]:
        """By move and cut: the cut, and by how much the limits on rates are passed in sum. A `settled` cut stays."""
        problem, step, subgroups = self._loss.problem, self._step, len(self._loss.problem.positive)
        above = (self._scores - self._cut + SCORE_ROUNDING) / step
        beside = np.argpartition(np.abs(above), len(above) // _BESIDE)[: len(above) // _BESIDE + 1]
        centres = np.rint(moves @ self._loss.columns(self._terms, beside)[:-1].mean(axis=1) / step)
        reach = (np.abs(moves) @ self._ranges).max() / step + _CUT_STEPS[-1] + 1
        if settled is not None:
            centres = np.ceil((settled - self._cut) / step - SCORE_ROUNDING)
            reach += np.abs(centres).max()
        is_near = np.abs(above) <= reach
        near, levels = np.flatnonzero(is_near), len(_CUT_STEPS) + 1
        weight = np.zeros((len(moves), levels, subgroups))
        weight[:, -1] = np.bincount(problem.subgroup, problem.weight * (~is_near & (above > 0)), subgroups)
        for rows in np.array_split(near, 1 + len(near) * len(moves) // PIECE):
            level = moves / step @ self._loss.columns(self._terms, rows)[:-1]
            level += above[rows]
            level += 1 - _CUT_STEPS[0] - centres[:, None]
            cells = level.clip(0, levels - 1).astype(np.int64) * subgroups + problem.subgroup[rows]
            row_weight = problem.weight[rows]
            for total, own in zip(weight.reshape(len(moves), -1), cells, strict=True):
                total += np.bincount(own, row_weight, len(total))
        self._work += len(near) * len(moves) + len(above)
        yeses = weight[:, :0:-1].cumsum(axis=1)[:, ::-1]
        excesses = np.maximum(yeses @ self._rates.factors.T - self._rates.most, 0).sum(axis=2)
        if self._rates.share is not None:  # a cut is too low while the next one says yes to the share
            beyond = yeses.sum(axis=2)[:, 1:] / problem.weight.sum() - self._rates.share
            excesses[:, :-1] += np.where(beyond >= 0, beyond + ROW_ROUNDING, 0)
            excesses[:, -1] = np.inf
        if settled is not None:
            excesses[:, _CUT_STEPS != 0] = np.inf
        return self._cut + step * (centres[:, None] + _CUT_STEPS), excesses

    def _intercepts(self, points: Floats, hessian: Floats, at_zero: Floats) -> tuple[Floats, Floats | None]:
        """For each row of points, the best intercept by the quadratic loss, and the cut unless the fit chooses it."""
        problem, shift = self._loss.problem, self._loss.problem.intercept_shift
        offsets, base = -points @ hessian[-1, :-1] / hessian[-1, -1], -at_zero[-1] / hessian[-1, -1]
        best, stretch = base + offsets, np.ones(len(points))
        if problem.scale:
            best = np.clip(np.rint(best - shift) + shift, self._limits.low[-1], self._limits.high[-1])
        else:
            along = np.column_stack([points, offsets])
            bend = np.maximum(((along @ hessian) * along).sum(axis=1), NO_GAIN)
            stretch = np.maximum(-along @ at_zero / bend, NO_GAIN)
        if problem.free_cut:
            return best, None if problem.stated_cut is None else np.full(len(points), problem.stated_cut)
        return best, self._needed - best if problem.scale else (self._needed - base) / stretch - offsets

    def _leg(self) -> Floats | None:
        """Makes some moves. Gives the best card that met the limits among all that it looked at."""
        chosen = self._chosen
        quadratic = self._loss.expanded(self._spread(self._points, self._intercept), chosen)
        hessian, at_zero = quadratic.hessian[np.ix_(chosen, chosen)], quadratic.at_zero[chosen]
        every, least, best = self._moves(hessian), math.inf, None
        barred_until = np.zeros((2, len(self._terms)))
        for count in range(_LEG):
            if quadratic.stop[0]:
                raise StoppedError
            moves = every[self._are_allowed(every)]
            if not len(moves):
                break
            after = self._points + moves
            intercepts, settled = self._intercepts(after, hessian, at_zero)
            (cuts, excesses), whole = self._excesses(moves, settled), np.column_stack([after, intercepts])
            costs = ((whole @ hessian / 2 + at_zero) * whole).sum(axis=1, keepdims=True)
            costs += self._loss.problem.penalty * np.count_nonzero(after, axis=1, keepdims=True)
            if (feasible := np.where(excesses > 0, np.inf, costs)).min() < least:
                move, cut = np.unravel_index(feasible.argmin(), feasible.shape)
                least, best = feasible.min(), self._spread(after[move], intercepts[move])
            is_barred = np.hstack([moves < 0, moves > 0]) @ (barred_until.ravel() > count)
            merits = costs + self._price * excesses
            merits[is_barred] = np.inf
            merits[~moves.any(axis=1), -_CUT_STEPS[0]] = np.inf
            move, cut = np.unravel_index(merits.argmin(), merits.shape)
            self._points, self._cut = after[move], float(cuts[move, cut])
            self._intercept = float(intercepts[move])
            moved = np.flatnonzero(moves[move])
            self._scores += moves[move, moved] @ self._loss.problem.values(self._terms[moved].tolist())
            barred_until[np.array([moves[move] > 0, moves[move] < 0])] = count + 1 + _TENURE
            self._price *= _PRICE_STEP if excesses[move, cut] else 1 / _PRICE_STEP
        return best
