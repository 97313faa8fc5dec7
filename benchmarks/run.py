"""Runs the benchmarks and writes their tables into docs/benchmarks.md.

python benchmarks/run.py FOLDER [SUITE ...]

FOLDER has the benchmark `problems/` and `data/`. Without a suite, all are run.
"""

import sys
import tempfile
from pathlib import Path

import cards
import fair_cards
import fairness
import first_cards
import gams
import new_people
import outcomes
import promises
import scale
import scorecards
import studies
import survival
from threadpoolctl import threadpool_limits

SUITES = {
    each.__name__: each
    for each in (
        cards.proofs,
        cards.first_runs,
        cards.reach,
        cards.reference_proofs,
        cards.fasterrisk,
        cards.solvers,
        new_people.small_cards,
        new_people.first_scorecards,
        first_cards.first_cards,
        new_people.small_cohorts,
        scorecards.scorecards,
        gams.ebm,
        gams.ebm_pairs,
        gams.splines,
        gams.learners,
        survival.survival,
        survival.cox_proofs,
        outcomes.outcome_proofs,
        outcomes.outcome_scale,
        promises.promises,
        promises.shrinking,
        fair_cards.fair_cards,
        fair_cards.fair_proofs,
        fairness.fairness,
        studies.studies,
        studies.worth,
        scale.scale,
        scale.one_row,
    )
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(SUITES):
        sys.exit(f"{__doc__}Suites: {', '.join(SUITES)}")
    for name in sys.argv[2:] or SUITES:
        with tempfile.TemporaryDirectory() as work, threadpool_limits(1):
            SUITES[name](Path(sys.argv[1]), Path(work))
