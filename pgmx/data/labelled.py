"""Moved."""

from pgmx.data.supervised.labelled import *  # noqa: F403
