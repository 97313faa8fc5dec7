"""One search: the relaxation, a first card, and a proof by the general tree or by the compiled tree or walk."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property

from riskdsl._blas import one_blas_thread
from riskdsl._convex.root import MOST_DENSE_TERMS, RootRelaxation
from riskdsl._ir.problem import Answer, Effort, Problem, is_proved
from riskdsl._ir.watch import Watch
from riskdsl._jit import compile_time_excused, interpreted, is_compiled, is_interpreting
from riskdsl._search import large
from riskdsl._search.crew import Crew, Proof
from riskdsl._search.general.tree import GeneralTree
from riskdsl._search.heuristic import Heuristic
from riskdsl._search.pace import BEYOND_A_PROOF, BEYOND_THE_BEAM, SECONDS_WITHOUT_GAIN, Pace
from riskdsl._search.pool import Pool
from riskdsl._search.rules import best_rule
from riskdsl._search.scores import best_score
from riskdsl._search.walk import Walk, is_open, walk_seconds

# Asked when the heuristic finds no card. Gives points to try, or whether a card may exist at all.
Rescue = Callable[[], list[int] | bool]

# A walk of fewer seconds than this gets a narrow beam, and no tree.
_SHORT_WALK = 1.0
_MOST_IDLE_CHAINS = 16
# Where all terms together all but separate the classes, a fit on many of them bounds nothing.
_NEARLY_SEPARABLE = 0.25
# What only kernels can search is first tried uncompiled, for these seconds and on up to this many rows times terms.
_INTERPRETED_SECONDS = 3.0
_MOST_INTERPRETED = 200_000
# With more rows times terms, a general search is slower than compiling, and needs more memory than the kernels do.
_MOST_UNCOMPILED = 5e6
_ALL_BUT_DONE = 0.999


def _first_cards(pool: Pool, heuristic: Heuristic) -> None:
    """The part of the heuristic that does not depend on the clock."""
    if not pool.uses_kernels:
        pool.offer([min(domain, key=abs) for domain in pool.problem.domains])
        large.offer_large_cards(pool, polish=False)
        return
    is_long = walk_seconds(pool) > _SHORT_WALK
    # The beam ranks sets by their free loss, which says little of a score under limits on rates.
    anneals = is_long and heuristic.anneals and not pool.problem.is_rule and not is_interpreting()
    width, most_idle = (12, 4) if is_long and not anneals else (3, 1)
    heuristic.offer_plain_cards()
    if large.suits(pool):
        large.offer_large_cards(pool, polish=heuristic.is_rugged)
        if pool.chosen_count > BEYOND_THE_BEAM and len(pool.cards) == pool.room:
            return
    for each in (1, width):  # the greedy pass gives a card of full size soon
        if not pool.stopped:
            heuristic.grow(each)
    _while_it_gains(pool, heuristic.swap, most_idle)
    if anneals and heuristic.limits_are_dear:
        _while_it_gains(pool, lambda: heuristic.anneal(None), _MOST_IDLE_CHAINS)


def _while_it_gains(pool: Pool, attempt: Callable[[], object], most_idle: int) -> None:
    idle = 0
    while idle < most_idle and not pool.stopped:
        before = pool.cards
        attempt()
        idle = idle + 1 if before == pool.cards else 0


def guess(pool: Pool, watch: Watch) -> None:
    """Fills the pool by the heuristic alone."""
    watch.stage, pool.uses_kernels = "looking for a first card", pool.has_kernels
    with compile_time_excused(watch):
        watch.attend([lambda: _first_cards(pool, Heuristic(pool))], pool.stop)
    pool.task.stop[0] = 0
    watch.best = pool.best.objective if pool.best else None


def kernels_are_ready(problem: Problem) -> bool:
    """Whether they need no compiling, or it is time that they were compiled."""
    return is_compiled(best_rule if problem.is_rule else best_score) or Pace.has_waited_enough()


def search(problem: Problem, effort: Effort, watch: Watch, rescue: Rescue = lambda: True) -> Answer:
    if not all(problem.domains):
        return Answer((), math.inf)
    pool, size = Pool(problem, effort.cards), problem.flags.size
    is_cold = pool.has_kernels and not kernels_are_ready(problem)
    pool.uses_kernels |= pool.has_kernels and (not is_cold or size > _MOST_UNCOMPILED)
    if not (is_cold and pool.uses_kernels and size <= _MOST_INTERPRETED and watch.left):
        return _Run(pool, effort, watch, rescue).answer()
    with watch.paused("searching"):
        trial = _interpreted_answer(_Run(Pool(problem, effort.cards), replace(effort, threads=1), watch, rescue))
    if trial.infeasible or watch.cancelled or (trial.cards and (effort.any_card or trial.searched == 1)):
        return trial
    answer = _Run(pool, effort, watch, rescue).answer()
    return trial if watch.cancelled and trial.cards and not answer.cards else answer


def _interpreted_answer(run: "_Run") -> Answer:
    timer, started = threading.Timer(_INTERPRETED_SECONDS, run.stop), time.monotonic()
    timer.start()
    try:
        return run.answer(is_interpreted=True)
    finally:
        timer.cancel()
        Pace.uncompiled_seconds += time.monotonic() - started


class _Run:
    def __init__(self, pool: Pool, effort: Effort, watch: Watch, rescue: Rescue) -> None:
        self.pool, self.effort, self.watch, self._rescue = pool, effort, watch, rescue
        self.relaxation, self.crew = RootRelaxation(pool.problem), Crew(pool.stop)
        self._is_impossible = False
        self._demanded = math.inf
        self._pace: Pace | None = None  # of the proof that is being led
        pool.stops_at_first_card = effort.any_card
        pool.on_change = self._report

    @cached_property
    def heuristic(self) -> Heuristic:
        return Heuristic(self.pool)

    def answer(self, is_interpreted: bool = False) -> Answer:
        def lead() -> None:
            try:
                with interpreted() if is_interpreted else nullcontext():
                    self._lead()
            finally:
                self.crew.dismiss()

        def relax_and_follow() -> None:
            self._relax()
            self.crew.follow()

        followers = [relax_and_follow, *[self.crew.follow] * self.effort.threads][: self.effort.threads - 1]
        with one_blas_thread(), compile_time_excused(self.watch):
            self.watch.attend([lead, *followers], self.stop, self._is_time_to_give_up)
        is_done = self._meets_the_gap or any(each.bound == math.inf for each in self.crew.proofs)
        searched = 1.0 if is_done else min(self.crew.proofs[-1].searched, _ALL_BUT_DONE) if self.crew.proofs else 0.0
        return Answer(self.pool.cards, self.bound, searched, self.heuristic.nearest.attempt)

    @property
    def bound(self) -> float | None:
        if self._is_impossible:
            return math.inf
        at_root = self.pool.problem.least_cost if self.pool.problem.is_rule else self.relaxation.bound
        proved = (at_root, self.effort.known.floor, *(proof.bound for proof in self.crew.proofs))
        bounds = [each for each in proved if each is not None and each > -math.inf]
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

    def _relax(self) -> None:
        if self.effort.any_card:
            self.relaxation.skip()
        else:
            self.relaxation.fit()
        self._report()

    def _lead(self) -> None:
        pool = self.pool
        if self.effort.threads == 1:
            self._relax()
        if not pool.uses_kernels:
            started = time.monotonic()
            pays_to_compile = self._find_cards() and self._work_on(GeneralTree(pool))
            Pace.uncompiled_seconds += (time.monotonic() - started) * pool.has_kernels
            pool.uses_kernels = pays_to_compile or (pool.has_kernels and not (pool.cards or self.bound == math.inf))
        if pool.uses_kernels and self._find_cards():
            self._prove_by_kernels()

    def _find_cards(self) -> bool:
        """Whether a proof is still wanted."""
        pool = self.pool
        self.watch.stage = "looking for a first card"
        for known in self.effort.known.points(pool.problem.terms):
            pool.offer(known)
        if len(pool.cards) == pool.room and is_proved(pool.cards[-1].objective, self.effort.known.floor):
            return False
        _first_cards(pool, self.heuristic)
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
        if self.effort.may_end_early and pool.chosen_count > BEYOND_A_PROOF:
            self.relaxation.wait(SECONDS_WITHOUT_GAIN)
            self.stop()
        self.watch.stage = "searching"
        return not self._is_impossible and not pool.stopped

    def _prove_by_kernels(self) -> None:
        pool, relaxation = self.pool, self.relaxation
        relaxation.wait()
        if relaxation.latest and relaxation.bound is not None and self._suits_the_tree(relaxation.latest.loss):
            from riskdsl._search.tree.stages import Tree

            # A walk that cannot end in time is of no use, and the tree at least raises the bound.
            seconds = walk_seconds(pool) / self.effort.threads
            patience = seconds if seconds < self.watch.left else math.inf
            tree = Tree(pool, self.watch, relaxation.latest.coefficients, relaxation.bound, patience)
            self._work_on(tree)
            if not tree.has_given_up:
                return
        if not pool.stopped:
            self._work_on(Walk(pool, self.heuristic.strengths(), relaxation.least_loss))

    def _suits_the_tree(self, least_loss: float) -> bool:
        pool = self.pool
        return (
            walk_seconds(pool) > _SHORT_WALK
            and not is_open(pool)
            and not is_interpreting()
            and len(pool.forced) + len(pool.optional) <= MOST_DENSE_TERMS
            and _NEARLY_SEPARABLE * pool.ceiling(0) < least_loss
        )

    def _work_on(self, proof: Proof) -> bool:
        """Leads the proof, and now and then looks for a better incumbent. True if the kernels had better take over."""
        pool, pace = self.pool, Pace(self.pool, self.effort, self.watch, proof)
        swaps = iter(self.heuristic.swap, False) if pool.uses_kernels else large.swaps(pool)
        # Before the kernels are compiled, all the time goes to a proof that may spare the wait for them.
        has_swaps = not self.effort.gap and (pool.uses_kernels or not pool.has_kernels)
        anneals = has_swaps and pool.uses_kernels and self.heuristic.anneals and not is_interpreting()

        def help_the_lead() -> bool:
            if not (anneals and proof.bound < math.inf and not pool.stopped and pace.all_should_anneal()):
                return proof.step()
            self.heuristic.anneal(self.relaxation.least_loss)
            return True

        self._pace = pace
        self.crew.begin(proof, help_the_lead)
        while True:
            self._report()
            if pool.has_kernels and not pool.uses_kernels and pace.pays_to_compile():
                self._pace = None
                return True
            if anneals and proof.bound < math.inf and not pool.stopped and pace.has_time_to_anneal():
                before = pace.spent
                self.heuristic.anneal(self.relaxation.least_loss)
                pace.annealed_for += pace.spent - before
            elif has_swaps and proof.bound < math.inf and pace.has_time_for_swaps():
                before = pace.spent
                has_swaps = next(swaps, False)
                pace.swapped_for += pace.spent - before
            elif not proof.step():
                self._pace = None
                return False
