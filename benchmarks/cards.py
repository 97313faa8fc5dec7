"""Cards: beside FasterRisk, beside other solvers, and the time to a proof."""

import re
import time
from pathlib import Path

import datasets
import numpy as np
from measure import ROOT, outcome, peer_python, publish, riskdsl, run

from riskdsl import Program, compile_file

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
HELOC_DIRECTIONS = (
    "monotone decreasing ExternalRiskEstimate, AverageMInFile, MSinceOldestTradeOpen, PercentTradesNeverDelq, "
    "NumSatisfactoryTrades\nmonotone increasing NumInqLast6M, NetFractionRevolvingBurden, PercentInstallTrades"
)
# The data, the most terms, further statements, and the time limit.
REACH = (
    ("heloc", 5, "", 60),
    ("heloc", 8, "", 180),
    ("heloc", 8, HELOC_DIRECTIONS, 180),
    ("heloc", 8, "use at most 4 features", 180),
    ("heloc", 10, "", 60),
    ("adult", 8, "", 30),
    ("adult", 10, "", 30),
    ("adult", 10, "sign positive Married, Graduate, Bachelors, JobManagerial\nsign negative NoHS, Age_leq_21", 30),
    ("flchain", 8, "", 30),
    ("flchain", 10, "", 30),
    ("credit", 5, "", 30),
    ("credit", 8, "", 30),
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


def _beside_fasterrisk(program: Program, size: int, python: Path, work: Path) -> tuple[float, float]:
    """riskdsl's loss less FasterRisk's, and how many times sooner it had that card."""
    problem = program._compiled.lowered.problem
    repeats = problem.weight.astype(int)
    x, y = problem.values(range(len(problem.terms))).T, problem.outcomes.y
    np.savez(work / "matrix.npz", x=x.repeat(repeats, axis=0), y=y.repeat(repeats))
    peer = run(python, Path(__file__).with_name("fasterrisk_peer.py"), work / "matrix.npz", size).result
    for _ in ("to warm the process", "timed"):
        started = time.perf_counter()
        fit = program.fit(threads=1, progress=lambda now: now.best is None or now.best > peer["loss"])
        seconds = time.perf_counter() - started
    return fit.to_dict()["loss"] - peer["loss"], peer["seconds"] / seconds


def fasterrisk(shared: Path, work: Path) -> None:
    python, found = peer_python(work, "fasterrisk", "numpy<2"), []
    rows: list[list[object]] = [["data", *(f"{size} terms" for size in SIZES)]]
    for name in ("breastcancer", "mammo", "adult", "mushroom", "spambase", "heloc", "credit", "flchain"):
        for size in SIZES:
            program = compile_file(_variant(shared, work, name, f"scale auto\nuse at most {size} terms"))
            found.append(_beside_fasterrisk(program, size, python, work))
        rows.append([f"{name} ({len(program.terms)})", *(f"{sooner:.0f}" for _, sooner in found[-len(SIZES) :])])
    excess, sooner = np.array(found).T
    summary = f"riskdsl's loss is above FasterRisk's in {(excess > 1e-9).sum()} of {len(found)} cases."
    publish("fasterrisk", rows, f"{summary} Geometric mean of the speed-ups: {np.exp(np.log(sooner).mean()):.1f}.")


def reach(shared: Path, work: Path) -> None:
    rows: list[list[object]] = [["data", "terms", "further statements", "log loss", "to a proof"]]
    for name, size, further, limit in REACH:
        model = _variant(shared, work, name, f"scale auto\nuse at most {size} terms\n{further}")
        ran = riskdsl("fit", model, "--time-limit", limit, "--json")
        keywords = further and f"`{further if len(further) < 30 else further.split()[0]}`"
        rows.append([name, size, keywords, f"{ran.result['objective']:.7f}", outcome(ran, f" at {limit} s")])
    publish("reach", rows)


def solvers(shared: Path, work: Path) -> None:
    names, problems = ("search", "lcpa", "highs", "scip"), shared / "problems"
    models = {
        name: problems / f"{name}.risk" for name in ("mammo", "breastcancer", "adult", "adult_scaled", "mammo_rule")
    }
    models |= {name: ROOT / "examples" / f"{name}.risk" for name in ("biopsy", "sleep_apnea", "constraints/fairness")}
    rows: list[list[object]] = [["problem", *names]]
    for label in (*models, "mammo_rule, any size"):
        model = models.get(label) or _variant(shared, work, label.partition(",")[0], "")
        runs = (
            None
            if name == "lcpa" and "decision rule" in model.read_text()
            else riskdsl("fit", model, "--solver", name, "--time-limit", 30, "--json")
            for name in names
        )
        rows.append([label, *(outcome(ran) if ran else "-" for ran in runs)])
    publish("solvers", rows)


def proofs(shared: Path, work: Path) -> None:
    rows: list[list[object]] = [["problem", "objective", "to a proof", "memory, MB"]]
    for name in PROOFS:
        ran = riskdsl("fit", shared / "problems" / f"{name}.risk", "--time-limit", 300, "--json")
        rows.append([name, f"{ran.result['objective']:.7f}", outcome(ran), f"{ran.megabytes:.0f}"])
    check = riskdsl("check", ROOT / "tests/good/every_card_statement.risk").seconds
    publish("proofs", rows, f"`check` without data takes {check:.2f} s.")


def first_runs(shared: Path, work: Path) -> None:
    started = time.perf_counter()
    command = [peer_python(work, str(ROOT)).with_name("riskdsl")]
    rows: list[list[object]] = [
        ["work", "status", "seconds"],
        ["`pip install .`", "", f"{time.perf_counter() - started:.0f}"],
    ]
    datasets.load("credit", shared).sample(1000, random_state=0).to_csv(work / "loans.csv", index=False)
    models = {"`examples/biopsy.risk`": ROOT / "examples/biopsy.risk", "adult": shared / "problems/adult.risk"}
    for kind in ("score", "scorecard"):
        models[label := f"what `init --kind {kind}` writes for 1,000 rows of credit"] = work / f"{kind}.risk"
        riskdsl("init", work / "loans.csv", "--predict", "y", "--kind", kind, "-o", models[label])
    for index, (label, model) in enumerate(models.items()):
        ran = run(*command, "fit", model, "--json", NUMBA_CACHE_DIR=str(work / f"empty{index}"))
        gap = f", gap {ran.result['gap']:.2%}" if ran.result["gap"] else ""
        rows.append([label, ran.result["status"] + gap, f"{ran.seconds:.1f}"])
    publish("first-runs", rows)


def reference_proofs(shared: Path, work: Path) -> None:
    rows: list[list[object]] = [["data", "terms", "to a proof", "with `reference auto`", "ratio"]]
    for name, size in (("heloc", 5), ("adult", 8), ("flchain", 8), ("credit", 5), ("credit", 8)):
        plain, ours = (
            riskdsl("fit", _variant(shared, work, name, f"scale auto\nuse at most {size} terms\n{each}"), "--json")
            for each in ("", "reference auto")
        )
        rows.append([name, size, outcome(plain), outcome(ours), f"{ours.seconds / plain.seconds:.1f}"])
    publish("reference-proofs", rows)
