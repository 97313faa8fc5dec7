"""Folds of unequal size, and resamples with copies of a row. The data are simulated."""

import msgspec
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss, recall_score, roc_auc_score

import riskdsl
from riskdsl._bind.outcomes.yes_no import YesNo
from riskdsl._fitting import shrinking
from riskdsl._report import refit_blocks, terminal

CARD = "risk score s\npredict y\nfeature a, b\nuse at most 3 terms\n"


def people(rows, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": random.integers(0, 6, rows), "b": random.integers(0, 2, rows)})
    return frame.assign(y=1 * (random.random(rows) < expit(0.5 * frame.a + frame.b - 2)))


@pytest.mark.slow
def test_sites_count_by_their_rows_and_their_predictions_are_pooled():
    frame = people(616).assign(site=np.repeat(["north", "south", "tiny"], [413, 200, 3]))
    frame.loc[frame.site == "tiny", "y"] = 0
    result = riskdsl.compile(f"{CARD}\ndecide risk >= 50%", frame).cv(3, group="site", threads=1)
    said = pd.concat(
        riskdsl.compile(CARD, frame[frame.site != site]).fit().predict(rows) for site, rows in frame.groupby("site")
    )
    sizes = sorted((each["groups"], each["rows"]) for each in result["folds"])
    assert sizes == [(["north"], 413), (["south"], 200), (["tiny"], 3)]
    assert result["metrics"]["log_loss"] == pytest.approx(log_loss(frame.y, said.risk)) == result["pooled"]["log_loss"]
    assert result["pooled"]["auc"] == pytest.approx(roc_auc_score(frame.y, said.risk))
    assert result["pooled"]["tpr"] == pytest.approx(recall_score(frame.y, said.decision))
    north, south = (roc_auc_score(frame.y[rows], said.risk[rows]) for rows in (slice(413), slice(413, 613)))
    assert result["metrics"]["auc"] == pytest.approx((413 * north + 200 * south) / 613)
    printed = terminal.render(refit_blocks.cross_validation(YesNo("y"), result))
    assert all(words in printed for words in ("in 2 of 3 folds", "tiny", "pooled"))


@pytest.mark.usefixtures("few_resamples")
def test_every_fold_has_the_default_horizon_of_all_rows():
    random = np.random.default_rng(0)
    frame = people(400).assign(site=np.repeat([1, 2], 200), t=random.exponential(np.repeat([3, 8], 200)))
    source = "gam g\npredict y\ntime t\nfeature b\nlearn least_squares\n"
    (horizon,) = riskdsl.compile(source, frame).fit().to_dict()["horizons"]
    unstated, stated = (
        riskdsl.compile(source + line, frame).cv(2, group="site", threads=1)
        for line in ("", f"horizon {horizon['time']}")
    )
    assert unstated["metrics"]["brier"] == stated["metrics"]["brier"] > 0


def test_under_confidence_a_resample_is_judged_on_all_its_rows():
    frame, random = people(1500), np.random.default_rng(3)
    source, gaps = CARD + "require fpr <= 45% with confidence 80%", []
    for _ in range(3):
        drawn = frame.iloc[random.integers(len(frame), size=len(frame))]
        fit = riskdsl.compile(source, drawn).fit(seed=3)
        gaps.append([roc_auc_score(rows.y, fit.predict(rows).risk) for rows in (drawn, frame)])
    result = riskdsl.compile(source, frame).validate(3, seed=3, threads=1)
    assert result["metrics"]["auc"]["optimism"] == pytest.approx(np.mean(gaps, axis=0) @ [1, -1])


@pytest.mark.parametrize("promise", ["", "decide auto\nrequire fpr <= 90% with confidence 60%"])
def test_the_copies_of_a_resampled_row_share_a_fold_when_shrinking(monkeypatch, promise):
    assign_folds, spreads = shrinking.assign_folds, []

    def watched(bound, *arguments):
        fold_of = assign_folds(bound, *arguments)
        person = pd.Series(bound.table.take(bound.picked).cells("id").codes)
        spreads.append((person.duplicated().any(), pd.Series(fold_of).groupby(person).nunique().max()))
        return fold_of

    monkeypatch.setattr(shrinking, "assign_folds", watched)
    source = f"{CARD}scale auto(shrink = true)\n{promise}"
    riskdsl.compile(source, people(200).assign(id=range(200))).validate(1, threads=1)
    assert spreads == [(False, 1), (True, 1)]


def test_a_shrunk_card_is_verified_again(monkeypatch):
    rescaled = shrinking.rescaled

    def spoiled(*arguments):
        model = rescaled(*arguments)
        return msgspec.structs.replace(model, terms=tuple(msgspec.structs.replace(t, points=99) for t in model.terms))

    monkeypatch.setattr(shrinking, "rescaled", spoiled)
    with pytest.raises(riskdsl.RiskError, match="points outside"):
        riskdsl.compile(CARD + "scale auto(shrink = true)", people(200)).fit()


def test_fewer_groups_than_the_usual_folds_are_each_left_out_in_turn():
    frame = pd.DataFrame({"x": [0, 0, 1, 1, 1] * 12, "y": [0, 1, 1, 1, 0] * 12, "site": np.repeat(["a", "b", "c"], 20)})
    program = riskdsl.compile("risk score s\npredict y\nfeatures x", frame)
    assert sorted(fold["groups"] for fold in program.cv(group="site", threads=1)["folds"]) == [["a"], ["b"], ["c"]]
    with pytest.raises(riskdsl.RiskError, match="3 groups cannot make 5 folds"):
        program.cv(5, group="site")
