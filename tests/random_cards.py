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
        binned, stepped = cuts(values), cuts(values)
        forms = [
            f"feature {name}: bins({binned})\npoints {points(3)} across {name}\n"
            f'label {name} < {binned.split(",")[0]} "Low {name}"',
            f'feature {name}: thresholds({stepped}, test = "{test}")\npoints {points()} for {name}\n'
            f'label {name} {test} {stepped.split(",")[">" in test]} "Extreme {name}"',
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
    lines += ['label stage in ("III",) "R1: Late stage"', 'label flag == true "R2"']
    optional = ["fill 3 for months", "fill 2 for dose"]
    if "rule" not in head:
        optional += [f"decide risk >= {random.integers(10, 70)}%", 'bands "low" < 20%, "middle" <= 50%, "high"']
    lines += [each for each in optional if random.random() < 0.5]
    training = _people(random, 300, random.choice(["flag", "area", "months", "age", "dose"], 2))
    new = _people(random, 80, training.columns).drop(columns=["y", "t"])
    new.loc[:3, "area"] = "abroad"
    return riskdsl.compile("\n".join(lines), training).fit(), new


_HEADS = [
    *SCALES,
    "risk score s\nscale 600 at odds 50, double every 20\nreference auto",
    "risk score s\ntime t\ncompeting other\nhorizon 0.5\nscale auto",
    "risk score s\nscale 300 at odds 2, double every 5\nweight w",
    "risk score s\nscale auto\npredict grade: ordered(0, 1, 2)",
]


def _with_oddities(frame, random):
    """A rare level, a rare missing value, and a code that two columns share."""
    frame.loc[5:7, "area"], frame.loc[8:9, "dose"] = "island", np.nan
    frame.loc[10 : random.choice([0, 40]), ["months", "age"]] = -9
    frame.loc[10:30, "y"] = 1
    is_other = (frame.y == 0) & (random.random(len(frame)) < 0.3)
    return frame.assign(other=is_other, w=random.integers(1, 3, len(frame)), grade=frame.y + (frame.t < 0.3))


def random_model(seed):
    """The text of a card whose cuts, groups and points are left to the fit; its training rows; and new rows."""
    random, head = np.random.default_rng(seed), _HEADS[seed % len(_HEADS)]

    def pick(*choices):
        return choices[random.integers(len(choices))]

    def amount(cuts):
        test = pick(">=", ">", "<=", "<")
        automatic = ["bins(max = 3, least = 10%)", f'thresholds(max = 2, test = "{test}")', "thresholds(max = 2)"]
        return pick(*automatic, f"bins({cuts})", f'thresholds({cuts}, test = "{test}")')

    groups = 'groups(("north", "east"), ("south", "island"), ("west", "inner", "outer"))'
    features = {
        "flag": "feature flag",
        "area": f"feature area: {pick('categories', 'categories(max = 3)', groups)}",
        "stage": pick('feature stage: ordered("I", "II", "III")', "feature stage"),
        "months": f"feature months: {amount('2, 5')}",
        "age": f"feature age: {pick(amount('30, 45'), amount('40'), 'number')}",
        "dose": pick(f"feature dose: {amount('1, 3')}", f"feature dose_2 = 2 * dose: {amount('2, 6')}"),
    }
    if random.random() < 0.4:
        offered = pick(["flag", "months"], ["area", "stage", "months", "age"], list(features))
        others = ", ".join(["t", "y", "other", "w", "grade", *(name for name in features if name not in offered)])
        features = {name: text for name, text in features.items() if name not in offered}
        features["all"] = f"features all except {others}: {pick('bins(max = 3)', 'thresholds(max = 2)')}"
    optional = [
        "fill 3 for months",
        "fill median for dose",
        'label months == -7 "Never late"',
        pick("monotone increasing months", "monotone auto all"),
        pick("use at most 4 terms", "use at most 3 features", "penalty 0.01"),
        pick("points -2..3", "points -3..1 for months", "points 2 for flag", "points 1 for age is missing"),
    ]
    if "rule" not in head:
        optional += [pick("decide risk >= 30%", "decide top 20%"), 'bands "a" score < 2, "b" score <= 290, "c"']
    lines = [
        head,
        *["predict y"] * ("predict" not in head),
        pick("special -7, -9 for months, age", "special -7, -9 for all"),
    ]
    lines += [*features.values(), *(each for each in optional if random.random() < 0.5), "solve search(gap = 1)"]
    training = _with_oddities(_people(random, 300, random.choice(["flag", "area", "months", "age"], 2)), random)
    new = _people(random, 80, ["flag", "area", "stage", "months", "age", "dose"])
    new.loc[:3, "area"], new.loc[4:6, "months"], new.loc[6:8, "age"] = "abroad", -9, -9
    return "\n".join(lines), training, new


def _quoted(text):
    return f'"{text}"'
