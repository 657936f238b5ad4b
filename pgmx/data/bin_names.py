"""Moved."""

from pgmx.data.bins import range_names  # noqa: F401
