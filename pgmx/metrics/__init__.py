"""How close a learned network or factorization is to the truth."""

from pgmx.metrics._partitions import pairwise_f_measure
from pgmx.metrics._structure import (
    cpdag_distance,
    held_out_log_likelihood,
    skeleton_precision_recall,
)

__all__ = [
    "cpdag_distance",
    "held_out_log_likelihood",
    "pairwise_f_measure",
    "skeleton_precision_recall",
]
