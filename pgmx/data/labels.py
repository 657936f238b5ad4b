"""Moved."""

from pgmx.data.supervised.labels import *  # noqa: F403
