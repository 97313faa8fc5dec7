"""A model bound to its data, and what a fit of it is asked for and gives."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from riskdsl._bind.card import LoweredCard, build_problem
from riskdsl._bind.gam import build_plan
from riskdsl._bind.training import Prepared, bind, bind_without_data
from riskdsl._data.table import Table
from riskdsl._diagnostics import Findings, mistake
from riskdsl._fitting.published import Published, as_published
from riskdsl._ir.arrays import Ints
from riskdsl._ir.model import Column, Model
from riskdsl._ir.plan import Plan
from riskdsl._ir.problem import Known
from riskdsl._ir.spec import Spec
from riskdsl._ir.watch import ProgressCallback

if TYPE_CHECKING:
    from riskdsl._fitting.reference import Reference


@dataclass(frozen=True, eq=False)
class Compiled:
    prepared: Prepared
    lowered: LoweredCard | Plan | Published

    @staticmethod
    def of(spec: Spec, table: Table, findings: Findings, known: Mapping[str, Column] | None = None) -> "Compiled":
        prepared = bind(spec, table, findings, known)
        if spec.risks:
            return Compiled(prepared, as_published(prepared))
        return Compiled(prepared, (build_problem if spec.kind.is_card else build_plan)(prepared, findings))

    @staticmethod
    def without_data(spec: Spec, findings: Findings) -> "Compiled":
        prepared = bind_without_data(spec, findings)
        return Compiled(prepared, as_published(prepared))

    def keeping_together(self, cluster: Ints | None) -> "Compiled":
        """With clusters that no statement names, such as the copies of a row in a resample. One for each table row."""
        if cluster is None:
            return self
        evidence, numbered = self.prepared.evidence, np.unique(cluster[self.prepared.picked], return_inverse=True)[1]
        evidence = replace(evidence, outcomes=replace(evidence.outcomes, cluster=numbered))
        return replace(self, prepared=replace(self.prepared, evidence=evidence))


@dataclass(frozen=True)
class Request:
    """`None` leaves a setting to the model's statements, and then to the default."""

    solver: str | None = None
    time_limit: float | None = None
    threads: int | None = None
    seed: int | None = None
    alternatives: int = 0
    progress: ProgressCallback | None = None
    known: Known = field(default_factory=Known)

    def __post_init__(self) -> None:
        for name, low, high in (
            ("time_limit", 0, math.inf),
            ("threads", 1, 1024),
            ("seed", 0, 2**31 - 2),
            ("alternatives", 0, 1000),
        ):
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise mistake("bad-value", f"`{name}` must lie between {low} and {high}, and is {value}")


@dataclass(frozen=True)
class Fitted:
    model: Model
    seconds: float
    alternatives: list[Model] = field(default_factory=list)
    reference: "Reference | None" = None
