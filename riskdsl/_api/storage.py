"""The fitted model's file. `docs/format.md` describes it."""

import hashlib
import json
import os
import unicodedata
from typing import IO, Any

import msgspec

from riskdsl._api import soundness
from riskdsl._api.sources import PathLike
from riskdsl._bind.outcomes import kind_of
from riskdsl._checker import check_model
from riskdsl._diagnostics import Findings, RiskError, mistake
from riskdsl._files import read_text, text_of, write_text
from riskdsl._ir import limits
from riskdsl._ir.card_scale import Plain, Scorecard, ScoreRisk, Tabled
from riskdsl._ir.model import FORMAT_VERSION, Model
from riskdsl._ir.spec import FAMILIES_OF, FamilyPlan, Spec

# No claim rests on these, so they may be changed freely.
_UNSEALED = ("seal", "label", "riskdsl_version")
# The file has the fields of every kind of outcome and scale. These are their values where they do not apply.
_SPREAD: dict[str, Any] = {
    **dict.fromkeys(("link", "time", "time_unit", "competing", "exposure", "base_points")),
    **{name: [] for name in ("horizons", "grades", "risks")},
}
_METRICS_SINCE_VERSION_1 = ("deviance", "c_index", "gini", "calibration_intercept", "observed_expected")


def _spread_fields(model: Model) -> dict[str, Any]:
    return _SPREAD | model.outcome.stored | model.card_scale.stored | {"link": model.link}


def _model_of(content: dict[str, Any], spec: Spec) -> Model:
    """The outcome and the scale take their own fields. A file with any others of those is not of one model."""
    family = msgspec.convert(content.get("family"), FamilyPlan | None)
    outcome = kind_of(family).restored(content, spec)
    risks = msgspec.convert(content.get("risks", ()), tuple[ScoreRisk, ...])
    card_scale = Scorecard(int(content["base_points"])) if spec.scaling else Tabled(risks) if risks else Plain()
    rest = {name: value for name, value in content.items() if name not in _SPREAD}
    model = msgspec.convert(rest | {"outcome": outcome, "card_scale": card_scale}, Model)
    for name, value in msgspec.json.decode(msgspec.json.encode(_spread_fields(model))).items():
        soundness.require(content.get(name, _SPREAD.get(name)) == value, f"`{name}`")
    soundness.require(
        isinstance(outcome.name, str) and isinstance(outcome, kind_of(spec.stated_family or family)), "`outcome`"
    )
    return model


def save_model(model: Model, path: PathLike) -> None:
    fields = {name: value for name, value in msgspec.structs.asdict(model).items() if name != "card_scale"}
    content = msgspec.json.decode(msgspec.json.encode(fields | _spread_fields(model)))
    encoded = msgspec.json.encode(content | {"seal": _seal(content)})
    # A GAM's long tables would take a line a number.
    write_text(path, msgspec.json.format(encoded, indent=0 if model.shapes else 1).decode() + "\n")


def load_model(file: PathLike | IO[str] | IO[bytes], findings: Findings) -> Model:
    if isinstance(file, str | os.PathLike):
        path, text = str(file), read_text(file, limits.FIT_BYTES)
    else:
        path = str(getattr(file, "name", "the file"))
        text = text_of(file, path, limits.FIT_BYTES)

    def damaged(reason: object) -> RiskError:
        hint = "`riskdsl fit MODEL -o FILE` writes one"
        return mistake("damaged-fit", f"{path} is no fitted model, or is damaged: {reason}", hint=hint)

    try:
        content: Any = msgspec.json.decode(unicodedata.normalize("NFC", text))
        version = content.get("format_version") if isinstance(content, dict) else None
        if not isinstance(version, int) or version < 1:
            raise damaged("it has no `format_version`")
        if version > FORMAT_VERSION:
            message = f"{path} has format {version}, and this riskdsl reads up to {FORMAT_VERSION}"
            raise mistake("newer-fit", message, hint="upgrade riskdsl")
        is_sealed = content.pop("seal", None) == _seal(content)
        spec = check_model(content["source"], problems := Findings(), content["overrides"], needs_outcome=False)
        soundness.require(not problems.failed, "`source`")
        if version == 1 and content["link"]:  # that version had one family a link
            content["family"] = {"name": FAMILIES_OF[content["link"]][0]}
        # What later versions added has defaults.
        model = _model_of(content | {"format_version": FORMAT_VERSION}, spec)
        model = _from_version_1(model) if version == 1 else model
        model = _from_version_3(model, spec) if version <= 3 else model
        soundness.require_whole(model)
        is_edited = not (soundness.agrees_with_its_figures(model) if version == 1 else is_sealed)
        model = soundness.without_claims(model) if is_edited else model
    except (msgspec.MsgspecError, soundness.UnsoundError) as error:
        raise damaged(error) from None
    except (ArithmeticError, AttributeError, LookupError, RecursionError, StopIteration, TypeError, ValueError):
        raise damaged("its parts cannot be right together") from None
    if model.result.status == "edited":
        message = f"{path} was changed after it was fitted, so its proof, verdicts and training figures are dropped"
        findings.warn("edited-fit", message, hint="to verify other points, fix them with `points` and fit again")
    return model


def _seal(content: dict[str, Any]) -> str:
    """A checksum of the file's values, whatever its layout, order of keys and spelling of numbers."""

    def canonical(part: Any) -> Any:
        if isinstance(part, dict):
            return {key: canonical(value) for key, value in part.items() if key not in _UNSEALED}
        if isinstance(part, list):
            return list(map(canonical, part))
        return part + 0.0 if isinstance(part, int | float) else part

    text = json.dumps(canonical(content), sort_keys=True, ensure_ascii=False)
    return hashlib.sha256(unicodedata.normalize("NFC", text).encode()).hexdigest()


def _from_version_1(model: Model) -> Model:
    """That version kept a column's range only where a feature is the column itself."""
    ranges = {
        str(feature.expr.bare.value): (feature.low, feature.high)
        for feature in model.features
        if feature.expr.bare.op == "column" and not feature.levels and feature.low < feature.high
    }
    metrics = dict.fromkeys(_METRICS_SINCE_VERSION_1) | model.training.metrics
    training = msgspec.structs.replace(model.training, ranges=ranges, metrics=metrics)
    return msgspec.structs.replace(model, training=training)


def _from_version_3(model: Model, spec: Spec) -> Model:
    """Up to that version, the cut of a model with `bands` alone was at a risk of 50%, and no decision.

    A column had neither its marks nor its levels.
    """
    is_asked = spec.kind.only_decides or spec.rate_limits or (spec.decide and not spec.decide.is_implied)
    options, levels = model.training.read_options, {name: set[str]() for name in model.columns}
    tested = [
        (part, [argument.value for argument in part.args if argument.op == "text"])
        for expr in model.expressions
        for part in expr.walk()
    ]
    for expr, values in [*tested, *((feature.expr, feature.levels) for feature in model.features)]:
        for name in expr.columns():
            levels[name].update(value for value in values if isinstance(value, str))
    columns = {
        name: msgspec.structs.replace(
            column, decimal=options.decimal, thousands=options.thousands, levels=tuple(sorted(levels[name]))
        )
        for name, column in model.columns.items()
    }
    return msgspec.structs.replace(model, has_decision=bool(is_asked), columns=columns)
