"""Small random cards with bins, curves and a scorecard's scale, and their optimum by trying every table of points.

It shares nothing with the product. The data are simulated.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

LEVELS = ["I", "II", "III"]
_BINS = ["x < 1", "x >= 1 and x < 2", "2 <= x and x < 3", "x >= 3"]


@dataclass
class BinCase:
    frame: pd.DataFrame
    lines: list
    tables: list  # of each feature: every way to score its rows
    is_rule: bool
    scale: float
    shift: float
    on_decisions: object

    @property
    def source(self):
        return "\n".join(self.lines)


def _has_curve(points, curve):
    steps = np.sign(np.diff(points))
    steps = list(steps[steps != 0] * (-1 if curve in ("peak", "decreasing") else 1))
    return curve is None or (steps == sorted(steps) if curve in ("valley", "peak") else min(steps, default=1) > 0)


def _runs(points, share):
    """The share of the rows in each stretch of equal points."""
    return [
        sum(each for _, each in run) for _, run in itertools.groupby(zip(points, share, strict=True), lambda p: p[0])
    ]


def _with_a_stated_line(conditions, domains, told, lines, pick):
    """Every table of points, where one line is pinned or bounded, perhaps outside the general range."""
    place, (low, high) = pick(*range(len(conditions))), pick((0, 0), (3, 3), (-1, -1), (-3, -2), (0, 1))
    lines.append(f"points {low}..{high} for {conditions[place]}")
    domains[place] = [told * each for each in range(low, high + 1)]
    return list(itertools.product(*domains))


def _edited_stage(values, told, lines, pick):
    """In groups, or as steps of which one level's sum is bounded."""
    if pick(True, False):
        lines.append('feature stage: groups(("I", "III"), "II")')
        tables = _with_a_stated_line(['stage in ("III", "I")', 'stage == "II"'], [values] * 2, told, lines, pick)
        return [np.array([*each, each[0]]) for each in tables]
    level, (low, high) = pick(1, 2), pick((0, 0), (1, 1), (-1, 0), (2, 4))
    lines += ['feature stage: ordered("I", "II", "III")', f'points {low}..{high} for stage == "{LEVELS[level]}"']
    tables = (np.cumsum([0, *steps]) for steps in itertools.product(values, repeat=2))
    return [each for each in tables if low <= told * each[level] <= high]


def random_bin_case(seed, edits=False):
    """`edits` adds groups, and statements on single lines."""
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    rows, gaps = 90, pick(0, 0, 3, 25)
    x, stage = random.choice(4, rows, p=[0.3, 0.15, 0.3, 0.25]), random.integers(0, 3, rows)
    is_gap, weight = np.arange(rows) < gaps, pick(np.ones(rows), random.integers(1, 3, rows))
    linear = random.normal(0, 1.3, 5)[np.where(is_gap, 4, x)] + random.normal(0, 1, 3)[stage]
    y, groups = 1 * (random.logistic(size=rows) < linear - linear.mean()), random.integers(0, 2, (2, rows))
    frame = pd.DataFrame({"x": np.where(is_gap, np.nan, x), "stage": np.array(LEVELS)[stage], "y": y, "w": weight})
    frame = frame.assign(g=groups[0], h=groups[1])
    kind, (low, high) = pick("rule", "score", "scorecard", "scorecard"), pick((0, 2), (-1, 1), (-2, 0))
    lines = ["decision rule r" if kind == "rule" else "risk score s", "predict y", "weight w", f"points {low}..{high}"]
    scale, shift, told = 1.0, 0.0, 1
    if kind == "scorecard":
        lines.append("scale 10 at odds 3, double every 1.5")
        scale, told = 1.5 / math.log(2), -1
        shift = (10 - scale * math.log(3)) % 1
    values = [told * each for each in range(low, high + 1)]

    def curved(name, tables):
        curve = pick(None, "valley", "peak", "increasing", "decreasing")
        lines.extend([f"{'shape' if curve in ('valley', 'peak') else 'monotone'} {curve} {name}"] * bool(curve))
        return [each for each in tables if _has_curve(each, curve)]

    share = np.bincount(x, weight * ~is_gap, 4) / weight.sum()
    by_bin = list(itertools.product(values, repeat=4))
    if pick(True, False):
        lines.append("feature x: bins(1, 2, 3)")
        if edits:
            by_bin = _with_a_stated_line(_BINS, [values] * 4, told, lines, pick)
    else:
        most, least = pick((4, 0), (4, 0.2), (4, 0.3))
        lines.append(f"feature x: bins(max = {most}, least = {least})")
        by_bin = [each for each in by_bin if len(runs := _runs(each, share)) == 1 or min(runs) >= least - 1e-9]
    stated = [(), (), (0,), (-3, 1)][seed % 4] if gaps else ()
    lines.extend([f"points ({', '.join(map(str, stated))},) for x is missing"] * bool(stated))
    of_x = [
        np.where(is_gap, for_gap, np.array(each)[x])
        for each in curved("x", by_bin)
        for for_gap in [told * points for points in stated] or (values if gaps else [0])
        if gaps != 3 or stated or abs(for_gap - share @ each / share.sum()) <= 0.5 + 1e-9
    ]
    if edits:
        by_level = _edited_stage(values, told, lines, pick)
    else:
        lines.append('feature stage: ordered("I", "II", "III")')
        by_level = [np.cumsum([0, *steps]) for steps in itertools.product(values, repeat=2)]
        if pick(True, False, False):
            fixed = random.integers(-2, 3, 3)
            lines.append(f"points {', '.join(map(str, fixed))} across stage")
            by_level = [told * fixed]
        by_level = curved("stage", by_level)
    of_stage = [each[stage] for each in by_level]

    mixes = np.array([(groups[0] == g) & (groups[1] == h) for g in (0, 1) for h in (0, 1)]) * weight
    negatives = weight * (y == 0)
    text, on_decisions = pick(
        *[("", lambda yes: True)] * 2,
        ("require fpr <= 20%", lambda yes: yes @ negatives <= 0.2 * negatives.sum() + 1e-9),
        (
            "fair positive_rate across g, h within 15%",
            lambda yes: np.ptp(yes @ mixes.T / mixes.sum(axis=1), axis=-1) <= 0.15 + 1e-9,
        ),
    )
    lines += ["decide risk >= 50%"] * (kind != "rule")
    return BinCase(frame, [*lines, text], [of_x, of_stage], kind == "rule", scale, shift, on_decisions)


def least_loss(case):
    """Infinite where no card meets the statements."""
    y, share, least = case.frame.y.to_numpy(), case.frame.w.to_numpy() / case.frame.w.sum(), math.inf
    for parts in itertools.product(*case.tables):
        totals = sum(parts) + (np.arange(-16, 17) + case.shift)[:, None]
        yes = totals > 0 if case.is_rule else totals >= 0
        losses = (yes != y) @ share if case.is_rule else np.logaddexp(0, totals / case.scale * (1 - 2 * y)) @ share
        is_allowed = case.on_decisions(yes) & (case.is_rule | (losses <= losses.min() + 1e-12))
        least = min(least, np.where(is_allowed, losses, math.inf).min())
    return least
