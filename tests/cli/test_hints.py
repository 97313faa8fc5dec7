"""What a newcomer is told after a slip. The cohort is simulated."""

import numpy as np
import pandas as pd
import pytest
from cohorts import AGE, COHORT, HEAD, SIZE, fit_of
from support import errors


@pytest.mark.parametrize(
    ("lines", "hint"),
    [
        ("predict status == dead\nfeature age", 'double quotes: "dead"'),
        ("predict status == 3rd\nfeature age", 'backticks: "3rd"'),
        ("predict Weight (lb) < 100\nfeature age", "goes in backticks"),
        ('predict status == "dead"\nfeature age\nlabel "Weight (lb)" "Weight"', "not in quotes: `Weight (lb)`"),
        ('predict status == "dead"\nfeature age\nlabel status "death"', '`label status == "dead" "death"`'),
        ('predict age > 80\nfeature urea\nlabel age "old age"', "`let event = age > 80`"),
        ('predict status == "dead"\nfeature age\nfill median for urea', "take it out of this `fill`"),
    ],
)
def test_a_common_slip_gets_its_cure(lines, hint):
    (error,) = errors(f"risk score s\n{lines}{SIZE}", COHORT)
    assert hint in error.hint


def test_a_file_of_another_kind_gets_one_message(cli):
    COHORT.to_csv("cohort.csv", index=False)
    fit_of(f"{HEAD}feature age{SIZE}").save("fit.json")
    for name, hint in [("cohort.csv", "riskdsl init"), ("fit.json", "`.risk` file")]:
        said = cli("cv", name, status=1).output
        assert said.count("error[") == 1 and hint in said


def test_init_shows_what_it_wrote_and_imputes_no_column_that_is_mostly_blank(cli, tmp_path):
    COHORT.drop(columns="In hospital death").to_csv("cohort.csv", index=False)
    said = cli("init", "cohort.csv", "--predict", "status", "-o", "m.risk").stderr
    assert (tmp_path / "m.risk").read_text() in said
    assert "Left out lactate: it is missing in 90" in said and "\nimpute 10\n" in said
    assert '"dead"' in cli("init", "cohort.csv", "--predict", "status == dead", status=1).output


@pytest.mark.slow
@pytest.mark.parametrize(("features", "is_overfitted"), [("all except age, status", True), ("age", False)])
def test_cross_validation_says_when_risks_are_too_extreme(cli, tmp_path, features, is_overfitted):
    noise = pd.DataFrame(np.random.default_rng(1).integers(0, 2, (600, 20))).add_prefix("x")
    noise.assign(age=AGE, status=COHORT.status).to_csv("d.csv", index=False)
    (tmp_path / "m.risk").write_text(f'{HEAD}data "d.csv"\nfeature{"s" * is_overfitted} {features}{SIZE}')
    assert ("too extreme" in cli("cv", "m.risk").output) == is_overfitted
