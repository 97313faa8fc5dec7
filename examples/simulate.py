"""Writes the simulated tables in `data/`. No row describes a real person, and the effects are invented."""

import csv
from pathlib import Path

import numpy as np


def write(name, columns):
    with (Path(__file__).parent / "data" / f"simulated_{name}.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*(np.asarray(each).tolist() for each in columns.values()), strict=True))


def happens(random, log_odds):
    return (random.random(len(log_odds)) < 1 / (1 + np.exp(-log_odds))).astype(int)


def flags(random, size, **shares):
    return {name: (random.random(size) < share).astype(int) for name, share in shares.items()}


def sleep(random, size=1500):
    age, bmi = random.integers(18, 86, size), random.normal(29, 6, size).clip(16, 55).round(1)
    rows = {"age": age, "bmi": bmi, "sex": random.choice(["F", "M"], size)}
    rows |= flags(random, size, diabetes=0.15, smoker=0.2, snores=0.5)
    rows["hypertension"] = happens(random, (age - 60) / 15)
    effects = 0.04 * (age - 50) + 0.12 * (bmi - 29) + 1.2 * (rows["sex"] == "M") + 0.8 * rows["hypertension"]
    return rows | {"osa": happens(random, effects + 0.5 * rows["diabetes"] + 0.6 * rows["snores"] - 0.8)}


def stroke(random, size=2000):
    rows = {"age": random.integers(60, 96, size)}
    rows |= flags(random, size, heart_failure=0.3, hypertension=0.55, diabetes=0.2, prior_stroke=0.2)
    score = (rows["age"] >= 75) + rows["heart_failure"] + rows["hypertension"] + rows["diabetes"]
    return rows | {"stroke": happens(random, 0.45 * (score + 2 * rows["prior_stroke"]) - 3.8)}


def seizure(random, size=2000):
    rows = flags(
        random,
        size,
        above_2_hz=0.1,
        discharges=0.25,
        lateralised=0.2,
        superimposed=0.1,
        prior_seizure=0.3,
        birds=0.04,
    )
    return rows | {"seizure": happens(random, sum(rows.values()) + rows["birds"] - 3.0)}


def pneumonia(random, size=4000):
    """Asthma and great age seem to protect, because such patients get more care."""
    age, breaths = random.integers(18, 101, size), random.normal(23, 6, size).clip(10, 50).round().astype(int)
    rows = {"age": age, "respiration": breaths} | flags(random, size, asthma=0.15, cancer=0.1)
    effects = 0.05 * (np.minimum(age, 85) - 60) - 0.07 * np.maximum(age - 85, 0) + 0.1 * np.maximum(breaths - 24, 0)
    effects += rows["cancer"] * (1 + 1.2 * (age < 50)) - 0.8 * rows["asthma"]
    return rows | {"died": happens(random, effects - 2.2)}


def ward(random, size=3000):
    """The vital signs of the more ill stray further, in either direction."""
    illness = random.gamma(1.2, 0.8, size)

    def strays(usual, spread, upward):
        return usual + spread * (
            random.normal(0, 0.7, size) + illness * random.choice([1, -1], size, p=[upward, 1 - upward])
        )

    rows = {
        "respiration": strays(16, 2.5, 0.85).clip(5, 50).round().astype(int),
        "spo2": strays(98, 1.6, 0).clip(70, 100).round().astype(int),
        "oxygen": np.where(happens(random, illness - 2.8), "yes", "no"),
        "systolic": strays(135, 20, 0.3).clip(60, 260).round().astype(int),
        "pulse": strays(74, 13, 0.8).clip(30, 190).round().astype(int),
        "consciousness": np.where(
            happens(random, illness - 4.5), random.choice(["confused", "unresponsive"], size), "alert"
        ),
        "temperature": strays(36.9, 0.5, 0.7).clip(33, 42).round(1),
    }
    return rows | {"deteriorated": happens(random, 1.3 * illness - 4.2)}


def loans(random, size=5000):
    """-7 means never late. Income is missing for some of the self-employed."""
    work = random.choice(
        ["salaried", "public", "self-employed", "casual", "retired", "student"],
        size,
        p=[0.45, 0.15, 0.17, 0.1, 0.1, 0.03],
    )
    age, income = random.integers(19, 80, size), random.lognormal(10.4, 0.5, size).round(-2).astype(int)
    months = np.where(random.random(size) < 0.45, -7, random.integers(0, 72, size))
    used, enquiries = (100 * random.beta(1.3, 2, size)).round().astype(int), random.poisson(1.2, size)
    effects = ((age - 55) / 30) ** 2 - 0.8 * np.log(income / 33_000) + 0.025 * used + 0.3 * enquiries
    effects += np.where(months < 0, -0.7, 1 - months / 50) + 0.7 * np.isin(work, ["casual", "self-employed"])
    stated = np.where((work == "self-employed") & (random.random(size) < 0.4), "", income.astype(str))
    rows = {"age": age, "income": stated, "work": work, "months_since_late": months, "percent_used": used}
    return rows | {"enquiries": enquiries, "defaulted": happens(random, effects - 3.6)}


def relapse(random, size=800):
    """Follow-up ends in a relapse, in death without one, or in leaving the study."""
    rows = {"age": random.integers(35, 90, size), "nodes": random.poisson(random.gamma(0.8, 3, size))}
    rows |= flags(random, size, high_grade=0.4)
    relapsing = 0.04 * np.exp(0.6 * np.log1p(rows["nodes"]) + 0.7 * rows["high_grade"])
    dying = 0.02 * np.exp(0.07 * (rows["age"] - 60))
    times = np.array([random.exponential(1 / relapsing), random.exponential(1 / dying), random.uniform(2, 10, size)])
    ending = np.array(["relapse", "death", "left"])[times.argmin(axis=0)]
    return rows | {"years": times.min(axis=0).round(3), "ending": ending}


if __name__ == "__main__":
    for seed, table in enumerate((sleep, stroke, seizure, pneumonia, ward, loans, relapse)):
        write(table.__name__, table(np.random.default_rng(seed)))
