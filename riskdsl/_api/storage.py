"""The fitted model's file."""

from typing import Any

import msgspec

from riskdsl._api.sources import PathLike
from riskdsl._diagnostics import RiskError, mistake
from riskdsl._files import read_text, write_text
from riskdsl._ir import limits
from riskdsl._ir.model import FORMAT_VERSION, Model
from riskdsl._scoring import predict
from riskdsl._scoring.evaluate import Rows


def save_model(model: Model, path: PathLike) -> None:
    # A GAM's long tables would take a line a number.
    write_text(path, msgspec.json.format(msgspec.json.encode(model), indent=0 if model.shapes else 1).decode() + "\n")


def load_model(path: PathLike) -> Model:
    text = read_text(path, limits.FIT_BYTES)

    def damaged(reason: object) -> RiskError:
        return mistake(
            "damaged-fit",
            f"{path} is no fitted model, or is damaged: {reason}",
            hint="`riskdsl fit MODEL -o FILE` writes one",
        )

    try:
        content: Any = msgspec.json.decode(text)
        version = content.get("format_version") if isinstance(content, dict) else None
        if not isinstance(version, int) or version < 1:
            raise damaged("it has no `format_version`")
        if version > FORMAT_VERSION:
            message = f"{path} has format {version}, and this riskdsl reads up to {FORMAT_VERSION}"
            raise mistake("newer-fit", message, hint="upgrade riskdsl")
        model = msgspec.convert(content, Model)
        _try_out(model)
    except (
        msgspec.MsgspecError,
        ArithmeticError,
        LookupError,
        RecursionError,
        StopIteration,
        TypeError,
        ValueError,
    ) as error:
        raise damaged(error if isinstance(error, msgspec.MsgspecError) else "its parts do not fit together") from None
    return model


def _try_out(model: Model) -> None:
    """Raises if the model could not score a row."""
    row, read = Rows(1), {name: model.columns[name] for name in model.needed_columns}
    for term in model.terms:
        model.feature(term.feature)
        if not set(term.expr.columns()) <= set(read):
            raise ValueError(term.name)
    for shape in model.shapes:
        cells = 1
        for axis in shape.axes:
            feature, cells = model.feature(axis.feature), cells * axis.size
            regular = len(feature.levels) if axis.form == "levels" else len(axis.edges) + (not axis.interpolates)
            if axis.size != regular + len(feature.specials) + 2 or list(axis.edges) != sorted(set(axis.edges)):
                raise ValueError(axis.feature)
        if {len(shape.values), len(shape.spread), len(shape.density)} != {cells}:
            raise ValueError(shape.name)
    if (
        model.scale <= 0
        or (model.kind == "decision rule") != (model.link is None)
        or (model.cut is None) == model.is_classifier
    ):
        raise ValueError(model.kind)
    predict.outputs(model, predict.scores(model, row))
    predict.notes(model, row)
