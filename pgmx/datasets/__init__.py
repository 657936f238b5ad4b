"""Read multi-label data sets, or make ones whose label factors are known."""

from pgmx.datasets._arff import load_arff
from pgmx.datasets._label_factors import make_label_factors
from pgmx.datasets._twin import make_twin

__all__ = ["load_arff", "make_label_factors", "make_twin"]
