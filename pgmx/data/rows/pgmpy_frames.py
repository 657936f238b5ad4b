"""A `Dataset` as a DataFrame again, for pgmpy's tests, scores and estimators."""

from typing import Any

import numpy as np
import pandas as pd

from pgmx.data.dataset import Dataset
from pgmx.data.names import list_names


def to_frame(table: Dataset, method: Any = None) -> pd.DataFrame:
    """The table as pgmpy reads it: floats and categoricals.

    `method` is the class of a pgmpy test or score, which gets the numbers if its tags allow them.
    Anything else gets bins, unless every column is continuous.
    """
    tags = method.get_class_tags() if hasattr(method, "get_class_tags") else {}
    takes = {*(tags.get("data_types") or ()), tags.get("supported_datatype")} - {None}
    numbers = dict(table.numbers) if table.all_continuous or takes - {"discrete"} else {}
    if takes == {"discrete"}:
        numbers = {}
    elif takes == {"continuous"} or table.all_continuous:
        numbers = {v: _as_floats(table, v, tags.get("name")) for v in range(table.n_variables)}
    gapped = [table.names[v] for v, values in numbers.items() if np.isnan(values).any()]
    if gapped and getattr(method, "__module__", "").startswith("pgmpy."):
        raise ValueError(
            f"pgmpy's {tags['name']!r} takes no gaps among numbers, as in {list_names(gapped, 3)}. "
            "Drop those rows, or use a test or score of pgmx."
        )
    columns = [
        numbers[v]
        if v in numbers
        else pd.Categorical.from_codes(np.where(codes == len(states), -1, codes), list(states))
        for v, (codes, states) in enumerate(zip(table.codes, table.states, strict=True))
    ]
    frame = pd.DataFrame(dict(enumerate(columns)))
    return frame.set_axis(pd.Index(table.names, tupleize_cols=False), axis=1)


def _as_floats(table: Dataset, variable: int, method: str | None) -> np.ndarray:
    if variable in table.numbers:
        return table.numbers[variable]
    if variable not in table.varying:
        return np.zeros(table.n_rows)
    states = table.states[variable]
    if all(isinstance(state, int | float) for state in states):
        return np.array([*states, np.nan], float)[table.codes[variable]]
    if len(states) == 2:
        return np.array([0, 1, np.nan])[table.codes[variable]]
    raise ValueError(
        f"{method!r} needs numbers, but column {table.names[variable]!r} holds states or bins."
    )
