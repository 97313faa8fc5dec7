"""Long tables, beside the time that PyArrow takes merely to read them."""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from measure import publish, riskdsl, run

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
