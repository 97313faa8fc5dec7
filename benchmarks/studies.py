"""The time of a whole study, and of each feature's worth beside one fit."""

import time
from pathlib import Path

import datasets
from measure import publish, riskdsl

from riskdsl import compile_file

ROWS = 1000
CARD = "scale auto\nuse at most 5 terms"
# The data, the header, further statements, and the column for `--by`. Without a header, `init` writes them.
STUDIES = {
    "risk score": ("credit", "risk score", CARD, "Records"),
    "`init`'s score, with `impute 10`": ("credit", "", "", "Records"),
    "decision rule": ("credit", "decision rule", "use at most 4 terms", "Records"),
    "scorecard": ("credit", "risk score", "scale 600 at odds 50, double every 20\nuse at most 6 features", "Records"),
    "time to an event": ("rotterdam", "risk score", f"time t\nhorizon 1825\n{CARD}", "meno"),
    "GAM": ("credit", "gam", "", "Records"),
}


def studies(shared: Path, work: Path) -> None:
    rows: list[list[object]] = [["model", "data", "one fit, s", "the study, s"]]
    for label, (name, header, statements, by) in STUDIES.items():
        datasets.load(name, shared).sample(ROWS, random_state=0).to_csv(work / "rows.csv", index=False)
        (model := work / "m.risk").write_text(f'{header} m\ndata "rows.csv"\npredict y\nfeatures all\n{statements}\n')
        if not header:
            model.write_text(riskdsl("init", work / "rows.csv", "--predict", "y").output)
        one, whole = riskdsl("fit", model), riskdsl("study", model, "--by", by, "-o", work / "study.html")
        rows.append([label, name, f"{one.seconds:.1f}", f"{whole.seconds:.0f}"])
    publish("studies", rows)


def worth(shared: Path, work: Path) -> None:
    rows: list[list[object]] = [["problem", "features", "proved", "`worth`, s", "times `fit`", "without start-up"]]
    for name in ("adult", "adult_scaled", "adult_rule", "breastcancer"):
        model = shared / "problems" / f"{name}.risk"
        one, each = riskdsl("fit", model), riskdsl("worth", model, "--json")
        program, seconds = compile_file(model), []
        for work_to_time in (program.fit, program.fit, program.worth):  # the first warms the process
            started = time.process_time()
            work_to_time(threads=1)
            seconds.append(time.process_time() - started)
        features = each.result["features"].values()
        ratios = (f"{ratio:.1f}" for ratio in (each.seconds / one.seconds, seconds[2] / seconds[1]))
        rows.append([name, len(features), sum(found["proved"] for found in features), f"{each.seconds:.1f}", *ratios])
    publish("worth", rows)
