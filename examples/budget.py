"""Embeds the compiler in a tool that plans a clinic's screening form, on simulated data.

Each question takes staff time, and the form has a budget. The language has no such statement, so the tool adds it to
the Pyomo model of the card that `init` writes.
"""

from pathlib import Path

import pyomo.environ as pyo

import riskdsl

DATA = Path(__file__).parent / "data" / "simulated_sleep.csv"
MINUTES = {"age": 0.5, "sex": 0.5, "snores": 1, "bmi": 3, "hypertension": 5}
USUAL_MINUTES = 2


def best_card_within(minutes: float, source: str) -> riskdsl.Fit:
    program = riskdsl.compile(source, data=DATA)
    model = program.to_pyomo()
    spent = sum(MINUTES.get(name, USUAL_MINUTES) * is_used for name, is_used in model.feature_used.items())
    model.budget = pyo.Constraint(expr=spent <= minutes)
    return program.fit(model=model)


if __name__ == "__main__":
    print(best_card_within(minutes=4, source=riskdsl.init(DATA, "osa")))
