"""GAMs: beside EBM and pyGAM, and the table of shapes by learners."""

import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import datasets
import numpy as np
import pygam
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from measure import publish
from sklearn.metrics import log_loss, root_mean_squared_error
from threadpoolctl import threadpool_limits

import riskdsl

_SMALL_TABLE = 5_000
# Splits run side by side, each on one thread. Times are CPU seconds.
_PROCESSES = 2


def _splits(frame) -> list:
    """One fold of a small table is mostly noise, so those get all five."""
    return [datasets.split(frame, fold) for fold in (range(5) if len(frame) <= _SMALL_TABLE else (0, 4))]


def _error(y, predicted) -> float:
    return log_loss(y, predicted) if y.nunique() == 2 else root_mean_squared_error(y, predicted)


def _ours(train, test, body: str) -> tuple[float, float]:
    started = time.process_time()
    fit = riskdsl.compile(f"gam g\npredict y\n{body}", train).fit(threads=1)
    seconds = time.process_time() - started
    return _error(test.y, fit.predict(test).prediction), seconds


def _ebm(train, test, pairs: int) -> tuple[float, float]:
    two_valued, started = train.y.nunique() == 2, time.process_time()
    model = (ExplainableBoostingClassifier if two_valued else ExplainableBoostingRegressor)(
        interactions=pairs, n_jobs=1
    )
    model.fit(train.drop(columns="y"), train.y)
    seconds, x = time.process_time() - started, test.drop(columns="y")
    return _error(test.y, model.predict_proba(x)[:, 1] if two_valued else model.predict(x)), seconds


def _pygam(train, test) -> tuple[float, float]:
    two_valued, started = train.y.nunique() == 2, time.process_time()
    model = (pygam.LogisticGAM if two_valued else pygam.LinearGAM)().gridsearch(
        train.drop(columns="y").to_numpy(), train.y.to_numpy(), progress=False
    )
    return _error(test.y, model.predict_mu(test.drop(columns="y").to_numpy())), time.process_time() - started


def _both(peer, body: str, train, test) -> tuple:
    _ours(train, test, body)  # loads the compiled code
    return peer(train, test), _ours(train, test, body)


def _compare(table: str, peer_name: str, cases: list) -> None:
    """Each case is a label, a frame, the peer as a function of the two splits, and the model's statements."""
    rows: list[list[object]] = [
        [
            "data",
            f"{peer_name}'s error",
            "riskdsl's",
            "difference",
            "by split",
            f"{peer_name}, s",
            "times faster",
        ]
    ]
    differences, speedups = [], []
    pool = ProcessPoolExecutor(_PROCESSES, initializer=threadpool_limits, initargs=(1,))
    jobs = [[pool.submit(_both, peer, body, *split) for split in _splits(frame)] for _, frame, peer, body in cases]
    pool.shutdown(wait=False)
    for (label, *_), splits in zip(cases, jobs, strict=True):
        theirs, ours = np.array([each.result() for each in splits]).transpose(1, 2, 0)
        differences.append(ours[0].mean() / theirs[0].mean() - 1)
        speedups.append(theirs[1].sum() / ours[1].sum())
        by_split = ", ".join(f"{each:+.1%}" for each in ours[0] / theirs[0] - 1)
        rows.append(
            [
                label,
                f"{theirs[0].mean():.5g}",
                f"{ours[0].mean():.5g}",
                f"{differences[-1]:+.1%}",
                by_split,
                f"{theirs[1].mean():.1f}",
                f"{speedups[-1]:.0f}",
            ]
        )
        print(rows[-1], flush=True)
    publish(
        table,
        rows,
        (
            f"Mean difference: {np.mean(differences):+.2%}. Geometric mean of "
            f"the speed-ups: {np.exp(np.log(speedups).mean()):.0f}."
        ),
    )


def _beside_ebm(table: str, shared: Path, pairs: int) -> None:
    cases = [
        (name, datasets.load(name, shared), partial(_ebm, pairs=pairs), f"features all\npairs {pairs}")
        for name in datasets.UNTOUCHED
    ]
    _compare(table, "EBM", cases)


def ebm(shared: Path, work: Path) -> None:
    _beside_ebm("ebm", shared, pairs=0)


def ebm_pairs(shared: Path, work: Path) -> None:
    _beside_ebm("ebm-pairs", shared, pairs=10)


def splines(shared: Path, work: Path) -> None:
    frames = {
        name: datasets.load(name, shared).select_dtypes("number").dropna()
        for name in ("concrete", "california", "credit", "flchain", "wage", "college")
    }
    _compare(
        "pygam",
        "pyGAM",
        [(name, frame, _pygam, "features all\nlearn least_squares") for name, frame in frames.items()],
    )


def learners(shared: Path, work: Path) -> None:
    splits = _splits(datasets.load("concrete", shared))
    shapes = [
        "number",
        "spline",
        *(
            f"trees(leaves = {leaves}, bags = {bags}, rounds = {rounds})"
            for leaves, rounds in ((8, 1), (3, 10))
            for bags in (1, 16)
        ),
    ]
    names = [
        "straight lines",
        "splines",
        "single trees",
        "bagged trees",
        "boosted trees",
        "boosted bagged trees",
    ]
    rows: list[list[object]] = [["shape", "written", "least squares", "boosting", "backfitting"]]
    for name, shape in zip(names, shapes, strict=True):
        body = f"features all: {shape}\nlearn "
        cells = [
            "-"
            if learner == "least_squares" and "trees" in shape
            else f"{np.mean([_ours(*split, body + learner)[0] for split in splits]):.2f}"
            for learner in ("least_squares", "boosting", "backfitting")
        ]
        rows.append([name, f"`{shape}`", *cells])
    publish("learners", rows)
