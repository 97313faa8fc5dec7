"""Deals the training rows into folds."""

from dataclasses import dataclass

import numpy as np

from riskdsl._bind.outcomes.yes_no import is_two_valued
from riskdsl._bind.resolve import Resolver
from riskdsl._bind.training import Prepared
from riskdsl._data.columns import as_text
from riskdsl._diagnostics import Findings, counted, mistake
from riskdsl._ir.arrays import Floats, Ints
from riskdsl._ir.values import Values

_USUAL_COUNT = 5


@dataclass(frozen=True, eq=False)
class Folds:
    of_row: Ints
    weights: Floats  # by fold, as are the groups
    groups: list[list[str]] | None

    @staticmethod
    def of(prepared: Prepared, count: int | None, group: str | None, seed: int, most: int = _USUAL_COUNT) -> "Folds":
        """Without a `count`, each group gets a fold, up to the `most`."""
        if count is None:
            count = _USUAL_COUNT if group is None else min(max(len(groups_of(prepared, group).distinct()), 2), most)
        of_row, names = assign_folds(prepared, count, group, seed), None
        if group is not None:
            values = groups_of(prepared, group)
            found = (np.unique(values.numbers[of_row == fold]) for fold in range(count))
            names = [[str(values.scalar(number)) for number in numbers] for numbers in found]
        return Folds(of_row, np.bincount(of_row, prepared.evidence.weight).astype(np.float64), names)


def groups_of(prepared: Prepared, group: str) -> Values:
    values = (
        Resolver(prepared.spec, prepared.table, Findings(), {group: as_text(prepared.table, group)})
        .rows.column(group)
        .take(prepared.picked)
    )
    if values.missing.any():
        place = prepared.table.place(int(prepared.picked[values.missing.argmax()]))
        raise mistake("bad-cell", f"`{group}` is missing in {place}, which then belongs to no fold")
    return values


def assign_folds(prepared: Prepared, count: int, group: str | None, seed: int) -> Ints:
    """Each training row's fold. Outcomes are spread evenly, and a group's or a cluster's rows stay together."""
    y, random = prepared.evidence.outcomes.severity, np.random.default_rng(seed)
    cluster = prepared.evidence.outcomes.cluster
    is_grouped = group is not None or cluster is not None
    units = np.arange(len(y)) if cluster is None else cluster
    if group is not None:
        units = np.unique(groups_of(prepared, group).numbers, return_inverse=True)[1]
        if cluster is not None and np.unique([cluster, units], axis=1).shape[1] > len(np.unique(cluster)):
            message = f"a `cluster` must stay in one fold, and some have rows with different values of `{group}`"
            raise mistake("conflicting-settings", message)
    sizes = np.bincount(units)
    if not 2 <= count <= len(sizes):
        raise mistake(
            "bad-value",
            f"{counted(len(sizes), 'group' if is_grouped else 'row')} cannot make {counted(count, 'fold')}",
        )
    shuffled = random.permutation(len(sizes))
    if not is_grouped:
        fold_of = np.empty(len(y), dtype=np.int64)
        fold_of[shuffled[np.argsort(y[shuffled], kind="stable")]] = np.arange(len(y)) % count
        return fold_of
    loads = np.array([np.bincount(units, y), np.bincount(units, 1 - y)] if is_two_valued(y) else [sizes]).T
    loads, filled, fold_of = (
        loads / np.maximum(loads.sum(axis=0), 1),
        np.zeros((count, loads.shape[1])),
        np.empty(len(sizes), dtype=np.int64),
    )
    for unit in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        fold_of[unit] = fold = (filled @ loads[unit] + 1e-9 * filled.sum(axis=1)).argmin()
        filled[fold] += loads[unit]
    return fold_of[units]
