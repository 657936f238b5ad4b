"""Moved."""

from pgmx.data.reading.header import check_header  # noqa: F401
