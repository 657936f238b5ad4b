"""Moved."""

from pgmx.data.queries.history import *  # noqa: F403
