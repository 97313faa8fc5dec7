"""Time to an event: beside scikit-survival's lasso and boosted Cox models."""

from pathlib import Path

import datasets
import numpy as np
import pandas as pd
from measure import publish
from sksurv.ensemble import GradientBoostingSurvivalAnalysis
from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv

import riskdsl as library
from riskdsl._data.read import read_table
from riskdsl._ir.spec import ReadOptions
from riskdsl._scoring.evaluate import TableRows

TERMS, MOST_POINTS = 5, 5
MODEL = "predict y\ntime t\nfeatures all\n"
CARD = f"risk score s\n{MODEL}scale auto\nuse at most {TERMS} terms"


def term_values(program, *frames: pd.DataFrame) -> list[np.ndarray]:
    """The card's candidates on each table, by row and term."""
    terms, columns = program._compiled.lowered.problem.terms, program._compiled.prepared.columns
    rows = (TableRows(read_table(each, ReadOptions()), columns) for each in frames)
    return [np.array([each.amounts(term.expr) for term in terms]).T for each in rows]


def _rounded_lasso(program, train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    """The last model on the path with few enough terms, stretched to the most points, on the card's candidates."""
    x, x_test = term_values(program, train, test)
    path = CoxnetSurvivalAnalysis(l1_ratio=1.0, alpha_min_ratio=0.01).fit(x, Surv.from_arrays(train.y, train.t)).coef_.T
    real = path[np.flatnonzero(np.count_nonzero(path, axis=1) <= TERMS)[-1]]
    return x_test @ np.round(MOST_POINTS * real / np.abs(real).max())


def _c_indices(train: pd.DataFrame, test: pd.DataFrame) -> list[float]:
    program = library.compile(CARD, train)
    x = pd.get_dummies(pd.concat([train, test]).drop(columns=["t", "y"]))
    boosted = GradientBoostingSurvivalAnalysis(random_state=0).fit(x[: len(train)], Surv.from_arrays(train.y, train.t))
    scores = (
        _rounded_lasso(program, train, test),
        program.fit().predict(test).score,
        boosted.predict(x[len(train) :]),
        library.compile(f"gam g\n{MODEL}", train).fit().predict(test).risk,
    )
    return [concordance_index_censored(test.y == 1, test.t, each)[0] for each in scores]


def survival(shared: Path, work: Path) -> None:
    rows: list[list[object]] = [["data", "rows", "rounded lasso", "riskdsl's card", "boosted Cox", "riskdsl's GAM"]]
    for name in ("rotterdam", "gbsg", "mgus2"):
        frame = datasets.load(name, shared).dropna()
        means = np.mean([_c_indices(*datasets.split(frame, fold)) for fold in range(5)], axis=0)
        rows.append([name, f"{len(frame):,}", *(f"{each:.4f}" for each in means)])
    publish("survival", rows)


def _cox_problems(shared: Path) -> dict[str, tuple[pd.DataFrame, str, int]]:
    """Each with its statements and its time limit."""
    support = pd.read_csv(shared / "data" / "support2.csv").rename(columns={"d.time": "t", "death": "y"})
    measured = "age sex dzgroup num.co scoma aps ca meanbp hrt resp temp crea sod diabetes t y"
    random, few = np.random.default_rng(0), datasets.load("gbsg", shared).sample(200, random_state=0)
    few["ward"] = ["d", *random.choice(list("abc"), len(few) - 1)]
    wide = pd.DataFrame(1 * (random.random((300, 2500)) < 0.3)).add_prefix("x")
    wide = wide.assign(t=random.exponential(np.exp(-wide.x0 - wide.x1)), y=1 * (random.random(300) < 0.7))
    with_ward = "feature age, size, nodes, pgr, er: bins\nuse ward\nuse at most 4 terms"
    return {
        "support2, 5 terms": (support[measured.split()], "use at most 5 terms", 120),
        "rotterdam, 8 terms": (datasets.load("rotterdam", shared), "use at most 8 terms", 120),
        "200 rows of gbsg, 4 terms with `bins` and a level seen once": (few, with_ward, 120),
        "300 simulated rows of 2,500 yes/no columns, a limit of 2 s": (wide, "use at most 5 terms", 2),
    }


def cox_proofs(shared: Path, work: Path) -> None:
    rows: list[list[object]] = [["problem", "candidates", "status", "Cox card, s", "logistic card, s"]]
    for label, (frame, statements, limit) in _cox_problems(shared).items():
        found = []
        for model, table in ((MODEL, frame), (MODEL.replace("time t", ""), frame.drop(columns="t"))):
            program = library.compile(f"risk score s\n{model}scale auto\n{statements}", table)
            found.append(program.fit(time_limit=limit).to_dict())
        rows.append([label, len(program.terms), found[0]["status"], *(f"{each['seconds']:.1f}" for each in found)])
    publish("cox-proofs", rows)
