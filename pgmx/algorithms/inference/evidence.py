"""Rows of evidence, and their patterns of gaps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pgmx.algorithms.decision.combinations import first_occurrences


def code_type(n_states: int) -> np.dtype:
    """The narrowest integers for so many states and a gap, to keep a long table small."""
    return np.min_scalar_type(-n_states)


@dataclass(frozen=True, eq=False)
class Evidence:
    variables: tuple[int, ...]
    codes: np.ndarray  # [row, variable]: a state, 0 for a number, and negative for a gap
    numbers: Mapping[int, np.ndarray] = field(default_factory=dict)  # each one's value in each row

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: np.ndarray | slice) -> "Evidence":
        numbers = {variable: values[rows] for variable, values in self.numbers.items()}
        return Evidence(self.variables, self.codes[rows], numbers)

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

    @cached_property
    def columns(self) -> dict[int, np.ndarray]:
        """The codes of each variable."""
        return dict(zip(self.variables, np.ascontiguousarray(self.codes.T), strict=True))

    def values(self, variable: int, rows: np.ndarray) -> np.ndarray:
        """Its states or numbers in these rows. A gap has any value."""
        return (self.numbers if variable in self.numbers else self.columns)[variable].take(rows)


def patterns_of(gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row with each pattern of gaps, and each row's pattern."""
    varying = gaps.any(axis=0) & ~gaps.all(axis=0) if len(gaps) > 1 else slice(0)
    return first_occurrences(np.packbits(gaps[:, varying], axis=1))
