"""Cross-validation. Thresholds, fills and levels are learned anew inside each fold."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from riskdsl._analysis import predictions
from riskdsl._analysis.metrics import NAMES
from riskdsl._bind.folds import Folds, groups_of
from riskdsl._bind.training import Prepared
from riskdsl._diagnostics import Findings, mistake
from riskdsl._fitting.request import Request
from riskdsl._ir.arrays import Array, Floats, Mask
from riskdsl._ir.outcomes import Metrics
from riskdsl._ir.spec import Spec
from riskdsl._studies.jobs import Job, Refit, run_all
from riskdsl._studies.pooling import HeldOut
from riskdsl.results import CrossValidation, GroupMetrics, StudiedFit
from riskdsl.results._refits import Means

# More groups than this are people rather than centres, and get no figures of their own.
MOST_CENTRES = 50


def fold_jobs(spec: Spec, prepared: Prepared, folds: Folds, baselines: bool = False) -> list[Job]:
    return [
        Job(
            prepared.outcome.pinned(spec),
            prepared.table,
            prepared.columns,
            prepared.picked[folds.of_row != fold],
            prepared.picked[folds.of_row == fold],
            baselines,
        )
        for fold in range(len(folds.weights))
    ]


def _across(folds: list[Metrics | None], weights: Floats) -> Means:
    """Each fold counts by its size, where it has the metric. No mean is given if one failed, lest that be hidden."""
    means: Metrics = dict.fromkeys(NAMES)
    ranges: dict[str, list[float] | None] = dict.fromkeys(NAMES)
    for name in NAMES if all(folds) else ():
        values = np.array([fold and fold[name] for fold in folds], dtype=np.float64)
        if (has := ~np.isnan(values)).any():
            means[name] = float(np.average(values[has], weights=weights[has]))
            ranges[name] = [float(values[has].min()), float(values[has].max())]
    return {"metrics": means, "ranges": ranges}


def pooled(refits: Sequence[Refit]) -> HeldOut | None:
    """There is none if a fold failed."""
    parts = [refit.held_out for refit in refits if refit.held_out]
    return HeldOut.pooled(parts) if len(parts) == len(refits) else None


def _described(result: StudiedFit, fold: int, folds: Folds) -> StudiedFit:
    sized: StudiedFit = {
        "fold": fold + 1,
        "rows": int((folds.of_row == fold).sum()),
        "weight": float(folds.weights[fold]),
        **result,
    }
    return {**sized, "groups": folds.groups[fold]} if folds.groups else sized


def summarise(refits: Sequence[Refit], folds: Folds) -> CrossValidation:
    results, held_out = [refit.summary for refit in refits], pooled(refits)
    fitted = [fold for fold in results if fold["metrics"]]
    chosen = Counter(term["name"] for fold in fitted for term in fold["terms"])
    used = Counter(name for fold in fitted for name in fold["features"])
    summary: CrossValidation = {
        **_across([fold["metrics"] for fold in results], folds.weights),  # type: ignore[typeddict-item]
        "pooled": held_out.metrics() if held_out else dict.fromkeys(NAMES),
        "failed": len(results) - len(fitted),
        "terms": [{"name": name, "folds": count} for name, count in chosen.most_common()],
        "features": [{"name": name, "folds": count} for name, count in used.most_common()],
        "constraints": [
            {"line": verdicts[0]["line"], "text": verdicts[0]["text"], "on_rows": verdicts[0]["on_rows"],
             "holds_in": sum(one["holds"] for one in verdicts), "shown": [one["shown"] for one in verdicts]}
            for verdicts in zip(*(fold["constraints"] for fold in fitted), strict=True)
        ],
        "folds": [_described(result, fold, folds) for fold, result in enumerate(results)],
    }  # fmt: skip
    if held_out and (
        times := [plan.options["horizon"] for plan in held_out.families if plan and "horizon" in plan.options]
    ):
        summary["horizons"] = [{"time": time, "pooled": held_out.metrics(place)} for place, time in enumerate(times)]
    if all("reference" in fold for fold in results):
        in_all = (name for name in results[0]["reference"] if all(name in fold["reference"] for fold in results))
        losses = {name: [fold["reference"][name] for fold in results] for name in in_all}
        summary["reference"] = {name: float(np.average(loss, weights=folds.weights)) for name, loss in losses.items()}
    if fitted and "baselines" in fitted[0]:
        summary["baselines"] = {
            name: _across([fold.get("baselines", {}).get(name) for fold in results], folds.weights)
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

    def run(self, request: Request) -> GroupMetrics:
        return self.held_out.as_group(self.name)


def by_group(
    prepared: Prepared, refits: Sequence[Refit], members: Mapping[str, Mask], request: Request
) -> list[GroupMetrics]:
    """The out-of-fold figures of some groups of the training rows. There are none if a fold failed."""
    if not members or not (held_out := pooled(refits)):
        return []
    place, groups = np.argsort(held_out.rows), []
    for name, rows in members.items():
        outcomes = prepared.evidence.outcomes.take(rows)
        if outcomes.cluster is not None and not np.ptp(outcomes.cluster):  # its figures speak of this cluster alone
            outcomes = replace(outcomes, cluster=None)
        groups.append(_Group(name, held_out.take(place[rows], outcomes)))
    return run_all(groups, request, None, "groups")


def out_of_fold_csv(prepared: Prepared, refits: Sequence[Refit], keep: Sequence[str]) -> Iterator[bytes]:
    """In the table's order, with what was observed beside `predict`'s columns. A fold that failed has no rows."""
    folds: list[dict[str, Array]] = []
    for fold, held_out in enumerate((refit.held_out for refit in refits), 1):
        if held_out:
            outcomes, table = held_out.outcomes, prepared.table.take(held_out.rows)
            own = {"row": held_out.rows + 1, "fold": np.full(len(outcomes), fold), **prepared.outcome.columns(outcomes)}
            own |= {"weight": outcomes.weight} if prepared.spec.weight else {}
            for name in own.keys() & set(keep):
                raise mistake("bad-value", f"`{name}` cannot be kept, since the output has its own")
            (said,) = predictions.predictions(held_out.models[0], [table], keep, 0, Findings())
            folds.append(own | predictions.decoded(said))
    order = np.argsort(np.concatenate([fold["row"] for fold in folds]))
    columns: predictions.Columns = {}
    for name in folds[0]:
        cells = np.concatenate([fold[name] for fold in folds])[order]
        columns[name] = (
            predictions.Texts(np.arange(len(cells)), pa.array(cells.tolist())) if cells.dtype == object else cells
        )
    return predictions.as_csv([columns])
