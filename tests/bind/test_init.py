"""What `init` makes of an outcome, and which columns it leaves out. The tables are simulated, but for the biopsies."""

import re

import numpy as np
import pandas as pd
import pytest
from support import EXAMPLES, errors

import riskdsl

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame({"age": RANDOM.integers(30, 80, 200), "num": RANDOM.integers(0, 5, 200)})


@pytest.fixture
def init(cli):
    def run(frame, outcome, *flags, status=0):
        frame.to_csv("d.csv", index=False)
        return cli("init", "d.csv", "--predict", outcome, *flags, status=status).output

    return run


def left_out(text):
    return set(re.findall(r"# Left out (\w+):", text))


def test_the_outcome_may_be_a_condition(init):
    text = init(FRAME.assign(num=["?", *FRAME.num[1:]]), "num > 0")
    assert text.startswith("risk score num\n")
    assert 'predict num > 0\n\nmissing "?" for num\n' in text
    assert [each.code for each in riskdsl.compile(text).diagnostics] == ["no-outcome"]


def test_a_name_that_looks_like_a_condition_is_a_name(init):
    assert "predict `age>50`\n" in init(FRAME.assign(**{"age>50": FRAME.num > 2}), "age>50")


@pytest.mark.parametrize(
    ("outcome", "cause"),
    [
        ("nm > 0", "did you mean `num`"),
        ("num > 9", "false in every row"),
        ("num >", "[syntax]"),
        ("num (n)", "`num (n)`"),
    ],
)
def test_a_slip_in_the_outcome_is_named(init, outcome, cause):
    assert cause in init(FRAME, outcome, status=1)


def test_a_header_alone_is_named_as_the_cause(init):
    assert "d.csv has no rows" in init(FRAME[:0], "num", status=1)


def test_a_value_given_as_the_outcome_does_not_make_its_row_the_header(init):
    assert "its columns are `age`" in init(FRAME.assign(state=["ill", "well"] * 100), "ill", status=1)


def test_grades_get_a_hint_with_a_condition(init):
    assert '--predict "num > 0"' in init(FRAME, "num", "--kind", "rule", status=1)
    assert '--predict "num > 0"' in init(FRAME, "num").replace("\n# ", " ")
    assert "`predict num > 0`" in errors("risk score s\npredict num\nfeature age", FRAME)[0].hint


def test_identifiers_are_left_out_and_measurements_are_kept(init):
    visits = np.repeat(RANDOM.permutation(20), 10)
    identifiers = {
        "patient_id": 100 + visits,
        "SubjectNo": visits,
        "ward_id": visits % 5,
        "phone": 2_025_550_100 + 7 * visits,
        "home_telephone": [f"(202) 555-01{each:02}" for each in visits],
        "reach_at": RANDOM.integers(2e9, 9e9, 200),
        "claim_number": RANDOM.integers(1e6, 9e6, 200),
    }
    measurements = {
        "copy_number": RANDOM.integers(0, 60, 200),
        "viral_copy_number": (10 ** RANDOM.uniform(2, 7, 200)).astype(int),
        "shock_index": RANDOM.uniform(0.5, 1.5, 200).round(3),
        "has_phone": visits % 2,
        "phone_bill": RANDOM.uniform(1e4, 9e4, 200).round(2),
        "income": RANDOM.integers(2e4, 9e4, 200),
        "rate": [f"{each:.2f}%" for each in RANDOM.uniform(5, 25, 200)],
        "postcode": ["01", "1"] * 100,
    }
    text = init(FRAME.assign(**identifiers, **measurements), "num > 0")
    assert left_out(text) == set(identifiers)
    assert not riskdsl.compile(text).diagnostics


@pytest.mark.parametrize("answers", [(0, 1), (1, 0), ("never", "again"), (None, 30)])
def test_a_column_that_errs_only_one_way_is_a_leak(init, answers):
    frame = FRAME[:100].assign(is_recid=[answers[0]] * 52 + [answers[1]] * 48, y=[0] * 55 + [1] * 45)
    assert "Left out is_recid: it all but equals the outcome" in init(frame, "y")
    program = riskdsl.compile("risk score s\npredict y\nfeature is_recid\nuse at most 1 term", frame)
    assert "leak" in [each.code for each in program.diagnostics]


def test_a_strong_predictor_is_no_leak(init):
    assert not left_out(init(pd.read_csv(EXAMPLES / "data" / "biopsy.csv"), "diagnosis"))
    errs_both_ways = FRAME.assign(test=[0] * 97 + [1] * 100 + [0] * 3, y=[0] * 100 + [1] * 100)
    assert not left_out(init(errs_both_ways, "y"))


DIED = RANDOM.random(200) < 0.7
COHORT = FRAME.assign(t=RANDOM.exponential(3, 200).round(2) + 0.01)


def training(text):
    """The rows that the model would learn from, and the events among them."""
    outcomes = riskdsl.compile(text)._compiled.prepared.evidence.outcomes
    return len(outcomes.y), outcomes.y.sum()


@pytest.mark.parametrize(
    ("event", "other"),
    [("Dead", "Alive"), ("1:DECEASED", "0:LIVING"), ("stroke", "censored"), ("event", "No event"), (1, -1), (1, 0)],
)
@pytest.mark.parametrize("had_it", [DIED, ~DIED, np.ones(200, bool)])
def test_the_event_is_told_by_its_words_however_common_it_is(init, event, other, had_it):
    outcome = 'status == "stroke"' if event == "stroke" and had_it.all() else "status"
    text = init(COHORT.assign(status=np.where(had_it, event, other)), outcome, "--time", "t")
    assert training(text) == (200, had_it.sum())
    assert "Warning" not in text


@pytest.mark.parametrize(
    ("values", "hint"),
    [
        ((1, 2), '`--predict "status == 1"` or `--predict "status == 2"`'),
        (("A", "D"), """--predict 'status == "D"'"""),
        (("alive with disease", "alive without disease"), "say which is the event"),
        (("alive", "dead", "relapse"), """as in `--predict 'status == "dead"'` or"""),
        ((0, 1, 2), '--predict "status == 2"'),
        ((0,), "no row has the event"),
    ],
)
def test_init_asks_for_an_event_that_it_cannot_tell(init, values, hint):
    assert hint in init(COHORT.assign(status=np.resize(values, 200)), "status", "--time", "t", status=1)


@pytest.mark.parametrize(
    ("values", "outcome", "statement"),
    [
        (("alive", "dead", "transplant", "lost"), "status", 'competing status == "transplant"'),
        ((0, 1, 2), "status == 2", "competing status == 1"),
        ((0, 1, 2, 3), "status == 1", "competing status in (2, 3)"),
        ((1, 2, 3), "status == 2", "# competing status == 3"),
    ],
)
def test_a_third_ending_is_a_competing_event(init, values, outcome, statement):
    text = init(COHORT.assign(status=np.resize(values, 200)), outcome, "--time", "t")
    assert f"\n{statement}\n" in text
    if statement.startswith("#"):
        assert "`competing false`" in errors(text)[0].hint
    assert riskdsl.compile(text.replace("# competing false", "competing false")).terms


def test_a_second_cause_of_death_competes_though_nobody_is_censored(init):
    cohort = COHORT.assign(status=np.resize(["death from cancer", "death other causes"], 200))
    text = init(cohort, 'status == "death from cancer"', "--time", "t")
    assert '\ncompeting status == "death other causes"\n' in text


@pytest.mark.parametrize(("event", "other"), [("ckd", "notckd"), ("bad", "good"), ("smoker", "non-smoker")])
def test_the_event_goes_by_its_name_and_not_by_being_rare(init, event, other):
    assert f'\npredict y == "{event}"\n' in init(FRAME.assign(y=np.resize([event, event, other], 200)), "y")


@pytest.mark.parametrize(
    "grades",
    [
        (0, 1, 2, 4),
        ("I", "II", "IV", "IX"),
        ("Stage 2a", "Stage 2b", "Stage 10"),
        ("none", "Mild", "moderate", "severe"),
    ],
)
def test_grades_are_put_in_order(init, grades):
    text = init(FRAME.assign(y=np.resize(grades[::-1], 200)), "y")
    assert "looks like a graded outcome" in text
    assert riskdsl.compile(text).fit()._model.outcome.levels == grades


def test_grades_that_init_cannot_order_may_be_stated_and_numbers_may_be_amounts(init):
    frame, stated = FRAME.assign(y=np.resize(["ward", "home", "icu"], 200)), 'y: ordered("home", "ward", "icu")'
    assert "y: ordered(" in init(frame, "y", status=1)
    assert f"\npredict {stated}\n" in init(frame, stated)
    assert "\npredict num\n" in init(frame, "num", "--kind", "gam")


@pytest.mark.parametrize("name", ["CNSR", "os_censored", "isAlive"])
def test_a_column_named_for_censoring_needs_a_condition(init, name):
    cohort = COHORT.assign(**{name: 1 * ~DIED})
    assert f"{name} != 1" in init(cohort, name, "--time", "t", status=1)
    text = init(cohort, f"{name} != 1", "--time", "t")
    assert training(text) == (200, DIED.sum())


@pytest.mark.parametrize(("flag", "kept"), [("--time", 198), ("--exposure", 197)])
def test_rows_without_a_time_or_an_exposure_are_left_out_aloud(init, flag, kept):
    text = init(COHORT.assign(y=1 * DIED, t=[None, -9, 0, *COHORT.t[3:]]), "y", flag, "t")
    assert f"leaves out {200 - kept} rows" in text
    assert training(text)[0] == kept
