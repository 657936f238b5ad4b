"""Moved."""

from pgmx.algorithms.inference.simulation import simulate  # noqa: F401
