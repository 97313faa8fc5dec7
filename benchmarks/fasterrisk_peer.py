"""Runs FasterRisk on a saved matrix, in its own environment because it needs NumPy 1.

Usage: python fasterrisk_peer.py MATRIX.npz TERMS. Prints its best card, loss and seconds as JSON.
"""

import json
import sys
import time

import numpy as np
from fasterrisk.fasterrisk import RiskScoreOptimizer

saved = np.load(sys.argv[1])
x, y = saved["x"], 2.0 * saved["y"] - 1
start = time.perf_counter()
optimizer = RiskScoreOptimizer(X=x, y=y, k=int(sys.argv[2]))
optimizer.optimize()
scales, intercepts, points = optimizer.get_models()
seconds = time.perf_counter() - start
losses = [
    np.logaddexp(0, -y * (x @ card + intercept) / scale).mean() if np.abs(card).max() <= 5 else np.inf
    for scale, intercept, card in zip(scales, intercepts, points, strict=True)
]
best = int(np.argmin(losses))
card = {"points": points[best].tolist(), "intercept": float(intercepts[best]), "scale": float(scales[best])}
print(json.dumps({"loss": float(losses[best]), "seconds": seconds, **card}))
