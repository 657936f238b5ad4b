"""Moved."""

from pgmx.data.gaussian import standardized  # noqa: F401
