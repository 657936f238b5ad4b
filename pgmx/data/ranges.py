"""Moved."""

from pgmx.data.queries.ranges import *  # noqa: F403
