"""Puts a tool's rows into a Pyomo model."""

from collections.abc import Callable, Sequence
from typing import Any

import pyomo.core as pyo
from pyomo.core.expr import replace_expressions

from riskdsl._ir.problem import CardPart, ToolRow


def grafted(
    rows: Sequence[ToolRow], model: Any, part_of: Callable[[CardPart, int], Any]
) -> tuple[list[Any], dict[int, Any]]:
    """Each row's body in this model, and the copies that it gets of the tool's own variables, by their ids.

    `part_of` gives the variable or the number that a part of the card is there.
    """
    model.own, copies = pyo.VarList(), {}
    for key, variable in {id(variable): variable for row in rows for variable in row.own}.items():
        copies[key] = model.own.add()
        copies[key].domain, copies[key].bounds = variable.domain, variable.bounds
    parts = {id(variable): part_of(part, index) for row in rows for variable, part, index in row.stand_ins}
    return [replace_expressions(row.body, copies | parts) for row in rows], copies
