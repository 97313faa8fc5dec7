"""What `compile` shows: a card's terms and rows, or a GAM's plan."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import msgspec

from riskdsl._diagnostics import counted, listing
from riskdsl._ir.plan import Method, Plan
from riskdsl._report.blocks import Block, Heading, Table, Text
from riskdsl.results import Lowering

# By whether a shape may rise, and whether it may fall.
_DIRECTIONS = {(True, True): "", (True, False): "increasing", (False, True): "decreasing", (False, False): "constant"}


def card(result: Lowering) -> Iterator[Block]:
    terms = f"{counted(len(result['terms']), 'candidate term')} on {counted(result['rows'], 'row')}"
    yield Heading(f"{result['kind']} {result['name']}: {terms}, of which {result['distinct_rows']:,} differ")
    by_feature = groupby(result["terms"], lambda term: term["feature"])
    listed = {name: listing((term["name"] for term in group), 8) for name, group in by_feature}
    yield Table(
        "", [["", ""], *([name, "one term" if text == name else text] for name, text in listed.items())], (0, 1)
    )
    stated = result["statements"]
    rows = [
        [f"line {part['line']}", part["text"], counted(part["rows"], "row") if part["rows"] else "bounds"]
        for part in stated
    ]
    rest = result["constraints"] - sum(part["rows"] for part in stated)
    variables = f"{counted(result['variables'], 'variable')} ({result['integer_variables']:,} whole)"
    yield Table(
        f"Pyomo model: a {result['form']} with {variables} and {counted(result['constraints'], 'row')}",
        [["", "", ""], *rows, ["", "the objective, and tying points to used-flags", counted(rest, "row")]],
        (0, 1),
    )
    yield Text(f"Solver: {result['solver']}, because {result['solver_reason']}.")


def _method(method: Method) -> str:
    if method.kind == "trees":
        return f"trees(leaves = {method.leaves}, bags = {method.bags}, rounds = {method.rounds})"
    if method.kind == "spline":
        return (
            f"spline(knots = {method.knots}, penalty "
            f"{'from the data' if method.penalty is None else f'= {method.penalty:g}'})"
        )
    return "one coefficient" if method.kind == "line" else "one value a level or bin"


def plan(name: str, written: dict[str, Any]) -> Iterator[Block]:
    plan = msgspec.convert(written, Plan)
    learner, rows = plan.learner, [["", "shape", "method", "slots", "held to be"]]
    for place, shape in enumerate((*plan.shapes, *plan.pairs), 1):
        sides = [plan.sides[feature] for feature in shape.features]
        slots = " × ".join(str((side.axis if len(sides) == 1 else side.pair_axis).size) for side in sides)
        held = (word for side in sides for word in (_DIRECTIONS[side.may_rise, side.may_fall], side.curve) if word)
        rows.append([f"{place}.", shape.name, _method(shape.method), slots, ", ".join(held)])
    yield Heading(f"gam {name}: family {plan.family.name}, link {plan.link}, seed {plan.seed}")
    yield Table("Shapes, in the order of fitting", rows, (1, 2, 3, 4))
    stopping = f"until the shapes settle, or for {learner.rounds:,} rounds"
    if learner.name == "boosting":
        held_out = (
            f"up to {learner.rounds:,} rounds, until the loss on the {100 * learner.holdout:g}% held out stops falling"
        )
        rounds = held_out if learner.holdout else f"{learner.rounds:,} rounds"
        stopping = f"at rate {learner.rate:g} in {counted(learner.bags, 'bag')}, for {rounds}"
    yield Heading(f"Learner: {learner.name.replace('_', ' ')} {stopping}.")
    if search := plan.pair_search:
        way = "FAST" if search.search == "fast" else "the greedy loop"
        yield Text(f"Pairs: {search.count} more by {way}, each {_method(search.method)}.")
    yield from (Text(f"Then, from line {repair.line}: {repair.text}") for repair in plan.repairs)
