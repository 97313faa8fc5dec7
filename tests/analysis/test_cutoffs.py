"""KS, Gini, the table of cut-offs and swap sets, against plain calculations. The data are simulated."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score
from sksurv.nonparametric import kaplan_meier_estimator
from support import evaluation_text

import riskdsl

pytestmark = pytest.mark.usefixtures("few_resamples")
FEATURES = "\npredict y\nweight w\nfeature a, b\n"
MODELS = {
    "score": f"risk score s{FEATURES}use at most 3 terms",
    "scorecard": f"risk score s{FEATURES}scale 600 at odds 50, double every 20\nuse at most 3 terms",
    "rule": f"decision rule r{FEATURES}use at most 2 terms",
    "gam": f"gam g{FEATURES}learn least_squares",
}


@cache
def loans():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.integers(0, 12, 500), "b": random.integers(0, 12, 500)})
    linear = (frame.a - frame.b) / 3
    frame = frame.assign(w=random.integers(1, 4, 500), g=random.choice(["F", "M"], 500), t=random.exponential(1, 500))
    return frame.assign(y=1 * (random.logistic(size=500) < linear), bureau=random.normal(600 - 20 * linear, 20))


@cache
def fitted(kind):
    return riskdsl.compile(MODELS[kind] + "\ndecide risk >= 50%" * (kind != "rule"), loans()).fit(threads=1)


def scored(kind):
    """A row for each unit of weight, with a `rank` that rises with the risk."""
    frame = loans().join(fitted(kind).predict(loans()))
    return frame.assign(rank=frame.score if kind == "rule" else frame.risk).loc[frame.index.repeat(frame.w)]


@pytest.mark.parametrize("kind", MODELS)
def test_ks_gini_and_each_cut_equal_a_count_of_the_rows(kind):
    result, rows = fitted(kind).evaluate(loans(), by="g"), scored(kind)
    assert result["metrics"]["ks"] == pytest.approx(ks_2samp(*(rows["rank"][rows.y == y] for y in (0, 1))).statistic)
    assert result["metrics"]["gini"] == pytest.approx(2 * roc_auc_score(rows.y, rows["rank"]) - 1)
    assert len(result["cutoffs"]) in ((19, 20) if kind == "gam" else (rows.score.nunique() - 1,))
    for cut in result["cutoffs"]:
        yes = rows.score >= cut["score"] if kind == "rule" else rows.risk >= cut["risk"] - 1e-12
        if kind in ("score", "scorecard"):
            assert yes.equals(rows.score <= cut["score"] if kind == "scorecard" else rows.score >= cut["score"])
        shares = yes.groupby(rows.g.to_numpy()).mean()
        counted = {
            "positive_rate": yes.mean(),
            "event_rate_positive": rows.y[yes].mean(),
            "event_rate_negative": rows.y[~yes].mean(),
            "tpr": yes[rows.y == 1].mean(),
            "fpr": yes[rows.y == 0].mean(),
            "ratio": shares.min() / shares.max(),
            "negative_ratio": (1 - shares).min() / (1 - shares).max(),
        }
        assert {key: cut[key] for key in counted} == pytest.approx(counted)
        assert cut["groups"] == pytest.approx(shares.to_dict())
        assert cut["is_decision"] == yes.equals(rows.decision == 1)
    assert "the model's" in evaluation_text(fitted(kind), result)


def test_under_time_the_rates_on_each_side_are_kaplan_meiers():
    frame = loans().drop(columns="w")
    fit = riskdsl.compile("risk score s\npredict y\ntime t\nhorizon 1\nfeature a, b\nuse at most 2 terms", frame).fit()
    score, cuts = fit.predict(frame).score, fit.evaluate(frame)["cutoffs"]
    assert cuts
    for cut in cuts:
        for key, side in (("positive", frame[score >= cut["score"]]), ("negative", frame[score < cut["score"]])):
            times, surviving = kaplan_meier_estimator(side.y == 1, side.t)
            # Leaving depends on the score here, so a side with several scores is a mean of their curves.
            slack = 1e-9 if score[side.index].nunique() == 1 else 0.02
            assert cut[f"event_rate_{key}"] == pytest.approx(1 - surviving[times <= 1][-1], abs=slack)


@pytest.mark.parametrize("against", ["bureau", "gam"])
def test_swap_sets_are_those_who_change_sides(against):
    rows = scored("score")
    swaps = fitted("score").evaluate(loans(), against=fitted("gam") if against == "gam" else against)["against"][
        "swaps"
    ]
    ours, theirs = rows.decision == 1, scored("gam").decision == 1 if against == "gam" else rows.bureau <= swaps["cut"]
    assert against == "gam" or abs(theirs.sum() - ours.sum()) <= 1
    sets = {
        "both": ours & theirs,
        "only_model": ours & ~theirs,
        "only_other": ~ours & theirs,
        "neither": ~ours & ~theirs,
    }
    for name, inside in sets.items():
        rate = rows.y[inside].mean() if inside.any() else None
        assert swaps[name] == pytest.approx({"count": inside.sum(), "share": inside.mean(), "event_rate": rate})
