"""The fitted model, for cards and GAMs alike. Its file has these structs, field by field."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal, get_args

import msgspec

from riskdsl._ir.card_scale import CardScale, Plain
from riskdsl._ir.expr import Expr, Scalar, Type, constant, joined, spell_number
from riskdsl._ir.model_kind import Kind
from riskdsl._ir.outcome_kind import Outcome
from riskdsl._ir.spec import FamilyPlan, FeatureKind, LinkName, ReadOptions

FORMAT_VERSION = 4
# Sums of decimals are inexact in binary: a score this near a cut counts as on it.
SCORE_TOLERANCE = 1e-9
# Counted from the end of an axis.
MISSING_SLOT = -2

# A `base` is on for every value, under the steps of automatic bins. A feature's neutral points are a `rare` term
# where the solver finds them, and an `unseen` one, which no limit on size counts, where they follow from the others.
# A `shared` term is the one line of a code that several columns have on the same rows.
# A `lift` is on for everyone, and brings a variable's lowest line to where `points from` wants it.
Role = Literal["base", "value", "special", "missing", "rare", "unseen", "shared", "lift"]
# How a feature's terms add up to the points of a bin or level. They are `each` one's own; or `steps` from the lowest
# bin or the commonest level; or steps `on a base` term, so that bins whose cuts are yet to be chosen have a range.
Layout = Literal["each", "steps", "on a base"]
Status = Literal["optimal", "feasible", "infeasible", "unknown", "fitted", "published", "recalibrated", "edited"]
_OPPOSITES = {">=": "<", ">": "<=", "<": ">=", "<=": ">", "==": "!=", "in": "not in"}


class _Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Column(_Record, frozen=True):
    """How training read a column. It settles what a later cell leaves open, so a row means the same in any batch."""

    type: Type
    missing: tuple[Scalar, ...] = ()
    decimal: str | None = None  # `None` where training showed no mark
    thousands: str | None = None
    dates: str | None = None
    levels: tuple[str, ...] = ()
    whole: bool = False  # so that `>89` is 90
    # All values up to the first score alike, as do all from the second, so only bounds beyond these are read.
    alike_beyond: tuple[float, float] | None = None


class ValueLabel(_Record, frozen=True):
    value: Scalar
    label: str


class LineLabel(_Record, frozen=True):
    """The reason that is given for a row in one line of a variable."""

    when: Expr
    label: str


class SharedCode(_Record, frozen=True):
    """A code that other columns have on the same rows. A card may score it by the yes/no feature called `line`."""

    code: float
    line: str

    def as_feature(
        self, read: Sequence["Feature"], members: Sequence["Feature"], variables: Sequence["Feature"]
    ) -> "Feature":
        """Yes where all that are `read` have the code, and never missing. A member's label for the code is its own."""
        others = {feature.name for feature in variables if feature.name != self.line}
        is_everywhere = len(read) > 1 and {feature.name for feature in read} == others
        places = "every variable" if is_everywhere else " and ".join(feature.label for feature in read)
        stated = filter(None, (feature.label_of(self.code) for feature in members))
        tests = (Expr("and", (Expr("not", (feature.is_missing,)), feature.has_code(self.code))) for feature in read)
        label = next(stated, f"Code {spell_number(self.code)} in {places}")
        return Feature(self.line, label, "binary", joined("and", list(dict.fromkeys(tests))), high=1.0)


class Feature(_Record, frozen=True):
    """`expr` is missing where the value is missing or one of `specials`."""

    name: str
    label: str
    kind: FeatureKind
    expr: Expr
    levels: tuple[Scalar, ...] = ()
    specials: tuple[float, ...] = ()
    had_missing: bool = False  # in training, or in a `points` statement
    low: float = 0.0
    high: float = 0.0
    whole: bool = True
    cuts: tuple[float, ...] = ()  # of bins that were listed
    groups: tuple[tuple[Scalar, ...], ...] = ()  # of levels that were pooled
    neutral: Expr | None = None  # true where a card gives the points of `typical`, or without one the mean points
    value_labels: tuple[ValueLabel, ...] = ()
    line_labels: tuple[LineLabel, ...] = ()
    shared: tuple[SharedCode, ...] = ()
    typical: Scalar | None = None
    unscored: Expr | None = None  # true where a card would be neutral, had it any training rows

    @property
    def level_groups(self) -> tuple[tuple[Scalar, ...], ...]:
        """The levels that score alike."""
        return self.groups or tuple((level,) for level in self.levels)

    def label_of(self, value: Scalar) -> str | None:
        return next((label.label for label in self.value_labels if label.value == value), None)

    @property
    def raw(self) -> Expr:
        """The value, special codes included."""
        return self.expr.args[0] if self.specials else self.expr

    @property
    def is_missing(self) -> Expr:
        return Expr("missing", (self.raw,))

    def has_code(self, code: float) -> Expr:
        return Expr("==", (self.raw, constant(code)))

    @property
    def unfilled(self) -> Expr:
        """The value before a `fill` of the feature itself."""
        value = self.raw.without_truth
        return value.args[0] if value.op == "fill" else self.raw

    @property
    def extra_slots(self) -> int:
        """After an axis's regular slots: one for each code, one for a missing value, one for an unseen level."""
        return len(self.specials) + 2


def sharing(features: Iterable[Feature]) -> dict[SharedCode, list[Feature]]:
    """Each shared code, with those of the features that have it."""
    members: dict[SharedCode, list[Feature]] = {}
    for feature in features:
        for code in feature.shared:
            members.setdefault(code, []).append(feature)
    return members


class Term(_Record, frozen=True):
    """A row of a card. It scores `points` times `expr`, and nothing where `expr` is missing."""

    name: str
    label: str
    feature: str
    expr: Expr
    role: Role = "value"
    points: int | float = 0  # only the neutral points of a `number` can have a fraction

    @property
    def opposite(self) -> "Term":
        """The yes/no term that is on where this is off, with its points turned."""
        test, _, value = self.name.removeprefix(self.feature).strip().partition(" ")
        is_plain = test in _OPPOSITES and self.expr.op != "and"
        name = f"{self.feature} {_OPPOSITES[test]} {value}" if is_plain else f"not ({self.name})"
        return Term(name, f"not {self.label}", self.feature, Expr("not", (self.expr,)), self.role, -self.points)


class Axis(_Record, frozen=True):
    """Maps a feature's value to a slot of a shape.

    The slots are the regular ones, one for each special code, one for a missing value and one
    for an unseen level. The regular ones are: for `steps`, the bins that `edges` divide, with a
    value on an edge in the upper bin (`steps_below`: the lower); for `levels`, the feature's
    groups of levels; for `curve`, the points `edges`, joined by lines and level beyond the ends; for `line`,
    two points, with the line through them going on for ever.
    """

    feature: str
    form: Literal["steps", "steps_below", "levels", "curve", "line"]
    size: int
    edges: tuple[float, ...] = ()

    @property
    def interpolates(self) -> bool:
        return self.form in ("curve", "line")


class Shape(_Record, frozen=True):
    """A GAM's function of one or two features. The tables run over the slots, the last axis fastest."""

    name: str
    axes: tuple[Axis, ...]
    values: tuple[float, ...]
    spread: tuple[float, ...]
    density: tuple[float, ...]
    importance: float

    @property
    def effect_if_missing(self) -> float:
        """Of a shape of one feature."""
        return self.values[MISSING_SLOT]


class Note(_Record, frozen=True):
    """What `predict` says of a row where `when` is true."""

    when: Expr
    text: str


class Group(_Record, frozen=True):
    name: str
    measure: str
    value: float | None
    size: float


class Verdict(_Record, frozen=True):
    """Whether a statement holds, and the value that the model reaches."""

    line: int
    text: str
    holds: bool
    value: float | None = None
    shown: str = ""
    groups: tuple[Group, ...] = ()
    on_rows: bool = False
    certified: float | None = None  # the limit that rows which did not choose the model support


class ScoreBin(_Record, frozen=True):
    """Training rows with one score, or with neighbouring scores: their weight and their means."""

    score: float
    weight: float
    predicted: float
    observed: float


class Profile(_Record, frozen=True):
    """The training rows in each slot of a feature's axis: their weight, and their weighted sum of outcomes."""

    axis: Axis
    weight: tuple[float, ...]
    events: tuple[float, ...]
    filled: float = 0.0  # the weight that is in a value's slot through a `fill`


class Band(_Record, frozen=True):
    """It starts at this risk, and at the score `cut`. The first band has neither, and bands by score have no risk."""

    name: str
    risk: float | None = None
    cut: float | None = None


class Survival(_Record, frozen=True):
    """Kaplan-Meier's risks for some groups of rows at `times`, as far as each is followed."""

    times: tuple[float, ...]
    risks: dict[str, tuple[float, ...]]
    nonproportional: tuple[str, ...]  # the features whose effect plainly changes with time


class TariffLine(_Record, frozen=True):
    """The training rows' totals in one line of a tariff, and the standard error of its logarithm."""

    exposure: float
    actual: float
    expected: float
    error: float | None


class Training(_Record, frozen=True):
    file: str
    sha256: str
    read_options: ReadOptions
    rows: int  # 0 for a published model that was given no data
    weight: float
    metrics: dict[str, float | None] = {}
    bins: tuple[ScoreBin, ...] = ()
    ranges: dict[str, tuple[float, float]] = {}  # of the columns that are read as amounts
    whole_columns: tuple[str, ...] = ()  # those of `ranges` that had no fraction
    profiles: tuple[Profile, ...] = ()
    score_profile: Profile | None = None
    survival: Survival | None = None
    imputed: dict[str, int] = {}  # by column, the rows whose value was drawn
    tariff: tuple[TariffLine, ...] = ()  # all rows and the base rate, then each cell of each shape


class Repaired(_Record, frozen=True):
    """The training loss before and after a repair, and the shape as it was."""

    line: int
    text: str
    loss_before: float
    loss_after: float
    before: Shape


class Origin(_Record, frozen=True):
    """The rows that chose a recalibrated model's points or shapes."""

    file: str
    sha256: str
    rows: int
    intercept_only: bool


class Result(_Record, frozen=True):
    status: Status
    solver: str
    loss: float | None = None
    objective: float | None = None
    bound: float | None = None
    gap: float | None = None
    errors: float | None = None
    goal: Verdict | None = None  # a rule's `minimize` or `maximize`, and the value reached
    searched: float | None = None  # the share of a proof's work that an unfinished search did
    rival_choices: int | None = None  # of variables, which such a search did not rule out
    penalty: float = 0.0
    domain_sizes: tuple[tuple[int, int], ...] = ()  # of each candidate term: its non-zero values, and the largest
    constraints: tuple[Verdict, ...] = ()
    repairs: tuple[Repaired, ...] = ()
    tested_rows: int | None = None  # kept out of training, for statements with confidence
    has_fitted_scale: bool = False
    shrinkage: float | None = None  # `objective` is that before it
    origin: Origin | None = None
    reference: str | None = None  # `auto`, or the expression whose risks `objective` and `bound` speak of

    @property
    def is_solved(self) -> bool:
        """Whether a solver found the model as it stands, so that it has an objective."""
        return self.status in ("optimal", "feasible")

    @property
    def is_published(self) -> bool:
        """Whether it was stated whole, so that its training rows, if any, only judged it."""
        return self.status == "published"


class Model(_Record, frozen=True, kw_only=True):
    """The linear predictor is (score + intercept) / scale. A score of `cut` or more says yes."""

    format_version: int
    riskdsl_version: str
    kind: Kind
    name: str
    title: str | None = None  # from `label model`
    outcome: Outcome
    source: str
    overrides: dict[str, str]
    training: Training
    columns: dict[str, Column]
    features: tuple[Feature, ...]
    notes: tuple[Note, ...]
    terms: tuple[Term, ...] = ()
    shapes: tuple[Shape, ...] = ()
    intercept: float = 0.0
    scale: float = 1.0
    card_scale: CardScale = Plain()
    family: FamilyPlan | None = None  # a rule has none
    cut: float | None = None
    has_decision: bool = False  # without one, `cut` is at a risk of 50%, and serves `predict` alone
    bands: tuple[Band, ...] = ()
    scores: tuple[float, ...] = ()  # the score-to-risk table's columns
    result: Result

    def feature(self, name: str) -> Feature:
        return next(feature for feature in self.features if feature.name == name)

    @property
    def gives_risk(self) -> bool:
        return self.family is not None and self.family.gives_risk

    @property
    def link(self) -> LinkName | None:
        return self.family.link if self.family else None

    @property
    def reported_cut(self) -> float | None:
        return self.cut if self.has_decision else None

    @property
    def has_whole_scores(self) -> bool:
        """On the training rows."""
        has_whole_amounts = all(feature.whole or feature.kind != "number" for feature in self.features)
        return self.kind.is_card and has_whole_amounts and not any(term.points % 1 for term in self.chosen_terms)

    @property
    def is_always_whole(self) -> bool:
        """Of the score of any row."""
        return self.has_whole_scores and not any(map(self.is_amount, self.terms))

    @property
    def chosen_terms(self) -> list[Term]:
        return [term for term in self.terms if term.role not in ("unseen", "lift")]

    @property
    def unscored(self) -> Expr | None:
        """True of a row that has no score."""
        tests = [feature.unscored for feature in self.features if feature.unscored]
        return joined("or", tests) if tests else None

    @property
    def shown_terms(self) -> list[Term]:
        """The chosen ones, with their points as the card shows them. A lift turns steps down into their opposites."""
        terms = self.chosen_terms
        for lift in self.lifts:
            own = (term for term in terms if term.feature == lift.feature and term.role == "value")
            falling = [term for term in own if term.points < 0]
            if (left := lift.points + sum(term.points for term in falling)) < 0:
                falling, left = [], lift.points
            terms = [term.opposite if term in falling else term for term in terms]
            terms += [msgspec.structs.replace(lift, points=left)] if left else []
        return [msgspec.structs.replace(term, points=self.card_scale.shown_points(term.points)) for term in terms]

    @property
    def lifts(self) -> list[Term]:
        return [term for term in self.terms if term.role == "lift"]

    def is_amount(self, term: Term) -> bool:
        return term.role == "value" and self.feature(term.feature).kind == "number"

    def block(self, feature: Feature) -> list[Term]:
        """A card's terms of one feature: in the order of its values, then its codes, then `is missing`."""

        def place(term: Term) -> tuple[int, float]:
            role, test = get_args(Role).index(term.role), term.expr.args[0] if term.expr.op == "and" else term.expr
            if term.name == term.feature or term.role not in ("value", "special"):
                return role, 0.0
            if feature.kind == "bins" and test.op == "<":
                return role, -math.inf
            value = test.args[1].value
            return role, feature.levels.index(value) if feature.levels and term.role == "value" else float(value)

        return sorted((term for term in self.terms if term.feature == feature.name), key=place)

    def label(self, part: Term | Shape) -> str:
        if isinstance(part, Term):
            return part.label
        return " × ".join(self.feature(axis.feature).label for axis in part.axes)

    @property
    def needed_columns(self) -> list[str]:
        exprs = [*(feature.expr for feature in self.features), *filter(None, [self.outcome.exposure])]
        return list(dict.fromkeys(name for expr in exprs for name in expr.columns()))

    @property
    def expressions(self) -> list[Expr]:
        """All that is worked out on a row."""
        return [
            *(feature.expr for feature in self.features),
            *(term.expr for term in self.terms),
            *(note.when for note in self.notes),
            *filter(None, [self.outcome.exposure, self.unscored]),
        ]

    @property
    def outputs(self) -> list[str]:
        """The columns that `predict` gives, before `notes`."""
        applies = {
            "score": self.kind.is_card,
            "prediction": not self.kind.is_card,
            "risk": self.gives_risk,
            **{risk.column: True for risk in self.outcome.risks},
            "decision": self.cut is not None,
            "band": bool(self.bands),
        }
        return [name for name, given in applies.items() if given]
