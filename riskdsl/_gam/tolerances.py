"""How near is near enough in fitting a GAM, and what keeps its arithmetic finite."""

# Boosting: a held-out loss must fall by this share to count, which is above single precision's noise.
LEAST_IMPROVEMENT = 1e-5
# Backfitting trees: no standardised score moved by more than this in a round.
SETTLED_SCORE = 1e-4
# Backfitting the normal equations: the squared change in the fit, over its own square.
SETTLED_FIT = 1e-16
# IRLS: the share by which the penalised loss still falls, and by which rounding may seem to raise it.
SETTLED_LOSS = 1e-11
LOSS_ROUNDING = 1e-12
# REML: the degrees of freedom that an update of the penalties would still move.
SETTLED_FREEDOM = 0.02
# Shapes overlap in their constants, so the normal equations are singular without these shares of their diagonal.
# Boosting's sums are in single precision, and need the larger one.
DIAGONAL_JITTER = 1e-12
SINGLE_PRECISION_JITTER = 1e-7
# Singular values below this share of the largest are the overlap of a pair's two single shapes.
RANK_CUTOFF = 1e-11
# Eigenvalues of a roughness below this share of the largest belong to straight lines.
NULL_EIGENVALUE = 1e-11
# The weight, in rows, that lets an empty slot take part in pooling adjacent violators.
EMPTY_SLOT_WEIGHT = 1e-4
# Added to a divisor that may be exactly zero, in double and in single precision.
TINY = 1e-300
SINGLE_TINY = 1e-20
# A weight or a count of degrees of freedom that is none but for rounding.
NEGLIGIBLE_WEIGHT = 1e-9
NEGLIGIBLE_FREEDOM = 1e-6
# Beyond this standardised linear predictor, a weight times its exponential would overflow single precision.
SINGLE_PRECISION_EXPONENT = 40.0
