"""Moved."""

from pgmx.algorithms.inference.posterior import log_likelihoods  # noqa: F401
