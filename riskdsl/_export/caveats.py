"""Where any export may differ from `predict` on a model."""

from collections.abc import Iterator

from riskdsl._ir.model import Model

# No standard says how these round, so libraries differ.
_INEXACT = ("log", "exp", "sin", "cos", "^")
NO_RISK = "the table of risks does not list this score"
NO_EXPOSURE = "the exposure is missing, or not above 0"


def of_every_export(model: Model) -> Iterator[str]:
    if any(part.op in _INEXACT for expr in model.expressions for part in expr.walk()):
        yield "log, exp, sin, cos and powers can differ in the last digit, which matters to a value right on a cut."


def of_typed_exports(model: Model) -> Iterator[str]:
    """For an engine that cannot tell a cell that was text from one that it printed itself."""
    columns = [model.columns[name] for name in model.needed_columns]
    if any(column.decimal == "," or column.thousands for column in columns):
        yield "Unlike in the training file, numbers must have a decimal point and no thousands separator."
    if any(column.dates for column in columns):
        yield "Unlike in the training file, dates must be typed as dates, or spelled as 2020-12-31."
    yield from of_every_export(model)
