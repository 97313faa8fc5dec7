#!/usr/bin/env bash
# Runs the slow tests, and then the kernels' tests with bounds checks and a fresh seed.
# To repeat a run, pass the seed that it printed.
set -euo pipefail
cd "$(dirname "$0")/.."

python -m pytest -m slow

export RISKDSL_SEED=${1:-$RANDOM} NUMBA_BOUNDSCHECK=1
NUMBA_CACHE_DIR=$(mktemp -d)
export NUMBA_CACHE_DIR
trap 'rm -rf "$NUMBA_CACHE_DIR"' EXIT
echo "seed $RISKDSL_SEED"
python -m pytest -m "" --hypothesis-seed="$RISKDSL_SEED" \
  tests/search tests/{constraints/test_cards,families/test_families,gam/test_gam,api/test_saved_fits}.py
