"""The calculator, in a browser, against `predict`."""

import msgspec
import numpy as np
import operators
import pandas as pd
import pytest
from browser import PHONE, choose, question, result, type_in
from calculating import as_answers, assert_as_predicted
from exported import MODELS, fitted, table
from random_cards import random_card
from support import EXAMPLES, ROOT

import riskdsl


@pytest.mark.quick_every(8)
@pytest.mark.parametrize("name", MODELS)
def test_random_people_get_what_predict_gives(visit, name):
    fit, frame = fitted(name), table(3, 120, unseen=True)
    names = {
        "flag": {"Yes": "yes", "TRUE": "yes", "NA": "not measured"},
        "a;--": {"?": "not measured", " a;-- ": "a;--", "2.0": "2", "2020-01-01 00:00:00": "2020-01-01"},
    }
    answers = as_answers(frame, **names)
    for person in answers[::2]:
        if person["dose"] == "not measured":
            person["dose"] = ""  # it has a `fill`
    assert_as_predicted(visit(fit.export("form")), fit, frame, answers)


@pytest.mark.parametrize("seed", range(6, 12))
def test_a_random_card_gives_what_predict_gives(visit, seed):
    fit, frame = random_card(seed)
    assert_as_predicted(visit(fit.export("form")), fit, frame, as_answers(frame))


@pytest.mark.parametrize("name", ["score", "rule", "gam"])
def test_a_model_of_the_first_format_has_a_calculator(visit, name):
    fit = riskdsl.load(ROOT / "tests" / "saved" / f"{name}.v1.json")
    frame = pd.read_csv(ROOT / "tests" / "saved" / f"{name}.v1.csv")[fit._model.needed_columns]
    flags = {name: {0: "no", 1: "yes"} for name, read in fit._model.columns.items() if read.type == "flag"}
    assert_as_predicted(visit(fit.report()), fit, frame, as_answers(frame, **flags))


@pytest.fixture(scope="module")
def ward():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": random.integers(20, 95, 600),
            "ward": random.choice(["medical", "surgical", "icu"], 600),
            "lactate": random.choice([0, 1, 2, 4, 6, np.nan], 600),
            "months": random.choice([-7, -9, 1, 5, 30], 600),
            "stage": random.choice([1, 2, 3], 600),
        }
    )
    linear = frame.age / 20 + (frame.ward == "icu") + frame.lactate.fillna(4) / 2 - (frame.months == -7) - 4
    frame["y"] = 1 * (random.logistic(size=600) < linear)
    text = (
        "risk score ward\npredict y\nfeature age: thresholds(50, 70)\nfeature lactate: number\nfill 4 for lactate\n"
        'feature icu = ward == "icu"\nfeature months: thresholds(3)\nspecial -7 for months\nmissing -9 for months\n'
        'feature stage: ordered(1, 2, 3)\nlabel months == -7 "Never"\nlabel ward "Where?"\n'
        "points 1..2 for age, lactate, icu, months, stage\nscale auto\ndecide risk >= 50%"
    )
    return riskdsl.compile(text, frame).fit()


PATIENT = {"age": 72, "lactate": 2, "months": 5, "ward": "icu", "stage": 2}


def predicted(fit, **changes):
    said = {name: values[0] for name, values in fit.predict([PATIENT | changes]).items()}
    return {"score": f"{said['score']:g}", "risk": f"{said['risk']:.1%}", "decision": ["no", "yes"][said["decision"]]}


@pytest.fixture
def answered(visit, ward):
    page = visit(ward.report(), PHONE)
    assert result(page) == {}
    type_in(page, age=72, lactate=2, months=5)
    choose(page, ward="icu")
    assert (result(page), page.inner_text("#obstacle")) == ({}, "Still to answer: stage.")
    choose(page, stage="2")
    assert result(page) == predicted(ward)
    return page


def test_each_column_is_asked_once_by_its_label_with_the_levels_of_training(answered):
    assert answered.locator(".question b").all_inner_texts() == ["age", "lactate", "Where?", "months", "stage"]
    choices = question(answered, "ward").locator("label").all_inner_texts()
    assert choices == ["icu", "medical", "surgical", "any other", "not measured"]


def test_back_shows_the_result_of_the_answers_that_return(answered, ward, tmp_path):
    (tmp_path / "elsewhere.html").write_text("<p>Elsewhere")
    answered.goto((tmp_path / "elsewhere.html").as_uri())
    answered.go_back()
    answered.locator("#score").wait_for()
    assert question(answered, "age").get_by_role("textbox").input_value() == "72"
    assert result(answered) == predicted(ward)


def test_a_blank_takes_the_fill_and_otherwise_stops_the_result(answered, ward):
    type_in(answered, lactate="")
    assert result(answered) == predicted(ward, lactate=None) != predicted(ward, lactate=0)
    assert "lactate: not measured, so taken as 4" in answered.inner_text("#notes")
    type_in(answered, age="")
    assert result(answered) == {}
    choose(answered, age="not measured")
    assert result(answered) == predicted(ward, age=None, lactate=None)


def test_answers_that_contradict_each_other_cannot_be_entered(answered, ward):
    choose(answered, ward="medical", months="Never (-7)")
    assert question(answered, "ward").locator(":checked").count() == 1
    assert question(answered, "months").get_by_role("textbox").input_value() == ""
    assert result(answered) == predicted(ward, ward="medical", months=-7)
    type_in(answered, months=30)
    assert question(answered, "months").locator(":checked").count() == 0
    assert result(answered) == predicted(ward, ward="medical", months=30)
    for code, note in ((-7, "taken as Never"), (-9, "months: not measured")):
        type_in(answered, months=code)
        assert result(answered) == predicted(ward, ward="medical", months=code)
        assert note in answered.inner_text("#notes")


def test_what_cannot_be_read_gives_no_result_and_what_is_beyond_the_range_a_note(answered, ward):
    for text in ("1,5", "3-", "1 5", "2 mmol", "95%", "1e999", "0x2", "Infinity", "-"):
        type_in(answered, lactate=text)
        assert (result(answered), answered.inner_text("#obstacle")) == ({}, "No result: lactate cannot be read.")
    type_in(answered, lactate=40)
    assert answered.inner_text("#score") == predicted(ward, lactate=40)["score"]
    assert "40 is beyond the training range, 0 to 6" in answered.inner_text("#notes")
    box = answered.locator("#notes").bounding_box()
    assert 0 <= box["y"] <= PHONE["height"] - box["height"]


def test_a_fraction_gets_a_note_where_training_had_none(answered, ward):
    assert not answered.inner_text("#notes")
    type_in(answered, months=2.5)
    assert result(answered) == predicted(ward, months=2.5)
    assert "months: 2.5 is not a whole number" in answered.inner_text("#notes")


def test_a_fraction_gets_a_note_in_a_column_that_a_condition_reads(visit):
    frame = {"visits": [0, 1, 2, 3], "dose": [0.5, 2, 1, 3], "y": [0, 1, 0, 1]}
    text = "risk score s\npredict y\nfeature either = visits > 2 or dose > 1\npoints 1"
    page = visit(riskdsl.compile(text, frame).fit().export("form"))
    type_in(page, visits=2.5, dose=2.5)
    assert page.inner_text("#notes") == "visits: 2.5 is not a whole number, as every value in training was"


@pytest.mark.parametrize("height", [844, 560, 330], ids=["whole screen", "keyboard", "on its side"])
def test_the_result_never_covers_the_field_that_has_the_focus(answered, height):
    is_in_sight = """async () => {
      await new Promise(requestAnimationFrame);
      const { x, y, width, bottom } = document.activeElement.getBoundingClientRect();
      return [y + 2, bottom - 2].every(at => document.elementFromPoint(x + width / 2, at) === document.activeElement);
    }"""
    answered.set_viewport_size(PHONE | {"height": height})
    choose(answered, ward="any other", stage="not measured")
    for name in ("age", "lactate", "months"):
        answered.evaluate("scrollTo(0, 0)")
        question(answered, name).get_by_role("textbox").focus()
        assert answered.evaluate(is_in_sight), name
        answered.keyboard.type("00")  # its note makes the result taller
        assert answered.evaluate(is_in_sight), name


def test_the_script_knows_every_operator(answered):
    exprs, values = zip(*operators.examples().values(), strict=True)
    script = "([exprs, row]) => exprs.map(expr => valueOf(expr, new Map(Object.entries(row))))"
    assert answered.evaluate(script, [msgspec.json.decode(msgspec.json.encode(exprs)), operators.ROW]) == pytest.approx(
        values
    )


def test_clearing_takes_every_answer_and_can_be_undone_and_enter_clears_nothing(answered, ward):
    question(answered, "age").get_by_role("textbox").press("Enter")
    assert result(answered) == predicted(ward)
    answered.get_by_role("button", name="Clear answers").click()
    assert result(answered) == {}
    assert answered.locator("#calculator :checked").count() == 0
    assert not any(each.input_value() for each in answered.get_by_role("textbox").all())
    answered.get_by_role("button", name="Undo").click()
    assert result(answered) == predicted(ward)


def test_a_published_score_gives_its_own_risks(visit):
    page = visit(riskdsl.compile_file(EXAMPLES / "curb65.risk").fit().report())
    type_in(page, urea=9, respiratory_rate=30, systolic=85, age=64)
    choose(page, confusion="yes", diastolic="not measured")
    assert result(page) == {"score": "4", "risk": "41.5%", "band": "high", "decision": "yes"}


def test_what_was_not_measured_is_not_passed_off_as_a_low_risk(visit):
    page = visit(riskdsl.compile_file(EXAMPLES / "curb65.risk").fit().export("form"))
    choose(
        page, **dict.fromkeys(("confusion", "urea", "respiratory_rate", "systolic", "diastolic", "age"), "not measured")
    )
    type_in(page, age=70)
    assert result(page) == {} and page.inner_text("#obstacle").startswith("No score without a value for New confusion")
    type_in(page, age=-70, urea=5, respiratory_rate=20, systolic=80)
    choose(page, confusion="no")
    assert not page.inner_text("#incomplete")  # a low systolic pressure settles its line
    assert page.locator("#notes li").all_inner_texts()[0].endswith("is negative")


def test_a_score_that_the_table_lacks_and_an_exposure_of_nothing_give_no_result(visit):
    published = "risk score s\npredict y\nfeature n: number\npoints 1\nrisks 0: 1%, 1: 12.25%"
    page = visit(riskdsl.compile(published).fit().export("form"))
    type_in(page, n=1)
    assert result(page)["risk"] == "12.25%"
    type_in(page, n=2)
    assert (result(page), "does not list" in page.inner_text("#obstacle")) == ({}, True)
    frame = table(0, 200).assign(years=np.arange(200) + 2)
    page = visit(riskdsl.compile("gam g\npredict y\nexposure years\nfeature z", frame).fit().export("form"))
    type_in(page, z=0, years=0)
    assert (result(page), "exposure" in page.inner_text("#obstacle")) == ({}, True)


def test_a_neutral_answer_is_incomplete_though_some_training_rows_lacked_it(visit):
    frame = pd.DataFrame({"a": [0, 5] * 100, "b": [0, 0, 5, 5] * 50, "y": [0, 1, 1, 0, 1] * 40})
    frame.loc[:1, "a"] = None
    source = "risk score s\npredict y\nfeature a, b: thresholds(3)\npoints 2 for a\npoints 1 for b"
    page = visit(riskdsl.compile(source, frame).fit().export("form"))
    type_in(page, b=5)
    choose(page, a="not measured")
    assert "no value for 1 of 2 features. The full score may be 1 to 3." in page.inner_text("body")
