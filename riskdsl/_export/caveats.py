"""Where any export may differ from `predict` on a model."""

from collections.abc import Iterator

from riskdsl._ir.expr import Expr
from riskdsl._ir.model import Model

# No standard says how these round, so libraries differ.
_INEXACT = ("log", "exp", "sin", "cos", "^")
NO_RISK = "the table of risks does not list this score"
NO_EXPOSURE = "the exposure is missing, or not above 0"


def expressions(model: Model) -> list[Expr]:
    """All that an export works out on a row."""
    return [
        *(each.expr for each in model.features),
        *(each.expr for each in model.terms),
        *(each.when for each in model.notes),
        *filter(None, [model.exposure, model.unscored]),
    ]


def of_every_export(model: Model) -> Iterator[str]:
    if any(part.op in _INEXACT for expr in expressions(model) for part in expr.walk()):
        yield "log, exp, sin, cos and powers can differ in the last digit, which matters to a value right on a cut."
    options = model.training.read_options
    if options.decimal == "," or options.thousands:
        yield "Unlike in the training file, numbers must have a decimal point and no thousands separator."
