"""Moved."""

from pgmx.algorithms.inference.tables.elimination import eliminate  # noqa: F401
