"""Grades and competing events in evaluations and studies, against the truth that the data were simulated from."""

import json
from functools import cache

import msgspec
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import somersd
from sklearn.metrics import roc_auc_score
from sksurv.nonparametric import cumulative_incidence_competing_risks
from statsmodels.miscmodels.ordinal_model import OrderedModel
from support import evaluation_text

import riskdsl

pytestmark = pytest.mark.usefixtures("few_resamples")
CARD = "\nfeature a, b\npoints 0..2\nscale auto"
GRADED = f'risk score s\npredict stage: ordered("I", "II", "III"){CARD}'
COMPETING = f"risk score s\npredict status == 1\ntime t\ncompeting status == 2\nhorizon 2{CARD}"


@cache
def people(seed=0, rows=6000):
    """Stages have proportional odds, and events Fine and Gray's hazards. `case` is the fate without censoring."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.integers(0, 2, (rows, 2)), columns=["a", "b"])
    linear = frame.a + frame.b / 2
    frame["grade"] = np.digitize(linear + random.logistic(size=rows), [0, 1.5])
    frame["stage"] = np.array(["I", "II", "III"])[frame.grade]
    spared = (1 - random.random(rows)) ** np.exp(-linear)  # the incidence by t is 1 - (1 - 0.3 (1 - exp(-t))) ** ratio
    is_ours = spared > 0.7
    ended = np.where(is_ours, -np.log(np.abs(spared - 0.7) / 0.3), random.exponential(1, rows))
    left = random.uniform(0, 6, rows)
    return frame.assign(
        t=np.minimum(ended, left),
        status=np.where(left < ended, 0, 2 - is_ours),
        case=is_ours & (ended <= 2),
        incidence=1 - (1 - 0.3 * (1 - np.exp(-2))) ** np.exp(linear),
    )


@cache
def fitted(text):
    return riskdsl.compile(text, people()).fit(threads=1)


def concordance(grade, score):
    return (1 + somersd(grade, score).statistic) / 2


def test_each_grade_or_worse_has_its_own_calibration():
    fit, rows = fitted(GRADED), people(1)
    result, said = fit.evaluate(rows, by="a"), fit.predict(rows)
    assert result["metrics"]["c_index"] == pytest.approx(concordance(rows.grade, said.score))
    assert [each["grade"] for each in result["grades"]] == ["II", "III"]
    for place, (found, cut) in enumerate(zip(result["grades"], (0, 1.5), strict=True), 1):
        is_worse, risk, bins = rows.grade >= place, said[f"risk_{found['grade']}"], pd.DataFrame(found["calibration"])
        assert found["events"] == is_worse.sum()
        assert found["metrics"]["auc"] == pytest.approx(roc_auc_score(is_worse, risk))
        assert found["metrics"]["observed_expected"] == pytest.approx(is_worse.sum() / risk.sum())
        assert bins.observed.to_numpy() == pytest.approx(is_worse.groupby(said.score).mean())
        assert bins.predicted.to_numpy() == pytest.approx(expit(np.arange(4) / 2 - cut), abs=0.02)
        assert result["groups"][1]["grades"][place - 1]["events"] == (is_worse & (rows.a == 1)).sum()
    assert msgspec.convert(result, riskdsl.results.Evaluation) == result
    assert "Risk of II or worse" in evaluation_text(fit, result)


def test_a_graded_score_is_compared_by_concordance():
    fit, rows = fitted(GRADED), people(1)
    gain = concordance(rows.grade, fit.predict(rows).score) - concordance(rows.grade, rows.b)
    other = fit.evaluate(rows, against="0 - b")["against"]
    assert (other["metric"], other["reversed"], other["difference"]) == ("c_index", True, pytest.approx(gain))
    smaller = fit.evaluate(rows, against=fitted(GRADED.replace("a, b", "b")))["against"]
    assert smaller["differences"]["c_index"] == pytest.approx(gain)
    with pytest.raises(riskdsl.RiskError, match="the grades II, III"):
        fit.evaluate(rows, against=fitted(f'risk score s\npredict stage == "III"{CARD}'))


def test_a_competing_event_is_a_known_non_case():
    fit, rows = fitted(f"{COMPETING}\ndecide risk >= 50%"), people(1)
    result, said = fit.evaluate(rows), fit.predict(rows)
    assert (result["events"], result["competing_events"]) == ((rows.status == 1).sum(), (rows.status == 2).sum())
    for found, (_, part) in zip(result["calibration"], rows.groupby(said.score), strict=True):
        times, incidences = cumulative_incidence_competing_risks(part.status.to_numpy(), part.t.to_numpy())
        assert found["observed"] == pytest.approx(incidences[1, times <= 2][-1])
        assert found["predicted"] == pytest.approx(part.incidence.mean(), abs=0.025)
    uncensored = {
        "auc": roc_auc_score(rows.case, said.risk),
        "brier": ((rows.case - said.risk) ** 2).mean(),
        "ppv": rows.case[said.decision == 1].mean(),
    }
    assert {name: result["metrics"][name] for name in uncensored} == pytest.approx(uncensored, abs=0.01)
    for each in result["net_benefit"]:
        gain = rows.case - ~rows.case * each["threshold"] / (1 - each["threshold"])
        assert each["model"] == pytest.approx((gain * (said.risk >= each["threshold"])).mean(), abs=0.01)


@pytest.mark.slow
def test_a_study_of_competing_risks_finds_the_true_model():
    rows = people(rows=3000)
    study = riskdsl.compile(COMPETING, rows).study(bootstrap=2, folds=2, threads=1)
    assert study["ratio_name"] == "subdistribution hazard ratio"
    assert all(
        each["interval"][0] < np.exp(true) < each["interval"][1]
        for each, true in zip(study["lines"], (1, 0.5), strict=True)
    )
    assert study["variables"]["columns"]["competing event"] == (rows.status == 2).sum()
    assert study["samples"]["training"]["follow_up"]["median"] == pytest.approx(3, abs=0.25)
    for found in (study["corrected"]["metrics"], study["cv"]["metrics"], study["cv"]["pooled"]):
        assert found["auc"] == pytest.approx(roc_auc_score(rows.case, rows.incidence), abs=0.02)
        assert found["observed_expected"] == pytest.approx(1, abs=0.05)
    assert study["calibration_curves"]["training"]["mean_error"] < 0.015
    ends = [each["risks"][-1] for each in study["survival"]["curves"]]
    assert ends == pytest.approx(np.unique(rows.incidence), abs=0.04)


@pytest.mark.slow
def test_a_study_of_grades_has_the_ratios_of_proportional_odds(tmp_path):
    rows = people(rows=1500)
    program = riskdsl.compile(GRADED, rows)
    study, peer = (
        program.study(bootstrap=2, folds=2, threads=1),
        OrderedModel(rows.grade, rows[["a", "b"]], distr="logit"),
    )
    peer = peer.fit(method="newton", disp=0)
    found = np.array([[each["ratio"], *each["interval"]] for each in study["lines"]])
    assert found == pytest.approx(np.exp(np.column_stack([peer.params, peer.conf_int()]))[:2], rel=1e-3)
    assert study["samples"]["training"]["grades"] == rows.stage.value_counts().to_dict()
    assert study["sample_size"]["r_squared"] <= 1 - np.exp(-peer.llr / len(rows))
    truth = concordance(rows.grade, rows.incidence)
    for each in (study["corrected"], study["cv"], study["cv"]["baselines"]["logistic regression"]):
        assert each["metrics"]["c_index"] == pytest.approx(truth, abs=0.025)
    pooled = program.cv(2, threads=1, to=tmp_path / "out.csv")["pooled"]
    written = pd.read_csv(tmp_path / "out.csv")
    assert written.outcome.equals(rows.stage)
    assert pooled["c_index"] == pytest.approx(concordance(rows.grade, written.risk))


@pytest.mark.parametrize(
    ("text", "damage"),
    [
        (GRADED, lambda fit: fit["grades"].pop(0)),
        (GRADED, lambda fit: fit["grades"][0].update(intercept=-99)),
        (GRADED, lambda fit: fit["grades"][0].update(level="IV")),
        (GRADED, lambda fit: fit["grades"][1].update(intercept=-99)),
        (GRADED, lambda fit: fit["family"].update(name="binomial")),
        (COMPETING, lambda fit: fit.pop("competing")),
        (COMPETING, lambda fit: fit["family"].update(name="cox")),
    ],
)
def test_a_saved_fit_must_have_the_endings_of_its_source(text, damage, tmp_path):
    fitted(text).save(path := tmp_path / "fit.json")
    assert riskdsl.load(path).status == "optimal"
    damage(content := json.loads(path.read_text(encoding="utf-8")))
    path.write_text(json.dumps(content), encoding="utf-8")
    with pytest.raises(riskdsl.RiskError, match="cannot be right"):
        riskdsl.load(path)
