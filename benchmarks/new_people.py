"""Cards from few rows, judged on many others: with and without a reference, and beside peers."""

import json
import time
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from measure import peer_python, publish, run
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sksurv.metrics import concordance_index_censored
from survival import term_values

import riskdsl

TERMS, MOST_POINTS, DRAWS, MOST_TEST_ROWS = 6, 5, 3, 5_000
CARD = f"risk score s\npredict y\nfeatures all\nscale auto\nuse at most {TERMS} terms\n"
# CPU seconds for the proof, after the heuristic has run to its end. A busy machine thus changes no card.
SECONDS = 2.0
NO_TIME_LIMIT = 86_400
SIZES = (400, 1000, 5000)


def draws(name: str, shared: Path, rows: int, fills: bool = True):
    frame = datasets.load(name, shared)
    for draw in range(DRAWS if len(frame) > rows + 200 else 0):
        shuffled = frame.sample(frac=1, random_state=draw)
        train, test = shuffled[:rows], shuffled[rows : rows + MOST_TEST_ROWS]
        medians = train.median(numeric_only=True) if fills else {}
        yield train.fillna(medians), test.fillna(medians)


def risks(source: str, train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    started = time.process_time()

    def goes_on(now: riskdsl.Progress) -> bool:
        nonlocal started
        started = started if now.stage == "searching" and now.best is not None else time.process_time()
        return time.process_time() - started < SECONDS

    fit = riskdsl.compile(source, train).fit(threads=1, time_limit=NO_TIME_LIMIT, progress=goes_on)
    return fit.predict(test).risk.to_numpy()


def _rounded_lasso(x: np.ndarray, y: pd.Series) -> np.ndarray:
    """The last model on the path with few enough terms, stretched to the most points."""
    kept = np.zeros(x.shape[1])
    for strength in np.geomspace(0.005, 5, 120):
        real = LogisticRegression(l1_ratio=1, C=strength, solver="liblinear", intercept_scaling=100).fit(x, y).coef_[0]
        if np.count_nonzero(real) > TERMS:
            break
        kept = real
    return np.round(MOST_POINTS * kept / max(np.abs(kept).max(), 1e-12))


def _small_cards(name: str, shared: Path, work: Path, python: Path) -> np.ndarray:
    found = []
    for train, test in draws(name, shared, 400):
        x, x_test = term_values(riskdsl.compile(CARD, train), train, test)
        np.savez(work / f"{name}.npz", x=x, y=train.y)
        peer = run(python, Path(__file__).with_name("fasterrisk_peer.py"), work / f"{name}.npz", TERMS).result
        theirs = 1 / (1 + np.exp(-(x_test @ peer["points"] + peer["intercept"]) / peer["scale"]))
        plain, ours = (risks(CARD + each, train, test) for each in ("", "reference auto"))
        aucs = (roc_auc_score(test.y, each) for each in (x_test @ _rounded_lasso(x, train.y), plain, ours))
        found.append([*(log_loss(test.y, each) for each in (theirs, plain, ours)), *aucs])
    return np.mean(found, axis=0)


def by_table(measure, names, *arguments) -> dict[str, np.ndarray]:
    found, jobs = {}, (delayed(measure)(name, *arguments) for name in names)
    for name, each in zip(names, Parallel(n_jobs=-1, return_as="generator")(jobs), strict=True):
        print(name, each, flush=True)
        if each is not None:
            found[name] = each
    return found


def change(found: dict[str, np.ndarray], ours: int, theirs: int) -> str:
    changes = np.array([each[ours] / each[theirs] - 1 for each in found.values()])
    return f"{changes.mean():+.1%} (median {np.median(changes):+.1%}), lower on {(changes < 0).sum()} of {len(changes)}"


def _rows(found: dict[str, np.ndarray]) -> list[list[object]]:
    return [[name, *(f"{value:.4f}" for value in each)] for name, each in found.items()]


def small_cards(shared: Path, work: Path, names=datasets.NEW_PEOPLE) -> None:
    found = by_table(_small_cards, names, shared, work, peer_python(work, "fasterrisk", "numpy<2"))
    lasso, plain, ours = np.mean(list(found.values()), axis=0)[3:]
    rows: list[list[object]] = [
        ["beside", "test log loss", "mean AUC"],
        ["FasterRisk", change(found, 2, 0), "-"],
        ["the card without a reference", change(found, 2, 1), f"{ours:.3f}, against {plain:.3f}"],
        ["the rounded lasso", "-", f"{ours:.3f}, against {lasso:.3f}"],
    ]
    publish("small-cards", rows)


def _first_scorecard(name: str, shared: Path, work: Path, python: Path, rows: int) -> np.ndarray:
    splits, ours = [], []
    for draw, (train, test) in enumerate(draws(name, shared, rows, fills=False)):
        paths = {part: str(work / f"{name}{draw}{part}.csv") for part in ("train", "test")}
        train.to_csv(paths["train"], index=False)
        test.to_csv(paths["test"], index=False)
        splits.append(paths | {"trends": {}})
        ours.append(log_loss(test.y, risks(riskdsl.init(paths["train"], "y", kind="scorecard"), train, test)))
    texts = list(train.select_dtypes(exclude="number"))
    job = {"splits": splits, "texts": texts, "codes": [], "most_bins": 6, "least_share": 0.05}
    (work / f"{name}.json").write_text(json.dumps(job))
    peer = run(python, Path(__file__).with_name("optbinning_peer.py"), work / f"{name}.json").result
    return np.array([np.mean([each["loss"] for each in peer]), np.mean(ours)])


def first_scorecards(shared: Path, work: Path) -> None:
    python, rows = peer_python(work, "optbinning"), [["rows", "loss against optbinning's"]]
    for size in SIZES:
        found = by_table(_first_scorecard, datasets.FIRST_CARDS, shared, work, python, size)
        rows.append([f"{size:,}", change(found, 1, 0)])
    publish("first-scorecards", rows)


def _small_cohort(name: str, shared: Path) -> np.ndarray:
    found = [
        [
            concordance_index_censored(test.y == 1, test.t, risks(f"{CARD}time t\n{each}", train, test))[0]
            for each in ("", "reference auto")
        ]
        for train, test in draws(name, shared, 400)
    ]
    return np.mean(found, axis=0)


def small_cohorts(shared: Path, work: Path, names=datasets.NEW_COHORTS) -> None:
    found = by_table(_small_cohort, names, shared)
    plain, ours = np.mean(list(found.values()), axis=0)
    summary = f"Mean C-index: {ours:.4f} with a reference, and {plain:.4f} without."
    publish("small-cohorts", [["data", "plain card's C-index", "with a reference"], *_rows(found)], summary)
