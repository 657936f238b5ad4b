"""Mark the answers that are not exact. A notice alone could be filtered, or shown only once."""

from typing import Any

import numpy as np


class ApproximateDict(dict[Any, Any]):
    attrs: dict[str, Any]


class ApproximateList(list[Any]):
    attrs: dict[str, Any]


class ApproximateFloat(float):
    attrs: dict[str, Any]


class ApproximateArray(np.ndarray):
    """Its slices and copies are approximate too."""

    attrs = {"exact": False, "standard_error": None}

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """A sum is a number, as it is for any array."""
        return array[()] if return_scalar else array.view(type(self))


_MARKABLE = {dict: ApproximateDict, list: ApproximateList, float: ApproximateFloat}


def marked(answer: Any, is_exact: bool, standard_error: float | None = None) -> Any:
    if is_exact:
        return answer
    if isinstance(answer, tuple):
        return tuple(marked(part, False, standard_error) for part in answer)
    if isinstance(answer, np.ndarray):
        answer = answer.view(ApproximateArray)
    elif type(answer) in _MARKABLE:
        answer = _MARKABLE[type(answer)](answer)
    answer.attrs = {"exact": False, "standard_error": standard_error}
    return answer
