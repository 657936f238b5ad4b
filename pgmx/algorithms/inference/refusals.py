"""Why a query has no answer, in terms of row and variable numbers. The engines put it in words."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


class Refusal(Exception):
    """Callers that know better than the raiser which row or variables are at fault amend them."""

    def __init__(self, row: int = 0, variables: tuple[int, ...] = (), most: int = 0):
        self.row, self.variables, self.most = row, variables, most


class Impossible(Refusal):
    """The evidence has probability zero."""


class NoSample(Impossible):
    """No sample agrees with the evidence, which may be impossible or only very unlikely."""


class TooLarge(Refusal):
    """No plan was found that stays within the limit."""


class OutOfTime(Refusal):
    """The time limit passed before there was an answer."""


class TooManySamples(Refusal):
    """The samples of a factor would not fit in memory, unlike `most` of them."""


class MissingInputs(Refusal):
    """The answer depends on inputs of a conditional network that are not observed."""


@contextmanager
def among_rows(rows: np.ndarray | range) -> Iterator[None]:
    """A refusal of the i-th row within is one of `rows[i]` outside."""
    try:
        yield
    except Refusal as refusal:
        refusal.row = int(rows[refusal.row]) if len(rows) else 0
        raise
