"""The program that loads an outside solver and runs it, in a process that can be killed at a limit or on Ctrl-C."""

import os
import pickle
import queue
import signal
import sys
import threading
from importlib import import_module
from typing import Any

from riskdsl._solvers.catalogue import Solver, solver_named


class Parent:
    """Solvers may call back from any thread."""

    def __init__(self) -> None:
        # Messages take copies of the standard streams. Solvers print to one. On Windows a native library
        # looks at the other as it loads, and hangs if a thread is waiting to read from it.
        self._output, self._input = os.fdopen(os.dup(1), "wb"), os.fdopen(os.dup(0), "rb")
        os.dup2(2, 1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self._messages: queue.Queue[Any] = queue.Queue()
        self._turn = threading.RLock()

    def listen(self) -> None:
        """From now on this process, and any that it starts, ends when its parent does."""
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        try:
            while True:
                self._messages.put(pickle.load(self._input))
        finally:
            if hasattr(os, "killpg"):
                os.killpg(0, signal.SIGKILL)
            os._exit(1)

    def tell(self, *message: object) -> None:
        with self._turn:
            pickle.dump(message, self._output)
            self._output.flush()

    def ask(self, *message: object) -> Any:
        with self._turn:
            self.tell(*message)
            return self._messages.get()


def _explained(error: Exception, solver: Solver) -> str:
    if any(sign in str(error).lower() for sign in solver.too_large):
        return f"the model is too large for its free edition, which takes {solver.free_edition}"
    return f"{type(error).__name__}: {error}"


def main(name: str) -> None:
    parent, solver = Parent(), solver_named(name)
    try:
        from riskdsl._solvers.rounds import solve_parts

        assert solver.route is not None
        driver = import_module(f"riskdsl._solvers.drivers.{solver.route.driver}").load(name)
        parent.listen()
        (job,) = parent.ask("loaded")
        solve_parts(job, solver.route.form, driver, parent.tell, parent.ask)
        parent.tell("done")
    except Exception as error:
        parent.tell("failed", _explained(error, solver))


if __name__ == "__main__":
    main(sys.argv[1])
