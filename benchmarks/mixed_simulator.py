"""Random networks that give tables of the kinds that people have, with their true edges."""

import numpy as np
import pandas as pd
from scipy.special import softmax

KINDS = (
    "conditional Gaussian",
    "categories with numeric parents",
    "curved relations",
    "skewed columns",
    "strong correlations",
    "counts",
    "skewed, no categories",
    "mostly zeros, no categories",
)
CURVES = (np.square, np.abs, lambda x: np.tanh(2 * x), lambda x: np.sin(2 * x), lambda x: x)
SKEWS = (np.exp, lambda x: np.exp(1.5 * x), lambda x: x**3 + x, lambda x: np.log1p(np.exp(2 * x)))


def simulate(kind, n_rows, seed, n_columns=20, n_edges=36, recorded=None):
    """A table and its edges. A third of the columns are categories, unless the kind has none.

    With `recorded`, a count or a zero is only how a hidden normal value was recorded, and children
    follow that value. Otherwise they follow what is in the table. By default, odd seeds have it.
    """
    rng, noise = np.random.default_rng([seed, KINDS.index(kind)]), np.random.default_rng(seed)
    recorded = bool(seed % 2) if recorded is None else recorded
    is_category = np.arange(n_columns) < (0 if "no categories" in kind else round(n_columns / 3))
    if kind != "conditional Gaussian":  # where no category has a numeric parent
        is_category = rng.permutation(is_category)
    pairs = np.transpose(np.triu_indices(n_columns, 1))
    edges = pairs[rng.choice(len(pairs), n_edges, replace=False)]
    causes, table = [], {}
    for v in range(n_columns):
        parents = [(causes[u], is_category[u]) for u in edges[edges[:, 1] == v, 0]]
        if is_category[v]:
            cause = _category(kind, parents, n_rows, rng, noise)
            column = pd.Categorical.from_codes(cause, list("abcd")).remove_unused_categories()
        else:
            cause = _number(kind, parents, n_rows, rng, noise)
            column = _as_recorded(kind, cause, rng, noise)
            if kind in ("counts", "mostly zeros, no categories") and not recorded:
                cause = _standardized(np.log1p(column))
        causes.append(cause)
        table[v] = column
    names = [f"v{k:02}" for k in rng.permutation(n_columns)]
    frame = pd.DataFrame({names[v]: column for v, column in table.items()}).sort_index(axis=1)
    return frame, [(names[u], names[v]) for u, v in edges]


def _standardized(values):
    return (values - values.mean()) / (values.std() or 1)


def _effect(kind, values, rng):
    curve = CURVES[rng.integers(len(CURVES))] if kind == "curved relations" else CURVES[-1]
    return _standardized(curve(values))


def _levels(n_levels, rng):
    """Effects of a category's states that differ, and have a variance of one."""
    return _standardized(rng.permutation(n_levels) + rng.normal(0, 0.3, n_levels))


def _category(kind, parents, n_rows, rng, noise):
    n_states = rng.integers(2, 5)
    logits = np.tile(rng.normal(0, 0.3, n_states), (n_rows, 1))
    for values, is_category in parents:
        effect = _levels(4, rng)[values] if is_category else _effect(kind, values, rng)
        logits += np.outer(_standardized(effect), rng.uniform(0.4, 1) * _levels(n_states, rng))
    cumulative = softmax(logits, axis=1).cumsum(axis=1)[:, :-1]
    return (noise.random((n_rows, 1)) > cumulative).sum(axis=1)


def _number(kind, parents, n_rows, rng, noise):
    mean, spread, strata = np.zeros(n_rows), np.ones(n_rows), np.zeros(n_rows, int)
    for values, is_category in parents:
        strata = strata * 4 + values if is_category else strata
    n_strata, varies = strata.max() + 1, kind == "conditional Gaussian"
    for values, is_category in parents:
        effect = (
            _standardized(_levels(4, rng)[values]) if is_category else _effect(kind, values, rng)
        )
        slope = rng.choice([-1, 1]) * rng.uniform(0.35, 0.9)
        mean += (slope + varies * rng.normal(0, 0.3, n_strata)[strata]) * effect
    if varies:
        spread = np.exp(rng.normal(0, 0.25, n_strata))[strata]
    if kind == "strong correlations" and parents:
        spread *= 0.35 * mean.std()
    return _standardized(mean + spread * noise.normal(size=n_rows))


def _as_recorded(kind, values, rng, noise):
    if kind.startswith("skewed"):
        return SKEWS[rng.integers(len(SKEWS))](values)
    if kind == "counts":
        return noise.poisson(np.exp(rng.uniform(0.5, 3) + values))
    if kind.startswith("mostly zeros"):
        threshold = rng.uniform(0.2, 1)
        return np.maximum(np.exp(values) - np.exp(threshold), 0)
    return values * 10 ** rng.uniform(-1, 2)
