"""`--against` in `cv`, `validate` and `study`, and pooling by random effects. All data is simulated."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score
from statsmodels.stats.meta_analysis import combine_effects

import riskdsl
from riskdsl._studies.random_effects import pool

GAM = "gam {}\npredict y\nfeature {}: number\nlearn least_squares"
CARD = "risk score {}\npredict y\nfeature {}: thresholds(max = 4)\nuse at most 3 terms\nscale auto"


def table(seed, effect, rows=400):
    random = np.random.default_rng(seed)
    age, marker = random.normal(size=(2, rows))
    return pd.DataFrame(
        {"age": age, "marker": marker, "y": 1 * (random.logistic(size=rows) < age + effect * marker - 1)}
    )


def programs(source, frame):
    return (riskdsl.compile(source.format(*names), frame) for names in (("new", "age, marker"), ("old", "age")))


def gains(found):
    benefit = next(part for part in found["net_benefit"] if part["threshold"] == 0.3)
    return [found["intervals"]["auc"][0] > 0, found["intervals"]["log_loss"][1] < 0, benefit["interval"][0] > 0]


def test_cv_compares_the_two_models_own_predictions_on_the_same_folds(tmp_path):
    new, old = programs(CARD, frame := table(0, 1.5))
    found = new.cv(against=old, to=tmp_path / "new.csv", threads=1)["against"]
    old.cv(to=tmp_path / "old.csv", threads=1)
    ours, theirs = (pd.read_csv(tmp_path / f"{name}.csv").risk for name in ("new", "old"))
    assert found["differences"]["auc"] == pytest.approx(roc_auc_score(frame.y, ours) - roc_auc_score(frame.y, theirs))
    worth = np.where(frame.y, 1, -0.3 / 0.7)
    benefit = next(part for part in found["net_benefit"] if part["threshold"] == 0.3)
    assert benefit["difference"] == pytest.approx(np.mean(worth * (1 * (ours >= 0.3) - (theirs >= 0.3))))
    assert all(gains(found))


@pytest.mark.slow
def test_validate_sets_the_corrected_figures_of_the_same_resamples_side_by_side():
    new, old = programs(GAM, table(1, 1.5))
    result, alone = new.validate(20, against=old, threads=1), old.validate(20, threads=1)
    ours, theirs = (found["metrics"]["auc"]["corrected"] for found in (result, alone))
    assert result["against"]["differences"]["auc"] == pytest.approx(ours - theirs)
    assert all(gains(result["against"]))


@pytest.mark.slow
@pytest.mark.parametrize("source", [GAM, CARD], ids=["gam", "card"])
@pytest.mark.parametrize("command", ["cv", "validate"])
def test_a_marker_of_pure_noise_seldom_shows_a_gain(source, command, monkeypatch):
    monkeypatch.setattr("riskdsl._analysis.metrics._RESAMPLES", 100)
    found = []
    for seed in range(20):
        new, old = programs(source, table(seed, 0, 250))
        found.append(
            gains(getattr(new, command)(15 if command == "validate" else 5, against=old, threads=1)["against"])
        )
    assert np.mean(found, axis=0).max() <= 0.05


@pytest.mark.slow
@pytest.mark.usefixtures("few_resamples")
def test_the_commands_take_a_file_and_refuse_other_rows(cli, tmp_path):
    table(2, 1.5).to_csv("d.csv", index=False)
    table(3, 1.5).to_csv("later.csv", index=False)
    (tmp_path / "new.risk").write_text(CARD.format("new", "age, marker") + '\ndata "d.csv"')
    (tmp_path / "old.risk").write_text(CARD.format("old", "age"))
    shared = ("new.risk", "--against", "old.risk", "--threads", 1)
    assert "net benefit at 20%" in cli("cv", *shared).stdout
    assert "Beside old" in cli("validate", *shared, "--bootstrap", 3).stdout
    study = json.loads(cli("study", *shared, "--bootstrap", 3, "--test", "later.csv", "-o", "s.html", "--json").stdout)
    assert min(part["against"]["differences"]["auc"] for part in (study, study["test"])) > 0.05
    assert "What it adds to old" in (tmp_path / "s.html").read_text()
    (tmp_path / "old.risk").write_text(CARD.format("old", "age") + "\nrows where age > 0")
    assert "the same outcome on the same rows" in cli("cv", *shared, status=1).stderr


def test_with_equal_variances_the_pooling_has_its_closed_form():
    values, variances = np.array([0.1, 0.9, 0.4, 1.3, 0.6, 0.2]), np.full(6, 0.04)
    mean, reach, for_new, tau = pool(values, variances)
    peer = combine_effects(values, variances, use_t=True)
    assert (mean, tau**2) == pytest.approx((peer.mean_effect_re, peer.tau2), rel=1e-5)
    assert reach == pytest.approx(stats.t.ppf(0.975, 5) * stats.sem(values))
    assert for_new == pytest.approx(stats.t.ppf(0.975, 4) * (peer.tau2 + stats.sem(values) ** 2) ** 0.5, rel=1e-6)
