"""Which items of TRIPOD+AI or SR 26-2 the page answers, and what is left to the author. The words are this page's."""

from collections.abc import Iterator
from typing import NamedTuple

from riskdsl._ir.model import Model
from riskdsl._report.blocks import Block, Table, Text
from riskdsl._report.readers import is_for_lenders
from riskdsl.results import Study


class _Item(NamedTuple):
    """Without the part of the study that it `needs`, the page cannot answer it."""

    name: str
    here: str
    yours: str = ""
    needs: str = ""


# How to get each part that a study may lack.
_CURES = {
    "test": "Run the study with --test, on other rows.",
    "forests": "Run the study with --by or --group.",
    "centres": "If there are centres, run the study with --group.",
    "validation": "Cite the study that developed the model.",
    "sample_size": "Say why the rows are enough.",
    "baselines": "Compare the model with another.",
    "decision": "Say how a prediction is acted on.",
}
_TRIPOD: tuple[_Item, ...] = (
    _Item("1, 2. Title and abstract", "Summary: the figures to quote", "Write them, and name the population."),
    _Item("3, 4. Background and aims", "", "The setting, purpose and users, other models, and known inequalities."),
    _Item("5. Sources of data", "The data: each file and its size", "Where, when and why they were collected."),
    _Item("6. Participants", "The data: the statements that left rows out", "The centres, eligibility and treatments."),
    _Item("7. Preparing the data", "Provenance: the model's text", "Whatever was done to the file before."),
    _Item("8. Outcome", "Provenance: its definition", "How, when and by whom it was assessed, and whether blind."),
    _Item("9. Predictors", "The data: every candidate", "Why these, how and when measured, and whether blind."),
    _Item("10. Sample size", "The data: Riley's criteria", "How the size came about.", "sample_size"),
    _Item("11. Missing data", "The data: how much, and any imputation", "Why values are missing."),
    _Item("12a–c. Building the model", "The model; Validation: the bootstrap", "Why this kind of model.", "validation"),
    _Item("12d, 23b. Differences between centres", "Groups and centres", "", "centres"),
    _Item("12e, 12g. Measures and predictions", "Validation: each metric, explained; Summary or The model: the sum",
          "Why these measures suit the model's use."),
    _Item("12f, 24. Updating", "", "Any recalibration, and its results."),
    _Item("13. Class imbalance", "Provenance: any weights", "Any sampling by outcome before the file was made."),
    _Item("14. Fairness", "Groups and centres", "Which groups matter, and why.", "forests"),
    _Item("15. What the model gives", "The decision: what each cut does", "Why this threshold.", "decision"),
    _Item("16, 20c. Training beside test data", "The data; Validation: drift", "How the settings differ.", "test"),
    _Item("17, 18a–e, 19. Ethics and openness", "", "Approval, funding, interests, protocol, registration, access to "
          "the data, and how patients and the public took part."),
    _Item("18f. Code", "Provenance: the text, the versions and the checksums",
          "Where the code can be had, and on what terms."),
    _Item("20a–b, 21. Who was analysed", "The data: the rows, the events, and the variables", "The key dates."),
    _Item("22. The full model", "Summary: the card and its formula; or The model: the shapes",
          "Any limits on its use. Attach a GAM's Markdown export."),
    _Item("23a. Performance", "Summary and Validation, with intervals", "The figures in each key subgroup: see --by."),
    _Item("25–27. Discussion", "Summary: the warnings", "What it means, its limits, how it is used, and what is next."),
)  # fmt: skip
_SR_26_2 = (
    _Item("Purpose and use", "", "The products, customers and decisions that it is for, and those it is not for."),
    _Item("Data", "The data: exclusions and missing values", "Their lineage, and how like the portfolio they are."),
    _Item("Conceptual soundness", "The model: each effect and each constraint", "Why each makes business sense."),
    _Item("Sensitivity and stability", "Validation: the resamples", "Tests under stress.", "validation"),
    _Item("Benchmarking", "Validation: the baselines", "A comparison with the model in use.", "baselines"),
    _Item("Outcomes analysis", "Validation: the test rows", "Whether they are from a later period.", "test"),
    _Item("Ongoing monitoring", "Validation: drift", "How often it is checked, the limits, and overrides.", "test"),
    _Item("Implementation", "Provenance: the text and the checksums", "A check of the deployed code against predict."),
    _Item("Limitations", "Summary: the warnings, and what is proved", "The assumptions, and their controls."),
    _Item("Governance", "", "The owner, an independent review, the approval, and the entry in the inventory."),
)  # fmt: skip


def checklist(model: Model, study: Study) -> Iterator[Block]:
    parts = {key for key, part in study.items() if part} | set(study.get("cv", ()))
    parts |= {"centres" for forest in study["forests"] if "random_effects" in forest}

    def row(item: _Item) -> list[str]:
        if item.needs and item.needs not in parts:
            return [item.name, "you", "", f"{_CURES[item.needs]} {item.yours}".strip()]
        return [item.name, "both" if item.here and item.yours else "the page" if item.here else "you", *item[1:3]]

    yield Text(
        "A page can give the numbers. Where the rows came from, and what the model is for, only you can say. "
        "The items are put briefly here, so check them against the text that your journal or supervisor applies."
    )
    headings = ["item", "answered by", "on this page", "left to you"]
    title, items = "TRIPOD+AI, for a clinical paper", _TRIPOD
    if is_for_lenders(model):
        title, items = "SR 26-2, for a bank's review of model risk", _SR_26_2
    yield Table(title, [headings, *map(row, items)], range(len(headings)))
