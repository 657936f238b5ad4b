"""Moved."""

from pgmx.data.queries.evidence import *  # noqa: F403
