"""An event that may happen during a follow-up, beside any `competing` one. Its risks are by horizons."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import msgspec
import numpy as np

from riskdsl._bind import follow_up
from riskdsl._bind.events import which_event
from riskdsl._bind.outcomes.amount import read_lengths
from riskdsl._bind.outcomes.yes_no import as_yes_or_no
from riskdsl._bind.resolve import Resolver
from riskdsl._constraints.context import Evidence
from riskdsl._diagnostics import Findings, listing
from riskdsl._families.censoring import is_followed
from riskdsl._families.cox import kaplan_meier
from riskdsl._ir.arrays import Array, Floats, Ints, Mask
from riskdsl._ir.expr import spell_number, whole_if_it_is
from riskdsl._ir.in_words import in_words
from riskdsl._ir.model import Model
from riskdsl._ir.outcome_kind import Outcome, Risk
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.spec import FAMILIES_OF, FamilyPlan, Horizons, Located, Spec
from riskdsl._ir.values import Values
from riskdsl.results._evaluation import ByRisk, OfOneRisk, Sizes
from riskdsl.results._fit import OutcomeKeys
from riskdsl.results._study import RatioName, SampleKeys

_PLURAL_UNITS = ("minutes", "hours", "days", "weeks", "months", "quarters", "years")


def _time_of(spec: Spec) -> Located:
    if not spec.time:
        raise ValueError("the model states no time")
    return spec.time


@dataclass(frozen=True)
class TimeToEvent(Outcome):
    """The risk by a horizon is 1 - exp(-exp((score + its intercept) / scale))."""

    name: str
    time: str  # as the model states it, as is `competing`
    unit: str | None  # from `label time`
    competing: str | None
    horizons: tuple[float, ...]
    intercepts: tuple[float, ...]
    families = FAMILIES_OF["cloglog"]
    is_censored = True
    leading = ("c_index", *Outcome.leading[1:])
    overall_metrics = ("c_index", "calibration_slope")
    overall = "the whole follow-up"

    @classmethod
    def read(cls, resolver: Resolver, values: Values, picked: Ints, rows: Outcomes) -> Outcomes:
        spec = resolver.spec
        if (y := as_yes_or_no(values)) is None:
            raise which_event(spec.predicted.expr, values.distinct(), lambda condition: f"predict {condition}")
        time = read_lengths(resolver, _time_of(spec), "time", picked)
        competing = follow_up.competing_events(resolver, spec.competing, y == 1, picked) if spec.competing else None
        return replace(rows, y=y, time=time, competing=competing)

    @classmethod
    def family_for(cls, spec: Spec, outcomes: Outcomes, findings: Findings) -> FamilyPlan:
        last = follow_up.horizons(spec, _time_of(spec), outcomes, findings)[-1]
        if follow_up.is_in_periods(outcomes):
            return FamilyPlan("grouped_time", {"horizon": last})
        return FamilyPlan("fine_gray" if spec.competing else "cox", {"horizon": last})

    @classmethod
    def stated(cls, resolver: Resolver, evidence: Evidence, family: FamilyPlan, offered: Collection[str]) -> Self:
        spec, time = resolver.spec, _time_of(resolver.spec)
        if evidence.rows.size:
            follow_up.refuse_other_endings(spec, evidence)
            follow_up.refuse_late_starts(time, evidence, spec.cluster is not None)
            follow_up.warn_of_doubts(spec, time, family, evidence.outcomes, resolver.findings)
        horizons = spec.horizons.times if spec.horizons else (family.options["horizon"],)
        unit, competing = spec.own_label("time", offered), str(spec.competing.expr) if spec.competing else None
        return cls(spec.outcome_name, str(time.expr), unit, competing, horizons, (0.0,) * len(horizons))

    @classmethod
    def restored(cls, stored: dict[str, Any], spec: Spec) -> Self:
        if stored["family"]["name"] == ("cox" if spec.competing else "fine_gray") or not _time_of(spec):
            raise ValueError("the family is that of other endings")
        words = [stored["time"], stored.get("time_unit"), stored["competing"] if spec.competing else None]
        time, unit, competing = msgspec.convert(words, tuple[str, str | None, str | None])
        numbers = ((float(horizon["time"]), float(horizon["intercept"])) for horizon in stored["horizons"])
        horizons, intercepts = zip(*numbers, strict=True)
        return cls(stored["outcome"], time, unit, competing, horizons, intercepts)

    @property
    def stored(self) -> dict[str, Any]:
        horizons = [{"time": risk.place, "intercept": risk.intercept} for risk in self.risks]
        own = {"time": self.time, "time_unit": self.unit, "competing": self.competing, "horizons": horizons}
        return super().stored | own

    def pinned(self, spec: Spec) -> Spec:
        span = _time_of(spec).span
        return spec if spec.horizons or not span else replace(spec, horizons=Horizons(span, "horizon", self.horizons))

    def warn_of_new_rows(self, outcomes: Outcomes, findings: Findings) -> None:
        if (longest := outcomes.follow_up.times[-1]) < self.horizons[-1]:
            message = f"nobody here is followed beyond {longest:g}"
            if not is_followed(outcomes, self.horizons[-1]):
                late = listing(f"{time:g}" for time in self.horizons if time > longest)
                message += f", so risks by {late} cannot be judged"
            findings.warn("beyond-range", message, hint=f"is `{self.time}` in another unit here?")

    def duration(self, time: float) -> str:
        unit = self.unit or ""
        return f"{spell_number(time)} {unit.removesuffix('s') if time == 1 and unit in _PLURAL_UNITS else unit}".strip()

    @property
    def risks(self) -> tuple[Risk, ...]:
        pairs = zip(self.horizons, self.intercepts, strict=True)
        return tuple(Risk(f"risk_{spell_number(time)}", f"by {self.duration(time)}", time, at) for time, at in pairs)

    def with_intercepts(self, intercepts: Sequence[float]) -> Self:
        return replace(self, intercepts=tuple(intercepts))

    def at_each_horizon(self, model: Model) -> list[Model]:
        assert model.family
        return [
            msgspec.structs.replace(
                model,
                outcome=replace(self, horizons=self.horizons[:count], intercepts=self.intercepts[:count]),
                intercept=risk.intercept,
                family=FamilyPlan(model.family.name, {"horizon": risk.place}),
            )
            for count, risk in enumerate(self.risks, 1)
        ]

    def by_risk(self, figures: Sequence[OfOneRisk], outcomes: Outcomes) -> ByRisk:
        return {"horizons": [{"time": time, **by_then} for time, by_then in zip(self.horizons, figures, strict=True)]}

    def sizes(self, outcomes: Outcomes) -> Sizes:
        sizes = super().sizes(outcomes)
        if outcomes.competing is not None:
            sizes["competing_events"] = float(outcomes.weight @ outcomes.competing)
        return sizes

    def described(self, outcomes: Outcomes) -> SampleKeys:
        """The median is by reverse Kaplan-Meier, in which leaving is the event, and any other ending is not."""
        times, leaving = outcomes.follow_up.times, outcomes.censored.astype(np.float64)
        has_left = kaplan_meier(Outcomes(leaving, outcomes.weight, outcomes.time), times).round(12) >= 0.5
        median = float(times[has_left.argmax()]) if has_left.any() else None
        return {"follow_up": {"total": float(times @ outcomes.follow_up.at_each(outcomes.weight)), "median": median}}

    def classes(self, outcomes: Outcomes) -> dict[str, Mask]:
        others = {} if outcomes.competing is None else {"competing event": outcomes.competing}
        return super().classes(outcomes) | others

    def columns(self, outcomes: Outcomes) -> dict[str, Array]:
        own = {"time": outcomes.time, "competing": outcomes.competing}
        return super().columns(outcomes) | {name: 1.0 * values for name, values in own.items() if values is not None}

    def as_predictors(self, outcomes: Outcomes) -> list[Floats]:
        """White and Royston's: the event, and Nelson and Aalen's cumulative hazard at the row's time.

        Among early events, a strong predictor goes with the logarithm of that, and would be drawn too weak without it.
        """
        found, times = list[Floats](), outcomes.follow_up
        for ended in (outcomes.y, *([] if outcomes.competing is None else [1.0 * outcomes.competing])):
            hazard = times.hazard(outcomes.weight * ended, outcomes.weight).cumsum()[times.slot]
            found += [ended, hazard, ended * np.log(np.where(ended, hazard, 1))]
        return found

    def without_predictors(self, outcomes: Outcomes) -> tuple[float, float]:
        """The hazard is taken as constant, and a row with a competing event as at risk up to the horizon."""
        assert outcomes.time is not None
        time = np.maximum(outcomes.time, self.horizons[-1] * (~outcomes.positive & ~outcomes.censored))
        rate = outcomes.mean(outcomes.y)
        hazard = rate * self.horizons[-1] / outcomes.mean(time)
        return rate * math.log(rate) - rate, (hazard * math.exp(-hazard)) ** 2 / rate

    def effective_events(self, outcomes: Outcomes) -> float:
        return float(outcomes.weight @ outcomes.y)

    @property
    def summary(self) -> OutcomeKeys:
        keys: OutcomeKeys = {
            "horizons": [
                {"time": whole_if_it_is(risk.place), "column": risk.column, "intercept": risk.intercept}
                for risk in self.risks
            ]
        }
        return {**keys, "competing": self.competing} if self.competing else keys

    @property
    def subject(self) -> str:
        return f"the event by {self.horizons[-1]:g}"

    @property
    def ratio_name(self) -> RatioName:
        return "subdistribution hazard ratio" if self.competing else "hazard ratio"

    @property
    def multiplied(self) -> str:
        return self.ratio_name.removesuffix(" ratio")

    def formula(self, linear: str) -> str:
        return f"1 - exp(-exp({linear}))"

    @property
    def estimator(self) -> str:
        """Of an observed risk."""
        return "Aalen-Johansen" if self.competing else "Kaplan-Meier"

    def footnotes(self) -> Iterator[str]:
        if not self.unit:
            yield f"Times are in the unit that the data has for {self.time}."
        if self.competing:
            yield f"A risk is a cumulative incidence, which allows for the competing event: {in_words(self.competing)}."

    @property
    def method(self) -> str:
        said = f"Observed risks are {self.estimator}'s, and other figures are weighted for censoring."
        return f"{said} Someone with a competing event is known to be without this one." if self.competing else said
