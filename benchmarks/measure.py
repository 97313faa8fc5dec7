"""Runs commands with their time and peak memory, and writes tables into the manual."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
MANUAL = ROOT / "docs" / "benchmarks.md"
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Ran(NamedTuple):
    output: str
    seconds: float
    megabytes: float

    @property
    def result(self) -> dict:
        return json.loads(self.output)


def run(*command: object, **environment: str) -> Ran:
    """The memory is the command's own, and needs GNU time: a child would inherit this process's peak."""
    with tempfile.NamedTemporaryFile("r") as memory:
        started = time.perf_counter()
        timed = ["time", "-q", "-f", "%M", "-o", memory.name, *map(str, command)]
        done = subprocess.run(timed, capture_output=True, text=True, env=os.environ | ONE_THREAD | environment)
        if done.returncode not in (0, 4):
            raise RuntimeError(done.stderr)
        return Ran(done.stdout, time.perf_counter() - started, int(memory.read()) / 1024)


def riskdsl(*arguments: object, **environment: str) -> Ran:
    return run(sys.executable, "-m", "riskdsl", *arguments, **environment)


def outcome(ran: Ran, when: str = "") -> str:
    result = ran.result
    if result["status"] == "optimal":
        return f"{ran.seconds:.1f} s"
    return "no bound" if result["gap"] is None else f"{result['gap']:.1%} gap{when}"


def peer_python(work: Path, *packages: str) -> Path:
    """An environment for a peer that cannot share this one."""
    subprocess.run([sys.executable, "-m", "venv", work / "peer"], check=True)
    subprocess.run([work / "peer/bin/pip", "install", "-q", *packages], check=True)
    return work / "peer/bin/python"


def publish(name: str, rows: list[list[object]], summary: str = "") -> None:
    """Replaces the table between this name's two markers."""
    lines = [f"| {' | '.join(map(str, row))} |" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:])]
    table = "\n".join(lines) + f"\n\n{summary}" * bool(summary)
    print(table, end="\n\n", flush=True)
    marked = rf"(<!-- {name} -->\n).*?(<!-- end -->)"
    MANUAL.write_text(
        re.sub(
            marked,
            lambda match: f"{match[1]}{table}\n{match[2]}",
            MANUAL.read_text(),
            count=1,
            flags=re.DOTALL,
        )
    )
