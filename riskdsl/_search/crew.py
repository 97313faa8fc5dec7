"""The threads of one search. One leads, and the others help with the proof that it began last."""

import math
import threading
from collections.abc import Callable
from typing import Protocol


class Proof(Protocol):
    """Threads call `step` until it is false. No card that is not yet ruled out beats `bound`."""

    @property
    def bound(self) -> float: ...
    @property
    def searched(self) -> float: ...
    def step(self) -> bool: ...


class Crew:
    def __init__(self, on_proved: Callable[[], None]) -> None:
        self.proofs: list[Proof] = []
        self._steps: list[Callable[[], bool]] = []
        self._on_proved = on_proved
        self._is_over = False
        self._changed = threading.Condition()

    def begin(self, proof: Proof, step: Callable[[], bool]) -> None:
        """The others call `step` until it is false."""
        with self._changed:
            self._steps.append(step)
            self.proofs.append(proof)
            self._changed.notify_all()

    def dismiss(self) -> None:
        with self._changed:
            self._is_over = True
            self._changed.notify_all()

    def follow(self) -> None:
        joined = 0
        while True:
            with self._changed:
                while len(self.proofs) == joined and not self._is_over:
                    self._changed.wait()
            if len(self.proofs) == joined:
                return
            joined = len(self.proofs)
            proof, step = self.proofs[joined - 1], self._steps[joined - 1]
            while len(self.proofs) == joined and step():
                pass
            if proof.bound == math.inf:  # the leader may be at a heuristic, and need not go on
                self._on_proved()
