"""Outcomes and weights that a host passes beside its data, in place of the `predict` and `weight` statements."""

from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from riskdsl._api.sources import Source
from riskdsl._bind.outcomes.yes_no import is_two_valued, likely_condition
from riskdsl._bind.resolve import Resolver
from riskdsl._checker import check_model
from riskdsl._data.read import read_table
from riskdsl._data.table import Table
from riskdsl._diagnostics import LINE_BREAK, Findings, mistake
from riskdsl._ir.arrays import Array, Floats
from riskdsl._ir.expr import Expr, column, constant, spell
from riskdsl._ir.model import Model
from riskdsl._ir.spec import Located, ReadOptions, Spec
from riskdsl._syntax.parser import parse_model

_OUTCOME, _WEIGHT = "__outcome__", "__weight__"


@dataclass(frozen=True, eq=False)
class Given:
    """A model and a table with those values as columns. `event` is the class that counts as yes."""

    source: Source
    table: Table
    event: Any
    stated: Spec
    condition: Expr | None  # the outcome by its own name, for a model that states none

    @staticmethod
    def of(source: Source, data: object, outcome: Any, weight: Any) -> "Given":
        findings = Findings()
        spec = check_model(source.text, Findings(), needs_outcome=False)
        table, lines = source.table(spec, data, findings), LINE_BREAK.split(source.text)
        added, left_out, event, condition = {}, [], None, None
        if outcome is not None:
            for node in parse_model(source.text, findings).parts:
                if node.kind == "predict" or (spec.outcome_label and node.span == spec.outcome_label.span):
                    lines[node.span.line - 1 : node.span.end_line] = [""] * (node.span.end_line - node.span.line + 1)
            # Under `features all`, the column that a replaced `predict` names is still no feature.
            left_out = [table.find(name) for name in spec.outcome.expr.columns()] if spec.outcome else []
            added[_OUTCOME], event = _as_numbers(np.asarray(outcome), spec)
            names = (getattr(outcome, "name", None), "y", "outcome", _OUTCOME)
            condition = column(next(name for name in names if name and isinstance(name, str) and not table.find(name)))
            if isinstance(event, str) or event not in (None, 1) or (event == 1 and not np.isin(outcome, (0, 1)).all()):
                condition = Expr("==", (condition, constant(event if isinstance(event, str) else float(event))))
            grades = f": ordered({', '.join(map(spell, spec.grades.values))})" if spec.grades else ""
            lines.append(f"predict {_OUTCOME}{grades}")
        if weight is not None:
            added[_WEIGHT] = weight
            lines.append(f"weight {_WEIGHT}")
        extra = read_table(added, spec.read_options)
        if extra.size != table.size:
            raise mistake("ragged-row", f"the data has {table.size:,} rows, and the values beside it {extra.size:,}")
        columns = {name: cells for name, cells in table.columns.items() if name not in left_out} | extra.columns
        return Given(replace(source, text="\n".join(lines)), replace(table, columns=columns), event, spec, condition)

    def restored(self, model: Model) -> Model:
        """A saved fit then names its outcome, and can be evaluated on the model's own table."""
        source, name = self.stated.source, self.stated.outcome_name
        if not self.stated.outcome:
            source, name = f"{source}\npredict {self.condition}", str(self.condition)
        return msgspec.structs.replace(model, source=source, outcome=model.outcome.named(name))


def _as_numbers(outcome: Array, spec: Spec) -> tuple[Array, Any]:
    is_amount = spec.stated_family and not spec.stated_family.gives_risk
    if spec.grades or is_amount or len(set(outcome.tolist())) != 2:
        return outcome, None
    classes, firsts = np.unique(outcome, return_index=True)
    if spec.outcome and spec.outcome.expr.op != "column" and classes.dtype != np.bool_:
        event = classes[_stated_class(spec, spec.outcome, classes)]
    else:
        event = classes[int(_as_init_would(outcome)[firsts].argmax())]
    return (outcome == event).astype(np.float64), event


def _as_init_would(outcome: Array) -> Floats:
    """1 for the class that `init` takes for the event."""
    resolver = Resolver(Spec("", {}), read_table({_OUTCOME: outcome}, ReadOptions()), Findings())
    values = resolver.rows.values(expr := resolver.resolve(column(_OUTCOME)))
    if values.levels is not None or not is_two_valued(values.numbers):
        values = resolver.rows.values(likely_condition(expr, values))
    return np.nan_to_num(values.numbers, nan=0.5)


def _stated_class(spec: Spec, stated: Located, classes: Array) -> int:
    """Which of the two classes the source's `predict` condition is true of."""
    condition, truths = stated.expr, []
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
    raise mistake("outcome", message, stated.span, "pass them as booleans")
