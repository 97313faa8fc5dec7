"""Sets a loss with a baseline of its own up for the kernels, and answers what they cannot work out themselves."""

import ctypes
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from riskdsl._convex.design import Design
from riskdsl._convex.patterns import Patterns
from riskdsl._ir.arrays import Array, Floats, Ints
from riskdsl._ir.problem import Problem, ScoreBound
from riskdsl._search.planes import ANCHOR, EXPAND, REQUEST, Anchors, Profile
from riskdsl._search.risk_pass import NO_RISK_ROWS, risk_rows
from riskdsl._search.table import MOST_DIRECT_TERMS, cells_of
from riskdsl._search.task import Task

_Callback = ctypes.CFUNCTYPE(None)


def anchors_for(slots: int, terms: int, probes: int = 0) -> Anchors:
    at, gradient, settle = np.zeros((3, slots, terms))
    return Anchors(
        np.zeros(slots, ANCHOR), at, gradient, np.zeros((slots, terms, terms)), settle, np.zeros((slots, probes, terms))
    )


NO_PROFILE = Profile(anchors_for(0, 0), np.zeros((0, 0)), np.zeros(0, np.int64), NO_RISK_ROWS, np.zeros(1, REQUEST))


class Profiles:
    def __init__(self, problem: Problem, task: Task) -> None:
        self._problem, self._task, self._design = problem, task, Design(problem)
        self._likelihood = self._design.likelihood
        self.risk_rows, self.order = risk_rows(self._likelihood)

    @cached_property
    def _all_cells(self) -> tuple[Ints, Array]:
        """Each row's cell by all terms, and the flags by cell. With amounts, each row is a cell."""
        problem, rows = self._problem, np.arange(len(self._problem.weight))
        cell_of = rows if len(problem.amounts) else Patterns.of(problem, np.arange(len(problem.terms))).of_row
        example = np.zeros(cell_of.max() + 1, dtype=np.int64)
        example[cell_of] = rows
        return cell_of, np.ascontiguousarray(problem.flags[:, example].T)

    def _cells(self, terms: Ints) -> tuple[Ints, Floats]:
        """x is by cell and term. Amounts are centred, since a covariance about a far point loses its digits."""
        problem, slots = self._problem, self._problem.slot[terms]
        if len(terms) <= MOST_DIRECT_TERMS and (slots < 0).all():
            cell_of, x = cells_of(self._task.rows, terms)
            return cell_of, np.ascontiguousarray(x.T)
        cell_of, flags = self._all_cells
        x = flags.take(terms, axis=1).astype(np.float64)
        for place in np.flatnonzero(slots >= 0):
            x[:, place] = problem.amounts[slots[place]] - self._centres[slots[place]]
        return cell_of, x

    @cached_property
    def _centres(self) -> Floats:
        return np.asarray(np.median(self._problem.amounts, axis=1, keepdims=True))

    @contextmanager
    def on(self, terms: Ints, slots: int = 1) -> Iterator[Profile]:
        """A kernel cannot pass an exception on, so one from Python stops the search, and is raised here."""
        (cell_of, x), failures, request = self._cells(terms), list[BaseException](), np.zeros(1, REQUEST)
        anchors, columns = anchors_for(slots, len(terms), len(self._likelihood.nuisance)), list[Floats]()

        def answer() -> None:
            try:
                if request[0]["kind"] == EXPAND:
                    columns[:] = columns or [self._likelihood.columns(x.T[:, cell_of])]
                    self._expand(anchors, request[0]["slot"], columns[0], (x @ anchors.at[request[0]["slot"]])[cell_of])
                else:
                    request["is_met"] = self._meets_risk_limits(terms, anchors.at[request[0]["slot"]])
            except BaseException as failure:
                failures.append(failure)
                self._task.stop[0] = 1

        # `ctypes.cast` would tie the callback into a cycle, and these rows' columns would outlive their use.
        request["address"] = ctypes.c_void_p.from_address(ctypes.addressof(callback := _Callback(answer))).value
        yield Profile(anchors, x, cell_of[self.order], self.risk_rows, request)
        del callback  # only now may it be freed
        if failures:
            raise failures[0]

    def _expand(self, anchors: Anchors, slot: int, x: Floats, score: Floats) -> None:
        """The nuisance parameters follow the terms' coefficients, so the Hessian is its Schur complement."""
        likelihood, count = self._likelihood, anchors.at.shape[1]
        linear = likelihood.profiled(score)
        gradient, hessian = x @ likelihood.gradient(linear), likelihood.hessian(linear, x)
        steepness, probes = likelihood.steepness(linear)
        following = (
            -np.linalg.lstsq(hessian[count:, count:], hessian[count:, :count])[0]
            if len(x) > count
            else x[:0, :0].reshape(0, count)
        )
        anchors.about[slot]["loss"], anchors.about[slot]["steepness"] = likelihood.value(linear), steepness
        anchors.gradient[slot] = gradient[:count] + gradient[count:] @ following
        anchors.hessian[slot] = hessian[:count, :count] + hessian[:count, count:] @ following
        anchors.probes[slot, : len(probes)] = probes @ following

    def _meets_risk_limits(self, terms: Ints, coefficients: Floats) -> bool:
        family, problem = self._design.family, self._problem
        baseline = family.baseline(problem.outcomes, coefficients @ problem.values(terms))

        def is_met(bound: ScoreBound) -> bool:
            worst = sum(float((bound.side * block[:, terms] @ coefficients).min()) for block in bound.blocks)
            return (
                worst + bound.side * (baseline - family.link.of_mean(1 / (1 + math.exp(-bound.logit)))) >= bound.margin
            )

        return all(map(is_met, problem.each(ScoreBound)))
