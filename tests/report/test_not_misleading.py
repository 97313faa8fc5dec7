"""What a page says, in a browser, where it could mislead though its figures are right. All data is simulated."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from browser import PHONE
from pypdf import PdfReader

import riskdsl

pytestmark = pytest.mark.usefixtures("few_resamples")

FEATURES = 'feature income, age: bins(-1, 0, 1)\nlabel income "Income"\n'
SCORECARD = (
    f'risk score loans\npredict bad\n{FEATURES}scale 600 at odds 50, double every 20\nbands "approve" < 30%, "decline"'
)
SURVIVAL = (
    'risk score s\npredict bad\ntime t\nhorizon 1\nlabel time "years"\nfeature income, age: thresholds(0)\n'
    "fill 0.5 for income\npoints -1 for income, age\nscale auto"
)


def applicants(rows=600):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, 2)).round(1), columns=["income", "age"])
    frame["bad"] = 1 * (random.logistic(size=rows) < -frame.income - frame.age / 2 - 1)
    frame["t"], frame["woman"] = random.exponential(2 * np.exp(frame.income)), random.random(rows) < 0.5
    return frame.assign(branch=[f"B{place % 20:02}" for place in range(rows)], site=random.choice(list("wxyz"), rows))


def figure(page, caption):
    return page.locator("figure", has=page.locator("figcaption", has_text=caption)).first


def test_a_scorecards_cutoffs_name_both_sides_and_its_calculator_gives_predicts_reasons(visit):
    fit, frame = riskdsl.compile(SCORECARD, applicants()).fit(), applicants()
    page = visit(fit.report(frame, by="woman"))
    headings = figure(page, "What each cutoff").locator("th").all_inner_texts()
    assert {"approve", "decline"} <= set(re.findall(r"\w+", " ".join(headings).lower()))
    assert "true" not in figure(page, "Performance by woman").text_content()
    for box, value in zip(page.locator("#calculator").get_by_role("textbox").all(), ("-2", "-0.5"), strict=True):
        box.fill(value)
    said = fit.predict([{"income": -2, "age": -0.5}], reasons=2)
    assert re.search(f"{said['reason_1'][0]}.*{said['reason_2'][0]}", page.inner_text("#reasons"), re.DOTALL)


def test_figures_of_the_whole_follow_up_have_no_horizon_and_filled_rows_are_counted_alike(visit, tmp_path):
    frame = applicants()
    frame.loc[:61, "income"] = np.nan
    riskdsl.compile(SURVIVAL, frame).study(frame[::2], bootstrap=2, folds=2, threads=1, to=tmp_path / "study.html")
    page = visit((tmp_path / "study.html").read_text())
    assert "C-index" in figure(page, "Over the whole follow-up").inner_text()
    assert "C-index" not in figure(page, "by 1 year").locator("table").all_inner_texts()
    assert all("62" in figure(page, caption).inner_text() for caption in ("The variables", "rows in each bin"))


@pytest.mark.parametrize(
    ("source", "has", "lacks"),
    [(SCORECARD, "SR 26-2", ["TRIPOD", "Net benefit"]), (SURVIVAL, "TRIPOD", ["SR 26-2", "information value", "KS"])],
    ids=["lender", "clinician"],
)
def test_a_study_of_centres_suits_its_reader_and_a_phone(visit, tmp_path, source, has, lacks):
    riskdsl.compile(source, applicants()).study(group="site", bootstrap=2, threads=1, to=tmp_path / "study.html")
    page = visit((tmp_path / "study.html").read_text(), PHONE)
    text = page.inner_text("body")
    assert has in text and not [word for word in lacks if word in text]
    assert "a new centre" in figure(page, "Performance by site").text_content()
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_a_table_of_twenty_groups_keeps_every_column_in_print(visit):
    frame = applicants()
    page = visit(riskdsl.compile(SCORECARD, frame).fit().report(frame, by="branch"))
    page.evaluate("window.print = () => {}")
    page.get_by_role("button", name="Print the whole report").click()
    printed = " ".join(sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages)
    assert printed.count("B19") == printed.count("B00") >= 3
    page.emulate_media(media="print")
    assert page.evaluate(
        "[...document.querySelectorAll('.scroll')].every(box => box.scrollWidth <= box.clientWidth + 1)"
    )
