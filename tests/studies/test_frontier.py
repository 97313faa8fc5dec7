"""The search for a less discriminatory alternative, against enumeration. The data are simulated."""

import itertools
import json
from functools import cache

import numpy as np
import pandas as pd
import pytest

import riskdsl
from riskdsl._search.beam import Beam

SOURCE = """risk score s
predict y
feature a, b, c, d
points 0..2
scale 2
penalty 0.0001
decide top 25%
let ratio = 80%
fair negative_rate across g ratio ratio
"""
RATIOS = [0.9, 0.5, 0.99, 0.8]


@cache
def applicants():
    random = np.random.default_rng(0)
    group = random.integers(0, 2, 800)
    frame = pd.DataFrame(
        1 * (random.random((800, 4)) < 0.3 + np.outer(group, [0.4, 0.1, 0, -0.1])), columns=list("abcd")
    )
    return frame.assign(y=1 * (random.logistic(size=800) < frame @ [1.2, 0.8, 0.8, 0.4] - 2), g=group)


def every_card():
    """Each card's ratio of approvals and its objective."""
    frame = applicants()
    for points in itertools.product(range(3), repeat=4):
        score = frame[list("abcd")].to_numpy() @ points
        approved = pd.Series(score < np.sort(score)[-200]).groupby(frame.g).mean()
        linear = (score + np.arange(-15, 5)[:, None]) / 2
        loss = (np.logaddexp(0, linear) - frame.y.to_numpy() * linear).mean(axis=1).min()
        if (score >= np.sort(score)[-200]).sum() <= 300:  # ties may add half to the share
            yield approved.min() / approved.max(), loss + 0.0001 * np.count_nonzero(points)


def test_the_frontier_and_its_sentence_equal_enumeration():
    ratios, objectives = np.array(list(every_card())).T
    result = riskdsl.compile(SOURCE, applicants()).sweep(vary={"ratio": RATIOS}, threads=1)
    assert [row["value"] for row in result["rows"]] == RATIOS
    for row in result["rows"]:
        best = objectives[ratios >= row["value"]].min()
        assert (row["objective"], row["bound"]) == pytest.approx((best, best))
        assert row["fairness"]["value"] >= row["value"]
        assert [each["name"] for each in row["fairness"]["groups"]] == ["0", "1"]
    found, fairest = result["frontier"], ratios[objectives <= 1.01 * objectives.min()].max()
    assert (found["best"], found["proved"]) == (pytest.approx(objectives.min()), True)
    assert found["reached"] <= fairest < found["ruled_out"] == min(each for each in RATIOS if each > fairest)
    assert "It is proved that no card within 1% of the best objective reaches a ratio of" in found["sentence"]


def test_without_time_the_frontier_does_not_turn_back_and_claims_no_proof(monkeypatch):
    """Only the strictest limit is lucky enough to find a good card."""
    plain = Beam.offer_plain_cards

    def lucky(self):
        plain(self)
        if any(getattr(each, "limit", 0) == pytest.approx(0.9) for each in self.pool.problem.statements):
            for points in itertools.product(range(3), repeat=4):
                self.pool.offer(points)

    monkeypatch.setattr(Beam, "offer_plain_cards", lucky)
    result = riskdsl.compile(SOURCE, applicants()).sweep(vary={"ratio": [0.5, 0.8, 0.9]}, threads=1, time_limit=0)
    objectives = [row["objective"] for row in result["rows"]]
    assert objectives == sorted(objectives)
    assert not result["frontier"]["proved"]


def test_the_command_gives_test_rows_and_a_plot(cli, tmp_path):
    applicants().to_csv("t.csv", index=False)
    (tmp_path / "m.risk").write_text(SOURCE + 'data "t.csv"\n')
    command = ["sweep", "m.risk", "--vary", "ratio=50%,90%", "--folds", 2, "--threads", 1]
    row = json.loads(cli(*command, "--json").stdout)["rows"][0]
    approved = [fold["constraints"][-1]["groups"][0] for fold in row["cv"]["folds"]]
    pooled = np.average([each["value"] for each in approved], weights=[each["size"] for each in approved])
    assert row["cv"]["fairness"]["groups"][0]["value"] == pytest.approx(pooled)
    assert "On the test rows of all folds" in cli(*command, "-o", "f.svg").stdout
    assert "proved bound" in (tmp_path / "f.svg").read_text()


def test_a_constant_that_changes_more_than_the_limit_gives_no_frontier():
    source = SOURCE.replace("penalty 0.0001", "penalty ratio / 1000")
    assert "frontier" not in riskdsl.compile(source, applicants()).sweep(vary={"ratio": [0.5, 0.8]}, threads=1)
