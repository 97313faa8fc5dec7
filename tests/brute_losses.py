"""Each loss from its definition, for enumerating cards. It shares nothing with the product. The data are simulated.

A loss draws its outcomes and states them. `on_cells` then gives the least loss of many rows of linear predictors,
each by cell, over the loss's own nuisance parameters.
"""

import numpy as np
from scipy.special import expit

GOLDEN = (5**0.5 - 1) / 2
# The most terms and points, where each card's nuisance parameters need a search of their own.
FEWER_CARDS = ((2, 2), (2, 3), (3, 1))


class Cox:
    periods = 40  # too many for these few events to be fitted one by one

    def __init__(self, frame, linear, random):
        frame["t"] = np.ceil(self.periods * random.exponential(np.exp(linear.mean() - linear) / 2).clip(max=1))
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


def staying(time, weight, censored, events_come_first):
    """Kaplan-Meier's chance of not having been censored before a time."""
    exits = np.unique(time[censored])
    could = (time > exits[:, None]) | ((time == exits[:, None]) & (censored | (not events_come_first)))
    chances = 1 - (time == exits[:, None]) @ (weight * censored) / (could @ weight)
    return lambda times: np.where(exits < times[:, None], chances, 1).prod(axis=1)


class FineGray(Cox):
    events_come_first = False

    def __init__(self, frame, linear, random):
        super().__init__(frame, linear, random)
        self.competing = (self.event == 0) & (random.random(len(frame)) < 0.6)
        frame["other"] = 1 * self.competing
        self.lines.append("competing other")

    def at_risk(self):
        chance = staying(self.time, self.weight, (self.event == 0) & ~self.competing, self.events_come_first)
        return np.where(super().at_risk(), 1, self.competing * chance(self.times)[:, None] / chance(self.time))


class GroupedTime(Cox):
    periods, sizes = 3, FEWER_CARDS

    def on_cells(self, member):
        events = (self.time == self.times[:, None]) * self.event
        outlast, events = ((each * self.weight) @ member for each in (self.at_risk() - events, events))
        outlast, events = (each[outlast.any(axis=1)] for each in (outlast, events))

        def loss(linear):
            """By bisection on the slope in each period's log hazard."""
            ratios = np.exp(linear - linear.max(axis=1, keepdims=True))
            totals, (low, high) = ratios @ outlast.T, np.full((2, len(linear), len(events)), [[[-30.0]], [[120.0]]])
            for _ in range(26):
                hazards = (np.exp(middle := (low + high) / 2)[..., None] * ratios[:, None]).clip(1e-300, 700)
                is_low = np.exp(middle) * totals < (events * hazards / np.expm1(hazards)).sum(axis=2)
                low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
            total = (np.exp(middle) * totals).sum(axis=1) - (events * np.log(-np.expm1(-hazards))).sum(axis=(1, 2))
            return total / self.weight.sum()

        return loss


class GroupedWithCompeting(GroupedTime, FineGray):
    events_come_first = True


class Ordinal:
    sizes = FEWER_CARDS

    def __init__(self, frame, linear, random):
        count = int(random.integers(3, 5))
        hidden = linear + random.logistic(size=len(frame))
        frame["y"] = np.searchsorted(np.quantile(hidden, np.linspace(0.1, 0.95, count + 1)[1:-1]), hidden)
        self.lines = [f"predict y: ordered({', '.join(map(str, range(count)))})"]
        self.by_grade = np.eye(count)[frame.y] * frame.w.to_numpy()[:, None] / frame.w.sum()

    def on_cells(self, member):
        shares = member.T @ self.by_grade
        cuts = shares.shape[1] - 1
        steps = np.eye(cuts, cuts + 1, 1) - np.eye(cuts, cuts + 1)  # from the risks of a grade or worse, to its own

        def at(linear, cut_points):
            risks = expit(linear[..., None] + cut_points[:, None])
            chances = np.maximum(risks @ steps + np.eye(cuts + 1)[0], 1e-100)
            return -(np.log(chances) * shares).sum(axis=(1, 2)), risks, chances

        def loss(linear):
            """By Newton's method, with steps that are halved wherever they do harm."""
            linear = linear - linear @ shares.sum(axis=1)[:, None]
            cut_points, length = np.tile(np.linspace(1, -1, cuts), (len(linear), 1)), np.ones((len(linear), 1))
            for _ in range(20):
                value, risks, chances = at(linear, cut_points)
                slopes, pulls = risks * (1 - risks), (shares / chances) @ steps.T
                by_grade = slopes[..., None] * steps * (np.sqrt(shares) / chances)[:, :, None]
                hessian = np.einsum("ncik,ncjk->nij", by_grade, by_grade)
                hessian -= (pulls * slopes * (1 - 2 * risks)).sum(axis=1)[..., None] * np.eye(cuts) - 1e-12 * np.eye(
                    cuts
                )
                step = np.linalg.solve(hessian, (pulls * slopes).sum(axis=1)[..., None])[..., 0]
                if np.abs(step).max() < 1e-6:
                    break
                is_better = (at(linear, aim := cut_points + length * step.clip(-4, 4))[0] <= value)[:, None]
                cut_points, length = np.where(is_better, aim, cut_points), np.where(is_better, 1, length / 2)
            return value

        return loss


LOSSES = {
    "cox": Cox,
    "fine_gray": FineGray,
    "grouped_time": GroupedTime,
    "grouped_with_competing": GroupedWithCompeting,
    "ordinal": Ordinal,
}


def least_over_slopes(loss, scores):
    """By golden sections."""
    low, high = np.full(len(scores), 1e-9), np.full(len(scores), 10.0)
    for _ in range(32):
        left, right = high - GOLDEN * (high - low), low + GOLDEN * (high - low)
        is_left = loss(left[:, None] * scores) < loss(right[:, None] * scores)
        low, high = np.where(is_left, low, left), np.where(is_left, right, high)
    return np.minimum(loss(low[:, None] * scores), loss(high[:, None] * scores))
