"""The study's page against the study's own numbers, and as a reader saves and prints it. The data are simulated."""

import csv
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browser import PHONE, printed, text_of
from lxml import etree, html

import riskdsl

pytestmark = pytest.mark.usefixtures("few_resamples")

ODD = ["=1+1", "</script><b>", 'say "hi", twice']
FEATURES = 'feature x: thresholds(-1, 0, 1)\nfeature kind\nlabel x "-x <i>"\n'
CARD = f"{FEATURES}use at most 3 terms\n"
SCORE = f"risk score s\n{CARD}scale auto\n"
MODELS = {
    "score": f'{SCORE}label model "A <title>"\npredict y\nrows where x > -2\ndecide risk >= 40%',
    "rule": f"decision rule r\npredict y\n{CARD}",
    "competing": f'{SCORE}predict y\ntime t\ncompeting other\nhorizon 1, 2\nlabel time "years"',
    "graded": f"{SCORE}predict grade: ordered(0, 1, 2)",
    "amount": "gam g\npredict t\nfeature x: number\nfeature kind\nlearn least_squares",
    "published": "risk score s\npredict y\nfeature high = x > 0\npoints 1\nrisks 0: 30%, 1: 70%",
}


def cohort(seed):
    random, rows = np.random.default_rng(seed), 240
    x, kind = random.normal(size=rows).round(2), random.choice(ODD, rows)
    latent = 1.5 * x + 2 * (kind == ODD[0]) - 0.7 + random.logistic(size=rows)
    columns = {"x": x, "kind": kind, "y": 1 * (latent > 0), "grade": np.digitize(latent, [-1, 1])}
    columns |= {"t": random.exponential(2 * np.exp(-x / 2)), "other": 1 * (latent < -2)}
    return pd.DataFrame(columns | {"site": random.choice(["north", "south"], rows)})


@cache
def studied(name):
    """The study, and its page. Only the first model has test rows and groups."""
    extras = {"test": cohort(1), "by": "kind", "group": "site"} if name == "score" else {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "study.html")
        study = riskdsl.compile(MODELS[name], cohort(0)).study(bootstrap=2, folds=2, threads=1, to=path, **extras)
        return study, path.read_text(encoding="utf-8")


def table_in(page, caption, by=0):
    """The cells that follow each of a column's, without the small print."""
    (figure,) = html.fromstring(page).xpath("//figure[.//table][contains(figcaption, $caption)]", caption=caption)
    return {row[by].text: [cell.text for cell in row[by + 1 :]] for row in figure.xpath(".//tbody/tr")}


@pytest.mark.slow
def test_the_summary_has_the_honest_figure_beside_the_flattering_one_and_every_warning():
    study, page = studied("score")
    tile = html.fromstring(page).xpath('//*[@data-metric="auc"]')[0]
    tested, (low, high) = study["test"]["metrics"]["auc"], study["test"]["intervals"]["auc"]
    assert [each.text for each in tile[1:]] == [
        f"{tested:.3f}",
        f"95% interval {low:.3f} to {high:.3f}",
        f"On the training rows, corrected for optimism: {study['validation']['metrics']['auc']['corrected']:.3f}",
        f"On the training rows, apparent: {study['apparent']['metrics']['auc']:.3f}",
    ]
    shown = html.fromstring(page).xpath('//*[@id="warnings"]/p/span')
    assert shown and [each.text_content() for each in shown] == [
        f"{each['message'].replace('`', '')}." for each in study["warnings"]
    ]


@pytest.mark.slow
def test_the_tables_have_the_studys_numbers():
    study, page = studied("score")
    left_out = [str((cohort(seed).x <= -2).sum()) for seed in (0, 1)]
    flow = table_in(page, "From the file to the analysis")
    assert flow["Left out, as they do not meet the condition (rows where x > -2)"] == left_out
    slope = study["validation"]["metrics"]["calibration_slope"]
    assert table_in(page, "Apparent and corrected")["calibration slope"][:3] == [
        f"{slope[key]:z.3f}" for key in ("apparent", "optimism", "corrected")
    ]
    lines = table_in(page, "Each line of the card", by=1)
    assert [lines[each["label"]][4] for each in study["lines"]] == [f"{each['ratio']:.2f}" for each in study["lines"]]
    cuts = table_in(page, "What each cutoff would do")
    assert {score: row[1] for score, row in cuts.items()} == {
        f"{each['score']:g}": f"{each['positive_rate']:.1%}" for each in study["decision"]["cutoffs"]
    }
    chosen = table_in(page, "How often the resamples chose")
    assert [row[0] for row in chosen.values()].count("yes") == len(study["fit"]["terms"])
    centres = table_in(page, "Performance by site")
    for each in study["forests"][-1]["groups"]:
        assert centres[each["group"]][2].startswith(f"{each['metrics']['auc']:.3f} (")


@pytest.mark.parametrize(
    ("name", "has", "lacks"),
    [
        ("score", ["Odds ratio", "Net benefit", "Baselines on the same"], ["hazard"]),
        ("rule", ["Bounds on the error", "corrected for optimism"], ["Calibration on"]),
        (
            "competing",
            ["subdistribution hazard ratio", "Aalen-Johansen curves", "Numbers at risk", "Competing events"],
            ["odds ratio"],
        ),
        (
            "graded",
            ["Risk of grade 1 or worse", "It holds over all grades", "Grade 2 (n", "Each of the risks"],
            ["hazard"],
        ),
        ("amount", ["What matters most", "RMSE"], ["cutoff", "event rate"]),
        ("published", ["Nothing was fitted", "Cite the study that developed"], ["corrected for optimism"]),
    ],
)
def test_a_page_has_the_parts_that_have_a_meaning_and_fits_a_phone(visit, name, has, lacks):
    page = studied(name)[1]
    text = text_of(page).lower()
    assert [each for each in has if each.lower() not in text] == []
    assert [each for each in lacks if each.lower() in text] == []
    assert page.count("</script>") == 1 and "<i>" not in page.split('id="paper"')[0] and "://" not in page
    opened = visit(page, PHONE)
    assert opened.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert all(opened.locator(each.get_attribute("href")).count() for each in opened.locator("nav a").all())


@pytest.mark.slow
def test_the_checklist_claims_only_what_the_page_has():
    items = ("12d, 23b. Differences between centres", "16, 20c. Training beside test data", "14. Fairness")
    with_them, without = (table_in(studied(name)[1], "TRIPOD+AI") for name in ("score", "rule"))
    assert [with_them[each][0] for each in items] == ["the page", "both", "both"]
    assert [without[each][0] for each in items] == ["you"] * 3


def test_tables_are_saved_as_csv_in_which_text_stays_text_and_plots_as_svg(visit):
    def saved(caption, kind):
        with page.expect_download() as download:
            page.locator("figure", has_text=caption).locator(f'[data-save$=".{kind}"]').click()
        return download.value.path()

    study, text = studied("score")
    page = visit(text)
    assert page.locator("[data-save]").count() == page.locator("figure").count() > 15
    assert page.title().startswith("A <title>")
    with saved("Performance by kind", "csv").open(encoding="utf-8-sig", newline="") as file:
        rows = {row["group"]: int(row["rows"]) for row in csv.DictReader(file)}
    tested = cohort(1).query("x > -2").kind
    assert rows == {name.replace("=", "'="): count for name, count in tested.value_counts().items()} | {
        "all": len(tested)
    }
    slopes = pd.read_csv(saved("Apparent and corrected", "csv"), index_col=0).corrected
    assert float(slopes["calibration slope"]) == pytest.approx(
        study["corrected"]["metrics"]["calibration_slope"], abs=1e-3
    )
    plot = etree.parse(saved("Performance by kind", "svg"))
    assert set(ODD) <= {each.text for each in plot.iter("{http://www.w3.org/2000/svg}text")}


def test_the_study_prints_whole_with_its_summary_first(visit):
    sheets = printed(visit(studied("score")[1]), "A4")
    assert "Summary" in sheets[0] and "From score to risk" in sheets[0] and "SHA-256" in sheets[-1]
    assert not any("CSV" in each for each in sheets)
