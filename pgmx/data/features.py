"""Moved."""

from pgmx.data.supervised.features import *  # noqa: F403
