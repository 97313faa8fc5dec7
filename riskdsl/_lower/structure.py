"""The part of the Pyomo model that needs no rows: points, used-flags, the intercept and their limits."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyomo.core as pyo

from riskdsl._convex.ranges import Ranges
from riskdsl._ir.arrays import Floats
from riskdsl._ir.problem import (
    LOGIT_CLEARANCE,
    SLOPE_RANGE,
    Card,
    CardPart,
    GroupLimit,
    LinearRow,
    Problem,
    ScoreBound,
    ToolRow,
    Turn,
)
from riskdsl._ir.spec import Statement
from riskdsl._lower.tool_rows import grafted


def weighted(factors: Iterable[float], variables: Iterable[Any]) -> Any:
    return pyo.quicksum(float(factor) * variable for factor, variable in zip(factors, variables, strict=True) if factor)


class Structure:
    """`coefficients` and `offset` give the log odds. `objective_unit` turns an objective into the model's."""

    def __init__(self, problem: Problem, ranges: Ranges | None = None) -> None:
        self.problem = problem
        self.ranges = ranges = ranges or Ranges.of(problem)
        self.model = model = pyo.ConcreteModel(name="card")
        self.objective_unit = 1.0
        self.objective_step: float | None = None  # less than one step of the objective breaks ties
        self.is_exact = not problem.each(GroupLimit)
        self.rows_by_line: Counter[int] = Counter()
        self._starts: list[tuple[Any, Callable[[Card], float]]] = []
        names = [term.name for term in problem.terms]
        model.terms = pyo.Set(initialize=names)
        model.points = pyo.Var(model.terms, domain=pyo.Integers)
        model.used = pyo.Var(model.terms, domain=pyo.Binary)
        model.feature_used = pyo.Var([block.feature for block in problem.blocks], domain=pyo.Binary, dense=False)
        model.flag, model.real = pyo.VarList(domain=pyo.Binary), pyo.VarList()
        model.rows = pyo.ConstraintList()
        self.points, self.used = [model.points[name] for name in names], [model.used[name] for name in names]
        self._add_scale()
        self.coefficients = [self._add_term(term, domain) for term, domain in enumerate(ranges.domains)]
        if ranges.most_terms < problem.most_terms:
            self.require(pyo.quicksum(self.used) <= ranges.most_terms)
        for row in problem.each(LinearRow):
            self._add_row(row)
        for turn in problem.each(Turn):
            self._add_turn(turn)
        for bound in problem.each(ScoreBound):
            if problem.has_intercept:
                self._add_score_bound(bound)
            else:  # the baseline moves with the points, in no convex way
                self.is_exact = False
        if rows := problem.each(ToolRow):
            for added, body in zip(rows, grafted(rows, model, self.part)[0], strict=True):
                self.require((added.low, body, added.high), added.origin)

    def require(self, relation: Any, origin: Statement | None = None) -> None:
        if isinstance(relation, bool | np.bool_):  # no variable is left in it
            relation = self.used[0] >= (0 if relation else 2)
        self.model.rows.add(relation)
        self.rows_by_line[origin.span.line if origin else 0] += 1

    def starting(self, variable: Any, value: Callable[[Card], float]) -> Any:
        """Records the value that a card gives to a whole-number variable."""
        self._starts.append((variable, value))
        return variable

    def start_from(self, card: Card) -> list[Any]:
        """Sets the whole-number variables, and returns them."""
        for variable, value in self._starts:
            variable.set_value(float(value(card)), skip_validation=True)
        return [variable for variable, _ in self._starts]

    def flag(self, value: Callable[[Card], float]) -> Any:
        return self.starting(self.model.flag.add(), value)

    def real(self, low: float | None = None, high: float | None = None) -> Any:
        variable = self.model.real.add()
        variable.bounds = (low, high)
        return variable

    def linear(self, x: Floats) -> Any:
        return weighted(x, self.coefficients) + self.offset

    def on_plane(self, constant: float, factors: Floats) -> Any:
        """`factors` are those of the coefficients and then of the offset."""
        return constant + weighted(factors, [*self.coefficients, self.offset])

    def exclude(self, points: Sequence[int]) -> None:
        """Rules out these points, and no others."""
        differences = []
        for term, (value, domain) in enumerate(zip(points, self.ranges.domains, strict=True)):
            if value == 0:
                differences.append(self.used[term])
            for side, end in ((1, min(domain)), (-1, max(domain))) if value else ():
                beyond = self.model.flag.add()
                self.require(side * self.points[term] >= side * end + (abs(value - end) + 1) * beyond)
                differences.append(beyond)
        self.require(pyo.quicksum(differences) >= 1)

    def _add_scale(self) -> None:
        model, problem = self.model, self.problem
        low, high = self.ranges.intercept
        if problem.scale is None:
            model.slope = pyo.Var(bounds=SLOPE_RANGE, initialize=1)
            model.offset = pyo.Var(bounds=(low * SLOPE_RANGE[1], high * SLOPE_RANGE[1]), initialize=0)
            self.offset = model.offset
        else:
            model.intercept = pyo.Var(domain=pyo.Integers, bounds=(low, high))
            self.starting(model.intercept, problem.whole_intercept)
            self.offset = (model.intercept + problem.intercept_shift) / problem.scale

    def _add_term(self, term: int, domain: tuple[int, ...]) -> Any:
        """Ties the used-flag to the points both ways, and returns the term's coefficient."""
        points = self.starting(self.points[term], lambda card: card.points[term])
        used = self.starting(self.used[term], lambda card: card.points[term] != 0)
        points.bounds = (min(domain, default=0), max(domain, default=0))
        stretches = [[value] for value in domain if value]
        if self.problem.scale is not None:
            stretches = []
            for value in filter(None, sorted(domain)):
                if stretches and stretches[-1][-1] == value - 1:
                    stretches[-1].append(value)
                else:
                    stretches.append([value])

        def inside(stretch: list[int]) -> Any:
            return self.flag(lambda card: card.points[term] in stretch)

        flags = [inside(stretch) for stretch in stretches]
        self.require(used == pyo.quicksum(flags))
        self.require(points >= weighted([stretch[0] for stretch in stretches], flags))
        self.require(points <= weighted([stretch[-1] for stretch in stretches], flags))
        if 0 not in domain:
            self.require(used == 1)
        if self.problem.scale is not None:
            return points / self.problem.scale
        # The slope goes whole to the chosen value, which makes slope x points linear.
        shares = [self.real(0, SLOPE_RANGE[1]) for _ in range(len(flags) + 1)]
        for share, flag in zip(shares, [*flags, 1 - used], strict=True):
            self.require(share <= SLOPE_RANGE[1] * flag)
        self.require(pyo.quicksum(shares) == self.model.slope)
        coefficient = self.real(
            *(SLOPE_RANGE[1] * pick(0, end) for pick, end in zip((min, max), points.bounds, strict=True))
        )
        self.require(coefficient == weighted([stretch[0] for stretch in stretches], shares[:-1]))
        return coefficient

    def feature_used(self, feature: int) -> Any:
        """The flag is made when it is first asked for."""
        name, terms = self.problem.blocks[feature].feature, self.problem.blocks[feature].terms
        if name not in self.model.feature_used:
            flag = self.starting(self.model.feature_used[name], lambda card: any(card.points[term] for term in terms))
            self.require(flag <= pyo.quicksum(self.used[term] for term in terms))
            for term in terms:
                self.require(flag >= self.used[term])
        return self.model.feature_used[name]

    def part(self, part: CardPart, index: int) -> Any:
        return (
            self.feature_used(index) if part == "features" else (self.points if part == "points" else self.used)[index]
        )

    def _add_row(self, row: LinearRow) -> None:
        total = weighted(row.points.values(), (self.points[term] for term in row.points))
        total += weighted(row.used.values(), (self.used[term] for term in row.used))
        total += weighted(row.features.values(), map(self.feature_used, row.features))
        self.require(total <= row.limit, row.origin)

    def _add_turn(self, turn: Turn) -> None:
        """A flag for each step says that the turn is behind it."""

        def has_risen(count: int) -> Any:
            steps = turn.steps[:count]
            return self.flag(lambda card: any(sum(x * card.points[t] for t, x in step.items()) > 0 for step in steps))

        flags = [has_risen(count + 1) for count in range(len(turn.steps))]
        for earlier, later in pairwise(flags):
            self.require(earlier <= later, turn.origin)
        for step, is_rising in zip(turn.steps, flags, strict=True):
            rise = weighted(step.values(), (self.points[term] for term in step))
            reach = sum(max(map(abs, self.points[term].bounds)) for term in step)
            self.require(rise <= reach * is_rising, turn.origin)
            self.require(rise >= -reach * (1 - is_rising), turn.origin)

    def _add_score_bound(self, bound: ScoreBound) -> None:
        scale, worst = self.problem.scale, [self.real() for _ in bound.blocks]
        for least, cases in zip(worst, bound.blocks, strict=True):
            for case in cases:
                self.require(
                    least <= weighted(bound.side * case, self.points if scale else self.coefficients),
                    bound.origin,
                )
        if scale is None:
            base, limit = self.offset, bound.side * bound.logit + LOGIT_CLEARANCE
        else:
            base, limit = (
                self.model.intercept,
                bound.side * (scale * bound.logit - self.problem.intercept_shift) + bound.margin,
            )
            limit = math.ceil(limit) if all((cases == np.round(cases)).all() for cases in bound.blocks) else limit
        self.require(pyo.quicksum(worst) + bound.side * base >= limit, bound.origin)
