"""How far new rows lie from the training rows. It needs no outcome."""

import numpy as np

from riskdsl._analysis.card_table import Variable, variable
from riskdsl._analysis.profiles import filled_weight
from riskdsl._bind import sample
from riskdsl._bind.resolve import Resolver
from riskdsl._checker import check_expression, check_model
from riskdsl._data.table import Table
from riskdsl._diagnostics import Findings, mistake
from riskdsl._ir.arrays import Floats
from riskdsl._ir.model import MISSING_SLOT, Model, Profile
from riskdsl._scoring import predict
from riskdsl._scoring.evaluate import TableRows
from riskdsl.results import Drift, FeatureDrift, LineDrift

# An empty bin counts as this share, or the index would be infinite.
_LEAST_SHARE = 1e-4
# By custom.
SOME_SHIFT, LARGE_SHIFT = 0.1, 0.25


def _stability_index(before: Floats, now: Floats) -> float:
    expected, actual = (np.maximum(counts / counts.sum(), _LEAST_SHARE) for counts in (before, now))
    return float((actual - expected) @ np.log(actual / expected))


def _weights(model: Model, table: Table, where: str | None) -> Floats:
    """0 for a row that does not count. A table without the model's weight has equal rows."""
    spec = check_model(model.source, Findings(), model.overrides)
    resolver, keep = Resolver(spec, table, Findings(), model.columns), np.ones(table.size, dtype=np.bool_)
    if where is not None:
        keep = resolver.rows.values(resolver.condition(check_expression(where, spec))).true
    if spec.weight and all(map(table.find, spec.weight.expr.columns())):
        return np.where(keep, sample.weights(resolver, spec.weight.expr, keep), 0.0)
    return keep.astype(np.float64)


def drift(model: Model, table: Table, where: str | None) -> Drift:
    scores = model.training.score_profile
    if scores is None:
        message = "this fitted model holds no record of its training rows to compare with"
        raise mistake("incomplete", message, hint="fit it again, with data")
    rows = TableRows(table, model.columns)
    rows.require(model.needed_columns)
    weight = _weights(model, table, where)
    if not weight.any():
        raise mistake(
            "no-rows", f"no row of {table.label} meets `{where}`" if table.size else f"{table.label} has no rows"
        )
    features = {}
    for profile in model.training.profiles:
        feature = model.feature(profile.axis.feature)
        now = np.bincount(predict.locate(profile.axis, feature, rows)[0], weight, profile.axis.size).astype(np.float64)
        features[feature.name] = _of_feature(profile, now, filled_weight(feature, rows, weight))
        if model.kind.is_card and feature.kind != "number":
            features[feature.name]["lines"] = _of_lines(variable(model, feature), profile, now)
    slot, scored = np.searchsorted(scores.axis.edges, predict.scores(model, rows), "right"), ~rows.where(model.unscored)
    now = np.bincount(slot, weight * scored, scores.axis.size).astype(np.float64)
    psi = _stability_index(np.array(scores.weight), now)
    return {"data": table.label, "rows": int(np.count_nonzero(weight)), "psi": psi, "features": features}


def _of_feature(in_training: Profile, now: Floats, filled: float) -> FeatureDrift:
    before = np.array(in_training.weight)
    is_unseen = before == 0
    is_unseen[MISSING_SLOT] = False
    return {
        "psi": _stability_index(before, now),
        "missing": float((now[MISSING_SLOT] + filled) / now.sum()),
        "training_missing": float((before[MISSING_SLOT] + in_training.filled) / before.sum()),
        "unseen": float(now[is_unseen].sum() / now.sum()),
    }


def _of_lines(found: Variable, in_training: Profile, now: Floats) -> list[LineDrift]:
    shares = zip(found.lines, np.array(in_training.weight) / sum(in_training.weight), now / now.sum(), strict=False)
    return [
        LineDrift(
            label=line.label,
            points=line.points,
            training_share=float(before),
            share=float(after),
            moved=float((after - before) * line.points) + 0.0,
        )
        for line, before, after in shares
        if before or after
    ]
