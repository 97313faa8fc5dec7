"""A fitted model, of any kind."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal, Protocol, TypeVar, Unpack, overload

import msgspec
import numpy as np
from numpy.typing import NDArray

from riskdsl._analysis import comparison, evaluation, predictions, reasons
from riskdsl._api import readout
from riskdsl._api.given import Given
from riskdsl._api.sources import PathLike, Source, stated_options
from riskdsl._api.storage import load_model, save_model
from riskdsl._data.read import file_sha256, read_table, stream_table
from riskdsl._data.table import Table
from riskdsl._diagnostics import Diagnostic, Findings, counted, located_in, mistake
from riskdsl._ir.model import Model
from riskdsl._ir.spec import ReadOptions
from riskdsl._report import model_blocks, terminal
from riskdsl._scoring.evaluate import TableRows
from riskdsl.results import (
    BinRow,
    DataOptions,
    Drift,
    Evaluation,
    Explanation,
    Export,
    FitResult,
    ShapeResult,
    TermResult,
)

if TYPE_CHECKING:
    from riskdsl._api.one_row import OneRow


class _DataFrame(Protocol):
    """What pandas, Polars and Arrow tables have, and no path, list or dict."""

    @property
    def shape(self) -> tuple[int, int]: ...


_Frame = TypeVar("_Frame", bound=_DataFrame)
_Plain = PathLike | Mapping[str, Any] | Sequence[Mapping[str, Any]]
_OnWarning = Callable[[Diagnostic], object] | None


class Fit:
    """A verified card or GAM. Get one from `Program.fit`, `Program.from_pyomo` or `riskdsl.load`.

    Wherever a method takes `data`, that is a path, a pandas, Polars or Arrow table, a dict of columns
    or a list of dicts. Further keywords are the `data` statement's options, such as `separator=";"`.
    """

    def __init__(
        self,
        model: Model,
        seconds: float | None = None,
        alternatives: Sequence[Model] = (),
        diagnostics: Sequence[Diagnostic] = (),
    ) -> None:
        self._model, self._seconds = model, seconds
        self._one_row: OneRow | None = None
        self.alternatives: list[Fit] = list(map(Fit, alternatives))
        """The next best cards, if the fit asked for them."""
        self.diagnostics: list[Diagnostic] = list(diagnostics)
        """The warnings of the fit, or of opening its file."""

    @property
    def status(self) -> str:
        """`optimal` (proved) or `feasible`, `fitted` for a GAM, `published`, `recalibrated` or `edited`."""
        return self._model.result.status

    @property
    def kind(self) -> Literal["risk score", "decision rule", "gam"]:
        """The first words of the model's header."""
        return self._model.kind.value

    @property
    def name(self) -> str:
        """The name in the model's header."""
        return self._model.name

    @property
    def outcome(self) -> str:
        """What the model predicts, as its `predict` statement has it."""
        return self._model.outcome.name

    @property
    def terms(self) -> list[TermResult]:
        """A card's terms with their points. A GAM has none."""
        return readout.terms(self._model)

    @property
    def shapes(self) -> list[ShapeResult]:
        """A GAM's shapes, the most important first. A card has none. `table` has their values."""
        return readout.shapes(self._model)

    @property
    def intercept(self) -> float:
        """The linear predictor is (score + intercept) / scale. Under a table of `risks`, both are NaN."""
        return self._line[0]

    @property
    def scale(self) -> float:
        """The points that add 1 to the linear predictor. A scorecard's is negative, since higher is safer there."""
        return self._line[1]

    @property
    def base_points(self) -> int | None:
        """What a scorecard's score starts from, before its terms. Other models have none."""
        return self._model.card_scale.base_points

    @property
    def cut(self) -> float | None:
        """The least score that says yes, or a scorecard's greatest. A model that makes no decision has none."""
        return None if self._model.cut is None else self._model.card_scale.shown(self._model.cut)

    def table(self) -> list[BinRow]:
        """A row for each bin of each feature. A feature's bins exclude each other, so a case scores one of them."""
        return list(readout.table(self._model))

    def to_dict(self) -> FitResult:
        """What `riskdsl fit --json` prints."""
        described = readout.summary(self._model, self._seconds)
        if self.alternatives:
            best, others = described["objective"] or 0.0, [fit.to_dict() for fit in self.alternatives]
            described["alternatives"] = [other | {"distance": (other["objective"] or 0.0) - best} for other in others]
        return described

    def save(self, path: PathLike) -> None:
        """Writes the model as JSON. If that fails, an earlier file stays as it was."""
        save_model(self._model, path)

    @overload
    def predict(
        self,
        data: _Frame,
        *,
        keep: Sequence[str] = (),
        reasons: int = 0,
        on_warning: _OnWarning = None,
        **options: Unpack[DataOptions],
    ) -> _Frame: ...

    @overload
    def predict(
        self,
        data: _Plain,
        *,
        keep: Sequence[str] = (),
        reasons: int = 0,
        on_warning: _OnWarning = None,
        **options: Unpack[DataOptions],
    ) -> dict[str, NDArray[Any]]: ...

    def predict(
        self,
        data: Any,
        *,
        keep: Sequence[str] = (),
        reasons: int = 0,
        on_warning: _OnWarning = None,
        **options: Unpack[DataOptions],
    ) -> Any:
        """A row for each of the data's: `score`, `prediction`, `risk`, `decision`, `band` as they apply, and `notes`.

        A pandas, Polars or Arrow table gives one of its own kind; anything else gives a dict of arrays.
        `on_warning` hears what is to be said of the table as a whole, such as a column in another unit.
        """
        if self._model.kind.is_card and not (keep or on_warning or options) and reasons >= 0:
            from riskdsl._api.one_row import OneRow, only_row

            if row := only_row(data):
                self._one_row = self._one_row or OneRow(self._model)
                if found := self._one_row.predict(row, reasons):
                    return _like(data, found)
        findings = Findings()
        pieces = list(map(predictions.decoded, self._predictions(data, keep, reasons, options, findings)))
        if on_warning:
            for diagnostic in findings.sorted():
                on_warning(diagnostic)
        return _like(data, {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]})

    def write_predictions(
        self,
        data: Any,
        file: IO[bytes],
        *,
        as_json: bool = False,
        keep: Sequence[str] = (),
        reasons: int = 0,
        **options: Unpack[DataOptions],
    ) -> list[Diagnostic]:
        """Writes `predict`'s rows as CSV or JSON, a piece at a time, and returns the warnings."""
        findings, write = Findings(), predictions.as_json if as_json else predictions.as_csv
        file.writelines(write(self._predictions(data, keep, reasons, options, findings)))
        return findings.sorted()

    def explain(self, data: Any, row: int = 1, **options: Unpack[DataOptions]) -> Explanation:
        """One case, the first being 1, with its terms from the most risk-raising to the most risk-lowering."""
        table = self._table(data, options)
        if not 1 <= row <= table.size:
            raise mistake(
                "bad-value",
                f"there is no row {row}: {table.label} has {counted(table.size, 'row')}, and the first is 1",
            )
        rows = TableRows(table.take(np.array([row - 1])), self._model.columns)
        rows.require(self._model.needed_columns)
        return reasons.explain(self._model, rows, row)

    def evaluate(
        self,
        data: Any,
        *,
        where: str | None = None,
        by: str | None = None,
        against: "str | Fit | None" = None,
        thresholds: Sequence[float] = (),
        outcome: Any = None,
        **options: Unpack[DataOptions],
    ) -> Evaluation:
        """Metrics with 95% intervals, and whether each constraint holds on this data.

        `where` replaces the model's row filter, `by` splits by a column, and `against` is a score or another
        fit to compare with. `thresholds` are the risks at which the net benefit is given.
        `outcome` is an array that stands for the `predict` statement, as in `riskdsl.compile`.
        """
        findings, model = Findings(), self._model
        with located_in(model.source, model.name):
            table = self._table(data, options)
            if outcome is not None:
                given = Given.of(Source(model.source), table, outcome, None)
                model, table = msgspec.structs.replace(model, source=given.source.text), given.table
            trial = evaluation.Trial.of(model, table, findings, where)
            result = evaluation.evaluate(trial, by, thresholds)
            if isinstance(against, Fit):
                result["against"] = comparison.against_model(
                    trial, against._model, [benefit["threshold"] for benefit in result["net_benefit"]]
                )
            elif against is not None:
                result["against"] = comparison.against_score(trial, against, result["intervals"])
        return {**result, "diagnostics": findings.as_dicts()}

    def recalibrate(
        self, data: Any, *, intercept_only: bool = False, where: str | None = None, **options: Unpack[DataOptions]
    ) -> "Fit":
        """The same points or shapes, with risks for these rows. What was proved of the old risks is dropped."""
        from riskdsl._fitting.recalibration import recalibrated

        findings = Findings()
        with located_in(self._model.source, self._model.name):
            trial = evaluation.Trial.of(self._model, self._table(data, options), findings, where)
            return Fit(recalibrated(trial, intercept_only), diagnostics=findings.sorted())

    def drift(self, data: Any, *, where: str | None = None, **options: Unpack[DataOptions]) -> Drift:
        """How far the score and each feature lie from the training rows. `where` picks some of the rows."""
        from riskdsl._analysis.drift import drift

        table = read_table(data, self._options(data, options), self._model.needed_columns)
        with located_in(self._model.source, self._model.name):
            return drift(self._model, table, where)

    def report(
        self, data: Any = None, *, where: str | None = None, by: str | None = None, **options: Unpack[DataOptions]
    ) -> str:
        """One self-contained HTML page. Without data, its figures are those of the training rows."""
        from riskdsl._report.page import page

        if data is None and (where or by):
            raise mistake("bad-value", "`where` and `by` need data")
        with located_in(self._model.source, self._model.name):
            return page(self._model, None if data is None else self._table(data, options), where, by)

    def export(
        self,
        to: Export,
        *,
        dialect: str | None = None,
        table: str = "data",
        keep: Sequence[str] = (),
        reasons: int = 0,
        plain: bool = False,
    ) -> str:
        """The model as `sql`, `python`, `pmml`, `markdown`, a `form` in HTML, or a `risk` file that states its points.

        A card's `scorecard` and a GAM's `tariff` are tables in CSV.
        `dialect`, `table`, `keep` and `plain` are for SQL, and `reasons` for SQL, Python and PMML.
        """
        from riskdsl._export import export

        return export(self._model, to, dialect, table, keep, reasons, plain)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_one_row": None}

    def __str__(self) -> str:
        return terminal.render(
            model_blocks.printed(self._model, self._seconds, [other._model for other in self.alternatives])
        )

    def __repr__(self) -> str:
        return f"<Fit: {self._model.kind} {self._model.name}, {self.status}>"

    def _repr_html_(self) -> str:
        from riskdsl._report.html import fragment

        return fragment(self._model)

    @property
    def _line(self) -> tuple[float, float]:
        return self._model.card_scale.line(self._model.intercept, self._model.scale) or (math.nan, math.nan)

    def _options(self, data: Any, given: DataOptions) -> ReadOptions:
        """The training file itself is read as it was then."""
        stated = stated_options(given)
        training = self._model.training
        is_file = isinstance(data, str | os.PathLike) and os.access(data, os.R_OK) and Path(data).is_file()
        is_same = training.read_options != ReadOptions() and is_file and file_sha256(Path(data)) == training.sha256
        return replace(training.read_options if is_same else ReadOptions(), **stated)

    def _table(self, data: Any, options: DataOptions) -> Table:
        return read_table(data, self._options(data, options), list(self._model.columns))

    def _predictions(
        self, data: Any, keep: Sequence[str], reasons: int, options: DataOptions, findings: Findings
    ) -> Iterator[predictions.Columns]:
        kept = [keep] if isinstance(keep, str) else keep
        pieces = stream_table(data, self._options(data, options), [*self._model.columns, *kept])
        return predictions.predictions(self._model, pieces, kept, reasons, findings)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during `Program.fit`. `fit` is the best model so far, verified, or `None` if there is none."""

    def __init__(self, fit: Fit | None = None) -> None:
        super().__init__()
        self.fit = fit


def _like(data: Any, columns: dict[str, Any]) -> Any:
    library = next(
        (
            name
            for base in type(data).__mro__
            if (name := base.__module__.partition(".")[0]) in ("pandas", "polars", "pyarrow")
        ),
        None,
    )
    if library is None:
        return columns
    module = __import__(library)
    if library == "pandas":
        return module.DataFrame(columns, index=data.index)
    plain = {name: column.tolist() if column.dtype == object else column for name, column in columns.items()}
    return module.DataFrame(plain) if library == "polars" else module.table(plain)


def load(path: PathLike | IO[str] | IO[bytes]) -> Fit:
    """Opens a model that `Fit.save` or `riskdsl fit -o` wrote, from its path or from an open file."""
    findings = Findings()
    return Fit(load_model(path, findings), diagnostics=findings.sorted())
