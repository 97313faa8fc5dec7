"""A proof for a card that is limited by its variables: which are used is settled before their cuts are.

A node takes some variables and bars others. No card in it beats the real fit on all the terms that are not barred. A
node that has taken all that a card may use gets a tree on their terms. The lowest bound is always worked on next.
"""

import heapq
import itertools
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from riskdsl._ir.arrays import Floats
from riskdsl._ir.problem import SizeLimit
from riskdsl._ir.watch import Watch
from riskdsl._search.pool import Pool
from riskdsl._search.tree.columns import Columns
from riskdsl._search.tree.fits import Fitter
from riskdsl._search.tree.stages import Tree

_WAIT = 0.01


def most_variables(pool: Pool) -> int | None:
    """The limit on all variables, if it leaves a choice among them, and is what limits the card."""
    problem = pool.problem
    offered = set(problem.feature_of[[*pool.forced, *pool.optional]].tolist())
    limits = (limit for limit in problem.each(SizeLimit) if limit.unit == "feature" and offered <= limit.blocks)
    most = min((math.floor(limit.limit) for limit in limits), default=len(offered))
    return most if 0 < most < len(offered) and problem.most_terms > 2 * most else None


@dataclass(order=True, frozen=True)
class _Node:
    bound: float
    age: int
    taken: tuple[int, ...] = field(compare=False)
    open: tuple[int, ...] = field(compare=False)  # the strongest first
    start: Floats = field(compare=False)  # by term
    is_fitted: bool = field(compare=False)  # or else its bound is its parent's


class ByVariables:
    def __init__(self, pool: Pool, watch: Watch, fitter: Fitter, everything: Columns, most: int) -> None:
        self._pool, self._watch, self._fitter, self._most = pool, watch, fitter, most
        terms, feature_of = everything.layout.term_of, pool.problem.feature_of
        self._optional = terms[everything.layout.first_optional :]
        taken = tuple(dict.fromkeys(feature_of[list(pool.forced)].tolist()))
        others = tuple(
            feature for feature in dict.fromkeys(feature_of[self._optional].tolist()) if feature not in taken
        )
        start, self._ages = np.zeros(len(feature_of) + 1), itertools.count()
        start[terms] = everything.root.coefficients
        self._least_penalty = pool.problem.penalty * len(pool.forced)
        self._root_bound = everything.least_loss + self._least_penalty
        self._waiting = [_Node(self._root_bound, -next(self._ages), taken, others, start, True)]
        self._in_hand: list[_Node] = []
        self._trees: dict[frozenset[int], Tree] = {}
        self._lock, self._own = threading.Condition(), threading.local()

    @property
    def _ceiling(self) -> float:
        return self._pool.ceiling(len(self._pool.forced)) + self._least_penalty

    @property
    def bound(self) -> float:
        with self._lock:
            parts: list[_Node | Tree] = [*self._waiting[:1], *self._in_hand, *self._trees.values()]
            least = min((part.bound for part in parts), default=math.inf)
        return least if least < self._ceiling else math.inf

    @property
    def searched(self) -> float:
        """Work grows steeply with the height that a bound has reached."""
        return float(np.clip((self.bound - self._root_bound) / (self._ceiling - self._root_bound + 1e-300), 0, 1) ** 8)

    def rivals(self, variables: frozenset[int]) -> int:
        """How many other choices of variables may yet hold a better card."""
        with self._lock:
            nodes = [node for node in (*self._waiting, *self._in_hand) if node.bound < self._ceiling]
            others = sum(tree.bound < self._ceiling for taken, tree in self._trees.items() if taken != variables)
        return others + sum(
            math.comb(len(node.open), min(self._most - len(node.taken), len(node.open))) for node in nodes
        )

    def step(self) -> bool:
        """A thread stays with a tree until it has finished the subtree that it took."""
        tree: Tree | None = getattr(self._own, "tree", None)
        if not (tree and tree.holds_this_thread):
            with self._lock:
                tree = min(self._trees.values(), key=lambda tree: tree.bound, default=None)
                least = min(tree.bound if tree else math.inf, self._ceiling)
                node = heapq.heappop(self._waiting) if self._waiting and self._waiting[0].bound < least else None
                if node:
                    self._in_hand.append(node)
                elif not (tree and tree.bound < self._ceiling):
                    return bool(self._in_hand) and not self._pool.stopped and (self._lock.wait(_WAIT) or True)
            if node:
                self._visit(node)
                return not self._pool.stopped
        assert tree
        self._own.tree = tree
        tree.step()
        return not self._pool.stopped

    def _terms_of(self, variables: Sequence[int]) -> list[int]:
        return list(self._optional[np.isin(self._pool.problem.feature_of[self._optional], variables)].tolist())

    def _fitted(self, node: _Node) -> list[_Node]:
        terms = np.array([-1, *self._pool.forced, *self._terms_of(node.taken + node.open)])
        bound, fit = self._fitter.fit(terms, terms, node.start[terms], self._ceiling - self._least_penalty)
        if not fit:
            return []
        start = np.zeros(len(node.start))
        start[terms] = fit.coefficients
        return [replace(node, bound=max(node.bound, bound + self._least_penalty), start=start, is_fitted=True)]

    def _split(self, node: _Node) -> list[_Node]:
        """Without its strongest open variable, and with it."""
        taken, left = (*node.taken, node.open[0]), node.open[1:]
        without, has_room = replace(node, open=left, is_fitted=False), len(taken) < self._most
        with_it = replace(node, taken=taken, open=left if has_room else (), is_fitted=has_room)
        return [without, with_it] if len(taken) <= self._most else [without]

    def _visit(self, node: _Node) -> None:
        pool, variables, children, trees = self._pool, node.taken + node.open, [], {}
        if not node.is_fitted:
            children = self._fitted(node)
        elif node.open and len(variables) > self._most:
            children = self._split(node)
        else:
            columns = Columns(pool, self._fitter, self._terms_of(variables), node.start)
            trees[frozenset(variables)] = Tree(pool, self._watch, columns)
        with self._lock:
            if not pool.stopped:  # or else a fit may have been cut short
                self._in_hand.remove(node)
                for child in children:
                    heapq.heappush(self._waiting, replace(child, age=-next(self._ages)))
                self._trees = {used: tree for used, tree in (self._trees | trees).items() if tree.bound < math.inf}
            self._lock.notify_all()
