"""Moved."""

from pgmx.data import columns
from pgmx.data.columns import Column


def as_it_is(cells):
    return Column.of(cells.name, cells)


def raw_columns(frame, kinds, state_names):
    return columns.raw_columns(frame)
