"""Goes through every set of terms, size by size, and sifts their tables. It drops a branch by its relaxation."""

import itertools
import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from riskdsl._convex.root import LARGEST_DENSE_FIT
from riskdsl._ir.arrays import Floats, Ints
from riskdsl._search import sets, sieve
from riskdsl._search.pool import Pool, as_support
from riskdsl._search.prices import may_meet_limits, table_bound
from riskdsl._search.scores import FIRST_OPEN
from riskdsl._search.structure import RUN, Chosen, excess
from riskdsl._search.table import cells_of, tabulate
from riskdsl._search.task import COST, FIRST_LIMIT, NEGATIVE, POSITIVE, choices_of
from riskdsl._search.tolerances import PRICE_ROUNDING, SHARE_ROUNDING, STEERING_SLACK

Prefix = tuple[int, ...]
# A walk of fewer seconds than this gets a narrow beam, and no tree.
SHORT_WALK = 1.0
# A bound on a branch is tried when the branch would take this many times as long.
_WORTH_A_BOUND = 8
_SIEVED_TERMS = 3
# Past this many terms, each one doubles the cells of a table, until the rows run out.
_SMALL_TABLE_TERMS = 4
_LARGE_TABLE_DOUBLINGS = 8
_SECONDS_A_JOB = 1e-4
_COUNTLESS = 10**30
_MOST_OPEN_JOBS = 500
# The sieve rounds a weight down to about this many binary digits.
_WEIGHT_DIGITS = 10
_LARGEST_WHOLE_WEIGHT = 1e14


@dataclass(frozen=True, eq=False)
class _Job:
    """`floor` bounds this job's cards and those of all later jobs."""

    run: Callable[[], object]
    floor: float


def _seconds_a_set(rows: int, by_bits: bool) -> float:
    """Roughly, as are the next two. They steer the work, and no result depends on them."""
    return 1e-8 + rows * 3e-12 if by_bits else 5e-6 + rows * 1e-8


def _relaxation_seconds(rows: int, terms: int, is_rule: bool) -> float:
    return 1e-4 + rows * terms * (1e-8 + (0 if is_rule else terms * 4e-10))


def walk_seconds(pool: Pool) -> float:
    """For one thread to go through every set of terms."""
    seconds = _seconds_a_set(len(pool.problem.weight), by_bits=not len(pool.problem.amounts))
    return sum(
        min(math.comb(len(pool.optional), size - len(pool.forced)), _COUNTLESS)
        * seconds
        * 2.0 ** min(max(size - _SMALL_TABLE_TERMS, 0), _LARGE_TABLE_DOUBLINGS)
        for size in pool.sizes
    )


def is_open(pool: Pool) -> bool:
    """With hardly a limit on size, one search over all points, zero among them, beats one for each set."""
    problem = pool.problem
    return pool.room == 1 and not problem.penalty and problem.most_terms >= len(pool.forced) + len(pool.optional) - 1


class Walk:
    def __init__(self, pool: Pool, strengths: Floats, least_loss: float | None) -> None:
        """`least_loss` is a bound that holds for every card."""
        self.pool, self.task, problem = pool, pool.task, pool.problem
        on_card = pool.cards[0].points if pool.cards else (0,) * len(problem.terms)
        factors, limits = self.task.choices.factors, self.task.choices.limits
        demands = (((factors["for_use"] < 0) | (factors["for_feature"] < 0)) & (limits < 0)[:, None]).sum(axis=0)
        order = sorted(pool.optional, key=lambda t: (problem.slot[t] < 0, -demands[t], not on_card[t], -strengths[t]))
        self.order: Ints = np.array(order, dtype=np.int64)
        self._amounts = int((problem.slot[self.order] >= 0).sum())
        self._passed = 0
        self._warm_starts = np.zeros(len(problem.terms), dtype=sets.WARM_START)
        self._lock = threading.Lock()
        self._running: set[_Job] = set()
        needs_table = least_loss is None or len(self.task.goal.positives_limits)
        self._root = max(least_loss or -math.inf, self._relaxed(pool.forced, 0, math.inf) if needs_table else 0.0)
        self._floor = self._root + problem.penalty * len(pool.forced)
        self._jobs = self._open_jobs() if is_open(pool) else self._all_jobs()

    @property
    def bound(self) -> float:
        """No card that has not been ruled out does better."""
        return min([self._floor, *(job.floor for job in self._running.copy())])

    @property
    def searched(self) -> float:
        return self._passed / max(self.pool.set_count, 1)

    def step(self) -> bool:
        """Runs the next job. False if there is none, or the search was stopped."""
        with self._lock:
            job = None if self.pool.stopped else next(self._jobs, None)
            if job is None:
                return False
            self._running.add(job)
        job.run()
        if not self.pool.stopped:
            self._running.remove(job)
        return True

    def _open_jobs(self) -> Iterator[_Job]:
        problem, support = self.pool.problem, as_support([*self.pool.forced, *self.order.tolist()])
        table, leaders = tabulate(self.task.rows, support), self.order[:2].tolist()
        leaders = (
            leaders if math.prod(len(problem.domains[term]) for term in leaders) <= _MOST_OPEN_JOBS else leaders[:1]
        )
        for values in itertools.product(*(problem.domains[term] for term in leaders)):
            pinned = {term: (value,) for term, value in zip(leaders, values, strict=True)}
            choices = choices_of(problem, [pinned.get(term, domain) for term, domain in enumerate(problem.domains)])
            yield _Job(
                partial(self.pool.solve, support, True, task=self.task._replace(choices=choices), table=table),
                self._floor,
            )
        self._floor = math.inf

    def _all_jobs(self) -> Iterator[_Job]:
        for size in self.pool.sizes:
            self._floor = self._root + self.pool.problem.penalty * size
            yield from self._branch(self.pool.forced, 0, size, self._root)
            if self.pool.stopped:
                return
        self._floor = math.inf

    def _branch(self, prefix: Prefix, start: int, size: int, bound: float) -> Iterator[_Job]:
        """The sets of this size that add terms from `start` on to the prefix."""
        missing, rows = size - len(prefix), len(self.task.rows.weight)
        if not missing:
            self._passed += 1
            yield _Job(partial(self._solve, np.array([prefix], dtype=np.int64).reshape(1, size)), self._floor)
            return
        by_bits = self._cells_are_few(prefix)
        for place in range(start, len(self.order) - missing + 1):
            left = len(self.order) - place
            count = math.comb(left, missing)
            whole = missing == 1 or (by_bits and missing <= _SIEVED_TERMS and place >= self._amounts)
            ahead = count if whole else math.comb(left - 1, missing - 1)
            cost = _relaxation_seconds(rows, len(prefix) + left, self.pool.problem.is_rule)
            saved = min(ahead, _COUNTLESS) * _seconds_a_set(rows, by_bits and place >= self._amounts)
            saved += _SECONDS_A_JOB * left if missing > _SIEVED_TERMS else 0
            if place > start and saved > _WORTH_A_BOUND * cost:
                bound = max(bound, self._relaxed(prefix, place, self.pool.ceiling(size)))
            if len(prefix) == len(self.pool.forced) and size == self.pool.sizes[-1]:
                self._floor = bound + self.pool.problem.penalty * size
            if self.pool.stopped:
                return
            if bound >= self.pool.ceiling(size) or not self._may_hold(prefix, place, missing):
                self._passed += count
                return
            if whole:
                self._passed += count
                yield _Job(
                    partial(self._sift_rows if missing == 1 else self._sift_bits, prefix, place, size),
                    self._floor,
                )
                return
            yield from self._branch((*prefix, int(self.order[place])), place + 1, size, bound)

    def _cells_are_few(self, prefix: Prefix) -> bool:
        if self._amounts == len(self.order):
            return False
        if len(prefix) <= 6 and (self.pool.problem.slot[list(prefix)] < 0).all():
            return True
        return bool(
            cells_of(self.task.rows, as_support(prefix))[1].shape[1] <= max(64, len(self.task.rows.weight) // 8)
        )

    def _may_hold(self, prefix: Prefix, start: int, missing: int) -> bool:
        chosen = Chosen(np.array(prefix, dtype=np.int64), np.full(len(prefix), np.nan), False)
        return not excess(self.task.choices, chosen, self.order, np.array([(start, len(self.order), missing)], RUN))

    def _relaxed(self, prefix: Prefix, start: int, ceiling: float) -> float:
        """A bound on the loss of every card on the prefix and the terms from `start` on."""
        support = as_support([*prefix, *self.order[start:].tolist()])
        goal, rows = self.task.goal, self.task.rows
        if len(support) * max(len(rows.weight), 40 * len(support)) > LARGEST_DENSE_FIT:
            return self.pool.problem.least_cost if goal.is_rule else 0.0
        table = tabulate(rows, support)
        if goal.is_rule:
            return table_bound(
                goal, table.sums, np.zeros(len(goal.positives_limits)), min(ceiling, self.pool.ceiling(0))
            )
        if not may_meet_limits(goal, table.sums):
            return math.inf
        return sets.relaxed(self.task, table, support, np.zeros(FIRST_OPEN + len(support)), ceiling, STEERING_SLACK)[0]

    def _solve(self, supports: Ints) -> None:
        self.pool.solve_each(np.sort(supports, axis=1))

    def _sift_rows(self, prefix: Prefix, start: int, size: int) -> None:
        rest = self.order[start:]
        kept, found = np.array([(*prefix, term) for term in rest], dtype=np.int64), len(rest)
        if not self.pool.problem.is_rule and len(prefix) > len(self.pool.forced):
            found = sets.sift_by_rows(
                self.task, np.array(prefix, dtype=np.int64), rest, self.pool.ceiling(size), self._warm_starts, kept
            )
        self._solve(kept[:found])

    def _sift_bits(self, prefix: Prefix, start: int, size: int) -> None:
        chosen, (entries, unit) = np.array(prefix, dtype=np.int64), self._entries
        terms = np.concatenate([np.zeros(sieve.FIRST_TERM, dtype=np.int64), self.order[start:]])
        bits = sieve.pack(self.task.rows, entries, chosen, start)
        kept = np.empty((len(terms) ** 2, size), dtype=np.int64)
        column = sieve.FIRST_TERM if size - len(prefix) == _SIEVED_TERMS else sieve.ZEROS
        costs, offset = self._costs
        costs = sieve.Costs(*(cost * unit for cost in costs))
        while column < len(terms):
            ceiling = self.pool.ceiling(size) - offset
            found, column = sieve.sift(self.task, bits, terms, chosen, column, costs, ceiling, kept)
            self._solve(kept[:found])

    @cached_property
    def _entries(self) -> tuple[sieve.Entries, float]:
        """The rows for the sieve, and the weight of one unit."""
        problem = self.pool.problem
        aim, unit = problem.outcomes.aim, float(problem.weight.mean()) / 2**_WEIGHT_DIGITS
        if problem.weight_step and problem.weight.max() < _LARGEST_WHOLE_WEIGHT and problem.outcomes.target is None:
            steps = np.round(problem.weight / float(problem.weight_step)).astype(np.int64)
            unit = max(unit, float(np.gcd.reduce(steps) * problem.weight_step))
        by_side = np.empty((2, len(aim)))
        by_side[POSITIVE], by_side[NEGATIVE] = problem.weight * aim, problem.weight * (1 - aim)
        units = np.floor(by_side / unit * (1 + PRICE_ROUNDING)).astype(np.int64)
        has_digit = np.array([units >> digit & 1 for digit in range(int(units.max()).bit_length())], dtype=np.bool_)
        digit, side, row = map(np.ascontiguousarray, np.nonzero(has_digit))
        return sieve.Entries(np.ascontiguousarray(problem.flags[self.order].T), row, digit, side), unit

    @cached_property
    def _costs(self) -> tuple[sieve.Costs, float]:
        """What the sieve charges a unit of weight, and the constant beside it. The best card sets the prices."""
        problem, goal, channels = self.pool.problem, self.task.goal, self.task.rows.channels
        if not problem.is_rule:
            return sieve.Costs(share=float(1 / problem.weight.sum())), 0.0
        prices = np.zeros(len(goal.positives_limits))
        factors = channels[:, FIRST_LIMIT : FIRST_LIMIT + len(prices)]
        sides = [problem.positive, ~problem.positive]
        for card in self.pool.cards[:1]:
            table = tabulate(self.task.rows, as_support(np.flatnonzero(card.points)))
            table_bound(goal, table.sums, prices, self.pool.ceiling(0))
        # The sieve tells only the classes apart, so a bound that tells groups apart gets no price.
        prices *= np.all([np.ptp(factors[side], axis=0) == 0 for side in sides], axis=0)
        yes = np.array([(channels[side, COST] + factors[side] @ prices).min() for side in sides])
        totals = np.array([problem.subgroup_weight[side].sum() for side in sides])
        offset = goal.base_cost - prices @ (goal.positives_limits + SHARE_ROUNDING) + np.minimum(yes, 0) @ totals
        return sieve.Costs(0.0, *np.maximum(-yes, 0).tolist(), *np.maximum(yes, 0).tolist()), float(offset)
