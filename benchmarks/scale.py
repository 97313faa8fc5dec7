"""Long tables, beside the time that PyArrow takes merely to read them."""

import sys
import timeit
from functools import partial
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet
from measure import publish, riskdsl, run

import riskdsl as library

_READ = "import sys, pyarrow.csv as c; sum(len(b) for b in c.open_csv(sys.argv[1], c.ReadOptions(use_threads=False)))"


def scale(shared: Path, work: Path) -> None:
    header, *lines = (shared / "data/adult.csv").read_text().splitlines(keepends=True)
    rows: list[list[object]] = [["task", "rows", "seconds", "times the bare read", "memory, MB"]]

    def record(task: str, count: int, ran, reading: float | None) -> None:
        rows.append(
            [
                task,
                f"{count:,}",
                f"{ran.seconds:.1f}",
                f"{ran.seconds / reading:.1f}" if reading else "-",
                f"{ran.megabytes:.0f}",
            ]
        )

    for count in (1_000_000, 10_000_000):
        with (work / "long.csv").open("w") as file:
            file.writelines([header, *["".join(lines)] * (count // len(lines)), *lines[: count % len(lines)]])
        reading = run(sys.executable, "-c", _READ, work / "long.csv").seconds
        fitted = riskdsl(
            "fit",
            shared / "problems/adult.risk",
            "--data",
            work / "long.csv",
            "-o",
            work / "fit.json",
            "--json",
        )
        record(f"adult repeated, fit ({fitted.result['status']})", count, fitted, reading)
        record(
            "adult repeated, predict",
            count,
            riskdsl("predict", work / "fit.json", work / "long.csv", "-o", work / "out.csv"),
            reading,
        )
    random = np.random.default_rng(0)
    x = random.normal(size=(20, 1_000_000))
    linear = sum(np.sin(column * (1 + index % 3)) / (1 + index / 4) for index, column in enumerate(x))
    for link, y in (
        ("identity", linear + random.normal(size=len(linear))),
        ("logit", 1 * (random.logistic(size=len(linear)) < linear)),
    ):
        pyarrow.parquet.write_table(
            pa.table({f"x{index}": column for index, column in enumerate(x)} | {"y": y}),
            work / "wide.parquet",
        )
        (work / "wide.risk").write_text('gam wide\ndata "wide.parquet"\npredict y\nfeatures all\n')
        record(f"GAM of 20 simulated features, {link} link", len(y), riskdsl("fit", work / "wide.risk"), None)
    publish("scale", rows)


def one_row(shared: Path, work: Path) -> None:
    rows: list[list[object]] = [["card", "variables", "a dict, ms", "a pandas row, ms", "times the Python export"]]
    for name, kind in (("credit", "score"), ("heloc", "scorecard")):
        frame, exported = datasets.load(name, shared)[:2000], {}
        fit = library.compile(library.init(frame, "y", kind=kind), frame).fit()
        exec(fit.export("python", reasons=4), exported)
        records = frame[:1].to_dict("records")
        calls = [partial(fit.predict, given, reasons=4) for given in (records, frame[:1])]
        times = [
            min(timeit.repeat(call, number=100)) * 10 for call in (*calls, partial(exported["predict"], records[0]))
        ]
        variables = len({term["feature"] for term in fit.terms})
        rows.append(
            [f"`init`'s {kind} for {name}", variables, *(f"{ms:.2f}" for ms in times[:2]), f"{times[0] / times[2]:.1f}"]
        )
    publish("one-row", rows)
