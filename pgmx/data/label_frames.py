"""Moved."""

from pgmx.data.supervised.label_frames import *  # noqa: F403
