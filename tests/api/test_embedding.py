"""The Python API, scikit-learn, `init` and the language server."""

import json
import pickle
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import EXAMPLES, SLEEP, points
from threadpoolctl import threadpool_info, threadpool_limits

import riskdsl
from riskdsl.sklearn import RiskClassifier, RiskRegressor

FRAME = pd.read_csv(SLEEP)
SIZED = (
    "risk score s\nfeature age: thresholds(40, 60)\nfeature sex, snores, hypertension\n"
    "let size = 1\nuse at most size terms\n"
)


def test_the_embedding_example_equals_the_best_affordable_subset():
    example = runpy.run_path(str(EXAMPLES / "budget.py"))
    source = riskdsl.init(SLEEP, "osa").replace("max = 20", "max = 4")  # few enough cuts to prove each fit
    found = example["best_card_within"](1, source)
    # A minute buys either the two cheapest questions, or the one on snoring.
    features = set(riskdsl.compile(source, SLEEP).to_pyomo().feature_used)
    affordable = [
        f"{source}use at most 0 features of {', '.join(features - kept)}" for kept in ({"age", "sex"}, {"snores"})
    ]
    best = min((riskdsl.compile(text, SLEEP).fit() for text in affordable), key=lambda fit: fit.to_dict()["objective"])
    assert (found.status, points(found)) == ("optimal", points(best))


@pytest.mark.parametrize("extra", ["", "decide auto\nrequire tpr >= 70%"])
def test_from_pyomo_verifies_what_the_host_solved(extra):
    program = riskdsl.compile(f"{SIZED}predict osa\n{extra}", FRAME, constants={"size": 2})
    model = program.to_pyomo()
    with pytest.raises(riskdsl.RiskError, match="unsolved"):
        program.from_pyomo(model)
    pyo.SolverFactory("highs").solve(model)
    assert program.from_pyomo(model).to_dict()["loss"] == pytest.approx(program.fit().to_dict()["loss"], rel=1e-4)
    for term in program.terms:
        model.points[term].value = 1
    with pytest.raises(riskdsl.RiskError, match="use at most size terms"):
        program.from_pyomo(model)


def test_threads_compile_and_fit_at_once_in_silence(capfd):
    def fit(size):
        return points(riskdsl.compile(SIZED + "predict osa", FRAME, constants={"size": size}).fit())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fit, [1, 2, 3, 4])) == list(map(fit, [1, 2, 3, 4]))
    assert capfd.readouterr() == ("", "")


def test_errors_survive_pickling():
    with pytest.raises(riskdsl.NoModelError) as caught:
        riskdsl.compile(SIZED + "predict osa\nuse sex, snores", FRAME).fit()
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.status, copy.result, str(copy)) == ("infeasible", caught.value.result, str(caught.value))


def test_estimators_work_in_pipelines_and_searches():
    x, y = FRAME.drop(columns="osa"), FRAME.osa.map({0: "no", 1: "sick"})
    pipeline = make_pipeline(FunctionTransformer(), RiskClassifier(SIZED))
    search = GridSearchCV(pipeline, {"riskclassifier__size": [1, 4]}, scoring="roc_auc", cv=2).fit(x, y)
    assert search.best_params_ == {"riskclassifier__size": 4}
    direct = riskdsl.compile(SIZED + "predict osa", FRAME, constants={"size": 4}).fit().predict(FRAME)
    copy = pickle.loads(pickle.dumps(clone(search.best_estimator_).fit(x, y)))
    assert copy.predict_proba(x)[:, 1].tolist() == direct.risk.tolist()
    assert (copy.predict(x) == "sick").tolist() == (direct.decision == 1).tolist()
    assert cross_val_score(RiskRegressor("gam g\nfeatures all"), x.drop(columns="age"), x.age, cv=2).min() > 0.1


def test_a_regressor_with_an_exposure_predicts_counts():
    x = pd.DataFrame({"urban": [0, 1] * 200, "years": [1, 1, 4, 4] * 100})
    counts, source = x.years * (2 + 3 * x.urban), "gam g\nfeature urban\nexposure years\nlearn least_squares"
    np.testing.assert_allclose(RiskRegressor(source).fit(x, counts).predict(x), counts, rtol=0.02)
    with pytest.raises(riskdsl.RiskError, match="goes in `RiskRegressor`"):
        RiskClassifier(source).fit(x, x.urban)
    with pytest.raises(riskdsl.RiskError, match="a model with `time`"):
        RiskRegressor("gam g\nfeature urban\ntime years").fit(x, x.urban)


def test_a_classifier_says_yes_to_the_class_that_predict_names():
    frame = FRAME.assign(osa=np.where(FRAME.osa, "apnea", "none"))
    x, source = frame.drop(columns="osa"), SIZED + 'predict osa == "apnea"\nsign positive snores'
    named, plain = (RiskClassifier(source).fit(x, y) for y in (frame.osa, frame.osa == "apnea"))
    assert points(named.fit_) == points(plain.fit_) == points(riskdsl.compile(source, frame).fit())
    assert ((named.predict(x) == "apnea") == plain.predict(x)).all()
    np.testing.assert_array_equal(named.predict_proba(x)[:, ::-1], plain.predict_proba(x))
    assert (named.classes_[1 * (named.decision_function(x) > 0)] == named.predict(x)).all()
    assert named.fit_.evaluate(frame)["metrics"]["auc"] > 0.6
    with pytest.raises(riskdsl.RiskError, match="leaves it open"):
        RiskClassifier(SIZED + "predict osa == 0").fit(x, FRAME.osa)


@pytest.mark.quick_every(7)
@parametrize_with_checks(
    [
        RiskClassifier("risk score s\nfeatures all: thresholds(max = 4)\nuse at most 2 terms\nscale auto"),
        RiskRegressor("gam g\nfeatures all"),
    ]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", ["score", "rule", "gam"])
def test_init_writes_a_model_that_fits_as_it_stands(cli, tmp_path, kind):
    frame = FRAME[:400].rename(columns={"bmi": "BMI (kg/m2)"}).assign(
        patient_id=range(400), seen=pd.date_range("2020-01-01", periods=400), treated=FRAME.osa[:400],
        osa=np.where(FRAME.age[:400] % 2 & FRAME.osa[:400], "severe", "mild"), age=[-99, -99, "?", *FRAME.age[3:400]],
    )  # fmt: skip
    frame.assign(treated=frame.osa == "severe").to_csv("d.csv", index=False)
    text = cli("init", "d.csv", "--predict", "osa", "--kind", kind).stdout
    (tmp_path / "m.risk").write_text(text)
    for part in (
        'predict osa == "severe"',
        "except patient_id, seen, treated",
        "leak",
        "# missing -99 for age",
        'missing "?" for age',
    ):
        assert part in text
    cli("fmt", "--check", "m.risk")
    assert "may hold your edits" in cli("init", "d.csv", "--predict", "osa", "-o", "m.risk", status=1).stderr
    assert json.loads(cli("fit", "m.risk", "--json").stdout)["status"] in ("optimal", "fitted")


def test_the_language_server_over_standard_io(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-m", "riskdsl", "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:

        def exchange(method, params, request=True):
            body = json.dumps(
                {"jsonrpc": "2.0", "method": method, "params": params, **({"id": 1} if request else {})}
            ).encode()
            server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            server.stdin.flush()
            headers = dict(line.split(b": ") for line in iter(server.stdout.readline, b"\r\n"))
            return json.loads(server.stdout.read(int(headers[b"Content-Length"])))["result" if request else "params"]

        try:
            (tmp_path / "d.csv").write_text("y,Age (years),bmi\n0,1,2\n1,2,3\n")
            text, document = (
                'gam   g\ndata "d.csv"\npredict y\nfeature `😀` = bmii\n',
                {"uri": (tmp_path / "m.risk").as_uri()},
            )
            exchange("initialize", {"processId": None, "rootUri": None, "capabilities": {}})
            opened = exchange(
                "textDocument/didOpen",
                {"textDocument": {**document, "languageId": "risk", "version": 1, "text": text}},
                False,
            )
            assert [(each["code"], each["range"]["start"]) for each in opened["diagnostics"]] == [
                ("unknown-column", {"line": 3, "character": 15})
            ]
            change = {
                "textDocument": {**document, "version": 2},
                "contentChanges": [{"text": text.replace("bmii", "bmi")}],
            }
            assert exchange("textDocument/didChange", change, False)["diagnostics"] == []
            at = {"textDocument": document, "position": {"line": 2, "character": 8}}
            assert "`Age (years)`" in [each.get("insertText") for each in exchange("textDocument/completion", at)]
            assert "monotone" in [
                each["label"]
                for each in exchange("textDocument/completion", at | {"position": {"line": 4, "character": 0}})
            ]
            assert "The outcome" in exchange("textDocument/hover", at)["contents"]["value"]
            (edit,) = exchange(
                "textDocument/formatting",
                {"textDocument": document, "options": {"tabSize": 2, "insertSpaces": True}},
            )
            assert edit["newText"].startswith("gam g\n")
            assert "groups" in [each["label"] for each in exchange("textDocument/completion", at)]
            card = 'risk score s\ndata "d.csv"\npredict y\nfeature bmi: bins(3)\nuse at most 1 term\n'
            card += 'label bmi >= 3 "Heavy"\nbands "low" score < 1, "high"\npoints 0 for bmi < 4\n'
            (found,) = exchange("textDocument/didChange", change | {"contentChanges": [{"text": card}]}, False)[
                "diagnostics"
            ]
            assert found["range"]["start"]["line"] == 7 and "`bmi < 4` is not a line of `bmi`" in found["message"]
        finally:
            server.kill()


def test_fits_that_overlap_give_the_host_its_blas_threads_back():
    program = riskdsl.compile("gam g\npredict osa\nfeature age\nlearn least_squares", FRAME)
    first_began, second_began, first_ended = Event(), Event(), Event()

    def first():
        program.fit(progress=lambda _: (first_began.set(), second_began.wait(60)))
        first_ended.set()

    with threadpool_limits(2), ThreadPoolExecutor(1) as pool:
        before = [each["num_threads"] for each in threadpool_info()]
        running = pool.submit(first)
        first_began.wait(60)
        program.fit(progress=lambda _: (second_began.set(), first_ended.wait(60)))
        running.result()
        assert [each["num_threads"] for each in threadpool_info()] == before


@pytest.mark.parametrize(("answer", "stops"), [(False, True), (np.False_, True), (None, False), (0, False)])
def test_a_callback_cancels_with_any_false(answer, stops):
    program = riskdsl.compile("gam g\npredict osa\nfeature age, bmi", FRAME)
    assert [each.code for each in program.fit(progress=lambda _: answer).diagnostics] == ["cut-short"] * stops


def test_a_parsed_model_compiles_and_anything_else_is_refused_in_words():
    text = SIZED + "predict osa"
    tree = riskdsl.parse(text)
    assert riskdsl.compile(tree, FRAME).terms == riskdsl.compile(text, FRAME).terms
    assert (riskdsl.check(tree), riskdsl.format(tree)) == ([], text + "\n")
    for other in (EXAMPLES / "biopsy.risk", None, replace(tree, children=tree.children[:-1])):
        with pytest.raises(riskdsl.RiskError, match=r"error\[type\]"):
            riskdsl.compile(other, FRAME)


def test_a_function_of_constants_is_a_constant():
    text = SIZED + "predict osa\nscale 20 / log(2)\npenalty min(round(-0.00125, 4), 1) + sqrt(0.25)"
    spec = riskdsl.compile(text, FRAME)._compiled.prepared.spec
    assert (spec.scale, spec.penalty) == pytest.approx((20 / np.log(2), 0.4987))
