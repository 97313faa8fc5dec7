"""The card that `init` writes, unedited, beside what a statistician would otherwise fit."""

import re
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
from measure import publish
from new_people import SIZES, by_table, change, draws, risks
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

import riskdsl

FIVE_TERMS = "risk score s\npredict y\n{}\nscale auto\nuse at most 5 terms\nreference auto"
FIVE_SHAPES = "gam g\npredict y\n{}\nlearn least_squares\nuse at most 5 features"
PEERS = ("five terms", "a GAM of five features", "forward selection")


def _forward_selection(train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    """A logistic regression on the five variables that lower the deviance most, one after another."""
    both, blocks, chosen = pd.concat([train, test]).drop(columns="y"), {}, []
    for name, values in both.items():
        is_number = pd.api.types.is_numeric_dtype(values)
        x = (values.to_frame() if is_number else pd.get_dummies(values)).to_numpy(float)
        blocks[name] = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-12) if is_number else x

    def fitted(names: list[str]) -> np.ndarray:
        x = np.hstack([blocks[name] for name in names])
        return LogisticRegression(solver="newton-cholesky").fit(x[: len(train)], train.y).predict_proba(x)[:, 1]

    for _ in range(min(5, len(blocks))):
        left = (name for name in blocks if name not in chosen)
        chosen.append(min(left, key=lambda name: log_loss(train.y, fitted([*chosen, name])[: len(train)])))
    return fitted(chosen)[len(train) :]


def _first_card(name: str, shared: Path, rows: int) -> np.ndarray:
    found = []
    for train, test in draws(name, shared, rows):
        source = riskdsl.init(train, "y")
        card, features = riskdsl.compile(source, train).fit(threads=1), re.search("(?m)^features all[^:]*", source)[0]
        gam = riskdsl.compile(FIVE_SHAPES.format(features), train).fit(threads=1)
        said = [
            risks(FIVE_TERMS.format(features), train, test),
            gam.predict(test).risk,
            _forward_selection(train, test),
        ]
        said.insert(0, card.predict(test).risk)
        found.append(
            [*(log_loss(test.y, risk) for risk in said), roc_auc_score(test.y, said[0]), card.to_dict()["gap"]]
        )
    return np.mean(found, axis=0)


def first_cards(shared: Path, work: Path) -> None:
    rows: list[list[object]] = [["rows", *PEERS, "mean AUC", "median gap"]]
    for size in SIZES:
        found = by_table(_first_card, datasets.FIRST_CARDS, shared, size)
        aucs, gaps = np.array(list(found.values()))[:, -2:].T
        changes = (change(found, 0, peer) for peer in range(1, len(PEERS) + 1))
        rows.append([f"{size:,}", *changes, f"{aucs.mean():.3f}", f"{np.median(gaps):.2%}"])
    publish("first-cards", rows)
