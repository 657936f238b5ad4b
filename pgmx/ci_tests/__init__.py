"""Conditional independence tests, for pgmx's learners and for pgmpy's."""

from pgmx.ci_tests.named import ChiSquare, FisherZ, GSq, MixedTest, PermutationGSq

__all__ = ["ChiSquare", "FisherZ", "GSq", "MixedTest", "PermutationGSq"]
