"""Explains an impossible model by a smallest set of its statements that clash."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import combinations

from riskdsl._diagnostics import Findings
from riskdsl._ir.problem import Primitive, Problem, ToolRow
from riskdsl._ir.solving import Effort, Known
from riskdsl._ir.spec import COUNTS, Constraint, Fair, PointsRelation, RateLimit, RiskLimit, Size, Statement
from riskdsl._ir.watch import Watch
from riskdsl._solvers.choice import choose, solve

Limited = Size | RateLimit | Fair | RiskLimit | PointsRelation
_RATE_STEP = Fraction(1, 1000)


@dataclass(frozen=True)
class Nearest:
    """A limit with which the whole model has a card. If `proved`, one step nearer it has none."""

    statement: Statement
    value: Fraction
    is_rate: bool
    proved: bool


@dataclass(frozen=True)
class Conflict:
    statements: list[Statement]
    is_smallest: bool
    nearest: list[Nearest]


class Explainer:
    def __init__(
        self, problem: Problem, expand: Callable[[Constraint], list[Primitive]], effort: Effort, watch: Watch
    ) -> None:
        self.problem, self.expand, self.watch = replace(problem, penalty=0.0), expand, watch
        self.effort = replace(effort, any_card=True, cards=1, gap=0.0, known=Known())
        self.statements = problem.statements
        self._feasible: list[frozenset[int]] = []
        self._undecided: set[frozenset[int]] = set()

    def explain(self) -> Conflict:
        clash = frozenset(range(len(self.statements)))
        for index in sorted(clash, reverse=True):
            if self._clashes(clash - {index}):
                clash -= {index}
        clash, is_smallest = self._smallest(clash)
        chosen = [self.statements[index] for index in sorted(clash)]
        nearest = [
            found
            for statement in reversed(chosen)
            if isinstance(statement, Limited) and (found := self._nearest(statement))
        ]
        return Conflict(sorted(chosen, key=lambda statement: statement.span.line), is_smallest, nearest[::-1])

    def _has_card(self, problem: Problem) -> bool | None:
        if not self.watch.left:
            return None
        inner = Watch(max(self.watch.left / 8, min(self.watch.left, 1)), lambda _: self.watch.goes_on())
        answer = solve(
            choose(problem)[0] if problem.each(ToolRow) else "search", problem, self.effort, inner, Findings()
        )
        self.watch.cancelled |= inner.cancelled
        self.watch.interrupted |= inner.interrupted
        return True if answer.cards else False if answer.infeasible else None

    def _clashes(self, chosen: frozenset[int]) -> bool:
        if chosen in self._undecided or any(chosen <= known for known in self._feasible):
            return False
        has_card = self._has_card(self.problem.keeping([self.statements[index] for index in chosen]))
        if has_card is None:
            self._undecided.add(chosen)
        elif has_card:
            self._feasible.append(chosen)
        return has_card is False

    def _smallest(self, clash: frozenset[int]) -> tuple[frozenset[int], bool]:
        """Tries the smaller sets. One inside a set that has a card needs no test."""
        everything, settled = range(len(self.statements)), True
        for size in range(len(clash)):
            for chosen in map(frozenset[int], combinations(everything, size)):
                if any(chosen <= known for known in self._feasible):
                    continue
                if self._clashes(chosen):
                    return chosen, settled
                if not self.watch.goes_on():
                    return clash, False
                settled = settled and chosen not in self._undecided
        return clash, settled

    def _nearest(self, statement: Limited) -> Nearest | None:
        """Bisects between the stated limit and the loosest."""
        is_rate, loosest = _loosest(statement, self.problem)
        step = _RATE_STEP if is_rate else Fraction(1)
        others = tuple(primitive for primitive in self.problem.primitives if primitive.origin is not statement)

        def works(steps: int) -> bool | None:
            relaxed = self.expand(replace(statement, limit=steps * step))
            return self._has_card(replace(self.problem, primitives=(*others, *relaxed)))

        for end in loosest:
            good = math.floor(end / step)
            bad = (math.floor if good > statement.limit / step else math.ceil)(statement.limit / step)
            if getattr(statement, "op", "") == "==":
                way = 1 if good > bad else -1
                nearby = (steps for steps in range(bad + way, good + way, way)[:20] if works(steps))
                if (found := next(nearby, None)) is not None:
                    return Nearest(statement, found * step, is_rate, False)
            elif works(good):
                proved = True
                while abs(good - bad) > 1:
                    middle = (good + bad) // 2
                    if outcome := works(middle):
                        good = middle
                    else:
                        bad, proved = middle, outcome is False
                return Nearest(statement, good * step, is_rate, proved)
        return None


def _loosest(statement: Limited, problem: Problem) -> tuple[bool, Iterable[Fraction]]:
    """Whether the limit is a rate, and the far end of each way in which it can give."""
    weight = Fraction(math.ceil(problem.weight.sum()))
    if isinstance(statement, Fair):
        is_rate = statement.by_ratio or not all(measure in COUNTS for measure in statement.measures)
        return is_rate, [Fraction(0) if statement.by_ratio else Fraction(1) if is_rate else weight]
    if isinstance(statement, RateLimit):
        is_rate = not any(factor in COUNTS for factor in statement.factors)
        reaches = [factor * (weight if name in COUNTS else 1) for name, factor in statement.factors.items()]
        low, high = (sum((pick(reach, Fraction(0)) for reach in reaches), Fraction(0)) for pick in (min, max))
    elif isinstance(statement, RiskLimit):
        is_rate, low, high = True, _RATE_STEP, 1 - _RATE_STEP
    elif isinstance(statement, Size):
        is_rate, low, high = False, Fraction(0), Fraction(len(problem.terms))
    else:
        most = max(abs(value) for domain in problem.domains for value in (0, *domain))
        high = sum(map(abs, statement.factors), Fraction(0)) * most + 1
        is_rate, low = False, -high
    return is_rate, {"<": [high], "<=": [high], "==": [low, high]}.get(statement.op, [low])
