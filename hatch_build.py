"""Puts the kernels' machine code into the wheel, so that the first fit need not wait for the compiler.

Numba keys that code by the processor and by the versions of Python and Numba. Where it does not fit, or this hook
fails, the kernels are compiled on first use. Run as a script, this file makes the small fits that compile them.
"""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SCORE, RULE = (
    "risk score s\npredict y\nfeatures all except t, x\n",
    "decision rule r\npredict y\nfeatures all except t, x\n",
)
# Each list gets a process. Between them, they reach every kernel that Python calls.
MODELS = (
    [
        f"{SCORE}use at most 8 terms",
        f"{SCORE}use at most 3 terms\ntime t",
        f"{SCORE}use at most 4 terms\nrequire fpr <= 20%",
        "risk score s\npredict y\nfeature x, t: number\nfeature c0\nscale auto\nuse at most 2 terms",
    ],
    [
        "gam g\npredict y\nfeature x, t\npair x, t",
        "gam g\npredict t\nfeature x, c0",
        f"{RULE}use at most 4 terms",
    ],
)
MOST_SECONDS = 600


class KernelsHook(BuildHookInterface):
    def dependencies(self):
        return self.metadata.core.dependencies

    def initialize(self, version, build_data):
        if version == "editable":  # its kernels are there to be changed
            return
        self._folder = Path(tempfile.mkdtemp())
        paths = os.pathsep.join([self.root, *filter(None, [os.environ.get("PYTHONPATH")])])
        settings = os.environ | {"NUMBA_CACHE_DIR": str(self._folder), "PYTHONPATH": paths, "NUMBA_DISABLE_JIT": "0"}
        commands = ([sys.executable, __file__, str(part)] for part in range(len(MODELS)))
        for process in [subprocess.Popen(command, env=settings) for command in commands]:
            try:
                process.wait(MOST_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
        for file in self._folder.rglob("*.nb[ic]"):
            build_data["force_include"][str(file)] = f"riskdsl/_machine_code/{file.name}"

    def finalize(self, version, build_data, artifact_path):
        if version != "editable":
            shutil.rmtree(self._folder)


if __name__ == "__main__":
    installed_version = importlib.metadata.version
    importlib.metadata.version = lambda name: "0" if name == "riskdsl" else installed_version(name)

    import numpy as np

    import riskdsl

    random = np.random.default_rng(0)
    flags = random.integers(0, 2, (40, 400))
    table = {f"c{place}": column for place, column in enumerate(flags)} | {
        "x": random.normal(size=400),
        "t": random.random(400),
    }
    table["y"] = 1 * (flags[:3].sum(axis=0) + table["x"] + random.logistic(size=400) > 2)
    for model in MODELS[int(sys.argv[1])]:
        riskdsl.compile(model, table).fit(time_limit=1, threads=1)
