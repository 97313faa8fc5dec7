"""A model bound to its data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from riskdsl._bind.card import LoweredCard, build_problem
from riskdsl._bind.gam import build_plan
from riskdsl._bind.training import Prepared, bind, bind_without_data
from riskdsl._data.table import Table
from riskdsl._diagnostics import Findings
from riskdsl._fitting.published import Published, as_published
from riskdsl._ir.arrays import Ints
from riskdsl._ir.model import Column
from riskdsl._ir.plan import Plan
from riskdsl._ir.spec import Spec


@dataclass(frozen=True, eq=False)
class Compiled:
    prepared: Prepared
    lowered: LoweredCard | Plan | Published

    @staticmethod
    def of(spec: Spec, table: Table, findings: Findings, known: Mapping[str, Column] | None = None) -> "Compiled":
        prepared = bind(spec, table, findings, known)
        if spec.is_published:
            return Compiled(prepared, as_published(prepared))
        return Compiled(prepared, (build_problem if spec.kind.is_card else build_plan)(prepared, findings))

    @staticmethod
    def without_data(spec: Spec, findings: Findings) -> "Compiled":
        prepared = bind_without_data(spec, findings)
        return Compiled(prepared, as_published(prepared))

    @staticmethod
    def again(spec: Spec, table: Table, columns: Mapping[str, Column], cluster: Ints | None) -> "Compiled":
        """On a part or a resample of the training rows. `cluster` is by row, and may be one that no statement names."""
        compiled = Compiled.of(spec, table, Findings(), columns)
        if cluster is None:
            return compiled
        evidence, numbered = (
            compiled.prepared.evidence,
            np.unique(cluster[compiled.prepared.picked], return_inverse=True)[1],
        )
        evidence = replace(evidence, outcomes=replace(evidence.outcomes, cluster=numbered))
        return replace(compiled, prepared=replace(compiled.prepared, evidence=evidence))
