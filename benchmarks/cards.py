"""Cards: beside FasterRisk, beside other solvers, and the time to a proof."""

import re
import subprocess
import sys
from pathlib import Path

import datasets
import numpy as np
from measure import publish, riskdsl, run

from riskdsl import compile_file

SIZES = (3, 5, 8, 10)
PROOFS = (
    "adult",
    "adult_scaled",
    "adult_rule",
    "adult_screen",
    "breastcancer",
    "compas_fair",
    "mushroom",
    "heloc",
    "spambase",
)


def _variant(shared: Path, work: Path, name: str, statements: str) -> Path:
    """The problem with other statements about its size and scale."""
    if name in datasets.PACKAGED:
        datasets.load(name, shared).to_csv(work / f"{name}.csv", index=False)
        text = f'risk score {name}\ndata "{name}.csv"\npredict y\nfeatures all\n'
    else:
        text = (
            (shared / "problems" / f"{name}.risk")
            .read_text()
            .replace('"../data', f'"{shared.resolve().as_posix()}/data')
        )
    (work / f"{name}.risk").write_text(
        re.sub(r"(?m)^(use at most \d+ terms|scale|intercept|penalty).*$", "", text) + f"\n{statements}\n"
    )
    return work / f"{name}.risk"


def _fasterrisk_python(work: Path) -> Path:
    subprocess.run([sys.executable, "-m", "venv", work / "peer"], check=True)
    subprocess.run([work / "peer/bin/pip", "install", "-q", "fasterrisk", "numpy<2"], check=True)
    return work / "peer/bin/python"


def fasterrisk(shared: Path, work: Path) -> None:
    python, worse = _fasterrisk_python(work), 0
    rows: list[list[object]] = [
        [
            "data",
            "terms",
            "FasterRisk's loss",
            "riskdsl's loss",
            "status",
            "FasterRisk, s",
            "riskdsl, s",
            "ratio",
        ]
    ]
    for name in ("breastcancer", "mammo", "adult", "mushroom", "spambase", "heloc", "credit", "flchain"):
        for size in SIZES:
            model = _variant(shared, work, name, f"scale auto\nuse at most {size} terms")
            problem = compile_file(model)._compiled.lowered.problem
            repeats = problem.weight.astype(int)
            x, y = problem.values(range(len(problem.terms))).T, problem.positive[problem.stratum]
            np.savez(work / "matrix.npz", x=x.repeat(repeats, axis=0), y=y.repeat(repeats))
            peer = run(python, Path(__file__).with_name("fasterrisk_peer.py"), work / "matrix.npz", size).result
            ours = riskdsl("fit", model, "--threads", 1, "--time-limit", max(5, peer["seconds"]), "--json")
            loss, worse = ours.result["loss"], worse + (ours.result["loss"] > peer["loss"] + 1e-9)
            times = [f"{peer['seconds']:.1f}", f"{ours.seconds:.1f}", f"{peer['seconds'] / ours.seconds:.1f}"]
            rows.append(
                [
                    f"{name} ({len(problem.terms)})",
                    size,
                    f"{peer['loss']:.6f}",
                    f"{loss:.6f}",
                    ours.result["status"],
                    *times,
                ]
            )
    publish("fasterrisk", rows, f"riskdsl's loss is above FasterRisk's in {worse} of {len(rows) - 1} cases.")


def _outcome(ran) -> str:
    result = ran.result
    if result["status"] == "optimal":
        return f"{ran.seconds:.1f} s"
    return "no bound" if result["gap"] is None else f"{result['gap']:.0%} gap"


def solvers(shared: Path, work: Path) -> None:
    names, problems = ("search", "lcpa", "highs", "scip"), shared / "problems"
    models = {name: problems / f"{name}.risk" for name in ("mammo", "breastcancer", "adult", "mammo_rule")}
    rows: list[list[object]] = [["problem", *names]]
    for label in (*models, "mammo, any size", "mammo_rule, any size"):
        model = models.get(label) or _variant(shared, work, label.partition(",")[0], "")
        runs = (
            None
            if name == "lcpa" and "rule" in label
            else riskdsl("fit", model, "--solver", name, "--threads", 1, "--time-limit", 15, "--json")
            for name in names
        )
        rows.append([label, *(_outcome(each) if each else "-" for each in runs)])
    publish("solvers", rows)


def proofs(shared: Path, work: Path) -> None:
    rows: list[list[object]] = [["problem", "objective", "to a proof", "memory, MB"]]
    first = riskdsl("fit", shared / "problems/adult.risk", "--json", NUMBA_CACHE_DIR=str(work / "cache"))
    for name in PROOFS:
        ran = riskdsl("fit", shared / "problems" / f"{name}.risk", "--time-limit", 300, "--json")
        rows.append([name, f"{ran.result['objective']:.7f}", _outcome(ran), f"{ran.megabytes:.0f}"])
    early = riskdsl("fit", shared / "problems/spambase.risk", "--time-limit", 5, "--json").result["objective"]
    check = riskdsl("check", Path(__file__).parent.parent / "tests/good/every_card_statement.risk").seconds
    summary = (
        f"spambase reaches {early:.6f} with a limit of 5 s. The very first run "
        f"of adult, which compiles, takes {first.seconds:.0f} s."
    )
    publish("proofs", rows, f"{summary} `check` without data takes {check:.2f} s.")
