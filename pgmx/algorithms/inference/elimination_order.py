"""Moved."""

from pgmx.algorithms.inference.tables.elimination_order import elimination_order  # noqa: F401
