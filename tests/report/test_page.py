"""The report and the paper form: on a phone, in print, and in what they say of the rows."""

import io
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from browser import PHONE, choose, printed, text_of, type_in
from exported import MODELS, fitted, table
from support import EXAMPLES, SLEEP, errors

import riskdsl
from riskdsl._ir.model import Axis
from riskdsl._report.shape_plots import row_shares


@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_report_fits_a_phone_and_prints_as_one_blank_page(visit, few_resamples, name):
    long_name = "a_group_" * 12
    page = visit(fitted(name).report(table(1, 60).assign(g=[long_name, "b"] * 30), by="g"), PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    (sheet,) = printed(page)
    assert "Name" in sheet and "Date" in sheet and "Provenance" not in sheet


def test_a_long_name_leaves_the_answers_on_a_phones_screen(visit):
    name = "systolic_blood_pressure_" * 5
    text = f'risk score s\npredict y\nfeature f = {name} > 1 or kind == "{name}"\npoints 1\nintercept -1'
    page = visit(riskdsl.compile(text).fit().export("form"), PHONE)
    boxes = [each.bounding_box() for each in page.locator(".answers > :visible").all()]
    assert len(boxes) == 5 and all(0 <= box["x"] <= PHONE["width"] - box["width"] for box in boxes)


def test_the_form_prints_blank_whatever_was_entered_and_the_report_can_be_printed_whole(visit):
    page = visit(riskdsl.compile_file(EXAMPLES / "curb65.risk").fit().report())
    blank = printed(page, "A4")
    type_in(page, urea=9.87, respiratory_rate=30, systolic=85, diastolic=50, age=64)
    choose(page, confusion="yes")
    assert printed(page, "A4") == blank and len(blank) == 1
    assert "New confusion no 0 points yes 1 point" in blank[0]
    page.evaluate("window.print = () => {}")
    page.get_by_role("button", name="Print the whole report").click()
    assert "Provenance" in printed(page)[-1]


def test_a_scorecard_of_twenty_variables_prints_on_one_page(visit):
    names = ", ".join(f"variable_number_{each}" for each in range(20))
    text = (
        f"risk score s\npredict y\nfeature {names}: bins(10, 20, 30, 40, 50)\n"
        f"points 0, 3, 7, 12, 20, 31 across {names}\nscale 30\nintercept -300"
    )
    (sheet,) = printed(visit(riskdsl.compile(text).fit().export("form")))
    assert sheet.count("31 points") == 20


def test_a_lines_reason_stands_under_it_and_a_band_by_score_has_its_scores(visit):
    text = (
        'risk score s\npredict osa\nfeature age: bins(40, 60)\nfeature sex: groups(("M"), ("F"))\nscale auto\n'
        'label age >= 60 "R1: <old>"\nbands "low" score < 2, "middle" score < 4, "high"'
    )
    page = visit(riskdsl.compile(text, SLEEP).fit().export("form"))
    assert page.locator(".line:has-text('60 or more') + .reason").all_inner_texts() == ["R1: <old>"]
    assert page.locator(".reason").count() == 1
    assert page.locator(".bands span").all_inner_texts() == ["Score 1 or less", "Score 2 to 3", "Score 4 or more"]


def test_the_form_has_no_study(cli):
    cli("fit", EXAMPLES / "sleep_apnea.risk", "-o", "fit.json")
    form = cli("export", "fit.json", "--to", "form").stdout
    assert "Calculator" in form and not re.search("Provenance|Performance|simulated_sleep", form)


@pytest.mark.slow
@pytest.mark.usefixtures("few_resamples")
def test_the_page_says_which_rows_it_is_of():
    frame = pd.read_csv(SLEEP).assign(part=["old", "old", "new"] * 500)
    text = 'risk score s\nrows where part == "old"\npredict osa\nfeature age, snores\nuse at most 2 terms'
    fit = riskdsl.compile(f"{text}\ndecide risk >= 50%", frame).fit()
    held_out = text_of(fit.report(frame, where='part == "new"', by="sex"))
    assert 'where part == "new"' in held_out and "By sex" in held_out and "were held out" in held_out
    assert "was fitted on" not in held_out
    assert "true positive rate" in held_out.split("By sex")[1] and "negative predictive value" in held_out
    assert "fitted on this data" in text_of(fit.report(frame))
    assert "fitted on 1,000 of these rows" in text_of(fit.report(frame, where="age > 0"))
    assert "was fitted on" not in text_of(fit.report(frame[:900]))


@pytest.mark.slow
def test_the_page_has_the_scorecards_table_drift_and_survival_curves():
    fit, frame = fitted("scorecard"), table(2, 300)
    page = text_of(fit.report(frame))
    assert f"the score {fit.drift(frame)['psi']:.3f}" in page and "population stability index" in page
    for row in pd.read_csv(io.StringIO(fit.export("scorecard")))[1:].dropna().itertuples():
        assert f"{row.count:g} {row.event_rate:.1%} {row.woe:z.2f} {row.points:g}" in page
    assert "Kaplan-Meier curves" in text_of(fitted("survival").report())


def test_plots_keep_long_labels_and_missing_cells_and_tell_of_levels_left_out():
    random = np.random.default_rng(0)
    kinds = [
        "Community acquired, bacterial",
        "Community acquired, viral",
        "Hospital acquired " + "and so on " * 9 + "end",
    ]
    frame = pd.DataFrame(
        {
            "kind": random.choice(kinds, 2000),
            "site": random.choice([f"s{each}" for each in range(45)], 2000),
            "x": random.choice([1, 2, 3, np.nan], 2000),
        }
    )
    frame["y"] = frame.x.fillna(9) * (frame.kind == kinds[0]) + frame.site.str.len() + random.normal(size=2000)
    page = riskdsl.compile("gam g\npredict y\nfeatures all\npair kind, x", frame).fit().report()
    kind, site, _, pair = map(text_of, re.findall(r"(?s)<figure>.*?</figure>", page)[:4])
    assert all(name in kind and name in pair for name in kinds)
    assert "30 commonest of the 45 levels" in site
    assert "missing" in pair


def test_wide_characters_stay_inside_their_plots(visit):
    random, names = (
        np.random.default_rng(0),
        ["社区获得性细菌性肺炎伴呼吸衰竭及脓毒症休克", "医院获得性肺炎" * 9, "其他"],
    )
    frame = pd.DataFrame({"kind": random.choice(names, 300), "x": random.normal(size=300)})
    frame["y"] = frame.x * (1 + (frame.kind == "其他")) + frame.kind.str.len() / 9 + random.normal(size=300)
    text = f'gam g\npredict y\nfeatures all\npair kind, x\nlearn least_squares\nlabel x "{"入院时血清肌酐浓度" * 4}"'
    page = visit(riskdsl.compile(text, frame).fit().report())
    cut_off = """texts => texts.filter(text => {
      const [inner, outer] = [text, text.closest("svg")].map(each => each.getBoundingClientRect());
      return inner.left < outer.left || inner.right > outer.right
        || inner.top < outer.top || inner.bottom > outer.bottom;
    }).map(text => text.textContent)"""
    assert page.locator("svg text").evaluate_all(cut_off) == []
    # A browser without a Chinese font draws narrow boxes, so the lines are measured as well.
    lines = [each for each in page.locator("svg text").all_text_contents() if "肌" in each]
    assert lines and max(map(len, lines)) <= 19
    assert all(name in "".join(page.locator("figure").first.text_content().split()) for name in names)


@pytest.mark.slow
def test_a_report_on_new_rows_repeats_that_hazards_were_not_proportional(few_resamples):
    def cohort(rows, shapes):
        random = np.random.default_rng(0)
        x = random.integers(0, 2, rows)
        return pd.DataFrame({"x": x, "t": random.weibull(np.array(shapes)[x]), "y": 1 * (random.random(rows) < 0.9)})

    text = "risk score s\npredict y\ntime t\nhorizon 1\nfeature x\npoints 1"
    crossing, proportional = cohort(600, (3, 0.6)), cohort(80, (1, 1))
    for training, new in product((crossing, proportional), repeat=2):
        page = text_of(riskdsl.compile(text, training).fit().report(new))
        assert page.count("Hazards are plainly not proportional") == (training is crossing or new is crossing)


@pytest.mark.quick_every(5)
@pytest.mark.parametrize(
    ("statement", "is_asked"),
    [
        ("", False),
        ('bands "approve" < 20%, "decline"', True),
        ("fair calibration across sex within 90%", False),
        ("decide risk >= 50%", True),
        ("require fpr <= 99%", True),
        ("fair tpr across sex within 90%", True),
    ],
)
def test_a_decision_is_shown_only_where_the_model_asks_for_one(statement, is_asked):
    text = f"risk score s\npredict osa\nfeature snores\nfeature old = age > 50\npoints 1\n{statement}"
    fit = riskdsl.compile(text, SLEEP).fit()
    for shown in (str(fit), fit.export("markdown"), fit._repr_html_(), fit.export("form"), fit.report()):
        assert bool(re.search("[Tt]he decision|Decision:", text_of(shown))) == is_asked
    assert "decision" in fit.predict(SLEEP)


def test_the_rows_of_a_flattened_range_are_spread_over_it():
    shares = row_shares(Axis("x", "steps", 5, (1.0, 9.0)), np.array([0.1, 0.8, 0.1, 0, 0]), np.arange(11.0))
    assert shares == pytest.approx([0.1] * 10)


def test_a_label_names_a_feature_or_a_column_that_one_reads():
    text = 'risk score s\npredict osa\nfeature old = age > 60\nuse at most 1 term\nlabel bmi "BMI"'
    assert [each.code for each in errors(text, SLEEP)] == ["unknown-feature"]
