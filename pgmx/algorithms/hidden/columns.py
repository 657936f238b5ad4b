"""Hidden columns of a table, and its observed ones as the quick models read them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from pgmx.algorithms.columns.marginals import Marginal
from pgmx.algorithms.gaps.moments import covariances_of
from pgmx.algorithms.protocols import Floats
from pgmx.data.dataset import Dataset

# Rarer states than these share one level. They tell little of a hidden cause, and cost parameters.
_MOST_LEVELS = 10
# The least variance of a standardized column given others, so that a copy leaves them invertible.
RIDGE = 1e-5
# Mixtures, and the networks that are compared, are fitted to so many rows. They place even a small
# class, and more would take longer than the search did.
MOST_ROWS = 3_000
# A quick model's EM ends after so many steps, or when one gains fewer nats.
MOST_STEPS, TOLERANCE = 150, 0.05
# Where a hidden number is cut into bins.
BIN_EDGES = ndtri([0.25, 0.5, 0.75])


class Kind(NamedTuple):
    n_states: int = 0
    """Of a class. A number has none."""
    spreads: bool = False
    """Whether it is a number that moves its children's spread, rather than their level."""


def with_hidden(table: Dataset, kinds: Mapping[Hashable, Kind]) -> Dataset:
    """The table with a column of gaps for each, after its own. No name may be one of theirs."""
    bins = tuple(range(len(BIN_EDGES) + 1))
    states = [tuple(range(kind.n_states)) or bins for kind in kinds.values()]
    codes = np.array([len(own) for own in states], np.int16)[:, None].repeat(table.n_rows, axis=1)
    places = dict(enumerate(kinds, table.n_variables))
    numbers = [v for v, name in places.items() if not kinds[name].n_states]
    return replace(
        table,
        names=(*table.names, *kinds),
        states=(*table.states, *states),
        codes=np.vstack([table.codes, codes]),
        bin_edges={**table.bin_edges, **{places[v]: BIN_EDGES for v in numbers}},
        numbers={**table.numbers, **{v: np.full(table.n_rows, np.nan) for v in numbers}},
        all_continuous=table.all_continuous and len(numbers) == len(kinds),
    )


def marginal_of(table: Dataset, variable: int) -> Marginal:
    """Without the cells that an experimenter set, which tell nothing of a cause."""
    column = np.where(table.counted(variable), table.column(variable), np.nan)
    return Marginal(column, table.row_weights).winsorized()


def informative(table: Dataset, variables: Sequence[int]) -> list[int]:
    """Those that vary of their own accord, and name no groups of rows."""
    ids = table.ids
    cells = {v: table.column(v)[table.counted(v)] for v in variables if v not in ids}
    return [v for v, own in cells.items() if len(np.unique(own[own == own])) > 1]


def is_nominal(table: Dataset, variable: int) -> bool:
    return variable not in table.numbers and variable not in table.ordered


def one_hot(marginal: Marginal, is_ordered: bool) -> Floats:
    """[level, row], with no level for a gap."""
    levels = np.arange(len(marginal.values))
    if len(levels) > _MOST_LEVELS and is_ordered:
        levels = np.unique((marginal.ranks * _MOST_LEVELS).astype(int), return_inverse=True)[1]
    elif len(levels) > _MOST_LEVELS:
        levels = np.argsort(-marginal.shares, kind="stable").argsort().clip(max=_MOST_LEVELS - 1)
    own = np.append(levels, -1)[marginal.positions]
    return (own == np.arange(levels.max() + 1)[:, None]).astype(float)


def scores_of(table: Dataset, variables: Sequence[int]) -> Floats:
    """[variable, row]: each as one standardized number, on which a cause acts about linearly.

    That is a number itself, or its normal score if it is skewed. Unordered states get the values
    that correlate most with the other columns, as in correspondence analysis.
    """
    shares, blocks = table.row_weights / table.n_samples, []
    marginals = [marginal_of(table, v) for v in variables]
    for v, marginal in zip(variables, marginals, strict=True):
        if is_nominal(table, v) and len(marginal.values) > 2:
            levels = one_hot(marginal, False)
            sizes = (levels @ shares)[:, None]
            blocks.append((levels - levels.sum(axis=0) * sizes / sizes.sum()) / np.sqrt(sizes))
        else:
            is_plain = v in table.numbers and not marginal.is_skewed()
            values = marginal.values if is_plain else marginal.normal_scores
            blocks.append(marginal.by_row(values)[None])
    everything, scores = np.vstack(blocks), np.empty((len(blocks), table.n_rows))
    owners = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
    for place, (block, marginal) in enumerate(zip(blocks, marginals, strict=True)):
        own, is_known = block[0], marginal.positions < len(marginal.values)
        if len(block) > 1 and len(blocks) > 1:
            products = ((block * shares) @ everything.T)[:, owners != place]
            values = np.linalg.eigh(products @ products.T)[1][:, -1]
            own = values @ block * np.copysign(1, values @ block @ (shares * marginal.positions))
        deviation = np.sqrt(shares @ own**2 / (shares @ is_known))
        scores[place] = np.where(is_known, own / (deviation or 1), np.nan)
    return scores


def correlations_of(scores: Floats, weights: Floats) -> Floats:
    return covariances_of(scores, weights) + RIDGE * np.eye(len(scores))
