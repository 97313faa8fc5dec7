"""The passes over the rows. Near the last refresh, a row's gradient is `pull` - `curvature` * score."""

import math

import numpy as np

from riskdsl._gam.lanes import load, same, store
from riskdsl._ir.arrays import Array
from riskdsl._jit import kernel, vector_kernel
from riskdsl._series import small_exp, small_log1p

LINKS = ("identity", "logit", "log")
_IDENTITY, _LOGIT = 0, 1


@kernel
def move_and_gather(
    moved: Array, change: Array, cells: Array, score: Array, pull: Array, curvature: Array, out: Array
) -> None:
    """Adds one shape's change to the scores and sums the next shape's gradients, in one pass."""
    for cell in range(len(out)):
        store(out, cell, same(0))
    for row in range(len(cells)):
        now = load(score, row) + load(change, moved[row])
        store(score, row, now)
        store(out, cells[row], load(out, cells[row]) + load(pull, row) - load(curvature, row) * now)


@kernel
def move(cells: Array, shares: Array, change: Array, score: Array) -> None:
    """`shares` is empty where each row has one cell."""
    for corner in range(len(cells)):
        for row in range(cells.shape[1]):
            share = same(shares[corner, row] if len(shares) else np.float32(1))
            store(score, row, load(score, row) + share * load(change, cells[corner, row]))


@kernel
def gather(cells: Array, shares: Array, values: Array, out: Array) -> None:
    for cell in range(len(out)):
        store(out, cell, same(0))
    for corner in range(len(cells)):
        for row in range(cells.shape[1]):
            share = same(shares[corner, row] if len(shares) else np.float32(1))
            store(out, cells[corner, row], load(out, cells[corner, row]) + share * load(values, row))


@kernel
def gather_gradients(cells: Array, shares: Array, score: Array, pull: Array, curvature: Array, out: Array) -> None:
    for cell in range(len(out)):
        store(out, cell, same(0))
    for corner in range(len(cells)):
        for row in range(cells.shape[1]):
            share = same(shares[corner, row] if len(shares) else np.float32(1))
            gradient = load(pull, row) - load(curvature, row) * load(score, row)
            store(out, cells[corner, row], load(out, cells[corner, row]) + share * gradient)


@vector_kernel
def refresh(link: int, y: Array, trained: Array, held: Array, score: Array, pull: Array, curvature: Array) -> float:
    """Takes flat arrays. Renews the derivatives, and returns the loss on the held-out rows."""
    loss = 0.0
    if link == _IDENTITY:
        for index in range(len(y)):
            loss += held[index] * np.float64(y[index] - score[index]) ** 2
    elif link == _LOGIT:
        for index in range(len(y)):
            now = np.float64(score[index])
            odds = small_exp(abs(now))
            likelier = 1 / (1 + odds)
            bend = odds * likelier * likelier
            curvature[index] = trained[index] * bend
            pull[index] = trained[index] * (y[index] - (likelier if now > 0 else odds * likelier) + bend * now)
            loss += held[index] * (small_log1p(odds) + now * ((1.0 if now > 0 else 0.0) - y[index]))
    else:
        for index in range(len(y)):
            now = np.float64(score[index])
            mean = math.exp(min(now, 40.0))
            curvature[index] = trained[index] * mean
            pull[index] = trained[index] * (y[index] - mean + mean * now)
            loss += held[index] * (mean - y[index] * now)
    return loss
