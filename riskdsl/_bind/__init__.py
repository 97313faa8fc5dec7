"""Joins a spec to a table: the training rows, the features learned from them, and the problem."""
