"""scikit-learn classifiers for multi-label data: factorize the labels, learn, then decide."""

from pgmx.classifiers._fgfm import FGFMClassifier
from pgmx.classifiers._flp import FLPClassifier

__all__ = ["FGFMClassifier", "FLPClassifier"]
