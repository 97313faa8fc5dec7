"""A card as a PMML 4.4 `Scorecard`."""

from riskdsl._export.pmml.document import to_pmml

__all__ = ["to_pmml"]
