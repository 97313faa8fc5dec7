"""What each feature is worth: the best card with it, and the best without it.

The best card of all is one of the two, and its bound holds for the other. The fits also share their proofs: if no card
without some feature beats a card in hand, then the search for a better one may take that feature for granted.
"""

import math
import time
from collections.abc import Set
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal

from riskdsl._bind.card import LoweredCard
from riskdsl._bind.training import Prepared
from riskdsl._diagnostics import Findings, NoModelError, mistake
from riskdsl._families import family_for
from riskdsl._fitting.compiled import Compiled
from riskdsl._fitting.fit import refit
from riskdsl._fitting.request import Request
from riskdsl._ir.model import Model
from riskdsl._ir.problem import LinearRow, Problem
from riskdsl._ir.solving import Known, is_proved
from riskdsl._ir.spec import Name, Size, Use
from riskdsl._ir.watch import COMPILING, Progress, says_stop
from riskdsl._studies.jobs import chosen_parts
from riskdsl.results._refits import FeatureWorth, Side, Worth

# A card is as good as the best if it gives up no more than this share of what the best gains over an empty card.
_AS_GOOD = 0.02
# There are two fits or more for each feature, so those of a card of many lines get these seconds, for the usual five.
_PATIENCE = 0.2


@dataclass(frozen=True)
class _Among:
    """The cards that use every feature of `having`, and none of `lacking`."""

    having: frozenset[str] = frozenset()
    lacking: frozenset[str] = frozenset()

    def holds(self, features: Set[str]) -> bool:
        return self.having <= features and not self.lacking & features

    def also_having(self, features: Set[str]) -> "_Among":
        return _Among(self.having | (features - self.lacking), self.lacking)


@dataclass(frozen=True, eq=False)
class _Best:
    """The best card found among some, and an objective that none of them beats."""

    card: Model | None
    bound: float

    @property
    def objective(self) -> float:
        return math.inf if self.card is None or self.card.result.objective is None else self.card.result.objective

    @property
    def features(self) -> set[str]:
        return {term.feature for term in self.card.chosen_terms} if self.card else set()

    @property
    def is_settled(self) -> bool:
        return is_proved(self.objective, self.bound) if self.card else self.bound == math.inf

    def to_dict(self) -> Side:
        if not (card := self.card):
            return {"status": "infeasible" if self.is_settled else "unknown", "bound": _finite(self.bound), "terms": []}
        return {
            "status": "optimal" if self.is_settled else "feasible",
            "bound": self.objective if self.is_settled else _finite(self.bound),
            "terms": chosen_parts(card),
        }


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


class _Fits:
    """Fits of one problem among some of its cards. The first is among all, and raises if it finds none."""

    def __init__(self, prepared: Prepared, lowered: LoweredCard, request: Request) -> None:
        # The problem already aims at its reference, which need not be fitted again.
        self._prepared = replace(prepared, spec=replace(prepared.spec, reference=None, shrink=None))
        self._lowered, self._request, self._started = lowered, request, time.monotonic()
        self._fits: dict[_Among, _Best] = {}
        self._is_cancelled = False
        self.names = [block.feature for block in lowered.problem.blocks]
        self.done = 0
        self.floor = -math.inf
        self.floor = self.fit(_Among()).bound

    def best_found(self, among: _Among, bound: float) -> _Best:
        found = (fit for fit in self._fits.values() if fit.card and among.holds(fit.features))
        return _Best(min(found, key=lambda card: card.objective, default=_Best(None, bound)).card, bound)

    def fit(self, among: _Among) -> _Best:
        if among not in self._fits:
            self._fits[among] = self._solved(among)
        return self.best_found(among, self._fits[among].bound)

    def _solved(self, among: _Among) -> _Best:
        prepared, lowered = self._restricted(among)
        start, is_first = self.best_found(among, self.floor).card, not self._fits
        starts = ({term.name: int(term.points) for term in start.chosen_terms},) if start else ()
        request = replace(self._request, known=Known(starts, self.floor), progress=self._report)
        request = request if is_first else replace(request, patience=_PATIENCE)
        try:
            card = refit(Compiled(prepared, lowered), request, Findings(), explains=is_first).model
            bound = card.result.bound
        except NoModelError as error:
            if is_first:
                raise
            card, bound = None, math.inf if error.status == "infeasible" else error.result["bound"]
        finally:
            if self._is_cancelled:
                raise mistake("cancelled", "the study was cancelled")
        return _Best(card, self.floor if bound is None else max(bound, self.floor))

    def _restricted(self, among: _Among) -> tuple[Prepared, LoweredCard]:
        """The statements are for verification. A row about one term alone takes it out of the search."""
        prepared, problem, offer = self._prepared, self._lowered.problem, self._lowered.expansion.offer
        span, statements, rows = prepared.spec.header, list(prepared.constraints), list(problem.primitives)
        assert span
        for name in (Name(name, span) for name in sorted(among.having)):
            statements.append(use := Use(span, f"use {name.value}", (name,), ()))
            rows.append(LinearRow(use, -1, used=dict.fromkeys(offer.indices([name]), -1.0)))
        if names := tuple(Name(name, span) for name in sorted(among.lacking)):
            statements.append(ban := Size(span, "use at most 0 terms of these", "<=", Fraction(0), "term", names))
            rows += [LinearRow(ban, 0, used={term: 1.0}) for term in offer.indices(names)]
        lowered = replace(self._lowered, problem=replace(problem, primitives=tuple(rows)))
        return replace(prepared, constraints=statements), lowered

    def _report(self, now: Progress) -> bool:
        tell, total = self._request.progress, len(self.names)
        stage = COMPILING if now.stage == COMPILING else f"{self.done} of {total} features done"
        if tell and says_stop(tell(Progress(stage, time.monotonic() - self._started, done=self.done, total=total))):
            self._is_cancelled = True
        return not self._is_cancelled


def _with(name: str) -> _Among:
    return _Among(having=frozenset([name]))


def _without(name: str) -> _Among:
    return _Among(lacking=frozenset([name]))


def _bounds(fits: _Fits, problem: Problem) -> dict[_Among, float]:
    """For each feature, on the side that the best card is not on.

    A quick fit that keeps most of the best card comes first. The feature that seems hardest to do without is then
    proved first, since its bound narrows most of the other searches.
    """
    on_card, bounds = fits.fit(_Among()).features, dict[_Among, float]()

    def settle(among: _Among, guess: Set[str]) -> None:
        in_hand = fits.fit(among.also_having(guess)).objective
        granted = {name for name in on_card if bounds.get(_without(name), -math.inf) >= in_hand}
        outside = (bounds[_without(name)] for name in granted)
        bounds[among] = min([fits.fit(among.also_having(granted)).bound, *outside])
        fits.done += 1

    ranked = sorted(sorted(on_card), key=lambda name: -fits.fit(_without(name).also_having(on_card)).objective)
    for name in ranked:
        settle(_without(name), on_card)
    for block in (block for block in problem.blocks if block.feature not in on_card):
        if block.terms:
            settle(_with(block.feature), set(ranked[:-1]))
        else:
            bounds[_with(block.feature)] = math.inf
            fits.done += 1
    return bounds


def _margin(problem: Problem, best: float) -> float:
    """A likelihood has no natural zero. A rule's objective has, and is its own measure."""
    if problem.family is None:
        return _AS_GOOD * abs(best)
    return _AS_GOOD * abs(family_for(problem.family).loss_without_predictors(problem.outcomes) - best)


def _stands_in(fits: _Fits, name: str, with_it: _Best, best: _Best) -> bool:
    """Whether a feature makes up at least half of what its card would lack without it. Noise only fills a place."""
    rest = fits.fit(_Among(lacking=frozenset(fits.names) - (with_it.features - {name})))
    return rest.objective - with_it.objective > with_it.objective - best.objective


def _feature(fits: _Fits, name: str, bounds: dict[_Among, float], best: _Best, ceiling: float) -> FeatureWorth:
    with_it, without = (
        fits.best_found(among, bounds.get(among, fits.floor)) for among in (_with(name), _without(name))
    )
    on_card = name in best.features
    other = without if on_card else with_it
    replaced_by = sorted(without.features - best.features) if on_card else []
    replaces = sorted(best.features - with_it.features) if with_it.card and not on_card else []
    verdict: Literal["needed", "replaceable", "no help", "unknown"]
    if other.objective <= ceiling:
        is_exchanged = replaced_by or (replaces and _stands_in(fits, name, with_it, best))
        verdict, proved = "replaceable" if is_exchanged else "no help", best.is_settled and other.is_settled
    elif other.card or other.bound > ceiling:
        verdict, proved = "needed" if on_card else "no help", other.is_settled or other.bound > ceiling
    else:
        verdict, proved = "unknown", False
    return {
        "with": _finite(with_it.objective),
        "without": _finite(without.objective),
        "on_card": on_card,
        "verdict": verdict,
        "proved": proved,
        "with_fit": with_it.to_dict(),
        "without_fit": without.to_dict(),
        "replaced_by": replaced_by,
        "replaces": replaces,
    }


def worth(prepared: Prepared, lowered: LoweredCard, request: Request) -> Worth:
    """Under a time limit, a later fit may find a better card than the first did, which is then the best."""
    fits = _Fits(prepared, lowered, request)
    bounds = _bounds(fits, lowered.problem)
    best = fits.fit(_Among())
    margin = _margin(lowered.problem, best.objective)
    found = {name: _feature(fits, name, bounds, best, best.objective + margin) for name in fits.names}
    return {
        "kind": prepared.spec.kind.value,
        "name": prepared.spec.name,
        **best.to_dict(),
        "best": best.objective,
        "margin": margin,
        "features": found,
    }
