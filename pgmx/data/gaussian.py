"""Moved."""

from pgmx.algorithms.regression.normality import *  # noqa: F403
