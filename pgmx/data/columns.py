"""Moved."""

from pgmx.data.cells.columns import *  # noqa: F403
