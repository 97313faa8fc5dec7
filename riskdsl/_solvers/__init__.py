"""Solvers for a card's problem: the built-in search, and any that Pyomo can reach."""
