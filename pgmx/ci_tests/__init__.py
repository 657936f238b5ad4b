"""Conditional independence tests, for pgmx's learners and for pgmpy's."""

from pgmx.ci_tests.named import ChiSquare, FisherZ, GSq, PermutationGSq

__all__ = ["ChiSquare", "FisherZ", "GSq", "PermutationGSq"]
