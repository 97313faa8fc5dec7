"""`impute`: the training rows with their gaps filled in several ways. A complete row stays one row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from riskdsl._bind.chained_equations import Variable, draws
from riskdsl._bind.features import Learned
from riskdsl._bind.resolve import Resolver
from riskdsl._blas import one_blas_thread
from riskdsl._constraints.context import Evidence
from riskdsl._ir.arrays import Floats, Ints, Mask
from riskdsl._ir.expr import column
from riskdsl._ir.lines import stated_lines
from riskdsl._ir.outcome_kind import Outcome
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.spec import Spec
from riskdsl._scoring.evaluate import Rows, TableRows

# Rarer levels than so many are too thin to regress on. They can still be drawn.
_MOST_LEVELS = 20


@dataclass(frozen=True, eq=False)
class Copies:
    rows: TableRows
    person: Ints  # by row, its place among the training rows
    gaps: dict[str, Mask]  # by imputed column, among the training rows

    def with_outcomes(self, outcomes: Outcomes) -> Evidence:
        """A person's copies share one weight, and are one cluster, which no holdout parts."""
        share, copied = 1 / np.bincount(self.person)[self.person], outcomes.take(self.person)
        cluster = self.person if copied.cluster is None else copied.cluster
        return Evidence(self.rows, replace(copied, weight=share * copied.weight, share=share, cluster=cluster))


def _left_alone(learned: Sequence[Learned], spec: Spec) -> set[str]:
    """The columns whose missing value the model speaks of: by a `fill`, a test or its points."""
    features = [part.feature for part in learned]
    spoken_of = [part for feature in features for part in feature.expr.walk() if part.op in ("fill", "missing")]
    spoken_of += [feature.expr for feature in features if feature.is_missing in stated_lines(spec.constraints, feature)]
    return {name for expr in spoken_of for name in expr.columns()}


def _variables(name: str, learned: Sequence[Learned], rows: Rows, is_imputed: bool) -> Iterator[Variable]:
    """The column, and then what marks its codes and any gaps that stay."""
    features, values = [part.feature for part in learned], rows.values(column(name))
    coded = (part for feature in features for part in feature.expr.walk() if part.op == "unless")
    codes = [code.value for part in coded if part.bare == column(name) for code in part.args[1:]]
    is_known = ~values.missing & ~np.isin(values.numbers, codes)
    x = np.where(is_known, values.numbers, 0)[:, None]
    if values.levels is not None or any(part.kind == "categories" and part.raw == column(name) for part in features):
        place = np.nan_to_num(values.position(tuple(values.distinct()))).astype(np.int64)
        x = 1.0 * (place[:, None] == np.argsort(-np.bincount(place, is_known), kind="stable")[:_MOST_LEVELS])
    if is_known.any():
        yield (variable := Variable(x, is_known, values.missing & is_imputed))
        if (stays := ~is_known & ~variable.is_gap).any():
            yield _complete(stays.astype(np.float64))


def _complete(values: Floats) -> Variable:
    return Variable(values[:, None], np.ones(len(values), np.bool_), np.zeros(len(values), np.bool_))


def imputed(
    resolver: Resolver, picked: Ints, evidence: Evidence, learned: Sequence[Learned], outcome: Outcome
) -> Copies | None:
    """`None` if nothing is to be drawn."""
    spec = resolver.spec
    if not spec.impute:
        return None
    alone, names = (
        _left_alone(learned, spec),
        sorted({name for part in learned for name in part.feature.expr.columns()}),
    )
    named = [(name, found) for name in names for found in _variables(name, learned, evidence.rows, name not in alone)]
    if not (gaps := {name: variable.is_gap for name, variable in named if variable.is_gap.any()}):
        return None
    variables = [*(variable for _, variable in named), *map(_complete, outcome.as_predictors(evidence.outcomes))]
    # In an order of their own, so that the file's changes no draw.
    order = np.lexsort(
        [evidence.counts, *(key for part in variables for key in (part.is_gap, *(part.x * part.is_known[:, None]).T))]
    )
    variables = [Variable(part.x[order], part.is_known[order], part.is_gap[order]) for part in variables]
    is_incomplete = np.any(list(gaps.values()), axis=0)
    complete, incomplete = np.flatnonzero(~is_incomplete), np.flatnonzero(is_incomplete)
    sources = {name: [complete] for name in gaps}
    with one_blas_thread():
        for donors in draws(variables, evidence.counts[order], spec.impute.copies, spec.seed):
            for place, rows in donors.items():
                source = np.arange(len(order))
                source[order[variables[place].is_gap]] = order[rows]
                sources[named[place][0]].append(source[incomplete])
    person = np.append(complete, np.tile(incomplete, spec.impute.copies))
    whole, table = resolver.table, resolver.table.take(picked[person])
    drawn = {
        whole.find(name) or name: whole.cells(name).take(picked[np.concatenate(parts)])
        for name, parts in sources.items()
    }
    return Copies(TableRows(replace(table, columns=table.columns | drawn), resolver.columns), person, gaps)
