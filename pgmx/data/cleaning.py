"""Moved."""

from pgmx.data.reading.cleaning import clean_classes  # noqa: F401
