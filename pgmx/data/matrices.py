"""Moved."""

from pgmx.data.supervised.matrices import *  # noqa: F403
