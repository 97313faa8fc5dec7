"""One search: the relaxation, first cards, and a proof. Which proof depends on the problem alone."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from riskdsl._blas import one_blas_thread
from riskdsl._convex.root import MOST_DENSE_TERMS, RootRelaxation
from riskdsl._ir.problem import Problem
from riskdsl._ir.solving import Answer, Effort, is_proved
from riskdsl._ir.watch import Watch
from riskdsl._jit import compile_time_excused
from riskdsl._search.crew import Crew, Proof
from riskdsl._search.heuristics import ANNEALING, RIVALS, SWAPS, Heuristics
from riskdsl._search.pace import BEYOND_A_PROOF, SECONDS_WITHOUT_GAIN, Pace
from riskdsl._search.pool import Pool
from riskdsl._search.shortlist import Shortlist
from riskdsl._search.tree.columns import Columns
from riskdsl._search.tree.fits import Fitter
from riskdsl._search.tree.stages import Tree
from riskdsl._search.tree.variables import ByVariables, most_variables
from riskdsl._search.walk import SHORT_WALK, Walk, is_open, walk_seconds

# Asked when the heuristics find no card. Gives points to try, or whether a card may exist at all.
Rescue = Callable[[], list[int] | bool]
# Where all terms together all but separate the classes, a fit on many of them bounds nothing.
_NEARLY_SEPARABLE = 0.25
# With more rows times terms, the tree has its own root before the relaxation of a loss with a baseline ends.
_SLOW_TO_RELAX = 1e6
_ALL_BUT_DONE = 0.999

_log = logging.getLogger("riskdsl")


def guess(pool: Pool, watch: Watch) -> None:
    """Fills the pool by the heuristics alone."""
    watch.stage = "looking for a first card"
    with one_blas_thread(), compile_time_excused(watch):
        watch.attend([lambda: Heuristics(pool).find_first_cards()], pool.stop)
    pool.task.stop[0] = 0
    watch.best = pool.best.objective if pool.best else None


def search(problem: Problem, effort: Effort, watch: Watch, rescue: Rescue = lambda: True) -> Answer:
    if not all(problem.domains):
        return Answer((), math.inf)
    return _Run(Pool(problem, effort.cards), effort, watch, rescue).answer()


def shortlist(pool: Shortlist, effort: Effort, watch: Watch) -> float | None:
    """Fills the pool, and gives a bound on the cards whose sets it does not list."""
    bound = _Run(pool, replace(effort, gap=0.0), watch, lambda: True).answer().bound
    pool.task.stop[0] = 0
    return bound


class _Run:
    def __init__(self, pool: Pool, effort: Effort, watch: Watch, rescue: Rescue) -> None:
        self.pool, self.effort, self.watch, self._rescue = pool, effort, watch, rescue
        self.relaxation, self.crew = RootRelaxation(pool.problem), Crew(pool.stop)
        self._is_impossible = False
        self._demanded = math.inf
        self._pace: Pace | None = None  # of the proof that is being led
        pool.stops_at_first_card = effort.any_card
        pool.on_change = self._report
        self.heuristics = Heuristics(pool, lambda: self.relaxation.least_loss)

    def answer(self) -> Answer:
        def lead() -> None:
            try:
                if self.effort.threads == 1:
                    self._relax()
                if self._find_cards():
                    self._prove()
            finally:
                self.crew.dismiss()

        def relax_and_follow() -> None:
            self._relax()
            self.crew.follow()

        followers = [relax_and_follow, *[self.crew.follow] * self.effort.threads][: self.effort.threads - 1]
        with one_blas_thread(), compile_time_excused(self.watch):
            self.watch.attend([lead, *followers], self.stop, self._is_time_to_give_up)
        is_done = self._meets_the_gap or any(proof.bound == math.inf for proof in self.crew.proofs)
        searched = 1.0 if is_done else min(self.crew.proofs[-1].searched, _ALL_BUT_DONE) if self.crew.proofs else 0.0
        for name, record in self.heuristics.records.items():
            _log.debug("%s: %.3f s, %d finds", name, record.seconds, record.finds)
        return Answer(self.pool.cards, self.bound, searched, self.heuristics.beam.nearest.attempt, self._rivals())

    def _rivals(self) -> int | None:
        proof, best = next(iter(self.crew.proofs), None), self.pool.best
        if not (best and isinstance(proof, ByVariables)) or self._demanded < math.inf:
            return None
        return proof.rivals(frozenset(self.pool.problem.feature_of[np.flatnonzero(best.points)].tolist()))

    @property
    def bound(self) -> float | None:
        if self._is_impossible:
            return math.inf
        at_root = self.pool.problem.least_cost if self.pool.problem.is_rule else self.relaxation.bound
        proved = (at_root, self.effort.known.floor, *(proof.bound for proof in self.crew.proofs))
        bounds = [bound for bound in proved if bound is not None and bound > -math.inf]
        return min(max(bounds), self._demanded, *(card.objective for card in self.pool.cards[:1])) if bounds else None

    @property
    def _meets_the_gap(self) -> bool:
        """Whether it is proved that no card is below what the allowed gap demands."""
        return self.bound == self._demanded < math.inf

    def stop(self) -> None:
        self.pool.stop()
        self.relaxation.stop()

    def _is_time_to_give_up(self) -> bool:
        """The caller's thread asks, since one step of a proof may never end."""
        return (pace := self._pace) is not None and pace.is_time_to_give_up()

    def _report(self) -> None:
        self.watch.best = next((card.objective for card in self.pool.cards), self.watch.best)
        self.watch.bound = bound if (bound := self.bound) != math.inf else None

    @property
    def _has_only_the_tree(self) -> bool:
        return bool(self.pool.profiles) and len(self.pool.forced) + len(self.pool.optional) <= MOST_DENSE_TERMS

    def _relax(self) -> None:
        if self.effort.any_card or (self._has_only_the_tree and self.pool.problem.flags.size > _SLOW_TO_RELAX):
            self.relaxation.skip()
        else:
            self.relaxation.fit()
        self._report()

    def _find_cards(self) -> bool:
        """Whether a proof is still wanted."""
        pool = self.pool
        self.watch.stage = "looking for a first card"
        for known in self.effort.known.points(pool.problem.terms):
            pool.offer(known)
        if len(pool.cards) == pool.room and is_proved(pool.cards[-1].objective, self.effort.known.floor):
            return False
        self.heuristics.find_first_cards()
        points = bool(pool.cards) or self.watch.cancelled or self._rescue()
        if not isinstance(points, bool):
            pool.offer(points, polish=True)
        self._is_impossible = points is False
        if self.effort.gap and len(pool.cards) == pool.room:
            # A demand that is fixed now gives the same card however the threads run.
            last = pool.cards[-1].objective
            self._demanded = min(self._demanded, last - self.effort.gap * abs(last))
            pool.demand(self._demanded)
            if self._meets_the_gap:
                return False
        if self.effort.patience is not None and pool.chosen_count > BEYOND_A_PROOF:
            self.relaxation.wait(SECONDS_WITHOUT_GAIN)
            self.stop()
        self.watch.stage = "searching"
        return not self._is_impossible and not pool.stopped

    def _prove(self) -> None:
        pool, relaxation, most = self.pool, self.relaxation, most_variables(self.pool)
        relaxation.wait()
        if self._has_only_the_tree or self._suits_the_tree(is_by_variables=most is not None):
            start = np.zeros(len(pool.problem.terms) + 1)
            if fit := relaxation.latest:
                start[: len(start) - bool(pool.profiles)] = fit.coefficients[: len(start) - bool(pool.profiles)]
            columns = Columns(pool, fitter := Fitter(pool), pool.optional, start)
            if most:
                return self._work_on(ByVariables(pool, self.watch, fitter, columns, most))
            # A walk that cannot end in time is of no use, and the tree at least raises the bound.
            seconds = math.inf if pool.profiles else walk_seconds(pool) / self.effort.threads
            self._work_on(tree := Tree(pool, self.watch, columns, seconds if seconds < self.watch.left else math.inf))
            if not tree.has_given_up:
                return None
        if pool.profiles:  # with so many terms there is no proof, but there may be a better card
            while not pool.stopped and self.heuristics.run(RIVALS):
                pass
        elif not pool.stopped:
            self._work_on(Walk(pool, self.heuristics.beam.strengths(), relaxation.least_loss))
        return None

    def _suits_the_tree(self, is_by_variables: bool) -> bool:
        pool, fit = self.pool, self.relaxation.latest
        if not fit or walk_seconds(pool) <= SHORT_WALK:
            return False
        return is_by_variables or (not is_open(pool) and _NEARLY_SEPARABLE * pool.ceiling(0) < fit.loss)

    def _work_on(self, proof: Proof) -> None:
        """Leads the proof, and now and then looks for a better incumbent, unless a gap is allowed."""
        pool, heuristics, pace = self.pool, self.heuristics, Pace(self.pool, self.effort, self.watch, proof)

        def may_look() -> bool:
            return not self.effort.gap and not pool.stopped and proof.bound < math.inf

        def help_the_lead() -> bool:
            anneals = heuristics.anneals and may_look() and pace.all_should_anneal()
            return heuristics.run(ANNEALING) if anneals else proof.step()

        self._pace = pace
        self.crew.begin(proof, help_the_lead)
        while True:
            self._report()
            before = pace.spent
            if heuristics.anneals and may_look() and pace.has_time_to_anneal():
                heuristics.run(ANNEALING)
                pace.annealed_for += pace.spent - before
            elif pace.has_time_for_swaps() and may_look() and (heuristics.run(SWAPS) or heuristics.run(RIVALS)):
                pace.swapped_for += pace.spent - before
            elif not proof.step():
                break
        self._pace = None
