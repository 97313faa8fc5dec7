"""A page suits its reader: a scorecard's is a lender, and any other model's is taken for a clinician."""

from typing import Any, TypeVar, cast

from riskdsl._ir.card_scale import Scorecard
from riskdsl._ir.model import Model
from riskdsl.results import Evaluation, Study

_Result = TypeVar("_Result", Evaluation, Study)


def is_for_lenders(model: Model) -> bool:
    return isinstance(model.card_scale, Scorecard)


def for_its_reader(model: Model, result: _Result) -> _Result:
    """Without the figures of the other reader's field."""

    def pruned(part: Any) -> Any:
        if not isinstance(part, dict):
            return list(map(pruned, part)) if isinstance(part, list) else part
        found = {key: pruned(value) for key, value in part.items()}
        if is_for_lenders(model):
            return found | {"net_benefit": [], "curve": []} if "cutoffs" in found else found
        if "correlations" in found:
            return found | {"information_value": None}
        return {key: value for key, value in found.items() if key != "ks" or "auc" not in found}

    return cast(_Result, pruned(result))
