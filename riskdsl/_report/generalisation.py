"""How far a decision rule's error on new cases can lie above its training error."""

import math

import numpy as np

from riskdsl._ir.model import Model


def generalisation(model: Model, confidence: float = 0.95) -> list[tuple[str, float, float]]:
    """Ustun and Rudin's Theorems 1 to 3: each family of rules, the log of its size, and the bound on the true error."""
    sizes, rows = model.result.domain_sizes, min(model.training.rows, model.training.weight)
    error, most = (
        (model.result.errors or 0) / model.training.weight,
        max((largest for _, largest in sizes), default=0),
    )
    # The rules on these terms differ in no more intercepts than this.
    intercepts = math.log(2 * max(sum(largest for _, largest in sizes), abs(model.intercept)) + 3)
    by_size = np.zeros(1)
    for count, _ in sizes:
        by_size = np.logaddexp(np.append(by_size, -np.inf), np.insert(by_size, 0, -np.inf) + math.log(max(count, 1)))
    families = [("every rule on the candidate terms (Theorem 1)", float(np.logaddexp.reduce(by_size)))]
    if model.result.penalty and not model.result.goal:
        limit = max(math.floor(1 / model.result.penalty), len(model.chosen_terms))
        families.append(
            (
                f"rules of at most {limit} terms, all that the penalty can pay for (Theorem 2)",
                float(np.logaddexp.reduce(by_size[: limit + 1])),
            )
        )
    if math.gcd(*(int(term.points) for term in model.chosen_terms)) <= 1:
        coprime = 1 + sum(
            _moebius(factor) * ((2 * (most // factor) + 1) ** len(sizes) - 1) for factor in range(1, most + 1)
        )
        families.append(
            (
                f"rules whose points are co-prime and at most {most} in size (Theorem 3)",
                min(math.log(coprime), families[0][1]),
            )
        )
    return [
        (
            name,
            size + intercepts,
            min(1.0, error + math.sqrt((size + intercepts - math.log(1 - confidence)) / (2 * rows))),
        )
        for name, size in families
    ]


def _moebius(number: int) -> int:
    sign = 1
    for factor in range(2, number + 1):
        if number % factor == 0:
            number, sign = number // factor, -sign
            if number % factor == 0:
                return 0
    return sign
