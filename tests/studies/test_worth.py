"""The best card with and without each feature, against trying every card. The data are simulated."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from brute import every_card, random_case
from support import EXAMPLES, SLEEP

import riskdsl


@pytest.mark.quick_every(3)
@pytest.mark.parametrize("seed", range(16))
def test_both_sides_equal_enumeration(seed):
    case = random_case(seed, features=4, widest=1, auto=False)
    program = riskdsl.compile(case.source, case.frame)
    if not (cards := every_card(case)):
        with pytest.raises(riskdsl.NoModelError):
            program.worth(threads=1)
        return
    result = program.worth(threads=1)
    assert result["best"] == pytest.approx(cards[0][0], abs=1e-7)
    for place, name in enumerate(case.names):
        found = result["features"][name]
        for side, is_used in (("with", True), ("without", False)):
            least = min((card[0] for card in cards if bool(card[-1][place]) == is_used), default=None)
            assert found[side] == pytest.approx(least, abs=1e-7)
            assert found[f"{side}_fit"]["status"] == ("infeasible" if least is None else "optimal")
        assert found["proved"]


def people(rows=2000):
    """`twin` is nearly `sign`, and `noise` says nothing."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(0, 2, (rows, 4)), columns=["strong", "sign", "weak", "noise"])
    frame["twin"] = frame.sign ^ (random.random(rows) < 0.01)
    frame["age"], frame["same"] = random.integers(3, 8, rows), 1
    linear = 2 * frame.strong + frame.sign + 0.3 * frame.weak + (frame.age >= 6) - 2
    noisy = linear + random.logistic(size=rows)
    return frame.assign(y=1 * (noisy > 0), t=random.exponential(np.exp(-linear)), grade=np.digitize(noisy, [-1, 1]))


def test_a_twin_is_replaceable_and_noise_is_no_help():
    text = "risk score s\npredict y\nfeature strong, sign, twin, weak, noise, same\nscale auto\nuse at most 3 terms"
    result = riskdsl.compile(text, people()).worth(threads=1)
    found = result["features"]
    chosen, other = sorted(("sign", "twin"), key=lambda name: not found[name]["on_card"])
    verdicts = [found[name]["verdict"] for name in ("strong", chosen, other, "noise", "same")]
    assert verdicts == ["needed", "replaceable", "replaceable", "no help", "no help"]
    assert (found[chosen]["replaced_by"], found[other]["replaces"]) == ([other], [chosen])
    assert (found["same"]["with"], found["same"]["with_fit"]["status"]) == (None, "infeasible")
    rate = people().y.mean()
    empty = -rate * math.log(rate) - (1 - rate) * math.log(1 - rate)
    assert result["margin"] == pytest.approx(0.02 * (empty - result["best"]))


@pytest.mark.quick_every(3)
@pytest.mark.parametrize(
    "statements",
    [
        "predict y\nscale auto\nuse at most 3 terms",
        "predict y\nscale 600 at odds 50, double every 20\nuse at most 2 features",
        "predict y\nscale auto\nreference auto\nuse at most 2 terms",
        "predict y\ntime t\nhorizon 1\nuse at most 2 terms",
        "predict grade: ordered(0, 1, 2)\nuse at most 2 terms",
    ],
)
def test_each_figure_is_that_of_a_fit_with_one_more_statement(statements):
    text, frame = f"risk score s\nfeature strong, sign, noise, age\n{statements}\n", people(400)
    for name, found in riskdsl.compile(text, frame).worth(threads=1)["features"].items():
        side, line = ("without", "use at most 0 terms of") if found["on_card"] else ("with", "use")
        alone = riskdsl.compile(f"{text}{line} {name}", frame).fit(threads=1).to_dict()
        assert (alone["status"], found[side]) == ("optimal", pytest.approx(alone["objective"], rel=1e-6))


def test_without_time_no_bound_passes_the_truth():
    program = riskdsl.compile("risk score s\npredict y\nfeatures all except t, grade\nuse at most 3 terms", people(400))
    truth, hurried = program.worth(threads=1), program.worth(threads=1, time_limit=0)
    assert hurried["status"] == "feasible"
    for name, found in hurried["features"].items():
        for side in ("with", "without"):
            least, fit = truth["features"][name][side] or math.inf, found[f"{side}_fit"]
            assert (fit["bound"] or 0) <= least + 1e-9 <= (found[side] or math.inf) + 2e-9
            assert fit["status"] != "optimal" or found[side] == pytest.approx(least)
    assert not all(each["proved"] for each in hurried["features"].values())


def test_the_command_prints_both_sides_and_exits_as_fit_does(cli, tmp_path):
    text = f'risk score s\ndata "{SLEEP.as_posix()}"\npredict osa\nfeature sex, snores, hypertension\n'
    (tmp_path / "m.risk").write_text(text + "use at most 2 terms")
    found = json.loads(cli("worth", "m.risk", "--json").stdout)["features"]
    lines = {line.split()[0]: line for line in cli("worth", "m.risk").stdout.splitlines() if line.startswith("  ")}
    assert all(f"{each['with']:.6g}" in lines[name] and each["verdict"] in lines[name] for name, each in found.items())
    (tmp_path / "m.risk").write_text(text + "use at most 1 term\nuse sex, snores")
    assert json.loads(cli("worth", "m.risk", "--json", status=3).stdout)["status"] == "infeasible"


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("gam g\npredict osa\nfeature age", "wrong-kind"),
        ("decision rule r\npredict osa\nfeature age\nrequire fpr <= 50% with confidence 90%", "conflicting-settings"),
    ],
)
def test_what_has_no_best_card_is_refused(text, code):
    with pytest.raises(riskdsl.RiskError) as raised:
        riskdsl.compile(text, SLEEP).worth()
    assert raised.value.diagnostics[0].code == code


def test_a_callback_can_cancel():
    program = riskdsl.compile_file(EXAMPLES / "biopsy.risk")
    with pytest.raises(riskdsl.RiskError, match="cancelled"):
        program.worth(progress=lambda now: now.done < 1)
