"""Moved."""

from pgmx.data.reading.layout import observations  # noqa: F401
