"""Moved."""

from pgmx.data.arguments import *  # noqa: F403
