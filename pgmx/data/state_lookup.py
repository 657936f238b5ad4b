"""Moved."""

from pgmx.data.cells.states import *  # noqa: F403
