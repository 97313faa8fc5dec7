"""Scorecards under limits on rates, beside regressions that are bent in one plain way. The data are simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import riskdsl
from riskdsl._search.pace import Pace

SCORECARD = "risk score s\npredict y\nfeatures all except g\nscale 600 at odds 50, double every 20\n"
SHARE, ROWS = 0.3, 2000


def applicants(seed):
    """The first three of ten yes/no columns stand in for the group."""
    random = np.random.default_rng(seed)
    group = random.random(ROWS) < 0.4
    x = random.random((ROWS, 10)) < 0.35 + 0.3 * np.outer(group, np.arange(10) < 3)
    linear = x @ random.uniform(0.4, 1.2, 10) - 4
    return pd.DataFrame(1 * x).add_prefix("x").assign(g=1 * group, y=1 * (random.logistic(size=ROWS) < linear))


def log_loss(y, linear):
    return np.mean(np.logaddexp(0, linear) - y * linear)


def gap(frame, is_yes):
    return np.ptp(pd.Series(is_yes).groupby(frame.g).mean())


def least_loss_with_proxies_held(frame, limit):
    """Of the regressions whose proxies share one fixed coefficient, and whose top share is fair."""
    x, y = frame.filter(like="x").to_numpy(), frame.y.to_numpy()
    free, losses = np.c_[x[:, 3:], np.ones(ROWS)], []
    for coefficient in np.linspace(-0.2, 1, 61):
        held = coefficient * x[:, :3].sum(axis=1)

        def loss(at, held=held):
            return log_loss(y, held + free @ at), free.T @ (expit(held + free @ at) - y) / ROWS

        linear = held + free @ minimize(loss, np.zeros(8), jac=True).x
        if gap(frame, linear >= np.sort(linear)[-int(SHARE * ROWS)]) <= limit:
            losses.append(log_loss(y, linear))
    return min(losses)


def first_card(statements, frame):
    """As the heuristic leaves it, whatever the clock says."""
    program = riskdsl.compile(SCORECARD + statements, frame)
    return program.fit(time_limit=600, threads=1, progress=lambda now: now.stage != "searching").predict(frame)


@pytest.mark.quick_every(2)
@pytest.mark.parametrize(
    ("seed", "limit", "decision"),
    [
        (0, 0.05, f"decide top {SHARE}"),
        (1, 0.15, f"decide auto\nrequire positive_rate >= {SHARE}\nrequire positive_rate <= 35%"),
    ],
    ids=["top", "auto"],
)
def test_a_fair_scorecard_beats_the_regressions_that_only_weaken_the_proxies(seed, limit, decision):
    frame = applicants(seed)
    scored = first_card(f"{decision}\nfair positive_rate across g within {limit}", frame)
    assert gap(frame, scored.decision) <= limit
    assert scored.decision.mean() >= SHARE
    is_above_the_tie = scored.risk > scored.risk[scored.decision == 1].min()
    assert is_above_the_tie.mean() < SHARE if "top" in decision else scored.decision.mean() <= 0.35
    assert log_loss(frame.y, np.log(scored.risk / (1 - scored.risk))) < least_loss_with_proxies_held(frame, limit)


def test_a_scorecard_that_decides_by_its_risks_stays_far_better_than_a_constant():
    frame = applicants(2)
    scored = first_card("fair fpr, tpr across g within 3%\nrequire tpr >= 50%\nuse at most 8 features", frame)
    assert all(gap(rows, scored.decision[rows.index]) <= 0.03 for _, rows in frame.groupby("y"))
    constant = log_loss(frame.y, np.log(frame.y.mean() / (1 - frame.y.mean())))
    assert log_loss(frame.y, np.log(scored.risk / (1 - scored.risk))) < 0.95 * constant


@pytest.mark.slow
def test_without_a_time_limit_a_proof_is_given_up_in_the_middle_of_an_endless_step(monkeypatch):
    monkeypatch.setattr("riskdsl._search.pace.SECONDS_WITHOUT_GAIN", 0.2)
    monkeypatch.setattr("riskdsl._search.pace._FAR_OUT_OF_REACH", 10)
    answers, asked = [], Pace.is_time_to_give_up
    monkeypatch.setattr(Pace, "is_time_to_give_up", lambda pace: answers.append(asked(pace)) or answers[-1])
    frame = applicants(0).join(applicants(1).filter(like="x").add_prefix("other_"))
    fit = riskdsl.compile(f"{SCORECARD}decide top {SHARE}\nfair positive_rate across g within 5%", frame).fit()
    assert fit.status == "feasible"
    assert answers[-1]
