"""Mark the answers that are not exact. A notice alone could be filtered, or shown only once."""

from dataclasses import dataclass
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


def marked(answer: Any, is_exact: bool) -> Any:
    """For an answer whose error is not known."""
    return answer if is_exact else Accuracy(np.array([np.inf])).mark(answer)


@dataclass(frozen=True)
class Accuracy:
    errors: np.ndarray  # for each row: 0 if exact, a standard error, or infinite if not known

    @property
    def standard_error(self) -> float | None:
        worst = float(self.errors.max())
        return worst if worst < np.inf else None

    def mark(self, answer: Any) -> Any:
        if not self.errors.any():
            return answer
        if isinstance(answer, tuple):
            return tuple(map(self.mark, answer))
        if isinstance(answer, np.ndarray):
            answer = answer.view(ApproximateArray)
        elif type(answer) in _MARKABLE:
            answer = _MARKABLE[type(answer)](answer)
        answer.attrs = {"exact": False, "standard_error": self.standard_error}
        return answer

    def describe(self, cause: str, estimate: str, is_mode: bool) -> str:
        """The notice for an answer that is not exact."""
        n_rows, n_inexact = len(self.errors), np.count_nonzero(self.errors)
        where = f" in {n_inexact:,} of {n_rows:,} rows" if n_rows > 1 else ""
        text = f"An exact answer was out of reach{where}, {cause}."
        if is_mode:
            text += " This is the best that was found, and is not proven to be the most probable."
        if self.standard_error is not None:
            text += (
                f" It comes from sampling: the standard error of {estimate} is up to about "
                f"{self.standard_error:.2g}. More samples, and time for them, would lower it."
            )
        elif not is_mode:
            text += " It comes from a sample too uneven to tell its error. Raise n_samples."
        return text
