"""A forest as a map from rows to leaves, in which any targets can then be averaged.

Each tree leaves out one fold of the rows. A row's out-of-bag prediction comes from the trees that
left it out.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pgmx._memory import blocks
from pgmx._stored import stored_as
from pgmx.algorithms.multilabel.protocols import Matrix, Problem
from pgmx.algorithms.multilabel.scaling import MOST_COLUMNS, dense, fullest_columns
from pgmx.data.rows.folds import assign_folds
from pgmx.kernels.forest import N_TARGETS, NODE, average_leaves, find_leaves, grow_tree

_MOST_CELLS = 500_000_000  # of the binned table, at a byte each
# That fill the leaves of a tree. Half as many choose its splits: more would move them little.
_MOST_ROWS = 10_000
_ROWS_FOR_ONE = 2_000  # in a long table, a node is split only if it has a row for so many
_COMBINATION_WEIGHT = 0.1  # more finds a parity sooner, and a single label's rule later


class ForestParams(NamedTuple):
    n_folds: int  # trees in a round, each without one fold
    n_rounds: int
    tries: float  # splits tried at a node, over the square root of the number of features
    min_samples_split: int


@stored_as("classifier binning")
@dataclass(frozen=True, eq=False)
class Binning:
    """Scaled features as bytes."""

    columns: np.ndarray
    lows: np.ndarray
    widths: np.ndarray

    @classmethod
    def learn(cls, X: Matrix) -> "Binning":
        columns = fullest_columns(X, min(MOST_COLUMNS, _MOST_CELLS // X.shape[0]))
        if not len(columns):
            return cls(columns, np.empty(0), np.empty(0))
        lows = dense(X.min(axis=0)).ravel()[columns]
        highs = dense(X.max(axis=0)).ravel()[columns]
        return cls(columns, lows, (highs - lows) / 255)

    def apply(self, X: Matrix) -> np.ndarray:
        """(columns, rows). Without columns there is one of zeros, since `find_leaves` reads it."""
        bins = np.zeros((max(len(self.columns), 1), X.shape[0]), dtype=np.uint8)
        for rows in blocks(X.shape[0], len(self.columns)):
            # Slicing a sparse matrix takes as long as one row's prediction.
            block = X if rows.stop - rows.start == X.shape[0] else X[rows]
            block = block if len(self.columns) == X.shape[1] else block[:, self.columns]
            places = np.rint((dense(block) - self.lows) / self.widths)
            bins[: len(self.columns), rows] = np.minimum(np.maximum(places, 0), 255).T
        return bins


class BinnedRows(NamedTuple):
    """The training rows, as every tree needs them."""

    bins: np.ndarray  # (features, rows)
    starts: np.ndarray  # where each feature's span of `nonzero_rows` begins
    nonzero_rows: np.ndarray  # of each feature that is mostly in bin 0; other spans are empty
    validation_rows: np.ndarray
    sample_weight: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(cls, bins: np.ndarray, problem: Problem) -> "BinnedRows":
        nonzero = [np.flatnonzero(column).astype(np.uint32) for column in bins]
        nonzero = [rows if 4 * len(rows) < bins.shape[1] else rows[:0] for rows in nonzero]
        starts = np.cumsum([0, *map(len, nonzero)], dtype=np.int64)
        flat = np.concatenate([np.empty(0, np.uint32), *nonzero])
        rows = problem.validation_rows.astype(np.uint32)
        return cls(bins, starts, flat, rows, problem.weights, problem.group_ids)

    def grow_round(
        self, classes: np.ndarray, indicators: Matrix, params: ForestParams, seed: list[int]
    ) -> list["Tree"]:
        """One tree for each fold. `classes` numbers the rows' combinations of `indicators`."""
        rng, (n_features, n_rows) = np.random.default_rng(seed), self.bins.shape
        targets, is_binary = np.zeros((n_rows, N_TARGETS), np.float32), bool(classes.max() < 2)
        targets[:, 0] = classes
        n_tries = max(1, int(params.tries * n_features**0.5))
        min_split = max(params.min_samples_split, min(n_rows, 2 * _MOST_ROWS) // _ROWS_FOR_ONE)
        order, trees = rng.permutation(n_rows).astype(np.uint32), []
        folds = assign_folds(self.groups, params.n_folds, order)
        if self.sample_weight.min() < 1:
            # Splits take no weights, so a light row takes part with a probability of its weight.
            order = order[rng.random(n_rows) < self.sample_weight[order]]
        for fold in range(params.n_folds):
            rows = order[folds[order] != fold]
            rows = rows if len(rows) else order
            splitting, rows = np.sort(rows[: _MOST_ROWS // 2]), np.sort(rows[:_MOST_ROWS])
            if not is_binary:
                targets[splitting] = _projected(classes[splitting], indicators[splitting], rng)
            nodes = np.zeros(2 * len(splitting), NODE)
            state = rng.integers(2**63, size=1, dtype=np.uint64)
            n_nodes = grow_tree(
                self, targets, classes, is_binary, splitting, n_tries, min_split, state, nodes
            )
            tree = Forest(nodes[:n_nodes].copy(), np.array([0, n_nodes]))
            held_out = np.full(len(self.validation_rows), -1, dtype=np.int32)
            groups = self.groups[self.validation_rows], self.groups[rows]
            outside = ~np.isin(*groups, kind="table")
            held_out[outside] = tree.leaves(self.bins, self.validation_rows[outside])[:, 0]
            trees.append(Tree(tree.nodes, rows, tree.leaves(self.bins, rows)[:, 0], held_out))
        return trees


def _projected(classes: np.ndarray, indicators: Matrix, rng: np.random.Generator) -> np.ndarray:
    """Distances between label sets survive a random rotation into few dimensions.

    A random point for each combination also tells apart what no label shows alone, as a parity.
    """
    rotation = np.linalg.qr(rng.normal(size=(max(indicators.shape[1], N_TARGETS), N_TARGETS)))[0]
    rotation = rotation[: indicators.shape[1]] * (len(rotation) / N_TARGETS) ** 0.5
    points = _COMBINATION_WEIGHT * rng.normal(size=(classes.max() + 1, N_TARGETS))
    return indicators @ rotation + points[classes]


class Tree(NamedTuple):
    nodes: np.ndarray
    rows: np.ndarray  # those it grew on
    leaves: np.ndarray  # of those rows
    validation_leaves: np.ndarray  # -1 for a row that it grew on


@stored_as("classifier forest")
@dataclass(frozen=True, eq=False)
class Forest:
    nodes: np.ndarray  # tree after tree
    roots: np.ndarray  # where each tree begins, and where the last ends

    @classmethod
    def of(cls, trees: list[np.ndarray]) -> "Forest":
        return cls(np.concatenate(trees), np.cumsum([0, *map(len, trees)]))

    @property
    def trees(self) -> list[np.ndarray]:
        return np.split(self.nodes, self.roots[1:-1])

    def leaves(self, bins: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """(rows, trees): the leaf that each row reaches, numbered within its tree."""
        rows = np.arange(bins.shape[1], dtype=np.uint32) if rows is None else rows
        found = np.empty((len(rows), len(self.roots) - 1), dtype=np.int32)
        find_leaves(bins, rows, self.nodes, self.roots, found)
        return found

    def average(self, leaves: np.ndarray, table: sparse.csr_matrix) -> np.ndarray:
        """(rows, targets): the mean over the trees of a table (leaves, targets). -1 has no vote."""
        found = np.zeros((len(leaves), table.shape[1]))
        average_leaves(leaves, self.first_leaves, (table.indptr, table.indices, table.data), found)
        return found

    @cached_property
    def first_leaves(self) -> np.ndarray:
        return (self.roots + np.arange(len(self.roots))) // 2  # n nodes hold (n + 1) / 2 leaves


class GrownForest:
    """For targets T, `members @ T` is the table of leaves. Each row of `members` sums to 1."""

    def __init__(self, rounds: Iterable[list[Tree]], sample_weight: np.ndarray) -> None:
        trees = [tree for trees in rounds for tree in trees]
        self.forest = Forest.of([tree.nodes for tree in trees])
        firsts = self.forest.first_leaves
        leaves = np.concatenate([t.leaves + first for t, first in zip(trees, firsts, strict=False)])
        rows = np.concatenate([tree.rows for tree in trees])
        weights = np.maximum(sample_weight, 1)[rows]
        shares = weights / np.bincount(leaves, weights)[leaves]
        self.members = sparse.csr_matrix((shares, (leaves, rows)), (firsts[-1], len(sample_weight)))
        self._held_out = np.column_stack([tree.validation_leaves for tree in trees])

    def out_of_bag(self, table: sparse.csr_matrix, places: Any = slice(None)) -> np.ndarray:
        return self.forest.average(self._held_out[places], table)
