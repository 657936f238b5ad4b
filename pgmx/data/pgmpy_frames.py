"""Moved."""

from pgmx.data.rows.pgmpy_frames import *  # noqa: F403
