"""Cross-validation. Thresholds, fills and levels are learned anew inside each fold."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from riskdsl._analysis import predictions
from riskdsl._analysis.metrics import NAMES
from riskdsl._bind.folds import Folds, groups_of
from riskdsl._bind.training import Prepared
from riskdsl._diagnostics import Findings, mistake
from riskdsl._fitting.compiled import Request
from riskdsl._ir.arrays import Array, Floats, Mask
from riskdsl._ir.outcomes import Metrics
from riskdsl._ir.spec import Spec
from riskdsl._studies.cohort import grade_names
from riskdsl._studies.jobs import Job, run_all, with_horizons
from riskdsl._studies.pooling import HeldOut

# More groups than this are people rather than centres, and get no figures of their own.
MOST_CENTRES = 50


def fold_jobs(spec: Spec, prepared: Prepared, folds: Folds, baselines: bool = False) -> list[Job]:
    return [
        Job(
            with_horizons(spec, prepared),
            prepared.table,
            prepared.columns,
            prepared.picked[folds.of_row != fold],
            prepared.picked[folds.of_row == fold],
            baselines,
        )
        for fold in range(len(folds.weights))
    ]


def _across(folds: list[Metrics | None], weights: Floats) -> dict[str, Any]:
    """Each fold counts by its size, where it has the metric. No mean is given if one failed, lest that be hidden."""
    means: Metrics = dict.fromkeys(NAMES)
    ranges: dict[str, list[float] | None] = dict.fromkeys(NAMES)
    for name in NAMES if all(folds) else ():
        values = np.array([each and each[name] for each in folds], dtype=np.float64)
        if (has := ~np.isnan(values)).any():
            means[name] = float(np.average(values[has], weights=weights[has]))
            ranges[name] = [float(values[has].min()), float(values[has].max())]
    return {"metrics": means, "ranges": ranges}


def _pooled(results: list[dict[str, Any]]) -> dict[str, Any]:
    if not all(each["metrics"] for each in results):
        return {"pooled": dict.fromkeys(NAMES)}
    held_out = HeldOut.pooled([each["held_out"] for each in results])
    found = [held_out.metrics(place) for place in range(len(held_out.families))]
    horizons = [
        {"time": plan.options["horizon"], "pooled": metrics}
        for plan, metrics in zip(held_out.families, found, strict=True)
        if plan and "horizon" in plan.options
    ]
    return {"pooled": found[-1]} | ({"horizons": horizons} if horizons else {})


def _described(result: dict[str, Any], fold: int, folds: Folds) -> dict[str, Any]:
    size = {"rows": int((folds.of_row == fold).sum()), "weight": float(folds.weights[fold])}
    groups = {"groups": folds.groups[fold]} if folds.groups else {}
    return {"fold": fold + 1, **groups, **size} | {key: value for key, value in result.items() if key != "held_out"}


def summarise(results: list[dict[str, Any]], folds: Folds) -> dict[str, Any]:
    fitted = [each for each in results if each["metrics"]]
    chosen = Counter(term["name"] for each in fitted for term in each["terms"])
    summary = {
        **_across([each["metrics"] for each in results], folds.weights),
        **_pooled(results),
        "failed": len(results) - len(fitted),
        "terms": [{"name": name, "folds": count} for name, count in chosen.most_common()],
        "constraints": [
            {"line": each[0]["line"], "text": each[0]["text"], "on_rows": each[0]["on_rows"],
             "holds_in": sum(verdict["holds"] for verdict in each), "shown": [verdict["shown"] for verdict in each]}
            for each in zip(*(fold["constraints"] for fold in fitted), strict=True)
        ],
        "folds": [_described(each, fold, folds) for fold, each in enumerate(results)],
    }  # fmt: skip
    if all("reference" in each for each in results):
        losses = {name: [each["reference"][name] for each in results] for name in results[0]["reference"]}
        summary["reference"] = {name: float(np.average(each, weights=folds.weights)) for name, each in losses.items()}
    if fitted and "baselines" in fitted[0]:
        summary["baselines"] = {
            name: _across([each.get("baselines", {}).get(name) for each in results], folds.weights)
            for name in fitted[0]["baselines"]
        }
    return summary


def centres(prepared: Prepared, group: str) -> dict[str, Mask]:
    """The training rows with each value, or nothing if the values are too many."""
    values = groups_of(prepared, group)
    names = values.distinct()
    place = values.position(tuple(names))
    return {str(name): place == index for index, name in enumerate(names if len(names) <= MOST_CENTRES else ())}


@dataclass(frozen=True, eq=False)
class _Group:
    name: str
    held_out: HeldOut

    def run(self, request: Request) -> dict[str, Any]:
        return self.held_out.as_group(self.name)


def by_group(
    prepared: Prepared, results: list[dict[str, Any]], members: Mapping[str, Mask], request: Request
) -> list[dict[str, Any]]:
    """The out-of-fold figures of some groups of the training rows. There are none if a fold failed."""
    if not members or not all(each["metrics"] for each in results):
        return []
    held_out, groups = HeldOut.pooled([each["held_out"] for each in results]), []
    place = np.argsort(held_out.rows)
    for name, rows in members.items():
        outcomes = prepared.evidence.outcomes.take(rows)
        if outcomes.cluster is not None and not np.ptp(outcomes.cluster):  # its figures speak of this cluster alone
            outcomes = replace(outcomes, cluster=None)
        groups.append(_Group(name, held_out.take(place[rows], outcomes)))
    return run_all(groups, request, None, "groups")


def out_of_fold_csv(prepared: Prepared, results: list[dict[str, Any]], keep: Sequence[str]) -> Iterator[bytes]:
    """In the table's order, with what was observed beside `predict`'s columns. A fold that failed has no rows."""
    folds: list[dict[str, Array]] = []
    for fold, held_out in enumerate((each.get("held_out") for each in results), 1):
        if held_out:
            outcomes, table = held_out.outcomes, prepared.table.take(held_out.rows)
            own = {"row": held_out.rows + 1, "fold": np.full(len(outcomes), fold), "outcome": outcomes.y}
            if outcomes.grade is not None:
                own["outcome"] = np.array(grade_names(prepared.spec), dtype=object)[outcomes.grade]
            stated = (name for name in ("time", "competing", "exposure", "weight") if getattr(prepared.spec, name))
            own |= {name: getattr(outcomes, name).astype(np.float64) for name in stated}
            for name in own.keys() & set(keep):
                raise mistake("bad-value", f"`{name}` cannot be kept, since the output has its own")
            (said,) = predictions.predictions(held_out.models[0], [table], keep, 0, Findings())
            folds.append(own | predictions.decoded(said))
    order = np.argsort(np.concatenate([each["row"] for each in folds]))
    columns: predictions.Columns = {}
    for name in folds[0]:
        cells = np.concatenate([each[name] for each in folds])[order]
        columns[name] = (
            predictions.Texts(np.arange(len(cells)), pa.array(cells.tolist())) if cells.dtype == object else cells
        )
    return predictions.as_csv([columns])
