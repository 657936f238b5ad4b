"""Moved."""

from pgmx.data.gaussian import is_gaussian  # noqa: F401
