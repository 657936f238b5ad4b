"""What gets learned: a split of the labels into factors, and a distribution for each."""

from pgmx.models.label_factorization import LabelFactorization

__all__ = ["LabelFactorization"]
