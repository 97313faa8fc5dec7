"""Statements crossed at random, and every command run on each model. The data are simulated.

With RISKDSL_SEED set, there are many more draws, and they follow from that seed.
"""

import io
import json
import os
import runpy

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import riskdsl
from riskdsl._cli import main

SEED = int(os.environ.get("RISKDSL_SEED", "0"))
DRAWS = 120 if "RISKDSL_SEED" in os.environ else 9
ROWS = 240
# A refusal is an answer, unless it is one of these.
FAILURES = ("not-verified", "internal", "damaged-fit", "edited-fit", "solver-failed")

MODELS = [
    ["risk score m", "predict y", "use at most 5 terms"],
    ["risk score m", "predict y", "scale 600 at odds 50, double every 20"],
    ["decision rule m", "predict y", "use at most 3 terms"],
    ["risk score m", "predict y", "time t", "use at most 3 terms"],
    ["gam m", "predict y"],
    ["gam m", "predict count"],
    ["risk score m", "predict y", "time years", "competing not y and w == 2", "use at most 3 terms"],
    ["risk score m", "predict min(count, 2): ordered(0, 1, 2)", "use at most 3 terms"],
    ["gam m", "predict min(count, 2): ordered(0, 1, 2)"],
]
AMOUNTS = ["", ": thresholds(max = 2)", ": thresholds(20, 30)", ": bins(20)", ": bins(max = 3)", ": number", ": spline"]
LEVELS = ["", ": categories(max = 2)", ': ordered("u", "v", "w", "z")', ': groups(("u", "z"), "v", "w")']
FEATURES = [
    [f"feature x{kind}" for kind in AMOUNTS],
    [f"feature a, b{kind}" for kind in AMOUNTS],
    ["feature grade: thresholds(max = 2)", "feature grade: categories", "feature grade: ordered(0, 1, 2, 3, 4)"],
    [f"feature job{kind}" for kind in LEVELS],
    ["feature flag", "feature flag", "feature both = flag and x > 25", "feature ratio = x / (1 + grade)"],
]
# Each is kept if the model so far can take it.
STATEMENTS = [
    *("fill median for x", "fill 0 for flag", 'fill "u" for job', "fill median for a", "missing -9 for b"),
    *("special -9, -7 for all", "special -9 for a, b", "special -9 for a, b", "special -7 for x"),
    *('label x "X (mg)"', 'label a == -9 "No record"', 'label job == "v" "Vet"', 'label y "the event"'),
    *("weight w", "cluster site", "rows where grade > 0", "seed 3", "horizon 2, 5", "exposure t"),
    *("points 0..3", "points -2..2 for x", "points 1 for flag", "points 0, 2 across x", "points 0 for x is missing"),
    *("points 2 for flag is missing", "points -1..1 for a == -9", "points -1 for grade is missing", "intercept -9..9"),
    *("use at most 2 features", "use at least 2 features", "use x", "use flag if x", "penalty 0.002"),
    *("sign positive flag", "monotone increasing x", "monotone decreasing a", "shape valley x", "shape concave b"),
    *(
        "scale 2",
        "scale auto",
        "scale auto(shrink = true)",
        "decide risk >= 30%",
        "decide auto",
        "minimize 2 * fn + fp",
    ),
    *('bands "low" < 30%, "high"', "require fpr <= 40%", "require fpr <= 60% with confidence 80%"),
    *("require risk <= 95% when grade == 0", "require points(flag) >= 0", "fair tpr across sex within 25%"),
    *("fair calibration across sex within 15%", "link log", "family tweedie(power = 1.5)", "learn least_squares"),
    *("learn backfitting", "learn boosting(rounds = 30)", "pair x, flag", "pairs 1", "repair x: flatten(20, 30)"),
    *("repair flag: erase", "points 1 for x >= 20", 'points 0..1 for job == "v"', 'label a < 20 "R1: Low"'),
    *('bands "low" score < 2, "high"', "reference auto", "monotone auto all", "decide top 30%"),
    "fair negative_rate across sex within 20%",
]


def simulated(random):
    frame = pd.DataFrame({name: random.integers(5, 45, ROWS).astype(float) for name in ("x", "a", "b")})
    frame["grade"], frame["flag"] = random.permutation(ROWS) % 5, 1.0 * (random.random(ROWS) < 0.4)
    frame["job"] = random.permutation(["z"] * 3 + list(random.choice(["u", "v", "w"], ROWS - 3)))
    has_no_record = random.random(ROWS) < 0.15
    linear = frame.x / 12 - frame.a / 20 + frame.flag + frame.grade / 3 + 2 * has_no_record - 2.5
    frame["y"], frame["count"] = 1 * (random.logistic(size=ROWS) < linear), random.poisson(np.exp(linear / 2))
    frame["t"], frame["w"] = (0.1 + random.exponential(6, ROWS)).round(1), random.integers(1, 3, ROWS)
    frame["years"] = np.ceil(frame.t / random.choice([0.1, 5]))
    frame["site"], frame["sex"] = random.integers(0, 30, ROWS), random.choice(["f", "m"], ROWS)
    frame.loc[has_no_record, ["a", "b"]] = -9
    for name, value in (("x", -7), ("x", np.nan), ("flag", np.nan), ("job", None)):
        frame.loc[random.choice(ROWS, random.choice([0, 4, 30]), replace=False), name] = value
    return frame


def crossed(kind, frame, random):
    lines, features = list(kind), [random.choice(each) for each in FEATURES if random.random() < 0.7]
    for line in [*features, "feature sex", *random.choice(STATEMENTS, 25, replace=False)]:
        try:
            riskdsl.compile("\n".join([*lines, line]), frame)
        except riskdsl.RiskError:
            continue
        lines.append(str(line))
    return "\n".join(lines) + "\n"


def run(*arguments, may_refuse=False):
    """The command's output, or `None` where it refuses with a message."""
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert not any(f"[{code}]" in result.stderr for code in FAILURES), result.stderr
    if may_refuse and result.exit_code in (1, 3, 4):
        assert "error" in result.stderr
        return None
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.slow
@pytest.mark.parametrize("draw", range(DRAWS))
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_every_command_takes_a_random_model(draw, tmp_path, monkeypatch, few_resamples):
    random = np.random.default_rng([SEED, draw])
    frame, kind = simulated(random), MODELS[draw % len(MODELS)]
    source = crossed(kind, frame, random)
    print(source)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.risk").write_text(source)
    frame.to_csv("train.csv", index=False)
    new = simulated(random)
    new.loc[:2, "a"], new.loc[3, "grade"], new.loc[4, "job"] = -9, np.nan, "unheard of"
    new.to_csv("new.csv", index=False)
    model, quickly = ("m.risk", "--data", "train.csv"), ("--time-limit", "0.3", "--threads", "1")

    run("fmt", "--check", "m.risk")
    run("check", *model)
    run("compile", *model, may_refuse="with confidence" in source or "shrink" in source)
    studies = [("cv", "--folds", "2"), ("validate", "--bootstrap", "2"), ("sweep", "--terms", "2..2"), ("worth",)]
    for study in [*studies, ("study", "--bootstrap", "2", "--test", "new.csv", "--by", "sex", "-o", "study.html")]:
        run(*study, *model, *quickly, may_refuse=True)
    if run("fit", *model, *quickly, "-o", "fit.json", "--json", may_refuse=True) is None:
        return
    fit = riskdsl.load("fit.json")
    assert fit.status in ("optimal", "feasible", "fitted")
    assert all(each["holds"] for each in fit.to_dict()["constraints"])
    assert all(row["feature"] for row in fit.table())
    assert str(fit)

    json.loads(run("explain", "fit.json", "new.csv", "--row", "1", "--json"))
    json.loads(run("drift", "fit.json", "new.csv", "--json"))
    run("evaluate", "fit.json", "new.csv", "--by", "sex")
    run("report", "fit.json", "new.csv", "-o", "report.html")
    run("recalibrate", "fit.json", "new.csv", "-o", "again.json", may_refuse=True)
    run("export", "fit.json", "--to", "sql", "--reasons", "2")
    run("export", "fit.json", "--to", "markdown")
    for target in ("scorecard", "form", "pmml"):
        run("export", "fit.json", "--to", target, may_refuse=fit.kind == "gam")
    run("export", "fit.json", "--to", "tariff", may_refuse=True)
    if fit.kind != "gam" and "with confidence" not in source:
        again = riskdsl.compile(run("export", "fit.json", "--to", "risk"), "train.csv").fit(threads=1)
        assert list(again.predict(new)["score"]) == list(fit.predict(new)["score"])

    said = pd.read_csv(io.StringIO(run("predict", "fit.json", "new.csv", "--reasons", "2")))
    run("export", "fit.json", "--to", "python", "--reasons", "2", "-o", "exported.py")
    exported = pd.DataFrame(map(runpy.run_path("exported.py")["predict"], new.to_dict("records")))
    for name in exported:
        if name.startswith(("reason", "notes", "band")):
            found, expected = (table[name].astype(object).fillna("").tolist() for table in (exported, said))
            assert found == expected, name
        else:
            assert exported[name].fillna(0).to_numpy() == pytest.approx(said[name].fillna(0).to_numpy()), name
