"""Columns of numbers that `read_csv` left as text, because of a gap's mark or one bad cell."""

import re
from collections.abc import Collection, Hashable, Mapping

import pandas as pd

from pgmx._running import notice
from pgmx.data.columns import FEW_VALUES, Kind, column_kind, is_gap_mark
from pgmx.data.names import list_names

_PLAIN = re.compile(r"\s*[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?\s*")
_FRACTION = re.compile(r"\s*[-+−(]?[$€£]?\s?\d[\d,']*[.,]\d+\s?[-%$€£)]?\s*")


def with_written_numbers_read(
    frame: pd.DataFrame, kinds: Mapping[Hashable, Kind], quiet: bool
) -> pd.DataFrame:
    """The frame with such columns as numbers. A mark among numbers is a gap in other text too."""
    texts = {
        name: [str(value) for value in frame[name].dropna().unique()]
        for name, dtype in zip(frame.columns.tolist(), frame.dtypes, strict=True)
        if _may_hold_text(frame, name, dtype) and kinds.get(name) is not Kind.DISCRETE
    }
    numbers = [name for name, own in texts.items() if _holds_numbers(frame[name], own, kinds)]
    marks = {text for name in numbers for text in texts[name] if is_gap_mark(text)}
    # Elsewhere a dash may be a state, as the opposite of a plus.
    shared = {mark for mark in marks if "-" not in mark}
    marked = [name for name, own in texts.items() if name not in numbers and shared & set(own)]
    if not numbers:
        return frame
    frame = frame.copy(deep=False)
    for name in numbers:
        frame[name] = pd.to_numeric(frame[name].astype(object).mask(frame[name].isin(marks)))
    for name in marked:
        frame[name] = frame[name].mask(frame[name].isin(shared))
    if not quiet:
        gaps = f", and {list_names(sorted(marks))} as a missing cell" if marks else ""
        notice(f"The text in {list_names(numbers)} is read as numbers{gaps}.")
    return frame


def _may_hold_text(frame: pd.DataFrame, name: Hashable, dtype: object) -> bool:
    if isinstance(dtype, pd.CategoricalDtype) or not pd.api.types.is_string_dtype(dtype):
        return False
    return pd.api.types.infer_dtype(frame[name]) == "string" or frame[name].map(is_gap_mark).any()


def _holds_numbers(
    column: pd.Series, texts: Collection[str], kinds: Mapping[Hashable, Kind]
) -> bool:
    written = [text for text in texts if not is_gap_mark(text)]
    odd = [text for text in written if not _PLAIN.fullmatch(text)]
    has_marks, is_declared = len(written) < len(texts), column.name in kinds
    if is_declared or (has_marks and not odd):
        return not odd and (is_declared or column.nunique() > FEW_VALUES)
    n_fractions = sum(bool(_FRACTION.fullmatch(text)) for text in written)
    if 2 * n_fractions <= len(written) or column_kind(column) is not Kind.IDENTIFIER:
        return False
    if odd:
        raise ValueError(
            f"Column {column.name!r} holds numbers read as text, because of {list_names(odd, 3)}. "
            "Read the file with decimal=, thousands= or na_values=, or name it in discrete=."
        )
    return True
