"""What a host needs before it has a model."""

import os
from pathlib import Path
from typing import Any, Literal

from riskdsl._api.sources import PathLike, stated_options
from riskdsl._diagnostics import mistake
from riskdsl._ir.spec import ReadOptions
from riskdsl.results import SolverInfo


def init(
    data: PathLike,
    predict: str,
    kind: Literal["score", "scorecard", "rule", "gam"] | None = None,
    *,
    time: str | None = None,
    exposure: str | None = None,
    folder: PathLike | None = None,
    **options: Any,
) -> str:
    """The text of a first model for a file, as `riskdsl init`. `folder` is where that text will be saved."""
    from riskdsl._bind.starter import starter
    from riskdsl._bind.starter.outcome import outcome_names
    from riskdsl._data.read import read_table

    if kind not in (None, "score", "scorecard", "rule", "gam"):
        raise mistake("bad-value", f"there is no kind `{kind}`", hint="choose `score`, `scorecard`, `rule` or `gam`")
    reading, path = ReadOptions(**stated_options(options)), Path(data)
    written = path if folder is None or path.is_absolute() else Path(os.path.relpath(path, folder))
    return starter(
        read_table(path, reading, outcome_names(predict)), written.as_posix(), reading, predict, kind, time, exposure
    )


def solvers() -> list[SolverInfo]:
    """The solvers that riskdsl knows by name, as `riskdsl solvers`."""
    from riskdsl._solvers.catalogue import CATALOGUE, is_installed

    return [
        {"name": name, "installed": is_installed(name), "takes": entry.takes, "install": entry.install}
        for name, entry in CATALOGUE.items()
    ]
