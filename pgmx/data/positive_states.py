"""Moved."""

from pgmx.data.supervised.positive_states import *  # noqa: F403
