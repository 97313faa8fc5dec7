"""Evaluates expressions and fitted models on rows. Shares no code with any solver."""
