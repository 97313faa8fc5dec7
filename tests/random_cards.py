"""Random cards of every kind of feature and scale, with new rows to score. The data are simulated."""

from functools import cache

import numpy as np
import pandas as pd

import riskdsl

LEVELS = ["north", "east", "south", "west", "inner", "outer"]
SCALES = [
    "risk score s\nscale auto",
    "risk score s\nscale 600 at odds 50, double every 20",
    "risk score s\ntime t\nhorizon 0.3, 1\nscale 9",
    "risk score s\nscale 25",
    "decision rule r",
    "risk score s\nscale 2",
]


def _people(random, rows, missing):
    frame = pd.DataFrame(
        {
            "flag": random.choice(["yes", "no"], rows),
            "area": random.choice(LEVELS, rows),
            "stage": random.choice(["I", "II", "III"], rows),
            "months": random.choice([-7, *range(9)], rows),
            "age": random.integers(20, 60, rows),
            "dose": random.integers(0, 40, rows) / 8,
        }
    )
    linear = (frame.flag == "yes") + frame.age / 15 - frame.dose / 2 + frame.months / 6 - 2.5
    linear += frame.area.isin(LEVELS[:2]) + (frame.stage == "III")
    is_missing = (random.random(frame.shape) < 0.08) & frame.columns.isin(missing)
    outcomes = {"y": 1 * (random.logistic(size=rows) < linear), "t": random.exponential(np.exp(-linear))}
    return frame.mask(is_missing).assign(**outcomes)


@cache
def random_card(seed):
    """The new rows have values on each cut, codes, and missing values and a level that training never had."""
    random, head = np.random.default_rng(seed), SCALES[seed % len(SCALES)]
    is_scorecard = "odds" in head
    widest = 40 if is_scorecard or "25" in head else 4

    def points(count=1):
        return ", ".join(map(str, random.choice([*range(-widest, 0), *range(1, widest + 1)], count)))

    def cuts(values):
        return ", ".join(map(str, np.sort(random.choice(values, 2, replace=False))))

    def amount(name, values, can_be_a_number):
        test = random.choice([">=", ">", "<=", "<"])
        forms = [
            f"feature {name}: bins({cuts(values)})\npoints {points(3)} across {name}",
            f'feature {name}: thresholds({cuts(values)}, test = "{test}")\npoints {points()} for {name}',
            *[f"feature {name}: number\npoints {random.choice([-1, 1, 2])} for {name}"] * can_be_a_number,
        ]
        return random.choice(forms)

    lines = [
        f"{head}\npredict y\nspecial -7 for months",
        f"feature flag\npoints {points()} for flag",
        f"feature area: categories\npoints {points()} for area" if random.random() < 0.5 else
        f'feature area: ordered({", ".join(map(_quoted, LEVELS))})\npoints {points(6)} across area',
        f'feature stage: ordered("I", "II", "III")\npoints {points(3)} across stage',
        amount("months", range(1, 8), can_be_a_number=False),
        amount("age", range(25, 55), can_be_a_number=True),
        amount("dose", np.arange(1, 9) / 2, can_be_a_number=not is_scorecard),
    ]  # fmt: skip
    optional = ["fill 3 for months", "fill 2 for dose"]
    if "rule" not in head:
        optional += [f"decide risk >= {random.integers(10, 70)}%", 'bands "low" < 20%, "middle" <= 50%, "high"']
    lines += [each for each in optional if random.random() < 0.5]
    training = _people(random, 300, random.choice(["flag", "area", "months", "age", "dose"], 2))
    new = _people(random, 80, training.columns).drop(columns=["y", "t"])
    new.loc[:3, "area"] = "abroad"
    return riskdsl.compile("\n".join(lines), training).fit(), new


def _quoted(text):
    return f'"{text}"'
