"""Rows of evidence, as one matrix of codes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np


def code_type(n_states: int) -> np.dtype:
    """The narrowest integers for so many states and a gap, to keep a long table small."""
    return np.min_scalar_type(-n_states)


@dataclass(frozen=True, eq=False)
class Evidence:
    """A number's code is its place among `levels`."""

    variables: tuple[int, ...]
    codes: np.ndarray  # [row, variable]; negative where not observed
    levels: Mapping[int, np.ndarray] = field(default_factory=dict)  # each number's values

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: np.ndarray | slice) -> "Evidence":
        return replace(self, codes=self.codes[rows])

    def observed(self, every_row: bool = False) -> set[int]:
        """The variables that some row observes, or every row."""
        is_known = (np.all if every_row else np.any)(self.codes >= 0, axis=0)
        return set(np.compress(is_known, self.variables).tolist())

    def with_columns(self, variables: Sequence[int], codes: np.ndarray) -> "Evidence":
        """With `codes` [row, variable] in place of what it held for these variables."""
        kept = [j for j, variable in enumerate(self.variables) if variable not in variables]
        narrow = codes.astype(code_type(int(codes.max(initial=0)) + 1))
        return replace(
            self,
            variables=(*(self.variables[j] for j in kept), *variables),
            codes=np.hstack([self.codes[:, kept], narrow]),
        )

    def values(self, variables: Sequence[int], codes: np.ndarray) -> dict[int, np.ndarray]:
        """The states and numbers that `codes` [row, variable] stand for. None may be a gap."""
        return {
            variable: self.levels[variable].take(column) if variable in self.levels else column
            for variable, column in zip(variables, codes.T, strict=True)
        }
