"""Fits a risk score's convex relaxation in a thread, so that there is a bound however soon a fit is stopped."""

import threading
from collections.abc import Iterator

from riskdsl._convex.design import Design
from riskdsl._convex.ranges import Ranges
from riskdsl._convex.relaxation import Relaxation, newton_steps
from riskdsl._ir.problem import Problem
from riskdsl._ir.watch import Watch, wait_briefly

# Rows times terms. A dense fit holds a few copies of that many numbers.
LARGEST_DENSE_FIT = 3e7
# With more terms, one dense step takes longer than a time limit may be overrun.
MOST_DENSE_TERMS = 1_000


class RootRelaxation:
    """A rule has none. `latest` is the dense fit, which a very large problem lacks."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self._ranges = problem, Ranges.of(problem)
        self.latest: Relaxation | None = None
        self.least_loss: float | None = None
        self._over = threading.Event()

    def fit(self) -> None:
        try:
            for bound in () if self.problem.is_rule else self._bounds():
                if self._over.is_set():
                    return
                self.least_loss = max(bound, bound if self.least_loss is None else self.least_loss)
        finally:
            self._over.set()

    def _bounds(self) -> Iterator[float]:
        problem, terms = self.problem, len(self.problem.terms)
        if len(problem.weight) * terms > LARGEST_DENSE_FIT or terms > MOST_DENSE_TERMS:
            from riskdsl._convex.large import rising_bounds

            yield from rising_bounds(problem, *self._ranges.box(problem.scale))
        else:
            design = Design(problem)
            for self.latest in newton_steps(design, *design.box()):
                yield self.latest.bound

    def start(self) -> None:
        threading.Thread(target=self.fit).start()

    def skip(self) -> None:
        self._over.set()

    def wait(self, seconds: float | None = None) -> None:
        self._over.wait(seconds)

    def finish(self, watch: Watch) -> None:
        watch.attend([self.wait], self.stop)

    def stop(self) -> None:
        wait_briefly(self._over)
        self._over.set()

    @property
    def bound(self) -> float | None:
        """On the objective."""
        return None if self.least_loss is None else self.least_loss + self.problem.penalty * self._ranges.fewest_terms
