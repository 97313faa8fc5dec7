"""What statements mean on a card, beyond what the random models cover."""

import itertools
import json
import os
import signal
import subprocess
import sys
from dataclasses import replace

import highspy
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from brute import every_card, random_case
from support import EXAMPLES, SLEEP, errors, need_solver, points, yes_no_table

import riskdsl
from riskdsl._ir.solving import Answer
from riskdsl._solvers import choice

APNEA = 'predict osa\nfeature age: thresholds(40, 60)\nfeature male = sex == "M"\nfeature hypertension, snores\n'
WIDE = "risk score s\npredict y\nfeatures all\nuse at most 20 terms"


def fitted(text, data=SLEEP, **request):
    return riskdsl.compile(text, data=data).fit(**request)


@pytest.mark.quick_every(5)
@pytest.mark.parametrize("path", sorted(EXAMPLES.rglob("*.risk")), ids=lambda path: path.stem)
def test_example_is_formatted_and_fits_with_a_proof(cli, path):
    cli("fmt", "--check", path)
    result = json.loads(cli("fit", path, "--json").stdout)
    assert result["status"] == (
        "fitted" if result["kind"] == "gam" else "published" if path.stem == "curb65" else "optimal"
    )


def test_the_printed_card_agrees_with_predict():
    fit, frame = (
        riskdsl.compile_file(EXAMPLES / "chads2.risk").fit(),
        pd.read_csv(EXAMPLES / "data/simulated_stroke.csv"),
    )
    score = frame.heart_failure + frame.hypertension + (frame.age >= 75) + frame.diabetes + 2 * frame.prior_stroke
    predicted = fit.predict(frame)
    scores, risks = (
        next(line.split()[1:] for line in str(fit).splitlines() if line.startswith(f"  {word} "))
        for word in ("SCORE", "RISK")
    )
    table = dict(zip(map(int, scores), risks, strict=True))
    assert predicted.score.tolist() == score.tolist()
    assert list(table) == list(range(7))
    assert [table[each] for each in score] == [f"{each:.1%}" for each in predicted.risk]


def test_the_table_lists_only_reachable_scores():
    text = (
        "risk score s\npredict osa\nfeature age: thresholds(40, 60)\n"
        "feature young = age < 30\npoints 2 for age\npoints 5 for young"
    )
    assert fitted(text)._model.scores == (0, 2, 4, 5)


def test_a_rate_on_its_limit_meets_it():
    data = {"x": [1] * 20 + [0] * 80 + [1] * 50, "y": [0] * 100 + [1] * 50}
    text = "decision rule r\npredict y\nfeature x\nuse at most 1 term\nmaximize tpr\nrequire fpr {} 20%"
    assert [fitted(text.format(op), data).to_dict()["metrics"]["tpr"] for op in ("<=", "<")] == [1, 0]


@pytest.mark.parametrize("solver", ["search", "highs"])
def test_at_least_one_of_two_useless_features_gets_points(solver):
    data = pd.DataFrame(list(itertools.product([0, 1], repeat=3)) * 5, columns=["a", "b", "y"])
    assert (
        len(
            points(
                fitted(
                    "risk score s\npredict y\nfeature a, b\nuse at least 1 feature of a, b",
                    data,
                    solver=solver,
                )
            )
        )
        == 1
    )


def test_a_group_without_positives_is_named():
    data = {"x": [0, 1] * 6, "y": [0, 1] * 4 + [0] * 4, "site": ["north"] * 8 + ["south"] * 4}
    (error,) = errors("decision rule r\npredict y\nfeature x\nfair tpr across site within 5%", data)
    assert (error.line, error.code) == (4, "undefined-rate")
    assert "south" in error.message


def test_weights_row_order_and_threads_do_not_change_the_card():
    frame = yes_no_table(1, 600, 24).assign(age=np.arange(600) % 61, w=np.arange(600) % 3)
    frame["twin"] = 1 - frame.x0
    repeated = frame.loc[frame.index.repeat(frame.w)].drop(columns="w").sample(frac=1, random_state=0).iloc[:, ::-1]
    for header in ("risk score s\nscale auto", "decision rule r"):
        text = f"{header}\npredict y\nfeatures all\nuse at most 4 terms\n"
        cards = [fitted(text + "weight w", frame, threads=1), fitted(text, repeated, threads=4)]
        assert points(cards[0]) == points(cards[1])
        assert cards[0].to_dict()["loss"] == pytest.approx(cards[1].to_dict()["loss"], rel=1e-9)


@pytest.mark.parametrize("scale", ["1", "auto"])
def test_a_large_offset_in_a_number_changes_only_the_intercept(scale):
    text = (
        f"risk score s\npredict osa\nfeature x = round(age / 20) + {{}}: number\n"
        f"feature snores\nscale {scale}\npenalty 0.001"
    )
    near, far = (fitted(text.format(offset)) for offset in (0, 10**7))
    assert points(near) == points(far)
    assert near.to_dict()["loss"] == pytest.approx(far.to_dict()["loss"], rel=1e-7)


def test_a_card_without_terms_gives_the_base_rate_at_scale_one():
    fit = fitted(f"risk score s\n{APNEA}scale auto\npenalty 1")
    assert (points(fit), fit.to_dict()["scale"]) == ({}, 1)
    assert fit.predict({"age": [1]})["risk"][0] == pytest.approx(pd.read_csv(SLEEP).osa.mean())


def test_missing_special_and_unseen_values():
    data = {"x": [1, 2, 8, 9, -7, None] * 10, "job": ["a", "b", "c"] * 20, "y": [0, 0, 1, 1, 1, 1] * 10}
    text = (
        "risk score s\npredict y\nfeature x: thresholds(5)\nspecial -7 for x\n"
        "feature job\npoints 1 for job\nuse at most 6 terms"
    )
    fit = fitted(text, data)
    given = points(fit)
    predicted = fit.predict({"job": ["a", "a", "a", "z", None], "x": [5, -7, None, 4.999, 1]})
    assert predicted["score"].tolist() == [
        given["x >= 5"] + 1,
        given["x == -7"] + 1,
        given["x is missing"] + 1,
        1,
        1,
    ]
    assert predicted["notes"].tolist() == ["", "", "", "job has an unseen level", "job is missing"]


def test_automatic_thresholds_are_round_and_split_off_a_common_value():
    random = np.random.default_rng(0)
    data = {"x": random.lognormal(8, 1, 900) * (random.random(900) < 0.4), "y": random.integers(0, 2, 900)}
    first, *rest = riskdsl.compile("risk score s\npredict y\nfeature x: thresholds(max = 6)\npenalty 0.1", data).terms
    assert first == "x > 0"
    assert len(rest) == 5
    assert all(float(name.split()[-1]) % 100 == 0 for name in rest)


def test_monotone_holds_features_on_one_column_together():
    age = np.arange(20, 90).repeat(6)
    data = {"age": age, "y": ((age >= 40) & (age < 70)) ^ (np.arange(len(age)) % 6 == 0)}
    text = "risk score s\npredict y\nfeature age: thresholds(40)\nfeature old = age >= 70\nuse at most 2 terms\n"
    steps = [
        np.diff(fitted(text + extra, data).predict({"age": range(120)})["score"]).min()
        for extra in ("", "monotone increasing age")
    ]
    assert steps[0] < 0 == steps[1]


def test_a_risk_limit_holds_for_cases_that_training_lacks():
    frame = pd.read_csv(SLEEP).query("sex == 'F' or snores == 1")
    fit = fitted(f"risk score s\n{APNEA}use at most 4 terms\nrequire risk >= 60% when male", frame)
    cases = pd.DataFrame(itertools.product([20, 50, 70], [0, 1], [0, 1]), columns=["age", "hypertension", "snores"])
    assert fit.predict(cases.assign(sex="M")).risk.min() >= 0.6


def test_a_clash_is_shown_with_the_nearest_limit_that_works(cli, tmp_path):
    text = f"decision rule r\n{APNEA}use at most 3 terms\nsign positive snores\nrequire fpr <= 5%\n"
    (tmp_path / "m.risk").write_text(text + "require tpr >= 90%")
    ran = cli("fit", "m.risk", "--data", SLEEP, "--json", "-o", "fit.json", status=3)
    result, best = json.loads(ran.stdout), fitted(text + "maximize tpr").to_dict()["metrics"]["tpr"]
    assert [each["line"] for each in result["conflict"]] == [8, 9]
    assert result["conflict_is_smallest"]
    assert result["conflict"][1]["nearest"] == np.floor(best * 1000) / 1000
    assert "require tpr >= 90%" in ran.stderr
    assert not (tmp_path / "fit.json").exists()


def test_the_clash_is_a_smallest_one_not_just_a_minimal_one():
    text = (
        f"risk score s\n{APNEA}use male\nuse snores\nuse at most 1 term\n"
        "require points(hypertension) >= 1\nsign negative hypertension"
    )
    with pytest.raises(riskdsl.NoModelError) as caught:
        fitted(text)
    assert [each["line"] for each in caught.value.result["conflict"]] == [9, 10]


def test_a_time_out_is_not_called_infeasible(cli, tmp_path):
    yes_no_table(2, 3000, 60).to_csv(tmp_path / "d.csv", index=False)
    (tmp_path / "m.risk").write_text(WIDE + "\nrequire accuracy >= 97%")
    assert (
        json.loads(cli("fit", "m.risk", "--data", "d.csv", "--time-limit", 0.5, "--json", status=4).stdout)["status"]
        == "unknown"
    )


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["search", "highs", "lcpa", "glpk"])
def test_a_stopped_fit_keeps_its_card_and_the_relaxations_bound(solver):
    need_solver(solver)
    program = riskdsl.compile(WIDE, yes_no_table(3, 1500, 70))
    result = program.fit(solver, progress=lambda progress: progress.best is None or progress.seconds < 1).to_dict()
    assert result["status"] == "feasible"
    assert result["terms"]
    frame = yes_no_table(3, 1500, 70)
    relaxed = sm.Logit(frame.pop("y"), sm.add_constant(frame)).fit(disp=False)
    assert -relaxed.llf / 1500 - 1e-6 <= result["bound"] <= result["objective"]


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_reaches_the_host_with_the_best_card(request):
    # A shell's background jobs start with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    program = riskdsl.compile(WIDE, yes_no_table(3, 1500, 70))

    def interrupt(progress):
        # A gap needs a card too. With cold kernels, the bound comes first.
        if progress.gap is not None and not progress.stage.startswith("compiling") and not sent:
            sent.append(True)
            signal.raise_signal(signal.SIGINT)

    sent = []
    with pytest.raises(KeyboardInterrupt) as caught:
        program.fit(progress=interrupt)
    result = caught.value.fit.to_dict()
    assert result["status"] == "feasible"
    assert 0 < result["bound"] < result["objective"]


def test_a_gap_ends_the_search_with_a_bound_within_it():
    result = fitted(WIDE + "\nsolve search(gap = 30%)", yes_no_table(3, 1500, 70)).to_dict()
    assert result["status"] == "feasible"
    assert 0 < result["gap"] <= 0.3 + 1e-9


@pytest.mark.parametrize("spoil", [{"points": (1, 1, 1, 1, 1)}, {"objective": 0.1}])
def test_verification_refuses_a_wrong_answer(monkeypatch, spoil):
    solve = choice.solve
    monkeypatch.setattr(choice, "solve", lambda *given: Answer((replace(solve(*given).cards[0], **spoil),), 0.1))
    with pytest.raises(riskdsl.RiskError, match="not-verified"):
        fitted(f"risk score s\n{APNEA}use at most 2 terms")


@pytest.mark.parametrize("suffix", ["lp", "mps"])
@pytest.mark.parametrize("header", ["risk score s", "decision rule r"])
def test_highs_alone_solves_the_written_file_to_the_same_optimum(cli, tmp_path, header, suffix):
    (tmp_path / "m.risk").write_text(f"{header}\n{APNEA}feature under = age <= 60\nuse at most 3 terms")
    cli("compile", "m.risk", "--data", SLEEP, "-o", f"m.{suffix}")
    highs, result = highspy.Highs(), riskdsl.compile_file("m.risk", SLEEP).fit().to_dict()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("mip_rel_gap", 0)
    highs.readModel(f"m.{suffix}")
    highs.run()
    values = dict(zip(highs.allVariableNames(), highs.allVariableValues(), strict=True))
    found = [
        round(values[term["points"]]) for term in json.loads((tmp_path / f"m.{suffix}.map.json").read_text())["terms"]
    ]
    assert np.count_nonzero(found) == len(result["terms"])
    if header.startswith("risk"):
        assert highs.getObjectiveValue() == pytest.approx(result["objective"], rel=1e-6)
    else:
        assert int(highs.getObjectiveValue()) == result["errors"]


def test_a_file_that_is_only_a_relaxation_says_so(cli, tmp_path):
    (tmp_path / "m.risk").write_text("risk score s\npredict osa\nfeature x = bmi / 7: number\nuse at most 1 term")
    assert "relaxation" in cli("compile", "m.risk", "--data", SLEEP, "-o", "m.lp").output
    assert "relaxation" in (tmp_path / "m.lp").read_text().splitlines()[0]
    assert "relaxation" not in cli("compile", "m.risk", "--data", SLEEP, "-o", "m.nl").output


def test_data_reduction_drops_indicators_and_keeps_the_optimum():
    from riskdsl._lower.card import lower
    from riskdsl._search.pool import Pool

    program = riskdsl.compile(f"decision rule r\n{APNEA}use at most 5 terms", SLEEP)
    problem, best = program._compiled.lowered.problem, program.fit()
    known = Pool(problem).offer(points(best).get(name, 0) for name in program.terms)
    assert len(lower(problem, "milp", known).structure.model.flag) < len(lower(problem, "milp").structure.model.flag)
    assert program.fit("highs").to_dict()["errors"] == best.to_dict()["errors"]


@pytest.mark.slow
def test_a_solver_without_an_entry_still_runs():
    case = random_case(2, is_rule=True)
    result = riskdsl.compile(case.source, case.frame).fit("appsi_highs").to_dict()
    assert result["objective"] == pytest.approx(every_card(case)[0][0])


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="uses a shell script")
def test_a_solver_that_overruns_is_stopped_and_the_card_kept(tmp_path):
    (tmp_path / "glpsol").write_text(
        '#!/bin/sh\ncase "$1" in --version) echo "GLPK LP/MIP Solver 5.0";; *) sleep 600;; esac\n'
    )
    (tmp_path / "glpsol").chmod(0o755)
    command = [
        sys.executable,
        "-m",
        "riskdsl",
        "fit",
        EXAMPLES / "sleep_apnea.risk",
        "--solver",
        "glpk",
        "--time-limit",
        "3",
    ]
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    assert "is not proved to be the best" in " ".join(
        subprocess.run(command, env=environment, capture_output=True, text=True, check=True, timeout=200).stdout.split()
    )


@pytest.mark.parametrize(
    ("solver", "code"), [("nothing", "no-solver"), ("ipopt", "unfit-solver"), ("lcpa", "unfit-solver")]
)
def test_absent_and_unfit_solvers_are_told_apart(cli, solver, code):
    assert f"[{code}]" in cli("fit", EXAMPLES / "sleep_apnea.risk", "--solver", solver, status=1).stderr
