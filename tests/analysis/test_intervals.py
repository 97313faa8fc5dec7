"""Intervals on few rows and few clusters, comparisons, and the test of proportional hazards. The data are simulated."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from support import evaluation_text

import riskdsl
from riskdsl._analysis import metrics
from riskdsl._analysis.survival import _changes_with_time
from riskdsl._families.risk_sets import RiskSets
from riskdsl._ir.outcomes import Outcomes

CARD = "risk score s\npredict y\nfeature x\npoints 2 for x\n"


@cache
def people():
    random = np.random.default_rng(0)
    x, hidden = random.integers(0, 2, 600), random.normal(size=600)
    y = 1 * (random.random(600) < expit(2 * x - 1 + hidden))
    return pd.DataFrame({"x": x, "y": y, "bureau": 600 - 40 * (2 * x + hidden), "g": random.choice(["a", "b"], 600)})


@cache
def fitted(statements=""):
    return riskdsl.compile(CARD + statements, people()).fit()


def clopper_pearson(part, whole):
    return pytest.approx(list(stats.binomtest(part, whole).proportion_ci()))


@pytest.mark.usefixtures("few_resamples")
def test_rates_on_few_rows_have_exact_bounds():
    few = pd.DataFrame({"x": [1, 1, 1, 0, 0, 0, 0, 0], "y": [1, 1, 1, 0, 0, 0, 0, 0], "g": list("abaababa")})
    result = fitted("require tpr >= 50%\nfair tpr across g within 30%").evaluate(few)
    found, (rate, fair) = result["intervals"], result["constraints"][-2:]
    assert found["tpr"] == found["ppv"] == clopper_pearson(3, 3) == rate["interval"]
    assert [found["fpr"], found["positive_rate"]] == [clopper_pearson(0, 5), clopper_pearson(3, 8)]
    assert found["auc"] == clopper_pearson(3, 3)
    assert fair["interval"] == pytest.approx([0, 0.975])  # one row of `b` had the event, so its rate may be 2.5%


@pytest.mark.usefixtures("few_resamples")
def test_exact_bounds_count_whole_weights_as_rows_and_a_cluster_once():
    few = pd.DataFrame({"x": [1, 1, 1, 0, 0], "y": [1, 1, 1, 0, 0], "w": [2, 1, 1, 1, 1], "id": range(5)})
    counted = riskdsl.compile(CARD + "decide risk >= 50%\nweight w", people().assign(w=1)).fit()
    clustered = riskdsl.compile(CARD + "decide risk >= 50%\ncluster id", people().assign(id=range(600))).fit()
    assert counted.evaluate(few)["intervals"]["tpr"] == clopper_pearson(4, 4)
    assert clustered.evaluate(pd.concat([few] * 20))["intervals"]["tpr"] == clopper_pearson(3, 3)


@pytest.mark.parametrize("clusters", [3, 5, 12])
def test_intervals_from_few_clusters_cover_the_truth(clusters):
    random, cluster, covered = np.random.default_rng(0), np.arange(clusters).repeat(30), []
    for _ in range(600):
        y = random.normal(size=clusters)[cluster] + random.normal(size=len(cluster))
        low, high = metrics.resampled(
            lambda some, y=y: lambda weight: {"mean": weight @ y[some] / weight.sum()},
            Outcomes(y, np.ones(len(y)), cluster=cluster),
        )["mean"]
        covered.append(low < 0 < high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)


def test_a_score_where_higher_is_safer_is_compared_in_reverse(few_resamples):
    frame, fit = people()[1:], fitted()
    result, upright = (fit.evaluate(frame, against=each) for each in ("bureau", "-bureau"))
    assert result["against"]["difference"] == pytest.approx(
        roc_auc_score(frame.y, frame.x) - roc_auc_score(frame.y, -frame.bureau)
    )
    assert result["against"]["difference"] == upright["against"]["difference"] < 0
    assert (result["against"]["reversed"], upright["against"]["reversed"], upright["diagnostics"]) == (True, False, [])
    assert "runs the other way" in result["diagnostics"][0]["message"]
    assert "bureau, reversed" in evaluation_text(fit, result)
    opposite = riskdsl.compile("risk score o\npredict y == 0\nfeature x\npoints -2 for x", frame).fit()
    assert fit.evaluate(frame, against=opposite)["diagnostics"][0]["code"] == "reversed-score"


def test_copies_do_not_make_hazards_look_unproportional():
    random, person = np.random.default_rng(0), np.tile(np.arange(150), 20)

    def changes(x, time, cluster):
        outcomes = Outcomes(np.ones(3000), np.ones(3000), time[person], cluster=cluster)
        return _changes_with_time(x[person], RiskSets.of(outcomes, x[person]))

    cohorts = [(x := 1.0 * random.integers(0, 2, 150), random.exponential(np.exp(-x))) for _ in range(40)]
    assert sum(changes(*each, None) for each in cohorts) > 8
    assert not any(changes(*each, person) for each in cohorts)
    assert changes(x, cohorts[-1][1] ** (1 + 4 * x), person)


@pytest.mark.slow
def test_the_report_of_new_data_repeats_that_hazards_are_not_proportional(few_resamples):
    random = np.random.default_rng(0)
    x = random.integers(0, 2, 2000)
    frame = pd.DataFrame({"x": x, "t": random.exponential(np.exp(-x)) ** (1 + x), "y": 1})
    fit = riskdsl.compile("gam g\npredict y\ntime t\nhorizon 1\nfeature x\nlearn least_squares", frame).fit()
    assert "not proportional" in fit.report(frame[:25])
