"""What surrounds an outside solver: its bound at a limit, its process, its files and its free edition."""

import json
import re
import subprocess
import sys

import pytest
import statsmodels.api as sm
from support import EXAMPLES, SLEEP, need_solver, yes_no_table

import riskdsl
from riskdsl._solvers import outside
from riskdsl._solvers.catalogue import CATALOGUE, solver_named

SCORE = "risk score s\npredict y\nfeatures all\nuse at most 5 terms\n"
APNEA = "predict osa\nfeature snores\nfeature hypertension\nfeature old = age >= 60\nuse at most 2 terms\n"


def on_import(monkeypatch, folder, module, code):
    """Has every new Python process run this code as it begins to import the module."""
    (folder / "sitecustomize.py").write_text(
        "import os, sys, threading, time\n"
        "def hook(event, details):\n"
        f"    if event == 'import' and details[0] == {module!r}:\n"
        f"        {code}\n"
        "sys.addaudithook(hook)\n"
    )
    monkeypatch.syspath_prepend(folder)


@pytest.mark.parametrize("scale", ["1", "auto"])
@pytest.mark.parametrize("ending", ["cancelled", "broken"])
def test_a_solver_that_gives_no_bound_leaves_one_between_the_relaxation_and_the_optimum(
    monkeypatch, tmp_path, ending, scale
):
    frame = yes_no_table(3, 600, 12)
    least = -sm.Logit(frame.y, sm.add_constant(frame.drop(columns="y"))).fit(disp=False).llf / len(frame)
    # A term and its opposite are collinear with the intercept.
    program = riskdsl.compile(f"{SCORE}scale {scale}", frame.assign(opposite=1 - frame.x0))
    on_import(monkeypatch, tmp_path, "pyomo", "os._exit(1)")
    found = program.fit("highs", progress=lambda progress: ending == "broken" or progress.best is None)
    assert found.status == "feasible"
    assert least - 1e-7 <= found.to_dict()["bound"] < program.fit().to_dict()["objective"]
    assert ending == "cancelled" or "solver-failed" in [each.code for each in found.diagnostics]


def test_loading_a_solver_is_off_the_clock(monkeypatch, tmp_path):
    """The solver's import does not end before the clock has been seen to stand still."""
    seen = tmp_path / "seen"
    on_import(monkeypatch, tmp_path, "highspy", f"while not os.path.exists({str(seen)!r}): time.sleep(0.01)")
    readings = []

    def progress(now):
        if now.stage == "loading highs":
            readings.append(now.seconds)
        if len(readings) == 3:
            seen.touch()

    assert riskdsl.compile(f"risk score s\n{APNEA}", SLEEP).fit("highs", progress=progress).status == "optimal"
    assert readings[0] == readings[2]


def test_a_solver_that_never_loads_is_given_up(monkeypatch, tmp_path):
    on_import(monkeypatch, tmp_path, "pyomo", "time.sleep(600)")
    monkeypatch.setattr("riskdsl._solvers.process._MOST_LOADING_SECONDS", 0.1)
    found = riskdsl.compile(f"risk score s\n{APNEA}", SLEEP).fit("highs")
    assert any("could not be loaded" in each.message for each in found.diagnostics)


def test_nothing_reads_standard_input_while_a_solver_loads(monkeypatch, tmp_path):
    """On Windows, a native library would hang."""
    state = "threading.active_count(), os.path.samestat(os.fstat(0), os.stat(os.devnull))"
    on_import(monkeypatch, tmp_path, "highspy", f"print({state}, file=open({str(tmp_path / 'state')!r}, 'w'))")
    riskdsl.compile(f"risk score s\n{APNEA}", SLEEP).fit("highs")
    assert (tmp_path / "state").read_text().split() == ["1", "True"]


@pytest.mark.slow
def test_a_solvers_banner_stays_out_of_the_json():
    need_solver("gurobi")
    command = ["fit", EXAMPLES / "sleep_apnea.risk", "--solver", "appsi_gurobi", "--json"]
    ran = subprocess.run([sys.executable, "-m", "riskdsl", *command], capture_output=True, text=True, check=True)
    assert json.loads(ran.stdout)["status"] == "optimal"


@pytest.mark.quick_every(3)
@pytest.mark.parametrize("solver", ["gurobi", "cplex", "xpress"])
def test_a_model_too_large_for_a_free_edition_says_so(monkeypatch, solver):
    need_solver(solver)
    monkeypatch.setattr(outside, "is_open", lambda pool: True)  # so that the solver gets the whole model
    monkeypatch.setattr(outside, "guess", lambda pool, watch: pool.offer([0] * 24))
    program = riskdsl.compile(SCORE.replace("risk score", "decision rule"), yes_no_table(1, 2700, 24))
    found = program.fit(solver, time_limit=10)
    failures = [each.message for each in found.diagnostics if each.code == "solver-failed"]
    if not failures:
        pytest.skip(f"{solver} has a full licence")
    assert failures[0].endswith(f"too large for its free edition, which takes {CATALOGUE[solver].free_edition}")


@pytest.mark.parametrize(("flag", "suffix"), [("--freemps", "mps"), ("--lp", "lp")])
def test_glpk_alone_solves_the_written_file(cli, tmp_path, flag, suffix):
    need_solver("glpk")
    (tmp_path / "m.risk").write_text(f"risk score s\n{APNEA}")
    cli("compile", "m.risk", "--data", SLEEP, "-o", f"m.{suffix}")
    subprocess.run(["glpsol", flag, f"m.{suffix}", "-o", "solution"], capture_output=True, check=True)
    objective = float(re.search(r"Objective:.*= (\S+)", (tmp_path / "solution").read_text())[1])
    assert objective == pytest.approx(riskdsl.compile_file("m.risk", SLEEP).fit().to_dict()["objective"], rel=1e-6)


def test_a_hosts_model_keeps_cards_far_from_the_best():
    import pyomo.environ as pyo

    program = riskdsl.compile(f"risk score s\n{APNEA}", SLEEP)
    model = program.to_pyomo()
    model.points["snores"].fix(-5)
    pyo.SolverFactory("highs").solve(model)
    stated = riskdsl.compile(f"risk score s\n{APNEA}require points(snores) <= -5", SLEEP).fit()
    assert pyo.value(model.objective) == pytest.approx(stated.to_dict()["objective"], rel=1e-4)


def test_pyomos_other_spellings_keep_the_solvers_limits():
    assert solver_named("gurobi_persistent").route.driver == "through_pyomo"
    assert solver_named("gurobi_persistent").options["time"] == "TimeLimit"
    assert not solver_named("lcpa_direct").module


def test_only_the_search_lists_alternatives():
    program = riskdsl.compile("risk score s\npredict y\nfeatures all", yes_no_table(0, 200, 3))
    assert len(program.fit("search", alternatives=2).alternatives) == 2
    with pytest.raises(riskdsl.RiskError, match="cannot list alternatives"):
        program.fit("highs", alternatives=2)
