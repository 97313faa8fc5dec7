"""What each cut of the score would do, and who changes sides between two decisions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from riskdsl._analysis import metrics
from riskdsl._analysis.metrics import Scored
from riskdsl._ir.arrays import Floats, Mask
from riskdsl._ir.model import Model
from riskdsl._ir.outcomes import Outcomes, Ranked
from riskdsl._scoring import predict

# Up to this many scores, each is a cut. More are cut into twentieths.
_MOST_SCORES = 40
_PARTS = 20


def _cuts(model: Model, rows: Ranked) -> list[float]:
    """Rising, each with rows on both sides. The model's own stand for any other that parts the same rows."""
    parts = rows.level if rows.level[-1] < _MOST_SCORES else rows.quantiles(_PARTS)
    firsts = rows.score[1:][np.diff(parts) > 0].tolist()
    own = [each for each in (*(band.cut for band in model.bands), model.reported_cut) if each is not None]
    by_rows_below = {int(np.searchsorted(rows.score, cut)): cut for cut in (*firsts, *own)}
    return [cut for below, cut in sorted(by_rows_below.items()) if 0 < below < len(rows.score)]


def _least_over_greatest(shares: list[float]) -> float | None:
    return min(shares) / max(shares) if len(shares) > 1 and max(shares) > 0 else None


def _positive_rates(cuts: list[float], score: Floats, weight: Floats) -> list[float]:
    from_each = np.bincount(np.searchsorted(cuts, score, "right"), weight, len(cuts) + 1)[::-1].cumsum()[::-1]
    return list((from_each[1:] / from_each[0]).tolist())


def cutoffs(model: Model, score: Floats, outcomes: Outcomes, groups: Mapping[str, Mask]) -> list[dict[str, Any]]:
    if model.cut is None:
        return []
    scored, table = Scored.of(model, score, outcomes), []
    cuts = _cuts(model, scored.rows)
    by_group = {name: _positive_rates(cuts, score[rows], outcomes.weight[rows]) for name, rows in groups.items()}
    for place, cut in enumerate(cuts):
        rates = metrics.decision_rates(scored, scored.rows.score >= cut)
        row: dict[str, Any] = {
            "risk": float(predict.expected(model, np.array(cut))) if model.gives_risk else None,
            "score": model.displayed(cut) if model.kind.is_card else None,
            "is_decision": cut == model.reported_cut,
            "positive_rate": rates["positive_rate"],
            "event_rate_positive": rates["ppv"],
            "event_rate_negative": None if rates["npv"] is None else 1 - rates["npv"],
            "tpr": rates["tpr"],
            "fpr": rates["fpr"],
        }
        if shares := {name: each[place] for name, each in by_group.items()}:
            row |= {
                "groups": shares,
                "ratio": _least_over_greatest(list(shares.values())),
                "negative_ratio": _least_over_greatest([1 - each for each in shares.values()]),
            }
        table.append(row)
    return table


def matching_cut(score: Floats, weight: Floats, yes: Mask) -> float:
    """The score from which on about as much weight lies as says yes. Of two that are as near, the higher."""
    distinct, level = np.unique(-score, return_inverse=True)
    return float(-distinct[np.abs(np.bincount(level, weight).cumsum() - weight @ yes).argmin()])


def swap_sets(model: Model, score: Floats, outcomes: Outcomes, other_yes: Mask) -> dict[str, Any]:
    assert model.cut is not None
    names, side = ("neither", "only_other", "only_model", "both"), 2 * (score >= model.cut) + other_yes
    counts, rates = np.bincount(side, outcomes.weight, 4), metrics.event_rates(model, outcomes, score, side, 4)
    return {
        name: {"count": float(count), "share": float(count / counts.sum()), "event_rate": rate}
        for name, count, rate in zip(names, counts, rates, strict=True)
    }
