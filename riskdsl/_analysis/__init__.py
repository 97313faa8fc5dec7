"""Metrics, evaluation on new data, and explanations of fitted models."""
