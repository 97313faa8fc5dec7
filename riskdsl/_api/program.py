"""A model compiled against its data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar, Unpack

import msgspec

from riskdsl._analysis.evaluation import Trial, plain
from riskdsl._api.fit import Fit, Interrupted
from riskdsl._api.given import Given
from riskdsl._api.sources import Constants, PathLike, Source, spell_constant
from riskdsl._api.text import source_text
from riskdsl._bind.card import LoweredCard
from riskdsl._diagnostics import Diagnostic, Findings, RiskError, mistake, needing_extra
from riskdsl._files import replacing, write_text
from riskdsl._fitting.compiled import Compiled
from riskdsl._fitting.fit import fit, watch_for
from riskdsl._fitting.request import Request
from riskdsl._ir.outcome_kind import Outcome
from riskdsl._ir.plan import Plan
from riskdsl._ir.spec import Spec
from riskdsl._ir.watch import ProgressCallback, Watch
from riskdsl._syntax.tree import Node
from riskdsl.results import CrossValidation, DataOptions, Lowering, Study, Sweep, Validation, Worth

if TYPE_CHECKING:
    from riskdsl._studies.added_value import Base

_Other: TypeAlias = "Program | PathLike | None"
_FORMS = {".lp": "milp", ".mps": "milp", ".nl": "minlp"}
_OfTestRows = TypeVar("_OfTestRows", CrossValidation, Validation)


class Program:
    """A checked model bound to its training rows. Get one from `riskdsl.compile` or `riskdsl.compile_file`.

    `solver`, `time_limit` (in seconds), `threads` and `seed` override the model's own statements.
    `progress` is called with a `Progress`; if it returns `False`, the fit ends as at a time limit.
    `scheduler` is the address of a Dask scheduler that runs a study's fits.
    """

    def __init__(self, source: Source, data: object, constants: Constants | None, given: Given | None = None) -> None:
        findings = Findings()
        self._source, self._given = source, given
        self._compiled = source.compile(data, constants, findings)
        self.diagnostics: list[Diagnostic] = findings.sorted()
        """The compiler's warnings and notes."""

    @property
    def name(self) -> str:
        """The name in the model's header."""
        return self._compiled.prepared.spec.name

    @property
    def event(self) -> Any:
        """Of two classes that were passed as `outcome`, the one that the model says yes to."""
        return self._given.event if self._given else None

    @property
    def terms(self) -> list[str]:
        """A card's candidate terms, which index `points` and `used` in the Pyomo model; or a GAM's stated shapes."""
        lowered = self._compiled.lowered
        if isinstance(lowered, Plan):
            return [shape.name for shape in (*lowered.shapes, *lowered.pairs)]
        return [term.name for term in (lowered.problem if isinstance(lowered, LoweredCard) else lowered.offer).terms]

    @property
    def plan(self) -> dict[str, Any] | None:
        """A GAM's plan as plain data, and `None` for a card."""
        lowered = self._compiled.lowered
        return plain(lowered) if isinstance(lowered, Plan) else None

    def fit(
        self, solver: str | None = None, time_limit: float | None = None, *, threads: int | None = None,
        seed: int | None = None, alternatives: int = 0, progress: ProgressCallback | None = None, model: Any = None,
    ) -> Fit:  # fmt: skip
        """Solves and verifies. Raises `NoModelError` if there is no card, or none was found in time.

        `model` is one from `to_pyomo`. The card then meets what was added to it, and is left in its variables.
        Ctrl-C raises `Interrupted`, a `KeyboardInterrupt` that carries the best model so far.
        """
        findings, request = Findings(), Request(solver, time_limit, threads, seed, alternatives, progress)
        compiled, additions = self._compiled, None
        if compiled.prepared.copies and seed is not None and model is None:  # the draws are made anew
            compiled = Compiled.again(
                replace(compiled.prepared.spec, seed=seed), compiled.prepared.table, compiled.prepared.columns, None
            )
        if model is not None:
            from riskdsl._fitting.additions import Additions

            card = self._card
            additions = Additions(model, card.problem, compiled.prepared.spec)
            compiled = replace(compiled, lowered=replace(card, problem=card.problem.adding(additions.primitives)))
        watch = watch_for(compiled, request)
        try:
            with self._source.located():
                fitted = fit(compiled, request, watch, findings)
        except RiskError as error:
            if watch.interrupted:
                raise Interrupted from error
            raise
        *others, best = (
            additions.verified(found) if additions else found for found in (*fitted.alternatives, fitted.model)
        )
        result = Fit(self._given.restored(best) if self._given else best, fitted.seconds, others, findings.sorted())
        if watch.interrupted:
            raise Interrupted(result)
        return result

    def lower(self, solver: str | None = None, *, to: PathLike | None = None) -> Lowering:
        """What a card lowers to, as `riskdsl compile --json`.

        `to` is a `.lp`, `.mps` or `.nl` file to write, which gets a `.map.json` from its variables to the terms.
        """
        from riskdsl._fitting import pyomo
        from riskdsl._fitting.card import solver_for

        prepared, card, form = self._compiled.prepared, self._card, None
        if to is not None and not (form := _FORMS.get(Path(to).suffix.lower())):
            raise mistake("bad-value", f"the name of the file must end in {' or '.join(_FORMS)}")
        with self._source.located():
            name, reason = solver_for(prepared, card, Request(solver))
        lowered = pyomo.lowered_for(card.problem, form)
        if to is not None:
            pyomo.write_with_map(lowered, Path(to))
        return pyomo.summary(prepared, lowered, name, reason)

    def to_pyomo(self, form: Literal["milp", "minlp"] | None = None) -> Any:
        """A new `ConcreteModel` to extend, with `points[term]`, `used[term]` and `feature_used[name]`.

        It is the exact MILP where that is small, and else the MINLP; `form` asks for one of them.
        A model that is only a relaxation is named `relaxation_of_card`.
        """
        from riskdsl._fitting.pyomo import handed_out

        return handed_out(self._card.problem, form)

    def from_pyomo(self, model: Any) -> Fit:
        """The card in a solved model from `to_pyomo`, verified against the data. Its status is `feasible`."""
        from riskdsl._fitting.pyomo import read_back

        with self._source.located():
            return Fit(read_back(self._compiled.prepared, self._card, model))

    def cv(
        self,
        folds: int | None = None,
        *,
        group: str | None = None,
        baselines: bool = False,
        scheduler: str | None = None,
        solver: str | None = None,
        time_limit: float | None = None,
        threads: int | None = None,
        seed: int | None = None,
        progress: ProgressCallback | None = None,
        to: PathLike | None = None,
        keep: Sequence[str] = (),
        against: _Other = None,
    ) -> CrossValidation:
        """Cross-validates, as `riskdsl cv --json`.

        `to` is a CSV file to write with each row's out-of-fold prediction, and the columns in `keep`.
        `against` is another model, or its file, to fit on the same folds of this table and to compare with.
        """
        from riskdsl._bind.folds import Folds
        from riskdsl._studies.folds import by_group, centres, fold_jobs, out_of_fold_csv, summarise
        from riskdsl._studies.jobs import run_all
        from riskdsl._studies.random_effects import random_effects

        if baselines and (length := self._compiled.prepared.spec.time or self._compiled.prepared.spec.exposure):
            with self._source.located():
                raise mistake("wrong-kind", "the baselines know of no follow-up or exposure", length.span)
        if baselines:
            with needing_extra("sklearn"):
                import sklearn  # noqa: F401
        prepared, request = self._compiled.prepared, self._request(solver, time_limit, threads, seed, progress)
        dealt = Folds.of(prepared, folds, group, request.seed_for(prepared.spec))
        kept = [keep] if isinstance(keep, str) else keep
        if kept and to is None:
            raise mistake("bad-value", "columns are kept only in a file of predictions", hint="name one with `-o`")
        for name in kept:  # a wrong name is told before the fits
            prepared.table.cells(name)
        base = self._base(against, request, scheduler)
        results = run_all(fold_jobs(prepared.spec, prepared, dealt, baselines), request, scheduler)
        if to is not None and any(refit.held_out for refit in results):
            with replacing(to) as scratch:
                scratch.write_bytes(b"".join(out_of_fold_csv(prepared, results, kept)))
        summary = self._with_warnings(summarise(results, dealt), Findings())
        if group is not None and (groups := by_group(prepared, results, centres(prepared, group), request)):
            summary["groups"], summary["random_effects"] = groups, random_effects(groups)
        if base and (added := base.by_folds(results, dealt)):
            summary["against"] = added
        elif base:
            raise mistake("no-rows", "a fold of one of the two models could not be fitted", hint="run `cv` on each")
        return summary

    def validate(
        self, bootstrap: int = 200, *, scheduler: str | None = None, solver: str | None = None,
        time_limit: float | None = None, threads: int | None = None, seed: int | None = None,
        progress: ProgressCallback | None = None, against: _Other = None,
    ) -> Validation:  # fmt: skip
        """Repeats the whole fit on resamples, as `riskdsl validate --json`."""
        from riskdsl._studies.validation import refits, validation, without_proofs

        if bootstrap < 1:
            raise mistake("bad-value", "`bootstrap` must be at least 1")
        request = self._request(solver, time_limit, threads, seed, progress)
        base, prepared = self._base(against, request, scheduler), self._compiled.prepared
        trial = self._on_training_rows(self.fit(solver, time_limit, threads=threads, seed=seed, progress=progress))
        quick = without_proofs(prepared, trial.model, request, findings := Findings())
        thresholds = base.thresholds(trial.model) if base else ()
        result = validation(trial, fitted := refits(quick, bootstrap, request, scheduler, thresholds=thresholds))
        if base:
            result["against"] = base.by_resamples(trial, fitted, base.fitted())
        return self._with_warnings(result, findings)

    def study(
        self, test: Any = None, *, where: str | None = None, by: str | None = None, group: str | None = None,
        bootstrap: int = 200, folds: int | None = None, to: PathLike | None = None, save: PathLike | None = None,
        scheduler: str | None = None, solver: str | None = None, time_limit: float | None = None,
        threads: int | None = None, seed: int | None = None, progress: ProgressCallback | None = None,
        against: _Other = None, **options: Unpack[DataOptions],
    ) -> Study:  # fmt: skip
        """Fits, validates and describes the model, as `riskdsl study --json`.

        `test` is a table of other rows, in which `where` replaces the model's row filter. Further keywords are the
        `data` statement's options for it. `by` splits the figures by a column. `group` names the centres, which
        cross-validation leaves out in turn. `to` is an HTML file for the page, and `save` a file for the fitted model.
        """
        from riskdsl._studies.study import Design, study

        if bootstrap < 1:
            raise mistake("bad-value", "`bootstrap` must be at least 1")
        if test is None and (where or options):
            raise mistake("bad-value", f"`{next(iter(options), 'where')}` is for the test table, and there is none")
        prepared, request = self._compiled.prepared, self._request(solver, time_limit, threads, seed, progress)
        design = Design.of(prepared, bootstrap, folds, by, group, request, scheduler)
        design = replace(design, base=self._base(against, request, scheduler))
        fitted = self.fit(solver, time_limit, threads=threads, seed=seed, progress=progress)
        findings = Findings([*self.diagnostics, *fitted.diagnostics])
        with self._source.located():
            tested = None if test is None else Trial.of(fitted._model, fitted._table(test, options), Findings(), where)
            result: Study = plain(
                study(prepared, fitted.to_dict(), self._on_training_rows(fitted), tested, design, findings)
            )
        if save is not None:
            fitted.save(save)
        if to is not None:
            from riskdsl._report.study_page import study_page

            write_text(to, study_page(fitted._model, result, by or ""))
        return result

    def sweep(
        self, *, terms: Iterable[int] | None = None, features: Iterable[int] | None = None,
        vary: Mapping[str, Sequence[float | str]] | None = None,
        folds: int | None = None, group: str | None = None, scheduler: str | None = None,
        solver: str | None = None, time_limit: float | None = None, threads: int | None = None, seed: int | None = None,
        progress: ProgressCallback | None = None,
    ) -> Sweep:  # fmt: skip
        """One fit for each size in `terms` or `features`, or each value in `vary`, as `riskdsl sweep --json`."""
        from riskdsl._bind.folds import Folds
        from riskdsl._report.sweep_blocks import frontier_sentence
        from riskdsl._studies.sweep import sweep, with_size, with_value

        prepared, request = self._compiled.prepared, self._request(solver, time_limit, threads, seed, progress)
        with self._source.located():
            if (terms is not None) + (features is not None) + len(vary or ()) != 1:
                raise mistake("bad-value", "a sweep takes numbers of terms or of features, or one constant's values")
            specs: list[tuple[float | str, Spec]]
            if vary:
                ((name, values),) = vary.items()
                specs = [(value, with_value(prepared.spec, name, spell_constant(value))) for value in values]
            else:
                name, sizes = ("terms", terms or ()) if features is None else ("features", features)
                specs = [(size, with_size(prepared.spec, size, name.removesuffix("s"))) for size in sizes]
        if not specs or (group and not folds):
            raise mistake("bad-value", "`group` needs `folds`" if specs else "the sweep has no values")
        dealt = Folds.of(prepared, folds, group, request.seed_for(prepared.spec)) if folds else None
        result = sweep(prepared, name, specs, dealt, request, scheduler)
        if found := result.get("frontier"):
            found["sentence"] = frontier_sentence(found, is_card=prepared.spec.kind.is_card)
        return result

    def worth(
        self, *, solver: str | None = None, time_limit: float | None = None, threads: int | None = None,
        seed: int | None = None, progress: ProgressCallback | None = None,
    ) -> Worth:  # fmt: skip
        """The best card with each feature and the best without it, as `riskdsl worth --json`.

        The time limit is for each fit. Raises `NoModelError` as `fit` does.
        """
        from riskdsl._fitting.reference import aimed_at_reference
        from riskdsl._studies.worth import worth

        prepared, lowered = self._compiled.prepared, self._compiled.lowered
        with self._source.located():
            if not isinstance(lowered, LoweredCard):
                what = "a gam proves nothing" if isinstance(lowered, Plan) else "a published card is not fitted"
                hint = "`fit` lists each shape's importance" if isinstance(lowered, Plan) else None
                raise mistake(
                    "wrong-kind", f"{what}, so it has no best card to compare with", prepared.spec.header, hint
                )
            for promise in prepared.spec.promises:
                message = "only one card can be certified, since trying several would spoil the test"
                raise mistake("conflicting-settings", message, promise.span, "drop `with confidence`")
            request = self._request(solver, time_limit, threads, seed, progress)
            return worth(prepared, aimed_at_reference(prepared, lowered, Watch())[0], request)

    def _request(
        self,
        solver: str | None,
        time_limit: float | None,
        threads: int | None,
        seed: int | None,
        progress: ProgressCallback | None,
    ) -> Request:
        """A wrong solver is one mistake, not one for each fit."""
        request, lowered = Request(solver, time_limit, threads, seed, 0, progress), self._compiled.lowered
        if not self._compiled.prepared.evidence.rows.size:
            raise mistake("incomplete", "this needs data, and the model names none", hint="pass the data")
        if isinstance(lowered, LoweredCard):
            from riskdsl._fitting.card import solver_for

            with self._source.located():
                solver_for(self._compiled.prepared, lowered, request)
        return request

    def _base(self, against: _Other, request: Request, scheduler: str | None) -> "Base | None":
        from riskdsl._studies.added_value import Base

        if against is None:
            return None
        prepared = self._compiled.prepared
        source = against._source if isinstance(against, Program) else Source.read(against)
        constants = against._compiled.prepared.spec.overrides if isinstance(against, Program) else None
        compiled = source.compile(prepared.table, constants, Findings())
        return Base(prepared, compiled, replace(request, seed=request.seed_for(prepared.spec)), scheduler)

    def _on_training_rows(self, fitted: Fit) -> Trial:
        """Outcomes and weights that were passed as arrays are columns here, which only the compiled text names."""
        prepared = self._compiled.prepared
        return Trial.of(msgspec.structs.replace(fitted._model, source=prepared.spec.source), prepared.table, Findings())

    @property
    def _outcome(self) -> Outcome:
        return self._compiled.prepared.outcome

    @cached_property
    def _card(self) -> LoweredCard:
        from riskdsl._fitting.reference import aimed_at_reference

        if isinstance(self._compiled.lowered, Plan):
            raise mistake("wrong-kind", "a gam has no Pyomo model", hint="see its `plan`")
        if not isinstance(self._compiled.lowered, LoweredCard):
            raise mistake("wrong-kind", "a published card is not fitted, so it has no Pyomo model")
        spec = self._compiled.prepared.spec
        for statement in filter(None, [*spec.promises, spec.shrink]):
            with self._source.located():
                message = "this takes more than one optimisation, so no Pyomo model can hold it"
                raise mistake("wrong-kind", message, statement.span, "`fit` honours it")
        with self._source.located():
            return aimed_at_reference(self._compiled.prepared, self._compiled.lowered, Watch())[0]

    def _with_warnings(self, result: _OfTestRows, findings: Findings) -> _OfTestRows:
        from riskdsl._fitting.reference import warn_of_seen_rows

        warn_of_seen_rows(self._compiled.prepared, findings)
        if found := findings.as_dicts():
            result["warnings"] = found
        return result


def compile(
    text: str | Node, data: Any = None, *, constants: Constants | None = None, outcome: Any = None, weight: Any = None
) -> Program:
    """Checks a model, as text or as `parse` gave it, and binds it to its data. Raises `RiskError` with every mistake.

    `data` overrides the `data` statement's path: a path, a pandas, Polars or Arrow table, a dict of columns
    or a list of dicts. `constants` overrides `let` constants, as `--set` does.

    `outcome` and `weight` are arrays that stand for the `predict` and `weight` statements. Of two classes, the
    model says yes to the one that its `predict` condition is true of, or else to the one that `init` would take.
    """
    source = Source(source_text(text))
    if outcome is None and weight is None:
        return Program(source, data, constants)
    with source.located():
        given = Given.of(source, data, outcome, weight)
    return Program(given.source, given.table, constants, given)


def compile_file(path: PathLike, data: Any = None, *, constants: Constants | None = None) -> Program:
    """As `compile`, for a file. Its `data` statement is relative to it."""
    return Program(Source.read(path), data, constants)
