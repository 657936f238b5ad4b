"""Moved."""

from pgmx.data.fields import field_of  # noqa: F401
from pgmx.data.reading.cleaning import drop_gap_codes  # noqa: F401
from pgmx.data.reading.kinds import find_quantities, read_columns, settle, whole_number_states  # noqa: F401
