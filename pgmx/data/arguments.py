"""Checks of common arguments: labels and features, counts, choices, levels and seeds."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from pgmx.data.names import check_known, list_names, name_order


def name_list(names: Iterable[Hashable], role: str) -> list[Hashable]:
    """The names as a list of Python values. A set is sorted, so that runs repeat."""
    if isinstance(names, str | pd.DataFrame) or not isinstance(names, Iterable):
        raise TypeError(f"{role} must be a list of names, not {type(names).__name__}.")
    if isinstance(names, pd.Index):
        names = names.tolist()  # far quicker than iterating over Arrow strings
    listed = [n.item() if isinstance(n, np.number | np.bool_ | np.str_) else n for n in names]
    return sorted(listed, key=name_order) if isinstance(names, set | frozenset) else listed


def check_roles(
    labels: Sequence[Hashable], features: Sequence[Hashable], known: Collection[Hashable]
) -> None:
    """Refuse no labels, unknown names, and a name that is given twice."""
    if not labels:
        raise ValueError("labels is empty: name at least one.")
    check_known(labels, known, "label")
    check_known(features, known, "feature")
    if both := sorted(set(labels).intersection(features), key=name_order):
        raise ValueError(f"A label cannot also be a feature: {list_names(both)}.")
    if repeated := [name for name, count in Counter([*labels, *features]).items() if count > 1]:
        raise ValueError(f"Named more than once: {list_names(repeated)}.")


def check_count(value: object, name: str, least: int = 1) -> None:
    """Refuse anything but a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_choice(value: Any, name: str, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {list_names(choices)}, not {value!r}.")


def check_level(significance_level: object) -> None:
    """Refuse a significance level outside (0, 1)."""
    if not isinstance(significance_level, Real) or not 0 < float(significance_level) < 1:
        raise ValueError(f"significance_level must be between 0 and 1, not {significance_level!r}.")


def check_quantiles(q: Any) -> np.ndarray:
    """The levels as an array. Refuses any outside (0, 1)."""
    levels = np.atleast_1d(q)
    is_numeric = levels.dtype.kind == "f" and levels.ndim == 1 and levels.size
    if not (is_numeric and ((levels > 0) & (levels < 1)).all()):
        raise ValueError(f"q must be numbers strictly between 0 and 1, not {q!r}.")
    return levels


def draw_seed(random_state: Any) -> int:
    """One integer for the tasks to derive their own generators from."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if not isinstance(random_state, np.random.Generator | None):
        check_count(random_state, "random_state", least=0)
    return int(np.random.default_rng(random_state).integers(2**31))
