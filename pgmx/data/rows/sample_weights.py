"""Moved."""

from pgmx.data.supervised.sample_weights import *  # noqa: F403
