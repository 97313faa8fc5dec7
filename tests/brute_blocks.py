"""Small random models whose features have several terms and wide points, and their optimum by trying every card.

It shares nothing with the product. The data are simulated.
"""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd
from brute_losses import LOSSES, least_over_slopes

INTERCEPTS = np.arange(-30, 31)


@dataclass
class BlockCase:
    frame: pd.DataFrame
    lines: list
    terms: dict  # name: (feature, values)
    domains: dict
    most_terms: int
    on_terms: list
    kind: str
    scale: float | None = None
    penalty: float = 0.0
    most_fpr: float = 1.0
    loss: object = None  # any but the logistic one

    @property
    def source(self):
        return "\n".join(self.lines)


def random_block_case(seed, kinds=("fixed", "auto", "auto", "rule"), loss="logistic", is_small=False):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    rows = int(random.integers(60, 160))
    a = random.integers(0, 5, rows)
    frame = pd.DataFrame(
        {
            "a": np.where(random.random(rows) < pick(0, 0.3), np.nan, a),
            "b": (a + random.integers(0, 4, rows)) // 2,
            "c": random.choice(list("pqr"), rows),
            "d": random.integers(0, 2, rows),
            "e": random.integers(-2, 5, rows) / 2,
            "w": pick(np.ones(rows), random.integers(1, 4, rows), random.uniform(0.2, 3, rows)),
        }
    )
    known = frame.dropna().sort_values("a")
    typical = known.a[2 * known.w.cumsum() >= known.w.sum()].iloc[0]  # a missing value has the median's line
    terms = {f"a >= {cut}": ("a", frame.a.fillna(typical) >= cut) for cut in (1, 2, 3, 4)}
    terms |= {"a is missing": ("a", frame.a.isna())} if frame.a.isna().any() else {}
    terms |= {f"b >= {cut}": ("b", frame.b >= cut) for cut in (1, 2)}
    terms |= {f'c == "{level}"': ("c", frame.c == level) for level in "pqr"}
    terms |= {"d": ("d", frame.d), "e": ("e", frame.e)}
    x = np.array([values for _, values in terms.values()], dtype=float)
    linear = (random.normal(0, 1.3, len(x)) * (random.random(len(x)) < 0.5)) @ x
    frame["y"] = 1 * (random.logistic(size=rows) < linear - linear.mean())
    other = LOSSES[loss](frame, linear, random) if loss in LOSSES else None
    sizes = ((2, 3), (3, 2), (4, 1)) if is_small else ((2, 7), (3, 4), (3, 3), (4, 2), (5, 1))
    most_terms, widest = pick(*getattr(other, "sizes", sizes))
    kind = pick(*kinds)
    lines = ["decision rule r" if kind == "rule" else "risk score s", "weight w", "feature c, d"]
    lines += other.lines if other else ["predict y"]
    lines += ["feature a: thresholds(1, 2, 3, 4)", "feature b: thresholds(1, 2)", "feature e: number"]
    lines += [f"points {-widest}..{widest}", f"use at most {most_terms} terms"]
    case = BlockCase(frame, lines, terms, dict.fromkeys(terms, range(-widest, widest + 1)), most_terms, [], kind)
    case.loss = other

    def state(text, test=None, **domains):
        if random.random() < 0.22:
            lines.append(text)
            case.on_terms += [test] if test else []
            for name, (feature, _) in terms.items():
                if feature in domains and "missing" not in name:
                    case.domains[name] = [each for each in case.domains[name] if domains[feature](each)]

    state("monotone increasing a", a=lambda points: points >= 0)
    state("monotone decreasing b", b=lambda points: points <= 0)
    state("sign positive c, e", c=lambda points: points >= 0, e=lambda points: points >= 0)
    state(f"points 1..{widest} for d", d=lambda points: points >= 1)
    state("use at most 2 features", lambda used: len(set(used)) <= 2)
    state("use at most 1 term of a", lambda used: used.count("a") <= 1)
    state("use at most 1 feature of a, b", lambda used: not {"a", "b"} <= set(used))
    state("use at least 2 features of b, c, e", lambda used: len({"b", "c", "e"} & set(used)) >= 2)
    state("use c if a", lambda used: "c" in used or "a" not in used)
    if kind != "rule":
        case.scale = pick(1.0, 3.0) if kind == "fixed" else None
        lines.append(f"scale {case.scale or 'auto'}")
    if random.random() < 0.25:
        case.penalty = 0.01
        lines.append("penalty 0.01")
    if kind != "auto" and random.random() < 0.25 and not is_small:
        case.most_fpr = 0.15
        lines += ["require fpr <= 15%", "decide risk >= 50%" * (kind != "rule")]
    return case


def _log_losses(linear, positive, negative):
    return np.logaddexp(0, linear) @ (positive + negative) - linear @ positive


def _best_lines(scores, positive, negative):
    """For each row of scores, the least loss of height + slope * score with the slope in its range."""
    scores = scores - scores @ (positive + negative)[:, None]
    height, slope = np.full(len(scores), np.log(positive.sum() / negative.sum())), np.full(len(scores), 1e-9)
    for _ in range(40):
        risk = 1 / (1 + np.exp(-(height[:, None] + slope[:, None] * scores).clip(-500, 500)))
        residual, bend = risk * (positive + negative) - positive, risk * (1 - risk) * (positive + negative)
        by_height, by_slope = residual.sum(axis=1), (residual * scores).sum(axis=1)
        flat, mixed, steep = (bend.sum(axis=1) + 1e-14, (bend * scores).sum(axis=1), (bend * scores**2).sum(axis=1))
        move = (by_slope - mixed * by_height / flat) / (steep - mixed**2 / flat + 1e-14)
        move = (slope - move.clip(-1, 1)).clip(1e-9, 10) - slope
        rise = -(by_height + mixed * move) / flat
        height, slope = height + rise, slope + move
        if max(np.abs(move).max(), np.abs(rise).max()) < 1e-7:
            break
    return _log_losses(height[:, None] + slope[:, None] * scores, positive, negative)


def _least_losses(case, scores, positive, negative):
    if case.kind == "auto":
        return _best_lines(scores, positive, negative)
    totals = scores[:, None, :] + INTERCEPTS[:, None]
    yes = totals > 0 if case.kind == "rule" else totals >= 0
    losses = (
        yes @ negative + ~yes @ positive
        if case.kind == "rule"
        else _log_losses(totals / case.scale, positive, negative)
    )
    is_best = (case.kind == "rule") | (losses <= losses.min(axis=1, keepdims=True) + 1e-12)
    return np.where(is_best & (yes @ negative <= case.most_fpr * negative.sum() + 1e-12), losses, np.inf).min(axis=1)


def every_block_card(case):
    """The terms' names, all points that give a card, by card and term, and their least losses."""
    share, cards, losses = case.frame.w.to_numpy() / case.frame.w.sum(), [np.zeros((0, len(case.terms)))], [[]]
    forced = {name for name, domain in case.domains.items() if 0 not in domain}
    values = {name: np.asarray(column, dtype=float) for name, (_, column) in case.terms.items()}
    for size in range(case.most_terms + 1):
        for names in itertools.combinations(case.terms, size):
            used = [case.terms[name][0] for name in names]
            choices = list(itertools.product(*([each for each in case.domains[name] if each] for name in names)))
            if not choices or not forced <= set(names) or not all(test(used) for test in case.on_terms):
                continue
            x = np.array([np.zeros(len(share)), *(values[name] for name in names)])
            cells, cell_of = np.unique(x, axis=1, return_inverse=True)
            scores = np.array(choices, dtype=float).reshape(len(choices), size) @ cells[1:]
            if case.loss:
                loss = case.loss.on_cells(np.eye(cells.shape[1])[cell_of.ravel()])
                losses.append(loss(scores / case.scale) if case.scale else least_over_slopes(loss, scores))
            else:
                positive, negative = (np.bincount(cell_of.ravel(), share * y) for y in (case.frame.y, 1 - case.frame.y))
                losses.append(_least_losses(case, scores, positive, negative))
            cards.append(np.zeros((len(choices), len(case.terms))))
            cards[-1][:, [list(case.terms).index(name) for name in names]] = choices
    cards, losses = np.concatenate(cards), np.concatenate(losses)
    return list(case.terms), cards[losses < np.inf], losses[losses < np.inf]


def best_card(case):
    """The least objective, and the points by term that give it. Without any card, the objective is infinite."""
    names, cards, losses = every_block_card(case)
    objectives = losses + case.penalty * np.count_nonzero(cards, axis=1)
    if not len(cards):
        return np.inf, {}
    return objectives.min(), {name: each for name, each in zip(names, cards[objectives.argmin()], strict=True) if each}
