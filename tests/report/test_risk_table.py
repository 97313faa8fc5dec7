"""A clerk who has only the printed card gets what `predict` gives. The data are simulated."""

import html
import math
import operator
import re

import numpy as np
import pandas as pd
import pytest
from exported import fitted, table
from random_cards import random_card

import riskdsl

TESTS = {"≥": operator.ge, ">": operator.gt, "≤": operator.le, "<": operator.lt}
NUMBER = r"-?[\d.]+"


def markdown_tables(fit):
    """By their first headings."""
    tables = (
        [[cell.strip() for cell in html.unescape(line).split("|")[1:-1]] for line in each.splitlines()]
        for each in re.findall(r"(?m)(?:^\|.*\n)+", fit.export("markdown"))
    )
    return {rows[0][0]: rows[2:] for rows in tables}


def is_in(label, x):
    """Reads a line of a card, or the head of a column of risks."""
    for pattern, test in (
        (f"({NUMBER})", lambda a: x == a),
        (f"(?:under |<)({NUMBER})", lambda a: x < a),
        (f"over ({NUMBER})", lambda a: x > a),
        (f"({NUMBER}) or more", lambda a: x >= a),
        (f"({NUMBER}) or less", lambda a: x <= a),
        (f"≥({NUMBER})", lambda a: x >= a),
        (f"≤({NUMBER})", lambda a: x <= a),
        (f"({NUMBER})(?: to |–)({NUMBER})", lambda a, b: a <= x <= b),
        (f"({NUMBER}) to (?:under |<)({NUMBER})", lambda a, b: a <= x < b),
        (f"over ({NUMBER}) to ({NUMBER})", lambda a, b: a < x <= b),
    ):
        if found := re.fullmatch(pattern, label):
            return test(*map(float, found.groups()))
    return False


def points_for(lines, value):
    named = [(name, points) for label, points in lines for name in label.removesuffix(" (neutral)").split(", ")]
    if pd.isna(value):
        true = [points for name, points in named if name == "missing"]
    elif isinstance(value, str):
        true = [points for name, points in named if name == value]
        true = true or [points for name, points in named if name == "any other level"]
    else:
        true = [points for name, points in named if name == f"code {value:g}"]
        true = true or [points for name, points in named if name == "its value" or is_in(name, value)]
    (points,) = true
    return float(points.split()[0]) * (value if points.endswith("a unit") else 1)


def score_by_hand(text, card, person):
    score = sum(int(points.split()[0]) for name, _, points in card if name == "Base points")
    for name in {name for name, _, _ in card} - {"Base points"}:
        lines, value = [line[1:] for line in card if line[0] == name], person[name]
        if pd.isna(value) and (fill := re.search(f"A missing {name} is taken as ({NUMBER})\\.", text)):
            value = float(fill[1])
        score += points_for(lines, value)
    return score


def meets(sentence, score):
    test, edge = re.search(f"SCORE ([≥>≤<]) ({NUMBER})", sentence).groups()
    return TESTS[test](score, float(edge.rstrip(".")))


def assert_risks_can_be_looked_up(fit, said):
    rows = markdown_tables(fit)["Score"]
    for person in said.to_dict("records"):
        (shown,) = [risks for label, *risks in rows if is_in(label, person["score"])]
        exact = [value for name, value in person.items() if name.startswith("risk_")] or [person["risk"]]
        assert [float(each.strip("<>%")) / 100 for each in shown] == pytest.approx(exact, abs=0.01)


@pytest.mark.quick_every(5)
@pytest.mark.parametrize("seed", range(24))
def test_the_lines_of_a_random_card_give_what_predict_gives(seed):
    fit, frame = random_card(seed)
    said, tables, text = fit.predict(frame), markdown_tables(fit), fit.export("markdown")
    card = tables["Variable"]
    assert [score_by_hand(text, card, each) for each in frame.to_dict("records")] == pytest.approx(said.score.tolist())
    for sentence in re.findall("The decision is yes if .*", text):
        assert [meets(sentence, each) for each in said.score] == said.decision.tolist()
    if "band" in said:
        bands = [
            next(name for name, _, test in tables["Band"] if test == "otherwise" or meets(test, each))
            for each in said.score
        ]
        assert bands == said.band.tolist()
    if "risk" in said:
        assert_risks_can_be_looked_up(fit, said)


@pytest.mark.quick_every(5)
@pytest.mark.parametrize("seed", range(6))
def test_the_terminal_the_form_and_a_notebook_have_the_lines_and_risks_of_markdown(seed):
    fit = random_card(seed)[0]
    tables, form, printed = markdown_tables(fit), html.unescape(fit.export("form")), str(fit)
    lines = [(label, points) for name, label, points in tables["Variable"] if name != "Base points"]
    on_form = re.findall(r'<div class="line"><span>(.*)</span> <span>(.*)</span>', form)
    assert [(re.sub(r" ?<[ui] .*</[ui]>", "", label), points) for label, points in on_form] == lines
    in_notebook = re.findall(
        r'<td class="left">[^<]*</td><td class="left">([^<]+)</td><td>(.*)</td>', fit._repr_html_()
    )
    assert in_notebook == lines
    assert re.search(".*?".join(f"{re.escape(label)} +{points}" for label, points in lines), printed, re.DOTALL)
    rows = tables.get("Score", [])
    on_form = re.findall('(<th scope="row">.*)</tr>', form)
    assert [re.findall("<t[hd][^>]*>(.*?)</t[hd]>", each) for each in on_form] == rows
    strips = [[re.split("  +", line.strip())[1:] for line in each.splitlines()] for each in printed.split("\n\n")
              if each.startswith("  SCORE  ")]  # fmt: skip
    assert [list(column) for strip in strips for column in zip(*strip, strict=True)] == rows


@pytest.mark.parametrize("scale", [0.01, 1, 7, 30, 5000])
def test_any_amount_can_be_looked_up(scale):
    fit = riskdsl.compile(f"risk score s\nfeature x: number\npoints 1\nscale {scale}\nintercept -3.3").fit()
    amounts = [*(3.3 + scale * np.random.default_rng(0).normal(0, 4, 300)), -1e9, 1e9]
    assert_risks_can_be_looked_up(fit, fit.predict(pd.DataFrame({"x": amounts})))
    assert len(markdown_tables(fit)["Score"]) < 100


def test_a_whole_amount_can_be_looked_up_beyond_its_training_range():
    frame = pd.DataFrame({"visits": [2, 3, 4, 2, 3, 4], "y": [0, 0, 1, 0, 1, 1]})
    fit = riskdsl.compile("risk score s\npredict y\nfeature visits: number\npoints 1", frame).fit()
    assert_risks_can_be_looked_up(fit, fit.predict(pd.DataFrame({"visits": [*range(30), np.nan]})))


@pytest.mark.slow
def test_the_form_of_a_scorecard_gives_the_risk_at_its_decision_and_no_range_crosses_it():
    cuts, points = "bins(1, 2, 3, 4, 5, 6, 7, 8, 9)", lambda step: ", ".join(str(step * each) for each in range(10))
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(0, 10, (2000, 2)), columns=["a", "b"])
    frame["y"] = 1 * (random.logistic(size=2000) < (90 - 20 * frame.a - frame.b) / 29)
    fit = riskdsl.compile(
        f"risk score s\npredict y\nfeature a, b: {cuts}\npoints {points(10)} across a\npoints {points(1)} across b\n"
        'scale 600 at odds 50, double every 20\ndecide risk >= 50%\nbands "approve" < 40%, "decline"',
        frame,
    ).fit()
    # Even odds are at 600 - 20 log2(50) = 487.1.
    risk = 1 / (1 + 50 * math.pow(2, (487 - 600) / 20))
    assert f"<b>yes</b> if the score is 487 or less, which is a risk of {risk:.1%} or more" in fit.export("form")
    said = fit.predict(frame)
    assert_risks_can_be_looked_up(fit, said)
    for label, _ in markdown_tables(fit)["Score"]:
        assert len(said[[is_in(label, each) for each in said.score]].groupby(["decision", "band"])) == 1


@pytest.mark.parametrize("name", ["score", "scorecard", "survival", "empty"])
def test_the_scores_of_a_fitted_card_can_be_looked_up(name):
    assert_risks_can_be_looked_up(fitted(name), fitted(name).predict(table(4, 300)))
