"""What a host needs before it has a model."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from riskdsl._api.sources import PathLike, stated_options
from riskdsl._diagnostics import mistake
from riskdsl._ir.spec import ReadOptions
from riskdsl.results import SolverInfo


def init(
    data: Any,
    predict: str,
    kind: Literal["score", "scorecard", "rule", "gam"] | None = None,
    *,
    time: str | None = None,
    exposure: str | None = None,
    group: str | Sequence[str] = (),
    folder: PathLike | None = None,
    **options: Any,
) -> str:
    """The text of a first model for a file or a table, as `riskdsl init`.

    `group` names protected columns. `folder` is where the text will be saved, from which it names a file.
    """
    from riskdsl._bind.starter import starter
    from riskdsl._bind.starter.outcome import outcome_names
    from riskdsl._data.read import read_table

    if kind not in (None, "score", "scorecard", "rule", "gam"):
        raise mistake("bad-value", f"there is no kind `{kind}`", hint="choose `score`, `scorecard`, `rule` or `gam`")
    reading, written = ReadOptions(**stated_options(options)), None
    if isinstance(data, str | os.PathLike):
        data = Path(data)
        written = (data if folder is None or data.is_absolute() else Path(os.path.relpath(data, folder))).as_posix()
    table, groups = read_table(data, reading, outcome_names(predict)), [group] if isinstance(group, str) else group
    return starter(table, written, reading, predict, kind, time, exposure, groups)


def solvers() -> list[SolverInfo]:
    """The solvers that riskdsl knows by name, as `riskdsl solvers`."""
    from riskdsl._solvers.catalogue import CATALOGUE, is_installed

    return [
        {"name": name, "installed": is_installed(name), "takes": entry.takes, "install": entry.install}
        for name, entry in CATALOGUE.items()
    ]
