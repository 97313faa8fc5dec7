"""Embeds the compiler in a tool that plans a clinic's screening form, on simulated data.

Each question takes staff time, and the form has a budget. The language has no such statement, so the
tool adds it to the Pyomo model, solves that itself, and has riskdsl verify the result.
"""

from pathlib import Path

import pyomo.environ as pyo

import riskdsl

SOURCE = """
risk score apnea
predict osa
feature older = age >= 55
feature obese = bmi >= 30
feature male = sex == "M"
feature hypertension, snores
points 0..3
use at most 4 terms
"""
MINUTES = {"older": 0.5, "male": 0.5, "snores": 1, "obese": 3, "hypertension": 5}


def best_card_within(minutes: float) -> riskdsl.Fit:
    program = riskdsl.compile(SOURCE, data=Path(__file__).parent / "data" / "simulated_sleep.csv")
    model = program.to_pyomo()
    model.budget = pyo.Constraint(expr=sum(MINUTES[term] * model.used[term] for term in program.terms) <= minutes)
    pyo.assert_optimal_termination(pyo.SolverFactory("highs").solve(model))
    return program.from_pyomo(model)


if __name__ == "__main__":
    print(best_card_within(minutes=3))
