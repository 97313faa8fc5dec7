"""What a tool has added to a Pyomo model, as primitives, and the check of a fitted card against it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import identify_mutable_parameters, identify_variables, replace_expressions
from pyomo.repn import generate_standard_repn

from riskdsl._diagnostics import RiskError, Span, listing, mistake
from riskdsl._ir.model import Model, Verdict
from riskdsl._ir.problem import (
    CardPart,
    InterceptRange,
    LinearRow,
    Primitive,
    Problem,
    SizeLimit,
    ToolConstraint,
    ToolRow,
)
from riskdsl._ir.spec import Spec
from riskdsl._scoring.lifts import unlifted
from riskdsl._solvers.tool_rows import FEASIBILITY, is_within, own_values, parts_read

_NOWHERE = Span(0, 0, 0, 0)
_OF_THE_CARD = "constrain `points`, `used` and `feature_used`"
# Pyomo's other components, such as special ordered sets and disjunctions, would be ignored.
_UNDERSTOOD = (
    pyo.Var,
    pyo.Constraint,
    pyo.Objective,
    pyo.Param,
    pyo.Expression,
    pyo.Set,
    pyo.RangeSet,
    pyo.SetOf,
    pyo.Block,
    pyo.Suffix,
)


def _limits(variable: Any) -> tuple[float | None, float | None]:
    return (variable.value, variable.value) if variable.fixed else variable.bounds


@dataclass(frozen=True)
class Original:
    """The model as it was handed out. It is kept on the model, so that it goes along with a clone."""

    objective: Any
    rows: list[tuple[Any, Any]]
    variables: list[tuple[Any, tuple[float | None, float | None]]]

    @staticmethod
    def of(model: Any) -> "Original":
        variables = [(variable, _limits(variable)) for variable in model.component_data_objects(pyo.Var)]
        return Original(model.objective.expr, [(row, row.expr) for row in model.rows.values()], variables)


def _refused(what: str, hint: str) -> RiskError:
    return mistake("bad-value", f"the Pyomo model {what}", hint=hint)


class Additions:
    def __init__(self, model: Any, problem: Problem, spec: Spec) -> None:
        if not isinstance(getattr(model, "original", None), Original) or list(model.points) != [
            term.name for term in problem.terms
        ]:
            raise _refused("does not come from this program's `to_pyomo`", "pass the model that it gave")
        self._model, self._problem, self._spec = model, problem, spec
        self._refuse_changes()
        self._parts: dict[int, tuple[Any, CardPart, int, int]] = {}  # with the variable's sign
        rising = model.risk_points if problem.is_scorecard else model.points
        for index, term in enumerate(problem.terms):
            self._know(model.points[term.name], "points", index, -1)
            self._know(rising[term.name], "points", index)
            self._know(model.used[term.name], "used", index)
        for index, block in enumerate(problem.blocks):
            self._know(model.feature_used[block.feature], "features", index)
        self._internal = {id(variable) for variable, _ in model.original.variables} - set(self._parts)
        self._twins: dict[int, tuple[Any, Any]] = {}
        self._added = list(self._added_rows())
        origins = {name: ToolConstraint(_NOWHERE, name) for name, *_ in self._added}
        self.primitives = [found for name, *row in self._added for found in self._expanded(origins[name], *row)]

    def _know(self, variable: Any, part: CardPart, index: int, sign: int = 1) -> None:
        self._parts[id(variable)] = variable, part, index, sign

    def _refuse_changes(self) -> None:
        model, original = self._model, self._model.original
        objectives = list(model.component_data_objects(pyo.Objective, active=True))
        if [objective.expr is original.objective and objective.is_minimizing() for objective in objectives] != [True]:
            raise _refused(
                "has another objective", "`fit` minimises the program's own; `from_pyomo` reads any solution"
            )
        if not all(row.active and row.model() is model and row.expr is expr for row, expr in original.rows):
            raise _refused("has lost or changed rows of its own", "change the program's statements instead")
        for component in model.component_objects(active=True):
            if component.ctype not in _UNDERSTOOD:
                raise _refused(f"has `{component.name}`, which is no plain constraint", "write it as constraints")

    def _added_rows(self) -> Iterator[tuple[str, float | None, Any, float | None]]:
        """Constraints, and variables that were fixed or given other bounds."""
        original = {id(row) for row, _ in self._model.original.rows}
        for row in self._model.component_data_objects(pyo.Constraint, active=True):
            if id(row) not in original:
                yield (
                    (row if row.parent_component() is self._model.rows else row.parent_component()).name,
                    row.lb,
                    row.body,
                    row.ub,
                )
        for variable, (low, high) in self._model.original.variables:
            least, most = _limits(variable)
            if (least, most) != (low, high):
                if not (variable.fixed or (is_within(low, least, high) and is_within(low, most, high))):
                    raise _refused(f"has wider bounds on `{variable.name}`", "change the program's statements instead")
                yield variable.name, least, variable, most

    def _twin(self, variable: Any) -> Any:
        """A copy that belongs to no model, so that it can be sent to a solver's process."""
        if id(variable) not in self._twins:
            twin = pyo.Var(domain=variable.domain, bounds=_limits(variable))
            twin.construct()
            self._twins[id(variable)] = variable, twin
        return self._twins[id(variable)][1]

    def _expanded(
        self, origin: ToolConstraint, low: float | None, body: Any, high: float | None
    ) -> Iterator[Primitive]:
        variables = list(identify_variables(body))
        replaced = {id(parameter): parameter.value for parameter in identify_mutable_parameters(body)}
        body = replace_expressions(body, replaced | {id(variable): self._twin(variable) for variable in variables})
        linear = generate_standard_repn(body, quadratic=False)
        factors = dict(zip(map(id, linear.linear_vars), linear.linear_coefs, strict=True))
        ends = [(side, side * (end - linear.constant)) for side, end in ((1, high), (-1, low)) if end is not None]
        known = [self._parts[id(variable)] for variable in variables if id(variable) in self._parts]
        if internal := [variable for variable in variables if id(variable) in self._internal]:
            is_alone = len(variables) == len(factors) == 1 and linear.is_linear()
            if not (is_alone and internal[0] is self._model.component("intercept")):
                raise _refused(
                    f"has `{origin.text}`, which reads `{internal[0].name}`", f"{_OF_THE_CARD}, or `intercept` alone"
                )
            yield self._on_intercept(origin, linear.linear_coefs[0], ends)
        elif linear.is_linear() and len(known) == len(variables):
            for side, limit in ends:
                row = LinearRow(origin, limit)
                for variable, part, index, sign in known:
                    by_index = getattr(row, part)
                    by_index[index] = by_index.get(index, 0.0) + side * sign * factors.get(
                        id(self._twin(variable)), 0.0
                    )
                yield row
                yield from self._size_limit(origin, row)
        else:
            own = tuple(self._twin(variable) for variable in variables if id(variable) not in self._parts)
            turned = {id(self._twin(variable)): -self._twin(variable) for variable, *_, sign in known if sign < 0}
            stand_ins = tuple((self._twin(variable), part, index) for variable, part, index, _ in known)
            yield ToolRow(origin, low, replace_expressions(body, turned), high, stand_ins, own)

    def _on_intercept(self, origin: ToolConstraint, factor: float, ends: list[tuple[int, float]]) -> InterceptRange:
        if not self._problem.has_intercept or (self._spec.rate_limits and not self._spec.moves_intercept):
            raise _refused(f"has `{origin.text}`, but the points set the intercept here", _OF_THE_CARD)
        low, high = self._problem.intercept_range()
        for side, limit in ends:
            if side * factor > 0:
                high = min(high, limit / (side * factor))
            else:
                low = max(low, limit / (side * factor))
        return InterceptRange(origin, math.ceil(low - FEASIBILITY), math.floor(high + FEASIBILITY))

    def _size_limit(self, origin: ToolConstraint, row: LinearRow) -> Iterator[SizeLimit]:
        """A budget allows no more terms or features than its cheapest, and the search's bounds rest on such a count."""
        costs = row.features or row.used
        if row.points or (row.features and row.used) or not costs or min(costs.values()) <= 0 or row.limit < 0:
            return
        blocks = frozenset(row.features or self._problem.feature_of[list(costs)].tolist())
        most, ones = (
            int((np.cumsum(sorted(costs.values())) <= row.limit + FEASIBILITY).sum()),
            dict.fromkeys(costs, 1.0),
        )
        if row.features:
            yield SizeLimit(origin, most, features=ones, unit="feature", blocks=blocks)
        elif len(costs) == sum(len(self._problem.blocks[block].terms) for block in blocks):
            yield SizeLimit(origin, most, used=ones, unit="term", blocks=blocks)

    def verified(self, fitted: Model) -> Model:
        """Puts the card and values for the tool's variables into its model, and evaluates its constraints there."""
        card, problem = unlifted(fitted), self._problem.adding(self.primitives)
        given = {term.name: term.points for term in card.terms}
        points = [given.get(term.name, 0) for term in problem.terms]
        own = own_values(problem.each(ToolRow), parts_read(problem, points)) or {}
        values = [(variable, own[id(twin)]) for variable, twin in self._twins.values() if id(twin) in own]
        values += [
            (variable, sign * problem.value_of(part, index, points))
            for variable, part, index, sign in self._parts.values()
        ]
        if problem.scale:
            values.append((self._model.intercept, round(card.intercept - problem.intercept_shift)))
        for variable, value in values:
            if not variable.fixed:
                variable.set_value(value, skip_validation=True)
        is_held = all(abs(variable.value - value) <= FEASIBILITY for variable, value in values)
        for name, low, body, high in self._added:
            if not (is_held and is_within(low, pyo.value(body, exception=False), high)):
                raise mistake("not-verified", f"the model from {fitted.result.solver} breaks the added `{name}`")
        names = dict.fromkeys(name for name, *_ in self._added)
        verdicts = [Verdict(0, f"added in Python: {listing(names, 6)}", True)] if names else []
        result = msgspec.structs.replace(fitted.result, constraints=(*fitted.result.constraints, *verdicts))
        return msgspec.structs.replace(fitted, result=result)
