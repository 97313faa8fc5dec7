"""Every allowance that the search makes for rounding, and every test of "near enough", with its reason.

A bound is only ever weakened by these, so none can cut off a card.
"""

import math

# Objectives are compared in steps of this share of their range. It is irrational, so equal ones do not straddle a step.
OBJECTIVE_QUANTUM = 1e-11 * math.pi
# A rule's errors, as a share of all weight, are compared in this many steps.
ERROR_STEPS = 1e10 * math.pi
# A linear row's factors and points are small numbers, whose sums round by far less than this.
ROW_ROUNDING = 1e-9
# What summing in another order, and the series for exp and log, may change in a mean loss.
LOSS_ROUNDING = 1e-12
# The same for a sum of shares of weight, and for each unit of a price on such a sum.
SHARE_ROUNDING = 1e-13
PRICE_ROUNDING = 1e-14
# Two losses this near are one, and the first is kept. A Newton step that promises less has converged.
EQUAL_LOSS = 1e-14
# Two sets whose fits agree to this many decimals span the same columns.
EQUAL_FIT_DECIMALS = 11
# Costs that are in proportion to the errors but for this share.
PROPORTIONAL = 1e-12
# Widens a cell's range of scores past any rounding, so that ends which touch are taken to overlap.
SCORE_ROUNDING = 5e-9
# In log odds: a risk limit may be missed by the tolerance of a score.
RISK_LIMIT_ROUNDING = 1e-7
# Added to a divisor that may be exactly zero: as a count of rows, and as any number.
NO_ROWS = 1e-30
TINY = 1e-300

# Repeated columns make a Hessian singular without this share of its diagonal, and empty ones without the floor.
NEWTON_RIDGE = 1e-11
RIDGE_FLOOR = 1e-40
# Added to each curvature of a loss with a baseline. It halts a coefficient on its way to infinity, once the loss has
# as little as this left to gain. No bound rests on it.
FLAT_CURVATURE = 1e-12
# Armijo's rule: a step must gain this share of what the gradient promises.
SUFFICIENT_DECREASE = 1e-4
SHORTEST_STEP = 1e-12
# A coefficient within this share of its step from a wall of the box is put on it.
ON_THE_WALL = 1e-13
# A chi-squared distance that is zero but for rounding.
NO_DISTANCE = 1e-22
# A fit that cannot prune is ended when it is this near its bound, as a share of its loss: where its coefficients steer
# the search for points, where it ranks sets for the heuristic, and where only "above or below" matters.
STEERING_SLACK = 1e-3
RANKING_SLACK = 1e-5
ANY_SLACK = 1.0
# A term that keeps less than this share of its curvature beside the chosen ones all but repeats them.
LEAST_NEW_CURVATURE = 1e-4

# The tree's inverse Hessians are downdated many times, so they need a larger ridge than one Newton step does.
# No bound rests on their accuracy: what a dual point leaves of the gradient is measured, and charged to it.
TREE_RIDGE = 1e-8
# A row's curvature in the tree's quadratic is at least this, so that no direction is flat.
LEAST_CURVATURE = 1e-7
# Rounding in a gradient, for each unit of its column's largest value.
GRADIENT_ROUNDING = 1e-14
# A reference fit is ended when a step gains less than this share of the loss.
REFERENCE_SETTLED = 1e-4
# Two groups' rates that differ by exactly the limit may seem to differ by this much more.
GROUP_ROUNDING = 1e-14
