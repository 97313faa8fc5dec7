"""Cards under limits on rates and fairness: how good they are after a few seconds, and the time to a proof."""

import re
from pathlib import Path

from measure import outcome, publish, riskdsl

# The problem, whether as a rule, its terms, its constant, the time limit, and the loss to match.
SEARCHES = (
    ("adult_parity", False, None, "cap=72%", 20, 0.36104),
    ("adult_parity", False, None, "cap=72.3%", 20, 0.36104),
    ("adult_parity", False, None, "cap=66%", 20, 0.37670),
    ("compas_odds", False, 5, "", 10, 0.641699),
    ("compas_odds", False, 8, "", 10, 0.639184),
    ("compas_odds", True, 8, "", 10, 0.3841),
    ("heloc", True, 8, "", 10, 0.274692),
)
PROOF_LIMIT = 120
# Seconds of the whole command that a time limit does not count.
START_UP = 2


def _model(shared: Path, work: Path, name: str, as_rule: bool, terms: int | None) -> Path:
    text = (shared / "problems" / f"{name}.risk").read_text().replace('"../', f'"{shared.resolve().as_posix()}/')
    if as_rule:
        text = re.sub(r"(?m)^(scale|decide) auto$", "", text).replace("\nrisk score", "\ndecision rule")
    (work / "model.risk").write_text(re.sub(r"at most \d+ terms", f"at most {terms} terms", text))
    return work / "model.risk"


def _label(name: str, as_rule: bool, terms: int | None, constant: str = "") -> str:
    return f"{name}, " + (f"a {'rule' if as_rule else 'score'} of {terms} terms" if terms else f"`{constant}`")


def fair_cards(shared: Path, work: Path) -> None:
    rows: list[list[object]] = [["problem", "loss to match", "riskdsl's", "limit, s", "took, s"]]
    for name, as_rule, terms, constant, limit, aim in SEARCHES:
        # A scorecard's search ends by itself when it gains no more, unless it is given a time limit.
        options = ("--set", constant) if constant else ("--time-limit", limit - START_UP)
        ran = riskdsl("fit", _model(shared, work, name, as_rule, terms), *options, "--json")
        label = _label(name, as_rule, terms, constant)
        rows.append([label, aim, f"{ran.result['objective']:.6f}", limit, f"{ran.seconds:.1f}"])
    publish("fair-cards", rows)


def fair_proofs(shared: Path, work: Path) -> None:
    rows: list[list[object]] = [["problem", "objective", "to a proof"]]
    for as_rule in (True, False):
        ran = riskdsl("fit", _model(shared, work, "compas_odds", as_rule, 5), "--time-limit", PROOF_LIMIT, "--json")
        rows.append([_label("compas_odds", as_rule, 5), f"{ran.result['objective']:.6f}", outcome(ran)])
    publish("fair-proofs", rows)
