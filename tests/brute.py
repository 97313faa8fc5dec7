"""Small random models, and their optimum by trying every card. Shares nothing with the product."""

import itertools
import math
import re
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.optimize import minimize

TINY = 1e-9


@dataclass
class Case:
    frame: pd.DataFrame
    names: list
    is_rule: bool
    lines: list
    domains: list
    scale: float | None = 1.0
    penalty: float = 0.0
    intercepts: range = range(-45, 46)
    decide: float | None = 0.5
    top: float | None = None
    cut: int | None = None  # a stated score
    goal: object = None
    on_points: list = field(default_factory=list)
    on_decisions: list = field(default_factory=list)
    risk_floor: float | None = None  # where x0 is true
    calibration_apart: float | None = None  # across g

    @property
    def source(self):
        return "\n".join(self.lines)

    @cached_property
    def y(self):
        return self.frame.y.to_numpy()

    @cached_property
    def weight(self):
        return self.frame.w.to_numpy()

    @cached_property
    def in_first_group(self):
        return self.frame.g.to_numpy() == 0

    def counts(self, yes, among=True):
        """tp, fp, fn and tn, for each row of `yes`."""
        y, weight = self.y == 1, self.weight * among
        return yes @ (weight * y), yes @ (weight * ~y), ~yes @ (weight * y), ~yes @ (weight * ~y)

    def rate(self, name, yes, among=True):
        tp, fp, fn, tn = self.counts(yes, among)
        with np.errstate(all="ignore"):
            return {
                "tpr": tp / (tp + fn),
                "fpr": fp / (fp + tn),
                "ppv": tp / (tp + fp),
                "npv": tn / (tn + fn),
                "fn": fn,
                "fp": fp,
                "positives": tp + fp,
                "error": (fp + fn) / (tp + fp + fn + tn),
                "positive_rate": (tp + fp) / (tp + fp + fn + tn),
                "negative_rate": (tn + fn) / (tp + fp + fn + tn),
            }[name]

    def is_calibrated(self, linear):
        if self.calibration_apart is None:
            return np.ones(linear.shape[:-1], dtype=bool)
        excess, first = np.exp(-np.logaddexp(0, -linear)) - self.y, self.in_first_group
        one, other = (np.average(excess, axis=-1, weights=self.weight * rows) for rows in (first, ~first))
        return abs(one - other) <= self.calibration_apart

    def settle_its_decision(self):
        """`fair` alone is judged at the event rate."""
        if not self.is_rule and not re.search("decide|bands", self.source):
            is_fair_alone = self.on_decisions and not re.search(r"require (?!risk|points)", self.source)
            self.top = np.average(self.y, weights=self.weight) if is_fair_alone else None

    def allowed(self, yes):
        return np.all([np.ones(len(yes), dtype=bool), *(test(yes) for test in self.on_decisions)], axis=0)


def random_case(seed, features=3, widest=2, is_rule=None, auto=True, top=False):
    random = np.random.default_rng(seed)

    def chance(share):
        return random.random() < share

    def pick(*choices):
        return choices[random.integers(len(choices))]

    rows, names = int(random.integers(16, 60)), [f"x{index}" for index in range(features)]
    x = (random.random((rows, features)) < random.uniform(0.3, 0.7, features)).astype(float)
    x[0], x[1] = 0, 1
    if chance(0.25):
        x[:, 1] = pick(x[:, 0], 1 - x[:, 0])
    amount = chance(0.35)
    if amount:
        x[2:, -1] = pick(
            random.integers(0, 4, rows - 2),
            random.integers(-4, 9, rows - 2) / 4,
            random.normal(size=rows - 2),
        )
    linear = (x - x.mean(axis=0)) @ random.normal(0, 2, features)
    y = (linear > pick(0, random.logistic(size=rows), random.logistic(size=rows))).astype(int)
    group = random.integers(0, 2, rows)
    if y[group == 0].std() * y[group == 1].std() == 0 or min(group.sum(), rows - group.sum()) < 2:
        y[:4], group[:4] = [0, 1, 0, 1], [0, 0, 1, 1]
    weight = pick(
        np.ones(rows),
        np.ones(rows),
        random.integers(1, 5, rows),
        random.integers(1, 30, rows) / 10,
        random.uniform(0.2, 3, rows),
    )
    frame = pd.DataFrame(x, columns=names).assign(y=y, w=weight, g=group)
    is_rule = chance(0.5) if is_rule is None else is_rule
    low, high = pick((-widest, widest), (-widest, widest), (0, widest), (-1, widest))
    lines = [
        "decision rule r" if is_rule else "risk score s",
        "predict y",
        "weight w",
        f"points {low}..{high}",
    ]
    lines += [f"feature {name}" + ": number" * (amount and name == names[-1]) for name in names]
    case = Case(frame, names, is_rule, lines, [range(low, high + 1)] * features)
    _add_structure(case, random, chance, pick)
    _add_objective(case, chance, pick, auto)
    _add_rates(case, chance, pick)
    if top:
        _decide_by_the_top(case, pick)
    elif not is_rule:
        _state_the_decision_otherwise(case, chance, pick)
    return case


def _add_structure(case, random, chance, pick):
    def state(text, test):
        case.lines.append(text)
        case.on_points.append(test)

    size = int(random.integers(1, min(len(case.names), 5) + 1))
    if chance(0.8):
        state(f"use at most {size} terms", lambda p: np.count_nonzero(p) <= size)
    if chance(0.15):
        state("use at least 1 feature of x1, x2", lambda p: p[1] or p[2])
    if chance(0.15):
        state("use at most 1 feature of x0, x1", lambda p: not (p[0] and p[1]))
    if chance(0.1):
        state("use exactly 2 features", lambda p: np.count_nonzero(p) == 2)
    if chance(0.15):
        state("use x1 if x0", lambda p: p[1] or not p[0])
    if chance(0.1):
        state("use x2", lambda p: p[2])
    if chance(0.15):
        state("sign negative x1", lambda p: p[1] <= 0)
    if chance(0.15):
        state("monotone increasing x2", lambda p: p[2] >= 0)
    if chance(0.15):
        state("require points(x0) > 2 * points(x1)", lambda p: p[0] > 2 * p[1])
    if chance(0.2):
        case.domains[0] = pick((0, 1, 3), (-2, 2), (1,))
        case.lines.append(f"points ({', '.join(map(str, case.domains[0]))},) for x0")
    if chance(0.25):
        case.penalty = pick(0.005, 0.05)
        case.lines.append(f"penalty {case.penalty}")


def _add_objective(case, chance, pick, auto):
    if case.is_rule:
        text, case.goal = pick(
            ("", lambda yes: case.rate("error", yes)),
            ("", lambda yes: case.rate("error", yes)),
            ("maximize tpr", lambda yes: 1 - case.rate("tpr", yes)),
            ("minimize 3 * fn + fp", lambda yes: 3 * case.rate("fn", yes) + case.rate("fp", yes)),
            ("minimize fpr + fnr", lambda yes: case.rate("fpr", yes) + 1 - case.rate("tpr", yes)),
        )
        case.lines.append(text)
    else:
        case.scale, case.decide = pick(1.0, 1.0, 2.5, None if auto else 0.5), pick(0.5, 0.5, 0.3, None)
        case.lines += [
            f"scale {case.scale or 'auto'}",
            f"decide risk >= {case.decide}" if case.decide else "decide auto",
        ]
        if chance(0.2):
            case.risk_floor = pick(0.4, 0.8)
            case.lines.append(f"require risk >= {case.risk_floor} when x0")
    if case.scale and chance(0.2):
        case.intercepts = pick(range(-1, 2), range(-3, -2))
        case.lines.append(f"intercept {case.intercepts[0]}..{case.intercepts[-1]}")


def _add_rates(case, chance, pick):
    def state(text, test):
        case.lines.append(text)
        case.on_decisions.append(test)

    first = case.in_first_group
    most, least, apart = pick(0.1, 0.25, 0.5), pick(0.5, 0.75, 0.9), pick(0.05, 0.2)
    measure = pick("tpr", "fpr", "positive_rate")
    if chance(0.3):
        state(f"require fpr <= {most}", lambda yes: case.rate("fpr", yes) <= most + TINY)
    if chance(0.2):
        state(f"require tpr > {least} when g == 0", lambda yes: case.rate("tpr", yes, first) > least + TINY)
    if chance(0.1):
        state(f"require ppv >= {least}", lambda yes: case.rate("ppv", yes) >= least - TINY)
    if chance(0.25):
        state(
            f"fair {measure} across g within {apart}",
            lambda yes: abs(case.rate(measure, yes, first) - case.rate(measure, yes, ~first)) <= apart + TINY,
        )
    if chance(0.1):

        def four_fifths(yes):
            rates = [case.rate("positive_rate", yes, rows) for rows in (first, ~first)]
            return (np.minimum(*rates) >= 0.8 * np.maximum(*rates) - TINY) & (np.maximum(*rates) > 0)

        state("fair positive_rate across g ratio 80%", four_fifths)


def _state_the_decision_otherwise(case, chance, pick):
    """By bands, by a score, or not at all."""
    others = [each for each in case.lines if not each.startswith("decide")]
    if chance(0.15) and case.decide:
        case.lines = [*others, f'bands "low" < {case.decide}, "high"']
    elif chance(0.15):
        case.decide, case.cut = None, pick(0, 1, 2)
        case.lines = [*others, pick(f"decide score >= {case.cut}", f'bands "low" score < {case.cut}, "high"')]
    elif chance(0.2):
        case.lines, case.decide = others, None
        case.settle_its_decision()


def _decide_by_the_top(case, pick):
    case.decide, case.top, ratio = None, pick(0.15, 0.25, 0.5), pick(0.7, 0.9)
    case.lines = [each for each in case.lines if not each.startswith("decide")]
    case.lines += [f"decide top {case.top}", f"fair negative_rate across g ratio {ratio}"]

    def is_fair(yes):
        rates = [case.rate("negative_rate", yes, rows) for rows in (case.in_first_group, ~case.in_first_group)]
        return (np.minimum(*rates) >= ratio * np.maximum(*rates) - TINY) & (np.maximum(*rates) > 0)

    case.on_decisions.append(is_fair)


def _log_loss(case, linear):
    return np.logaddexp(0, linear * (1 - 2 * case.y)) @ case.weight / case.weight.sum()


def _logit(risk):
    return math.log(Fraction(str(risk)) / (1 - Fraction(str(risk))))


def _best_line(case, score, limits):
    """The best of slope * score + height, where each (side, at, logit) has side * (line(at) - logit) >= 0."""
    y, weight = case.y, case.weight / case.weight.sum()
    walls = np.array([(side * at, side, side * logit + 1e-7) for side, at, logit in limits]).reshape(-1, 3)

    def loss(line):
        linear = line[0] * score + line[1]
        residual = weight * (np.exp(-np.logaddexp(0, -linear)) - y)
        return _log_loss(case, linear), np.array([residual @ score, residual.sum()])

    inside = [
        {
            "type": "ineq",
            "fun": lambda line: walls[:, :2] @ line - walls[:, 2],
            "jac": lambda line: walls[:, :2],
        }
    ]
    found = minimize(
        loss,
        [0.5, 0],
        jac=True,
        method="SLSQP",
        bounds=[(1e-9, 10), (None, None)],
        constraints=inside * bool(limits),
        tol=1e-14,
        options={"maxiter": 300},
    )
    is_inside = (walls[:, :2] @ found.x - walls[:, 2] >= -1e-9).all()
    return found.x[0] * score + found.x[1] if is_inside else None


def _best_with(case, points, x):
    """The least loss with these points, and a rule's fewest errors at it."""
    score, intercepts = x @ points, np.array(case.intercepts)
    if case.is_rule:
        yes = score + intercepts[:, None] > TINY
        yes = yes[case.allowed(yes)]
        return min(
            zip(case.goal(yes).round(10), case.rate("error", yes).round(10), strict=True),
            default=(math.inf, 0),
        )
    cuts = np.append(np.unique(score.round(10)), math.inf)
    works = case.allowed(score >= cuts[:, None] - TINY)
    if case.top:
        shares = case.rate("positive_rate", score >= cuts[:, None] - TINY)
        works = (works & (shares <= 1.5 * case.top + TINY))[shares >= case.top - TINY][-1:]
    if case.cut is not None:
        works = case.allowed(score[None] >= case.cut - TINY)
    if case.decide is None and not works.any():
        return math.inf, 0
    worst = points[0] + sum(min(each * x[:, at].min(), each * x[:, at].max()) for at, each in enumerate(points) if at)
    if case.scale is None:
        line = _best_line(case, score, [(1, worst, _logit(case.risk_floor))] if case.risk_floor else [])
        linear = np.zeros((0, len(score))) if line is None else line[None]
    else:
        if case.risk_floor:
            intercepts = intercepts[(worst + intercepts) / case.scale >= _logit(case.risk_floor) - TINY]
        linear = (score + intercepts[:, None]) / case.scale
        if not any(each.startswith("intercept") for each in case.lines):  # no limit on a rate may move it
            losses = _log_loss(case, linear)
            linear = linear[losses <= losses.min(initial=math.inf) + 1e-12]
    linear = linear if case.decide is None else linear[case.allowed(linear >= _logit(case.decide) - TINY)]
    return _log_loss(case, linear[case.is_calibrated(linear)]).min(initial=math.inf), 0


def every_card(case):
    """(objective, errors, size, total points, points) for all points that give a card, the best first."""
    x, cards = case.frame[case.names].to_numpy(), []
    for points in itertools.product(*case.domains):
        if all(test(points) for test in case.on_points):
            loss, errors = _best_with(case, np.array(points), x)
            size = np.count_nonzero(points)
            if loss < math.inf:
                cards.append((round(loss + case.penalty * size, 10), errors, size, sum(map(abs, points)), points))
    return sorted(cards)
