"""Outcomes and weights that a host passes beside its data, in place of the `predict` and `weight` statements."""

from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from riskdsl._api.sources import Source
from riskdsl._bind.resolve import Resolver
from riskdsl._bind.sample import wants_two_values
from riskdsl._checker import check_model
from riskdsl._data.read import read_table
from riskdsl._data.table import Table
from riskdsl._diagnostics import LINE_BREAK, Findings, mistake
from riskdsl._ir.arrays import Array
from riskdsl._ir.expr import spell
from riskdsl._ir.model import Model
from riskdsl._ir.spec import Spec
from riskdsl._syntax.parser import parse_model

_OUTCOME, _WEIGHT = "__outcome__", "__weight__"


@dataclass(frozen=True, eq=False)
class Given:
    """A model and a table with those values as columns. `event` is the class that counts as yes."""

    source: Source
    table: Table
    event: Any
    stated: Spec

    @staticmethod
    def of(source: Source, data: object, outcome: Any, weight: Any) -> "Given":
        findings = Findings()
        spec = check_model(source.text, Findings(), needs_outcome=False)
        table, lines = source.table(spec, data, findings), LINE_BREAK.split(source.text)
        added, left_out, event = {}, [], None
        if outcome is not None:
            for node in parse_model(source.text, findings).parts:
                if node.kind == "predict" or (spec.outcome_label and node.span == spec.outcome_label.span):
                    lines[node.span.line - 1 : node.span.end_line] = [""] * (node.span.end_line - node.span.line + 1)
            # Under `features all`, the column that a replaced `predict` names is still no feature.
            left_out = [table.find(name) for name in spec.outcome.expr.columns()] if spec.outcome else []
            added[_OUTCOME], event = _as_numbers(np.asarray(outcome), spec)
            grades = f": ordered({', '.join(map(spell, spec.grades.values))})" if spec.grades else ""
            lines.append(f"predict {_OUTCOME}{grades}")
        if weight is not None:
            added[_WEIGHT] = weight
            lines.append(f"weight {_WEIGHT}")
        extra = read_table(added, spec.read_options)
        if extra.size != table.size:
            raise mistake("ragged-row", f"the data has {table.size:,} rows, and the values beside it {extra.size:,}")
        columns = {name: cells for name, cells in table.columns.items() if name not in left_out} | extra.columns
        return Given(replace(source, text="\n".join(lines)), replace(table, columns=columns), event, spec)

    def restored(self, model: Model) -> Model:
        """A saved fit then names its outcome, and can be evaluated on the model's own table."""
        if not self.stated.outcome:
            return model
        return msgspec.structs.replace(model, source=self.stated.source, outcome=self.stated.outcome_name)


def _as_numbers(outcome: Array, spec: Spec) -> tuple[Array, Any]:
    if spec.grades or wants_two_values(spec) is False or len(set(outcome.tolist())) != 2:
        return outcome, None
    classes = np.unique(outcome)
    event = classes[_yes_class(spec, classes)]
    return (outcome == event).astype(np.float64), event


def _yes_class(spec: Spec, classes: Array) -> int:
    """Which of the two classes the source's `predict` condition is true of, or else the second."""
    if not spec.outcome or spec.outcome.expr.op == "column" or classes.dtype == np.bool_:
        return 1
    condition, truths = spec.outcome.expr, []
    with Findings().catching():
        table = read_table(dict.fromkeys(condition.columns(), classes), spec.read_options)
        resolver = Resolver(spec, table, Findings())
        truths = resolver.rows.values(resolver.condition(condition)).numbers.tolist()
    # Zeros and ones may be the column itself, or the condition already worked out.
    may_be_truths = set(classes.tolist()) == {0, 1}
    if truths == [1, 0] and not may_be_truths:
        return 0
    if truths == [0, 1] or (may_be_truths and truths != [1, 0]):
        return 1
    message = f"`{condition}` leaves it open which of the classes, {classes[0]} and {classes[1]}, is yes"
    raise mistake("outcome", message, spec.outcome.span, "pass them as booleans")
