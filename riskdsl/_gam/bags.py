"""Eight bags of one boosting or backfitting run, each with its own rows.

A round renews each row's loss as a parabola in its score, and then visits the shapes in turn. A visit sums the
residuals by cell (`passes`), moves the shape's table toward them (`steppers`), and adds the change to the scores.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from riskdsl._families.family import Family, RowFamily
from riskdsl._gam import passes
from riskdsl._gam.passes import Parabolas
from riskdsl._gam.sample import Part, Sample
from riskdsl._gam.steppers import SmoothStepper, Stepper, TreeStepper
from riskdsl._gam.tolerances import LEAST_IMPROVEMENT, SETTLED_SCORE, SINGLE_TINY
from riskdsl._gam.trees import Draws
from riskdsl._ir.arrays import Array, Floats
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.plan import Learner
from riskdsl._ir.watch import Watch
from riskdsl._lanes import SINGLE_LANES, aligned_zeros

_DRAWS = 8_192
# A gain is multiplied by a uniform number to this power.
_RANDOMNESS = 4.0
# Each shape starts at its own turn, and so at its own draws. A multiple of 6 keeps a pair's cycle of splits.
_FIRST_TURNS = 1 << 20
_SPLIT_CYCLE = 6
# With a low rate, curvatures change so slowly that after the first rounds they are summed only now and then.
_EARLY_ROUNDS = 10
_LOW_RATE = 0.2
_WEIGH_EVERY = 8


@dataclass(frozen=True, eq=False)
class Bagged:
    """Each shape's tables by bag, in the linear predictor's units, and the least held-out loss."""

    tables: dict[str, Floats]
    loss: float
    held_out: Array  # the weight, by row and bag


class Bags:
    """`offset` is a part of the score that stays as it is."""

    def __init__(self, sample: Sample, group: int, watch: Watch, offset: Floats | None = None) -> None:
        self.sample, self.watch = sample, watch
        self._random = np.random.default_rng([sample.plan.seed, group])
        family, learner, size = sample.family, sample.plan.learner, len(sample.outcomes)
        y, shift, self._unit = family.standardised(sample.outcomes)
        at_the_mean = (sample.intercept(np.zeros(size)) - shift) / self._unit
        curvature = family.derivatives(replace(sample.outcomes, y=y), np.full(size, at_the_mean)).curvature
        self._row_curvature = float(curvature.sum() / sample.weight.sum())
        self._start: Floats | float = at_the_mean
        if offset is not None:
            self._start = (offset[:, None] + sample.intercept(offset) - shift) / self._unit
        if sample.outcomes.exposure is not None:
            self._start = self._start + np.log(sample.outcomes.exposure)[:, None]

        self._y, self._trained, self._held_out = (aligned_zeros(size) for _ in range(3))
        self._y[:] = y[:, None]
        self._draw_rows(learner)
        self._rows = Parabolas(*(aligned_zeros(size) for _ in Parabolas._fields))
        # A squared loss is its own parabola, and is never renewed.
        self._rows.curvature[:] = self._trained
        self._rows.residual_at_zero[:] = self._trained * self._y

        self._draws = Draws(*aligned_zeros(len(Draws._fields), _DRAWS))
        for numbers in self._draws:
            numbers[:] = self._random.random(numbers.shape)
        randomness = _RANDOMNESS if learner.bags > 1 and learner.name == "boosting" else 0.0
        self._draws.noise[:] = self._draws.noise**randomness + SINGLE_TINY
        self._first_turns: list[int] = []

    def _draw_rows(self, learner: Learner) -> None:
        """Each bag holds out the next stretch of one shuffle or, without a holdout, is a bootstrap sample."""
        sample, weight = self.sample, self.sample.weight
        copies, divided = np.round(weight).astype(np.int64), np.flatnonzero(sample.has_separate_copies)
        cluster = sample.outcomes.cluster
        if cluster is None:
            place = (self._random.permutation(len(weight)) + 0.5) / len(weight)
        else:
            place, divided = (
                (self._random.permutation(cluster.max() + 1)[cluster] + 0.5) / (cluster.max() + 1),
                divided[:0],
            )
        for lane in range(min(SINGLE_LANES, learner.bags)):
            share = ((place + lane * learner.holdout) % 1 < learner.holdout).astype(np.float64)
            share[divided] = self._random.binomial(copies[divided], learner.holdout) / copies[divided]
            self._held_out[:, lane] = weight * share
            self._trained[:, lane] = weight * (1 - share)
            if not learner.holdout and learner.bags > 1 and cluster is not None:
                self._trained[:, lane] = weight * self._random.exponential(size=cluster.max() + 1)[cluster]
            elif not learner.holdout and learner.bags > 1:
                self._trained[:, lane] = self._random.gamma(np.maximum(weight, 1)) * np.minimum(weight, 1)
        self._trained[:, learner.bags :] = self._trained[:, :1]

    def run(self, moving: list[Part], start: list[tuple[Part, Floats]], smoothing: dict[str, float]) -> Bagged:
        """Fits the moving shapes, from the tables in `start` on. `smoothing` has the penalties of some splines."""
        learner = self.sample.plan.learner
        started: dict[Part, Array] = {}
        self._rows.score[:] = self._start
        for part, by_bag in start:
            started[part] = np.ascontiguousarray(by_bag.T / self._unit, dtype=np.float32)
            passes.move(part.cells, part.shares, started[part], self._rows.score)
        steppers: list[Stepper] = []
        for part in moving:
            kind = SmoothStepper if part.method.kind in ("spline", "line") else TreeStepper
            stepper = kind(part, self.sample, learner, self._row_curvature, started.get(part))
            if isinstance(stepper, SmoothStepper):
                stepper.smoothing = smoothing.get(part.name, stepper.smoothing)
            steppers.append(stepper)
        self._first_turns = [int(self._random.integers(_FIRST_TURNS)) * _SPLIT_CYCLE for _ in steppers]
        tables, loss = (self._boost if learner.name == "boosting" else self._backfit)(learner, steppers)
        by_name = zip((part.name for part in moving), tables, strict=True)
        in_units = {name: table.T.astype(np.float64) * self._unit for name, table in by_name}
        return Bagged(in_units, loss, self._held_out)

    def _renew(self) -> float:
        """Returns the loss on the held-out rows."""
        family = self.sample.family
        if not isinstance(family, RowFamily):
            return self._renew_bag_by_bag(family)
        y, trained, held_out = (lanes.reshape(-1) for lanes in (self._y, self._trained, self._held_out))
        rows = Parabolas(*(row.reshape(-1) for row in self._rows))
        return passes.renewal_for(type(family))(rows, y, trained, held_out, family.parameter)

    @cached_property
    def _cohorts(self) -> list[tuple[Array, Outcomes, Array, Outcomes]]:
        """Each bag's training rows with their outcomes, and its held-out ones."""

        def cohort(weight: Array) -> tuple[Array, Outcomes]:
            rows = np.flatnonzero(weight)
            return rows, self.sample.outcomes.take(rows).weighted(weight[rows].astype(np.float64))

        return [(*cohort(self._trained[:, lane]), *cohort(self._held_out[:, lane])) for lane in range(SINGLE_LANES)]

    def _renew_bag_by_bag(self, family: Family) -> float:
        """For a loss that ties rows together."""
        rows, total = self._rows, 0.0
        by_bag = np.ascontiguousarray(rows.score.T)
        gradients, curvatures = np.zeros_like(by_bag), np.zeros_like(by_bag)
        for lane, (trained, training, held_out, test) in enumerate(self._cohorts):
            score = by_bag[lane].astype(np.float64)
            gradients[lane][trained], curvatures[lane][trained] = family.derivatives(training, score[trained])
            total += test.weight.sum() * family.loss(test, score[held_out]) if len(test) else 0.0
        rows.curvature[:], rows.residual_at_zero[:] = curvatures.T, (curvatures * by_bag - gradients).T
        return total

    def _boost(self, learner: Learner, steppers: list[Stepper]) -> tuple[list[Array], float]:
        stops_early = bool(self._held_out.any())
        kept = [stepper.table.copy() for stepper in steppers]
        least_loss, best_turn = math.inf, 0
        for turn in range(learner.rounds + 1):
            loss = self._renew()
            is_last = turn == learner.rounds or not self.watch.left
            if stops_early:
                if loss < least_loss - LEAST_IMPROVEMENT * abs(loss):
                    least_loss, best_turn = loss, turn
                wanted_turn = best_turn * learner.overrun
                if turn == int(wanted_turn) or (is_last and turn < wanted_turn):
                    kept = [stepper.table.copy() for stepper in steppers]
                is_last |= turn - best_turn > learner.patience + best_turn // 2
            if is_last:
                break
            has_bent = turn < _EARLY_ROUNDS or turn % _WEIGH_EVERY == 0 or learner.rate > _LOW_RATE
            weigh = turn == 0 or (has_bent and not self.sample.family.is_quadratic)
            self._visit(steppers, [first + turn for first in self._first_turns], weigh)
        return (kept, least_loss) if stops_early else ([stepper.table for stepper in steppers], loss)

    def _backfit(self, learner: Learner, steppers: list[Stepper]) -> tuple[list[Array], float]:
        for _ in range(learner.rounds):
            before = self._rows.score.copy()
            for stepper, turn in zip(steppers, self._first_turns, strict=True):
                self._renew()
                self._visit([stepper], [turn], weigh=True)
            if np.abs(self._rows.score - before).max() < SETTLED_SCORE or not self.watch.left:
                break
        return [stepper.table for stepper in steppers], self._renew()

    def _visit(self, steppers: list[Stepper], turns: list[int], weigh: bool) -> None:
        """One step for each shape. A shape's change reaches the scores in the next shape's pass."""
        last = None
        for stepper, turn in zip(steppers, turns, strict=True):
            part, residuals = stepper.part, stepper.histograms.residual
            if weigh:
                stepper.weigh(self._rows.curvature)
            if last and not len(last.part.shares) and not len(part.shares):
                passes.move_and_gather(self._rows, last.part.cells[0], last.histograms.change, part.cells[0], residuals)
            else:
                if last:
                    self._move_scores(last)
                passes.gather_residuals(self._rows, part.cells, part.shares, residuals)
            stepper.step(self._draws, turn)
            last = stepper
        if last:
            self._move_scores(last)

    def _move_scores(self, stepper: Stepper) -> None:
        passes.move(stepper.part.cells, stepper.part.shares, stepper.histograms.change, self._rows.score)
