"""Each loss from its definition, for enumerating cards. It shares nothing with the product. The data are simulated.

A loss draws its outcomes and states them. `on_cells` then gives the least loss of many rows of linear predictors,
each by cell, over the loss's own nuisance parameters.
"""

import numpy as np

GOLDEN = (5**0.5 - 1) / 2


class Cox:
    def __init__(self, frame, linear, random):
        frame["t"] = np.ceil(random.exponential(4 * np.exp(linear.mean() - linear)).clip(max=9))
        frame["y"] = 1 * (random.random(len(frame)) < 0.75)
        self.lines = ["predict y", "time t", f"horizon {frame.t[frame.y == 1].median()}"]
        self.weight, self.time, self.event = (frame[name].to_numpy() for name in "wty")
        self.times = np.unique(self.time[self.event == 1])

    def at_risk(self):
        """By time and row."""
        return self.time >= self.times[:, None]

    def on_cells(self, member):
        """`member` is by row and cell."""
        at_risk, events = self.at_risk() * self.weight @ member, self.weight * self.event
        by_time, by_cell = (self.time == self.times[:, None]) @ events, events @ member

        def loss(linear):
            linear = linear - linear.max(axis=1, keepdims=True)
            return (np.log(np.exp(linear) @ at_risk.T) @ by_time - linear @ by_cell) / self.weight.sum()

        return loss


LOSSES = {"cox": Cox}


def least_over_slopes(loss, scores):
    """By golden sections."""
    low, high = np.full(len(scores), 1e-9), np.full(len(scores), 10.0)
    for _ in range(32):
        left, right = high - GOLDEN * (high - low), low + GOLDEN * (high - low)
        is_left = loss(left[:, None] * scores) < loss(right[:, None] * scores)
        low, high = np.where(is_left, low, left), np.where(is_left, right, high)
    return np.minimum(loss(low[:, None] * scores), loss(high[:, None] * scores))
