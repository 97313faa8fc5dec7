"""Branch and bound over sets of terms, and then over their points. Threads take nodes in batches of one width."""

import math
import threading
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from riskdsl._families.newton import downhill
from riskdsl._ir.arrays import Floats, Ints, Mask
from riskdsl._ir.problem import SLOPE_RANGE
from riskdsl._search.general.nodes import Bounder, Nodes, Verdicts, coefficient_ranges
from riskdsl._search.general.points import Points
from riskdsl._search.general.runs import ALL, EMPTY, Runs
from riskdsl._search.ordering import by_forward_selection
from riskdsl._search.pool import Pool
from riskdsl._search.tolerances import NO_ROWS

# Nodes are padded to one of these numbers of columns. A wider one is split without a bound, which would cost too much.
_WIDTHS = np.unique(np.round(4 * 1.26 ** np.arange(21))).astype(np.int64)
# Numbers in a batch's Hessians and predictors, and in the columns that are expanded at once. Both suit a cache.
_NUMBERS_A_BATCH = 400_000
_NUMBERS_AN_EXPANSION = 150_000
_MOST_ROUNDS = 12
# Past this reach, a quadratic says too little of a node to steer by.
_TRUSTED_REACH = 3.0
# A Newton step of less reach than this has converged.
_SETTLED_REACH = 1e-4
_WAIT = 0.05


class GeneralTree:
    """Its columns are the forced terms', the optional ones' by feature, the nuisance parameters', and one of zeros."""

    def __init__(self, pool: Pool) -> None:
        self._pool, problem, design = pool, pool.problem, pool.design
        self._likelihood, self._slopes = design.likelihood, (1 / problem.scale,) * 2 if problem.scale else SLOPE_RANGE
        self._terms, count, start = self._ordered_terms(), len(problem.terms), design.start()
        if card := pool.best:
            known = np.array([*card.points, *[card.intercept] * problem.has_intercept]) / card.scale
            start[: len(known)] = known
        order = np.append(self._terms, np.arange(count, len(design.x)))
        self._x, self._start = np.pad(design.x[order], ((0, 1), (0, 0))), np.append(start[order], 0.0)
        low, high = design.box()
        ends = np.array([low, high]) / self._slopes[1]
        ends[:, :count] = np.array([(min(each), max(each)) for each in problem.domains]).T
        self._least, self._most = np.pad(ends[:, order], ((0, 0), (0, 1)))
        self._runs = Runs(len(pool.forced), self._terms[len(pool.forced) :], pool.limits)
        self._points = Points(problem, self._terms, len(self._x), pool.limits)
        self._bounder = Bounder(design.likelihood, self._x, self._slopes, design.rounding(low, high))

        counts = np.array(pool.sizes) - len(pool.forced)
        roots = np.where(np.arange(max(counts, default=0) or 1) < counts[:, None], ALL, EMPTY)
        self._too_wide = [(slots, 1 / len(roots)) for slots in roots[self._runs.may_hold(roots)]]
        self._waiting: dict[int, list[Nodes]] = defaultdict(list)
        self._floors: list[float] = []  # of the batches that threads are at
        self._changed = threading.Condition()

    def _ordered_terms(self) -> Ints:
        pool, design, count = self._pool, self._pool.design, len(self._pool.problem.terms)
        columns = np.array([*range(count, len(design.x)), *pool.forced, *pool.optional], dtype=np.int64)
        linear, x = design.start() @ design.x, design.x[columns]
        pull, feature_of = -x @ design.likelihood.gradient(linear), pool.problem.feature_of[pool.optional]
        if len(columns) > _WIDTHS[-1]:
            promise = np.bincount(feature_of, (pull**2 / (x.var(axis=1) + NO_ROWS))[len(columns) - len(feature_of) :])
            ranked = np.array(pool.optional, dtype=np.int64)[np.argsort(-promise[feature_of], kind="stable")]
            return np.array([*pool.forced, *ranked], dtype=np.int64)
        features = by_forward_selection(design.likelihood.hessian(linear, x), pull, feature_of, pool.task.stop)
        return np.array([*pool.forced, *(term for each in features for term in columns[each])], dtype=np.int64)

    @property
    def bound(self) -> float:
        """No card that has not been ruled out does better."""
        with self._changed:
            floors = (self._floor(nodes) for batches in self._waiting.values() for nodes in batches)
            return -math.inf if self._too_wide else min([*self._floors, *floors], default=math.inf)

    @property
    def searched(self) -> float:
        with self._changed:
            left = sum(nodes.share.sum() for batches in self._waiting.values() for nodes in batches)
            return max(1 - float(left + sum(share for _, share in self._too_wide)), 0.0)

    def _sizes(self, nodes: Nodes) -> Ints:
        return np.asarray((nodes.slots != EMPTY).sum(axis=1) + len(self._pool.forced))

    def _floor(self, nodes: Nodes) -> float:
        return float((nodes.bound + self._pool.problem.penalty * self._sizes(nodes)).min())

    def step(self) -> bool:
        """Does one batch. False when the tree is proved or stopped."""
        with self._changed:
            nodes = self._next_batch()
            if nodes:
                work, floor = self._visited(nodes), self._floor(nodes)
            elif self._too_wide and not self._pool.stopped:
                work, floor = self._opened(*self._too_wide.pop()), -math.inf
            elif self._floors and not self._pool.stopped:
                self._changed.wait(_WAIT)
                return True
            else:
                return False
            self._floors.append(floor)
        found = list(work)
        with self._changed:
            if not self._pool.stopped:  # or else some card may be left untried
                self._floors.remove(floor)
            for each in found:
                self._waiting[each.columns.shape[1]] += [each] if each.count_of_nodes else []
            self._changed.notify_all()
        return True

    def _next_batch(self) -> Nodes | None:
        """The latest nodes of the narrowest width that fills a batch, or else of the widest, which will fill others."""
        room = {width: 1 + _NUMBERS_A_BATCH // (2 * width**2 + self._x.shape[1]) for width in self._waiting}
        counts = {
            width: sum(each.count_of_nodes for each in self._waiting[width]) for width in room if self._waiting[width]
        }
        if not counts or self._pool.stopped:
            return None
        width = min((each for each in counts if counts[each] >= room[each]), default=max(counts))
        batches, parts, left = self._waiting[width], [], room[width]
        while batches and left:
            last = batches.pop()
            if last.count_of_nodes > left:
                batches.append(last.take(slice(-left)))
            parts.append(last.take(slice(-left, None)))
            left -= parts[-1].count_of_nodes
        return Nodes.joined(parts)

    def _opened(self, slots: Ints, share: float) -> Iterator[Nodes]:
        """A node that has no ancestor's expansion: gives it one of its own, or splits its longest run."""
        columns, slots = np.arange(len(self._x))[None], slots[None]
        least, most = self._left_of(slots, columns, self._least[None], self._most[None])
        can_split = self._runs.can_split(slots)
        if ((least != 0) | (most != 0)).sum() > _WIDTHS[-1] and can_split.any():
            children, _ = self._runs.split(slots, (can_split * self._runs.length[slots]).argmax(axis=1))
            with self._changed:
                self._too_wide += [(each, share / len(children)) for each in children]
            return
        start = np.clip(self._start, *coefficient_ranges(least, most, self._slopes))
        slope, bound, shares, rounds = (np.array([each]) for each in (self._slopes[1], -np.inf, share, 0))
        unanchored, no_expansion = np.full(columns.shape, np.nan), np.zeros((6, 1))
        place = slots, columns, least, most, unanchored, start, slope, bound, shares, rounds
        yield from self._expanded(Nodes._make([*place, *no_expansion]), start)

    def _left_of(self, slots: Ints, columns: Ints, least: Floats, most: Floats) -> tuple[Floats, Floats]:
        """The ranges of points, with 0 for the optional columns that are in no slot's run."""
        is_optional = (columns >= self._runs.start[ALL]) & (columns < self._runs.stop[ALL])
        is_kept = ~is_optional | (self._runs.slot_of(slots, columns) >= 0)
        return least * is_kept, most * is_kept

    def _visited(self, nodes: Nodes) -> Iterator[Nodes]:
        """Prunes each node, expands the loss at it, or splits it."""
        verdicts = self._bounder.judged(nodes)
        nodes, ceiling = verdicts.nodes, self._ceilings(nodes)
        is_alive = nodes.bound < ceiling
        is_due = is_alive & self._needs_expanding(verdicts, ceiling)
        yield from self._expanded(nodes.take(is_due), verdicts.start[is_due])
        order = np.argsort(-verdicts.estimate)  # the most promising is last
        nodes = nodes.take(order[(is_alive & ~is_due)[order]])
        has_runs = np.asarray(self._runs.can_split(nodes.slots).any(axis=1))
        has_points = np.asarray(self._points.open_columns(nodes).any(axis=1))
        if has_runs.any():
            parents = nodes.take(has_runs)
            slots, parent = self._runs.split(parents.slots, self._runs.costliest(parents))
            children = parents.take(parent)
            least, most = self._left_of(slots, children.columns, children.least, children.most)
            yield self._born(children._replace(slots=slots, least=least, most=most), parent)
        if (has_points & ~has_runs).any():
            yield self._born(*self._points.split(nodes.take(has_points & ~has_runs)))
        yield self._after_offering(nodes.take(~has_points & ~has_runs))

    def _ceilings(self, nodes: Nodes) -> Floats:
        sizes, size_of = np.unique(self._sizes(nodes), return_inverse=True)
        return np.array([self._pool.ceiling(size) for size in sizes.tolist()])[size_of]

    def _needs_expanding(self, verdicts: Verdicts, ceiling: Floats) -> Mask:
        nodes = verdicts.nodes
        is_narrow = 2 * ((nodes.least != 0) | (nodes.most != 0)).sum(axis=1) + _WIDTHS[0] <= nodes.columns.shape[1]
        inherited = (verdicts.pessimistic >= ceiling) | (verdicts.reach > _TRUSTED_REACH) | is_narrow
        own = (nodes.loss >= ceiling) | (verdicts.reach > 1)
        return np.where(
            nodes.rounds > 0, own & (nodes.rounds < _MOST_ROUNDS) & (verdicts.reach > _SETTLED_REACH), inherited
        )

    def _born(self, children: Nodes, parent: Ints) -> Nodes:
        shares = children.share / np.bincount(parent)[parent]
        return children._replace(share=shares, rounds=0 * children.rounds).take(self._points.may_hold(children))

    def _expanded(self, nodes: Nodes, start: Floats) -> Iterator[Nodes]:
        """Each with an expansion of its own, a Newton step further, on just the columns that it has left."""
        is_left = (nodes.least != 0) | (nodes.most != 0)
        counts, order = is_left.sum(axis=1), np.argsort(~is_left, axis=1, kind="stable")
        widths = np.maximum(_WIDTHS[np.searchsorted(_WIDTHS[:-1], counts)], counts)
        for width in np.unique(widths).tolist():
            which = np.flatnonzero(widths == width)
            places, is_padding = (
                order[which[:, None], np.arange(width) % order.shape[1]],
                np.arange(width) >= counts[which, None],
            )
            paddings = (len(self._x) - 1, 0.0, 0.0, np.nan, 0.0, 0.0)
            by_column = (nodes.columns, nodes.least, nodes.most, nodes.anchor, nodes.best, start)
            columns, least, most, anchor, aim, first = (
                np.where(is_padding, padding, values[which[:, None], places])
                for values, padding in zip(by_column, paddings, strict=True)
            )
            count = 1 + _NUMBERS_AN_EXPANSION // (width * self._x.shape[1])
            chunks = (slice(each, each + count) for each in range(0, len(which), count))
            fits = [downhill(self._likelihood, self._x[columns[some]], first[some], aim[some]) for some in chunks]
            at, loss, gradient, hessian = map(np.concatenate, zip(*fits, strict=True))
            kept = (each[which] for each in (nodes.slope, nodes.bound, nodes.share, nodes.rounds + 1))
            place = nodes.slots[which], columns, least, most, anchor, at, *kept
            yield Nodes._make([*place, at, loss, gradient, hessian, np.zeros_like(at), np.zeros_like(loss)])

    def _after_offering(self, nodes: Nodes) -> Nodes:
        """These have all their points. Once one is the incumbent, the others go back to be judged against it."""
        pool, cards = self._pool, self._pool.cards
        node = nodes.count_of_nodes
        while node and not pool.stopped and pool.cards == cards:
            node -= 1
            is_term = nodes.columns[node] < len(self._terms)
            terms, values = self._terms[nodes.columns[node, is_term]], nodes.least[node, is_term]
            pool.offer_without_kernels(np.bincount(terms, values, len(pool.problem.terms)).astype(np.float64))
        left = nodes.take(slice(node))
        return left._replace(rounds=0 * left.rounds)
