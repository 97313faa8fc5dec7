"""What each cut of the score would do, and who changes sides between two decisions."""

from collections.abc import Mapping

import numpy as np

from riskdsl._analysis import metrics
from riskdsl._analysis.metrics import Scored
from riskdsl._ir.arrays import Floats, Mask
from riskdsl._ir.model import Model
from riskdsl._ir.outcomes import Outcomes, Ranked
from riskdsl._scoring import predict
from riskdsl.results._evaluation import Cutoff, Swaps, SwapSet

# Up to this many scores, each is a cut. More are cut into twentieths.
_MOST_SCORES = 40
_PARTS = 20


def _cuts(model: Model, rows: Ranked) -> list[float]:
    """Rising, each with rows on both sides. The model's own stand for any other that parts the same rows."""
    parts = rows.level if rows.level[-1] < _MOST_SCORES else rows.quantiles(_PARTS)
    firsts = rows.score[1:][np.diff(parts) > 0].tolist()
    own = [cut for cut in (*(band.cut for band in model.bands), model.reported_cut) if cut is not None]
    by_rows_below = {int(np.searchsorted(rows.score, cut)): cut for cut in (*firsts, *own)}
    return [cut for below, cut in sorted(by_rows_below.items()) if 0 < below < len(rows.score)]


def _least_over_greatest(shares: list[float]) -> float | None:
    return min(shares) / max(shares) if len(shares) > 1 and max(shares) > 0 else None


def _positive_rates(cuts: list[float], score: Floats, weight: Floats) -> list[float]:
    from_each = np.bincount(np.searchsorted(cuts, score, "right"), weight, len(cuts) + 1)[::-1].cumsum()[::-1]
    return list((from_each[1:] / from_each[0]).tolist())


def cutoffs(model: Model, score: Floats, outcomes: Outcomes, groups: Mapping[str, Mask]) -> list[Cutoff]:
    if model.cut is None:
        return []
    scored, table = Scored.of(model, score, outcomes), []
    cuts = _cuts(model, scored.rows)
    by_group = {name: _positive_rates(cuts, score[rows], outcomes.weight[rows]) for name, rows in groups.items()}
    for place, cut in enumerate(cuts):
        rates = metrics.decision_rates(scored, scored.rows.score >= cut)
        row: Cutoff = {
            "risk": float(predict.expected(model, np.array(cut))) if model.gives_risk else None,
            "score": model.card_scale.shown(cut) if model.kind.is_card else None,
            "is_decision": cut == model.reported_cut,
            "positive_rate": rates["positive_rate"] or 0.0,
            "event_rate_positive": rates["ppv"],
            "event_rate_negative": None if rates["npv"] is None else 1 - rates["npv"],
            "tpr": rates["tpr"],
            "fpr": rates["fpr"],
        }
        if shares := {name: of_group[place] for name, of_group in by_group.items()}:
            row["groups"], row["ratio"] = shares, _least_over_greatest(list(shares.values()))
            row["negative_ratio"] = _least_over_greatest([1 - share for share in shares.values()])
        for band in model.bands:
            if band.cut is not None and np.ptp(np.searchsorted(scored.rows.score, [cut, band.cut])) == 0:
                row["band"] = band.name
        table.append(row)
    return table


def matching_cut(score: Floats, weight: Floats, yes: Mask) -> float:
    """The score from which on about as much weight lies as says yes. Of two that are as near, the higher."""
    distinct, level = np.unique(-score, return_inverse=True)
    return float(-distinct[np.abs(np.bincount(level, weight).cumsum() - weight @ yes).argmin()])


def swap_sets(model: Model, score: Floats, outcomes: Outcomes, other_yes: Mask) -> Swaps:
    assert model.cut is not None
    side = 2 * (score >= model.cut) + other_yes
    counts, rates = np.bincount(side, outcomes.weight, 4), metrics.event_rates(model, outcomes, score, side, 4)
    neither, only_other, only_model, both = (
        SwapSet(count=float(count), share=float(count / counts.sum()), event_rate=rate)
        for count, rate in zip(counts, rates, strict=True)
    )
    return {"neither": neither, "only_other": only_other, "only_model": only_model, "both": both}
