"""Moved."""

from pgmx.data.cells.bins import *  # noqa: F403
