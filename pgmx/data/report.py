"""Moved."""

from pgmx.data.reading.report import changes, identifiers, say, without_notices  # noqa: F401
