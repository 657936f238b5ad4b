"""Moved."""

from pgmx.algorithms.inference.network import mixed_network  # noqa: F401
